"""Judge a DNS message (RFC 1035, section 4) and copy the question of a query.

A query is judged by its questions alone, so that damage behind them cannot hide a name. Anything
else must hold together to its last byte, or half of all random data would pass for a response.
"""

import numpy as np
from numpy.typing import NDArray

from exfilwatch.sensor.kernels.compile import checked_kernel
from exfilwatch.sensor.names import MAX_LABEL, MAX_NAME

Bytes = NDArray[np.uint8]

# Verdicts. CUT is a message that is sound as far as it goes, and ends too soon.
QUERY, RESPONSE, OTHER_OPCODE, NO_QUESTION, CUT, NOT_DNS = range(6)

# Sizes, in bytes.
HEADER = 12
_TYPE_AND_CLASS = 4
_RECORD_FIELDS = 10  # between a record's name and its data

# Where the flags and the four counts start in the header.
_FLAGS = 2
_QUESTIONS = 4
_ANSWERS = 6
_AUTHORITIES = 8
_ADDITIONALS = 10

_IS_RESPONSE = 0x80
_OPCODE_SHIFT = 3  # in the first byte of the flags, where only the response bit is above the opcode
_OPCODES = 0b110111  # a bit each for QUERY, IQUERY, STATUS, NOTIFY and UPDATE
_POINTER = 0xC0  # a length byte from here up starts a compression pointer
_MAX_QUESTIONS = 16  # servers take one (RFC 9619); two bytes of text read as thousands

# In place of an offset.
ENDS_EARLY = -1
BROKEN = -2


@checked_kernel
def read_question(message: Bytes, name: Bytes) -> tuple[int, int, int]:
    """The verdict and, for a QUERY, the length of its first name and that question's type.

    The name is copied to the start of `name`, which must have room for MAX_NAME bytes.
    """
    if len(message) < HEADER:
        return CUT, 0, 0
    questions = be16(message[_QUESTIONS:])
    response_or_opcode = message[_FLAGS] >> _OPCODE_SHIFT
    if response_or_opcode or not 0 < questions <= _MAX_QUESTIONS:
        return _judge_other(message), 0, 0
    at, length = _copy_name(message, name)
    qtype_at = at
    for _ in range(questions - 1):
        if at >= 0:
            at = _skip_name(message, at + _TYPE_AND_CLASS)
    if at == BROKEN:
        return NOT_DNS, 0, 0
    if at == ENDS_EARLY or at + _TYPE_AND_CLASS > len(message):
        return CUT, 0, 0
    return QUERY, length, be16(message[qtype_at:])


@checked_kernel
def message_end(message: Bytes) -> int:
    """Where the last record of a message ends, or ENDS_EARLY, or BROKEN."""
    if len(message) < HEADER:
        return ENDS_EARLY
    questions = be16(message[_QUESTIONS:])
    records = be16(message[_ANSWERS:]) + be16(message[_AUTHORITIES:]) + be16(message[_ADDITIONALS:])
    if questions > _MAX_QUESTIONS:
        return BROKEN
    at = HEADER
    for entry in range(questions + records):
        at = _skip_name(message, at)
        if at < 0:
            return at
        at += _TYPE_AND_CLASS if entry < questions else _RECORD_FIELDS
        if entry >= questions and at <= len(message):
            at += be16(message[at - 2 :])
        if at > len(message):
            return ENDS_EARLY
    return at


@checked_kernel
def be16(data: Bytes) -> int:
    """The first two bytes, in network order. With an offset, numba would compile one for each constant."""
    return int(data[0]) * 256 + int(data[1])


@checked_kernel
def _judge_other(message: Bytes) -> int:
    """The verdict on a message that is no standard query with a question."""
    opcode = (message[_FLAGS] >> _OPCODE_SHIFT) & 0xF
    if not (_OPCODES >> opcode) & 1:
        return NOT_DNS
    end = message_end(message)
    if end == ENDS_EARLY:
        return CUT
    if end != len(message):
        return NOT_DNS
    if message[_FLAGS] & _IS_RESPONSE:
        return RESPONSE
    if opcode:
        return OTHER_OPCODE
    return NO_QUESTION if end == HEADER else NOT_DNS


@checked_kernel
def _copy_name(message: Bytes, name: Bytes) -> tuple[int, int]:
    """Copy the first name. Gives the offset behind it (or ENDS_EARLY, or BROKEN) and its length."""
    at = HEADER
    start = HEADER  # of the labels not yet copied; those up to a pointer or the end are copied together
    behind = 0  # the offset behind the first pointer, once there is one
    length = 0
    while at < len(message):
        size = int(message[at])
        if 0 < size <= MAX_LABEL:
            at += 1 + size
            if length + at - start > MAX_NAME:
                return BROKEN, 0
            continue
        labels = message[start:at]
        place = name[length:]
        for index in range(len(labels)):
            place[index] = labels[index]
        length += len(labels)
        if size == 0:
            return behind or at + 1, length
        if size < _POINTER:
            return BROKEN, 0
        if at + 2 > len(message):
            break
        target = be16(message[at:]) - (_POINTER << 8)
        if target >= start:  # each pointer must lead further back, so none can loop
            return BROKEN, 0
        if not behind:
            behind = at + 2
        at = target
        start = target
    return ENDS_EARLY, 0


@checked_kernel
def _skip_name(message: Bytes, start: int) -> int:
    at = start
    while at < len(message):
        size = int(message[at])
        if size == 0:
            return at + 1
        if size >= _POINTER:
            if at + 2 > len(message):
                break
            target = be16(message[at:]) - (_POINTER << 8)
            return at + 2 if target < start else BROKEN
        at += 1 + size
        if size > MAX_LABEL or at - start > MAX_NAME:
            return BROKEN
    return ENDS_EARLY
