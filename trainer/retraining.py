"""One attempt at a better model. It touches nothing, so it can run in another process."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from exfilwatch.detector.evidence import Evidence
from exfilwatch.detector.forest import Forest
from exfilwatch.detector.model import FLAGGED, Model
from exfilwatch.detector.reviews import looks
from exfilwatch.detector.tables import SAMPLES
from exfilwatch.detector.weighing import FEWEST_NAMES
from exfilwatch.sensor import columns as c
from exfilwatch.sensor.batch import EXFIL
from exfilwatch.trainer.fitting import Recipe, fit
from exfilwatch.trainer.gate import Ruling, Trial, flagged_share, judge
from exfilwatch.trainer.labels import Label, rows_from
from exfilwatch.trainer.rows import Rows

_CERTAIN = 0.9  # a benign label on what scores this high is kept quiet by rule, and not learned
_HELD_OUT = 1 / 3
_COPIES, _JITTER = 12, 0.06
_CHANNEL_WEIGHT, _MOST_WEIGHT = 0.002, 0.2  # as shares of the base set's weight
_COUNTS = [c.SUBDOMAINS, c.ADDRESS, c.NOVELTY, c.DOMAIN_CLIENTS]
_SHARES = [c.DIGIT_SHARE, c.VOWEL_SHARE, c.HEX_SHARE, c.SYMBOL_SHARE, c.SWITCH_SHARE, c.DISTINCT_SHARE,
           c.DOMAIN_NEW_SHARE, c.OWN_SHARE]  # fmt: skip


@dataclass(frozen=True)
class Job:
    model: Model
    labels: list[Label]  # exfil and benign ones in force
    fitted: frozenset[int]  # those of them that `model` was fitted on, in whole or part
    recent: list[Evidence]  # channels with no label and no case
    recipe: Recipe


class Outcome(NamedTuple):
    model: Model
    ruling: Ruling
    fitted: list[int]  # labels
    newly_flagged: list[Evidence]


def retrain(job: Job, base: Rows | None = None) -> Outcome:
    """By default, on the base set that ships."""
    rng, old = np.random.default_rng(job.recipe.seed), job.model.forest
    base_to_fit, base_to_test = (base or Rows.load()).split()
    nothing = base_to_fit[np.arange(0)]
    usable = [pair for pair in rows_from(job.labels, job.model.trigrams) if _can_be_learned(old, pair[1])]
    fresh = Rows.join([nothing, *(rows for label, rows in usable if label.id not in job.fitted)])
    earlier = Rows.join([nothing, *(rows for label, rows in usable if label.id in job.fitted)])
    held = _hold_out(old, fresh, earlier, rng)
    own = Rows.join([earlier, fresh[~held]])
    weight = base_to_fit.weight.sum() * min(own.weight.sum() * _CHANNEL_WEIGHT, _MOST_WEIGHT)
    new = fit(Rows.join([base_to_fit, _spread(own, rng).weighing(weight)]), job.recipe)
    flagged = [e for e in job.recent if _flagged(new, e) >= FEWEST_NAMES > _flagged(old, e)]
    tunnels = [looks(rows.features) for label, rows in usable if label.verdict == "exfil"]
    unlike = [e for e in flagged if all(np.abs(looks(e.features) - tunnel).max() >= 1 for tunnel in tunnels)]
    # Only so many that look like a labelled tunnel are let off, in case that label is wrong.
    counted = max(len(unlike), len(flagged) // 10)
    ruling = judge(old, new, Trial(fresh[held], base_to_test, own, len(job.recent), counted))
    groups = set(own.group.tolist())
    fitted = sorted(label.id for label, rows in usable if groups & set(rows.group.tolist()))
    return Outcome(job.model.refitted(new, name="retrained", labels=len(fitted)), ruling, fitted, flagged)


def is_mistaken(forest: Forest, rows: Rows) -> bool:
    """Whether the forest gets a good part of a label's or a channel's rows wrong."""
    share = flagged_share(forest, rows)
    return share < 0.75 if rows.label[0] == EXFIL else share > 0.2


def _can_be_learned(forest: Forest, rows: Rows) -> bool:
    """A forest that had to call a plain tunnel benign, rightly or not, would miss real ones."""
    return bool(rows.label[0] == EXFIL or np.median(forest.score(rows.features)) < _CERTAIN)


def _hold_out(old: Forest, fresh: Rows, earlier: Rows, rng: Generator) -> np.typing.NDArray[np.bool_]:
    """A third of the channels of each kind: by label, and by whether the old model gets them wrong.
    A kind with one channel gives its latest queries instead."""
    kinds: dict[tuple[int, bool], list[int]] = {}
    for group in rng.permutation(np.setdiff1d(fresh.group, earlier.group)).tolist():
        rows = fresh[fresh.group == group]
        kinds.setdefault((int(rows.label[0]), is_mistaken(old, rows)), []).append(group)
    held = np.zeros(len(fresh), bool)
    for groups in kinds.values():
        if len(groups) > 1:
            held |= np.isin(fresh.group, groups[: max(round(len(groups) * _HELD_OUT), 1)])
        else:
            places = np.flatnonzero(fresh.group == groups[0])
            held[places[len(places) - int(len(places) * _HELD_OUT) :]] = True
    return held


def _spread(rows: Rows, rng: Generator) -> Rows:
    """Copies with a little noise, so that trees draw a region around a few rows and not a point at each."""
    copies = rows[np.repeat(np.arange(len(rows)), max(min(_COPIES, 2000 * SAMPLES // max(len(rows), 1)), 1))]
    noise = rng.lognormal(0, _JITTER, copies.features.shape).astype(np.float32)
    noise[:, _COUNTS] = 1
    features = copies.features * noise
    features[:, _SHARES] = np.minimum(features[:, _SHARES], 1)
    return replace(copies, features=features)


def _flagged(forest: Forest, evidence: Evidence) -> int:
    return int(np.count_nonzero(forest.score(evidence.features) >= FLAGGED))
