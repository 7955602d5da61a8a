"""A sensor's batch as messages, with all of a domain's queries in one partition."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from exfilwatch.appliance.fleet.transport import wire
from exfilwatch.sensor.batch import Batch
from exfilwatch.sensor.domains import SuffixTable, scratch, split, suffix_table
from exfilwatch.sensor.kernels.compile import kernel
from exfilwatch.sensor.kernels.hashing import Bytes, suffix_keys

_PIECES = 1 << 20  # more than a batch can make


def partition_of(batch: Batch, partitions: int) -> NDArray[np.uint8]:
    """With no secret seed, since every sensor must agree."""
    found = np.empty(len(batch), np.uint8)
    _assign(batch.names, batch.offsets, suffix_table(0), partitions, scratch(), found)
    return found


def messages(batch: Batch, partitions: int, sender: str, number: int) -> dict[int, list[bytes]]:
    """By partition. The same batch always gives the same ones, and a later `number` higher serials."""
    assigned = partition_of(batch, partitions)
    ends = np.cumsum(np.bincount(assigned, minlength=partitions)).tolist()
    ordered = batch.take(np.argsort(assigned, kind="stable"))
    found = {}
    for at, (start, end) in enumerate(zip([0, *ends], ends, strict=False)):
        strays = batch.strays if at == 0 else batch.strays[:0]  # they have no domain
        part = ordered.slice(start, end).with_strays(strays)
        if len(part) or len(part.strays):
            found[at] = list(_packed(part, sender, number * _PIECES, _PIECES))
    return found


def _packed(batch: Batch, sender: str, serial: int, serials: int) -> Iterator[bytes]:
    data = wire.pack({"sender": sender, "serial": serial}, batch)
    if len(data) <= wire.LARGEST:
        yield data
        return
    rows = len(batch) // 2
    strays = len(batch.strays) // 2
    half = serials // 2
    yield from _packed(batch.slice(0, rows).with_strays(batch.strays[:strays]), sender, serial, half)
    rest = batch.slice(rows, len(batch)).with_strays(batch.strays[strays:])
    yield from _packed(rest, sender, serial + half, half)


@kernel
def _assign(
    names: Bytes,
    offsets: NDArray[np.int64],
    suffixes: SuffixTable,
    partitions: int,
    room: NDArray[np.int64],
    found: NDArray[np.uint8],
) -> None:
    starts = room[0]
    keys = room[1]
    for row in range(len(found)):
        name = names[offsets[row] : offsets[row + 1]]
        labels = suffix_keys(0, name, starts, keys)
        domain = split(suffixes, name, labels, starts, keys)[1]
        found[row] = (keys[labels if domain < 0 else domain] >> 16 & 0xFFFFFFFF) % partitions
