"""What a case is seen against: when each domain was first asked for and by how many, and usual features."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from exfilwatch.appliance.store.context import History, Usual
from exfilwatch.detector.pipeline import Pipeline, Scored
from exfilwatch.detector.thresholds import MARGIN
from exfilwatch.sensor.batch import Batch, Query
from exfilwatch.sensor.features.extractor import DOMAINS_KEPT, read_keys
from exfilwatch.sensor.features.registry import FEATURES, LENGTH, WIDTH
from exfilwatch.sensor.features.saved_tables import feature_names, matrix_from, restore_together

_DOMAIN = np.dtype([("key", "i8"), ("first", "f8"), ("hosts", "i8")])
_CHANNELS = 4096  # sampled for the usual features
_FEWEST_CHANNELS = 50  # from which anything is called usual
_LOOKED_AT = 256  # queries of a batch


class DomainContext:
    """A domain has the slot that it has in the pipeline, and is forgotten when the pipeline forgets it."""

    def __init__(self) -> None:
        self._domains = np.zeros(DOMAINS_KEPT, _DOMAIN)
        # A channel has one place, so that a busy one counts no more than a quiet one.
        self._features = np.zeros((_CHANNELS, WIDTH), np.float32)

    def note(self, scored: Scored) -> None:
        facts = scored.facts
        domains = self._domains
        opened = np.flatnonzero(facts["opens_domain"])
        slots = facts["domain_slot"][opened]
        domains["key"][slots] = facts["domain"][opened]
        domains["first"][slots] = scored.batch.ts[opened]
        domains["hosts"][slots] = 0
        joined = facts[facts["opens_channel"]]
        slots = joined["domain_slot"]
        np.add.at(domains["hosts"], slots, domains["key"][slots] == joined["domain"])

        rows = np.arange(0, len(facts), len(facts) // _LOOKED_AT + 1)
        rows = rows[(scored.scores[rows] < MARGIN[0]) & (scored.features[rows, LENGTH] > 0)]
        self._features[facts["channel"][rows] % _CHANNELS] = scored.features[rows]

    def histories(self, domains: Iterable[str], pipeline: Pipeline) -> list[History]:
        wanted = list(domains)
        # A name under each, since `corp.lan` by itself has no domain.
        named = Batch.from_queries(Query(0, "::1", f"a.{domain}") for domain in wanted)
        keys = read_keys(named, pipeline.seed)["domain"]
        found = self._domains[np.isin(self._domains["key"], keys)]
        known = {key: (first, hosts) for key, first, hosts in found.tolist()}
        return [
            History(one, *known[key]) for one, key in zip(wanted, keys.tolist(), strict=True) if key in known
        ]

    def usual(self) -> dict[str, Usual]:
        """Of channels with a subdomain that the model calls ordinary; empty while there are few."""
        rows = self._features[self._features[:, LENGTH] > 0]
        if len(rows) < _FEWEST_CHANNELS:
            return {}
        percentiles = np.percentile(rows, [5, 50, 95], axis=0).T.tolist()
        return {name: Usual(*values) for name, values in zip(FEATURES, percentiles, strict=True)}

    def save(self) -> dict[str, NDArray[Any]]:
        """Live views, under names that the pipeline's own don't have."""
        return {"background_domains": self._domains, "background_features": self._features}

    def restore(self, saved: Mapping[str, NDArray[Any]]) -> None:
        restore_together({"background_domains": self._domains}, saved)
        features = matrix_from(saved["background_features"], feature_names(saved))
        self._features[: len(features)] = features[:_CHANNELS]
