import numpy as np
import pytest

from exfilwatch.sensor.features.registry import WIDTH
from exfilwatch.trainer.training.dataset import TrainingSet
from exfilwatch.trainer.training.fitting import Recipe, fit
from exfilwatch.trainer.training.grafting import graft


def cloud(seed, centre, label, size=400):
    features = np.random.default_rng(seed).normal(centre, 1, (size, WIDTH)).astype(np.float32)
    return TrainingSet(
        features, np.full(size, label, np.int8), np.ones(size, np.float32), np.arange(size), np.full(size, "")
    )


@pytest.fixture(scope="module")
def forests():
    base = TrainingSet.join([cloud(0, 0, 0), cloud(1, 2, 1)])
    first = fit(base, Recipe(trees=10))
    return first, graft(first, base, cloud(2, -4, 1, 100), np.random.default_rng(0))


def test_it_learns_the_lesson_and_keeps_the_base_set(forests):
    first, grafted = forests
    alike, benign = cloud(3, -4, 1).features, cloud(4, 0, 0).features
    assert first.score(alike).max() < 0.5 < grafted.score(alike).min()
    assert np.mean(grafted.score(benign) >= 0.5) < 0.01


def test_what_every_tree_flagged_scores_exactly_as_before(forests):
    first, grafted = forests
    far = cloud(5, 6, 1).features
    assert np.array_equal(first.score(far), grafted.score(far))


def test_contributions_still_add_up_to_the_score(forests):
    grafted, rows = forests[1], cloud(6, -3, 1).features
    start = grafted.nodes["value"][grafted.roots].mean()
    assert grafted.contributions(rows).sum(1) + start == pytest.approx(grafted.score(rows), abs=1e-5)
