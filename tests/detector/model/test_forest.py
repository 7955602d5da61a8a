import numpy as np
import pytest

from exfilwatch.detector.model.forest import Forest
from exfilwatch.sensor.features.registry import BASIC_FEATURES, FEATURES, WIDTH
from exfilwatch.trainer.training.dataset import TrainingSet
from exfilwatch.trainer.training.fitting import Recipe, estimator, fit
from support.traffic import starter


@pytest.fixture(scope="module")
def rows():
    return TrainingSet.load()[np.s_[::80]]


@pytest.mark.parametrize(
    "recipe",
    [Recipe(trees=6), Recipe(trees=6, subspace=True), Recipe(BASIC_FEATURES, 6), Recipe(trees=2, leaves=2)],
)
def test_scores_equal_predict_proba_also_on_and_beside_each_threshold(rows, recipe):
    forest = fit(rows, recipe)
    splits = forest.nodes[forest.nodes["left"] != 0]
    parts = [rows.features]
    for threshold in (splits["threshold"], np.nextafter(splits["threshold"], np.float32(np.inf))):
        parts.append(np.resize(rows.features, (len(splits), WIDTH)))
        parts[-1][np.arange(len(splits)), splits["feature"]] = threshold
    features, chosen = np.vstack(parts), [FEATURES.index(name) for name in recipe.features]
    expected = estimator(rows, recipe).predict_proba(features[:, chosen])[:, 1]
    assert np.abs(forest.score(features) - expected).max() < 1e-6


def test_contributions_add_up_to_the_score(rows):
    forest = starter().forest
    total = forest.nodes["value"][forest.roots].mean() + forest.contributions(rows.features).sum(1)
    assert np.allclose(total, forest.score(rows.features), atol=1e-5)


@pytest.mark.parametrize(
    ("field", "value"), [("left", 2**31), ("left", 1), ("feature", WIDTH), ("value", np.nan)]
)
def test_trees_that_would_lead_the_kernel_astray_are_refused(field, value):
    nodes = starter().forest.nodes.copy()
    nodes[field][5] = value
    with pytest.raises(ValueError, match="malformed"):
        Forest(nodes, starter().forest.roots)
