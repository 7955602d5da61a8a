"""Fitting a random forest with scikit-learn."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.ensemble import BaggingClassifier, RandomForestClassifier
from sklearn.tree import DecisionTreeClassifier

from exfilwatch.detector.model.forest import Forest, Matrix
from exfilwatch.sensor.batch import BENIGN, EXFIL
from exfilwatch.sensor.errors import InputError
from exfilwatch.sensor.features.registry import FEATURES, REGISTRY, SCORED_FEATURES, Theme
from exfilwatch.trainer.training.dataset import TrainingSet

MOST_DRAWN = 100_000  # rows for one tree, which bounds the time that fitting takes
_TREE = {"min_samples_leaf": 3, "criterion": "entropy"}
_FEATURE_SHARE = 0.3  # tried at each split
# The families of features, of which each of the margin monitor's members sees one.
_FAMILIES = {
    "size": (Theme.SIZE, Theme.FRESHNESS),
    "spelling": (Theme.SPELLING, Theme.ALPHABET, Theme.CONTENT),
    "timing": (Theme.TIMING,),
    "novelty": (Theme.NOVELTY, Theme.OWNERSHIP, Theme.DOMAIN),
}
_AMOUNTS = ("new_bits", "data_bits", "data_names")  # they grow with a name's size, which is another family's


@dataclass(frozen=True)
class Recipe:
    features: Sequence[str] = SCORED_FEATURES
    trees: int = 40
    leaves: int = 2000
    subspace: bool = False  # each tree sees a random half of the features, as in the MD3 paper
    drawn: int = MOST_DRAWN  # rows for each tree
    seed: int = 0


def _member(themes: Sequence[Theme]) -> Recipe:
    seen = [one.name for one in REGISTRY if one.theme in themes and one.name not in _AMOUNTS]
    return Recipe(seen, trees=10, leaves=100, drawn=30_000)


MEMBERS = {family: _member(themes) for family, themes in _FAMILIES.items()}


def estimator(rows: TrainingSet, recipe: Recipe) -> RandomForestClassifier | BaggingClassifier:
    """Fitted on the recipe's features alone."""
    for label, word in ((EXFIL, "exfil"), (BENIGN, "benign")):
        if not np.any(rows.label == label):
            raise InputError(f"there is no query labelled {word} to learn from")
    tree = _TREE | {"max_leaf_nodes": recipe.leaves}
    common = {"max_samples": min(len(rows), recipe.drawn), "random_state": recipe.seed}
    if recipe.subspace:
        forest = BaggingClassifier(DecisionTreeClassifier(**tree), recipe.trees, max_features=0.5, **common)
    else:
        forest = RandomForestClassifier(recipe.trees, max_features=_FEATURE_SHARE, **tree, **common)
    chosen = [FEATURES.index(name) for name in recipe.features]
    return forest.fit(rows.features[:, chosen], rows.label, sample_weight=rows.weight)


def branch(
    features: Matrix, labels: NDArray[np.int8], draws: NDArray[Any], seed: int
) -> DecisionTreeClassifier:
    """A tree like those of the forest, on the rows of one leaf."""
    tree = DecisionTreeClassifier(max_features=_FEATURE_SHARE, random_state=seed, **_TREE)
    return tree.fit(features, labels, sample_weight=draws)


def fit(rows: TrainingSet, recipe: Recipe | None = None) -> Forest:
    recipe = recipe or Recipe()
    fitted = estimator(rows, recipe)
    chosen = np.array([FEATURES.index(name) for name in recipe.features])
    seen = fitted.estimators_features_ if recipe.subspace else [np.s_[:]] * recipe.trees
    return Forest.from_sklearn(
        [(tree, chosen[part]) for tree, part in zip(fitted.estimators_, seen, strict=True)]
    )


def fit_members(rows: TrainingSet, seed: int = 0) -> dict[str, Forest]:
    """Small forests, which disagree about a tunnel that has changed some of its ways and not others."""
    return {family: fit(rows, replace(recipe, seed=seed)) for family, recipe in MEMBERS.items()}
