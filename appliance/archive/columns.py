"""A batch as the archive's columns, and back. Text is made for each distinct host, never for each query."""

from collections.abc import Mapping
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from exfilwatch.appliance.archive.domain_column import domains_of
from exfilwatch.appliance.archive.files import MICROSECONDS
from exfilwatch.appliance.archive.parts import MIXED
from exfilwatch.appliance.archive.schema import SCHEMA
from exfilwatch.sensor import hosts
from exfilwatch.sensor.batch import Batch
from exfilwatch.sensor.features.novelty import ECHO, RELAYED

_SCORE_DECIMALS = 3  # further digits say nothing, and would take two bytes a query
_HOSTS_REMEMBERED = 1 << 16


class Entry(NamedTuple):
    """A batch that waits to be written."""

    batch: Batch
    scores: NDArray[np.float32] | None  # None on a fleet's sensor
    copies: NDArray[np.uint8] | None  # the fact "copy"
    is_live: bool  # whether its source can't be read again
    serial: int  # of its first query


def to_table(entries: list[Entry]) -> pa.Table:
    """Either all of the entries have scores, or none has."""
    batch = Batch.join([entry.batch for entry in entries])
    sizes = [len(entry.batch) for entry in entries]
    domains, has_domain = domains_of(batch)
    addresses = _addresses(batch.client)
    name_buffers = [None, pa.py_buffer(batch.offsets.astype(np.int32)), pa.py_buffer(batch.names)]
    columns = {
        "ts": np.rint(batch.ts * MICROSECONDS).astype(np.int64),
        "client": _host_texts(addresses, batch.aliases),
        "server": _host_texts(_addresses(batch.server), batch.aliases),
        "name": pa.Array.from_buffers(pa.binary(), len(batch), name_buffers),
        "domain": domains,
        "has_domain": has_domain,
        "qtype": batch.qtype,
        "rcode": batch.rcode,
        "answer_bytes": batch.answer_bytes,
        "process": _process_texts(batch),
        "address": addresses,
        "part": np.full(len(batch), MIXED, np.uint8),
        "live": np.repeat([entry.is_live for entry in entries], sizes),
        "serial": np.concatenate([entry.serial + np.arange(len(entry.batch)) for entry in entries]),
    }
    return pa.table(columns | _judgements(entries, len(batch)), SCHEMA)


def to_batch(table: pa.Table) -> Batch:
    """From the files' columns, or from a search's."""
    if not len(table):
        return Batch.empty()
    aliases: dict[int, str] = {}
    wires = table["name"].cast(pa.large_binary()).combine_chunks()
    offsets = np.frombuffer(wires.buffers()[1], np.int64)[wires.offset :][: len(wires) + 1]
    processes, process_rows = _distinct(table["process"])
    numbers = [_alias(text, aliases) if text else 0 for text in processes]
    return Batch(
        ts=table["ts"].cast(pa.int64()).to_numpy() / MICROSECONDS,
        client=_hosts(table["client"], aliases),
        server=_hosts(table["server"], aliases),
        qtype=np.array(table["qtype"], np.uint16),
        rcode=np.array(table["rcode"], np.int8),
        answer_bytes=np.array(table["answer_bytes"], np.uint16),
        process=np.array(numbers, np.uint64)[process_rows],
        names=np.frombuffer(wires.buffers()[2], np.uint8)[offsets[0] : offsets[-1]].copy(),
        offsets=offsets - offsets[0],
        aliases=aliases,
    )


def _judgements(entries: list[Entry], rows: int) -> dict[str, Any]:
    scores = [entry.scores for entry in entries if entry.scores is not None]
    if not scores:
        return {name: pa.nulls(rows, SCHEMA.field(name).type) for name in ("score", "echo", "relayed")}
    copies = np.concatenate([entry.copies for entry in entries if entry.copies is not None])
    return {
        "score": np.concatenate(scores).round(_SCORE_DECIMALS),
        "echo": copies == ECHO,
        "relayed": copies == RELAYED,
    }


def _addresses(column: NDArray[np.uint64]) -> pa.Array:
    return pa.Array.from_buffers(pa.binary(16), len(column), [None, pa.py_buffer(column.astype(">u8"))])


def _host_texts(addresses: pa.Array, aliases: Mapping[int, str]) -> pa.Array:
    encoded = addresses.dictionary_encode()
    halves = np.frombuffer(encoded.dictionary.buffers()[1], ">u8", 2 * len(encoded.dictionary))
    texts = [
        aliases[low] if high == hosts.ALIAS_PREFIX and low in aliases else _address_text(high, low)
        for high, low in halves.reshape(-1, 2).tolist()
    ]
    return pa.array(texts, pa.string()).take(encoded.indices)


@lru_cache(_HOSTS_REMEMBERED)
def _address_text(high: int, low: int) -> str:
    return hosts.to_text((high, low), {}) if high or low else ""


def _process_texts(batch: Batch) -> pa.Array:
    encoded = pa.array(batch.process).dictionary_encode()
    texts = [batch.aliases.get(number, "") for number in encoded.dictionary.to_pylist()]
    return pa.array(texts, pa.string()).take(encoded.indices)


def _distinct(column: pa.ChunkedArray) -> tuple[list[str], NDArray[np.int32]]:
    encoded = pc.dictionary_encode(column.combine_chunks())
    return encoded.dictionary.to_pylist(), encoded.indices.to_numpy()


def _hosts(column: pa.ChunkedArray, aliases: dict[int, str]) -> NDArray[np.uint64]:
    texts, rows = _distinct(column)
    return np.array([_host(text, aliases) for text in texts], np.uint64)[rows]


def _host(text: str, aliases: dict[int, str]) -> hosts.Host:
    if not text:
        return hosts.UNKNOWN
    if hosts.address_of(text):
        return hosts.from_text(text, aliases)
    return hosts.ALIAS_PREFIX, _alias(text, aliases)  # it is escaped already


def _alias(text: str, aliases: dict[int, str]) -> int:
    number = hosts.alias_number(text)
    aliases[number] = text
    return number
