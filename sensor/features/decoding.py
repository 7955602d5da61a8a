"""Whether a subdomain decodes, from hex, Base32 or Base64, to readable text or a file's header.

The measure is a likelihood ratio in bits: how much likelier the best stretch of decoded bytes is as
text than as random bytes. Each further bit halves the chance that a hash does as well.

A label may start at any bit of a byte, and nearly all labels decode to nothing. So one quick pass bounds
the measure for all eight shifts at once, and only a shift that may beat chance is worked out exactly.
"""

import string

import numpy as np
from numpy.typing import NDArray

from exfilwatch.sensor.features.characters import classify
from exfilwatch.sensor.kernels import lanes
from exfilwatch.sensor.kernels.compile import inline
from exfilwatch.sensor.kernels.hashing import Bytes

SHORTEST = 16  # characters of a label that is tried

_HEX, _BASE32, _BASE64 = range(3)
_WIDTHS = (4, 5, 6)  # bits of a character
_PHASES = (2, 8, 4)  # characters after which one starts on a byte again; any may be the first
_INVALID = 255
_CHANCE_BITS = 14.0  # that a long random label reaches now and then
_HEADER_BITS = 32.0
_SHIFTS = 8
_WINDOW = 15  # bits, which hold one byte at each shift
_STEPS_PER_BIT = 4  # of a bound
_CHANCE_STEPS = int(_CHANCE_BITS * _STEPS_PER_BIT)
# The first four bytes of PNG, JPEG (two kinds), GIF, PDF, zip, gzip (two), 7z, RAR, ELF and Office files.
_HEADERS = np.array(
    [
        0x89504E47, 0xFFD8FFE0, 0xFFD8FFE1, 0x47494638, 0x25504446, 0x504B0304,
        0x1F8B0800, 0x1F8B0808, 0x377ABCAF, 0x52617221, 0x7F454C46, 0xD0CF11E0,
    ]
)  # fmt: skip


def _values(*alphabets: str) -> NDArray[np.uint8]:
    values = np.full(256, _INVALID, np.uint8)
    for alphabet in alphabets:
        values[list(alphabet.encode())] = np.arange(len(alphabet))
    return values


def _text_bits() -> NDArray[np.float64]:
    """For each byte, from rough shares of each class in commands, settings and keys."""
    shares = {
        string.ascii_lowercase: 0.53,
        string.ascii_uppercase: 0.13,
        string.digits: 0.13,
        " \n": 0.1,
        '"-./:=_,': 0.085,
        "\t\r!#$%&'()*+;<>?@[\\]^`{|}~": 0.024,
    }
    chances = np.full(256, 0.001 / 156)
    for characters, share in shares.items():
        chances[list(characters.encode())] = share / len(characters)
    return np.asarray(np.log2(chances * 256))


def _bounds() -> NDArray[np.int8]:
    """For each window and shift, at least what its byte adds. Part of a header beats chance by itself."""
    steps = np.ceil(_text_bits() * _STEPS_PER_BIT).astype(np.int8)
    shifts = np.arange(_SHIFTS)
    bounds = steps[np.arange(1 << _WINDOW)[:, None] >> shifts & 0xFF]
    around_second_byte = _HEADERS[:, None] >> (16 - shifts) & ((1 << _WINDOW) - 1)
    bounds[around_second_byte, shifts] = _CHANCE_STEPS + 1
    return np.asarray(bounds.ravel())


_LETTERS_AND_DIGITS = string.ascii_uppercase + string.ascii_lowercase + string.digits
_VALUES = np.stack(
    [
        _values("0123456789abcdef", "0123456789ABCDEF"),
        _values(string.ascii_lowercase + "234567", string.ascii_uppercase + "234567"),
        _values(_LETTERS_AND_DIGITS + "+/", _LETTERS_AND_DIGITS + "-_"),
    ]
)
_TEXT_BITS = _text_bits()
_BOUNDS = _bounds()


@inline
def decoded_bits(subdomain: Bytes) -> float:
    """Over all its labels, beyond what chance gives."""
    total = 0.0
    at = 0
    while at < len(subdomain):
        label = subdomain[at + 1 : at + 1 + subdomain[at]]
        if len(label) >= SHORTEST:
            best = 0.0
            first, last = _encodings(label)
            for encoding in range(first, last + 1):
                values = _VALUES[encoding]
                width = _WIDTHS[encoding]
                shifts = _promising_shifts(label, values, width)
                for phase in range(_PHASES[encoding]):
                    if shifts >> (-phase * width & (_SHIFTS - 1)) & 1:
                        best = max(best, _best_stretch(label[phase:], values, width))
            total += max(best - _CHANCE_BITS, 0.0)
        at += 1 + len(label)
    return total


@inline
def _encodings(label: Bytes) -> tuple[int, int]:
    """The first and last of those that nearly all of it may be in. A decimal number is in none."""
    classes = classify(label)
    hexadecimal = lanes.count_ones(classes.hexadecimal)
    base32 = lanes.count_ones(classes.base32)
    digits = lanes.count_ones(classes.digits)
    capitals = lanes.count_ones(classes.capitals)
    if 4 * hexadecimal >= 3 * len(label):
        return _HEX, _HEX if hexadecimal > digits else -1
    is_mixed = 0 < capitals < len(label) - digits
    return _BASE32 if 16 * base32 >= 15 * len(label) else _BASE64, _BASE64 if is_mixed else _BASE32


@inline
def _promising_shifts(label: Bytes, values: Bytes, width: int) -> int:
    """A bit for each shift at which some stretch may beat chance."""
    stretches = lanes.load(_BOUNDS, 0, _SHIFTS) & 0
    highest = stretches
    bits = spare = 0
    for at in range(len(label)):
        bits = bits << width | (values[label[at]] & ((1 << width) - 1))
        spare += width
        if spare >= 8:
            spare -= 8
            stretches = _extended(stretches, bits >> spare)
            highest = lanes.where(stretches > highest, stretches, highest)
    stretches = _extended(stretches, bits << (8 - spare))
    return lanes.to_bits((highest > _CHANCE_STEPS) | (stretches > _CHANCE_STEPS))


@inline
def _extended(stretches: lanes.Lanes, bits: int) -> lanes.Lanes:
    """A lane can overflow only after it has beaten chance."""
    longer = stretches + lanes.load(_BOUNDS, (bits & ((1 << _WINDOW) - 1)) * _SHIFTS, _SHIFTS)
    return lanes.where(longer > 0, longer, 0)


@inline
def _best_stretch(text: Bytes, values: Bytes, width: int) -> float:
    best = stretch = 0.0
    bits = spare = 0  # all decoded so far, and how many of them are no whole byte yet
    for at in range(len(text)):
        value = values[text[at]]
        if value == _INVALID:
            stretch = 0.0
        bits = bits << width | (value & ((1 << width) - 1))
        spare += width
        if spare >= 8:
            spare -= 8
            stretch = max(stretch + _TEXT_BITS[bits >> spare & 0xFF], 0.0)
            if _is_header(bits >> spare & 0xFFFFFFFF):
                stretch = max(stretch, _HEADER_BITS)
            best = max(best, stretch)
    return best


@inline
def _is_header(word: int) -> bool:
    matches = 0
    for header in _HEADERS:
        matches += int(header == word)
    return matches > 0
