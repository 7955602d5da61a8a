"""One attempt at a better model while it runs, the job that it is given, and the record of its end."""

from typing import NamedTuple

import numpy as np

from exfilwatch.detector.drift import margin_monitor
from exfilwatch.detector.model.file import Model
from exfilwatch.detector.thresholds import THRESHOLDS
from exfilwatch.trainer.loop import needs
from exfilwatch.trainer.loop.asking import FOR_RETRAINING
from exfilwatch.trainer.loop.context import Context
from exfilwatch.trainer.loop.events import LoopEvent
from exfilwatch.trainer.loop.learning.retraining import Job, Outcome
from exfilwatch.trainer.loop.ports import Base, Version
from exfilwatch.trainer.loop.state import State

_TRAINING_LABELS = 2000  # the latest, and every miss
_RECENT_CHANNELS = 4000  # the latest


class Candidate(NamedTuple):
    """A model from elsewhere, which waits for the gate."""

    model: Model
    why: str
    base: Base


class Attempt(NamedTuple):
    why: str
    parent: int
    labels: frozenset[int]
    last_label: int
    corrections: int  # see `State`
    has_news: bool
    candidate: Candidate | None

    def is_stale(self, context: Context) -> bool:
        """Whether a label that it has was corrected since it began, or the model changed."""
        is_corrected = not self.labels.isdisjoint(context.ledger.superseded)
        return is_corrected or self.parent != context.store.current_version().number


def begin(
    context: Context, first: Model, why: str, has_news: bool, candidate: Candidate | None
) -> tuple[Attempt, Job]:
    ledger = context.ledger
    evidence = context.pipeline.evidence
    current = context.store.current_version()
    ids = frozenset(claim.id for claim in ledger.decided()[-_TRAINING_LABELS:] + ledger.misses())
    labels = context.store.labels_with(ids)

    labelled = {one.channel for label in labels for one in label.evidence}
    channels = margin_monitor.candidates(evidence, context.now - THRESHOLDS.idle)
    slots = channels.slot[np.argsort(-channels.last, kind="stable")][:_RECENT_CHANNELS]
    recent = [one for one in map(evidence.get, slots.tolist()) if one.channel not in labelled]

    seed = len(context.store.versions())
    job = Job(
        context.pipeline.model, first, labels, frozenset(current.labels), recent, seed, ids & ledger.checked
    )
    corrections = needs.corrections(context, ledger.read)
    return Attempt(why, current.number, ids, ledger.read, corrections, has_news, candidate), job


def record(context: Context, done: Attempt, outcome: Outcome, needed: needs.Needs) -> Version:
    """Store the version that the gate has ruled on, and tell of a rejection."""
    version = Version(
        len(context.store.versions()) + 1,
        done.parent,
        context.now,
        done.why,
        outcome.fitted,
        outcome.ruling.figures,
        list(outcome.ruling.objections),
        doubted=[one for one in outcome.doubted if one not in context.ledger.checked],
        is_weak=outcome.is_weak,
        last_label=context.ledger.read,
        base=done.candidate.base if done.candidate else "",
    )
    context.store.add_version(version, None if version.objections else outcome.model)
    if not done.candidate:
        _count(context.state, done, needed)
    if version.objections:
        message = f"version {version.number} failed the gate: {'; '.join(version.objections)}"
        if needed.false_run and not needed.misses:
            message += "; the false cases stay quiet by their labels"
        context.tell(LoopEvent.MODEL_REJECTED, message)
    return version


def record_failure(context: Context, done: Attempt, cause: str) -> None:
    """Of an attempt that ended with no model."""
    state = context.state
    context.tell(LoopEvent.TRAINING_FAILED, f"{cause}; the current model stays")
    if not done.candidate:
        state.failures += 1
        state.failure = cause
        if state.failures >= needs.ATTEMPTS:
            _note_tried(state, done)


def _count(state: State, done: Attempt, needed: needs.Needs) -> None:
    """Whatever the gate said, only a miss is a reason to go on: false cases stay quiet by their labels."""
    _note_tried(state, done)
    state.failures = 0
    state.attempts = 1 if done.has_news else state.attempts + 1
    state.run_from = done.last_label
    state.let_stand += needed.taken_back
    if not needed.misses:
        state.drift = ""
        state.caused.pop(FOR_RETRAINING, None)


def _note_tried(state: State, done: Attempt) -> None:
    state.tried = done.last_label
    state.corrections = done.corrections
    state.requested = ""
