"""The traffic that the benchmarks replay.

    python benchmarks/traffic.py KIND QUERIES OUT

OUT is a .pcap or .tsv file, or - for a pcap on standard output. All kinds are simulated but `real`.
That kind, and those of `transports`, can be written only to a .pcap file.
"""

import argparse
import sys
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import numpy as np
import real_packets
import transports
from numpy.random import Generator
from numpy.typing import NDArray

from exfilwatch.datasets.network.days import START, Network
from exfilwatch.datasets.scenarios.mixed import attacked_days
from exfilwatch.datasets.writers import packets
from exfilwatch.datasets.writers.files import writer_for
from exfilwatch.sensor.batch import UNLABELLED, Batch
from exfilwatch.sensor.hosts import IPV4_MAPPED

HOSTS, QUERIES_PER_DAY, ATTACK_SHARE = 3000, 1_000_000, 0.01
FLOOD_RATE = 2000  # queries a second
TUNNEL_QUERIES = 8  # to each domain, in a flood of tunnels

_CHUNK = 1 << 16
_TEN = IPV4_MAPPED | 10 << 24  # 10.0.0.0
_BASE32 = np.frombuffer(b"abcdefghijklmnopqrstuvwxyz234567", np.uint8)
_SYLLABLES = np.array([[first, second] for first in b"bdfgklmnprstv" for second in b"aeiou"], np.uint8)
_WORD = 5  # syllables, which spell more than a billion words

Numbers = NDArray[np.int64]
Label = NDArray[np.uint8]  # a row of characters for each query


def network() -> Iterator[Batch]:
    days = attacked_days(Network(HOSTS, 0, QUERIES_PER_DAY), sys.maxsize, "mixed", ATTACK_SHARE)
    for day, _ in days:
        yield from (day.slice(start, start + _CHUNK) for start in range(0, len(day), _CHUNK))


def flood(make: Callable[[Numbers, Generator], tuple[Numbers, list[Label | bytes]]]) -> Iterator[Batch]:
    """`make` gives the client and labels of each query from its serial number."""
    rng = np.random.default_rng(0)
    for start in range(0, sys.maxsize, _CHUNK):
        serial = start + np.arange(_CHUNK)
        clients, labels = make(serial, rng)
        client = np.stack([np.zeros_like(clients), _TEN + 256 + clients], axis=1).astype(np.uint64)
        wire = np.hstack([_with_length(label) for label in labels])
        qtype, unlabelled = np.ones(_CHUNK, np.uint16), np.full(_CHUNK, UNLABELLED, np.int8)
        offsets = np.arange(_CHUNK + 1) * wire.shape[1]
        ts = START + serial / FLOOD_RATE
        yield Batch(
            ts=ts,
            client=client,
            server=np.zeros_like(client),
            qtype=qtype,
            label=unlabelled,
            names=wire.ravel(),
            offsets=offsets,
        )


def _with_length(label: Label | bytes) -> Label:
    rows = np.tile(np.frombuffer(label, np.uint8), (_CHUNK, 1)) if isinstance(label, bytes) else label
    return np.insert(rows, 0, rows.shape[1], axis=1)


def _word(numbers: Numbers) -> Label:
    """A different one for each number."""
    digits = numbers[:, None] // len(_SYLLABLES) ** np.arange(_WORD) % len(_SYLLABLES)
    return _SYLLABLES[digits].reshape(len(numbers), -1)


def _data(rng: Generator) -> list[Label | bytes]:
    return [rng.choice(_BASE32, (_CHUNK, 56)) for _ in range(2)]


def _anyone(rng: Generator) -> Numbers:
    return rng.integers(0, HOSTS, _CHUNK)


def _tunnel_of(serial: Numbers) -> Numbers:
    """A thousand tunnels run at a time."""
    return serial // (1000 * TUNNEL_QUERIES) * 1000 + serial % 1000


FLOODS: dict[str, Callable[[Numbers, Generator], tuple[Numbers, list[Label | bytes]]]] = {
    "names": lambda n, rng: (_anyone(rng), [_word(n), b"example", b"com"]),
    "domains": lambda n, rng: (_anyone(rng), [b"www", _word(n), b"com"]),
    "clients": lambda n, rng: (n, [b"www", _word(n % 100), b"com"]),
    "everything": lambda n, rng: (n, [*_data(rng), _word(n), b"com"]),
    "tunnels": lambda n, rng: (_tunnel_of(n), [*_data(rng), _word(_tunnel_of(n)), b"com"]),
    "tunnel-domains": lambda n, rng: (n * 0, [*_data(rng), _word(_tunnel_of(n)), b"com"]),
    "tunnel-clients": lambda n, rng: (_tunnel_of(n), [*_data(rng), b"example", b"com"]),
}
KINDS = {"network": network} | {kind: partial(flood, make) for kind, make in FLOODS.items()}


def first(batches: Iterator[Batch], queries: int) -> Iterator[Batch]:
    while queries:
        batch = next(batches).slice(0, queries)
        queries -= len(batch)
        yield batch


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kind", choices=[*KINDS, "real", *transports.TRANSPORTS])
    parser.add_argument("queries", type=int)
    parser.add_argument("out", type=Path)
    arguments = parser.parse_args()
    if arguments.kind == "real":
        real_packets.write(arguments.out, arguments.queries)
        return
    if arguments.kind in transports.TRANSPORTS:
        transports.write(arguments.out, arguments.kind, first(network(), arguments.queries))
        return
    batches = first(KINDS[arguments.kind](), arguments.queries)
    if arguments.out != Path("-"):
        writer_for(arguments.out)(arguments.out, batches)
        return
    written = 0
    sys.stdout.buffer.write(packets.FILE_HEADER)
    for batch in batches:
        sys.stdout.buffer.write(packets.records(batch, written, batch.ts[-1]).data)
        written += len(batch)


if __name__ == "__main__":
    main()
