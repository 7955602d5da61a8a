"""Kernels over cells, which are spans (start, stop) of one buffer. They know no format."""

import numpy as np
from numpy.typing import NDArray

from exfilwatch.sensor.formats.logs.cells.byte_masks import WIDTH, mask_of
from exfilwatch.sensor.kernels.compile import checked_kernel
from exfilwatch.sensor.kernels.hashing import times
from exfilwatch.sensor.kernels.lanes import first_one

Bytes = NDArray[np.uint8]
Numbers = NDArray[np.int64]
Mask = NDArray[np.bool_]

FNV_PRIME = 0x01000193
HASH_MASK = 0xFFFFFFFF
MAX_PROBES = 16  # slots tried for one cell


@checked_kernel
def same(text: Bytes, start: int, stop: int, other: Bytes, other_start: int, other_stop: int) -> bool:
    if stop - start != other_stop - other_start:
        return False
    at = 0
    while start + at < stop and text[start + at] == other[other_start + at]:
        at += 1
    return start + at == stop


@checked_kernel
def mark_equal(text: Bytes, spans: Numbers, value: Bytes, found: Mask) -> None:
    for row in range(len(spans)):
        if same(text, spans[row, 0], spans[row, 1], value, 0, len(value)):
            found[row] = True


@checked_kernel
def mark_containing(text: Bytes, spans: Numbers, word: Bytes, unless_after: Bytes, found: Mask) -> None:
    """Only a place that has the word's middle and last bytes gets a closer look."""
    middle = (len(word) - 1) // 2
    last = len(word) - 1
    middle_byte = word[middle]
    last_byte = word[last]
    for row in range(len(spans)):
        first = spans[row, 0]
        stop = spans[row, 1] - last  # of the places where the word could start
        is_found = False
        at = first
        while at < stop and not is_found:
            mask = mask_of(text, at + middle, middle_byte) & mask_of(text, at + last, last_byte)
            while mask and not is_found:
                start = at + first_one(mask)
                is_found = start < stop and same(text, start, start + len(word), word, 0, len(word))
                if is_found and len(unless_after):
                    before = max(start - len(unless_after), first)
                    is_found = not same(text, before, start, unless_after, 0, len(unless_after))
                mask &= mask - 1
            at += WIDTH
        found[row] |= is_found


@checked_kernel
def find_all(text: Bytes, byte: int, places: Numbers) -> int:
    """Note each place of the byte, and return how many there are."""
    count = 0
    for at in range(0, len(text), WIDTH):
        mask = mask_of(text, at, byte)
        while mask:
            place = at + first_one(mask)
            if place < len(text):  # past the end, a zero would be found
                places[count] = place
                count += 1
            mask &= mask - 1
    return count


@checked_kernel
def trim(text: Bytes, spans: Numbers, is_padding: Mask) -> None:
    for row in range(len(spans)):
        while spans[row, 0] < spans[row, 1] and is_padding[text[spans[row, 0]]]:
            spans[row, 0] += 1
        while spans[row, 0] < spans[row, 1] and is_padding[text[spans[row, 1] - 1]]:
            spans[row, 1] -= 1


@checked_kernel
def add_to_digests(text: Bytes, spans: Numbers, digests: Numbers) -> None:
    """Mix each cell and its length into a hash of 32 bits."""
    for row in range(len(spans)):
        digest = digests[row]
        for byte in text[spans[row, 0] : spans[row, 1]]:
            digest = times(digest ^ byte, FNV_PRIME)
        digest = times(digest ^ (spans[row, 1] - spans[row, 0]), FNV_PRIME) & HASH_MASK
        digests[row] = digest ^ digest >> 15


@checked_kernel
def number(text: Bytes, spans: Numbers, slots: Numbers, codes: Numbers, firsts: Numbers) -> int:
    """Give equal cells one code, note the first row of each code, and return how many codes there are.

    `codes` comes in with the cells' digests. `slots` is a hash table filled with -1, whose size is a power
    of two. A cell that collides too often gets a code of its own, which costs time and changes no result.
    """
    count = 0
    for row in range(len(spans)):
        code = count
        for probe in range(MAX_PROBES):
            slot = (codes[row] + probe) & (len(slots) - 1)
            if slots[slot] < 0:
                slots[slot] = count
                break
            other = firsts[slots[slot]]
            if same(text, spans[row, 0], spans[row, 1], text, spans[other, 0], spans[other, 1]):
                code = slots[slot]
                break
        codes[row] = code
        if code == count:
            firsts[count] = row
            count += 1
    return count
