"""What a label says, without the bulk of its evidence, so that years of labels fit in memory."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from exfilwatch.detector.evidence.record import Evidence
from exfilwatch.detector.evidence.suppression import Behaviour
from exfilwatch.detector.model.forest import Forest
from exfilwatch.detector.thresholds import FLAGGED
from exfilwatch.trainer.loop.labels import Label, Verdict

Scope = tuple[str, tuple[str, ...], str]
Channel = tuple[str, str | None]


@dataclass(frozen=True, eq=False)
class Claim:
    id: int  # of the label; of an undo, that of the label which it puts back
    row: int  # the label's own id, by which labels are read in order
    scope: Scope
    of_case: bool
    verdict: Verdict
    last: float  # the time of the latest query that it covers; 0 if it has no evidence
    behaviours: dict[Channel, Behaviour]
    features: NDArray[np.float32] | None  # of its busiest channel's samples
    miss: Evidence | None  # of a review that is labelled exfil

    @classmethod
    def of(cls, label: Label) -> "Claim":
        is_decided = label.verdict in ("exfil", "benign")
        covered = list(label.covered()) if is_decided else []
        channels = [evidence.channel for evidence in covered]
        is_miss = label.verdict == "exfil" and not label.of_case
        return cls(
            id=label.restores or label.id,
            row=label.id,
            scope=label.scope,
            of_case=label.of_case,
            verdict=label.verdict,
            last=max((evidence.last for evidence in covered), default=0.0),
            behaviours=dict(zip(channels, label.behaviours(), strict=True)) if covered else {},
            features=covered[0].features if covered and (label.of_case or is_miss) else None,
            miss=covered[0] if covered and is_miss else None,
        )

    @property
    def subject(self) -> str:
        return self.scope[0]

    @property
    def is_whole(self) -> bool:
        return self.scope[1:] == ((), "")

    @property
    def is_decided(self) -> bool:
        return self.verdict in ("exfil", "benign")

    def contradicts(self, other: "Claim") -> bool:
        """Whether one says exfil and the other benign of the same behaviour in the same channel."""
        if {self.verdict, other.verdict} != {"exfil", "benign"}:
            return False
        if self.subject == other.subject and (self.is_whole or other.is_whole):
            return True
        shared = self.behaviours.keys() & other.behaviours.keys()
        return any(self.behaviours[channel].overlaps(other.behaviours[channel]) for channel in shared)

    def flagged_share(self, forest: Forest) -> float:
        if self.features is None:
            return 0.0
        return float(np.mean(forest.score(self.features) >= FLAGGED))
