"""One attempt at a better model while it runs, and the job that it is given."""

from typing import NamedTuple

import numpy as np

from exfilwatch.detector.drift import margin_monitor
from exfilwatch.detector.model.file import Model
from exfilwatch.detector.thresholds import THRESHOLDS
from exfilwatch.trainer.loop import needs
from exfilwatch.trainer.loop.context import Context
from exfilwatch.trainer.loop.ports import Base
from exfilwatch.trainer.loop.retraining import Job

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
