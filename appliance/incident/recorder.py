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

Keys = NDArray[np.int64]


class Recorded(NamedTuple):
    batch: Batch
    domain: Keys
    channel: Keys
    is_suspect: NDArray[np.bool_]
    is_relayed: NDArray[np.bool_]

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
        self._has_cases = False
        self._is_full = False
        self.dropped = 0  # queries of cases for which there was no room

    def add(self, scored: Scored) -> None:
        self._has_cases = self._has_cases or bool(self._evidence.case_totals["ref"].any())
        self._recent.append(scored._replace(features=scored.features[:0].copy(), notices=[]))
        self._recent_queries += len(scored.batch)
        while self._recent_queries > self._most_recent or len(self._recent) > _MOST_PARTS:
            oldest = self._recent.popleft()
            self._recent_queries -= len(oldest.batch)
            self._keep(oldest)

    def under(self, domains: Keys) -> Recorded:
        """All that is held under the domains with these keys, in order. Call `add` first."""
        parts = [part.take(np.flatnonzero(np.isin(part.domain, domains))) for part in self._older]
        for scored in self._recent:
            parts.append(_recorded(scored, np.flatnonzero(np.isin(scored.facts["domain"], domains))))
        return Recorded.join(parts)

    def _keep(self, scored: Scored) -> None:
        is_wanted = scored.scores >= MARGIN[0]
        if not self._has_cases and not is_wanted.any():
            return
        case_domains, case_channels = self._of_cases()
        if self._is_full:
            self.dropped += int(np.count_nonzero(np.isin(scored.facts["channel"], case_channels)))
            return
        is_wanted |= np.isin(scored.facts["domain"], case_domains)
        part = _recorded(scored, np.flatnonzero(is_wanted))
        part = part.take(self._within_limits(part, case_channels))
        self._older.append(part)
        self._older_queries += len(part.batch)
        if len(self._older) > _MOST_PARTS:
            self._older = [Recorded.join(self._older)]
        if self._older_queries > self._most_older:
            self._make_room(case_domains)

    def _of_cases(self) -> tuple[Keys, Keys]:
        """The keys of the domains and of the channels that are in cases."""
        if not self._has_cases:
            return np.zeros(0, np.int64), np.zeros(0, np.int64)
        channels = self._evidence.channels()
        channels = channels.where(channels.case != 0)
        keys = [self._evidence.key(slot) for slot in channels.slot.tolist()]
        return channels.domain, np.array(keys, np.int64)

    def _within_limits(self, part: Recorded, case_channels: Keys) -> NDArray[np.intp]:
        """The rows whose channels have room for them."""
        order = np.argsort(part.channel, kind="stable")
        keys, starts, counts = np.unique(part.channel[order], return_index=True, return_counts=True)
        held = np.array([self._of_channel[key] for key in keys.tolist()], np.int64)
        places = np.arange(len(order)) + np.repeat(held - starts, counts)
        matters = part.is_suspect | np.isin(part.channel, case_channels)
        rows = np.sort(order[places < np.where(matters[order], _OF_CHANNEL, _OF_BYSTANDER)])
        self._of_channel.update(part.channel[rows].tolist())
        return rows

    def _make_room(self, case_domains: Keys) -> None:
        """Let go of what is under no case's domain. If that frees under a quarter, take no more."""
        parts = [part.take(np.flatnonzero(np.isin(part.domain, case_domains))) for part in self._older]
        self._older = parts
        self._of_channel = Counter(key for part in parts for key in part.channel.tolist())
        self._older_queries = self._of_channel.total()
        self._is_full = self._older_queries > self._most_older * 3 // 4


def _recorded(scored: Scored, rows: NDArray[np.intp]) -> Recorded:
    facts = scored.facts[rows]
    return Recorded(
        scored.batch.take(rows),
        facts["domain"].copy(),
        facts["channel"].copy(),
        is_suspect=scored.scores[rows] >= MARGIN[0],
        is_relayed=(facts["copy"] == RELAYED) & (facts["server"] != 0),  # with no server it is a guess
    )
