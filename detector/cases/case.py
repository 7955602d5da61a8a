"""A case as analysts and other programs see it, and the notices that it gives."""

from dataclasses import asdict, dataclass
from datetime import UTC, datetime
from typing import Any, NamedTuple

SEVERITIES = ("low", "medium", "high", "critical")
_TIMES = ("opened", "first", "last")


@dataclass(frozen=True)
class Case:
    id: str
    state: str  # open, closed (quiet for a week, or put out by newer cases) or merged
    severity: str
    domains: list[str]
    clients: list[str]
    servers: list[str]
    opened: float  # the time of the query that tipped it
    first: float
    last: float
    score: float  # the mean of its flagged queries
    queries: int
    names: int
    channels: int
    bytes: int
    samples: list[str]
    reasons: list[str]
    merged_into: str | None = None

    def to_dict(self) -> dict[str, Any]:
        return asdict(self) | {name: iso_time(getattr(self, name)) for name in _TIMES}

    @classmethod
    def from_dict(cls, fields: dict[str, Any]) -> "Case":
        times: dict[str, Any] = {name: datetime.fromisoformat(fields[name]).timestamp() for name in _TIMES}
        return cls(**(fields | times))


class Notice(NamedTuple):
    """`kind` is opened, gained a client, grew tenfold, went on after a block, merged, closed, reopened
    or retired (put out of the pipeline's memory by newer cases)."""

    kind: str
    ts: float
    case: Case  # as it was then


def iso_time(ts: float) -> str:
    return datetime.fromtimestamp(ts, UTC).isoformat(timespec="microseconds")


def severity(score: float, sent: float) -> str:
    """One step up for confidence, one for a key's worth of bytes, and one for a document's."""
    return SEVERITIES[(score >= 0.75) + (sent >= 1000) + (sent >= 100_000)]
