"""The queries of a replay that its cases may need, in bounded memory.

A case opens only after its first names, and a pipe can't be read twice. So the latest batches are held
as they came, which costs no copy. Of a batch that grows old, only the suspect queries stay, and those
under the domains of cases.
"""

from collections import Counter, deque
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from exfilwatch.detector.evidence.store import EvidenceStore
from exfilwatch.detector.pipeline import Scored
from exfilwatch.detector.thresholds import MARGIN
from exfilwatch.sensor.batch import Batch
from exfilwatch.sensor.features.novelty import RELAYED

RECENT = 250_000  # queries that are held whole
OLDER = 500_000  # queries that stay; each takes 100 to 350 bytes
_OF_CHANNEL = 50_001  # older queries: one more than a recovery reads, so that it can tell of the limit
_OF_BYSTANDER = 100  # the same, of a channel that is in no case and is not suspect
_MOST_PARTS = 256  # recent batches, and the same of older ones
_LOW_BITS = 0xFFFF

Keys = NDArray[np.int64]


class Recorded(NamedTuple):
    batch: Batch
    domain: Keys
    channel: Keys
    is_suspect: NDArray[np.bool_]
    is_relayed: NDArray[np.bool_]

    @classmethod
    def empty(cls) -> "Recorded":
        keys = np.zeros(0, np.int64)
        flags = np.zeros(0, np.bool_)
        return cls(Batch.empty(), keys, keys, flags, flags)

    @classmethod
    def join(cls, parts: list["Recorded"]) -> "Recorded":
        batches, *columns = zip(*parts, strict=True)
        return cls(Batch.join(batches), *map(np.concatenate, columns))

    def take(self, rows: NDArray[np.intp]) -> "Recorded":
        return Recorded(
            self.batch.take(rows),
            self.domain[rows],
            self.channel[rows],
            self.is_suspect[rows],
            self.is_relayed[rows],
        )


class Recorder:
    def __init__(self, evidence: EvidenceStore, recent: int = RECENT, older: int = OLDER) -> None:
        self._evidence = evidence
        self._most_recent = recent
        self._most_older = older
        self._recent: deque[Scored] = deque()
        self._recent_queries = 0
        self._older: list[Recorded] = []
        self._older_queries = 0
        self._of_channel: Counter[int] = Counter()
        self._domains: tuple[Keys, Keys] | None = None  # of all that is held, and where each part starts
        self._has_cases = False
        self._is_full = False
        self.dropped = 0  # queries of cases for which there was no room

    def add(self, scored: Scored) -> None:
        self._has_cases = self._has_cases or bool(self._evidence.case_totals["ref"].any())
        self._domains = None
        self._recent.append(scored._replace(features=scored.features[:0].copy(), notices=[]))
        self._recent_queries += len(scored.batch)
        while self._recent_queries > self._most_recent or len(self._recent) > _MOST_PARTS:
            oldest = self._recent.popleft()
            self._recent_queries -= len(oldest.batch)
            self._keep(oldest)

    def under(self, domains: Keys) -> Recorded:
        """All that is held under the domains with these keys, in order. Call `add` first."""
        if self._domains is None:
            columns = [part.domain for part in self._older] + [one.facts["domain"] for one in self._recent]
            self._domains = np.concatenate([np.zeros(0, np.int64), *columns]), np.cumsum([0, *map(len, columns)])
        held, starts = self._domains
        rows = np.flatnonzero(np.isin(held, domains))
        bounds = np.searchsorted(rows, starts)
        parts = [Recorded.empty()]
        for at in np.flatnonzero(np.diff(bounds)).tolist():
            own = rows[bounds[at] : bounds[at + 1]] - starts[at]
            if at < len(self._older):
                parts.append(self._older[at].take(own))
            else:
                parts.append(_recorded(self._recent[at - len(self._older)], own))
        return Recorded.join(parts)

    def _keep(self, scored: Scored) -> None:
        is_suspect = scored.scores >= MARGIN[0]
        if not self._has_cases and not is_suspect.any():
            return
        case_domains, case_channels = self._evidence.keys_in_cases()
        if self._is_full:
            self.dropped += int(np.count_nonzero(_is_among(scored.facts["channel"], case_channels)))
            return
        rows = np.flatnonzero(is_suspect | _is_among(scored.facts["domain"], case_domains))
        channels = scored.facts["channel"][rows]
        matters = is_suspect[rows] | _is_among(channels, case_channels)
        part = _recorded(scored, rows[self._admit(channels, matters)])
        self._older.append(part)
        self._older_queries += len(part.batch)
        if len(self._older) > _MOST_PARTS:
            self._older = [Recorded.join(self._older)]
        if self._older_queries > self._most_older:
            self._make_room(case_domains)

    def _admit(self, channels: Keys, matters: NDArray[np.bool_]) -> NDArray[np.intp]:
        """Count the rows whose channels have room for them, and return those."""
        order = np.argsort(channels, kind="stable")
        keys, starts, counts = np.unique(channels[order], return_index=True, return_counts=True)
        held = np.array([self._of_channel[key] for key in keys.tolist()], np.int64)
        places = np.arange(len(order)) + np.repeat(held - starts, counts)
        rows = np.sort(order[places < np.where(matters[order], _OF_CHANNEL, _OF_BYSTANDER)])
        self._count(channels[rows])
        return rows

    def _count(self, channels: Keys) -> None:
        keys, counts = np.unique(channels, return_counts=True)
        self._of_channel.update(dict(zip(keys.tolist(), counts.tolist(), strict=True)))

    def _make_room(self, case_domains: Keys) -> None:
        """Let go of what is under no case's domain. If that frees under a quarter, take no more."""
        self._of_channel.clear()
        for at, part in enumerate(self._older):
            stays = _is_among(part.domain, case_domains)
            if not stays.all():
                self._older[at] = part.take(np.flatnonzero(stays))
            self._count(self._older[at].channel)
        self._older_queries = self._of_channel.total()
        self._is_full = self._older_queries > self._most_older * 3 // 4


def _is_among(keys: Keys, chosen: Keys) -> NDArray[np.bool_]:
    """As `numpy.isin`, which would sort all the keys. Their low bits rule out most of them."""
    is_used = np.zeros(_LOW_BITS + 1, np.bool_)
    is_used[chosen & _LOW_BITS] = True
    rows = np.flatnonzero(is_used[keys & _LOW_BITS])
    ordered = np.sort(chosen)
    found = np.zeros(len(keys), np.bool_)
    found[rows] = ordered.take(np.searchsorted(ordered, keys[rows]), mode="clip") == keys[rows]
    return found


def _recorded(scored: Scored, rows: NDArray[np.intp]) -> Recorded:
    facts = scored.facts
    return Recorded(
        scored.batch.take(rows),
        facts["domain"][rows],
        facts["channel"][rows],
        is_suspect=scored.scores[rows] >= MARGIN[0],
        # With no server, it is a guess.
        is_relayed=(facts["copy"][rows] == RELAYED) & (facts["server"][rows] != 0),
    )
