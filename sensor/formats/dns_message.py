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

HEADER = 12
_FLAGS, _QUESTIONS, _ANSWERS, _AUTHORITIES, _ADDITIONALS = 2, 4, 6, 8, 10
_IS_RESPONSE = 0x80
_OPCODES = 0b110111  # a bit each for QUERY, IQUERY, STATUS, NOTIFY and UPDATE
_POINTER = 0xC0
_TYPE_AND_CLASS, _RECORD_FIELDS = 4, 10
_MAX_QUESTIONS = 16  # servers take one (RFC 9619); two bytes of text read as thousands

ENDS_EARLY, BROKEN = -1, -2  # in place of an offset


@checked_kernel
def read_question(message: Bytes, name: Bytes) -> tuple[int, int, int]:
    """The verdict and, for a QUERY, the length of its first name and that question's type.

    The name is copied to the start of `name`, which must have room for MAX_NAME bytes.
    """
    if len(message) < HEADER:
        return CUT, 0, 0
    questions = be16(message[_QUESTIONS:])
    if message[_FLAGS] >> 3 or not 0 < questions <= _MAX_QUESTIONS:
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
    opcode = message[_FLAGS] >> 3 & 0xF
    end = message_end(message) if _OPCODES >> opcode & 1 else BROKEN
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
    at, start, behind, length = HEADER, HEADER, 0, 0  # labels are copied a run at a time, from `start`
    while at < len(message):
        size = int(message[at])
        if 0 < size <= MAX_LABEL:
            at += 1 + size
            if length + at - start > MAX_NAME:
                return BROKEN, 0
            continue
        run, place = message[start:at], name[length:]
        for index in range(len(run)):
            place[index] = run[index]
        length += len(run)
        if size == 0:
            return behind or at + 1, length
        if size >= _POINTER and at + 2 > len(message):
            break
        target = be16(message[at:]) - (_POINTER << 8) if size >= _POINTER else start
        if target >= start:  # each pointer must lead further back, so none can loop
            return BROKEN, 0
        at, start, behind = target, target, behind or at + 2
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
            return at + 2 if be16(message[at:]) - (_POINTER << 8) < start else BROKEN
        at += 1 + size
        if size > MAX_LABEL or at - start > MAX_NAME:
            return BROKEN
    return ENDS_EARLY
