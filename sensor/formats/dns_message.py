"""Judge a DNS message (RFC 1035, section 4) and read a query's question or a response's outcome.

A query is judged by its questions alone, so that damage behind them cannot hide a name. Anything
else must hold together to its last byte, or half of all random data would pass for a response.
"""

from typing import cast

import numpy as np
from numpy.typing import NDArray

from exfilwatch.sensor.formats.byte_runs import copy_bytes, fingerprint
from exfilwatch.sensor.kernels.compile import checked_kernel
from exfilwatch.sensor.names import MAX_LABEL, MAX_NAME

Bytes = NDArray[np.uint8]

# Verdicts. CUT is a message that is sound as far as it goes, and ends too soon.
QUERY, RESPONSE, OTHER_OPCODE, NO_QUESTION, CUT, NOT_DNS = range(6)

# Sizes, in bytes.
HEADER = 12
TCP_PREFIX = 2  # the length before each message of a connection
TYPE_AND_CLASS = 4
RECORD_FIELDS = 10  # between a record's name and its data

# Where the flags and the four counts start in the header.
_FLAGS = 2
QUESTIONS = 4
ANSWERS = 6
AUTHORITIES = 8
ADDITIONALS = 10

# numba compiles a callee once more for an argument that is a Python constant, but not for numpy's.
_FIRST_NAME = cast(int, np.int64(HEADER))

_IS_RESPONSE = 0x80
_OPCODE_SHIFT = 3  # in the first byte of the flags, where only the response bit is above the opcode
_OPCODES = 0b110111  # a bit each for QUERY, IQUERY, STATUS, NOTIFY and UPDATE
_POINTER = 0xC0  # a length byte from here up starts a compression pointer
MAX_QUESTIONS = 16  # servers take one (RFC 9619); two bytes of text read as thousands

OPT = 41  # the type of EDNS's record
_OPT_RCODE = 5  # where that record has the upper bits of the response code
_MAX_RCODE = 127  # all that a batch holds; the highest assigned is 23
_MAX_ANSWER_BYTES = 0xFFFF
NO_FINGERPRINT = -1  # of a response that doesn't repeat the question

# In place of an offset.
ENDS_EARLY = -1
BROKEN = -2


@checked_kernel
def read_question(message: Bytes, name: Bytes) -> tuple[int, int, int]:
    """The verdict and, for a QUERY, the length of its first name and the offset behind that name.

    The name is copied to the start of `name`, which must have room for MAX_NAME bytes.
    """
    if len(message) < HEADER:
        return CUT, 0, 0
    questions = be16(message[QUESTIONS:])
    response_or_opcode = message[_FLAGS] >> _OPCODE_SHIFT
    if response_or_opcode or not 0 < questions <= MAX_QUESTIONS:
        return _judge_other(message), 0, 0
    at, length = copy_name(message, _FIRST_NAME, name)
    behind_name = at
    for _ in range(questions - 1):
        if at >= 0:
            at = skip_name(message, at + TYPE_AND_CLASS)
    if at == BROKEN:
        return NOT_DNS, 0, 0
    if at == ENDS_EARLY or at + TYPE_AND_CLASS > len(message):
        return CUT, 0, 0
    return QUERY, length, behind_name


@checked_kernel
def read_response(message: Bytes, size: int) -> tuple[int, int, int]:
    """The response code, the bytes of data in the answer records, and the question's fingerprint.

    The code is negative if this is no response to a query. If fewer than its `size` bytes are here, the
    missing answers are taken to be as long as those seen.
    """
    if len(message) < HEADER or message[_FLAGS] >> _OPCODE_SHIFT != _IS_RESPONSE >> _OPCODE_SHIFT:
        return -1, 0, 0
    questions = be16(message[QUESTIONS:])
    answers = be16(message[ANSWERS:])
    rcode = int(message[_FLAGS + 1]) & 0xF
    asked = NO_FINGERPRINT
    answer_bytes = 0
    at = _FIRST_NAME
    for entry in range(questions + answers):
        at = skip_name(message, at)
        if at < 0 or (entry >= questions and at + RECORD_FIELDS > len(message)):
            if len(message) < size and entry > questions:
                answer_bytes = answer_bytes * answers // (entry - questions)
            return rcode, min(answer_bytes, size, _MAX_ANSWER_BYTES), asked
        if entry >= questions:
            length = be16(message[at + RECORD_FIELDS - 2 :])
            answer_bytes += length
            at += RECORD_FIELDS + length
        else:
            if entry == 0:
                asked = fingerprint(message[HEADER:at])
            at += TYPE_AND_CLASS
    # A response with an extended code (RFC 6891, section 6.1.3) has its OPT record first.
    if not answers and at + _OPT_RCODE < len(message) and message[at] == 0 and be16(message[at + 1 :]) == OPT:
        rcode = min(int(message[at + _OPT_RCODE]) * 16 + rcode, _MAX_RCODE)
    return rcode, min(answer_bytes, size, _MAX_ANSWER_BYTES), asked


@checked_kernel
def message_end(message: Bytes) -> int:
    """Where the last record of a message ends, or ENDS_EARLY, or BROKEN."""
    if len(message) < HEADER:
        return ENDS_EARLY
    questions = be16(message[QUESTIONS:])
    records = be16(message[ANSWERS:]) + be16(message[AUTHORITIES:]) + be16(message[ADDITIONALS:])
    if questions > MAX_QUESTIONS:
        return BROKEN
    at = _FIRST_NAME
    for entry in range(questions + records):
        at = skip_name(message, at)
        if at < 0:
            return at
        at += TYPE_AND_CLASS if entry < questions else RECORD_FIELDS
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
def copy_name(message: Bytes, at: int, name: Bytes) -> tuple[int, int]:
    """Copy the name at this offset. Gives the offset behind it (or ENDS_EARLY, or BROKEN) and its length."""
    start = at  # of the labels not yet copied; those up to a pointer or the end are copied together
    behind = 0  # the offset behind the first pointer, once there is one
    length = 0
    while at < len(message):
        size = int(message[at])
        if 0 < size <= MAX_LABEL:
            at += 1 + size
            if length + at - start > MAX_NAME:
                return BROKEN, 0
            continue
        copy_bytes(message[start:at], name[length:])
        length += at - start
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
def skip_name(message: Bytes, start: int) -> int:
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
