"""What happened in a run of the study, day by day and in sum."""

from dataclasses import dataclass, field
from statistics import fmean
from typing import Any, NamedTuple

from exfilwatch.trainer.loop.events import LoopEvent

RECOVERED = 0.95  # recall


class DayResult(NamedTuple):
    day: int
    recall: float  # with retraining
    recall_static: float
    benign: int  # queries
    benign_flagged: int
    false_cases: int
    labels: int


class Density(NamedTuple):
    day: float  # 1.0 is the first midnight
    density: float
    low: float | None
    high: float | None


class Happening(NamedTuple):
    day: float
    kind: LoopEvent  # as `store.Event`
    message: str


@dataclass
class Run:
    design: str
    attack_share: float
    drift_day: int
    days: list[DayResult] = field(default_factory=list)
    densities: list[Density] = field(default_factory=list)
    events: list[Happening] = field(default_factory=list)
    label_times: list[tuple[float, int]] = field(default_factory=list)  # day, and how many were given then
    drift_began: float | None = None  # the time of the first obfuscated query, as a day

    @property
    def alarms(self) -> list[float]:
        """When drift was suspected, or was confirmed with no alarm before it."""
        days, is_open = [], False
        for event in self.events:
            if event.kind == LoopEvent.ALARM or (event.kind == LoopEvent.DRIFT_CONFIRMED and not is_open):
                days.append(event.day)
            is_open = event.kind == LoopEvent.ALARM
        return days

    @property
    def swaps(self) -> list[float]:
        return [event.day for event in self.events if event.kind == LoopEvent.MODEL_SWAPPED]

    def summary(self, recovered: float = RECOVERED) -> dict[str, Any]:
        began = self.drift_began or float("inf")
        before = [day for day in self.days if day.day < self.drift_day]
        after = [day for day in self.days if day.day >= self.drift_day]
        back = next((day.day for day in after if day.recall >= recovered), None)
        since = [day for day in after if back is None or day.day >= back]
        found = [
            event.day for event in self.events if event.kind in (LoopEvent.ALARM, LoopEvent.DRIFT_CONFIRMED)
        ]
        confirmed = [event.day for event in self.events if event.kind == LoopEvent.DRIFT_CONFIRMED]
        by_density = [event.day for event in self.events if event.kind == LoopEvent.ALARM]
        return {
            "attack_share": self.attack_share,
            "false_alarms": sum(day < began for day in self.alarms),
            "false_density_alarms": sum(day < began for day in by_density),
            "first_alarm_day": _first_day(found, began),  # by either of the next two
            "first_density_alarm_day": _first_day(by_density, began),
            "confirmed_day": _first_day(confirmed, began),
            "recovered_day": back,
            "recall_before": _mean([day.recall for day in before]),
            "recall_static": _mean([day.recall_static for day in after]),
            "recall_retrained": _mean([day.recall for day in since]),
            "days_under_target": sum(day.recall < recovered for day in since),
            "false_positive_rate": sum(day.benign_flagged for day in self.days)
            / max(sum(day.benign for day in self.days), 1),
            "false_cases": sum(day.false_cases for day in self.days),
            "labels": sum(
                count for day, count in self.label_times if began <= day < (back or float("inf")) + 1
            ),
            "swaps": len(self.swaps),
        }

    def to_dict(self) -> dict[str, Any]:
        series = {name: [row._asdict() for row in getattr(self, name)] for name in ("days", "events")}
        return self.summary() | series


@dataclass(frozen=True)
class Study:
    ours: Run
    published: Run | None
    seed: int
    is_simulated: bool  # all of its traffic
    daily_reviews: int
    wrong_labels: float  # their share

    def to_dict(self) -> dict[str, Any]:
        published = self.published and self.published.summary()
        return self.ours.to_dict() | {
            "seed": self.seed,
            "simulated": self.is_simulated,
            "daily_reviews": self.daily_reviews,
            "wrong_labels": self.wrong_labels,
            "published": published,
        }


def _first_day(times: list[float], began: float) -> int | None:
    return next((int(day) for day in times if day >= began), None)


def _mean(values: list[float]) -> float | None:
    return fmean(values) if values else None
