r"""Names from the text form of RFC 1035 (`\DDD`, `\.`, an optional final dot) to wire form, in bulk."""

import numpy as np
from numpy.typing import NDArray

from exfilwatch.sensor.formats.logs.cells.columns import Cells
from exfilwatch.sensor.formats.logs.cells.spans import Bytes
from exfilwatch.sensor.kernels.compile import checked_kernel
from exfilwatch.sensor.names import MAX_LABEL, MAX_NAME

DOT, BACKSLASH, ZERO, NINE = b".\\09"


def to_wire(text: Bytes, spans: NDArray[np.int64]) -> tuple[Bytes, NDArray[np.int64], NDArray[np.bool_]]:
    """The names at `spans` (start, stop) as a buffer and offsets, and which of them are valid."""
    wire = np.empty(int((spans[:, 1] - spans[:, 0]).sum()) + len(spans), np.uint8)
    offsets = np.zeros(len(spans) + 1, np.int64)
    valid = np.empty(len(spans), np.bool_)
    _convert_all(text, spans, wire, offsets, valid)
    return wire[: offsets[-1]], offsets, valid


def list_to_wire(names: list[bytes]) -> tuple[Bytes, NDArray[np.int64], NDArray[np.bool_]]:
    cells = Cells.from_list(names)
    return to_wire(cells.text, cells.spans)


@checked_kernel
def _convert_all(
    text: Bytes, spans: NDArray[np.int64], wire: Bytes, offsets: NDArray[np.int64], valid: NDArray[np.bool_]
) -> None:
    for row in range(len(spans)):
        size = _convert(text[spans[row, 0] : spans[row, 1]], wire[offsets[row] :])
        valid[row] = size >= 0
        offsets[row + 1] = offsets[row] + max(size, 0)


@checked_kernel
def _convert(name: Bytes, wire: Bytes) -> int:
    """The size of the wire form, or -1."""
    if len(name) == 0:
        return -1
    if len(name) == 1 and name[0] == DOT:  # the root
        return 0
    at = 0
    label = 0  # the place in `wire` of the current label's length
    size = 1
    while at < len(name):
        byte = name[at] + 0  # widened, since an escape may set it to -1
        at += 1
        if byte == DOT:
            if not 1 <= size - label - 1 <= MAX_LABEL:
                return -1
            wire[label] = size - label - 1
            label = size
        else:
            if byte == BACKSLASH:
                byte, at = _unescape(name, at)
                if byte < 0:
                    return -1
            wire[size] = byte
        size += 1
    wire[label] = size - label - 1
    if size - label - 1 > MAX_LABEL:
        return -1
    if size == label + 1:  # the name ended in a dot
        size = label
    return size if size <= MAX_NAME else -1


@checked_kernel
def _unescape(name: Bytes, at: int) -> tuple[int, int]:
    """The byte that the escape after a backslash stands for, or -1, and where the escape ends."""
    if at < len(name) and not ZERO <= name[at] <= NINE:
        return name[at] + 0, at + 1
    value = 0
    for place in range(at, at + 3):
        if place >= len(name) or not ZERO <= name[place] <= NINE:
            return -1, at
        value = value * 10 + name[place] - ZERO
    if value > 0xFF:
        return -1, at + 3
    return value, at + 3
