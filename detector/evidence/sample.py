"""One query that is kept, with all that was known of it, as a sample of its channel."""

from typing import Any

import numpy as np

from exfilwatch.sensor.features.registry import WIDTH
from exfilwatch.sensor.names import MAX_NAME

SAMPLES = 16  # of each channel

SAMPLE = np.dtype(
    [
        ("ts", "f8"),
        ("score", "f4"),
        ("features", "f4", (WIDTH,)),
        ("qtype", "u2"),
        ("size", "u1"),
        ("domain_start", "u1"),
        ("familiar", "?"),  # it has a known shape
        ("name", "u1", (MAX_NAME,)),
    ],
    align=True,
)


def name_of(sample: Any) -> bytes:
    return bytes(sample["name"][: sample["size"]].tobytes())
