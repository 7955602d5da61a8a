"""A simulated analyst, who answers only the cases and reviews put to it."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from exfilwatch.detector.evidence.record import Evidence
from exfilwatch.detector.evidence.sample import name_of
from exfilwatch.detector.pipeline import Pipeline
from exfilwatch.sensor.batch import Batch
from exfilwatch.trainer.loop.labels import Label, Verdict
from exfilwatch.trainer.loop.ports import MemoryStore


class Question(NamedTuple):
    subject: str  # the id of a case or a review
    of_case: bool
    evidence: tuple[Evidence, ...]


@dataclass
class Analyst:
    """A careful one looks again at the labels that the loop doubts. One who errs never does, which is the
    harder case: every wrong label stays."""

    error_rate: float = 0
    calls_tunnels_benign: bool = False
    seed: int = 0
    _sent: set[bytes] = field(default_factory=set)
    _answered: set[str] = field(default_factory=set)
    _checked: set[str] = field(default_factory=set)

    def learn_truth(self, attacks: Batch) -> None:
        self._sent |= set(map(attacks.name, range(len(attacks))))

    def is_exfil(self, evidence: Evidence) -> bool:
        return 2 * sum(name_of(sample) in self._sent for sample in evidence.samples) >= len(evidence.samples)

    def waiting(self, pipeline: Pipeline, store: MemoryStore) -> list[Question]:
        """Doubted labels, reviews, and then the cases that hold more than reviews have shown."""
        doubted = [] if self.error_rate else [store.labels[at - 1] for at in store.versions()[-1].doubted]
        unchecked = [label for label in doubted if label.subject not in self._checked]
        questions = [Question(label.subject, label.of_case, label.evidence) for label in unchecked]
        unanswered = [review for review in store.reviews if review.id not in self._answered]
        questions += [Question(review.id, False, (review.evidence,)) for review in unanswered]
        reviewed = {one.channel for label in store.labels if not label.of_case for one in label.evidence}
        for case in sorted(set(pipeline.cases.ids_by_serial().values()) - self._answered):
            found = pipeline.cases.evidence_of(case)
            if not {evidence.channel for evidence in found} <= reviewed:
                questions.append(Question(case, True, tuple(found)))
        return questions

    def answer(self, question: Question, now: float, store: MemoryStore) -> Label:
        number = len(store.labels) + 1
        is_exfil = any(map(self.is_exfil, question.evidence)) and not self.calls_tunnels_benign
        errs = np.random.default_rng([self.seed, number]).random() < self.error_rate
        verdict: Verdict = "exfil" if is_exfil != errs else "benign"
        who = "simulated analyst"
        label = Label(number, question.subject, question.of_case, verdict, who, now, question.evidence)
        store.labels.append(label)
        if question.subject in self._answered:
            self._checked.add(question.subject)
        self._answered.add(question.subject)
        return label

    def work(self, pipeline: Pipeline, store: MemoryStore) -> list[Label]:
        """Label all that is waiting, at once."""
        return [self.answer(question, pipeline.now, store) for question in self.waiting(pipeline, store)]
