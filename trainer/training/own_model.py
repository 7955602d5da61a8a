"""A model from a user's own labelled traffic, for `exfilwatch train` and `exfilwatch.train`."""

from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from exfilwatch.detector.model.file import Model
from exfilwatch.sensor.batch import EXFIL
from exfilwatch.sensor.errors import InputError
from exfilwatch.trainer.evaluation.evaluator import Stream
from exfilwatch.trainer.training.dataset import TrainingSet, rows_of, without_reputation
from exfilwatch.trainer.training.fitting import fit


class Trained(NamedTuple):
    model: Model
    exfil: int  # of the user's queries that were sampled, as is the next
    benign: int


def train(streams: Iterable[Stream], name: str, base: bool) -> Trained:
    """With `base`, the model also learns from the set that the shipped model was fitted on."""
    starter = Model.load()
    sources = []
    parts = []
    for stream in streams:
        sources.append(stream.name)
        parts.append(rows_of(map(without_reputation, stream.batches), starter.trigrams, stream.family))
    own = TrainingSet.join(parts)
    if not len(own):
        raise InputError(f"{sources[0]}: too few labelled queries to learn from")
    rows = own.added_to(TrainingSet.load().split()[0]) if base else own
    files = [Path(source).name for source in sources]
    model = starter.refitted(fit(rows), name=name, files=files, rows=len(rows), base=base)
    exfil = int((own.label == EXFIL).sum())
    return Trained(model, exfil, len(own) - exfil)
