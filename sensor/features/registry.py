"""Every feature, declared once. docs/features.md defines each.

A declaration returns the feature's column, for kernels to write. All else follows from it: a case's
reasons, a diagnosis' wording, augmentation, and the reading of what was stored before it existed.
"""

from collections.abc import Mapping
from enum import Enum, auto
from typing import NamedTuple


class Theme(Enum):
    """Features of one theme tell an analyst the same thing, and make one reason of a case."""

    SIZE = auto()
    SPELLING = auto()
    ALPHABET = auto()
    FRESHNESS = auto()
    NOVELTY = auto()
    TIMING = auto()
    OWNERSHIP = auto()
    DOMAIN = auto()
    CONTENT = auto()
    RECORD = auto()
    RENOWN = auto()


class Scale(Enum):
    AMOUNT = auto()
    SHARE = auto()  # from 0 to 1
    CATEGORY = auto()  # a small whole number, with nothing between two values


class Knob(Enum):
    """What a tunnel's owner can turn. Features of one knob move together."""

    SIZE = auto()
    PACE = auto()
    RHYTHM = auto()
    BURST = auto()
    FRAMING = auto()


class Feature(NamedTuple):
    name: str
    theme: Theme
    meaning: str  # for a reader who has no manual at hand
    scale: Scale
    knob: Knob | None
    default: float  # its value in what was stored before it existed
    is_diluted: bool  # padding or repeats can lower it, so the forest that scores queries doesn't see it


REGISTRY: list[Feature] = []


def _declare(
    name: str,
    theme: Theme,
    meaning: str,
    scale: Scale = Scale.AMOUNT,
    knob: Knob | None = None,
    default: float = 0,
    is_diluted: bool = False,
) -> int:
    REGISTRY.append(Feature(name, theme, meaning, scale, knob, default, is_diluted))
    return len(REGISTRY) - 1


# Of the query alone. They can be computed again from a stored name and type.
LENGTH = _declare("length", Theme.SIZE, "characters before the domain", knob=Knob.SIZE)
ENTROPY = _declare("entropy", Theme.SPELLING, "entropy of those characters")
SUBDOMAINS = _declare("subdomains", Theme.SIZE, "labels before the domain", Scale.CATEGORY)
LONGEST_LABEL = _declare("longest_label", Theme.SIZE, "characters in the longest label", knob=Knob.SIZE)
DIGIT_SHARE = _declare("digit_share", Theme.ALPHABET, "share of digits", Scale.SHARE)
VOWEL_SHARE = _declare("vowel_share", Theme.ALPHABET, "share of vowels", Scale.SHARE)
HEX_SHARE = _declare("hex_share", Theme.ALPHABET, "share of hexadecimal digits", Scale.SHARE)
SYMBOL_SHARE = _declare("symbol_share", Theme.ALPHABET, "share of neither letters nor digits", Scale.SHARE)
SWITCH_SHARE = _declare(
    "switch_share", Theme.ALPHABET, "how often the kind of character changes", Scale.SHARE
)
ADDRESS = _declare("address", Theme.ALPHABET, "whether the name spells an IP address", Scale.CATEGORY)
BITS = _declare("bits", Theme.SPELLING, "information in the name", knob=Knob.SIZE)
BITS_PER_CHAR = _declare("bits_per_char", Theme.SPELLING, "how oddly the name is spelled")
WORD_SHARE = _declare("word_share", Theme.SPELLING, "share of words, addresses and region names", Scale.SHARE)
SERVICE_LABEL = _declare("service_label", Theme.RECORD, "whether a label is like _domainkey", Scale.CATEGORY)
DECODED_BITS = _declare("decoded_bits", Theme.CONTENT, "how surely the name decodes to text or a file")
RECORD_KIND = _declare(
    "record_kind", Theme.RECORD, "0 an address, 1 a pointer, 2 TXT, 3 rare", Scale.CATEGORY
)
RENOWN = _declare("renown", Theme.RENOWN, "0 unknown in the world, 1 known, 2 famous", Scale.CATEGORY)
LOCAL = _declare("local", Theme.RENOWN, "whether the name can't leave the network", Scale.CATEGORY)
NAME_FEATURES = tuple(feature.name for feature in REGISTRY)

