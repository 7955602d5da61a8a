from dataclasses import replace

import numpy as np
import pytest

from exfilwatch.detector.evidence.record import Evidence
from exfilwatch.detector.evidence.sample import SAMPLE
from exfilwatch.detector.model.forest import NODE, Forest
from exfilwatch.detector.model.suspicion import INPUTS
from exfilwatch.sensor.batch import BENIGN, EXFIL
from exfilwatch.sensor.features import registry as c
from exfilwatch.trainer.loop.learning.gate import Recent, Trial, gain, losses
from exfilwatch.trainer.loop.learning.lessons import Lesson, sampled
from exfilwatch.trainer.training.dataset import TrainingSet
from support.traffic import starter

OLD, NEW = c.GAP, c.BURST  # each model flags by one feature, which says nothing of how a channel looks


def flags_by(column, names_for_case=10):
    """A case opens on so many flagged names."""
    nodes = np.array([(column, 0.5, 1, 0.5), (0, 0, 0, 0), (0, 0, 0, 1)], NODE)
    weights = {"constant": -19.8 - np.log(names_for_case - 0.5), "score": 20}
    suspicion = np.array([[[weights.get(name, 0.0) for name in INPUTS]]] * 3)
    return replace(starter(), forest=Forest(nodes, np.zeros(1, np.uint32)), suspicion=suspicion)


def rows(label, size, old, new, family=""):
    """Of which the old and the new forest flag so many."""
    features = np.zeros((size, c.WIDTH), np.float32)
    features[:old, OLD] = features[:new, NEW] = 1
    features[:, c.NOVELTY] = c.NEW
    columns = np.full(size, label, np.int8), np.ones(size, np.float32), np.arange(size)
    return TrainingSet(features, *columns, np.full(size, family))


def channel(size, old, new, length=0):
    samples = np.zeros(size, SAMPLE)
    samples["features"] = rows(BENIGN, size, old, new).features
    samples["features"][:, c.LENGTH] = length
    return Evidence("10.0.0.1", "a.com", 0, 0, size, size, 0, samples)


def tunnel(size, old, new):
    return Lesson(1, True, channel(size, old, new, length=100))


def rare(size, old, new):
    """A tunnel of another kind."""
    return Lesson(3, True, channel(size, old, new, length=30))


def benign(size, old, new):
    return Lesson(2, False, channel(size, old, new))


def ruling(held=None, base=(), known=(), recent=(), names_for_case=10):
    held = held or [tunnel(20, 0, 20), benign(50, 0, 0)]
    base = [rows(EXFIL, 10_000, 10_000, 10_000, "loud"), rows(BENIGN, 10_000, 5, 5), *base]
    old, new = flags_by(OLD), flags_by(NEW, names_for_case)
    bags = sampled([tunnel(12, 12, 12), benign(8, 8, 8)]).bags(
        old.forest, np.array([True, False]), np.ones(2)
    )
    ordinary = [channel(16, 0, 0)] * (500 - len(recent))
    lessons = list(known) or [tunnel(20, 20, 20), benign(9, 0, 0)]
    trial = Trial(lessons, TrainingSet.join(base), bags, Recent([*recent, *ordinary]))
    return gain(old, new, [[lesson] for lesson in held]) + losses(old, new, trial)


def test_more_recall_passes_with_its_figures():
    assert ruling().passed
    assert ruling().figures["recall on held-out labels"] == (0, 1)
    assert ruling().figures["recall of cases on held-out labels"] == (0, 1)


def test_fewer_false_positives_pass():
    assert ruling([benign(50, 30, 0)]).passed


def test_a_kind_that_was_not_learned_holds_no_other_back():
    assert ruling([tunnel(20, 0, 20), tunnel(20, 0, 0)]).passed


def test_a_few_newly_flagged_channels_that_look_like_a_labelled_tunnel_pass():
    assert ruling(recent=[channel(16, 0, 16, length=100)] * 20).passed


@pytest.mark.parametrize(
    ("changes", "why"),
    [
        ({"held": [tunnel(20, 20, 20)]}, "gains nothing"),
        ({"held": [tunnel(20, 0, 20), benign(50, 0, 1)]}, "false positives on held-out labels"),
        ({"held": [tunnel(20, 20, 10), benign(50, 30, 0)]}, "recall on held-out labels falls"),
        ({"held": [tunnel(20, 0, 20), tunnel(20, 20, 12)]}, "worse on held-out labels like that of a.com"),
        ({"base": [rows(EXFIL, 100, 100, 80, "iodine")]}, "recall on iodine falls from 100.0% to 80.0%"),
        ({"base": [rows(BENIGN, 100, 0, 100)]}, "false positives on the base set"),
        ({"known": [tunnel(20, 20, 12)]}, "recall on all labels"),
        ({"known": [*[tunnel(20, 20, 20)] * 50, rare(20, 20, 12)]}, "loses labelled tunnels like that of"),
        ({"known": [benign(20, 0, 5)]}, "false positives on all labels"),
        ({"recent": [channel(16, 0, 16)] * 60}, "60 of 500 recent channels, which is a flood"),
        ({"recent": [channel(16, 0, 16, length=100)] * 100}, "100 of 500 recent channels, which is a flood"),
        ({"recent": [channel(16, 0, 1)] * 30}, "about 30 more of 8,000 recent queries"),
        ({"names_for_case": 15}, "recall of cases on the base set falls"),
        ({"names_for_case": 5}, "false cases on the base set rise"),
    ],
)
def test_a_rejection_says_why(changes, why):
    (objection,) = ruling(**changes).objections
    assert why in objection


def test_on_a_small_site_a_few_stray_samples_fail_no_model():
    assert ruling(recent=[channel(16, 0, 1)] * 10).passed
