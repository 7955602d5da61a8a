"""Why the forest flagged some queries, in plain words."""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from exfilwatch.detector.model.forest import Forest
from exfilwatch.sensor.features.registry import DECODED_BITS, FEATURES, REGISTRY, Theme

_MOST_REASONS = 3
_LEAST_CONTRIBUTION = 0.01
_READABLE_BITS = 12


def duration(seconds: float) -> str:
    for unit, size in (("h", 3600), ("min", 60), ("s", 1)):
        if seconds >= 1.5 * size:
            return f"{seconds / size:.0f} {unit}"
    return f"{seconds * 1000:.0f} ms"


_RECORDS = (
    "the names are no records of a service, such as mail's",
    "the queries ask for records such as CNAME and MX, whose answers can carry data back",
    "the queries ask for TXT records, whose answers can carry data back",
    "the queries ask for a type of record that hardly anything uses, such as NULL",
)
_RENOWN = (
    "the domain is not among the world's million best known",
    "the domain is known in the world, but not widely used",
    "the names can leave the network",
)
# How to say each theme, from the typical value of each feature.
_WORDING: dict[Theme, Callable[[dict[str, float]], str]] = {
    Theme.SIZE: lambda f: (
        f"subdomains are about {f['length']:.0f} characters long, "
        f"with labels of up to {f['longest_label']:.0f}"
    ),
    Theme.SPELLING: lambda f: (
        f"names are spelled unlike ordinary ones: {f['bits_per_char']:.1f} bits a character, "
        "where host names take about 3.5"
    ),
    Theme.ALPHABET: lambda f: (
        f"the mix of characters suggests an encoding: {f['digit_share']:.0%} digits, "
        f"{f['vowel_share']:.0%} vowels"
    ),
    Theme.FRESHNESS: lambda f: (
        f"each name brings about {f['fresh_bits']:.0f} bits that the one before didn't have"
    ),
    Theme.NOVELTY: lambda f: (
        f"new names keep coming: {f['distinct_share']:.0%} of the client's queries to the domain"
    ),
    Theme.TIMING: lambda f: f"queries come about every {duration(f['gap'])}",
    Theme.OWNERSHIP: lambda f: (
        f"one client sends {f['own_share']:.0%} of the new information that the domain gets"
    ),
    Theme.DOMAIN: lambda f: (
        f"{f['domain_new_share']:.0%} of all queries to the domain are for names never seen before"
    ),
    Theme.CONTENT: lambda f: "names decode to readable text, or to the header of a file",
    Theme.RECORD: lambda f: _RECORDS[round(f["record_kind"])],
    Theme.RENOWN: lambda f: _RENOWN[round(f["renown"])],
}
_THEMES = list(Theme)
_COLUMNS = np.array([[feature.theme is theme for theme in _THEMES] for feature in REGISTRY], float)


def explain(forest: Forest, features: NDArray[np.float32]) -> list[str]:
    """The themes that raised these queries' scores most, strongest first."""
    raised = forest.contributions(features).mean(0) @ _COLUMNS
    medians = np.sort(features, axis=0)[(len(features) - 1) // 2]
    typical = dict(zip(FEATURES, medians.tolist(), strict=True))
    strongest = np.argsort(-raised, kind="stable")[:_MOST_REASONS]
    themes = [_THEMES[at] for at in strongest if raised[at] >= _LEAST_CONTRIBUTION]
    # Text that can be read is what an analyst most wants to hear of, whatever the forest made of it.
    themes = [theme for theme in themes if theme is not Theme.CONTENT]
    if features[:, DECODED_BITS].max() >= _READABLE_BITS:
        themes.insert(0, Theme.CONTENT)
    return [_WORDING[theme](typical) for theme in themes[:_MOST_REASONS]]
