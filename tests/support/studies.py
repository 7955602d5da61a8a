"""A result of the drift study, written by hand, for tests of its figure and page."""

from exfilwatch.trainer.loop.events import LoopEvent
from exfilwatch.trainer.study.result import DayResult, Density, Happening, Run, Study

DAYS = range(1, 7)


def made_up_study(drift_day=4, published=True, recovers=True, message="the model missed exfiltration"):
    """Ours finds the drift by a label on the next day; the published design alarms every day."""
    runs = [Run(design, share, drift_day) for design, share in (("ours", 0.001), ("as published", 0.2))]
    for run in runs:
        for day in DAYS:
            recall = day < drift_day or (recovers and day > drift_day)
            run.days.append(DayResult(day, float(recall), float(day < drift_day), 1000, 0, 0, 10))
            low, high = (None, None) if day == 1 else (0.0, 0.01)
            run.densities.append(Density(day, 0.0, low, high))
            run.label_times.append((day, 10))
        run.drift_began = drift_day + 0.2 if drift_day in DAYS else None
    ours, theirs = runs
    if ours.drift_began:
        ours.events.append(Happening(drift_day + 1.0, LoopEvent.DRIFT_CONFIRMED, message))
        ours.events.append(Happening(drift_day + 1.1, LoopEvent.MODEL_SWAPPED, "version 2 passed the gate"))
    theirs.events += [Happening(day + 0.1, LoopEvent.ALARM, "margin density left its band") for day in DAYS]
    return Study(ours, theirs if published else None, 0, is_simulated=True, daily_reviews=10, wrong_labels=0)
