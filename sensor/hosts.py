"""Clients and servers as pairs of 64-bit numbers.

A host is an IPv6 address, high half first. IPv4 is mapped into ::ffff:0:0/96, and (0, 0) means
unknown. A host that a source names by anything else (a host name, a pseudonym) gets a number in
the discard prefix 100::/64, and its text travels beside the batch as an alias.

In a fleet a client's text ends with its site, as in 10.0.0.5@paris. With an IPv4 address, the 80
bits after the reserved prefix 101::/16 spell the site, so that it needs no alias.
"""

import hashlib
import ipaddress
import re
from collections.abc import Mapping, MutableMapping

import numpy as np
from numpy.typing import NDArray

Host = tuple[int, int]
Network = ipaddress.IPv4Network | ipaddress.IPv6Network

UNKNOWN: Host = (0, 0)
IPV4_MAPPED = 0xFFFF << 32
ALIAS_PREFIX = 0x0100 << 48
MAX_ALIAS = 253
SITE = re.compile(r"[a-z0-9-]{1,15}")

_UNPRINTABLE = re.compile(r"[^ -~]")
_SITE_PREFIX = 0x0101
_SITE_DIGITS = " abcdefghijklmnopqrstuvwxyz0123456789-"  # fifteen of these fit in 80 bits


def from_address(address: ipaddress.IPv4Address | ipaddress.IPv6Address) -> Host:
    if address.version == 4:
        return 0, IPV4_MAPPED | int(address)
    return divmod(int(address), 1 << 64)


def from_text(text: str, aliases: MutableMapping[int, str]) -> Host:
    """Text that is no address is added to `aliases`, with all but printable ASCII escaped.

    A backslash stays as it is, so the text that `to_text` gives names the same host again.
    """
    try:
        return from_address(ipaddress.ip_address(text))
    except ValueError:
        address, site = address_of(text), text.rpartition("@")[2].lower()
        if address and address.version == 4:
            high, low = first_at(site)
            return high, low | int(address)
        alias = _UNPRINTABLE.sub(_escaped, text.lower())[:MAX_ALIAS]
        aliases[number := alias_number(alias)] = alias
        return ALIAS_PREFIX, number


def alias_number(alias: str) -> int:
    return int.from_bytes(hashlib.blake2b(alias.encode(), digest_size=8).digest())


def first_at(site: str) -> Host:
    """The host 0.0.0.0 of a site."""
    digits = (_SITE_DIGITS.index(digit) * len(_SITE_DIGITS) ** at for at, digit in enumerate(site))
    return divmod((_SITE_PREFIX << 80 | sum(digits)) << 32, 1 << 64)


def address_of(text: str) -> ipaddress.IPv4Address | ipaddress.IPv6Address | None:
    """A host's address without its site, unless a source gave it by name."""
    host, at, site = text.rpartition("@")
    try:
        return ipaddress.ip_address(host if at and SITE.fullmatch(site.lower()) else text)
    except ValueError:
        return None


def to_text(host: Host, aliases: Mapping[int, str]) -> str:
    high, low = int(host[0]), int(host[1])
    if high == ALIAS_PREFIX and low in aliases:
        return aliases[low]
    if high >> 48 == _SITE_PREFIX and SITE.fullmatch(site := _site((high << 64 | low) >> 32)):
        return f"{ipaddress.IPv4Address(low & 0xFFFFFFFF)}@{site}"
    address = ipaddress.IPv6Address(high << 64 | low)
    return str(address.ipv4_mapped or address)


def without_site(host: Host, aliases: Mapping[int, str]) -> Host:
    """A fleet's client by its address alone. Any other host stays as it is."""
    if host[0] == 0:
        return host
    address = address_of(to_text(host, aliases))
    return from_address(address) if address else host


def _escaped(character: re.Match[str]) -> str:
    return character[0].encode("unicode_escape").decode().lower()


def _site(number: int) -> str:
    number, site = number % (1 << 80), ""
    while number:
        number, digit = divmod(number, len(_SITE_DIGITS))
        site += _SITE_DIGITS[digit]
    return site


def masked(network: Network) -> NDArray[np.uint64]:
    """The network's first host, and the mask of the bits that all its hosts share."""
    mask = divmod((1 << 128) - network.num_addresses, 1 << 64)
    return np.array([from_address(network.network_address), mask], np.uint64)


def within(column: NDArray[np.uint64], network: Network) -> NDArray[np.bool_]:
    first, mask = masked(network)
    return np.asarray((column & mask == first).all(1))
