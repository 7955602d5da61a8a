"""What a case's features are seen against: those of this network's ordinary channels."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from exfilwatch.appliance.store.context import Usual
from exfilwatch.detector.pipeline import Scored
from exfilwatch.detector.thresholds import MARGIN
from exfilwatch.sensor.features.registry import FEATURES, LENGTH, WIDTH
from exfilwatch.sensor.features.saved_tables import feature_names, matrix_from

_CHANNELS = 4096  # that are sampled
_FEWEST_CHANNELS = 50  # from which anything is called usual
_LOOKED_AT = 256  # queries of a batch


class UsualFeatures:
    def __init__(self) -> None:
        # A channel has one place, so that a busy one counts no more than a quiet one.
        self._features = np.zeros((_CHANNELS, WIDTH), np.float32)

    def note(self, scored: Scored) -> None:
        facts = scored.facts
        rows = np.arange(0, len(facts), len(facts) // _LOOKED_AT + 1)
        rows = rows[(scored.scores[rows] < MARGIN[0]) & (scored.features[rows, LENGTH] > 0)]
        self._features[facts["channel"][rows] % _CHANNELS] = scored.features[rows]

    def usual(self) -> dict[str, Usual]:
        """Of channels with a subdomain that the model calls ordinary; empty while there are few."""
        rows = self._features[self._features[:, LENGTH] > 0]
        if len(rows) < _FEWEST_CHANNELS:
            return {}
        percentiles = np.percentile(rows, [5, 50, 95], axis=0).T.tolist()
        return {name: Usual(*values) for name, values in zip(FEATURES, percentiles, strict=True)}

    def save(self) -> dict[str, NDArray[Any]]:
        """A live view, under a name that the pipeline's own don't have."""
        return {"background_features": self._features}

    def restore(self, saved: Mapping[str, NDArray[Any]]) -> None:
        features = matrix_from(saved["background_features"], feature_names(saved))
        self._features[: len(features)] = features[:_CHANNELS]
