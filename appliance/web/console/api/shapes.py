"""What the API's bodies have in common."""

from datetime import UTC, datetime
from typing import Annotated, Any

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, StringConstraints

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


class Item(Shown):
    """A case or a review."""

    id: str
    kind: str
    severity: str | None
    state: str | None
    verdict: str | None
    domains: list[str]
    clients: list[str]
    reasons: list[str]
    samples: list[str]
    score: float
    queries: int
    names: int
    bytes: int
    first: Time
    last: Time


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
