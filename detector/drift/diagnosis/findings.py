"""From measures to the kind of drift, in words. docs/drift-reports.md gives these rules as a table."""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from scipy import stats

from exfilwatch.detector.drift.diagnosis import movers
from exfilwatch.detector.drift.diagnosis.meanings import MEANINGS
from exfilwatch.detector.drift.diagnosis.result import TITLES, Finding, Label, Mover, Shift, Traffic
from exfilwatch.detector.formatting import duration, figure, percent
from exfilwatch.detector.model.file import FLAGGED
from exfilwatch.sensor.features.registry import HISTORY_FEATURES

TELLING = 0.25  # a drift score that ordinary days stay under

_CHANCE = 0.01
_FACTOR = 3  # by which a share must grow or shrink
_FEWEST = 20  # queries or records that a share rests on
_FEWEST_CHANNELS = 30
_FAULTY, _CRIPPLED = 0.02, 0.2  # of records
_LOSSES = ("truncated", "dropped")  # never usual: these were queries, and went unscored
_SILENCED = 500  # queries that would have come at the mean rate
_SILENT, _SILENCE_FACTOR = 900, 5  # seconds, and times the reference's longest
# Shares of queries. Benign bursts move the last two.
_LABELLED_MOVED, _FLAGGED_MOVED, _MARGIN_MOVED = 0.001, 0.02, 0.03
_EFFECT, _HISTORY_EFFECT = 0.1, 0.3
_TYPES_EFFECT = 0.2  # a simulated weekend moves the mix of query types by about 0.12
_APART, _APART_QUERIES = 0.9, 100  # a score and an effect that need no more than one channel
_SETTLED, _DEEPER = 7 * 86_400, 2  # seconds, and times as many queries
_NEW_SERVICE, _SERVICE_GROWTH, _SERVICE_CLIENTS = 0.1, 10, 3  # of queries, times its old share, and at least
_MISSES_ROSE, _FALSE_FLAGS_ROSE = 0.3, 0.02  # shares of exfil channels, and of benign ones
_FEWEST_ERRORS = 3
_USUAL_ERRORS = {True: 0.1, False: 0.01}  # assumed if the reference has too few exfil, or benign, labels
_NAMED, _MINOR = 3, 0.1  # domains in a sentence, and the least part of the busiest one's queries

_FAULTS = {
    "undecodable": ("could not be decoded", "Check the source's format, and what else uses port 53"),
    "truncated": ("were cut short", "Raise the snap length, or check the mirror port"),
    "incomplete": ("lack a name, client or time", "Check the format of the log"),
    "dropped": ("were dropped", "Give the sensor more processor time or a larger buffer"),
    "mistimed": ("have a wrong or unreadable time", "Check the clocks of the sources"),
}
_NO_RETRAINING = "; do not retrain on this window."


class Measured(NamedTuple):
    reference: Traffic
    current: Traffic
    score: float
    benign_features: list[Shift]  # without the queries that label drift accounts for
    domains: list[Mover]
    earlier_labels: Sequence[Label]
    labels: Sequence[Label]


def findings(measured: Measured) -> list[Finding]:
    """The one that decides comes first. A broken input explains anything, so it stands alone."""
    if broken := list(_data_quality(measured.reference, measured.current)):
        return broken
    label = list(_label(measured))
    if _reference_fault(measured):  # its repair moves the features, and is no drift
        return [*_concept(measured, is_exfil=True), *label]
    covariate = list(_features_moved(measured))
    # If the features moved, false flags are what that does to a model, and say nothing new about meaning.
    concept = list(_concept(measured, is_exfil=True)) or (
        [] if covariate else list(_concept(measured, False))
    )
    return concept + covariate + label + ([] if covariate or label else list(_part_moved(measured)))


def sentence(found: list[Finding], measured: Measured) -> str:
    fault = _reference_fault(measured)
    if not found:
        return f"No finding: {f'{fault}. Compare with a sound one' if fault else _why_none(measured)}."
    caveat = f" Note that {fault}." if fault and found[0].kind != "data quality" else ""
    return f"{TITLES[found[0].kind]}: {found[0].evidence}. {found[0].advice}{caveat}"


def _why_none(measured: Measured) -> str:
    fewest = min(measured.reference.channels, measured.current.channels)
    if fewest < _FEWEST_CHANNELS:
        return f"one window has too few channels ({fewest}) to tell drift from chance. Compare longer ones"
    if measured.score < TELLING:
        return "the windows differ no more than ordinary days do"
    if _like_history(measured):
        return "the windows can be told apart, but no feature of benign traffic moved far enough to act on"
    return (
        "the names are alike. Timing and history differ, but can't be judged, since one window has far "
        "more traffic behind it"
    )


