"""Checkpoints and the model, in JetStream. Each name has two places, which are written in turn, so a
write that is cut short leaves the one before.

This is not NATS's own object store, which can't read what release 0.1.0 saved here.
"""

import hashlib
import io
import json
from functools import partial
from typing import Any

from nats.js import JetStreamContext
from nats.js.errors import NotFoundError

from exfilwatch.appliance.fleet.transport import streams, wire
from exfilwatch.appliance.fleet.transport.link import Link, store
from exfilwatch.appliance.service import checkpoint

_NO_MESSAGE = 10037  # JetStream's code; a missing stream has another


def put(link: Link, name: str, data: bytes) -> None:
    serial = max((index["serial"] for index in _indexes(link, name)), default=0) + 1
    place = _place(name, serial)
    pieces = wire.pieces(data)
    for at, piece in enumerate(pieces):
        link.call(partial(store, subject=f"{place}.{at}", data=piece))
    index = {"serial": serial, "pieces": len(pieces), "digest": hashlib.sha256(data).hexdigest()}
    link.call(partial(store, subject=f"{place}.index", data=json.dumps(index).encode()))


def get(link: Link, name: str) -> bytes | None:
    """The latest that is whole, if there is one."""
    for index in sorted(_indexes(link, name), key=lambda index: -index["serial"]):
        place = _place(name, index["serial"])
        data = b"".join(_read(link, f"{place}.{at}") for at in range(index["pieces"]))
        if hashlib.sha256(data).hexdigest() == index["digest"]:
            return data
    return None


def _place(name: str, serial: int) -> str:
    return f"exfilwatch.saved.{name}.{serial % 2}"


def _indexes(link: Link, name: str) -> list[Any]:
    return [json.loads(data) for serial in (0, 1) if (data := _read(link, f"{_place(name, serial)}.index"))]


def _read(link: Link, subject: str) -> bytes:
    """Empty if the subject has no message."""

    async def last_message(jetstream: JetStreamContext) -> bytes:
        try:
            message = await jetstream.get_last_msg(streams.SAVED, subject)
        except NotFoundError as error:
            if error.err_code != _NO_MESSAGE:
                raise
            return b""
        return message.data or b""

    return link.jetstream(last_message)


def put_checkpoint(link: Link, name: str, snapshot: checkpoint.Snapshot) -> None:
    buffer = io.BytesIO()
    checkpoint.pack(buffer, snapshot)
    put(link, name, buffer.getvalue())
