"""Findings of data quality: faulty records, an empty window, or a long silence."""

from collections.abc import Iterator
from typing import NamedTuple

from exfilwatch.detector.drift.diagnosis.result import Finding, Traffic
from exfilwatch.detector.drift.diagnosis.thresholds import THRESHOLDS
from exfilwatch.detector.formatting import duration, percent


class _FaultWording(NamedTuple):
    symptom: str
    advice: str


_WORDING = {
    "undecodable": _FaultWording(
        "could not be decoded", "Check the source's format, and what else uses port 53"
    ),
    "truncated": _FaultWording("were cut short", "Raise the snap length, or check the mirror port"),
    "incomplete": _FaultWording("lack a name, client or time", "Check the format of the log"),
    "dropped": _FaultWording("were dropped", "Give the sensor more processor time or a larger buffer"),
    "mistimed": _FaultWording("have a wrong or unreadable time", "Check the clocks of the sources"),
}
_LOSSES = ("truncated", "dropped")  # never usual: these were queries, and went unscored


def data_quality(reference: Traffic, current: Traffic) -> Iterator[Finding]:
    """Each sign that the input is broken."""
    for fault in _faults(current, reference):
        wording = _WORDING[fault]
        share = percent(current.faults[fault])
        usual = percent(reference.faults[fault])
        yield _finding(f"{share} of records {wording.symptom}, against {usual} before", wording.advice)
    for title, window in (("current", current), ("reference", reference)):
        if not window.queries:
            yield _finding(f"the {title} window holds no queries", "Check that the source sees DNS traffic")
    if _has_outage(reference, current):
        silence = duration(current.silence_seconds)
        usual = duration(reference.silence_seconds)
        evidence = f"no query came for {silence}, against at most {usual} before"
        yield _finding(evidence, "Check that the source was running")


def reference_fault(reference: Traffic, current: Traffic) -> str:
    """What damaged the reference window, in words, or "" if nothing did.

    This is not a finding of data quality, which would hold back retraining on a sound current window.
    """
    for fault in _faults(reference, current):
        share = reference.faults[fault]
        if share >= THRESHOLDS.reference_fault_share:
            return f"{percent(share)} of the reference window's records {_WORDING[fault].symptom}"
    return ""


def _faults(window: Traffic, other: Traffic) -> Iterator[str]:
    """The faults that `window` has much more of than `other`, or too much of to be of use."""
    for fault in _WORDING:
        share = window.faults[fault]
        usual = other.faults[fault]
        # The share is of all records, and the queries are only the sound ones.
        is_many = share * window.queries >= THRESHOLDS.fewest_queries * (1 - share)
        if not is_many or share < THRESHOLDS.fault_share:
            continue
        grew = share >= min(THRESHOLDS.share_factor * usual, usual + THRESHOLDS.severe_fault_share)
        is_severe_loss = fault in _LOSSES and share >= THRESHOLDS.severe_fault_share
        if grew or is_severe_loss:
            yield fault


def _has_outage(reference: Traffic, current: Traffic) -> bool:
    shortest = max(THRESHOLDS.silence_seconds, THRESHOLDS.silence_factor * reference.silence_seconds)
    missing = current.silence_seconds * min(reference.rate or 0, current.rate or 0)
    return current.silence_seconds >= shortest and missing >= THRESHOLDS.silenced_queries


def _finding(evidence: str, advice: str) -> Finding:
    return Finding("data quality", evidence, f"{advice}; do not retrain on this window.", wants_labels=False)