def _faults(window: Traffic, other: Traffic) -> Iterator[str]:
    """Those that `window` has much more of than `other`, or too much of to be of use."""
    for fault in _FAULTS:
        usual, share = other.faults[fault], window.faults[fault]
        is_many = share * window.queries >= _FEWEST * (1 - share) and share >= _FAULTY
        grew = share >= min(_FACTOR * usual, usual + _CRIPPLED)
        if is_many and (grew or (fault in _LOSSES and share >= _CRIPPLED)):
            yield fault


def _reference_fault(measured: Measured) -> str:
    """Not a finding of data quality, which would hold back retraining on a sound current window."""
    for fault in _faults(measured.reference, measured.current):
        if (share := measured.reference.faults[fault]) >= _CRIPPLED / 2:
            return f"{percent(share)} of the reference window's records {_FAULTS[fault][0]}"
    return ""


def _data_quality(before: Traffic, now: Traffic) -> Iterator[Finding]:
    def finding(evidence: str, advice: str) -> Finding:
        return Finding("data quality", evidence, advice + _NO_RETRAINING, wants_labels=False)

    for fault in _faults(now, before):
        (what, advice), usual, share = _FAULTS[fault], before.faults[fault], now.faults[fault]
        yield finding(f"{percent(share)} of records {what}, against {percent(usual)} before", advice)
    for title, window in (("current", now), ("reference", before)):
        if not window.queries:
            yield finding(f"the {title} window holds no queries", "Check that the source sees DNS traffic")
    longest = max(_SILENT, _SILENCE_FACTOR * before.silence_seconds)
    missing = now.silence_seconds * min(before.rate or 0, now.rate or 0)
    if now.silence_seconds >= longest and missing >= _SILENCED:
        silences = duration(now.silence_seconds), duration(before.silence_seconds)
        evidence = "no query came for {}, against at most {} before".format(*silences)
        yield finding(evidence, "Check that the source was running")


def _concept(measured: Measured, is_exfil: bool) -> Iterator[Finding]:
    """A change in the share of exfiltration alone would leave both rates of error as they were."""
    (erred, of), (errs, among) = (
        _errors(rows, is_exfil) for rows in (measured.earlier_labels, measured.labels)
    )
    if errs < _FEWEST_ERRORS:
        return
    if of >= _FEWEST_ERRORS:
        usual, earlier = erred / of, f"against {erred:,} of {of:,} before"
        chance = stats.fisher_exact([[errs, among - errs], [erred, of - erred]], alternative="greater").pvalue
    else:
        usual, earlier = _USUAL_ERRORS[is_exfil], "with too few earlier labels to compare"
        chance = stats.binomtest(errs, among, usual, alternative="greater").pvalue
    if chance < _CHANCE and errs / among - usual >= (_MISSES_ROSE if is_exfil else _FALSE_FLAGS_ROSE):
        verb, label = ("missed", "exfil") if is_exfil else ("flagged", "benign")
        where = _where(measured, movers.MISSED if is_exfil else movers.SUSPICIOUS)
        evidence = f"the model {verb} {errs:,} of {among:,} channels labelled {label}{where}, {earlier}"
        advice = "The same features now mean another label: label more such channels, and retrain."
        yield Finding("concept", evidence, advice, wants_labels=True)


def _errors(labels: Sequence[Label], is_exfil: bool) -> tuple[int, int]:
    wrong = [(score >= FLAGGED) != is_exfil for _, score, truth in labels if truth == is_exfil]
    return int(sum(wrong)), len(wrong)


