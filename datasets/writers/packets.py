"""Queries as the records of a pcap file: Ethernet, IPv4 or IPv6, UDP and DNS, each with a response."""

import struct
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from exfilwatch.datasets.network.population import is_ipv4, resolvers
from exfilwatch.datasets.patterns.pattern import Bytes, Keys, Numbers, below, derive, fraction, mix
from exfilwatch.sensor.batch import Batch
from exfilwatch.sensor.kernels.compile import inline, kernel

# Microseconds, version 2.4, no zone, a snap length of 65,535, Ethernet.
FILE_HEADER = struct.pack("<IHHiIII", 0xA1B2C3D4, 2, 4, 0, 0, 65535, 1)

# Bytes of each header
_RECORD = 16
_ETHERNET = 14
_IPV4 = 20
_IPV6 = 40
_UDP = 8

_MOST_BESIDE_NAME = 256  # bytes of a record
_PROTOCOL_UDP = 17
_PORT = 53

# Record types, as plain numbers for the kernels
_A = 1
_NS = 2
_CNAME = 5
_SOA = 6
_NULL = 10
_PTR = 12
_MX = 15
_TXT = 16
_AAAA = 28
_SRV = 33
_OPT = 41

_QUERY = 0x0100  # flags, with recursion desired
_RESPONSE = 0x8180  # flags, with recursion desired and available
_NXDOMAIN = 3
_EDNS_SIZE = 1232  # bytes of UDP that a message offers to take
_FIRST_PORT = 32768  # of Linux's ephemeral range
_PORTS = 28232  # in that range
_QUESTION = 0xC00C  # a pointer to the name that was asked for
_LONGEST_TO_EXTEND = 240  # a longer name has no room for one more label
_QUICKEST = 200  # microseconds to a response
_SLOWEST = 120_000  # likewise


class _Exchanges(NamedTuple):
    client: Keys
    server: Keys
    ipv4: NDArray[np.bool_]
    qtype: NDArray[np.uint16]
    names: Bytes
    offsets: Numbers
    keys: Keys  # decide the port, the id and the answer


def records(batch: Batch, first: int, until: float) -> Bytes:
    """Records in time order, for a batch in time order that follows `first` other queries.

    No response is later than `until`, so that the next batch can follow.
    """
    ipv4 = is_ipv4(batch.client)
    reachable = batch.server.any(axis=1) & (is_ipv4(batch.server) == ipv4)
    server = np.where(reachable[:, None], batch.server, resolvers(batch.client))
    keys = derive(np.zeros(1, np.uint64), first + np.arange(len(batch)))
    asked = np.rint(batch.ts * 1e6).astype(np.int64)
    wait = _QUICKEST * (_SLOWEST / _QUICKEST) ** fraction(derive(keys, 0))
    answered = np.minimum(asked + wait.astype(np.int64), np.maximum(np.rint(until * 1e6), asked))
    times = np.stack([asked, answered.astype(np.int64)], axis=1).ravel()
    out = np.empty(2 * (len(batch.names) + len(batch) * _MOST_BESIDE_NAME), np.uint8)
    exchanges = _Exchanges(batch.client, server, ipv4, batch.qtype, batch.names, batch.offsets, keys)
    size = _write(exchanges, times, np.argsort(times, kind="stable"), out)
    return out[:size]


@kernel
def _put(out: Bytes, at: int, value: int, size: int) -> int:
    """The low bytes of a number, in network order."""
    for place in range(size):
        out[at + place] = value >> 8 * (size - 1 - place) & 0xFF
    return at + size


@inline
def _put_little(out: Bytes, at: int, value: int) -> None:
    for place in range(4):
        out[at + place] = value >> 8 * place & 0xFF


@kernel
def _checksum(out: Bytes, start: int, stop: int, total: int) -> int:
    """RFC 1071."""
    for at in range(start, stop - 1, 2):
        total += int(out[at]) << 8 | out[at + 1]
    if (stop - start) % 2:
        total += int(out[stop - 1]) << 8
    total = (total & 0xFFFF) + (total >> 16)
    return ~(total + (total >> 16)) & 0xFFFF


@kernel
def _put_label(out: Bytes, at: int, length: int, key: np.uint64) -> int:
    """Random letters after their length: a label, or a string of a TXT record."""
    out[at] = length
    for place in range(length):
        key = mix(key)
        out[at + 1 + place] = 0x61 + below(key, 26)
    return at + 1 + length


