"""A message is JSON and plain arrays. Reading one checks all that the kernels take on trust."""

import json
import struct
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from exfilwatch.sensor import hosts
from exfilwatch.sensor.batch import STRAY, UNLABELLED, Batch
from exfilwatch.sensor.clock import LATEST
from exfilwatch.sensor.kernels.compile import checked_kernel
from exfilwatch.sensor.names import MAX_LABEL, MAX_NAME

FORMAT = 1
LARGEST = 700_000  # bytes; NATS takes 1 MiB, and its API returns a stored message in base64
DAMAGE = (ValueError, LookupError, TypeError, AttributeError, OverflowError, RecursionError, struct.error)

_QUERY = np.dtype(
    [("ts", "<f8"), ("client", "<u8", 2), ("server", "<u8", 2), ("qtype", "<u2"), ("size", "u1")]
)
_BATCH = _QUERY, np.dtype("u1"), STRAY.newbyteorder("<")
_LENGTH = struct.Struct("<I")
_LARGEST_STRAY = 1 << 32


def pack(about: dict[str, Any], batch: Batch, *more: NDArray[Any]) -> bytes:
    rows = np.empty(len(batch), _QUERY)
    rows["ts"], rows["client"], rows["server"] = batch.ts, batch.client, batch.server
    rows["qtype"], rows["size"] = batch.qtype, np.diff(batch.offsets)
    arrays = rows, batch.names, batch.strays, *more
    fields = {"format": FORMAT, "aliases": _used_aliases(batch), "lengths": list(map(len, arrays))}
    header = json.dumps(about | fields).encode()
    return b"".join([_LENGTH.pack(len(header)), header, *(array.tobytes() for array in arrays)])


def unpack(data: bytes, *more: np.dtype[Any]) -> tuple[dict[str, Any], Batch, list[NDArray[Any]]]:
    """Raises one of DAMAGE. `more` are the types of the further arrays."""
    at = _LENGTH.size + _LENGTH.unpack_from(data)[0]
    about, arrays = json.loads(data[_LENGTH.size : at]), []
    if about["format"] != FORMAT:
        raise ValueError("it is from a release with another format")
    for kind, length in zip((*_BATCH, *more), about["lengths"], strict=True):
        arrays.append(np.frombuffer(data, kind, max(length, 0), at))
        at += arrays[-1].nbytes
    if at != len(data):
        raise ValueError("its length is wrong")
    return about, _batch(about["aliases"], *arrays[: len(_BATCH)]), arrays[len(_BATCH) :]


def pieces(data: bytes) -> list[bytes]:
    return [data[at : at + LARGEST] for at in range(0, len(data), LARGEST)]


def _used_aliases(batch: Batch) -> list[str]:
    if not batch.aliases:
        return []
    used = np.concatenate([batch.client, batch.server, batch.strays["client"], batch.strays["server"]])
    numbers = np.unique(used[used[:, 0] == hosts.ALIAS_PREFIX, 1]).tolist()
    return [batch.aliases[number] for number in numbers if number in batch.aliases]


def _batch(texts: Sequence[str], rows: NDArray[Any], names: NDArray[np.uint8], strays: NDArray[Any]) -> Batch:
    if not all(text.isascii() and text.isprintable() and len(text) <= hosts.MAX_ALIAS for text in texts):
        raise ValueError("a host's name is not plain text")
    offsets, names = np.zeros(len(rows) + 1, np.int64), names.copy()
    np.cumsum(rows["size"], out=offsets[1:])
    if offsets[-1] != len(names) or not _are_names(names, offsets):
        raise ValueError("a name is malformed")
    ts, client, server, qtype = (rows[name].copy() for name in ("ts", "client", "server", "qtype"))
    if not (_is_within(ts, LATEST) and _is_within(strays["ts"], LATEST)):
        raise ValueError("a time is out of range")
    if not _is_within(strays["size"], _LARGEST_STRAY):
        raise ValueError("a size is out of range")
    aliases = {hosts.alias_number(text): text for text in texts}
    label = np.full(len(rows), UNLABELLED, np.int8)
    return Batch(ts, client, server, qtype, label, names, offsets, aliases, strays.astype(STRAY))


def _is_within(values: NDArray[Any], most: float) -> bool:
    return bool(np.all((values >= 0) & (values <= most)))


@checked_kernel
def _are_names(names: NDArray[np.uint8], offsets: NDArray[np.int64]) -> bool:
    for row in range(len(offsets) - 1):
        at, end = offsets[row], offsets[row + 1]
        while at < end and 0 < names[at] <= MAX_LABEL:
            at += 1 + np.int64(names[at])
        if at != end or end - offsets[row] > MAX_NAME:
            return False
    return True
