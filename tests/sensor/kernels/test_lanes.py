"""Each function gives the same compiled as it does in Python."""

import numba
import numpy as np
import pytest

from exfilwatch.sensor.kernels import lanes


def of_bytes(data, out):
    text = lanes.load(data, 3, 64)
    lanes.store(out, 1, lanes.where((text - 48 < 10) | (text == 200), text + 1, text >> 2 & 15))
    return lanes.to_bits(text > 127)


def near_the_ends(data, out):
    at = int(data[0]) - 100
    lanes.store(out, 0, lanes.load_within(data, at, 32))
    return lanes.to_bits(lanes.load_within(data, at % 80, 32) != 0)


def of_words(data, out):
    words = lanes.load(data, 3, 8)
    lanes.store(out, 1, lanes.where(lanes.from_bits(data[0], 8), words >> 5, words * -3))
    return lanes.greatest(words), lanes.count_ones(data[0]), lanes.first_one(data[0] << 7), lanes.first_one(0)


def of_floats(data, out):
    values = lanes.load(data, 3, 64)
    lanes.store(out, 1, lanes.where(values > data[5], values + values, 0))
    return lanes.to_bits(values < data[5])


@pytest.mark.parametrize(
    ("function", "dtype"),
    [(of_bytes, np.uint8), (near_the_ends, np.uint8), (of_words, np.int64), (of_floats, np.float32)],
)
def test_compiled_lanes_mean_what_arrays_mean(function, dtype):
    compiled = numba.njit(function)
    rng = np.random.default_rng(0)
    for _ in range(50):
        data = rng.integers(-(2**40), 2**40, 70).astype(dtype)
        expected = np.zeros_like(data)
        found = np.zeros_like(data)
        assert compiled(data, found) == function(data, expected)
        assert found.tolist() == expected.tolist()
