import numpy as np
import pytest

from exfilwatch.detector.model.forest import NODE, Forest
from exfilwatch.detector.thresholds import FLAGGED, MARGIN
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


def test_flags_and_the_margin_are_scikit_learns_with_many_trees(rows):
    recipe = Recipe(trees=60, leaves=50, drawn=500)
    chosen = [FEATURES.index(name) for name in recipe.features]
    expected = estimator(rows, recipe).predict_proba(rows.features[:, chosen])[:, 1]
    found = fit(rows, recipe).score(rows.features)
    edges = sorted([FLAGGED, *MARGIN])
    assert len(set(np.digitize(expected, edges))) == 4
    assert np.array_equal(np.digitize(found, edges), np.digitize(expected.astype(np.float32), edges))


@pytest.mark.parametrize("size", [1, 63, 64, 65])
def test_a_score_does_not_depend_on_the_rows_beside_it(rows, size):
    forest = starter().forest
    features = rows.features[:: len(rows) // 400]
    apart = [forest.score(features[at : at + size]) for at in range(0, len(features), size)]
    assert np.concatenate(apart).tobytes() == forest.score(features).tobytes()


def test_a_tree_may_be_one_leaf(rows):
    leaves = np.array([(0, 0, 0, 0.5), (0, 0, 0, 0)], NODE)
    assert set(Forest(leaves, np.arange(2, dtype=np.uint32)).score(rows.features[:100])) == {0.25}
