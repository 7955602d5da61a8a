"""In words: what the loop waits for in each phase, and what would move it on."""

from exfilwatch.detector.drift.margin_monitor import WARM_UP
from exfilwatch.detector.formatting import counted
from exfilwatch.detector.thresholds import HOUR
from exfilwatch.trainer.loop import lineage
from exfilwatch.trainer.loop.context import Context
from exfilwatch.trainer.loop.needs import ATTEMPTS, Needs
from exfilwatch.trainer.loop.state import State


def of_drift(state: State, needs: Needs, input_is_broken: bool) -> str:
    why = needs.drift or f"{state.requested} asked for retraining"
    if needs.is_stopped:
        return f"{why}; {_of_stop(state, needs)}"
    if needs.wanted:
        step = f"{more(needs.wanted)} before retraining"
    elif input_is_broken and not state.requested:
        step = "retraining waits until the input is sound, or an admin asks for it"
    else:
        step = "retraining is about to start"
    return f"{why}; {step}{_of_doubts(needs)}"


def of_alarm(wanted: int) -> str:
    if wanted:
        return f"margin density left its band; {more(wanted)} to judge it, on the first reviews in the queue"
    return "margin density left its band; no review has been decided, so more are asked for each hour"


def of_warming_up(state: State) -> str:
    hours = (WARM_UP - state.monitor.watched) / HOUR
    return f"cases open already; drift is watched after {hours:.0f} more hours of traffic"


def of_watching(context: Context, input_is_sound: bool) -> str:
    if not input_is_sound:
        return "alarms wait while input is missing or broken"
    if context.state.is_recalibrated:
        return "the present margin density is the new normal, and its band is drawn again within the hour"
    return "margin density is inside its band"


def notes(context: Context, needs: Needs) -> str:
    """What goes on beside a calm phase."""
    version = context.store.current_version()
    probation = ""
    if lineage.is_on_probation(version, context.now) and context.state.pardoned != version.number:
        probation = (
            f"; version {version.number} passed only a weak test, and is rolled back if "
            f"{lineage.FALSE_CASES} of its new cases, and most of them, are labelled benign"
        )
    return probation + _of_doubts(needs)


def more(labels: int) -> str:
    return counted(labels, "more label")


def _of_stop(state: State, needs: Needs) -> str:
    if state.failures >= ATTEMPTS:
        failed = f"it failed {ATTEMPTS} times ({state.failure})"
        return f"retraining has stopped, since {failed}; Retrain now tries again"
    if needs.doubted:
        doubted = counted(len(needs.doubted), "label")
        return f"retraining has stopped until you check the {doubted} that it doubts, or label another miss"
    return (
        f"retraining has stopped, since {ATTEMPTS} models failed the gate; it starts again when you label "
        "another miss or correct a label, or with Retrain now"
    )


def _of_doubts(needs: Needs) -> str:
    return f"; please check {counted(len(needs.doubted), 'doubted label')}" if needs.doubted else ""
