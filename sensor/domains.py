"""Where a name's subdomain ends and its domain begins.

The domain is the registered one, by the ICANN section of the Public Suffix List. Three kinds of name
are split otherwise:

- Under a shared suffix such as duckdns.org, a name below a tenant's zone has that zone for its domain.
  `d1.cloudfront.net` keeps `cloudfront.net`, so that data in place of a tenant's name is still seen.
- A name that can only be meant for a server asked directly has no domain, and all of it is subdomain.
- A well-formed reverse name belongs to the network that it lies in.
"""

from functools import cache
from importlib.resources import files
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from exfilwatch.sensor.kernels import bloom
from exfilwatch.sensor.kernels.bloom import Bloom
from exfilwatch.sensor.kernels.compile import inline, kernel
from exfilwatch.sensor.kernels.hashing import LOWER, MAX_LABELS, Bytes, suffix_keys

_PARENT, _RULE, _WILDCARD, _EXCEPTION, _REVERSE4, _REVERSE6, _SHARED, _SHARED_WILDCARD = (
    1 << bit for bit in range(8)
)
_FLAG_BITS = 8
_FLAGS = (1 << _FLAG_BITS) - 1
_LONGEST_TENANT = 15  # characters, unless more stand before the tenant's label; a longer one may be data
_SLOTS = 1 << 15
_FILTER_WORDS = 1 << 11
_IPV6_NIBBLES, _SITE_NIBBLES = 32, 12  # a /48 is what one site is delegated
_LONGEST_PRIVATE_TLD = 12
_DATA_LABEL = 32  # characters, from which a label with digits in it is taken for data and not for a brand


class SuffixTable(NamedTuple):
    entries: NDArray[np.int64]  # each is a suffix's key, with flags in its low bits
    listed: Bloom  # small enough to stay in the cache, and most suffixes are in neither


@cache
def suffix_table(seed: int) -> SuffixTable:
    text = files("publicsuffixlist").joinpath("public_suffix_list.dat").read_text("utf-8")
    rules = [("in-addr.arpa", _REVERSE4), ("ip6.arpa", _REVERSE6)]
    icann, _, private = text.partition("===END ICANN DOMAINS===")
    for section, plain, marked in (
        (icann, _RULE, {"!": _EXCEPTION, "*": _WILDCARD}),
        (private, _SHARED, {"*": _SHARED_WILDCARD}),
    ):
        lines = (line for line in section.splitlines() if line and not line.startswith("//"))
        rules += [(line.lstrip("!*."), marked.get(line[0], plain)) for line in lines]
    dotted = [f".{_to_ascii(rule)}" for rule, _ in rules]
    offsets = np.cumsum([0, *map(len, dotted)])
    buffer = np.frombuffer(bytearray("".join(dotted), "ascii"), np.uint8)
    dots = np.flatnonzero(buffer == ord("."))
    buffer[dots] = np.diff(dots, append=len(buffer)) - 1  # each becomes its label's length
    table = np.zeros(_SLOTS, np.int64)
    _fill(table, seed, buffer, offsets, np.array([flag for _, flag in rules]), scratch())
    return SuffixTable(table, bloom.of_keys(table[table != 0] >> _FLAG_BITS, _FILTER_WORDS))


def scratch() -> NDArray[np.int64]:
    """Room for the two outputs of `suffix_keys`."""
    return np.zeros((2, MAX_LABELS + 1), np.int64)


def domain_of(name: bytes) -> bytes | None:
    """The name's domain in lower case, if it has one."""
    start = _domain_start(suffix_table(0), np.frombuffer(bytearray(name), np.uint8), scratch())
    return name[start:].lower() if start >= 0 else None


def _to_ascii(rule: str) -> str:
    if rule.isascii():
        return rule
    labels = rule.split(".")
    return ".".join(one if one.isascii() else f"xn--{one.encode('punycode').decode()}" for one in labels)


