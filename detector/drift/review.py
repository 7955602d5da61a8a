"""A review: a channel that an analyst is asked to label, flagged or not."""

import hashlib
from dataclasses import dataclass
from enum import StrEnum

from exfilwatch.detector.evidence.record import Evidence

REVIEW_LIFE = 7 * 86_400.0  # seconds of traffic, after which an unanswered review leaves the queue


class ReviewKind(StrEnum):
    """Why a channel was chosen."""

    MARGINAL = "marginal"
    INFORMATIVE = "informative"
    RANDOM = "random"
    SAME_HOST = "same-host"
    LOOKALIKE = "lookalike"
    NEWLY_FLAGGED = "newly-flagged"
    HUNTED = "hunted"

    @property
    def reason(self) -> str:
        return _REASONS[self]


_REASONS = {
    ReviewKind.MARGINAL: "the model is unsure about it",
    ReviewKind.INFORMATIVE: "it is not flagged, but sends much new information",
    ReviewKind.RANDOM: "picked at random, as a check on what the model calls ordinary",
    ReviewKind.SAME_HOST: "the same host leaked to another domain, and this one is little used too",
    ReviewKind.LOOKALIKE: "it looks like a channel that was labelled exfil",
    ReviewKind.HUNTED: "an analyst picked it from the archive",
    ReviewKind.NEWLY_FLAGGED: "a retrained model flags it, and the one before did not",
}


@dataclass(frozen=True, eq=False)
class Review:
    id: str
    asked: float
    why: ReviewKind
    evidence: Evidence

    @classmethod
    def of(cls, evidence: Evidence, asked: float, why: ReviewKind) -> "Review":
        key = f"{evidence.client} {evidence.domain} {asked:.6f}"
        return cls("r" + hashlib.sha256(key.encode()).hexdigest()[:11], asked, why, evidence)
