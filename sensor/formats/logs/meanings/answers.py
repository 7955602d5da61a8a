"""How many bytes of data a response's answers held, as far as a log's text shows that."""

import re
import struct
from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from exfilwatch.sensor.formats.logs.cells.byte_masks import byte_at
from exfilwatch.sensor.formats.logs.cells.columns import Cells
from exfilwatch.sensor.formats.logs.cells.spans import Bytes, Numbers
from exfilwatch.sensor.kernels.compile import checked_kernel

COMMA, DOT, COLON, MINUS = b",.:-"
MAX_SIZE = 0xFFFF
IPV4_SIZE = 4
IPV6_SIZE = 16

_HEADER = struct.Struct(">4xHH4x")  # of a DNS message: the numbers of questions and of answers
_RECORD = struct.Struct(">8xH")  # after a record's name: the size of its data
_QUESTION_END = 4  # bytes after a question's name
_POINTER = 0xC0

# The kinds of byte, as bits. A table is faster than a row of tests whose outcome the processor can't predict.
_NUMERIC = 1
_HEX_LETTER = 2
_PUNCTUATION = 4  # of a JSON array
_OTHER = 8
_KINDS = np.full(256, _OTHER, np.uint8)
_KINDS[list(b"0123456789.:")] = _NUMERIC
_KINDS[list(b"abcdef")] = _HEX_LETTER
_KINDS[list(b'[]"')] = _PUNCTUATION


def sizes(cells: Cells) -> NDArray[np.uint16]:
    """Of answers between commas. An address counts as it does on the wire, and all else by its text."""
    found = np.empty(len(cells), np.uint16)
    _measure_all(cells.text, cells.spans, found)
    return found


def data_by(pattern: bytes) -> Callable[[bytes], bytes]:
    """Picks the data out of a log's text of whole records. The pattern's group is one record's data."""
    compiled = re.compile(pattern)
    return lambda cell: b",".join(compiled.findall(cell))


def size_in_message(message: bytes) -> int:
    """Of a DNS message, as far as that can be read."""
    size = 0
    try:
        questions, records = _HEADER.unpack_from(message)
        at = _HEADER.size
        for _ in range(questions):
            at = _after_name(message, at) + _QUESTION_END
        for _ in range(records):
            at = _after_name(message, at)
            (length,) = _RECORD.unpack_from(message, at)
            size += length
            at += _RECORD.size + length
    except (IndexError, struct.error):
        pass
    return min(size, MAX_SIZE)


def _after_name(message: bytes, at: int) -> int:
    while 0 < message[at] < _POINTER:
        at += 1 + message[at]
    return at + (2 if message[at] else 1)


@checked_kernel
def _measure_all(text: Bytes, spans: Numbers, found: NDArray[np.uint16]) -> None:
    for row in range(len(spans)):
        size = 0
        at = spans[row, 0]
        while at < spans[row, 1]:
            answer, at = _measure(text, at, spans[row, 1])
            size += answer
        found[row] = min(size, MAX_SIZE)


@checked_kernel
def _measure(text: Bytes, at: int, stop: int) -> tuple[int, int]:
    """The size of one answer, and where the next begins."""
    size = dots = colons = kinds = 0
    while at < stop and byte_at(text, at) != COMMA:
        byte = byte_at(text, at)
        at += 1
        kinds |= _KINDS[byte]
        if _KINDS[byte] != _PUNCTUATION:
            size += 1
        if byte == DOT:
            dots += 1
        if byte == COLON:
            colons += 1
    if not kinds & _OTHER and colons >= 2:
        size = IPV6_SIZE
    elif not kinds & (_OTHER | _HEX_LETTER) and dots == 3:
        size = IPV4_SIZE
    elif size == 1 and text[at - 1] == MINUS:  # unset
        size = 0
    return size, at + 1
