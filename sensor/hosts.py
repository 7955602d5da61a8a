"""Clients and servers as pairs of 64-bit numbers.

A host is an IPv6 address, high half first. IPv4 is mapped into ::ffff:0:0/96, and (0, 0) means
unknown. A host that a source names by anything else (a host name, a pseudonym) gets a number in
the discard prefix 100::/64, and its text travels beside the batch as an alias.
"""

import hashlib
import ipaddress
from collections.abc import Mapping, MutableMapping

import numpy as np
from numpy.typing import NDArray

Host = tuple[int, int]
Network = ipaddress.IPv4Network | ipaddress.IPv6Network

UNKNOWN: Host = (0, 0)
IPV4_MAPPED = 0xFFFF << 32
ALIAS_PREFIX = 0x0100 << 48
MAX_ALIAS = 253


def from_address(address: ipaddress.IPv4Address | ipaddress.IPv6Address) -> Host:
    if address.version == 4:
        return 0, IPV4_MAPPED | int(address)
    return divmod(int(address), 1 << 64)


def from_text(text: str, aliases: MutableMapping[int, str]) -> Host:
    """Text that is no address is added to `aliases`, with anything unprintable escaped."""
    try:
        return from_address(ipaddress.ip_address(text))
    except ValueError:
        alias = text.lower().encode("unicode_escape")[:MAX_ALIAS]
        number = int.from_bytes(hashlib.blake2b(alias, digest_size=8).digest())
        aliases[number] = alias.decode()
        return ALIAS_PREFIX, number


def to_text(host: Host, aliases: Mapping[int, str]) -> str:
    high, low = int(host[0]), int(host[1])
    if high == ALIAS_PREFIX and low in aliases:
        return aliases[low]
    address = ipaddress.IPv6Address(high << 64 | low)
    return str(address.ipv4_mapped or address)


def masked(network: Network) -> NDArray[np.uint64]:
    """The network's first host, and the mask of the bits that all its hosts share."""
    mask = divmod((1 << 128) - network.num_addresses, 1 << 64)
    return np.array([from_address(network.network_address), mask], np.uint64)


def within(column: NDArray[np.uint64], network: Network) -> NDArray[np.bool_]:
    first, mask = masked(network)
    return np.asarray((column & mask == first).all(1))
