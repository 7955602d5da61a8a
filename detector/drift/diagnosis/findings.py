"""From measures to the kind of drift, in words. docs/drift-reports.md gives these rules as a table."""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from scipy import stats

from exfilwatch.detector.drift.diagnosis import movers
from exfilwatch.detector.drift.diagnosis.broken_input import data_quality, reference_fault
from exfilwatch.detector.drift.diagnosis.meanings import MEANINGS
from exfilwatch.detector.drift.diagnosis.result import TITLES, Finding, Label, Mover, Shift, Traffic
from exfilwatch.detector.drift.diagnosis.thresholds import THRESHOLDS
from exfilwatch.detector.formatting import figure, percent
from exfilwatch.detector.thresholds import FLAGGED
from exfilwatch.sensor.features.registry import HISTORY_FEATURES


class Measured(NamedTuple):
    """All that the findings rest on."""

    reference: Traffic
    current: Traffic
    score: float
    benign_features: list[Shift]  # without the queries that label drift accounts for
    domains: list[Mover]
    earlier_labels: Sequence[Label]
    labels: Sequence[Label]


def findings(measured: Measured) -> list[Finding]:
    """The deciding finding comes first. A broken input explains anything, so it stands alone."""
    broken = list(data_quality(measured.reference, measured.current))
    if broken:
        return broken
    label = list(_label(measured))
    concept = list(_concept(measured, is_exfil=True))
    if reference_fault(measured.reference, measured.current):
        return concept + label  # the fault's repair moves the features, and is no drift
    covariate = list(_features_moved(measured))
    # If the features moved, false flags are what that does to a model, and say nothing new about meaning.
    if not concept and not covariate:
        concept = list(_concept(measured, is_exfil=False))
    if not covariate and not label:
        covariate = list(_part_moved(measured))
    return concept + covariate + label


def sentence(found: list[Finding], measured: Measured) -> str:
    """The conclusion: the deciding finding and its advice, or why there is none."""
    fault = reference_fault(measured.reference, measured.current)
    if not found:
        why = f"{fault}. Compare with a sound one" if fault else _why_none(measured)
        return f"No finding: {why}."
    deciding = found[0]
    caveat = f" Note that {fault}." if fault and deciding.kind != "data quality" else ""
    return f"{TITLES[deciding.kind]}: {deciding.evidence}. {deciding.advice}{caveat}"


def _why_none(measured: Measured) -> str:
    fewest = min(measured.reference.channels, measured.current.channels)
    if fewest < THRESHOLDS.fewest_channels:
        return f"one window has too few channels ({fewest}) to tell drift from chance. Compare longer ones"
    if measured.score < THRESHOLDS.drift_score:
        return "the windows differ no more than ordinary days do"
    if _like_history(measured):
        return "the windows can be told apart, but no feature of benign traffic moved far enough to act on"
    return (
        "the names are alike. Timing and history differ, but can't be judged, since one window has far "
        "more traffic behind it"
    )


def _concept(measured: Measured, is_exfil: bool) -> Iterator[Finding]:
    """A rise in the model's errors on channels labelled exfil, or on those labelled benign.

    A change in the share of exfiltration alone would leave both rates of error as they were.
    """
    old_errors, old_total = _errors(measured.earlier_labels, is_exfil)
    errors, total = _errors(measured.labels, is_exfil)
    if errors < THRESHOLDS.fewest_errors:
        return
    if old_total >= THRESHOLDS.fewest_errors:
        usual = old_errors / old_total
        earlier = f"against {old_errors:,} of {old_total:,} before"
        table = [[errors, total - errors], [old_errors, old_total - old_errors]]
        p_value = stats.fisher_exact(table, alternative="greater").pvalue
    else:
        usual = THRESHOLDS.usual_miss_share if is_exfil else THRESHOLDS.usual_false_flag_share
        earlier = "with too few earlier labels to compare"
        p_value = stats.binomtest(errors, total, usual, alternative="greater").pvalue
    least_rise = THRESHOLDS.miss_rise if is_exfil else THRESHOLDS.false_flag_rise
    if p_value < THRESHOLDS.significance and errors / total - usual >= least_rise:
        verb = "missed" if is_exfil else "flagged"
        label = "exfil" if is_exfil else "benign"
        where = _where(measured, movers.MISSED if is_exfil else movers.SUSPICIOUS)
        evidence = f"the model {verb} {errors:,} of {total:,} channels labelled {label}{where}, {earlier}"
        advice = "The same features now mean another label: label more such channels, and retrain."
        yield Finding("concept", evidence, advice, wants_labels=True)


