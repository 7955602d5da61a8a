"""What the API's bodies have in common."""

from datetime import UTC, datetime
from typing import Annotated, Any, get_type_hints

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, StringConstraints, create_model

from exfilwatch.appliance.store import queue
from exfilwatch.appliance.store.labels import LONGEST_COMMENT

# PostgreSQL stores no zero byte.
Word = Annotated[str, StringConstraints(max_length=1100, pattern=r"^[^\x00]*$")]
Text = Annotated[str, StringConstraints(max_length=LONGEST_COMMENT, pattern=r"^[^\x00]*$")]


def _from_epoch(value: Any) -> Any:
    return datetime.fromtimestamp(value, UTC) if isinstance(value, int | float) else value


Time = Annotated[datetime, BeforeValidator(_from_epoch)]
TypedTime = Annotated[
    datetime, AfterValidator(lambda time: time if time.tzinfo else time.replace(tzinfo=UTC))
]


class Given(BaseModel):
    model_config = ConfigDict(extra="forbid")


class Shown(BaseModel):
    """Filled from the store's records, by the names of their fields."""

    model_config = ConfigDict(from_attributes=True)


class Done(Shown):
    message: str


def shape_of(record: type, *times: str) -> Any:
    """A `Shown` with every field of one of the store's records. The `times` are given in ISO 8601."""
    types = get_type_hints(record) | dict.fromkeys(times, Time)
    fields: dict[str, Any] = {name: (kind, ...) for name, kind in types.items()}
    return create_model(record.__name__, __base__=Shown, __doc__=record.__doc__, **fields)


class Item(shape_of(queue.Item, "first", "last")):  # type: ignore[misc]  # mypy can't follow a computed base
    """A case or a review."""


class Label(Shown):
    id: int
    subject: str
    verdict: str
    who: str
    ts: Time
    clients: list[str]
    zone: str
    comment: str
    replaces: int | None
    restores: int | None
