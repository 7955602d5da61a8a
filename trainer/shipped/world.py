"""Building the tables of well-known domains and usual words from public lists."""

import gzip
import json
import re
from collections import Counter
from collections.abc import Iterable
from importlib.resources import files
from pathlib import Path

import numpy as np

from exfilwatch.sensor import names
from exfilwatch.sensor.domains import domain_of
from exfilwatch.sensor.features.world import World, key_of
from exfilwatch.sensor.kernels import bloom

_KNOWN_WORDS, _FAMOUS_WORDS, _WORD_WORDS = 1 << 18, 1 << 13, 1 << 15  # of 64 bits, in each filter
_FEWEST_DOMAINS = 3  # under which letters must stand to be a word
_LETTERS = re.compile(rb"[a-z]{3,}")
_PLAIN_NAME = re.compile(r"[\w-]{1,63}(\.[\w-]{1,63})*", re.ASCII)


def public_list(name: str) -> list[bytes]:
    """One of the MISP project's warning lists, which the package pymispwarninglists carries."""
    path = files("pymispwarninglists") / "data" / "misp-warninglists" / "lists" / name / "list.json"
    return _wires(entry.strip(".") for entry in json.loads(path.read_bytes())["list"])


def popular_names(traffic: Path) -> list[bytes]:
    """Cisco Umbrella's, the most popular first, and then those that only its later list has."""
    with gzip.open(traffic / "names" / "umbrella-top-100k.txt.gz", "rt") as lines:
        ranked = _wires(map(str.strip, lines))
    return list(dict.fromkeys(ranked + public_list("cisco_top20k")))


def build(popular: list[bytes]) -> World:
    """Anyone can get a name under a dynamic-DNS domain, so such a domain's renown says nothing."""
    popular_domains = [(name, domain_of(name)) for name in popular]
    leading = set(public_list("tranco10k"))
    dynamic = set(public_list("dynamic-dns")) - leading
    famous = (leading | {domain for _, domain in popular_domains if domain}) - dynamic
    known = (famous | set(public_list("tranco"))) - dynamic
    sites = [(name, domain_of(name)) for name in public_list("google-chrome-crux-1million")]
    used = {(word, domain) for name, domain in popular_domains + sites for word in _words(name)}
    uses = Counter(word for word, _ in used)
    words = [word for word, domains in uses.items() if domains >= _FEWEST_DOMAINS]
    return World(_filter(known, _KNOWN_WORDS), _filter(famous, _FAMOUS_WORDS), _filter(words, _WORD_WORDS))


def _words(name: bytes) -> list[bytes]:
    tokens = re.split(rb"[._-]", b".".join(names.to_labels(name)))
    return [word for token in tokens if _LETTERS.fullmatch(word := token.rstrip(b"0123456789"))]


def _filter(texts: Iterable[bytes], words: int) -> bloom.Bloom:
    keys = [key_of(np.frombuffer(bytearray(text), np.uint8)) for text in texts]
    return bloom.of_keys(np.array(keys, np.int64), words)


def _wires(texts: Iterable[str]) -> list[bytes]:
    plain = (text for text in texts if len(text) < names.MAX_NAME and _PLAIN_NAME.fullmatch(text))
    return [names.from_labels(text.lower().encode().split(b".")) for text in plain]
