"""Queries as columns: what every source yields and the pipeline takes."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from exfilwatch.sensor import hosts, names
from exfilwatch.sensor.kernels.compile import kernel

UNLABELLED, BENIGN, EXFIL = -1, 0, 1

# A stray is a packet with a payload, sent to port 53, that is not DNS.
STRAY = np.dtype([("ts", "f8"), ("client", "u8", 2), ("server", "u8", 2), ("size", "i8")])


class Query(NamedTuple):
    """One query as text, for tests and small jobs."""

    ts: float
    client: str
    qname: str
    qtype: int = 1
    server: str = ""
    label: int = UNLABELLED


@dataclass(frozen=True)
class Batch:
    """Arrays are C-contiguous and writable, since numba compiles anew for any other kind.

    Whoever makes a batch vouches that times are finite and that each name is valid wire form
    (see `names`): the kernels that take batches check no bounds.
    """

    ts: NDArray[np.float64]  # seconds since the epoch
    client: NDArray[np.uint64]  # shape (n, 2); see `hosts`
    server: NDArray[np.uint64]  # likewise; zeros where the source doesn't say
    qtype: NDArray[np.uint16]  # 0 where the source doesn't say
    label: NDArray[np.int8]
    names: NDArray[np.uint8]  # name i is names[offsets[i]:offsets[i + 1]]
    offsets: NDArray[np.int64]  # n + 1 of them, from 0 to len(names)
    aliases: dict[int, str] = field(default_factory=dict)
    strays: NDArray[np.void] = field(default_factory=lambda: np.zeros(0, STRAY))

    def __len__(self) -> int:
        return len(self.ts)

    def name(self, row: int) -> bytes:
        return self.names[self.offsets[row] : self.offsets[row + 1]].tobytes()

    def take(self, rows: NDArray[np.intp] | NDArray[np.bool_]) -> "Batch":
        """The chosen queries, in the order given, without the strays."""
        index = np.flatnonzero(rows) if rows.dtype == bool else np.ascontiguousarray(rows, np.int64)
        offsets = np.zeros(len(index) + 1, np.int64)
        np.cumsum(self.offsets[1:][index] - self.offsets[:-1][index], out=offsets[1:])
        buffer = np.empty(offsets[-1], np.uint8)
        _gather(self.names, self.offsets[:-1][index], buffer, offsets)
        columns = (self.ts, self.client, self.server, self.qtype, self.label)
        ts, client, server, qtype, label = (column.take(index, axis=0) for column in columns)
        return Batch(ts, client, server, qtype, label, buffer, offsets, self.aliases)  # type: ignore[arg-type]

    def slice(self, start: int, stop: int) -> "Batch":
        """A view of a run of queries, without the strays."""
        rows, offsets = np.s_[start:stop], self.offsets[start : stop + 1]
        buffer = self.names[offsets[0] : offsets[-1]]
        columns = self.ts[rows], self.client[rows], self.server[rows], self.qtype[rows], self.label[rows]
        return Batch(*columns, buffer, offsets - offsets[0], self.aliases)

    def in_time_order(self) -> "Batch":
        if np.all(self.ts[1:] >= self.ts[:-1]):
            return self
        return self.take(np.argsort(self.ts, kind="stable")).with_strays(self.strays)

    def with_strays(self, strays: NDArray[np.void]) -> "Batch":
        return replace(self, strays=strays)

    @classmethod
    def join(cls, batches: Sequence["Batch"]) -> "Batch":
        if len(batches) <= 1:
            return batches[0] if batches else cls.from_queries([])
        starts = np.cumsum([0] + [len(batch.names) for batch in batches])
        offsets = [batch.offsets[:-1] + start for batch, start in zip(batches, starts, strict=False)]
        columns = ("ts", "client", "server", "qtype", "label", "names", "strays")
        return cls(
            **{column: np.concatenate([getattr(batch, column) for batch in batches]) for column in columns},
            offsets=np.concatenate([*offsets, starts[-1:]]),
            aliases={number: text for batch in batches for number, text in batch.aliases.items()},
        )

    @classmethod
    def from_queries(cls, queries: Iterable[Query]) -> "Batch":
        rows = list(queries)
        aliases: dict[int, str] = {}
        wires = [names.from_text(row.qname) for row in rows]
        known = {text: hosts.from_text(text, aliases) for text in {row.client for row in rows}}
        known |= {text: hosts.from_text(text, aliases) for text in {row.server for row in rows} if text}
        return cls(
            np.array([row.ts for row in rows], np.float64),
            np.array([known[row.client] for row in rows], np.uint64).reshape(-1, 2),
            np.array([known.get(row.server, hosts.UNKNOWN) for row in rows], np.uint64).reshape(-1, 2),
            np.array([row.qtype for row in rows], np.uint16),
            np.array([row.label for row in rows], np.int8),
            np.frombuffer(bytearray().join(wires), np.uint8),
            np.cumsum([0, *map(len, wires)], dtype=np.int64),
            aliases,
        )

    def to_queries(self) -> Iterator[Query]:
        for row in range(len(self)):
            client = hosts.to_text(self.client[row], self.aliases)
            server = hosts.to_text(self.server[row], self.aliases) if self.server[row].any() else ""
            qname = names.to_text(self.name(row))
            yield Query(
                float(self.ts[row]), client, qname, int(self.qtype[row]), server, int(self.label[row])
            )


@kernel
def _gather(
    source: NDArray[np.uint8],
    starts: NDArray[np.int64],
    target: NDArray[np.uint8],
    offsets: NDArray[np.int64],
) -> None:
    for row in range(len(starts)):
        name = source[starts[row] :]
        place = target[offsets[row] : offsets[row + 1]]
        for at in range(len(place)):
            place[at] = name[at]
