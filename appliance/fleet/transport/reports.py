"""What a worker tells the hub of a run of messages: the chosen queries, and counts of all."""

import secrets
import struct
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from exfilwatch.appliance.fleet.transport import wire
from exfilwatch.detector.drift.diagnosis.quality import WILD
from exfilwatch.sensor import hosts
from exfilwatch.sensor.batch import Batch
from exfilwatch.sensor.features.registry import HISTORY_FEATURES, NAME_FEATURES
from exfilwatch.sensor.features.saved_tables import FIRST_FEATURES, copy_fields, matrix_from

DAMAGED = "damaged messages from sensors"
MISSING = "messages that NATS no longer had"
COUNTS = ("scored", "flagged", "echoes", "relayed", WILD, DAMAGED)
FACTS = ("novelty", "copy", "opens_channel", "opens_domain")  # the hub works out the others


def _row_type(history_features: int) -> np.dtype[Any]:
    return np.dtype(
        [
            ("message", "<u2"),  # an index into the report's messages
            ("roles", "u1"),  # see `report_filter`
            ("weight", "<u4"),
            ("rank", "<i8"),  # of its channel, for samples
            ("score", "<f4"),
            ("history", "<f4", (history_features,)),
            *((name, "u1") for name in FACTS),
        ]
    )


ROW = _row_type(len(HISTORY_FEATURES))
_FIRST_HISTORY = FIRST_FEATURES[FIRST_FEATURES.index("novelty") :]  # release 0.1.0 didn't list them
MESSAGE = np.dtype([("number", "<i8"), ("site", "S15"), ("counts", "<i8", (len(COUNTS),))])
_ORIGIN = np.dtype("<u2")
_PIECE = struct.Struct("<8sqII")  # the report's id and its last message; this piece, and how many


class Report(NamedTuple):
    messages: NDArray[Any]  # of MESSAGE, in order
    batch: Batch  # in time order
    rows: NDArray[Any]  # of ROW
    stray_messages: NDArray[np.uint16]
    epoch: int = 0  # of the messages' stream

    @property
    def last(self) -> int:
        return int(self.messages["number"][-1])

    def after(self, position: int) -> "Report":
        """Without the queries and counts of the messages up to this one."""
        had = self.messages["number"] <= position
        if not had.any():
            return self
        messages = self.messages.copy()
        rows = ~had[self.rows["message"]]
        strays = ~had[self.stray_messages]
        messages["counts"][had] = 0
        batch = self.batch.take(rows).with_strays(self.batch.strays[strays])
        return Report(messages, batch, self.rows[rows], self.stray_messages[strays], self.epoch)

    def to_pieces(self) -> list[bytes]:
        data = wire.pack(
            {"history": HISTORY_FEATURES, "epoch": self.epoch},
            self.batch,
            self.messages,
            self.rows,
            self.stray_messages.astype(_ORIGIN),
        )
        token = secrets.token_bytes(8)
        pieces = wire.pieces(data)
        return [_PIECE.pack(token, self.last, at, len(pieces)) + piece for at, piece in enumerate(pieces)]

    @classmethod
    def from_bytes(cls, data: bytes) -> "Report":
        """Raises one of `wire.DAMAGE`."""
        about = wire.header(data)[0]
        history = about.get("history", _FIRST_HISTORY)
        _, batch, (messages, rows, strays) = wire.unpack(data, MESSAGE, _row_type(len(history)), _ORIGIN)
        if tuple(history) != HISTORY_FEATURES:
            rows = _with_todays_features(rows, history)
        is_whole = (
            (len(rows), len(strays)) == (len(batch), len(batch.strays))
            and max(rows["message"].max(initial=0), strays.max(initial=0)) < len(messages)
            and np.all((rows["score"] >= 0) & (rows["score"] <= 1))
            and np.isfinite(rows["history"]).all()
            and np.all(np.diff(batch.ts) >= 0)
            and all(hosts.SITE.fullmatch(site.decode()) for site in set(messages["site"].tolist()))
        )
        if not is_whole:
            raise ValueError("its parts don't agree")
        return cls(messages, batch, rows, strays, int(about.get("epoch", 0)))


def _with_todays_features(sent: NDArray[Any], history: Sequence[str]) -> NDArray[Any]:
    rows = np.zeros(len(sent), ROW)
    copy_fields(rows, sent, history)
    rows["history"] = matrix_from(sent["history"], history)[:, len(NAME_FEATURES) :]
    return rows


class _Begun(NamedTuple):
    first: int  # the number of its first piece in the stream
    last: int
    pieces: dict[int, bytes]


class Assembler:
    """Reports from their pieces, among which may be those of a worker that died halfway."""

    def __init__(self) -> None:
        self._begun: dict[bytes, _Begun] = {}

    def add(self, number: int, data: bytes) -> Report | None:
        """Raises one of `wire.DAMAGE`."""
        token, last, at, count = _PIECE.unpack_from(data)
        pieces = self._begun.setdefault(token, _Begun(number, last, {})).pieces
        pieces[at] = data[_PIECE.size :]
        if len(pieces) < count:
            return None
        self._begun = {token: begun for token, begun in self._begun.items() if begun.last > last}
        return Report.from_bytes(b"".join(pieces[at] for at in range(count)))

    def settled(self, read: int) -> int:
        """The place, up to the one read, after which every unfinished report begins."""
        return min((begun.first - 1 for begun in self._begun.values()), default=read)
