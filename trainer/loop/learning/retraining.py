"""One attempt at a better model. It touches nothing, so it can run in another process.

1. Labels become `lessons`. Those in `doubt` are set aside.
2. The first model is taught the rest (`teaching`), and must lose nothing at the `gate`. If it does lose,
   it is fitted closer to the labels, and then without the kind of miss that is to blame.
3. The same is done without some channels of each kind of mistake, and must gain on those.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from exfilwatch.detector.evidence.record import Evidence
from exfilwatch.detector.model.file import Model
from exfilwatch.trainer.loop.labels import Label
from exfilwatch.trainer.loop.learning import doubt, gate
from exfilwatch.trainer.loop.learning.gate import Recent, Ruling, Trial
from exfilwatch.trainer.loop.learning.lessons import Lesson, kinds_of, lessons_from, mistaken, sent_by
from exfilwatch.trainer.loop.learning.teaching import Teacher
from exfilwatch.trainer.loop.learning.thresholds import LEARNING
from exfilwatch.trainer.training.bags import Bags
from exfilwatch.trainer.training.dataset import TrainingSet

NO_ROOM = "it gains nothing, since the current model agrees with the labels that can be learned"


@dataclass(frozen=True)
class Job:
    model: Model
    first: Model  # its oldest ancestor, which is taught every label afresh, so that a wrong one can be undone
    labels: list[Label]  # exfil and benign ones in force
    fitted: frozenset[int]  # those of them that `model` was fitted on, in whole or part
    recent: list[Evidence]  # channels with no label and no case
    seed: int
    checked: frozenset[int] = frozenset()  # labels that an analyst gave again after they were doubted


class Outcome(NamedTuple):
    model: Model
    ruling: Ruling
    fitted: list[int]  # labels
    newly_flagged: list[Evidence]
    doubted: list[int]  # labels that were set aside
    is_weak: bool  # some kind of miss was tested on the one channel that also taught it


class Split(NamedTuple):
    taught: list[Lesson]
    held: list[list[Lesson]]  # by kind
    is_weak: bool


def retrain(job: Job, base: TrainingSet | None = None) -> Outcome:
    """By default, on the base set that ships."""
    recent = Recent(job.recent)
    lessons, doubted = _sound_lessons(job, recent)
    if not mistaken(job.model, lessons):
        return Outcome(job.model, Ruling([NO_ROOM]), [], [], sorted(doubted), is_weak=False)
    base_to_fit, base_to_test = (base or TrainingSet.load()).split()
    teacher = Teacher.of(job.first, base_to_fit, _presumed_benign(recent, lessons), job.seed)
    trial = Trial(lessons, base_to_test, teacher.bags, Recent(job.recent[1::2]))
    model, ruling, boldness = _without_loss(job, teacher, trial)
    for _ in range(LEARNING.most_blamed):
        blamed = set() if ruling.passed else _blamed(job, model, trial)
        if not blamed:
            break
        doubted |= blamed
        trial = trial._replace(lessons=[one for one in trial.lessons if one.label not in blamed])
        if not mistaken(job.model, trial.lessons):
            break
        model, ruling, boldness = _without_loss(job, teacher, trial)
    is_weak = False
    if ruling.passed:
        split = _hold_out(job, trial.lessons, teacher.rng)
        ruling = gate.gain(job.model, teacher.taught(split.taught, boldness), split.held) + ruling
        is_weak = split.is_weak
    if ruling.passed:
        model = teacher.with_members(model, trial.lessons, boldness)
    fitted = sorted(label.id for label in job.labels if label.id not in doubted and _can_be_learned(label))
    model = replace(model, about={"name": "retrained", "labels": len(fitted)})
    return Outcome(model, ruling, fitted, _newly_flagged(job, model, recent), sorted(doubted), is_weak)


def judge_model(job: Job, candidate: Model, base: TrainingSet | None = None) -> Outcome:
    """The gate alone, for a model from elsewhere. It need not gain, since no label here made it."""
    recent = Recent(job.recent)
    lessons, doubted = _sound_lessons(job, recent)
    trial = Trial(lessons, (base or TrainingSet.load()).split()[1], Bags.load(), recent)
    ruling = gate.losses(job.model, candidate, trial)
    return Outcome(candidate, ruling, [], _newly_flagged(job, candidate, recent), sorted(doubted), False)


def _sound_lessons(job: Job, recent: Recent) -> tuple[list[Lesson], set[int]]:
    """Those to learn and to be judged on, and the labels in doubt."""
    lessons = lessons_from(job.labels, job.model)
    learned = {label.id for label in job.labels if label.verdict == "exfil"} & job.fitted
    doubted = doubt.doubted(lessons, job.first, recent, learned | job.checked)
    usable = {label.id for label in job.labels if _can_be_learned(label)} - doubted
    return [lesson for lesson in lessons if lesson.label in usable], doubted


def _can_be_learned(label: Label) -> bool:
    """A forest that had to call a plain tunnel benign, rightly or not, would miss real ones."""
    if label.verdict == "exfil":
        return True
    scores = [score for evidence in label.covered() for score in evidence.samples["score"]]
    return bool(scores) and bool(np.median(scores) < LEARNING.certain_score)


def _presumed_benign(recent: Recent, lessons: Sequence[Lesson]) -> list[Evidence]:
    """Half of the recent channels, since the gate needs the rest; but none that may be more of a labelled
    tunnel, by its looks and by how much it has sent."""
    bits = np.array([sent_by(channel) for channel in recent.channels])
    may_be_tunnel = np.zeros(len(bits), np.bool_)
    for tunnel in (lesson for lesson in lessons if lesson.is_exfil):
        is_as_busy = bits * LEARNING.peer_factor >= sent_by(tunnel.evidence)
        may_be_tunnel |= is_as_busy & (recent.distance_to([tunnel]) < LEARNING.near)
    return [recent.channels[at] for at in range(0, len(bits), 2) if not may_be_tunnel[at]]


def _without_loss(job: Job, teacher: Teacher, trial: Trial) -> tuple[Model, Ruling, float]:
    """The boldest model that loses nothing, or else the most cautious; and its boldness."""
    for boldness in LEARNING.boldness:
        model = teacher.taught(trial.lessons, boldness)
        ruling = gate.losses(job.model, model, trial)
        if ruling.passed:
            break
    return model, ruling, boldness


def _blamed(job: Job, model: Model, trial: Trial) -> set[int]:
    """The labels of the new kind of miss that is nearest to most of what the model flags in error."""
    new = [one for one in trial.lessons if one.is_exfil and one.label not in job.fitted]
    kinds = kinds_of(mistaken(job.model, new))
    if not kinds:
        return set()
    benign = [one.evidence for one in trial.lessons if not one.is_exfil]
    ordinary = Recent([*benign, *trial.recent.channels])
    apart = np.array([ordinary.distance_to(kind) for kind in kinds])
    is_error = ordinary.added_flags(job.model, model) > 0
    may_be_tunnel = ordinary.sampled.opens_case(model) & (apart.min(axis=0) < LEARNING.near)
    is_error[len(benign) :] &= ~may_be_tunnel[len(benign) :]
    errors = np.bincount(apart.argmin(axis=0)[is_error], minlength=len(kinds))
    if not errors.any():
        return set()
    labels = [{lesson.label for lesson in kind} for kind in kinds]
    return labels[int(np.argmax(errors / np.array([len(some) for some in labels])))]


def _hold_out(job: Job, lessons: Sequence[Lesson], rng: Generator) -> Split:
    """A third of the channels of each kind that the old model gets wrong. A kind with one channel gives
    its latest queries instead."""
    wrong = mistaken(job.model, lessons)
    # The old model has seen those that it was fitted on, so a model that hasn't would lose on them for ever.
    wrong = [lesson for lesson in wrong if lesson.label not in job.fitted] or wrong
    channels: set[tuple[str, str | None]] = set()  # held out whole, under whichever labels
    parts: dict[Lesson, Lesson] = {}  # what is left to teach of a lesson
    held = []
    for kind in kinds_of([wrong[at] for at in rng.permutation(len(wrong))]):
        own = list(dict.fromkeys(lesson.evidence.channel for lesson in kind))
        if len(own) > 1:
            chosen = own[: _held_of(len(own))]
            channels.update(chosen)
            held.append([lesson for lesson in kind if lesson.evidence.channel in chosen])
        else:
            last = max(kind, key=lambda lesson: lesson.evidence.last)
            size = len(last.evidence.samples)
            cut = size - _held_of(size)
            parts[last] = last.part(slice(max(cut, 1)))
            held.append([last.part(slice(cut, size))])
    taught = [parts.get(one, one) for one in lessons if one.evidence.channel not in channels]
    return Split(taught, held, is_weak=any(lesson.is_exfil for lesson in parts))


def _held_of(count: int) -> int:
    return max(round(count * LEARNING.held_out_share), 1)


def _newly_flagged(job: Job, model: Model, recent: Recent) -> list[Evidence]:
    return [recent.channels[at] for at in recent.newly_flagged(job.model, model)]
