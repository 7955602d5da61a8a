"""Kernels that find where a token of JSON ends. Each gives BAD if there is no such token.

A line feed follows every line and belongs to no token, so no kernel needs to know where the line stops.
At BAD there is no token either, so a fault is passed on without a check after every step.
"""

import numpy as np

from exfilwatch.sensor.formats.logs.cells.byte_masks import WIDTH, byte_at, mask_of
from exfilwatch.sensor.formats.logs.cells.spans import Bytes
from exfilwatch.sensor.kernels.compile import inline
from exfilwatch.sensor.kernels.lanes import first_one

BAD = -1
QUOTE, BACKSLASH, LF, SPACE, TAB, CR = b'"\\\n \t\r'
ZERO, NINE, MINUS, PLUS, DOT, CAPITAL_E = b"09-+.E"
SMALL_E, SMALL_F, SMALL_N, SMALL_T, SMALL_U = b"efntu"

_UNICODE_ESCAPE = len(r"\u00e9")
_TRUE = np.frombuffer(b"true", np.uint8)
_FALSE = np.frombuffer(b"false", np.uint8)
_NULL = np.frombuffer(b"null", np.uint8)
_IS_ESCAPE = np.isin(np.arange(256), list(b'"\\/bfnrt'))
_IS_HEX = np.isin(np.arange(256), list(b"0123456789abcdefABCDEF"))


@inline
def after_space(text: Bytes, at: int) -> int:
    while True:
        byte = byte_at(text, at)
        if byte > SPACE or (byte != SPACE and byte != TAB and byte != CR):
            return at
        at += 1


@inline
def after_scalar(text: Bytes, at: int) -> tuple[int, bool]:
    """Of a string, a number, true, false or null. Also gives whether the token is free of escapes."""
    if byte_at(text, at) == QUOTE:
        return after_string(text, at)
    if byte_at(text, at) <= NINE:
        return _after_number(text, at), True
    return _after_word(text, at), True


@inline
def after_string(text: Bytes, at: int) -> tuple[int, bool]:
    """Also gives whether the string is free of escapes. Loggers write control bytes raw, so those pass."""
    at += 1
    size = first_one(mask_of(text, at, QUOTE))
    if size < first_one(_breaks(text, at)):  # most strings, and sooner than the loop
        return at + size + 1, True
    is_plain = True
    while at < len(text):
        mask = mask_of(text, at, QUOTE) | _breaks(text, at)
        if not mask:
            at += WIDTH
            continue
        at += first_one(mask)
        if byte_at(text, at) == QUOTE:
            return at + 1, is_plain
        at = _after_escape(text, at)
        if at == BAD:
            break
        is_plain = False
    return BAD, is_plain


@inline
def _after_escape(text: Bytes, at: int) -> int:
    if byte_at(text, at) != BACKSLASH:
        return BAD
    if byte_at(text, at + 1) != SMALL_U:
        return at + 2 if _IS_ESCAPE[byte_at(text, at + 1)] else BAD
    for digit in range(at + 2, at + _UNICODE_ESCAPE):
        if not _IS_HEX[byte_at(text, digit)]:
            return BAD
    return at + _UNICODE_ESCAPE


@inline
def _after_word(text: Bytes, at: int) -> int:
    word = _NULL
    if byte_at(text, at) == SMALL_T:
        word = _TRUE
    elif byte_at(text, at) == SMALL_F:
        word = _FALSE
    size = 0
    while size < len(word) and byte_at(text, at + size) == byte_at(word, size):
        size += 1
    return at + size if size == len(word) else BAD


@inline
def _after_number(text: Bytes, at: int) -> int:
    if byte_at(text, at) == MINUS:
        at += 1
    at = at + 1 if byte_at(text, at) == ZERO else _after_digits(text, at)
    if byte_at(text, at) == DOT:
        at = _after_digits(text, at + 1)
    if byte_at(text, at) == SMALL_E or byte_at(text, at) == CAPITAL_E:
        at += 1
        if byte_at(text, at) == PLUS or byte_at(text, at) == MINUS:
            at += 1
        at = _after_digits(text, at)
    return at


@inline
def _after_digits(text: Bytes, start: int) -> int:
    at = start
    while ZERO <= byte_at(text, at) <= NINE:
        at += 1
    return at if at > start else BAD


@inline
def _breaks(text: Bytes, at: int) -> int:
    """The mask of what interrupts a string."""
    return mask_of(text, at, BACKSLASH) | mask_of(text, at, LF)
