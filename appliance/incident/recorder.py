"""The queries of a replay that its cases may need, in bounded memory.

A case opens only after its first names, and a pipe can't be read twice. So the latest batches are held
as they came, which costs no copy. Of a batch that grows old, only the suspect queries stay, and those
under the domains of cases. When those outgrow their room, the largest channels are cut short: a small
case stays whole, and a large one keeps its start, which tells what left.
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
OLDER = 150_000  # queries that stay; each takes 100 to 350 bytes
OLDER_TO_EXTRACT = 500_000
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
    def empty(cls) -> "Recorded":
        keys = np.zeros(0, np.int64)
        flags = np.zeros(0, np.bool_)
        return cls(Batch.empty(), keys, keys, flags, flags)

    @classmethod
    def join(cls, parts: list["Recorded"]) -> "Recorded":
        batches, *columns = zip(*parts, strict=True)
        return cls(Batch.join(batches), *map(np.concatenate, columns))

    @classmethod
    def of(cls, scored: Scored) -> "Recorded":
        facts = scored.facts
        return cls(
            scored.batch,
            facts["domain"].copy(),
            facts["channel"].copy(),
            is_suspect=scored.scores >= MARGIN[0],
            is_relayed=(facts["copy"] == RELAYED) & (facts["server"] != 0),  # with no server it is a guess
        )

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
        self._recent: deque[Recorded] = deque()
        self._recent_queries = 0
        self._older: list[Recorded] = []
        self._places: list[NDArray[np.intp]] = []  # of each older query, among its channel's
        self._most_of_channel = _OF_CHANNEL
        self._older_queries = 0
        self._of_channel: Counter[int] = Counter()
        self._domains: Keys | None = None  # of all that is held, once they are asked for
        self._has_cases = False
        self.dropped = 0  # queries of cases for which there was no room

    def add(self, scored: Scored) -> None:
        self._has_cases = self._has_cases or bool(self._evidence.case_totals["ref"].any())
        self._domains = None
        self._recent.append(Recorded.of(scored))
        self._recent_queries += len(scored.batch)
        while self._recent_queries > self._most_recent or len(self._recent) > _MOST_PARTS:
            oldest = self._recent.popleft()
            self._recent_queries -= len(oldest.batch)
            self._keep(oldest)

    def under(self, domains: Keys) -> Recorded:
        """All that is held under the domains with these keys, in order. Call `add` first."""
        held = [*self._older, *self._recent]
        if self._domains is None:
            self._domains = np.concatenate([part.domain for part in held or [Recorded.empty()]])
        rows = np.flatnonzero(np.isin(self._domains, domains))
        starts = np.cumsum([0, *(len(part.domain) for part in held)])
        bounds = np.searchsorted(rows, starts)
        parts = [Recorded.empty()]
        for at in np.flatnonzero(np.diff(bounds)).tolist():
            own = rows[bounds[at] : bounds[at + 1]] - starts[at]
            is_whole = len(own) == len(held[at].batch)  # the join's copy is then enough
            parts.append(held[at] if is_whole else held[at].take(own))
        return Recorded.join(parts)

    def _keep(self, part: Recorded) -> None:
        if not self._has_cases and not part.is_suspect.any():
            return
        case_domains, case_channels = self._evidence.keys_in_cases()
        rows = np.flatnonzero(part.is_suspect | _is_among(part.domain, case_domains))
        channels = part.channel[rows]
        is_in_case = _is_among(channels, case_channels)
        places = self._places_of(channels)
        is_wanted = places < np.where(part.is_suspect[rows] | is_in_case, _OF_CHANNEL, _OF_BYSTANDER)
        stays = is_wanted & (places < self._most_of_channel)
        self.dropped += int(np.count_nonzero(is_in_case & is_wanted & ~stays))
        self._older.append(part.take(rows[stays]))
        self._places.append(places[stays])
        self._count(channels[stays])
        if len(self._older) > _MOST_PARTS:
            self._older = [Recorded.join(self._older)]
            self._places = [np.concatenate(self._places)]
        if self._older_queries > self._most_older:
            self._make_room(case_domains, case_channels)

    def _places_of(self, channels: Keys) -> NDArray[np.intp]:
        """How many queries of its channel each would have before it."""
        order = np.argsort(channels, kind="stable")
        keys, starts, counts = np.unique(channels[order], return_index=True, return_counts=True)
        held = np.array([self._of_channel[key] for key in keys.tolist()], np.intp)
        places = np.empty(len(channels), np.intp)
        places[order] = np.arange(len(order)) + np.repeat(held - starts, counts)
        return places

    def _count(self, channels: Keys) -> None:
        keys, counts = np.unique(channels, return_counts=True)
        self._of_channel.update(dict(zip(keys.tolist(), counts.tolist(), strict=True)))
        self._older_queries += len(channels)

    def _make_room(self, case_domains: Keys, case_channels: Keys) -> None:
        """Let go of what is under no case's domain, and then cut channels until a quarter is free."""
        channels = np.concatenate([part.channel for part in self._older])
        places = np.concatenate(self._places)
        is_wanted = _is_among(np.concatenate([part.domain for part in self._older]), case_domains)
        within_length = np.cumsum(np.bincount(places[is_wanted]))
        longest = int(np.searchsorted(within_length, self._most_older * 3 // 4, side="right"))
        stays = is_wanted & (places < longest)
        if longest < len(within_length):
            self._most_of_channel = longest or _OF_CHANNEL  # if not even one of each fits, start over
        self.dropped += int(np.count_nonzero(_is_among(channels[is_wanted & ~stays], case_channels)))
        ends = np.cumsum([len(part.batch) for part in self._older])
        for at, of_part in enumerate(np.split(stays, ends[:-1])):
            if not of_part.all():
                self._older[at] = self._older[at].take(np.flatnonzero(of_part))
                self._places[at] = self._places[at][of_part]
        self._of_channel.clear()
        self._older_queries = 0
        self._count(channels[stays])


def _is_among(keys: Keys, chosen: Keys) -> NDArray[np.bool_]:
    """As `numpy.isin`, which would sort all the keys. Their low bits rule out most of them."""
    is_used = np.zeros(1 << 16, np.bool_)
    is_used[chosen.astype(np.uint16)] = True
    rows = np.flatnonzero(is_used.take(keys.astype(np.uint16)))
    ordered = np.sort(chosen)
    found = np.zeros(len(keys), np.bool_)
    found[rows] = ordered.take(np.searchsorted(ordered, keys[rows]), mode="clip") == keys[rows]
    return found
