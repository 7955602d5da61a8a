"""Columns of cells. Loops over a column run inside `map` and `join`, or in a kernel, never in bytecode."""

from collections.abc import Callable, Iterable, Sequence
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

Bytes = NDArray[np.uint8]
Numbers = NDArray[np.int64]
Mask = NDArray[np.bool_]
Cells = Sequence[bytes]
Meaning = TypeVar("Meaning")

UNSET = b"-"  # the cell of a field that a record lacks
MAX_REMEMBERED = 1 << 23  # bytes that one `Memo` holds between blocks
_ENTRY_SIZE = 128  # bytes that an entry takes, besides its cell


class Memo(dict[bytes, Meaning]):
    """The meaning of each cell, so that Python reads a value once however often it occurs."""

    def __init__(self, meaning: Callable[[bytes], Meaning]) -> None:
        self._meaning = meaning
        self._size = 0

    def __missing__(self, cell: bytes) -> Meaning:
        self._size += len(cell) + _ENTRY_SIZE
        self[cell] = self._meaning(cell)
        return self[cell]

    def trim(self) -> bool:
        """Forget everything if there is too much, and say whether that happened."""
        if self._size <= MAX_REMEMBERED:
            return False
        self.clear()
        self._size = 0
        return True

    def of(self, cells: Cells) -> Iterable[Meaning]:
        return map(self.__getitem__, cells)


def packed(cells: Cells) -> tuple[Bytes, Numbers]:
    """The cells in one buffer, for a kernel, and where each starts and stops."""
    sizes = np.fromiter(map(len, cells), np.int64, len(cells))
    stops = np.cumsum(sizes)
    return np.frombuffer(bytearray(b"".join(cells)), np.uint8), np.column_stack([stops - sizes, stops])


def among(cells: Cells, values: Iterable[bytes]) -> Mask:
    return np.frombuffer(bytearray(map(frozenset(values).__contains__, cells)), np.bool_)


def first_given(choices: Iterable[Cells]) -> Cells | None:
    """Each row's first cell that holds anything. A choice is fetched only if some row needs it."""
    found: Cells | None = None
    for cells in choices:
        if found is None:
            found = cells
        elif cells.count(UNSET) < len(cells):
            found = [
                other if cell == UNSET or (not cell and other != UNSET) else cell
                for cell, other in zip(found, cells, strict=True)
            ]
        if UNSET not in found and all(found):
            break
    return found
