"""A model from a user's own labelled traffic, for `exfilwatch train` and `exfilwatch.train`."""

from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from exfilwatch.detector.model.file import Model
from exfilwatch.sensor.batch import EXFIL
from exfilwatch.sensor.errors import InputError
from exfilwatch.trainer.evaluation.evaluator import Stream
from exfilwatch.trainer.training.dataset import TrainingSet, without_reputation
from exfilwatch.trainer.training.fitting import Recipe
from exfilwatch.trainer.training.models import Material, fit_model, material_of


class Trained(NamedTuple):
    model: Model
    exfil: int  # of the user's queries that were sampled, as is the next
    benign: int


def train(streams: Iterable[Stream], name: str, base: bool) -> Trained:
    """With `base`, the model also learns from the set that the shipped model was fitted on."""
    starter = Model.load()
    sources = []
    parts = []
    for number, stream in enumerate(streams):
        sources.append(stream.name)
        parts.append(material_of(map(without_reputation, stream.batches), starter, stream.family, number))
    own, names = Material.join(parts)
    if not len(own):
        raise InputError(f"{sources[0]}: too few labelled queries to learn from")
    rows = own.added_to(TrainingSet.load().split()[0]) if base else own
    files = [Path(source).name for source in sources]
    model = fit_model(starter, rows, names, Recipe(), base, name=name, files=files, rows=len(rows), base=base)
    exfil = int((own.label == EXFIL).sum())
    return Trained(model, exfil, len(own) - exfil)
