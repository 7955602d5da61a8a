"""A simulated analyst, who answers only the cases and reviews put to it."""

from dataclasses import dataclass, field

import numpy as np

from exfilwatch.detector.evidence.record import Evidence
from exfilwatch.detector.evidence.sample import name_of
from exfilwatch.detector.pipeline import Pipeline
from exfilwatch.sensor.batch import Batch
from exfilwatch.trainer.loop.labels import Label, Verdict
from exfilwatch.trainer.loop.ports import MemoryStore


@dataclass
class Analyst:
    error_rate: float = 0
    calls_tunnels_benign: bool = False
    seed: int = 0
    _sent: set[bytes] = field(default_factory=set)
    _answered: set[str] = field(default_factory=set)

    def learn_truth(self, attacks: Batch) -> None:
        self._sent |= set(map(attacks.name, range(len(attacks))))

    def is_exfil(self, evidence: Evidence) -> bool:
        return 2 * sum(name_of(sample) in self._sent for sample in evidence.samples) >= len(evidence.samples)

    def work(self, pipeline: Pipeline, store: MemoryStore) -> list[Label]:
        """Label every case and review that is waiting."""
        waiting = [
            (review.id, False, [review.evidence])
            for review in store.reviews
            if review.id not in self._answered
        ]
        reviewed = {
            evidence.channel for label in store.labels if not label.of_case for evidence in label.evidence
        }
        for case in pipeline.cases.all():
            found = [] if case.id in self._answered else pipeline.cases.evidence_of(case.id)
            if not {evidence.channel for evidence in found} <= reviewed:
                waiting.append((case.id, True, found))
        for subject, of_case, found in waiting:
            number = len(store.labels) + 1
            is_exfil = any(map(self.is_exfil, found)) and not self.calls_tunnels_benign
            errs = np.random.default_rng([self.seed, number]).random() < self.error_rate
            verdict: Verdict = "exfil" if is_exfil != errs else "benign"
            store.labels.append(
                Label(number, subject, of_case, verdict, "simulated analyst", pipeline.now, tuple(found))
            )
            self._answered.add(subject)
        return store.labels[len(store.labels) - len(waiting) :]
