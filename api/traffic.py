"""What the functions are given, as the streams, models and settings that commands work with."""

import warnings
from collections.abc import Iterator, Sequence
from os import PathLike
from pathlib import Path

import pandas as pd

from exfilwatch import frames
from exfilwatch.appliance import settings
from exfilwatch.datasets.loaders import labelled_files
from exfilwatch.detector.model.file import Model
from exfilwatch.sensor.batch import UNLABELLED, Batch
from exfilwatch.sensor.errors import InputError
from exfilwatch.sensor.formats.logs.options import TextOptions
from exfilwatch.sensor.sources import files, merge
from exfilwatch.sensor.tally import Tally
from exfilwatch.trainer.evaluation.evaluator import Stream

File = str | PathLike[str]
Traffic = pd.DataFrame | File

_CALLER = 3  # the stack level of whoever called a public function


class InputWarning(UserWarning):
    """Part of a source could not be used, as when a capture is cut off."""


def settings_of(config: File | None, **flags: object) -> settings.Settings:
    return settings.load(Path(config) if config else None, **flags)


def model_of(model: Model | File | None) -> Model:
    return model if isinstance(model, Model) else Model.load(Path(model) if model else None)


def listed(texts: str | Sequence[str]) -> list[str]:
    """One text is not taken for a list of its characters."""
    return [texts] if isinstance(texts, str) else list(texts)


def in_steps(batch: Batch) -> Iterator[Batch]:
    for start in range(0, len(batch), merge.MAX_BATCH):
        yield batch.slice(start, start + merge.MAX_BATCH)


def stream(traffic: Traffic, tally: Tally, options: TextOptions) -> Iterator[Batch]:
    """In time order."""
    if not isinstance(traffic, pd.DataFrame):
        return merge.read_all([Path(traffic)], tally, options)
    tally.queries += len(traffic)
    return in_steps(frames.to_batch(traffic).in_time_order())


def labelled(
    given: Sequence[Traffic], tunnels: Sequence[str], tally: Tally, options: TextOptions
) -> Iterator[Stream]:
    """Each DataFrame and each file is a stream of its own."""
    if not given:
        raise InputError("give at least one DataFrame or file")
    for number, traffic in enumerate(given, 1):
        if isinstance(traffic, pd.DataFrame):
            yield _labelled_frame(traffic, f"DataFrame {number}", tunnels, tally)
            continue
        for source in labelled_files.sources([Path(traffic)], tunnels):
            batches = labelled_files.read_labelled(source.path, tally, options, source.tunnels)
            yield Stream(files.source_name(source.path), source.family, batches)


def warn(tally: Tally) -> None:
    for warning in tally.warnings:
        warnings.warn(warning, InputWarning, stacklevel=_CALLER)


def _labelled_frame(frame: pd.DataFrame, name: str, tunnels: Sequence[str], tally: Tally) -> Stream:
    batch = frames.to_batch(frame).in_time_order()
    if tunnels:
        return Stream(name, name, labelled_files.with_tunnels(in_steps(batch), tunnels, name, tally))
    if (batch.label == UNLABELLED).all():
        raise InputError(f"{name}: no query is labelled: give it a column label, or name its tunnels")
    return Stream(name, name, in_steps(batch))
