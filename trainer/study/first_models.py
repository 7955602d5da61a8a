"""The models that a study starts from, each with the base set that it is retrained on."""

from collections.abc import Collection
from dataclasses import replace

import numpy as np

from exfilwatch.detector.model.file import Model
from exfilwatch.trainer.study.traffic import Traffic
from exfilwatch.trainer.training.dataset import TrainingSet, without_reputation
from exfilwatch.trainer.training.fitting import Recipe, fit, fit_members
from exfilwatch.trainer.training.models import fit_model, material_of


def loud_model(traffic: Traffic, starter: Model, recipe: Recipe | None = None) -> tuple[Model, TrainingSet]:
    """A model that knows only this network's benign traffic and loud exfiltration, as in the case study."""
    base, names = material_of([without_reputation(traffic.training())], starter, "loud", traffic.seed)
    return fit_model(starter, base.split()[0], names, recipe or Recipe(seed=traffic.seed)), base


def full_model(starter: Model, left_out: Collection[str]) -> tuple[Model, TrainingSet]:
    """The shipped model's forest and members, fitted again on its base set without these families.

    The second stage stays. It was fitted on the scores of a forest that saw no real capture, but its
    bags do include these families.
    """
    shipped = TrainingSet.load()
    base = shipped[~np.isin(shipped.family, list(left_out))]
    rows = base.split()[0]
    return replace(starter, forest=fit(rows), members=fit_members(rows), about={}), base
