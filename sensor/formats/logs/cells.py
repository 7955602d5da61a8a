"""Kernels that cut a table's lines into cells, and find the cells that are equal.

The rules differ from a CSV library's, because attackers write the names and many exporters don't quote
them. A quote with no partner on its line is an ordinary byte, where a library would read the rows after
it as part of the cell. Rows may also be short, padded with spaces, or not UTF-8.
"""

import numpy as np
from numpy.typing import NDArray

from exfilwatch.sensor.kernels.compile import checked_kernel

Bytes = NDArray[np.uint8]
Numbers = NDArray[np.int64]

LF, CR, TAB, SPACE, QUOTE, BACKSLASH = b'\n\r\t "\\'
FNV_PRIME = 0x01000193
HASH_MASK = 0xFFFFFFFF
MAX_PROBES = 16  # slots tried for one cell


@checked_kernel
def split(
    text: Bytes, separator: int, roles: Numbers, name_role: int, spans: Numbers, widths: Numbers
) -> None:
    """For each line, put where cell i starts and stops in spans[roles[i], line], unless that role is -1.

    A line's width is the number of cells up to the last that holds anything. Quoted cells are
    unquoted in place. `text` ends in a line feed.
    """
    at = 0
    for line in range(len(widths)):
        column = 0
        more = True
        while more:
            role = roles[column] if column < len(roles) else -1
            # TSV is mostly written without quoting, so a quote in a name must not reach the next cell.
            fence = TAB if role == name_role else LF
            start, stop, at = _cell(text, at, separator, fence)
            if role >= 0:
                spans[role, line, 0] = start
                spans[role, line, 1] = stop
            column += 1
            if stop > start:
                widths[line] = column
            more = text[at] != LF
            at += 1


@checked_kernel
def _cell(text: Bytes, at: int, separator: int, fence: int) -> tuple[int, int, int]:
    """Where the cell's content starts and stops, and the place of the separator or line feed after it."""
    while _is_padding(text[at], separator):
        at += 1
    start = at
    stop = -1
    if text[at] == QUOTE:
        stop, at = _unquote(text, start, separator, fence)
    if stop < 0:
        while text[at] != separator and text[at] != LF:
            at += 1
        stop = at
    while start < stop and _is_padding(text[start], separator):
        start += 1
    while stop > start and _is_padding(text[stop - 1], separator):
        if text[stop - 1] == SPACE and stop - 2 >= start and text[stop - 2] == BACKSLASH:
            break  # an escaped space belongs to the name
        stop -= 1
    return start, stop, at


@checked_kernel
def _is_padding(byte: int, separator: int) -> bool:
    return byte != separator and byte in (SPACE, CR, TAB)


@checked_kernel
def _unquote(text: Bytes, start: int, separator: int, fence: int) -> tuple[int, int]:
    """Where the content stops and the cell ends; or -1 and `start` if the quote is part of the content.

    A quote never reaches past its line or a `fence` byte.
    """
    close = start + 1
    while text[close] != QUOTE or text[close + 1] == QUOTE:
        if text[close] in (LF, fence):
            return -1, start
        close += 2 if text[close] == QUOTE else 1
    end = close + 1
    while _is_padding(text[end], separator):
        end += 1
    if text[end] != separator and text[end] != LF:
        return -1, start
    at = start + 1
    stop = start
    while at < close:
        text[stop] = text[at]
        at += 2 if text[at] == QUOTE else 1
        stop += 1
    return stop, end


@checked_kernel
def number_cells(text: Bytes, spans: Numbers, slots: Numbers, codes: Numbers, firsts: Numbers) -> int:
    """Give equal cells one code, note the first row of each code, and return how many codes there are.

    `slots` is a hash table filled with -1, whose size is a power of two. A cell that collides too
    often gets a code of its own, which costs time and changes no result.
    """
    count = 0
    for row in range(len(spans)):
        cell = text[spans[row, 0] : spans[row, 1]]
        digest = 0
        for byte in cell:
            digest = ((digest ^ byte) * FNV_PRIME) & HASH_MASK
        code = count
        for probe in range(MAX_PROBES):
            slot = ((digest ^ digest >> 15) + probe) & (len(slots) - 1)
            if slots[slot] < 0:
                slots[slot] = count
                break
            other = firsts[slots[slot]]
            if _equal(cell, text[spans[other, 0] : spans[other, 1]]):
                code = slots[slot]
                break
        codes[row] = code
        if code == count:
            firsts[count] = row
            count += 1
    return count


@checked_kernel
def _equal(one: Bytes, other: Bytes) -> bool:
    at = 0
    while at < min(len(one), len(other)) and one[at] == other[at]:
        at += 1
    return at == len(one) == len(other)
