"""Where the loop stands, and what it tells of itself.

The store, the API and the outputs carry these values, so they never change. This module imports
nothing heavy, so that a shell command can name a phase without loading scikit-learn.
"""

from enum import StrEnum
from typing import NamedTuple


class Phase(StrEnum):
    WARMING_UP = "warming up"  # the monitor has no reference yet
    WATCHING = "watching"
    ALARM = "alarm"  # margin density left its band, and labels are awaited to judge that
    DRIFT = "drift"  # labels show that a better model is needed
    TRAINING = "training"


class LoopEvent(StrEnum):
    ALARM = "alarm"
    ALARM_DISMISSED = "alarm dismissed"
    DRIFT_CONFIRMED = "drift confirmed"
    DRIFT_WITHDRAWN = "drift withdrawn"
    LABELS_DOUBTED = "labels doubted"
    LABELS_NEEDED = "labels needed"
    TRAINING_FAILED = "training failed"
    TRAINING_ABANDONED = "training abandoned"
    MODEL_REJECTED = "model rejected"
    MODEL_SWAPPED = "model swapped"
    MODEL_ROLLED_BACK = "model rolled back"
    MODEL_DAMAGED = "model damaged"
    MODEL_RESTORED = "model restored"  # a later version is used again
    PAST_LEARNED = "past logs read"
    DIAGNOSIS = "diagnosis"
    DIAGNOSIS_FAILED = "diagnosis failed"
    THRESHOLD_PASSED = "threshold passed"


class Event(NamedTuple):
    kind: LoopEvent
    ts: float  # the time of the traffic
    message: str
