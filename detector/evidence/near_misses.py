"""The channels that have come closest to a case without opening one."""

from typing import NamedTuple

import numpy as np

from exfilwatch.detector.evidence.sample import name_of
from exfilwatch.detector.evidence.store import EvidenceStore
from exfilwatch.sensor import names

_LEAST_PROGRESS = 0.1  # of the way to a case; ordinary names bring less


class NearMiss(NamedTuple):
    client: str
    domain: str | None
    progress: float  # toward a case, which 1 opens
    queries: int
    bytes: int
    last: float
    sample: str  # its name with the highest score


def nearest(store: EvidenceStore, count: int, since: float = 0) -> list[NearMiss]:
    """The nearest first, of the channels whose evidence is still kept."""
    channels = store.channels()
    channels = channels.where(
        (channels.last >= since) & (channels.case == 0) & (channels.progress >= _LEAST_PROGRESS)
    )
    channels = channels.where(np.argsort(-channels.progress, kind="stable")[:count])
    found = []
    for slot, progress in zip(channels.slot.tolist(), channels.progress.tolist(), strict=True):
        one = store.get(slot)
        sample = names.to_text(name_of(one.samples[one.samples["score"].argmax()]))
        found.append(
            NearMiss(one.client, one.domain, min(progress, 1), one.queries, one.bytes, one.last, sample)
        )
    return found
