"""What people ask of the service. It answers within a second, or when it next starts."""

import time
from typing import NamedTuple

from sqlalchemy import Connection, select

from exfilwatch.appliance.store import audit, keyvalue, models
from exfilwatch.appliance.store.schema import requests
from exfilwatch.detector.model.file import Model
from exfilwatch.sensor.errors import InputError

LOOP_STATE = "loop"  # its name in `keyvalue`

RETRAIN = "retrain"
CANCEL = "cancel retraining"
ROLL_BACK = "roll back"
IMPORT = "import"


class Request(NamedTuple):
    id: int
    kind: str
    number: int | None  # the version to roll back to
    who: str
    ts: float
    answer: str | None  # None until the service has dealt with it
    refused: bool


def retrain(connection: Connection, who: str) -> int:
    audit.add(connection, who, "retraining requested", "")
    return _add(connection, RETRAIN, None, who)


def is_retraining_requested(connection: Connection) -> bool:
    """Whether the loop holds a person's request that no attempt has met yet."""
    return bool((keyvalue.get(connection, LOOP_STATE) or {}).get("requested"))


def cancel(connection: Connection, who: str) -> int:
    """Take back a request for retraining that waits for labels."""
    audit.add(connection, who, "retraining cancelled", "")
    return _add(connection, CANCEL, None, who)


def import_model(connection: Connection, who: str, model: Model) -> int:
    """It is answered when the gate has judged the model."""
    audit.add(connection, who, "model import requested", f"checksum {model.checksum}")
    return _add(connection, IMPORT, None, who, model.to_bytes())


def model_of(connection: Connection, request_id: int) -> Model:
    data = connection.execute(select(requests.c.model).where(requests.c.id == request_id)).scalar_one()
    return Model.from_bytes(data, "the imported model")


def roll_back(connection: Connection, who: str, number: int | None = None) -> int:
    """By default to the current version's parent, which is fixed now so that asking twice goes back once."""
    current = models.current(connection)
    number = current.parent if number is None else number
    if number is None:
        raise InputError(f"version {current.number} is the first model, so there is none to roll back to")
    if number == current.number:
        raise InputError(f"version {number} is the current model")
    if number not in (version.number for version in models.versions(connection) if not version.objections):
        raise InputError(f"there is no version {number} that passed the gate")
    return _add(connection, ROLL_BACK, number, who)


def get(connection: Connection, request_id: int) -> Request:
    return Request(
        *connection.execute(select(*requests.c[Request._fields]).where(requests.c.id == request_id)).one()
    )


def pending(connection: Connection) -> list[Request]:
    query = select(*requests.c[Request._fields]).where(requests.c.answer.is_(None)).order_by(requests.c.id)
    return [Request(*row) for row in connection.execute(query)]


def answer(connection: Connection, request_id: int, text: str, refused: bool = False) -> None:
    connection.execute(
        requests.update().where(requests.c.id == request_id).values(answer=text, refused=refused, model=None)
    )


def _add(connection: Connection, kind: str, number: int | None, who: str, model: bytes | None = None) -> int:
    row = {"kind": kind, "number": number, "who": who, "ts": time.time(), "refused": False, "model": model}
    return int(connection.execute(requests.insert().returning(requests.c.id), row).scalar_one())
