"""Columns of cells, with no Python object for each cell."""

from collections.abc import Callable, Iterator, Sequence
from functools import cache
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from exfilwatch.sensor.formats.logs.cells import spans
from exfilwatch.sensor.formats.logs.cells.spans import Bytes, Mask, Numbers

Meaning = TypeVar("Meaning")

LF = ord("\n")
MAX_ROWS = 50_000  # read at a time, which bounds the memory that short lines take
UNSET = b"-"  # the cell of a field that a record lacks
MAX_REMEMBERED = 1 << 23  # bytes that one `Memo` holds between blocks
_ENTRY_SIZE = 128  # bytes that an entry takes, besides its cell


class Cells:
    """Spans (start, stop) of some bytes.

    >>> list(Cells.from_lines(b"a\\n b \\n").trimmed(b" "))
    [b'a', b'b']
    """

    def __init__(self, data: bytes, places: Numbers) -> None:
        self.data = data
        self.text = _array(data)
        self.spans = np.ascontiguousarray(places, np.int64)

    @classmethod
    def from_list(cls, cells: Sequence[bytes]) -> "Cells":
        sizes = np.fromiter(map(len, cells), np.int64, len(cells))
        stops = np.cumsum(sizes)
        return cls.between(b"".join(cells), stops - sizes, stops)

    @classmethod
    def from_lines(cls, block: bytes) -> "Cells":
        """Each line ends in a line feed."""
        return cls.ended_at(block, places_of(LF, block))

    @classmethod
    def ended_at(cls, data: bytes, stops: Numbers) -> "Cells":
        """Cells with one byte between them."""
        return cls.between(data, np.append(0, stops + 1)[:-1], stops)

    @classmethod
    def between(cls, data: bytes, starts: Numbers, stops: Numbers) -> "Cells":
        return cls(data, np.column_stack([starts, stops]))

    @classmethod
    def unset(cls, count: int) -> "Cells":
        return cls(UNSET, np.tile([0, len(UNSET)], (count, 1)))

    def __len__(self) -> int:
        return len(self.spans)

    def __getitem__(self, row: int) -> bytes:
        return self.data[self.spans[row, 0] : self.spans[row, 1]]

    def __iter__(self) -> Iterator[bytes]:
        return map(self.data.__getitem__, map(slice, self.starts.tolist(), self.stops.tolist()))

    @property
    def starts(self) -> Numbers:
        return self.spans[:, 0]

    @property
    def stops(self) -> Numbers:
        return self.spans[:, 1]

    def take(self, rows: Mask | Numbers | slice) -> "Cells":
        if isinstance(rows, slice):
            return Cells(self.data, self.spans[rows])
        return Cells(self.data, self.spans.take(np.flatnonzero(rows) if rows.dtype == bool else rows, axis=0))

    def is_empty(self) -> Mask:
        return np.asarray(self.starts == self.stops)

    def among(self, *values: bytes) -> Mask:
        found = np.zeros(len(self), np.bool_)
        for value in values:
            spans.mark_equal(self.text, self.spans, _array(value), found)
        return found

    def containing(self, *words: bytes, unless_after: bytes = b"") -> Mask:
        found = np.zeros(len(self), np.bool_)
        for word in words:
            if word[0] in self.data:
                spans.mark_containing(self.text, self.spans, _array(word), _array(unless_after), found)
        return found

    def starting_with(self, initials: bytes) -> Mask:
        if not self.data:
            return np.zeros(len(self), np.bool_)
        return np.asarray(_table(initials)[self.text.take(self.starts, mode="clip")] & ~self.is_empty())

    def trimmed(self, padding: bytes) -> "Cells":
        places = self.spans.copy()
        spans.trim(self.text, places, _table(padding))
        return Cells(self.data, places)

    def replaced(self, rows: Mask, others: "Cells") -> "Cells":
        """With the other cells, in their order, in place of these rows."""
        if not len(others):
            return self
        places = self.spans.copy()
        if others.data is self.data:
            places[rows] = others.spans
            return Cells(self.data, places)
        places[rows] = others.spans + len(self.data)
        return Cells(self.data + others.data, places)

    def converted(self, rows: Mask, convert: Callable[[bytes], bytes]) -> "Cells":
        """For the few rows that need Python."""
        if not rows.any():
            return self
        return self.replaced(rows, Cells.from_list(list(map(convert, self.take(rows)))))

    def digests(self, earlier: Numbers | None = None) -> Numbers:
        """A hash of 32 bits for each cell, which takes in the `earlier` one of its row."""
        found = np.zeros(len(self), np.int64) if earlier is None else earlier.copy()
        spans.add_to_digests(self.text, self.spans, found)
        return found

    def distinct(self) -> tuple["Cells", Numbers]:
        """Each different cell, and for each row its place among those."""
        slots = np.full(2 << len(self).bit_length(), -1, np.int64)  # at most half of them fill
        codes = self.digests()
        firsts = np.empty(len(self), np.int64)
        count = spans.number(self.text, self.spans, slots, codes, firsts)
        return self.take(firsts[:count]), codes


class Memo(dict[bytes, Meaning]):
    """The meaning of each cell, so that Python reads a value once however often it occurs."""

    def __init__(self, meaning: Callable[[bytes], Meaning], dtype: str) -> None:
        self._meaning = meaning
        self._dtype = dtype
        self._size = 0

    def __missing__(self, cell: bytes) -> Meaning:
        meaning = self[cell] = self._meaning(cell)
        self._size += len(cell) + _ENTRY_SIZE
        return meaning

    @property
    def is_full(self) -> bool:
        return self._size > MAX_REMEMBERED

    def clear(self) -> None:
        super().clear()
        self._size = 0

    def of(self, cells: Cells) -> NDArray[Any]:
        distinct, codes = cells.distinct()
        return np.array(list(map(self.__getitem__, distinct)), self._dtype).take(codes)


def first_given(choices: Sequence[Cells]) -> Cells | None:
    """Each row's first cell that holds anything."""
    if not choices:
        return None
    found = choices[0]
    for cells in choices[1:]:
        is_better = found.among(UNSET, b"") & ~cells.among(UNSET)
        found = found.replaced(is_better, cells.take(is_better))
    return found


def lines_in_pieces(block: bytes) -> Iterator[Cells]:
    """At most MAX_ROWS lines at a time, each piece with only its own bytes. Each line ends in a line feed."""
    ends = places_of(LF, block)
    start = 0
    for first in range(0, len(ends), MAX_ROWS):
        stops = ends[first : first + MAX_ROWS]
        yield Cells.ended_at(block[start : stops[-1] + 1], stops - start)
        start = stops[-1] + 1


def places_of(byte: int, data: bytes) -> Numbers:
    places = np.empty(len(data), np.int64)  # takes memory only where it is written
    return places[: spans.find_all(_array(data), byte, places)]


def _array(data: bytes) -> Bytes:
    return np.frombuffer(data, np.uint8)


@cache
def _table(members: bytes) -> Mask:
    return np.isin(np.arange(256), list(members))
