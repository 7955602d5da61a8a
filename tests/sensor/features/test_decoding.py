import base64
import random

import numpy as np
import pytest

from exfilwatch.sensor.features import decoding
from exfilwatch.sensor.features.characters import padded

PIECES = [b"\x89PNG", b"%PDF", b"\x1f\x8b\x08\x00", b"root", b"id=0 ", b"a secret", b" \n \n"]


def tried_at_every_phase(label):
    first, last = decoding._encodings(label)
    bits = [
        decoding._best_stretch(label[phase:], decoding._VALUES[encoding], decoding._WIDTHS[encoding])
        for encoding in range(first, last + 1)
        for phase in range(decoding._PHASES[encoding])
    ]
    return max(max(bits, default=0) - decoding._CHANCE_BITS, 0)


@pytest.mark.parametrize("encode", [base64.b16encode, base64.b32encode, base64.b64encode])
def test_the_quick_pass_rules_out_nothing_that_counts(encode):
    rng = random.Random(0)
    counted = 0
    for _ in range(2000):
        data = b"".join(rng.choice([rng.choice(PIECES), rng.randbytes(9)]) for _ in range(rng.randint(4, 6)))
        text = encode(data)[rng.randrange(8) :][: rng.randint(decoding.SHORTEST, 63)]
        wire = padded(np.frombuffer(bytes([len(text)]) + text, np.uint8))[: 1 + len(text)]
        expected = tried_at_every_phase(wire[1:])
        assert decoding.decoded_bits(wire) == expected
        counted += expected > 0
    assert 500 < counted < 1900
