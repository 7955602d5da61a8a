"""The loop over five seeds: from a model of loud tunnels, and from full ones. docs/loop.md has the method."""

import argparse
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import loop_trials as trials
from joblib import Parallel, delayed
from loop_trials import CAUGHT, Figures
from measuring import Report


class Target(NamedTuple):
    figure: str
    text: str
    holds: Callable[[Any], bool]  # of one seed's value; a seed that has none, since it never learned, fails


def at_most(figure: str, limit: float) -> Target:
    return Target(figure, f"at most {limit:g}", lambda value: value <= limit)


def at_least(figure: str, limit: float) -> Target:
    return Target(figure, f"at least {limit:g}", lambda value: value >= limit)


NO_WORSE = at_most("worse_models", 0)
MISSED = at_most("recall_static", 0.5)
STAYS = at_most("days_under_target", 0)
QUIET = (at_most("false_alarms", 1), at_most("false_positive_rate", 1e-4))
RECOVERS = (*QUIET, MISSED, at_most("recovered_day", 43), STAYS, NO_WORSE)
BY_REVIEWS = (*RECOVERS, at_most("first_alarm_day", 42), at_most("labels", 30))
LEARNED = (
    at_most("recall_static", CAUGHT),  # or there is nothing to learn
    at_most("recovered_day", 12),
    at_most("labels_of_new_traffic", 10),
    at_least("recall_retrained", CAUGHT),
    NO_WORSE,
)

TRIALS: dict[str, tuple[Callable[[int], Figures], tuple[Target, ...]]] = {
    "published": (
        trials.as_published,
        (at_least("recall_before", 0.95), MISSED, at_most("confirmed_day", 41), at_most("recovered_day", 43)),
    ),
    "density": (
        trials.density,
        (*RECOVERS, at_most("first_density_alarm_day", 42), at_most("place_in_margin", 3)),
    ),
    "0.1%": (partial(trials.plain, share=0.001, days=50), BY_REVIEWS),
    "0.02%": (partial(trials.plain, share=0.0002, days=50), BY_REVIEWS),
    "mistakes": (
        partial(trials.plain, share=0.01, days=46, error_rate=0.1),
        (at_most("recovered_day", 45), NO_WORSE),
    ),
    "families": (
        trials.three_families,
        (MISSED, at_most("recovered_day", 10), at_least("recall_retrained", 0.95), NO_WORSE),
    ),
    "denial": (
        partial(trials.plain, share=0.001, days=12, drift_day=6, calls_tunnels_benign=True),
        (NO_WORSE,),
    ),
    "harmless": (trials.harmless, (at_most("false_alarms", 1), NO_WORSE)),
    "control": (trials.control, (at_most("false_alarms", 1),)),
    **{family: (partial(trials.left_out, family=family), LEARNED) for family in trials.MISSED_BY_SHIPPED},
}
LEFT_OUT = "left-out"  # each real family, and then a trial of each that is missed


def measure(report: Report, name: str, arguments: argparse.Namespace) -> None:
    trial, targets = TRIALS.get(name) or (partial(trials.left_out, family=name), LEARNED)
    by_seed = Parallel(arguments.jobs)(delayed(trial)(seed) for seed in arguments.seeds)
    by_figure = {target.figure: target for target in targets}
    for figure in by_seed[0]:
        values = [figures[figure] for figures in by_seed]
        text = ", ".join(f"{value:.3g}" if isinstance(value, float) else str(value) for value in values)
        if target := by_figure.get(figure):
            is_met = all(value is not None and target.holds(value) for value in values)
            report.check(f"{name}: {figure}", text, target.text, is_met)
        else:
            report.note(f"{name}: {figure}", text)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    known = ", ".join([*TRIALS, LEFT_OUT]).replace("%", "%%")
    parser.add_argument("trials", nargs="*", help=f"a real family, or by default all of: {known}")
    parser.add_argument("--seeds", type=int, nargs="+", default=range(5))
    parser.add_argument("--jobs", type=int, default=-1, help="processes; by default one for each core")
    arguments = parser.parse_args()
    report = Report("The loop, seed by seed")
    for name in arguments.trials or [*TRIALS, LEFT_OUT]:
        if name != LEFT_OUT:
            measure(report, name, arguments)
            continue
        families = trials.real_families()
        recalls = Parallel(arguments.jobs)(map(delayed(trials.recall_when_left_out), families))
        for family, recall in zip(families, recalls, strict=True):
            report.note(f"{family}: recall when left out", f"{recall:.2f}")
            if recall < CAUGHT:
                measure(report, family, arguments)
    report.finish()


if __name__ == "__main__":
    main()
