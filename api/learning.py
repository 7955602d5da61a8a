"""Training and measuring models. The examples use the files that docs/python.md makes."""

from collections.abc import Sequence
from pathlib import Path

from exfilwatch.appliance.atomic_file import replacing
from exfilwatch.detector.model.file import Model
from exfilwatch.sensor.tally import Tally
from exfilwatch.traffic import File, Traffic, labelled, listed, model_of, settings_of, warn
from exfilwatch.trainer.evaluation import evaluator
from exfilwatch.trainer.evaluation.metrics import Evaluation
from exfilwatch.trainer.training import own_model


def train(
    *traffic: Traffic,
    tunnels: str | Sequence[str] = (),
    base: bool = True,
    out: File | None = None,
    config: File | None = None,
) -> Model:
    """Fit a model on labelled traffic, as `exfilwatch train` does, and write it to `out` if that is given.

    Queries with no label are exfil if they lie under one of `tunnels`, and otherwise benign. With `base`,
    the model also learns all that the shipped one knows.

    >>> model = exfilwatch.train("dns.csv", tunnels="leak.example", base=False)
    >>> model.about["base"]
    False
    """
    tally = Tally()
    streams = labelled(traffic, listed(tunnels), tally, settings_of(config).text_options())
    model = own_model.train(streams, Path(out).stem if out else "unnamed", base).model
    if out:
        sources = [Path(one) for one in traffic if isinstance(one, str | Path)]
        with replacing(Path(out), sources) as file:
            file.write(model.to_bytes())
    warn(tally)
    return model


def evaluate(
    *traffic: Traffic,
    tunnels: str | Sequence[str] = (),
    model: Model | File | None = None,
    config: File | None = None,
) -> Evaluation:
    """Measure a model and the baselines on labelled traffic, as `exfilwatch evaluate` does.

    >>> found = exfilwatch.evaluate("dns.csv", tunnels="leak.example")
    >>> found.overall["forest"].per_case.recall.value
    1.0
    """
    settings = settings_of(config)
    tally = Tally()
    streams = labelled(traffic, listed(tunnels), tally, settings.text_options())
    found = evaluator.evaluate(streams, model_of(model), settings.policy())
    warn(tally)
    return found