@inline
def split(
    table: SuffixTable, name: Bytes, labels: int, starts: NDArray[np.int64], keys: NDArray[np.int64]
) -> tuple[int, int, bool]:
    """How many leading labels could carry data, the label at which the domain begins (-1 for none), and
    whether the name has a public top-level domain. `labels`, `starts` and `keys` come from `suffix_keys`."""
    suffix = labels - 1  # the label at which the public suffix begins
    tenant = 0
    seen = 0  # the flags of all its suffixes
    for at in range(labels - 1, -1, -1):
        if not bloom.holds(table.listed, keys[at] >> _FLAG_BITS):
            break
        flags = table.entries[_slot(table.entries, keys[at])] & _FLAGS
        if not flags:
            break
        seen |= flags
        if flags & _EXCEPTION:
            suffix = at + 1
        elif flags & _WILDCARD:
            suffix = max(at - 1, 0)
        elif flags & _RULE:
            suffix = at
        elif flags & (_SHARED | _SHARED_WILDCARD):
            tenant = at - 2 if flags & _SHARED_WILDCARD else at - 1
    if not seen:
        return _split_unlisted(name, labels, starts)
    domain = suffix - 1
    if domain < 0:
        return 0, -1, True
    if tenant > 0 and name[starts[tenant]] <= max(_LONGEST_TENANT, starts[tenant]):
        return tenant, tenant, True
    before_suffix = name[: starts[suffix]]
    if seen & _REVERSE4 and _is_octets(before_suffix, suffix):
        return 0, domain, True
    if seen & _REVERSE6 and _SITE_NIBBLES <= suffix <= _IPV6_NIBBLES and _is_nibbles(before_suffix):
        return suffix - _SITE_NIBBLES, suffix - _SITE_NIBBLES, True
    owner = name[starts[domain] + 1 : starts[suffix]]
    if len(owner) >= _DATA_LABEL and _count_digits(owner) >= 4:
        return suffix, -1, True
    return domain, domain, True


@inline
def _split_unlisted(name: Bytes, labels: int, starts: NDArray[np.int64]) -> tuple[int, int, bool]:
    domain = labels - 2
    if domain <= 0 or name[starts[domain]] >= _DATA_LABEL:
        return labels, -1, False
    last = name[starts[labels - 1] + 1 :]
    if len(last) > _LONGEST_PRIVATE_TLD or _count_digits(last) >= 2:
        return labels, -1, False
    return domain, domain, False


@inline
def _is_octets(wire: Bytes, labels: int) -> bool:
    return labels <= 4 and _count_digits(wire) + labels == len(wire) <= 4 * labels


@inline
def _count_digits(text: Bytes) -> int:
    digits = 0
    for at in range(len(text)):
        digits += int(ord("0") <= text[at] <= ord("9"))
    return digits


@inline
def _is_nibbles(wire: Bytes) -> bool:
    for at in range(0, len(wire), 2):
        nibble = LOWER[wire[at + 1]]
        if wire[at] != 1 or not (ord("0") <= nibble <= ord("9") or ord("a") <= nibble <= ord("f")):
            return False
    return True


@inline
def _slot(table: NDArray[np.int64], key: int) -> int:
    slot = (key >> 32) & (_SLOTS - 1)
    while table[slot] and (table[slot] ^ key) & ~_FLAGS:
        slot = (slot + 1) & (_SLOTS - 1)
    return slot


@kernel
def _fill(
    table: NDArray[np.int64],
    seed: int,
    buffer: Bytes,
    offsets: NDArray[np.int64],
    flags: NDArray[np.int64],
    room: NDArray[np.int64],
) -> None:
    for rule in range(len(flags)):
        for at in range(suffix_keys(seed, buffer[offsets[rule] : offsets[rule + 1]], room[0], room[1])):
            key = room[1, at]
            table[_slot(table, key)] |= key & ~_FLAGS | (_PARENT if at else flags[rule])


@kernel
def _domain_start(table: SuffixTable, name: Bytes, room: NDArray[np.int64]) -> int:
    domain = split(table, name, suffix_keys(0, name, room[0], room[1]), room[0], room[1])[1]
    return int(room[0, domain]) if domain >= 0 else -1
