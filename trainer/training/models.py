"""A whole model from labelled streams: the forest, and a second stage and members that fit it."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from exfilwatch.detector.model.file import Model
from exfilwatch.detector.model.known_shapes import KnownShapes, find_known
from exfilwatch.sensor.batch import EXFIL, UNLABELLED, Batch
from exfilwatch.sensor.features.extractor import Extracted
from exfilwatch.sensor.features.novelty import ORIGINAL
from exfilwatch.sensor.features.registry import REPEATED
from exfilwatch.trainer.training.bags import Names
from exfilwatch.trainer.training.dataset import TrainingSet, extracted, sample_rows
from exfilwatch.trainer.training.fitting import Recipe, fit, fit_members
from exfilwatch.trainer.training.second_stage import adapt_suspicion

_MOST_NAMES = 500_000  # of each label, from the start of one stream, which bounds memory to about 200 MB


class Material(NamedTuple):
    """What labelled traffic gives."""

    rows: TrainingSet  # for the forest and the members
    names: Names  # for the second stage

    @classmethod
    def join(cls, parts: Sequence["Material"]) -> "Material":
        return cls(TrainingSet.join([one.rows for one in parts]), Names.join([one.names for one in parts]))


def material_of(batches: Iterable[Batch], tables: Model, family: str = "", seed: int = 0) -> Material:
    """Of one stream. Streams that are joined need different seeds, which keep their channels apart."""
    rng = np.random.default_rng(seed)
    parts = []
    kept = np.zeros(2, np.int64)  # names so far, benign and exfil
    for batch, found in extracted(batches, tables.trigrams):
        names = names_of(batch, found, tables.known_shapes, seed, batch.label != UNLABELLED)
        names = names[kept[names.is_exfil.astype(np.intp)] < _MOST_NAMES]
        kept += np.bincount(names.is_exfil, minlength=2)
        parts.append(Material(sample_rows(batch, found, family, seed, rng), names))
    return Material.join(parts)


def fit_model(
    tables: Model, rows: TrainingSet, names: Names, recipe: Recipe, base: bool = True, /, **about: Any
) -> Model:
    """Over the tables of another model, whose second stage is moved toward these names.

    With `base`, the shipped bags hold that stage in place too.
    """
    forest = fit(rows, recipe)
    suspicion = adapt_suspicion(tables.suspicion, names, forest.score(names.features), base)
    members = fit_members(rows, recipe.seed)
    return replace(tables, forest=forest, suspicion=suspicion, members=members, about=about)


def names_of(
    batch: Batch, found: Extracted, shapes: KnownShapes, seed: int, wanted: NDArray[np.bool_]
) -> Names:
    """The distinct names among the `wanted` queries, which must be labelled."""
    features, facts = found
    is_distinct = (facts["copy"] == ORIGINAL) & (facts["novelty"] != REPEATED) & (facts["data_end"] > 0)
    kept = is_distinct & wanted
    count = int(np.count_nonzero(kept))
    return Names(
        features[kept],
        find_known(shapes, batch, facts, features)[kept],
        batch.ts[kept],
        client=facts["client"][kept] ^ (seed << 20),
        domain=facts["domain"][kept] ^ seed,
        is_exfil=batch.label[kept] == EXFIL,
        is_spread=np.zeros(count, np.bool_),
        weight=np.ones(count, np.float32),
    )
