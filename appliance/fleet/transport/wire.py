"""A message is JSON and plain arrays. Reading one checks all that the kernels take on trust."""

import json
import struct
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from exfilwatch.sensor import hosts
from exfilwatch.sensor.batch import COLUMNS, STRAY, Batch
from exfilwatch.sensor.clock import is_possible
from exfilwatch.sensor.kernels.compile import checked_kernel
from exfilwatch.sensor.names import MAX_LABEL, MAX_NAME

FORMAT = 1
LARGEST = 700_000  # bytes; NATS takes 1 MiB, and its API returns a stored message in base64
DAMAGE = (ValueError, LookupError, TypeError, AttributeError, OverflowError, RecursionError, struct.error)

_SENT = [name for name in COLUMNS if name != "label"]  # a sensor has no say in what is benign
_SENT_AT_FIRST = ["ts", "client", "server", "qtype"]  # by release 0.1.0, whose messages list no columns
_LENGTH = struct.Struct("<I")
_LARGEST_STRAY = 1 << 32


def pack(about: dict[str, Any], batch: Batch, *more: NDArray[Any]) -> bytes:
    rows = np.empty(len(batch), _row_type(_SENT))
    for name in _SENT:
        rows[name] = getattr(batch, name)
    rows["size"] = np.diff(batch.offsets)
    arrays = rows, batch.names, batch.strays, *more
    fields = {
        "format": FORMAT,
        "columns": _SENT,
        "aliases": list(batch.with_own_aliases().aliases.values()),
        "lengths": list(map(len, arrays)),
    }
    header = json.dumps(about | fields).encode()
    return b"".join([_LENGTH.pack(len(header)), header, *(array.tobytes() for array in arrays)])


def unpack(data: bytes, *more: np.dtype[Any]) -> tuple[dict[str, Any], Batch, list[NDArray[Any]]]:
    """Raises one of DAMAGE. `more` are the types of the further arrays."""
    about, at = header(data)
    columns = about.get("columns", _SENT_AT_FIRST)
    if about["format"] != FORMAT or not set(columns) <= set(_SENT):
        raise ValueError("it is from a release with another format")
    kinds = _row_type(columns), np.dtype("u1"), STRAY.newbyteorder("<"), *more
    arrays = []
    for kind, length in zip(kinds, about["lengths"], strict=True):
        arrays.append(np.frombuffer(data, kind, max(length, 0), at))
        at += arrays[-1].nbytes
    if at != len(data):
        raise ValueError("its length is wrong")
    rows, names, strays, *further = arrays
    return about, _batch(about["aliases"], rows, names, strays), further


def header(data: bytes) -> tuple[dict[str, Any], int]:
    """A message's JSON, and where its arrays start. Raises one of DAMAGE."""
    end = _LENGTH.size + _LENGTH.unpack_from(data)[0]
    return json.loads(data[_LENGTH.size : end]), end


def pieces(data: bytes) -> list[bytes]:
    return [data[at : at + LARGEST] for at in range(0, len(data), LARGEST)]


def _row_type(columns: Sequence[str]) -> np.dtype[Any]:
    """A query's columns, and then the size of its name."""
    return np.dtype([*((name, COLUMNS[name].dtype, COLUMNS[name].shape) for name in columns), ("size", "u1")])


def _batch(texts: Sequence[str], rows: NDArray[Any], names: NDArray[np.uint8], strays: NDArray[Any]) -> Batch:
    if not all(text.isascii() and text.isprintable() and len(text) <= hosts.MAX_ALIAS for text in texts):
        raise ValueError("a host's name is not plain text")
    offsets = np.zeros(len(rows) + 1, np.int64)
    names = names.copy()
    np.cumsum(rows["size"], out=offsets[1:])
    if offsets[-1] != len(names) or not _are_names(names, offsets):
        raise ValueError("a name is malformed")
    if not (is_possible(rows["ts"]).all() and is_possible(strays["ts"]).all()):
        raise ValueError("a time is out of range")
    if np.any((strays["size"] < 0) | (strays["size"] > _LARGEST_STRAY)):
        raise ValueError("a size is out of range")
    aliases = {hosts.alias_number(text): text for text in texts}
    columns: dict[str, Any] = {name: rows[name].copy() for name in rows.dtype.names or () if name in COLUMNS}
    return Batch(**columns, names=names, offsets=offsets, aliases=aliases, strays=strays.astype(STRAY))


@checked_kernel
def _are_names(names: NDArray[np.uint8], offsets: NDArray[np.int64]) -> bool:
    for row in range(len(offsets) - 1):
        at = offsets[row]
        end = offsets[row + 1]
        while at < end and 0 < names[at] <= MAX_LABEL:
            at += 1 + np.int64(names[at])
        if at != end or end - offsets[row] > MAX_NAME:
            return False
    return True
