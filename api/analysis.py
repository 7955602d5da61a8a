"""Reading, scoring and comparing traffic. The examples use the files that docs/python.md makes."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np
import pandas as pd

from exfilwatch import frames
from exfilwatch.appliance.cli.output.replay_cases import ReplayCases
from exfilwatch.detector.cases.case import Case
from exfilwatch.detector.drift.diagnosis.compare import diagnose
from exfilwatch.detector.drift.diagnosis.result import Diagnosis
from exfilwatch.detector.drift.diagnosis.window import Window
from exfilwatch.detector.model.file import Model
from exfilwatch.detector.pipeline import Pipeline
from exfilwatch.sensor.batch import Batch
from exfilwatch.sensor.errors import InputError
from exfilwatch.sensor.features.registry import FEATURES
from exfilwatch.sensor.formats.logs.options import DateOrder
from exfilwatch.sensor.sources.merge import read_all
from exfilwatch.sensor.tally import Tally
from exfilwatch.traffic import File, Traffic, in_steps, model_of, settings_of, stream, warn


def read(
    *files: File,
    timezone: str | None = None,
    date_order: DateOrder | None = None,
    fields: Mapping[str, str] | None = None,
    config: File | None = None,
) -> pd.DataFrame:
    """The queries of captures, logs, tables or folders, as one stream. The options are those of `replay`.

    The columns are ts, client, qname, qtype, server, rcode, answer_bytes, process and label.
    `attrs["skipped"]` counts what was no query, by reason.

    >>> queries = exfilwatch.read("dns.csv")
    >>> queries["qname"][0]
    'www.example.com'
    """
    if not files:
        raise InputError("give at least one file or folder")
    options = settings_of(config, timezone=timezone, date_order=date_order, fields=fields).text_options()
    tally = Tally()
    frame = frames.from_batch(Batch.join(list(read_all([Path(file) for file in files], tally, options))))
    frame.attrs["skipped"] = dict(+tally.skipped)
    warn(tally)
    return frame


def score(
    queries: pd.DataFrame, *, model: Model | File | None = None, features: bool = False
) -> pd.DataFrame:
    """A copy with the columns domain and score, and with `features` one for each feature.

    A score depends on the queries before it, so rows are scored in time order. They keep their places.

    >>> scored = exfilwatch.score(exfilwatch.read("dns.csv"))
    >>> scored.groupby("domain")["score"].mean().idxmax()
    'leak.example'
    """
    batch = frames.to_batch(queries)
    order = np.argsort(batch.ts, kind="stable")
    places = np.argsort(order)
    parts = list(Pipeline(model_of(model)).run(in_steps(batch.take(order))))
    scored = queries.copy()
    scored["domain"] = frames.domains(batch, np.concatenate([part.facts for part in parts])[places])
    scored["score"] = np.concatenate([part.scores for part in parts])[places]
    if features:
        matrix = np.concatenate([part.features for part in parts])[places]
        for name, column in zip(FEATURES, matrix.T, strict=True):
            scored[f"feature_{name}"] = column
    return scored


def cases(traffic: Traffic, *, model: Model | File | None = None, config: File | None = None) -> pd.DataFrame:
    """A row for each case in a DataFrame, file or folder, with the fields of `replay --json`.

    >>> exfilwatch.cases("dns.csv")["domains"].tolist()
    [['leak.example']]
    """
    settings = settings_of(config)
    tally = Tally()
    pipeline = Pipeline(model_of(model), settings.policy())
    found: list[Case] = []
    replay = ReplayCases(as_json=False, on_case=found.append)
    for _ in replay.follow(pipeline, pipeline.run(stream(traffic, tally, settings.text_options()))):
        pass
    tally.warnings += replay.warnings()
    warn(tally)
    return frames.from_cases(found)


def compare(
    reference: Traffic, current: Traffic, *, model: Model | File | None = None, config: File | None = None
) -> Diagnosis:
    """What changed between two windows, and which kind of drift that is, as `exfilwatch drift` says it.

    >>> exfilwatch.compare("dns.csv", "dns.csv").measures()["volume_ratio"]
    1.0
    """
    settings = settings_of(config)
    loaded = model_of(model)
    windows = []
    for traffic in (reference, current):
        tally = Tally()
        batches = stream(traffic, tally, settings.text_options())
        windows.append(Window.of(Pipeline(loaded, settings.policy()), batches, tally))
        warn(tally)
    return diagnose(windows[0], windows[1])
