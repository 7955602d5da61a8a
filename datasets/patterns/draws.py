"""Single draws, as plain Python values."""

import math
from collections.abc import Mapping, Sequence
from typing import TypeVar

from numpy.random import Generator

Option = TypeVar("Option")


def pick(rng: Generator, options: Sequence[Option]) -> Option:
    """Each place is as likely as any other, so repeating an option favours it."""
    return options[int(rng.random() * len(options))]


def weighted(rng: Generator, weights: Mapping[Option, float]) -> Option:
    """One of the keys, with a chance in proportion to its weight."""
    left = rng.random() * sum(weights.values())
    for option, weight in weights.items():
        left -= weight
        if left < 0:
            return option
    return next(iter(weights))


def between(rng: Generator, low: int, high: int) -> int:
    """Both ends included."""
    return pick(rng, range(low, high + 1))


def log_uniform(rng: Generator, low: float, high: float) -> float:
    """Each order of magnitude is as likely as any other."""
    return low * math.pow(high / low, rng.random())