def _errors(labels: Sequence[Label], is_exfil: bool) -> tuple[int, int]:
    """How many channels with this label the model got wrong, and how many there are."""
    wrong = [(score >= FLAGGED) != is_exfil for _, score, truth in labels if truth == is_exfil]
    return int(sum(wrong)), len(wrong)


def _features_moved(measured: Measured) -> Iterator[Finding]:
    moved = [shift for shift in measured.benign_features if _feature_moved(shift, measured)]
    numeric = [shift for shift in moved if shift.medians]
    type_effect = max((shift.effect for shift in moved if not shift.medians), default=0)
    if numeric and measured.score >= THRESHOLDS.drift_score:
        where = _where(measured, movers.UNLIKE)
        yield _unexplained(f"{_largest_move(numeric)}, and the drift score is {measured.score:.2f}{where}")
    elif type_effect >= THRESHOLDS.query_type_effect:
        evidence = f"the mix of query types moved (Cramér's V {type_effect:.2f})"
        advice = "No feature of the model moved with it, so the model needs no labels."
        yield Finding("covariate", evidence, advice, wants_labels=False)


def _feature_moved(shift: Shift, measured: Measured) -> bool:
    """Whether a feature moved far enough to act on, and not by chance."""
    if shift.name not in HISTORY_FEATURES:
        least_effect = THRESHOLDS.feature_effect
    elif _like_history(measured):
        least_effect = THRESHOLDS.history_effect
    else:
        return False
    queries = min(measured.reference.queries, measured.current.queries)
    is_separated = (
        measured.score >= THRESHOLDS.separation
        and shift.effect >= THRESHOLDS.separation
        and queries >= THRESHOLDS.separation_queries
    )
    return shift.effect >= least_effect and (shift.p_value < THRESHOLDS.significance or is_separated)


def _largest_move(moved: list[Shift]) -> str:
    largest = moved[0]
    others = f", the most of {len(moved)} features" if len(moved) > 1 else ""
    detail = f"{MEANINGS[largest.name]}: {how_moved(largest)}, KS {largest.effect:.2f}"
    return f"the feature {largest.name} moved ({detail}){others}"


def how_moved(shift: Shift) -> str:
    """By its medians; or, where those read the same, by the part of its range that changed most."""
    before, after = map(figure, shift.medians)
    if before != after:
        return f"median {before} to {after}"
    old = np.cumsum(shift.reference)
    new = np.cumsum(shift.current)
    at = int(np.abs(new - old).argmax())
    top = shift.bins[at].removeprefix("≤")
    was, now = (percent(round(abs(1 - shares[at]), 6)) for shares in (old, new))
    return f"above {top} in {now} of channels, from {was}"


def _like_history(measured: Measured) -> bool:
    """Whether the windows have enough, or equally little, traffic behind them to compare their history."""
    windows = (measured.reference, measured.current)
    if all(window.history >= THRESHOLDS.settled_seconds * (window.rate or math.inf) for window in windows):
        return True
    depths = [window.history + window.queries / 2 for window in windows]
    return max(depths) <= THRESHOLDS.history_factor * min(depths)


