"""What the loop remembers that labels can't tell: what it has watched, asked, tried and told."""

from dataclasses import asdict, dataclass, field
from typing import Any

from exfilwatch.detector.drift.margin_monitor import Monitor


@dataclass
class Alarm:
    after: int  # the last label before it
    ts: float = 0
    reviews: list[str] = field(default_factory=list)  # whose answers judge it
    looked: float = 0  # when the margin was last searched for those


@dataclass
class Dismissal:
    """Kept for a day, in case a label that dismissed the alarm is taken back."""

    alarm: Alarm
    monitor: dict[str, Any]  # before it took that density as normal
    ts: float


@dataclass
class State:
    # Watching.
    monitor: Monitor = field(default_factory=Monitor)
    step: int | None = None  # the hour of the last reading
    is_recalibrated: bool = False  # since that reading
    alarm: Alarm | None = None
    dismissal: Dismissal | None = None

    # Asking.
    review_day: int | None = None
    reviewed: float = 0  # when the queue last had room for half a day's reviews
    caused: dict[str, list[str]] = field(default_factory=dict)  # reviews, by what they were asked for

    # Labels.
    seen: int = 0  # the last one acted on
    drift: str = ""  # the need for a better model that was last told, if there is one
    run_from: int = 0  # the last label before those in which a run of false cases counts
    let_stand: list[int] = field(default_factory=list)  # taken back, but the current model keeps them

    # Retraining.
    requested: str = ""  # who asked for it, if anyone has
    tried: int = 0  # the last label that an attempt had
    corrections: int = 0  # how many of the labels up to that one were superseded then
    attempts: int = 0  # that failed the gate since the last miss or correction
    failures: int = 0  # attempts in a row that ended with no model
    failure: str = ""  # why the last of those did

    # Models.
    suspended: int | None = None  # the version that labels have rolled back, and may bring back
    pardoned: int | None = None  # the version that a person chose, whatever labels said against it
    shipped: str = ""  # the mark of the shipped model that was last considered

    def to_dict(self) -> dict[str, Any]:
        return asdict(self)

    @classmethod
    def from_dict(cls, stored: dict[str, Any]) -> "State":
        fields = _from_first_release(stored) if "run" in stored else dict(stored)
        fields["monitor"] = Monitor.from_dict(fields["monitor"])
        if fields["alarm"]:
            fields["alarm"] = Alarm(**fields["alarm"])
        if dismissal := fields.get("dismissal"):
            fields["dismissal"] = Dismissal(
                Alarm(**dismissal["alarm"]), dismissal["monitor"], dismissal["ts"]
            )
        return cls(**fields)


def _from_first_release(stored: dict[str, Any]) -> dict[str, Any]:
    """Release 0.1.0 kept conclusions, which labels now give: a `run` of cases, and the cause of a drift."""
    fields = {name: value for name, value in stored.items() if name != "run"}
    if stored["alarm"] is not None:
        fields["alarm"] = {"after": stored["alarm"]}
    who, asked, _ = stored["drift"].partition(" asked for retraining")
    if asked:
        fields["requested"] = who
        fields["drift"] = ""
    is_false_run = stored["drift"].endswith("cases were benign")
    fields["run_from"] = stored["tried"] if is_false_run else stored["seen"] - len(stored["run"])
    return fields
