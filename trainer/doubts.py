"""Which labels to set aside when a model that was taught all of them fails the gate.

Every retraining teaches every label, so one wrong `exfil` would otherwise fail each later attempt too.
"""

import numpy as np

from exfilwatch.detector.reviews import looks
from exfilwatch.sensor.columns import DOMAIN_CLIENTS
from exfilwatch.trainer.labels import Label

_LATEST = 30  # labels, so that a heavy miss that can't be learned soon gives way to others
_FEWEST_NAMES = 10
_MOST_HEAVIER = 0.1  # the share of benign labels that may have sent more


def doubted(misses: list[Label], labels: list[Label]) -> list[Label]:
    """All of `misses` but the recent one that stands out most, and those that look like it; none, if
    none stands out. `labels` are all in force, oldest first."""
    benign = [label for label in labels if label.verdict == "benign"]
    leads = [miss for miss in misses if miss in labels[-_LATEST:] and _stands_out(miss, misses, benign)]
    kept = _like(max(leads, key=_bytes), misses) if leads else misses
    return [miss for miss in misses if miss not in kept]


def _stands_out(miss: Label, misses: list[Label], benign: list[Label]) -> bool:
    """Learned alone, a wrong label could pass the gate. So more than the label must speak for it."""
    sent, channels = _bytes(miss), list(miss.covered())
    return (
        sum(channel.names for channel in channels) >= _FEWEST_NAMES
        and all(channel.features[:, DOMAIN_CLIENTS].max() <= len(channels) for channel in channels)
        and sum(_bytes(label) > sent for label in benign) <= _MOST_HEAVIER * len(benign)
        and len(_like(miss, misses)) > len(_like(miss, benign))
    )


def _bytes(label: Label) -> int:
    return sum(evidence.bytes for evidence in label.covered())


def _like(label: Label, others: list[Label]) -> list[Label]:
    own = looks(next(label.covered()).features)
    return [
        other
        for other in others
        if any(np.abs(looks(evidence.features) - own).max() < 1 for evidence in other.covered())
    ]
