"""Checkpoints and the model, in JetStream. Each name has two places, which are written in turn, so a
write that is cut short leaves the one before."""

import base64
import hashlib
import io
import json
from functools import partial
from typing import Any

from exfilwatch.appliance.fleet.transport import streams, wire
from exfilwatch.appliance.fleet.transport.link import Link, LinkError, store
from exfilwatch.appliance.service import checkpoint


def put(link: Link, name: str, data: bytes) -> None:
    serial = max((index["serial"] for index in _indexes(link, name)), default=0) + 1
    place, pieces = _place(name, serial), wire.pieces(data)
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
    try:
        return base64.b64decode(
            link.api(f"STREAM.MSG.GET.{streams.SAVED}", last_by_subj=subject)["message"]["data"]
        )
    except LinkError as error:
        if error.code != streams.NO_MESSAGE:
            raise
        return b""


def put_checkpoint(link: Link, name: str, snapshot: checkpoint.Snapshot) -> None:
    checkpoint.pack(buffer := io.BytesIO(), snapshot)
    put(link, name, buffer.getvalue())
