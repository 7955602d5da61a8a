"""Whether a decoding is worth reporting. Ordinary names decode too, to bytes that mean nothing."""

import re
from collections.abc import Sequence

from exfilwatch.detector.payload.kinds import text_share
from exfilwatch.detector.payload.payload import Doubt, Kind, Payload

LEAST_VARIETY = 7  # different bytes in text
LONGEST_COUNTER = 10  # digits
SHORT_TEXT = 48  # bytes; text this short must be all text, and mostly letters and digits
WORDY_SHARE = 0.7  # of such text
LEAST_TEXT_PIECE = 12  # characters that one of its names must carry, if they have no sequence numbers
LEAST_WORDS = 4  # in data that is only partly text
PERIOD_SAMPLE = 1024  # bytes
PERIOD_WINDOW = 16  # bytes
VARIED_SHARE = 0.3  # of such windows that must differ, in names without sequence numbers
# Bytes of no known format are reported only where they can't well be a row of ids or hashes.
LEAST_NUMBERED = 100  # characters, in names with sequence numbers
LEAST_NUMBERED_PIECE = 16  # characters that such a name must carry to count
LEAST_UNNUMBERED = 400  # characters, in names without
LEAST_UNNUMBERED_PIECE = 41  # longer than SHA-1 in hex

_WORDY = re.compile(rb"[\w\s]|[\xc2-\xef][\x80-\xbf]{1,2}")
_WORD = re.compile(rb"[A-Za-z][a-z]{3,20}[ -/:=\n]")


def _is_text(payload: Payload) -> bool:
    data = payload.data
    if len(set(data)) < LEAST_VARIETY:
        return False
    if len(data) <= SHORT_TEXT:
        wordy = sum(map(len, _WORDY.findall(data)))
        return text_share(data) == 1 and wordy >= WORDY_SHARE * len(data.replace(b"\0", b""))
    return Doubt.MIXED not in payload.doubts or len(set(_WORD.findall(data))) >= LEAST_WORDS


def _is_periodic(data: bytes) -> bool:
    """As when a resolver adds its search domain to a name again and again."""
    sample = data[:PERIOD_SAMPLE]
    different = {sample[at : at + PERIOD_WINDOW] for at in range(len(sample))}
    return len(different) < VARIED_SHARE * len(sample)


def is_credible(payload: Payload, pieces: Sequence[bytes], *, numbered: bool) -> bool:
    different = set(pieces)
    if payload.kind is not Kind.TEXT and Doubt.UNRECOGNISED not in payload.doubts:
        return True
    if all(piece.isdigit() and len(piece) <= LONGEST_COUNTER for piece in different):
        return False
    if not numbered and _is_periodic(payload.data):
        return False
    if payload.kind in (Kind.PRIVATE_KEY, Kind.CREDENTIALS):
        return True
    spelt = numbered or len(payload.data) > SHORT_TEXT or max(map(len, pieces)) >= LEAST_TEXT_PIECE
    if payload.kind is Kind.TEXT and spelt and _is_text(payload):
        return True
    if numbered:
        return sum(len(piece) for piece in different if len(piece) >= LEAST_NUMBERED_PIECE) >= LEAST_NUMBERED
    return sum(len(piece) for piece in different if len(piece) >= LEAST_UNNUMBERED_PIECE) >= LEAST_UNNUMBERED
