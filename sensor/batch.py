"""Queries as columns: what every source yields and the pipeline takes.

To add a column, declare it in `Batch` and fill it in the readers that know it. Everything that cuts,
joins, saves or sends a batch works over the declared columns, and one that is left out is empty.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from exfilwatch.sensor import hosts, names
from exfilwatch.sensor.kernels.compile import kernel

UNLABELLED = -1
BENIGN = 0
EXFIL = 1

# In place of a response code.
NOT_SHOWN = -1  # the source shows no responses
UNANSWERED = -2

ORDINARY_NAME = 32  # bytes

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


class Column(NamedTuple):
    """How one value of each query is held."""

    dtype: str
    shape: tuple[int, ...] = ()
    empty: int = 0  # the value where a source doesn't say

    def blank(self, rows: int) -> NDArray[Any]:
        return np.full((rows, *self.shape), self.empty, self.dtype)


def _column(dtype: str, shape: tuple[int, ...] = (), empty: int = 0) -> Any:
    return field(default=None, metadata={"column": Column(dtype, shape, empty)})


@dataclass(frozen=True, kw_only=True)
class Batch:
    """Arrays are C-contiguous and writable, since numba compiles anew for any other kind.

    Whoever makes a batch vouches that times are finite and that each name is valid wire form
    (see `names`): the kernels that take batches check no bounds.

    >>> batch = Batch.from_queries([Query(1.0, "10.0.0.5", "a.example.com"), Query(2.0, "::1", "b.org")])
    >>> [query.qname for query in batch.slice(1, 2).to_queries()]
    ['b.org']
    """

    ts: NDArray[np.float64] = _column("<f8")  # seconds since the epoch
    client: NDArray[np.uint64] = _column("<u8", (2,))  # see `hosts`
    server: NDArray[np.uint64] = _column("<u8", (2,))
    qtype: NDArray[np.uint16] = _column("<u2")
    rcode: NDArray[np.int8] = _column("i1", empty=NOT_SHOWN)  # of its response, or else UNANSWERED
    answer_bytes: NDArray[np.uint16] = _column("<u2")  # of the data in that response's answer records
    process: NDArray[np.uint64] = _column("<u8")  # the alias of the program that asked
    label: NDArray[np.int8] = _column("i1", empty=UNLABELLED)
    names: NDArray[np.uint8]  # name i is names[offsets[i]:offsets[i + 1]]
    offsets: NDArray[np.int64]  # n + 1 of them, from 0 to len(names)
    aliases: dict[int, str] = field(
        default_factory=dict
    )  # the text of processes, and of hosts that have no address
    strays: NDArray[np.void] = field(default_factory=lambda: np.zeros(0, STRAY))

    def __post_init__(self) -> None:
        for name, column in COLUMNS.items():
            if getattr(self, name) is None:
                object.__setattr__(self, name, column.blank(len(self)))

    def __len__(self) -> int:
        return len(self.offsets) - 1

    @property
    def bulk(self) -> int:
        """The memory that it takes, counted in queries of ordinary length."""
        return max(len(self), len(self.names) // ORDINARY_NAME) + len(self.strays) + len(self.aliases)

    def name(self, row: int) -> bytes:
        return self.names[self.offsets[row] : self.offsets[row + 1]].tobytes()

    def columns(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in COLUMNS}

    def take(self, rows: NDArray[np.intp] | NDArray[np.bool_]) -> "Batch":
        """The chosen queries, in the order given, without the strays."""
        index = np.flatnonzero(rows) if rows.dtype == bool else np.ascontiguousarray(rows, np.int64)
        starts = self.offsets[:-1][index]
        offsets = np.zeros(len(index) + 1, np.int64)
        np.cumsum(self.offsets[1:][index] - starts, out=offsets[1:])
        buffer = np.empty(offsets[-1], np.uint8)
        _gather(self.names, starts, buffer, offsets)
        columns = {name: values.take(index, axis=0) for name, values in self.columns().items()}
        return Batch(**columns, names=buffer, offsets=offsets, aliases=self.aliases)

    def slice(self, start: int, stop: int) -> "Batch":
        """A view of consecutive queries, without the strays."""
        offsets = self.offsets[start : stop + 1]
        buffer = self.names[offsets[0] : offsets[-1]]
        columns = {name: values[start:stop] for name, values in self.columns().items()}
        return Batch(**columns, names=buffer, offsets=offsets - offsets[0], aliases=self.aliases)

    def in_time_order(self) -> "Batch":
        if np.all(self.ts[1:] >= self.ts[:-1]):
            return self
        return self.take(np.argsort(self.ts, kind="stable")).with_strays(self.strays)

    def with_strays(self, strays: NDArray[np.void]) -> "Batch":
        return replace(self, strays=strays)

    def with_own_aliases(self) -> "Batch":
        """Without the aliases that none of its queries uses."""
        if not self.aliases:
            return self
        used = np.concatenate([self.client, self.server, self.strays["client"], self.strays["server"]])
        numbers = np.union1d(used[used[:, 0] == hosts.ALIAS_PREFIX, 1], self.process).tolist()
        aliases = {number: self.aliases[number] for number in numbers if number in self.aliases}
        return replace(self, aliases=aliases)

    @classmethod
    def empty(cls) -> "Batch":
        return cls(names=np.zeros(0, np.uint8), offsets=np.zeros(1, np.int64))

    @classmethod
    def join(cls, batches: Sequence["Batch"]) -> "Batch":
        if len(batches) <= 1:
            return batches[0] if batches else cls.empty()
        starts = np.cumsum([0] + [len(batch.names) for batch in batches])
        offsets = [batch.offsets[:-1] + start for batch, start in zip(batches, starts, strict=False)]
        joined: dict[str, Any] = {
            name: np.concatenate([getattr(batch, name) for batch in batches])
            for name in (*COLUMNS, "names", "strays")
        }
        aliases = {number: text for batch in batches for number, text in batch.aliases.items()}
        return cls(**joined, offsets=np.concatenate([*offsets, starts[-1:]]), aliases=aliases)

    def to_arrays(self, prefix: str) -> dict[str, NDArray[Any]]:
        """For a checkpoint, without aliases and strays."""
        return {prefix + name: getattr(self, name) for name in _SAVED}

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, NDArray[Any]], prefix: str) -> "Batch":
        """A column that was declared after they were saved is empty."""
        saved: dict[str, Any] = {
            name: arrays[prefix + name].copy() for name in _SAVED if prefix + name in arrays
        }
        return cls(**saved)

    @classmethod
    def from_queries(cls, queries: Iterable[Query]) -> "Batch":
        rows = list(queries)
        aliases: dict[int, str] = {}
        wires = [names.from_text(row.qname) for row in rows]
        known = {text: hosts.from_text(text, aliases) for text in {row.client for row in rows}}
        known |= {text: hosts.from_text(text, aliases) for text in {row.server for row in rows} if text}
        servers = [known.get(row.server, hosts.UNKNOWN) for row in rows]
        return cls(
            ts=np.array([row.ts for row in rows], np.float64),
            client=np.array([known[row.client] for row in rows], np.uint64).reshape(-1, 2),
            server=np.array(servers, np.uint64).reshape(-1, 2),
            qtype=np.array([row.qtype for row in rows], np.uint16),
            label=np.array([row.label for row in rows], np.int8),
            names=np.frombuffer(bytearray().join(wires), np.uint8),
            offsets=np.cumsum([0, *map(len, wires)], dtype=np.int64),
            aliases=aliases,
        )

    def to_queries(self) -> Iterator[Query]:
        for row in range(len(self)):
            client = hosts.to_text(self.client[row], self.aliases)
            server = hosts.to_text(self.server[row], self.aliases) if self.server[row].any() else ""
            qname = names.to_text(self.name(row))
            yield Query(
                float(self.ts[row]), client, qname, int(self.qtype[row]), server, int(self.label[row])
            )


COLUMNS: dict[str, Column] = {one.name: one.metadata["column"] for one in fields(Batch) if one.metadata}
_SAVED = (*COLUMNS, "names", "offsets")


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
