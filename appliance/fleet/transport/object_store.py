"""Checkpoints and the model, in JetStream. Each name has two places, which are written in turn, so a
write that is cut short leaves the one before.

Whatever is saved has a rank, such as the hub's term, and nothing replaces what has a higher rank. So a
process that was frozen while another took over can't bring back an older state.

This is not NATS's own object store, which can't read what release 0.1.0 saved here.
"""

import hashlib
import io
import json
from functools import partial
from typing import NamedTuple

from nats.js import JetStreamContext
from nats.js.api import RawStreamMsg
from nats.js.errors import NotFoundError

from exfilwatch.appliance.fleet.transport import streams, wire
from exfilwatch.appliance.fleet.transport.link import Link, LinkError, replace, store
from exfilwatch.appliance.service import checkpoint

HUB = "hub"  # the name of its checkpoint
MODEL = "model"

_NO_MESSAGE = 10037  # JetStream's code; a missing stream has another

Rank = tuple[int, ...]


class _Index(NamedTuple):
    """The message that makes a place's pieces count."""

    serial: int
    pieces: int
    digest: str
    rank: Rank
    number: int  # in the stream


def put(link: Link, name: str, data: bytes, rank: Rank) -> None:
    indexes = _indexes(link, name)
    if indexes and indexes[0].rank > rank:
        raise LinkError(f"{name} is not saved, since another process has saved a later one")
    serial = indexes[0].serial + 1 if indexes else 1
    place = _place(name, serial)
    pieces = wire.pieces(data)
    for at, piece in enumerate(pieces):
        link.call(partial(store, subject=f"{place}.{at}", data=piece))
    index = {"serial": serial, "pieces": len(pieces), "digest": _digest(data), "rank": rank}
    replaced = indexes[1].number if len(indexes) > 1 else 0
    link.call(partial(replace, subject=f"{place}.index", data=json.dumps(index).encode(), number=replaced))


def get(link: Link, name: str) -> bytes | None:
    """The latest that is whole, if there is one."""
    for index in _indexes(link, name):
        place = _place(name, index.serial)
        data = b"".join(_read(link, f"{place}.{at}").data or b"" for at in range(index.pieces))
        if _digest(data) == index.digest:
            return data
    return None


def rank_of(link: Link, name: str) -> Rank:
    """Empty if nothing with a rank is saved under the name."""
    indexes = _indexes(link, name)
    return indexes[0].rank if indexes else ()


def put_checkpoint(link: Link, name: str, snapshot: checkpoint.Snapshot, rank: Rank) -> None:
    buffer = io.BytesIO()
    checkpoint.pack(buffer, snapshot)
    put(link, name, buffer.getvalue(), rank)


def _digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


def _place(name: str, serial: int) -> str:
    return f"exfilwatch.saved.{name}.{serial % 2}"


def _indexes(link: Link, name: str) -> list[_Index]:
    """The latest first."""
    found = []
    for serial in (0, 1):
        message = _read(link, f"{_place(name, serial)}.index")
        if message.data:
            fields = json.loads(message.data)
            rank = tuple(fields.get("rank", ()))  # release 0.1.0 gave none
            found.append(_Index(fields["serial"], fields["pieces"], fields["digest"], rank, message.seq or 0))
    return sorted(found, reverse=True)


def _read(link: Link, subject: str) -> RawStreamMsg:
    """With no data if the subject has no message."""

    async def last_message(jetstream: JetStreamContext) -> RawStreamMsg:
        try:
            return await jetstream.get_last_msg(streams.SAVED, subject)
        except NotFoundError as error:
            if error.err_code != _NO_MESSAGE:
                raise
            return RawStreamMsg()

    return link.jetstream(last_message)
