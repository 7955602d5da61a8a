import numpy as np
import pytest

from exfilwatch.detector.model.forest import NODE, Forest
from exfilwatch.sensor.batch import BENIGN, EXFIL
from exfilwatch.sensor.features.registry import WIDTH
from exfilwatch.trainer.loop.gate import Trial, judge
from exfilwatch.trainer.training.dataset import TrainingSet


def flags_by(column):
    nodes = np.array([(column, 0.5, 1, 0.5), (0, 0, 0, 0), (0, 0, 0, 1)], NODE)
    return Forest(nodes, np.zeros(1, np.uint32))


def rows(label, size, old, new, family=""):
    """Of which the old and the new forest flag so many."""
    features = np.zeros((size, WIDTH), np.float32)
    features[:old, 0] = features[:new, 1] = 1
    columns = np.full(size, label, np.int8), np.ones(size, np.float32), np.arange(size)
    return TrainingSet(features, *columns, np.full(size, family))


def ruling(labelled=None, base=(), known=(), newly_flagged=0):
    labelled = labelled or [rows(EXFIL, 20, 0, 20), rows(BENIGN, 50, 0, 0)]
    base = [rows(EXFIL, 10_000, 10_000, 10_000, "loud"), rows(BENIGN, 10_000, 5, 5), *base]
    trial = Trial(
        *map(TrainingSet.join, (labelled, base, [rows(BENIGN, 9, 0, 0), *known])), 500, newly_flagged
    )
    return judge(flags_by(0), flags_by(1), trial)


def test_more_recall_passes_with_its_figures():
    assert ruling().passed
    assert ruling().figures["recall on held-out labels"] == (0, 1)


def test_fewer_false_positives_pass():
    assert ruling([rows(BENIGN, 50, 30, 0)]).passed


def test_a_few_newly_flagged_channels_pass():
    assert ruling(newly_flagged=5).passed


@pytest.mark.parametrize(
    ("changes", "why"),
    [
        ({"labelled": [rows(EXFIL, 20, 20, 20)]}, "gains nothing"),
        (
            {"labelled": [rows(EXFIL, 20, 0, 20), rows(BENIGN, 50, 0, 1)]},
            "false positives on held-out labels",
        ),
        ({"labelled": [rows(EXFIL, 20, 20, 10), rows(BENIGN, 50, 30, 0)]}, "recall on held-out labels falls"),
        ({"base": [rows(EXFIL, 100, 100, 80, "iodine")]}, "recall on iodine falls from 100.0% to 80.0%"),
        ({"base": [rows(BENIGN, 100, 0, 100)]}, "false positives on the base set"),
        ({"known": [rows(EXFIL, 20, 20, 0)]}, "recall on earlier labels"),
        ({"known": [rows(BENIGN, 20, 0, 5)]}, "false positives on earlier labels"),
        ({"newly_flagged": 60}, "60 of 500 recent channels, which is a flood"),
    ],
)
def test_a_rejection_says_why(changes, why):
    (objection,) = ruling(**changes).objections
    assert why in objection
