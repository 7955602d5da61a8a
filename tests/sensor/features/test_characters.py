import string

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from exfilwatch.sensor.features.characters import classify, padded

MEMBERS = {
    "digits": string.digits,
    "letters": string.ascii_letters,
    "capitals": string.ascii_uppercase,
    "vowels": "aeiouAEIOU",
    "hexadecimal": string.hexdigits,
    "base32": string.ascii_letters + "234567",
    "hyphens": "-",
    "underscores": "_",
}


def check(label, following):
    found = classify(padded(np.frombuffer(label + following, np.uint8))[: len(label)])
    assert found._asdict() == {
        name: sum(1 << at for at, byte in enumerate(label) if chr(byte) in members)
        for name, members in MEMBERS.items()
    }


def test_every_byte_is_in_its_classes():
    for start in range(0, 256, 32):
        check(bytes(range(start, start + 32)), b"")


@given(st.binary(min_size=1, max_size=63), st.binary(max_size=63))
def test_what_follows_a_label_is_in_no_class(label, following):
    check(label, following)