@kernel
def _put_record(out: Bytes, at: int, rtype: int, name_length: int, key: np.uint64) -> int:
    """A resource record of this type for the name that was asked for, with random data."""
    at = _put(out, at, _QUESTION << 32 | rtype << 16 | 1, 6)  # name, type and class
    at = _put(out, at, 20 + below(key, 3580), 4)  # TTL
    at += 2  # the length of the data, which is filled in last
    data = at
    key = mix(key)
    if rtype == _A:
        at = _put(out, at, 0xC6120000 + below(key, 1 << 17), 4)  # 198.18.0.0/15, kept for benchmarks
    elif rtype == _AAAA:
        at = _put(out, at, 0x20010DB8 << 32, 8)  # 2001:db8::/32, kept for documentation
        at = _put(out, at, below(key, 1 << 32), 8)
    elif rtype in (_TXT, _NULL):
        at = _put_label(out, at, 8 + below(key, 90), key)
    elif rtype == _SOA:
        at = _put(out, at, _QUESTION << 16 | _QUESTION, 4)
        for value in (1 + below(key, 1 << 30), 7200, 900, 1_209_600, 300):
            at = _put(out, at, value, 4)
    else:
        if rtype == _MX:
            at = _put(out, at, 10, 2)  # preference
        elif rtype == _SRV:
            at = _put(out, at, 10, 6)  # priority, weight and port
        if name_length <= _LONGEST_TO_EXTEND:
            at = _put_label(out, at, 3 + below(key, 8), key)
        at = _put(out, at, _QUESTION, 2)
    _put(out, data - 2, at - data, 2)
    return at


@kernel
def _put_message(out: Bytes, at: int, name: Bytes, qtype: int, response: int, key: np.uint64) -> int:
    """A name of one label does not exist, and a type that we cannot answer has no data."""
    exists = len(name) > 0 and name[0] + 1 < len(name)
    answers = 0
    if response and exists and qtype in (_A, _AAAA):
        answers = 1 + below(key, 3)
    elif response and exists and qtype in (_NS, _CNAME, _SOA, _NULL, _PTR, _MX, _TXT, _SRV):
        answers = 1
    authorities = int(response and not answers)
    edns = below(mix(key), 2)
    if not response:
        flags = _QUERY
    elif exists:
        flags = _RESPONSE
    else:
        flags = _RESPONSE | _NXDOMAIN
    at = _put(out, at, (np.int64(key) & 0xFFFF) << 16 | flags, 4)  # type: ignore[arg-type]
    at = _put(out, at, 1 << 48 | answers << 32 | authorities << 16 | edns, 8)
    for place in range(len(name)):
        out[at + place] = name[place]
    at = _put(out, at + len(name), qtype << 16 | 1, 5)
    for _ in range(answers + authorities):
        key = mix(key)
        at = _put_record(out, at, qtype if answers else _SOA, len(name), key)
    if edns:
        at = _put(out, at, _OPT << 16 | _EDNS_SIZE, 5)
        at = _put(out, at, 0, 6)  # no flags and no options
    return at


@kernel
def _put_ip(
    out: Bytes, at: int, source: Numbers, target: Numbers, ipv4: bool, length: int, serial: int
) -> None:
    """The Ethernet and IP headers before `length` bytes of UDP."""
    at = _put(out, at, 0x02 << 40 | target[1] & 0xFFFFFFFF, 6)
    at = _put(out, at, 0x02 << 40 | source[1] & 0xFFFFFFFF, 6)
    start = _put(out, at, 0x0800 if ipv4 else 0x86DD, 2)
    if ipv4:
        at = _put(out, start, 0x4500 << 48 | (_IPV4 + length) << 32 | serial << 16 | 0x4000, 8)
        at = _put(out, at, 64 << 24 | _PROTOCOL_UDP << 16, 4)
        _put(out, at, source[1], 4)
        _put(out, at + 4, target[1], 4)
        _put(out, at - 2, _checksum(out, start, start + _IPV4, 0), 2)
    else:
        at = _put(out, start, 6 << 60 | length << 16 | _PROTOCOL_UDP << 8 | 64, 8)
        for half in (source[0], source[1], target[0], target[1]):
            at = _put(out, at, half, 8)


@kernel
def _write(exchanges: _Exchanges, times: Numbers, order: Numbers, out: Bytes) -> int:
    """Packet 2n is the query of row n, and packet 2n + 1 its response."""
    at = 0
    for packet in order:
        row = packet >> 1
        response = packet & 1
        ipv4 = exchanges.ipv4[row]
        key = exchanges.keys[row]
        name = exchanges.names[exchanges.offsets[row] : exchanges.offsets[row + 1]]
        udp = at + _RECORD + _ETHERNET + (_IPV4 if ipv4 else _IPV6)
        end = _put_message(out, udp + _UDP, name, int(exchanges.qtype[row]) or _A, response, key)
        client = exchanges.client[row].view(np.int64)
        server = exchanges.server[row].view(np.int64)
        source, target = (server, client) if response else (client, server)
        serial = below(mix(np.uint64(packet)), 1 << 16)
        _put_ip(out, at + _RECORD, source, target, ipv4, end - udp, serial)
        port = _FIRST_PORT + below(mix(~key), _PORTS)
        ports = _PORT << 16 | port if response else port << 16 | _PORT
        _put(out, udp, ports, 4)
        _put(out, udp + 4, (end - udp) << 16, 4)  # length, and a checksum of 0 for now
        # The addresses end both IP headers, so they and the datagram are summed in one run.
        checksum = _checksum(out, udp - (8 if ipv4 else 32), end, _PROTOCOL_UDP + end - udp)
        _put(out, udp + 6, checksum or 0xFFFF, 2)
        size = end - at - _RECORD
        for place, value in enumerate((times[packet] // 10**6, times[packet] % 10**6, size, size)):
            _put_little(out, at + 4 * place, value)
        at = end
    return at
