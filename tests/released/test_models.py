"""The release's models: two in files, and both versions in the store."""

import json

import numpy as np
import pytest

from exfilwatch.appliance.store import models
from exfilwatch.detector.model.file import Model
from exfilwatch.sensor.features.registry import FEATURES
from support.commands import replayed


def scores_of(model, recorded):
    """A feature that the release lacked is 0, and must not matter to its models."""
    features = np.zeros((len(recorded["length"]), len(FEATURES)), np.float32)
    for name, column in recorded.items():
        features[:, FEATURES.index(name)] = column
    return model.forest.score(features).tolist()


def test_a_model_file_gives_the_same_scores(released, expected):
    scores = scores_of(Model.load(released / "first.model"), expected["models"]["features"])
    assert scores == pytest.approx(expected["models"]["scores"]["1"], abs=1e-6)


def test_the_model_that_shipped_gives_the_same_scores(released):
    recorded = json.loads((released / "shipped.json").read_text())
    scores = scores_of(Model.load(released / "shipped.model"), recorded["features"])
    assert scores == pytest.approx(recorded["scores"]["1"], abs=1e-6)


@pytest.mark.parametrize("number", [1, 2])
def test_a_stored_version_gives_the_same_scores(connection, expected, number):
    scores = scores_of(models.load(connection, number), expected["models"]["features"])
    assert scores == pytest.approx(expected["models"]["scores"][str(number)], abs=1e-6)


def test_the_retrained_version_is_current(connection):
    current = models.current(connection)
    assert current.number == 2
    assert current.parent == 1


@pytest.mark.parametrize("name", ["first.model", "shipped.model"])
def test_a_model_file_finds_a_tunnel_in_a_replay(released, name):
    [case] = replayed("--model", released / name, released / "dns.log")
    assert case["domains"] == ["ongoing.com"]
    assert case["score"] > 0.9
