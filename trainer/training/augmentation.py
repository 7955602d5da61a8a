"""Varied copies of a few labelled rows, so that trees draw a region around them and not a point at each."""

from dataclasses import replace

import numpy as np
from numpy.random import Generator

from exfilwatch.detector.evidence.tables import SAMPLES
from exfilwatch.sensor.batch import EXFIL
from exfilwatch.sensor.features import registry as c
from exfilwatch.trainer.training.dataset import TrainingSet

_COPIES, _JITTER, _VARIED = 24, 0.09, 0.7
# Features that move together, and how far, as the sigma of their logarithm.
_KNOBS = [
    ([c.LENGTH, c.LONGEST_LABEL, c.BITS, c.FRESH_BITS, c.NEW_BITS, c.MEAN_FRESH_BITS, c.MEAN_LENGTH], 0.3),
    ([c.GAP, c.MEAN_GAP], 1.5),
    ([c.GAP_SPREAD], 0.8),
    ([c.BURST], 0.5),
    ([c.FIXED_CHARS], 0.3),
]
_COUNTS = [c.SUBDOMAINS, c.ADDRESS, c.NOVELTY, c.DOMAIN_CLIENTS]
_SHARES = [c.DIGIT_SHARE, c.VOWEL_SHARE, c.HEX_SHARE, c.SYMBOL_SHARE, c.SWITCH_SHARE, c.DISTINCT_SHARE,
           c.DOMAIN_NEW_SHARE, c.OWN_SHARE]  # fmt: skip


def spread(rows: TrainingSet, boldness: float, rng: Generator) -> TrainingSet:
    """Each has a little noise. Most copies of a tunnel also turn its owner's knobs: the size of names,
    their pace and their rhythm."""
    copies = rows[np.repeat(np.arange(len(rows)), max(min(_COPIES, 2000 * SAMPLES // max(len(rows), 1)), 1))]
    noise = rng.lognormal(0, _JITTER * boldness, copies.features.shape).astype(np.float32)
    noise[:, _COUNTS] = 1
    is_varied = (copies.label == EXFIL) & (rng.random(len(copies)) < _VARIED)
    for columns, sigma in _KNOBS:
        noise[:, columns] *= np.where(is_varied, rng.lognormal(0, sigma * boldness, len(copies)), 1)[:, None]
    features = copies.features * noise
    features[:, _SHARES] = np.minimum(features[:, _SHARES], 1)
    return replace(copies, features=features)
