"""Responses to their queries, in a log that has separate records for the two."""

import base64
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from exfilwatch.sensor.batch import Batch
from exfilwatch.sensor.formats.logs.cells.columns import Cells
from exfilwatch.sensor.formats.logs.cells.spans import Mask, Numbers

WINDOW = 20_000  # records by which a response may follow its query
SAVED = 1000  # of those, how many are remembered over a restart
NONE = -1  # in place of a record's number

_NO_KEY = 0  # of a record that is no query. Real keys are odd
_NUMBER_BITS = 32


class Outcomes(NamedTuple):
    """What responses say of their queries."""

    numbers: Numbers  # of the queries' records
    rcode: NDArray[np.int8]
    answer_bytes: NDArray[np.uint16]


class Pairing:
    """Numbers a source's records. With `holds`, a query is held back while its response may yet come.

    A live source holds nothing back, so there a query gets only a response that is read along with it.
    """

    def __init__(self, holds: bool) -> None:
        self._holds = holds
        self._count = 0
        self._keys = np.zeros(0, np.uint32)  # of the latest records
        self._held = Batch.empty()
        self._held_numbers = np.zeros(0, np.int64)

    def save(self) -> str:
        return base64.b64encode(self._keys[-SAVED:].astype("<u4").tobytes()).decode()

    def restore(self, saved: str) -> None:
        self._keys = np.frombuffer(base64.b64decode(saved), "<u4")
        self._count = len(self._keys)

    def match(self, columns: list[Cells], is_query: Mask, is_response: Mask) -> tuple[Numbers, Numbers]:
        """Each record's number, and that of the latest query that is equal to it in `columns`, or NONE."""
        digests = np.zeros(len(is_query), np.int64)
        for cells in columns:
            digests = cells.digests(digests)
        keys = digests.astype(np.uint32) | np.uint32(1)
        first = self._count - len(self._keys)  # the number of known[0]
        known = np.concatenate([self._keys, np.where(is_query, keys, np.uint32(_NO_KEY))])
        places = np.arange(len(self._keys), len(known))
        answered = np.full(len(keys), NONE)
        if is_response.any():
            found = _latest(known, keys[is_response], places[is_response])
            answered[is_response] = np.where(found == NONE, NONE, found + first)
        self._keys = known[-WINDOW:]
        self._count += len(keys)
        return places + first, answered

    def release(self, batch: Batch, numbers: Numbers, outcomes: Outcomes) -> Batch:
        """Add queries and responses, and give the queries that need wait no longer."""
        pooled = Batch.join([self._held, batch])
        numbers = np.concatenate([self._held_numbers, numbers])
        if len(numbers):
            rows = np.searchsorted(numbers, outcomes.numbers).clip(max=len(numbers) - 1)
            is_held = numbers[rows] == outcomes.numbers
            pooled.rcode[rows[is_held]] = outcomes.rcode[is_held]
            pooled.answer_bytes[rows[is_held]] = outcomes.answer_bytes[is_held]
        if not self._holds:
            return pooled
        ready = int(np.searchsorted(numbers, self._count - WINDOW))
        self._held = pooled.slice(ready, len(pooled)).with_own_aliases()
        self._held_numbers = numbers[ready:]
        # A copy, since a view would keep all that is pooled in memory.
        return pooled.take(np.arange(ready)).with_strays(batch.strays).with_own_aliases()

    def flush(self) -> Batch:
        held = self._held
        self._held = Batch.empty()
        self._held_numbers = self._held_numbers[:0]
        return held


def _latest(known: NDArray[np.uint32], keys: NDArray[np.uint32], places: Numbers) -> Numbers:
    """For each key, its last place in `known` within the window before the given place, or NONE."""
    entries = np.sort(known.astype(np.uint64) << _NUMBER_BITS | np.arange(len(known), dtype=np.uint64))
    sought = keys.astype(np.uint64) << _NUMBER_BITS | places.astype(np.uint64)
    order = np.argsort(sought)  # in which searching is several times as fast
    before = np.empty_like(sought)
    before[order] = entries[np.searchsorted(entries, sought[order]) - 1]
    found = (before & (1 << _NUMBER_BITS) - 1).astype(np.int64)
    is_match = (before >> _NUMBER_BITS == keys) & (found < places) & (places - found <= WINDOW)
    return np.where(is_match, found, NONE)
