"""Why the forest flagged some queries, in plain words."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from exfilwatch.detector.model.forest import Forest
from exfilwatch.sensor.features.registry import FEATURES

_MOST_REASONS = 3
_LEAST_CONTRIBUTION = 0.01


class Theme(NamedTuple):
    """Features that tell an analyst the same thing, and how to say it from their typical values."""

    features: tuple[str, ...]
    say: Callable[[dict[str, float]], str]


def duration(seconds: float) -> str:
    for unit, size in (("h", 3600), ("min", 60), ("s", 1)):
        if seconds >= 1.5 * size:
            return f"{seconds / size:.0f} {unit}"
    return f"{seconds * 1000:.0f} ms"


THEMES = (
    Theme(
        ("length", "longest_label", "subdomains", "mean_length", "length_spread"),
        lambda f: (
            f"subdomains are about {f['length']:.0f} characters long, "
            f"with labels of up to {f['longest_label']:.0f}"
        ),
    ),
    Theme(
        ("entropy", "bits", "bits_per_char", "mean_bits_per_char"),
        lambda f: (
            f"names are spelled unlike ordinary ones: {f['bits_per_char']:.1f} bits a character, "
            "where host names take about 3.5"
        ),
    ),
    Theme(
        ("digit_share", "vowel_share", "hex_share", "symbol_share", "switch_share", "address"),
        lambda f: (
            f"the mix of characters suggests an encoding: {f['digit_share']:.0%} digits, "
            f"{f['vowel_share']:.0%} vowels"
        ),
    ),
    Theme(
        ("fresh_bits", "mean_fresh_bits", "fixed_chars"),
        lambda f: f"each name brings about {f['mean_fresh_bits']:.0f} bits that the one before didn't have",
    ),
    Theme(
        ("novelty", "distinct_names", "distinct_share", "new_bits"),
        lambda f: f"new names keep coming: {f['distinct_share']:.0%} of the client's queries to the domain",
    ),
    Theme(
        ("gap", "mean_gap", "gap_spread", "burst"),
        lambda f: f"queries come about every {duration(f['gap'])}",
    ),
    Theme(
        ("domain_clients", "own_share"),
        lambda f: f"one client sends {f['own_share']:.0%} of the new information that the domain gets",
    ),
    Theme(
        ("domain_names", "domain_new_share"),
        lambda f: f"{f['domain_new_share']:.0%} of all queries to the domain are for names never seen before",
    ),
)
_COLUMNS = np.array([[name in theme.features for theme in THEMES] for name in FEATURES], float)


def explain(forest: Forest, features: NDArray[np.float32]) -> list[str]:
    """The themes that raised these queries' scores most, strongest first."""
    raised = forest.contributions(features).mean(0) @ _COLUMNS
    typical = dict(zip(FEATURES, np.sort(features, axis=0)[(len(features) - 1) // 2].tolist(), strict=True))
    strongest = np.argsort(-raised, kind="stable")[:_MOST_REASONS]
    return [THEMES[at].say(typical) for at in strongest if raised[at] >= _LEAST_CONTRIBUTION]