def _part_moved(measured: Measured) -> Iterator[Finding]:
    """Changes in a few channels, which a sample by channel can't show."""
    before = measured.reference
    now = measured.current
    margin_moved = _moved(before.margin_share, now.margin_share, THRESHOLDS.margin_rise, before, now)
    if margin_moved and now.margin_share > before.margin_share:
        shares = f"from {percent(before.margin_share)} to {percent(now.margin_share)}"
        where = _where(measured, movers.SUSPICIOUS)
        yield _unexplained(f"the share of queries that the model is unsure of rose {shares}{where}")
    if before.channels < THRESHOLDS.fewest_channels:
        return
    for mover in measured.domains:
        least_share = max(THRESHOLDS.new_service_share, THRESHOLDS.new_service_factor * mover.reference)
        if mover.current >= least_share and len(mover.partners) >= THRESHOLDS.new_service_clients:
            shares = f"from {percent(mover.reference)} to {percent(mover.current)}"
            yield _unexplained(f"names under {mover.name or 'no domain'} went {shares} of queries")


def _unexplained(evidence: str) -> Finding:
    advice = "Only labels can tell a harmless change from concept drift: review some of these channels."
    return Finding("covariate", evidence, advice, wants_labels=True)


def _label(measured: Measured) -> Iterator[Finding]:
    """A change in the share of exfiltration: by labels if both windows have some, or else by flags."""
    before = measured.reference
    now = measured.current
    if before.exfil_share is not None and now.exfil_share is not None:
        if _moved(before.exfil_share, now.exfil_share, THRESHOLDS.labelled_change, before, now):
            evidence = _share_change(measured, "labelled exfil", before.exfil_share, now.exfil_share)
            if now.exfil_share > before.exfil_share:
                advice = "Work the cases; this alone needs no retraining."
            else:
                advice = "This needs no retraining."
            yield Finding("label", evidence, advice, wants_labels=False)
    elif flags_moved(before, now):
        evidence = _share_change(measured, "flagged", before.flagged_share, now.flagged_share)
        if now.flagged_share > before.flagged_share:
            advice = "Only labels can tell more exfiltration from a new benign service: review these cases."
        else:
            advice = (
                "Only labels can tell whether it stopped or now hides: review the hosts of earlier cases."
            )
        yield Finding("label", evidence, advice, wants_labels=True)


def _share_change(measured: Measured, what: str, old: float, new: float) -> str:
    shares = f"from {percent(old)} to {percent(new)}"
    if new > old:
        return f"the share of queries {what} rose {shares}{_where(measured, movers.SUSPICIOUS)}"
    return f"the share of queries {what} fell {shares}"


def flags_moved(before: Traffic, now: Traffic) -> bool:
    """Whether the share of flagged queries rose or fell enough to be label drift."""
    return _moved(before.flagged_share, now.flagged_share, THRESHOLDS.flagged_change, before, now)


def _moved(old: float, new: float, least_change: float, before: Traffic, now: Traffic) -> bool:
    low, high = sorted((old, new))
    queries = high * min(before.queries, now.queries)
    return (
        high >= THRESHOLDS.share_factor * low
        and high - low >= least_change
        and queries >= THRESHOLDS.fewest_queries
    )


def _where(measured: Measured, reason: str) -> str:
    """A pointer to the domains listed for this reason, such as " (see a.com from 10.0.0.1)"."""
    named = [mover for mover in measured.domains if mover.reason == reason and mover.name]
    if not named:
        return ""
    if reason == movers.SUSPICIOUS:  # every day has a few, which must not be blamed for a large change
        growth = {mover.name: mover.current - mover.reference for mover in named}
        most = max(growth.values())
        named = [mover for mover in named if growth[mover.name] >= min(THRESHOLDS.named_share * most, most)]
    named = named[: THRESHOLDS.named_domains]
    clients = list(dict.fromkeys(client for mover in named for client in mover.partners))
    source = f" from {' and '.join(clients)}" if 0 < len(clients) < THRESHOLDS.named_domains else ""
    return f" (see {', '.join(mover.name for mover in named)}{source})"
