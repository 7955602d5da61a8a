"""Count the bytes of a query for which an ordinary query has no use, and in which data could leave.

Behind its questions an ordinary query has at most one OPT record, one signature, and one record that
its type calls for. Each is allowed its standard size. One that is larger, or comes twice, counts whole.
"""

import numpy as np

from exfilwatch.sensor.formats.dns_message import (
    ADDITIONALS,
    ANSWERS,
    AUTHORITIES,
    OPT,
    RECORD_FIELDS,
    Bytes,
    be16,
    skip_name,
)
from exfilwatch.sensor.kernels.compile import checked_kernel

# Types of record and of query.
_SOA = 6
_SIG = 24
_TKEY = 249
_TSIG = 250
_IXFR = 251

# The most bytes of each record, its name included.
_LARGEST_TSIG = 256  # the names of a key and an algorithm, and a MAC of SHA-512 (RFC 8945)
_LARGEST_SIG = 640  # a signer's name, and a signature of RSA-4096 (RFC 2931)
_LARGEST_SOA = 256  # of the version that an IXFR starts from (RFC 1995)
_LARGEST_TKEY = 16_384  # a Kerberos ticket with a user's groups (RFC 3645)
_LARGEST_UNSEEN = 1024  # what padding and a signature may take of a query that the snap length cut

_OPTION_HEADER = 4  # bytes
_PADDING = 12  # the option's code (RFC 7830)
# The code of each option that belongs in a query, and the most bytes of its data.
_OPTIONS = np.array(
    [
        (10, 40),  # cookie (RFC 7873)
        (8, 20),  # client subnet (RFC 7871)
        (_PADDING, 0xFFFF),  # if it is all zeros
        (11, 2),  # TCP keepalive (RFC 7828)
        (1, 18),  # long-lived query (RFC 8764)
        (2, 8),  # update lease
        (3, 0),  # NSID (RFC 5001)
        (4, 20),  # Apple's owner option
        (5, 16),  # the algorithms understood, for DNSSEC, DS and NSEC3 (RFC 6975)
        (6, 16),
        (7, 16),
        (9, 4),  # expire (RFC 7314)
        (13, 64),  # chain, which names a zone (RFC 7901)
        (14, 16),  # key tags (RFC 8145)
        (15, 2),  # extended error, with no text (RFC 8914)
        (16, 2),  # client tag
        (19, 0),  # zone version (RFC 9660)
        (20292, 48),  # Cisco Umbrella's organisation, address and device
        (26946, 16),  # Cisco Umbrella's device
        (65001, 6),  # dnsmasq's add-mac, as bytes
        (65073, 17),  # the same, as text
    ]
)


@checked_kernel
def count_spare(message: Bytes, at: int, size: int, qtype: int) -> int:
    """Of a query whose questions end at `at`, and which had `size` bytes on the wire."""
    records = be16(message[ANSWERS:]) + be16(message[AUTHORITIES:]) + be16(message[ADDITIONALS:])
    spare = 0
    has_opt = False
    is_signed = False
    has_own_record = False
    for _ in range(records):
        fields = skip_name(message, at)
        data = fields + RECORD_FIELDS
        if fields < 0 or data > len(message) or data + be16(message[data - 2 :]) > len(message):
            unseen = _LARGEST_UNSEEN if len(message) < size else 0
            return spare + max(size - at - unseen, 0)
        end = data + be16(message[data - 2 :])
        kind = be16(message[fields:])
        allowed = 0
        if kind == OPT and fields == at + 1 and not has_opt:
            has_opt = True
            allowed = end - at
            spare += _spare_in_options(message[data:end])
        elif kind in (_TSIG, _SIG) and not is_signed:
            is_signed = True
            allowed = _LARGEST_TSIG if kind == _TSIG else _LARGEST_SIG
        elif (kind, qtype) in ((_SOA, _IXFR), (_TKEY, _TKEY)) and not has_own_record:
            has_own_record = True
            allowed = _LARGEST_SOA if kind == _SOA else _LARGEST_TKEY
        if end - at > allowed:
            spare += end - at
        at = end
    if len(message) < size or not _is_zeros(message[at:]):
        spare += size - at
    return spare


@checked_kernel
def _spare_in_options(options: Bytes) -> int:
    spare = 0
    seen = 0  # a bit for each row of _OPTIONS
    at = 0
    while at + _OPTION_HEADER <= len(options):
        code = be16(options[at:])
        data = options[at + _OPTION_HEADER :][: be16(options[at + 2 :])]
        is_ordinary = False
        for row in range(len(_OPTIONS)):
            if _OPTIONS[row, 0] == code:
                is_ordinary = len(data) <= _OPTIONS[row, 1] and not seen & 1 << row
                seen |= 1 << row
                break
        if not is_ordinary or (code == _PADDING and not _is_zeros(data)):
            spare += _OPTION_HEADER + len(data)
        at += _OPTION_HEADER + len(data)
    return spare + len(options) - at


@checked_kernel
def _is_zeros(data: Bytes) -> bool:
    bits = 0
    for byte in data:
        bits |= byte
    return bits == 0
