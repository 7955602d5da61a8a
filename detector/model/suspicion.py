"""The second stage's fitted model: how far one distinct name takes its channel toward a case.

A name's suspicion is a share of a case, and a fading sum of 1 opens one. It is never negative, so
polling, padding and repeats take nothing away, and one name can be enough. What
speaks for a name, such as a famous domain, divides it and can't make it zero.

It is a sum of a few terms, each the exponential of a weighted sum of `INPUTS`. There are weights for
each `Sum`, since a name that means little in one channel may mean more across many.
"""

import math
from enum import IntEnum

import numpy as np
from numpy.typing import NDArray

from exfilwatch.detector.model.shapes import bytes_carried
from exfilwatch.sensor.features import context, world
from exfilwatch.sensor.features import registry as c
from exfilwatch.sensor.kernels.compile import inline, kernel

Weights = NDArray[np.float64]  # by sum, term and input


class Sum(IntEnum):
    CHANNEL = 0  # one client, one domain
    ROTATION = 1  # one client, many domains
    DOMAIN = 2  # many clients, one domain


# Each input, and whether it can only raise suspicion (1) or only lower it (-1).
INPUTS = {
    "constant": 0,
    "score": 1,
    "odds": 1,
    "size": 1,
    "large size": 1,
    "opaque": 1,
    "decodes": 1,
    "pointer record": 1,
    "text record": 1,
    "rare record": 1,
    "known domain": -1,
    "famous domain": -1,
    "local": -1,
    "known shape": -1,
    "service label": -1,
    "sent by others": -1,
    "domain's clients": -1,
    "domain's age": -1,
}
WIDTH = len(INPUTS)

_SUREST = 0.99  # a forest of forty trees says nothing finer
_DIGEST_BYTES = 32  # of a SHA-256, which web pages put in names
_PLAINLY_TEXT = 24  # decoded bits


@inline
def describe(score: float, row: NDArray[np.float32], is_known: bool, inputs: NDArray[np.float64]) -> None:
    """Fill in a name's inputs, in the order of `INPUTS`, each scaled to about 1."""
    chance = min(max(score, 1 - _SUREST), _SUREST)
    carried = bytes_carried(row)
    inputs[0] = 1
    inputs[1] = chance
    inputs[2] = math.log(chance / (1 - chance)) / 4
    inputs[3] = math.log2(1 + carried) / 4
    inputs[4] = math.log2(max(carried / _DIGEST_BYTES, 1.0))
    inputs[5] = 1 - row[c.WORD_SHARE]
    inputs[6] = min(row[c.DECODED_BITS] / _PLAINLY_TEXT, 1.0)
    inputs[7] = row[c.RECORD_KIND] == context.POINTER
    inputs[8] = row[c.RECORD_KIND] == context.TEXT
    inputs[9] = row[c.RECORD_KIND] == context.RARE
    inputs[10] = row[c.RENOWN] >= world.KNOWN
    inputs[11] = row[c.RENOWN] >= world.FAMOUS
    inputs[12] = row[c.LOCAL]
    inputs[13] = is_known
    inputs[14] = row[c.SERVICE_LABEL]
    inputs[15] = row[c.NOVELTY] == c.SHARED
    inputs[16] = math.log2(max(row[c.DOMAIN_CLIENTS], 1.0)) / 5
    inputs[17] = min(row[c.DOMAIN_AGE], 1.0)


@inline
def suspicion_of(terms: NDArray[np.float64], inputs: NDArray[np.float64]) -> float:
    """`terms` are the weights of one `Sum`."""
    total = 0.0
    for term in range(len(terms)):
        exponent = 0.0
        for at in range(WIDTH):
            exponent += terms[term, at] * inputs[at]
        total += math.exp(exponent)
    return total


def inputs_of(
    scores: NDArray[np.float32], features: NDArray[np.float32], is_known: NDArray[np.bool_]
) -> NDArray[np.float64]:
    inputs = np.empty((len(scores), WIDTH))
    _describe_all(scores, np.ascontiguousarray(features), is_known, inputs)
    return inputs


@kernel
def _describe_all(
    scores: NDArray[np.float32],
    features: NDArray[np.float32],
    is_known: NDArray[np.bool_],
    inputs: NDArray[np.float64],
) -> None:
    for at in range(len(scores)):
        describe(scores[at], features[at], is_known[at], inputs[at])
