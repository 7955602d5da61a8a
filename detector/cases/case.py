"""A case as analysts and other programs see it, and the notices that it gives."""

from dataclasses import asdict, dataclass, field, replace
from datetime import UTC, datetime
from enum import StrEnum
from typing import Any, NamedTuple

from exfilwatch.detector.thresholds import THRESHOLDS

SEVERITIES = ("low", "medium", "high", "critical")
_TIMES = ("opened", "first", "last")


class Origin(StrEnum):
    """What opened a case."""

    SCORES = "scores"
    RESCORED = "rescored"
    LABEL = "label"
    NOT_DNS = "not-dns"
    RANDOM_DOMAINS = "random-domains"
    SAME_TOKEN = "same-token"
    FLOOD = "flood"
    INDICATOR = "indicator"

    @property
    def has_tunnel(self) -> bool:
        """Whether the case's names belong together, so that they may hold a payload."""
        return self not in (Origin.NOT_DNS, Origin.RANDOM_DOMAINS, Origin.FLOOD)

    @property
    def reasons(self) -> list[str]:
        """What a case says of its origin, before the forest's reasons."""
        return [_REASONS[self]] if self in _REASONS else []

    @classmethod
    def from_stored(cls, text: str) -> "Origin":
        """A checkpoint of release 0.1.0 holds the reason, or nothing, in place of the value."""
        if text in _FIRST_ORIGINS:
            return _FIRST_ORIGINS[text]
        return cls(text)


_FIRST_ORIGINS = {
    "": Origin.SCORES,
    "found when a new model scored earlier queries again": Origin.RESCORED,
    "an analyst labelled it exfil": Origin.LABEL,
    "sustained traffic to port 53 that is not DNS": Origin.NOT_DNS,
    "a run of new, random domains: data for the server asked, or malware in search of its server": (
        Origin.RANDOM_DOMAINS
    ),
}


_REASONS = {
    Origin.SAME_TOKEN: "the client sends the same odd name to many domains, as an implant sends its id",
    Origin.FLOOD: "a flood: too many channels tipped at once for a case each, which may be a decoy",
    Origin.INDICATOR: "the zone is on the list of indicators",
    Origin.RESCORED: "found when a new model scored earlier queries again",
    Origin.LABEL: "an analyst labelled it exfil",
    Origin.NOT_DNS: "sustained data to port 53 that is not DNS, or lies outside the question",
    Origin.RANDOM_DOMAINS: (
        "a run of new, random domains: data for the server asked, or malware in search of its server"
    ),
}


class CaseEvent(StrEnum):
    """What can happen to a case. The store and the outputs carry these values, so they never change."""

    OPENED = "opened"
    GAINED_CLIENT = "gained a client"
    GAINED_VISITOR = "gained a visitor"
    GAINED_DOMAIN = "gained a domain"
    GREW = "grew tenfold"
    SEVERITY_ROSE = "rose in severity"
    WENT_ON_AFTER_BLOCK = "went on after a block"
    MERGED = "merged"
    CLOSED = "closed"
    REOPENED = "reopened"
    RETIRED = "retired"  # closed, and put out of the pipeline's memory by a newer case
    NARROWED = "lost a channel"  # the exfil label that had put the channel there was taken back
    RETRACTED = "retracted"  # so were all the labels that had made the case
    BLOCKED = "blocked"
    UNBLOCKED = "unblocked"
    BLOCK_EXPIRED = "block expired"


@dataclass(frozen=True)
class Case:
    id: str
    state: str  # open, closed (quiet for a week), merged or retracted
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
    origin: Origin = Origin.SCORES
    responses: dict[str, int] = field(
        default_factory=dict
    )  # queries by response code; empty if none is shown
    received: int = 0  # bytes in their answers
    process: str | None = None  # the program that asked last, where the source names it
    # The pipeline leaves the rest empty; see `appliance.incident`.
    zones: list[str] = field(default_factory=list)  # the narrowest that cover its names
    payloads: list[dict[str, Any]] = field(default_factory=list)  # kind and size, and never content
    fellows: list[str] = field(default_factory=list)  # clients that are in it for asking under its zones
    visitors: list[str] = field(default_factory=list)  # other hosts that asked there, for ordinary names

    def to_dict(self) -> dict[str, Any]:
        """As `--json` prints it."""
        return asdict(self) | {name: iso_time(getattr(self, name)) for name in _TIMES}

    @classmethod
    def from_stored(cls, fields: dict[str, Any]) -> "Case":
        """The reverse of `vars`, after a round trip through JSON."""
        return replace(cls(**fields), origin=Origin(fields["origin"]))

    @classmethod
    def from_dict(cls, fields: dict[str, Any]) -> "Case":
        times: dict[str, Any] = {name: datetime.fromisoformat(fields[name]).timestamp() for name in _TIMES}
        return cls.from_stored(fields | times)


class Notice(NamedTuple):
    kind: CaseEvent
    ts: float
    case: Case  # as it was then


def iso_time(ts: float) -> str:
    return datetime.fromtimestamp(ts, UTC).isoformat(timespec="microseconds")


def severity(score: float, sent: float) -> str:
    """One step up for confidence, one for a key's worth of bytes, and one for a document's."""
    steps = (
        score >= THRESHOLDS.confident_score,
        sent >= THRESHOLDS.key_bytes,
        sent >= THRESHOLDS.document_bytes,
    )
    return SEVERITIES[sum(steps)]