def _features_moved(measured: Measured) -> Iterator[Finding]:
    # Weekends move the features of history too, so those must move further.
    of_history = _HISTORY_EFFECT if _like_history(measured) else math.inf
    queries = min(measured.reference.queries, measured.current.queries)
    is_apart = measured.score >= _APART and queries >= _APART_QUERIES
    moved = [
        shift
        for shift in measured.benign_features
        if (shift.p_value < _CHANCE or (is_apart and shift.effect >= _APART))
        and shift.effect >= (of_history if shift.name in HISTORY_FEATURES else _EFFECT)
    ]
    numeric = [shift for shift in moved if shift.medians]
    if numeric and measured.score >= TELLING:
        first, medians = numeric[0], " to ".join(map(figure, numeric[0].medians))
        amount = f"median {medians}, " if first.medians[0] != first.medians[1] else ""
        others = f", the most of {len(numeric)} features" if numeric[1:] else ""
        evidence = (
            f"the feature {first.name} moved ({MEANINGS[first.name]}: {amount}KS {first.effect:.2f}){others}"
        )
        where = _where(measured, movers.UNLIKE)
        yield _unexplained(f"{evidence}, and the drift score is {measured.score:.2f}{where}")
    elif (effect := max((shift.effect for shift in moved if not shift.medians), default=0)) >= _TYPES_EFFECT:
        advice = "The model does not use query types, so it needs no labels."
        yield Finding("covariate", f"the mix of query types moved (Cramér's V {effect:.2f})", advice, False)


def _like_history(measured: Measured) -> bool:
    """Counters of channels and domains keep growing for about a week after the sensor starts."""
    windows = measured.reference, measured.current
    shallow, deep = sorted(window.history + window.queries / 2 for window in windows)
    is_settled = all(window.history >= _SETTLED * (window.rate or math.inf) for window in windows)
    return is_settled or deep <= _DEEPER * shallow


def _part_moved(measured: Measured) -> Iterator[Finding]:
    """Changes in a few channels, which a sample by channel can't show."""
    before, now = measured.reference, measured.current
    if now.margin_share > before.margin_share and _moved(
        before.margin_share, now.margin_share, _MARGIN_MOVED, before, now
    ):
        shares = f"from {percent(before.margin_share)} to {percent(now.margin_share)}"
        where = _where(measured, movers.SUSPICIOUS)
        yield _unexplained(f"the share of queries that the model is unsure of rose {shares}{where}")
    for mover in measured.domains:
        grew = mover.current >= max(_NEW_SERVICE, _SERVICE_GROWTH * mover.reference)
        if grew and len(mover.partners) >= _SERVICE_CLIENTS and before.channels >= _FEWEST_CHANNELS:
            shares = f"from {percent(mover.reference)} to {percent(mover.current)}"
            yield _unexplained(f"names under {mover.name or 'no domain'} went {shares} of queries")


def _unexplained(evidence: str) -> Finding:
    advice = "Only labels can tell a harmless change from concept drift: review some of these channels."
    return Finding("covariate", evidence, advice, wants_labels=True)


def _label(measured: Measured) -> Iterator[Finding]:
    before, now = measured.reference, measured.current
    if before.exfil_share is not None and now.exfil_share is not None:
        what, shares, is_known = "labelled exfil", (before.exfil_share, now.exfil_share), True
    else:
        what, shares, is_known = "flagged", (before.flagged_share, now.flagged_share), False
    if not _moved(*shares, _LABELLED_MOVED if is_known else _FLAGGED_MOVED, before, now):
        return
    rose = shares[1] > shares[0]
    where = _where(measured, movers.SUSPICIOUS) if rose else ""
    change = f"{'rose' if rose else 'fell'} from {percent(shares[0])} to {percent(shares[1])}"
    if is_known:
        advice = "Work the cases; this alone needs no retraining." if rose else "This needs no retraining."
    elif rose:
        advice = "Only labels can tell more exfiltration from a new benign service: review these cases."
    else:
        advice = "Only labels can tell whether it stopped or now hides: review the hosts of earlier cases."
    yield Finding("label", f"the share of queries {what} {change}{where}", advice, wants_labels=not is_known)


def flags_moved(before: Traffic, now: Traffic) -> bool:
    return _moved(before.flagged_share, now.flagged_share, _FLAGGED_MOVED, before, now)


def _moved(old: float, new: float, least: float, before: Traffic, now: Traffic) -> bool:
    low, high = sorted((old, new))
    expected = high * min(before.queries, now.queries)
    return high >= _FACTOR * low and high - low >= least and expected >= _FEWEST


def _where(measured: Measured, reason: str) -> str:
    named = [mover for mover in measured.domains if mover.reason == reason and mover.name]
    if reason == movers.SUSPICIOUS:  # a few are every day, and must not be blamed for a large change
        named = [mover for mover in named if mover.current >= _MINOR * max(one.current for one in named)]
    named = named[:_NAMED]
    if not named:
        return ""
    clients = list(dict.fromkeys(client for mover in named for client in mover.partners))
    source = f" from {' and '.join(clients)}" if 0 < len(clients) < _NAMED else ""
    return f" (see {', '.join(mover.name for mover in named)}{source})"
