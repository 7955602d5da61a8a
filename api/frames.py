"""Batches and cases as DataFrames, and a DataFrame as a batch. Each distinct value is converted once."""

from collections.abc import Callable, Iterable
from dataclasses import fields
from typing import Any

import dns.rcode
import dns.rdatatype
import numpy as np
import pandas as pd
from numpy.typing import NDArray

from exfilwatch.detector.cases.case import SEVERITIES, Case
from exfilwatch.sensor import hosts, names
from exfilwatch.sensor.batch import BENIGN, COLUMNS, EXFIL, NOT_SHOWN, UNANSWERED, Batch
from exfilwatch.sensor.errors import InputError
from exfilwatch.sensor.formats.logs.meanings import name_text, values

NEEDED = ("ts", "client", "qname")
_LABELS = {EXFIL: "exfil", BENIGN: "benign"}
_NO_RESPONSE = "unanswered"
_CASE_TIMES = ("opened", "first", "last")
_MICROSECONDS = 1e6


def from_batch(batch: Batch) -> pd.DataFrame:
    def host(pair: Any) -> str | None:
        return hosts.to_text(pair, batch.aliases) if any(pair) else None

    return pd.DataFrame(
        {
            "ts": _times(batch.ts),
            "client": _texts(map(tuple, batch.client.tolist()), host),
            "qname": _texts(map(batch.name, range(len(batch))), names.to_text),
            "qtype": _texts(batch.qtype.tolist(), _type_text),
            "server": _texts(map(tuple, batch.server.tolist()), host),
            "rcode": _texts(batch.rcode.tolist(), _rcode_text),
            "answer_bytes": batch.answer_bytes.astype(np.int64),
            "process": _texts(batch.process.tolist(), batch.aliases.get),
            "label": _texts(batch.label.tolist(), _LABELS.get),
        }
    )


def domains(batch: Batch, facts: NDArray[Any]) -> "pd.api.extensions.ExtensionArray":
    starts = facts["domain_start"].tolist()
    wires = (batch.name(row)[start:].lower() for row, start in enumerate(starts))
    return _texts(wires, lambda wire: names.to_text(wire) if wire else None)


def from_cases(cases: Iterable[Case]) -> pd.DataFrame:
    """With the fields of `replay --json`, the most urgent first."""
    frame = pd.DataFrame([case.to_dict() for case in cases], columns=[one.name for one in fields(Case)])
    for name in _CASE_TIMES:
        frame[name] = pd.to_datetime(frame[name], utc=True)
    frame["severity"] = pd.Categorical(frame["severity"], SEVERITIES, ordered=True)
    return frame.sort_values(["severity", "bytes"], ascending=False, ignore_index=True)


def to_batch(frame: pd.DataFrame) -> Batch:
    """Row for row. Cells mean what they would in a table on disk. Raises InputError."""
    missing = [name for name in NEEDED if name not in frame.columns]
    if missing:
        raise InputError(f"the DataFrame lacks {', '.join(missing)}; its columns are {list(frame.columns)}")
    if frame.columns.has_duplicates:
        raise InputError(
            f"the DataFrame has two columns named {frame.columns[frame.columns.duplicated()][0]}"
        )
    if not len(frame):
        return Batch.empty()
    aliases: dict[int, str] = {}
    readers: dict[str, Callable[[bytes], Any]] = {
        "client": lambda cell: values.host(cell, aliases),
        "server": lambda cell: values.host(cell, aliases),
        "qtype": values.qtype,
        "rcode": lambda cell: UNANSWERED if cell == _NO_RESPONSE.encode() else values.rcode(cell),
        "answer_bytes": _size,
        "process": lambda cell: values.process(cell, aliases),
        "label": values.label,
    }
    columns: dict[str, Any] = {
        name: _column(frame[name], reader) for name, reader in readers.items() if name in frame.columns
    }
    cells, rows = _distinct(frame["qname"])
    wires, offsets, is_valid = name_text.list_to_wire(cells)
    _require(frame["qname"], is_valid[rows])
    named = Batch(names=wires, offsets=offsets).take(rows)
    return Batch(
        ts=_seconds(frame["ts"]), names=named.names, offsets=named.offsets, aliases=aliases, **columns
    )


def _times(seconds: NDArray[np.float64]) -> pd.DatetimeIndex:
    return pd.DatetimeIndex(np.rint(seconds * _MICROSECONDS).astype("datetime64[us]"), tz="UTC")


def _seconds(column: "pd.Series[Any]") -> NDArray[np.float64]:
    if pd.api.types.is_numeric_dtype(column):
        seconds = column.to_numpy(np.float64, na_value=np.nan, copy=True)
    else:
        times = pd.to_datetime(column, utc=True, format="ISO8601", errors="coerce")
        since_epoch = times.dt.tz_localize(None).to_numpy("datetime64[us]") - np.datetime64(0, "us")
        seconds = since_epoch / np.timedelta64(1, "s")
    _require(column, np.isfinite(seconds))
    return seconds


def _texts(items: Iterable[Any], to_text: Callable[[Any], str | None]) -> "pd.api.extensions.ExtensionArray":
    listed = list(items)
    known = {item: to_text(item) for item in set(listed)}
    return pd.array([known[item] for item in listed], dtype="string")


def _type_text(qtype: int) -> str | None:
    return dns.rdatatype.to_text(dns.rdatatype.RdataType.make(qtype)) if qtype else None


def _rcode_text(rcode: int) -> str | None:
    if rcode == NOT_SHOWN:
        return None
    return _NO_RESPONSE if rcode == UNANSWERED else dns.rcode.to_text(dns.rcode.Rcode.make(rcode))


def _size(cell: bytes) -> int | None:
    digits = cell.removesuffix(b".0") or b"0"
    return int(digits) if digits.isdigit() and int(digits) <= np.iinfo(np.uint16).max else None


def _distinct(column: "pd.Series[Any]") -> tuple[list[bytes], NDArray[np.intp]]:
    """The distinct cells as a table would hold them, and which of those each row has."""
    rows, cells = pd.factorize(column.astype("string").fillna(""))
    return [cell.encode() for cell in cells], rows


def _column(column: "pd.Series[Any]", reader: Callable[[bytes], Any]) -> NDArray[Any]:
    cells, rows = _distinct(column)
    found = [reader(cell) for cell in cells]
    _require(column, np.array([value is not None for value in found])[rows])
    return np.array(found, COLUMNS[str(column.name)].dtype)[rows]


def _require(column: "pd.Series[Any]", is_valid: NDArray[np.bool_]) -> None:
    if not is_valid.all():
        [(row, cell)] = column[~is_valid].head(1).items()
        count = np.count_nonzero(~is_valid)
        raise InputError(
            f"the DataFrame's row {row!r} has {cell!r} as its {column.name} (bad rows: {count:,})"
        )
