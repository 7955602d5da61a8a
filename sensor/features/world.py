"""What is known of the world outside the site: which domains are well known, and which words are usual.

Both ship as Bloom filters, which `trainer.shipped.world` builds from public lists. Their keys have no
secret seed, so an attacker can find a domain that passes by chance. That gains no more than hijacking
a well-known one, which raises the evidence needed and exempts nothing.
"""

from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np

from exfilwatch.sensor.kernels import bloom
from exfilwatch.sensor.kernels.bloom import Bloom, holds
from exfilwatch.sensor.kernels.compile import inline
from exfilwatch.sensor.kernels.hashing import LOWER, Bytes, mix, times

FILE = Path(__file__).parent / "data" / "world.npz"

UNKNOWN, KNOWN, FAMOUS = range(3)  # a domain's renown

_ODD = 0x100000001B3


class World(NamedTuple):
    known: Bloom  # about a million domains, in wire form
    famous: Bloom  # the tens of thousands that most networks ask for
    words: Bloom  # letters that stand between dots, hyphens or digits under several domains


@cache
def shipped() -> World:
    with np.load(FILE) as stored:
        return World(*(stored[name] for name in World._fields))


@inline
def key_of(text: Bytes) -> int:
    key = len(text)
    for at in range(len(text)):
        key = times(key ^ LOWER[text[at]], _ODD)
    return mix(key, 0)


@inline
def expect(world: World, key: int) -> None:
    """Start to load what `renown` will need."""
    bloom.expect(world.known, key)
    bloom.expect(world.famous, key)


@inline
def renown(world: World, key: int) -> int:
    """Of a domain, by its `key_of`."""
    if not holds(world.known, key):
        return UNKNOWN
    return FAMOUS if holds(world.famous, key) else KNOWN
