"""Varied copies of a few labelled rows, so that trees draw a region around them and not a point at each;
and counterexamples, so that the region ends."""

from dataclasses import replace

import numpy as np
from numpy.random import Generator

from exfilwatch.sensor.batch import BENIGN, EXFIL
from exfilwatch.sensor.features.registry import NOVELTY, REGISTRY, Knob, Scale, Theme
from exfilwatch.trainer.training.dataset import TrainingSet

_COPIES = 24  # of each row
_MOST_ROWS = 32_000  # in all, unless there are more to begin with
_JITTER = 0.09  # the sigma of the logarithm of each feature's noise
_VARIED_SHARE = 0.7  # of a tunnel's copies, whose knobs are turned
_TURNS = {Knob.SIZE: 0.3, Knob.PACE: 1.5, Knob.RHYTHM: 0.8, Knob.BURST: 0.5, Knob.FRAMING: 0.3}  # likewise

_IS_CATEGORY = np.array([feature.scale is Scale.CATEGORY for feature in REGISTRY])
_IS_SHARE = np.array([feature.scale is Scale.SHARE for feature in REGISTRY])
# Those that tell how one name is made, and not where it goes or what its channel has done.
_NAME_THEMES = (Theme.SIZE, Theme.SPELLING, Theme.ALPHABET, Theme.FRESHNESS, Theme.CONTENT)
_OF_NAME = [NOVELTY, *(at for at, feature in enumerate(REGISTRY) if feature.theme in _NAME_THEMES)]


def augment(rows: TrainingSet, boldness: float, rng: Generator) -> TrainingSet:
    """Each copy has a little noise. Most copies of a tunnel also turn its owner's knobs: the size of
    names, their pace and their rhythm."""
    each = int(np.clip(_MOST_ROWS // max(len(rows), 1), 1, _COPIES))
    copies = rows[np.repeat(np.arange(len(rows)), each)]
    noise = rng.lognormal(0, _JITTER * boldness, copies.features.shape).astype(np.float32)
    noise[:, _IS_CATEGORY] = 1
    is_varied = (copies.label == EXFIL) & (rng.random(len(copies)) < _VARIED_SHARE)
    for knob, sigma in _TURNS.items():
        turn = np.where(is_varied, rng.lognormal(0, sigma * boldness, len(copies)), 1)
        noise[:, [feature.knob is knob for feature in REGISTRY]] *= turn[:, None]
    features = copies.features * noise
    features[:, _IS_SHARE] = np.minimum(features[:, _IS_SHARE], 1)
    return replace(copies, features=features)


def counterexamples(copies: TrainingSet, base: TrainingSet, rng: Generator) -> TrainingSet:
    """The tunnels' rows, each with a benign name of the base set in place of its own.

    Few benign channels send as many names to a domain of their own as a tunnel does. Without these rows
    a tree learns just that, and flags the next crawler or scanner whatever its names are like.
    """
    tunnels = copies[copies.label == EXFIL]
    donors = rng.choice(np.flatnonzero(base.label == BENIGN), len(tunnels))
    features = tunnels.features.copy()
    features[:, _OF_NAME] = base.features[donors][:, _OF_NAME]
    return replace(tunnels, features=features, label=np.full(len(tunnels), BENIGN, np.int8))