# Of the channel's and the domain's past. `history` computes them.
NOVELTY = _declare("novelty", Theme.NOVELTY, "0 repeated, 1 seen from other clients, 2 new", Scale.CATEGORY)
FRESH_BITS = _declare(
    "fresh_bits", Theme.FRESHNESS, "information that the name before lacked", knob=Knob.SIZE
)
FIXED_CHARS = _declare(
    "fixed_chars", Theme.FRESHNESS, "characters shared with the name before", knob=Knob.FRAMING
)
GAP = _declare("gap", Theme.TIMING, "seconds since the channel's last query", knob=Knob.PACE)
MEAN_GAP = _declare("mean_gap", Theme.TIMING, "the channel's usual gap, in log2 seconds", knob=Knob.PACE)
GAP_SPREAD = _declare("gap_spread", Theme.TIMING, "how much the channel's gaps vary", knob=Knob.RHYTHM)
DISTINCT_NAMES = _declare("distinct_names", Theme.NOVELTY, "the channel's recent distinct names")
DISTINCT_SHARE = _declare(
    "distinct_share",
    Theme.NOVELTY,
    "share of the channel's names that are distinct",
    Scale.SHARE,
    is_diluted=True,
)
BURST = _declare("burst", Theme.TIMING, "the channel's distinct names just now", knob=Knob.BURST)
NEW_BITS = _declare("new_bits", Theme.NOVELTY, "new information that the channel has sent", knob=Knob.SIZE)
MEAN_FRESH_BITS = _declare(
    "mean_fresh_bits",
    Theme.FRESHNESS,
    "the channel's usual new information in a name",
    knob=Knob.SIZE,
    is_diluted=True,
)
MEAN_BITS_PER_CHAR = _declare(
    "mean_bits_per_char", Theme.SPELLING, "how oddly the channel's names are spelled", is_diluted=True
)
MEAN_LENGTH = _declare(
    "mean_length", Theme.SIZE, "the channel's usual length of name", knob=Knob.SIZE, is_diluted=True
)
LENGTH_SPREAD = _declare("length_spread", Theme.SIZE, "how much the channel's lengths vary", is_diluted=True)
DOMAIN_CLIENTS = _declare("domain_clients", Theme.OWNERSHIP, "clients that use the domain", Scale.CATEGORY)
DOMAIN_NAMES = _declare("domain_names", Theme.DOMAIN, "the domain's recent new names")
DOMAIN_NEW_SHARE = _declare(
    "domain_new_share",
    Theme.DOMAIN,
    "share of the domain's queries that are new names",
    Scale.SHARE,
    is_diluted=True,
)
OWN_SHARE = _declare(
    "own_share", Theme.OWNERSHIP, "the channel's part in the domain's new information", Scale.SHARE
)
DATA_NAMES = _declare("data_names", Theme.NOVELTY, "the channel's recent new names that are no plain words")
DATA_BITS = _declare("data_bits", Theme.NOVELTY, "the information in those names", knob=Knob.SIZE)
SHARED_NAMES = _declare("shared_names", Theme.OWNERSHIP, "the channel's names that other clients sent first")
DOMAIN_AGE = _declare(
    "domain_age", Theme.OWNERSHIP, "days for which the site used the domain before this client"
)

FEATURES = tuple(feature.name for feature in REGISTRY)
HISTORY_FEATURES = FEATURES[len(NAME_FEATURES) :]
SCORED_FEATURES = tuple(feature.name for feature in REGISTRY if not feature.is_diluted)
BASIC_FEATURES = ("length", "entropy", "subdomains", "gap")  # those of the SEI case study
WIDTH = len(FEATURES)

# Values of NOVELTY.
REPEATED = 0  # the channel has sent the name before
SHARED = 1  # only other clients have
NEW = 2  # nobody has


def row_from(stored: Mapping[str, float]) -> list[float]:
    """A row of today's features, from values stored by name."""
    return [stored.get(feature.name, feature.default) for feature in REGISTRY]
