"""Names as each log spells them, into the text form of RFC 1035."""

import re

from exfilwatch.sensor.names import MAX_LABEL, MAX_NAME

ODD = (b"\\", b"&")  # bytes that a log may not mean as RFC 1035 does
MAX_TEXT = 4 * MAX_NAME  # bytes of a name in which every byte is escaped
CUT_BY_UNBOUND = (
    "Unbound before 1.23 logs the longest names without their last label, which is shown as ???. "
    "To block such a domain you must give that label: upgrade Unbound, or use dnstap"
)

_HEX_ESCAPE = re.compile(rb"\\x([0-9a-fA-F]{2})|\\\\?")
_SPECIAL = re.compile(rb"[.\\]")
_ESCAPE = re.compile(rb"\\(?:[01]\d\d|2[0-4]\d|25[0-5]|\D)")
_LABEL_AND_DOTS = re.compile(rb"([^.]*)(\.*)")


def from_labels(labels: list[bytes]) -> bytes:
    return b".".join(_SPECIAL.sub(rb"\\\g<0>", label) for label in labels) or b"."


def plain(name: bytes) -> bytes:
    """A name that was logged with no escapes."""
    return from_labels(_labels(name))


def hexadecimal(name: bytes) -> bytes:
    r"""A name in which odd bytes were logged as \xNN."""
    return plain(_HEX_ESCAPE.sub(lambda escape: bytes([int(escape[1] or b"5c", 16)]), name))


def lenient(name: bytes) -> bytes:
    """A name that is read by RFC 1035 if it has escapes that fit, and as it stands otherwise."""
    rest = _ESCAPE.sub(b"x", name)
    if rest == name or b"\\" in rest or b".." in rest or rest.startswith(b"."):
        return plain(name)
    return name


def is_cut_by_unbound(name: bytes) -> bool:
    """Unbound writes & for no other reason: that byte in a name becomes ? like any odd one."""
    return name.endswith(b".&") and MAX_NAME - MAX_LABEL <= len(name) < MAX_NAME


def unbound(name: bytes) -> bytes:
    """Of a last label that was cut, only the length is known. It gets Unbound's mark for unknown bytes."""
    if is_cut_by_unbound(name):
        name = name[:-1].ljust(MAX_NAME - 1, b"?")
    return plain(name)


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
