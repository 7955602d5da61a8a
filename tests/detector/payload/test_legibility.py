import random

import pytest

from exfilwatch.detector.payload.legibility import discreet
from support.payloads import ENCODERS, cut, png, private_key

DOMAINS = ["one.example", "two.example"]


def samples_of(data, encoding, form="{}.one.example"):
    return [form.format(piece.decode()) for piece in cut(ENCODERS[encoding](data), 55)[:8]]


@pytest.mark.parametrize("encoding", ENCODERS)
@pytest.mark.parametrize("form", ["{}.one.example", "7-{}.s1.ONE.example"])
def test_names_from_the_middle_of_a_key_are_withheld(encoding, form):
    samples = samples_of(private_key(random.Random(0)), encoding, form)[3:5]
    assert discreet(samples, DOMAINS) == ["withheld.one.example"]


def test_an_images_names_are_withheld_by_its_start_or_once_it_is_recovered():
    samples = samples_of(png(random.Random(0)), "hex")
    assert discreet(samples, []) == ["withheld"]
    assert discreet(samples[3:], DOMAINS) == samples[3:]
    assert discreet(samples[3:], DOMAINS, [{"kind": "image"}]) == ["withheld.one.example"]


@pytest.mark.parametrize("encoding", ["hex", "base32", "url-safe base64"])
def test_names_that_spell_nothing_are_shown(encoding):
    rng = random.Random(0)
    cases = [samples_of(rng.randbytes(400), encoding) for _ in range(50)]
    assert [discreet(samples, DOMAINS, [{"kind": "encrypted"}]) for samples in cases] == cases
