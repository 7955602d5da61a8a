"""Bytes written in decimal, such as `104-105-10` or `104105010`, respelled in hex for the other steps."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from exfilwatch.detector.payload.transfers import Name

NAME = "decimal"
SAMPLE = 32  # names that decide whether a client writes in decimal
LEAST_BYTES = 8  # in a label that shows it; an address has four, and a time six
LEAST_SHARE = 0.5  # of the sample's characters that must be in such labels

_CHARACTERS = b"0123456789-_"
_PADDED = rb"(?:25[0-5]|2[0-4]\d|[01]\d\d)"
_UNPADDED = rb"(?:25[0-5]|2[0-4]\d|[01]\d\d|\d\d?)"
_BYTE = re.compile(rb"\d{1,3}")
_FORMS = (re.compile(rb"%s+" % _PADDED), re.compile(rb"%s(?:[-_]%s)*" % (_UNPADDED, _UNPADDED)))


class _Label(NamedTuple):
    place: int  # in its name
    text: bytes


def in_hex(names: Sequence[Name]) -> list[Name]:
    """The names with their data in hex, or none if they are not in decimal."""
    sample = [name.text for name in names[:: max(1, len(names) // SAMPLE)]]
    joined = b"".join(sample)
    if len(joined.translate(None, _CHARACTERS)) >= (1 - LEAST_SHARE) * len(joined):
        return []
    labels = [_Label(*each) for text in sample for each in enumerate(text.split(b"."))]
    for form in _FORMS:
        spelt = [label for label in labels if form.fullmatch(label.text)]
        shown = sum(len(label.text) for label in spelt if len(_bytes(label.text)) >= LEAST_BYTES)
        if shown > LEAST_SHARE * sum(map(len, sample)):
            places = {label.place for label in spelt if len(_bytes(label.text)) > 1}  # and so no counter's
            return [name._replace(text=_respelled(name.text, form, places)) for name in names]
    return []


def _bytes(label: bytes) -> bytes:
    return bytes(map(int, _BYTE.findall(label)))


def _respelled(text: bytes, form: re.Pattern[bytes], places: set[int]) -> bytes:
    return b".".join(
        _bytes(label).hex().encode() if place in places and form.fullmatch(label) else label
        for place, label in enumerate(text.split(b"."))
    )
