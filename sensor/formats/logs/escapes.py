"""Names as each log spells them, into the text form of RFC 1035."""

import re

from exfilwatch.sensor.names import MAX_LABEL

_HEX_ESCAPE = re.compile(rb"\\x([0-9a-fA-F]{2})|\\\\?")
_SPECIAL = re.compile(rb"[.\\]")
_LABEL_AND_DOTS = re.compile(rb"([^.]*)(\.*)")


def from_labels(labels: list[bytes]) -> bytes:
    return b".".join(_SPECIAL.sub(rb"\\\g<0>", label) for label in labels) or b"."


def plain(name: bytes) -> bytes:
    """A name that was logged with no escapes."""
    return from_labels(_labels(name))


def hexadecimal(name: bytes) -> bytes:
    r"""A name in which odd bytes were logged as \xNN."""
    return plain(_HEX_ESCAPE.sub(lambda escape: bytes([int(escape[1] or b"5c", 16)]), name))


def _labels(name: bytes) -> list[bytes]:
    r"""The labels of a name in which a dot inside a label looks like any other dot.

    Refusing `a..b` would let a tunnel hide that way. The extra dot goes to the label before it
    (`a\..b`), which leaves the owner's domain whole. Only if that label is full does it go to the next.
    """
    labels: list[bytes] = []
    carried = b""
    for text, dots in _LABEL_AND_DOTS.findall(name):
        extra = len(dots)
        if text:
            labels.append(carried + text)
            carried = b""
            extra -= 1
        while extra >= 2:  # enough for a label of dots, and the dot that ends it
            size = min(extra - 1, MAX_LABEL)
            if extra - size == 2:  # one would be left over
                size -= 1
            labels.append(b"." * size)
            extra -= size + 1
        if extra == 1 and labels and len(labels[-1]) < MAX_LABEL:
            labels[-1] += b"."
        elif extra == 1:
            carried = b"."
    return labels
