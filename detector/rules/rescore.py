"""After a swap: the new model's view of the evidence kept, so that what leaked earlier becomes a case."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from exfilwatch.detector.evidence.collect import OWN_DOMAIN
from exfilwatch.detector.evidence.tables import IDLE, Tables, samples_of
from exfilwatch.detector.model.file import FLAGGED, MARGIN
from exfilwatch.detector.model.forest import Forest
from exfilwatch.detector.rules.dispatch import CHANNEL_SUSPICION, FEWEST_NAMES
from exfilwatch.detector.rules.suspicion import suspicion_of
from exfilwatch.sensor.features import registry as c

_MOST_OF_SAMPLE = 8  # names that one sample stands for


def rescore(
    tables: Tables, forest: Forest, now: float, is_forwarder: Callable[[int], bool]
) -> list[list[int]]:
    """The slots of each new case: a channel that tips alone, or a client's rotation."""
    evidence = tables.evidence
    missed = (evidence["case"] == 0) | (evidence["flagged_names"] == 0)  # a label may have made its case
    recent = (evidence["serial"] != 0) & missed & (now - evidence["last"] <= IDLE)
    slots = np.flatnonzero(recent & (evidence["names"] >= FEWEST_NAMES))
    peaks: dict[int, float] = {}
    pools: dict[int, list[int]] = {}
    for slot in slots[np.argsort(evidence["serial"][slots])].tolist():
        record, samples = evidence[slot], samples_of(tables, slot)
        samples["score"] = forest.score(samples["features"])
        peak = _weigh_again(record, samples)
        if record["flagged_names"] >= FEWEST_NAMES:
            peaks[slot], latest = peak, samples[samples["ts"].argmax()]
            is_own = latest["features"][c.DOMAIN_NEW_SHARE] >= OWN_DOMAIN and not latest["familiar"]
            if is_own and not is_forwarder(slot):
                pools.setdefault(int(record["client"]), []).append(slot)
    alone = [[slot] for slot, peak in peaks.items() if peak >= CHANNEL_SUSPICION]
    rotations = [pool for pool in pools.values() if len(pool) >= FEWEST_NAMES]
    return [pool for pool in rotations if sum(map(peaks.__getitem__, pool)) >= CHANNEL_SUSPICION] + alone


def _weigh_again(record: Any, samples: NDArray[Any]) -> float:
    """Return the highest that its suspicion would have been."""
    in_order = samples[np.argsort(samples["ts"], kind="stable")]
    distinct = in_order[in_order["features"][:, c.NOVELTY] != c.REPEATED]
    scores, stands_for = distinct["score"], min(record["names"] / max(len(distinct), 1), _MOST_OF_SAMPLE)
    suspicion = peak = 0.0
    if np.any(scores >= FLAGGED):
        for sample in distinct:
            added = suspicion_of(sample["score"], sample["features"], sample["qtype"], sample["familiar"])
            suspicion = max(suspicion + added * stands_for, 0.0)
            peak = max(peak, suspicion)
    record["suspicion"], record["flagged_names"] = suspicion, np.count_nonzero(scores >= FLAGGED)
    record["suspect_names"] = np.count_nonzero(scores >= MARGIN[0])
    record["margin_names"] = record["suspect_names"] - np.count_nonzero(scores > MARGIN[1])
    return peak
