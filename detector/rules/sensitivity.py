"""How much each client's names count, by the sensitivity of its network."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from exfilwatch.detector.evidence.suppression import is_within
from exfilwatch.detector.policy import Policy, Sensitivity
from exfilwatch.detector.thresholds import THRESHOLDS
from exfilwatch.sensor import hosts
from exfilwatch.sensor.kernels.compile import inline

Gains = NDArray[Any]  # the narrowest network first, and last one that holds every host

_GAIN = np.dtype([("network", "i8", (2,)), ("mask", "i8", (2,)), ("gain", "f8")])
_STEPS = {Sensitivity.LOW: -1, Sensitivity.NORMAL: 0, Sensitivity.HIGH: 1}


def gains_of(policy: Policy) -> Gains:
    networks = sorted(policy.sensitivity_by_network, key=lambda network: network.num_addresses)
    levels = [*map(policy.sensitivity_by_network.__getitem__, networks), policy.sensitivity]
    gains = np.zeros(len(levels), _GAIN)
    gains["gain"] = [THRESHOLDS.sensitivity_step ** _STEPS[level] for level in levels]
    for entry, network in zip(gains, networks, strict=False):
        entry["network"], entry["mask"] = hosts.masked(network).view(np.int64)
    return gains


@inline
def gain_of(gains: Gains, address: NDArray[np.int64]) -> float:
    for at in range(len(gains) - 1):
        if is_within(gains[at]["network"], gains[at]["mask"], address):
            return float(gains[at]["gain"])
    return float(gains[len(gains) - 1]["gain"])
