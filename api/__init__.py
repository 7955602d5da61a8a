"""Detect data leaving a network through DNS, from Python. docs/python.md has a tour.

    read       any capture, log or table as a pandas DataFrame
    score      the same queries, each with its score
    cases      what `exfilwatch replay` finds
    train      a `Model` from labelled traffic
    evaluate   a model and the baselines, measured on labelled traffic
    compare    what changed between two windows

These, and the other names in `__all__`, are the supported interface. They are written in `analysis`
and `learning`; `traffic` opens what they are given, and `frames` turns batches into DataFrames and back.

This folder installs as the package `exfilwatch` itself, and the other source folders below it. Python
runs this file before every command, so a name is imported only when it is first used.
"""

from importlib import import_module
from typing import TYPE_CHECKING

_HOMES = {
    "Diagnosis": "detector.drift.diagnosis.result",
    "Evaluation": "trainer.evaluation.metrics",
    "InputError": "sensor.errors",
    "InputWarning": "traffic",
    "Model": "detector.model.file",
    "cases": "analysis",
    "compare": "analysis",
    "evaluate": "learning",
    "read": "analysis",
    "score": "analysis",
    "train": "learning",
}

__all__ = [
    "Diagnosis",
    "Evaluation",
    "InputError",
    "InputWarning",
    "Model",
    "cases",
    "compare",
    "evaluate",
    "read",
    "score",
    "train",
]

if TYPE_CHECKING:
    from exfilwatch.analysis import cases, compare, read, score
    from exfilwatch.detector.drift.diagnosis.result import Diagnosis
    from exfilwatch.detector.model.file import Model
    from exfilwatch.learning import evaluate, train
    from exfilwatch.sensor.errors import InputError
    from exfilwatch.traffic import InputWarning
    from exfilwatch.trainer.evaluation.metrics import Evaluation
else:  # hidden from type checkers, which would take any misspelt name for one of its answers

    def __getattr__(name: str) -> object:
        if name not in _HOMES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)

    def __dir__() -> list[str]:
        return __all__
