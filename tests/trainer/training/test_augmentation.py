import numpy as np

from exfilwatch.sensor.batch import BENIGN, EXFIL
from exfilwatch.sensor.features import registry as c
from exfilwatch.trainer.training.augmentation import counterexamples
from exfilwatch.trainer.training.dataset import TrainingSet


def rows(label, value, size=4):
    """Every feature has this value."""
    features = np.full((size, c.WIDTH), value, np.float32)
    columns = np.full(size, label, np.int8), np.ones(size, np.float32), np.arange(size), np.full(size, "")
    return TrainingSet(features, *columns)


def test_a_counterexample_has_a_benign_name_and_a_tunnels_history():
    copies = TrainingSet.join([rows(EXFIL, 1), rows(BENIGN, 2)])
    base = TrainingSet.join([rows(EXFIL, 3, size=100), rows(BENIGN, 4)])
    made = counterexamples(copies, base, np.random.default_rng(0))
    assert made.label.tolist() == [BENIGN] * 4
    assert np.all(made.features[:, [c.LENGTH, c.ENTROPY, c.DIGIT_SHARE, c.FRESH_BITS, c.NOVELTY]] == 4)
    assert np.all(made.features[:, [c.DISTINCT_NAMES, c.DOMAIN_CLIENTS, c.GAP, c.RENOWN]] == 1)
    assert np.all(copies.features[:4] == 1)
