"""Where a name's subdomain ends and its domain begins.

The domain is the registered one, by the ICANN section of the Public Suffix List. Two kinds of name
are split otherwise. A name that can only be meant for a server asked directly has no domain, and
all of it is subdomain. A well-formed reverse name belongs to the network that it lies in.
"""

from functools import cache
from importlib.resources import files

import numpy as np
from numpy.typing import NDArray

from exfilwatch.sensor import names
from exfilwatch.sensor.kernels.compile import inline, kernel
from exfilwatch.sensor.kernels.hashing import LOWER, MAX_LABELS, Bytes, suffix_keys

_PARENT, _RULE, _WILDCARD, _EXCEPTION, _REVERSE4, _REVERSE6 = 1, 2, 4, 8, 16, 32
_FLAGS = 63
_SLOTS = 1 << 15
_IPV6_NIBBLES, _SITE_NIBBLES = 32, 12  # a /48 is what one site is delegated
_LONGEST_PRIVATE_TLD = 12
_DATA_LABEL = 32  # characters, from which a label with digits in it is taken for data and not for a brand


@cache
def suffix_table(seed: int) -> NDArray[np.int64]:
    """Each entry is a suffix's key, with flags in its low bits."""
    text = files("publicsuffixlist").joinpath("public_suffix_list.dat").read_text("utf-8")
    rules = [("in-addr.arpa", _REVERSE4), ("ip6.arpa", _REVERSE6)]
    for line in text.partition("===END ICANN DOMAINS===")[0].splitlines():
        if line and not line.startswith("//"):
            rules.append((line.lstrip("!*."), {"!": _EXCEPTION, "*": _WILDCARD}.get(line[0], _RULE)))
    wires = [names.from_labels(map(_to_ascii, rule.split("."))) for rule, _ in rules]
    table = np.zeros(_SLOTS, np.int64)
    buffer, offsets = np.frombuffer(bytearray().join(wires), np.uint8), np.cumsum([0, *map(len, wires)])
    _fill(table, seed, buffer, offsets, np.array([flag for _, flag in rules]), scratch())
    return table


def scratch() -> NDArray[np.int64]:
    """Room for the two outputs of `suffix_keys`."""
    return np.zeros((2, MAX_LABELS + 1), np.int64)


def domain_of(name: bytes) -> bytes | None:
    """The name's domain in lower case, if it has one."""
    start = _domain_start(suffix_table(0), np.frombuffer(bytearray(name), np.uint8), scratch())
    return name[start:].lower() if start >= 0 else None


def _to_ascii(label: str) -> bytes:
    return label.encode() if label.isascii() else b"xn--" + label.encode("punycode")


@inline
def split(
    table: NDArray[np.int64], name: Bytes, labels: int, starts: NDArray[np.int64], keys: NDArray[np.int64]
) -> tuple[int, int]:
    """How many leading labels could carry data, and the label at which the domain begins (-1 for
    none). `labels`, `starts` and `keys` come from `suffix_keys`."""
    suffix, listed, reverse = labels - 1, False, 0
    for at in range(labels - 1, -1, -1):
        flags = table[_slot(table, keys[at])] & _FLAGS
        if not flags:
            break
        listed, reverse = True, reverse | (flags & (_REVERSE4 | _REVERSE6))
        if flags & _EXCEPTION:
            suffix = at + 1
        elif flags & _WILDCARD:
            suffix = max(at - 1, 0)
        elif flags & _RULE:
            suffix = at
    domain = suffix - 1
    if domain < 0:
        return (0 if listed else labels), -1
    if (
        reverse == _REVERSE4
        and suffix <= 4
        and _count_digits(name[: starts[suffix]]) + suffix == starts[suffix]
    ):
        if starts[suffix] <= 4 * suffix:
            return 0, domain
    elif (
        reverse == _REVERSE6
        and _SITE_NIBBLES <= suffix <= _IPV6_NIBBLES
        and _is_nibbles(name[: starts[suffix]])
    ):
        return suffix - _SITE_NIBBLES, suffix - _SITE_NIBBLES
    owner = name[starts[domain] + 1 : starts[suffix]]
    if listed:
        is_data = len(owner) >= _DATA_LABEL and _count_digits(owner) >= 4
        return (suffix, -1) if is_data else (domain, domain)
    last = name[starts[suffix] + 1 :]
    if (
        domain == 0
        or len(owner) >= _DATA_LABEL
        or len(last) > _LONGEST_PRIVATE_TLD
        or _count_digits(last) >= 2
    ):
        return labels, -1
    return domain, domain


@inline
def _count_digits(text: Bytes) -> int:
    digits, at = 0, 0
    while at < len(text):
        digits, at = digits + (ord("0") <= text[at] <= ord("9")), at + 1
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
def _domain_start(table: NDArray[np.int64], name: Bytes, room: NDArray[np.int64]) -> int:
    domain = split(table, name, suffix_keys(0, name, room[0], room[1]), room[0], room[1])[1]
    return int(room[0, domain]) if domain >= 0 else -1
