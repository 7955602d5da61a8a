"""Features of a query that its subdomain doesn't show: its record type, and where it can go."""

import ipaddress

import numpy as np

from exfilwatch.sensor import hosts
from exfilwatch.sensor.kernels.compile import inline

# Kinds of record, by how much an answer can carry and how seldom it is asked for.
ADDRESS, POINTER, TEXT, RARE = range(4)
_KINDS = np.full(258, RARE, np.uint8)
_KINDS[[0, 1, 12, 28, 64, 65]] = ADDRESS  # not shown, A, PTR, AAAA, SVCB and HTTPS
# NS, CNAME, SOA, MX, SRV, NAPTR, A6, DS, SSHFP, RRSIG, DNSKEY, TLSA, SPF, TKEY, ANY and CAA
_KINDS[[2, 5, 6, 15, 33, 35, 38, 43, 44, 46, 48, 52, 99, 249, 255, 257]] = POINTER
_KINDS[16] = TEXT

# A server that is unknown or in one of these is taken for the site's own resolver.
_INSIDE = ("::/127", "fc00::/7", "fe80::/10", "10.0.0.0/8", "127.0.0.0/8", "172.16.0.0/12", "192.168.0.0/16")
_INSIDE_MASKS = np.array([hosts.masked(ipaddress.ip_network(text)) for text in _INSIDE]).view(np.int64)


@inline
def record_kind(qtype: int) -> int:
    return int(_KINDS[qtype]) if qtype < len(_KINDS) else RARE


@inline
def is_outside(high: int, low: int) -> bool:
    """Of a server."""
    for at in range(len(_INSIDE_MASKS)):
        first = _INSIDE_MASKS[at, 0]
        mask = _INSIDE_MASKS[at, 1]
        if high & mask[0] == first[0] and low & mask[1] == first[1]:
            return False
    return high != hosts.ALIAS_PREFIX
