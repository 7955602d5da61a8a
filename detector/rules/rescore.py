"""After a swap: the kept samples of the last week as queries again, with the new model's scores."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from exfilwatch.detector.evidence.queries import Queries
from exfilwatch.detector.evidence.sample import SAMPLE
from exfilwatch.detector.evidence.store import EvidenceStore
from exfilwatch.detector.model.forest import Forest
from exfilwatch.detector.thresholds import THRESHOLDS
from exfilwatch.sensor import hosts
from exfilwatch.sensor.batch import Batch
from exfilwatch.sensor.features.extractor import read_keys
from exfilwatch.sensor.features.novelty import ORIGINAL
from exfilwatch.sensor.features.registry import NOVELTY, REPEATED
from exfilwatch.sensor.names import MAX_NAME

_MOST_OF_SAMPLE = 8  # names that one sample stands for


class Rescored(NamedTuple):
    scores: dict[int, NDArray[np.float32]]  # of each channel's samples, by its slot
    queries: Queries  # all of them, in time order


def rescore(store: EvidenceStore, forest: Forest, now: float) -> Rescored | None:
    """Of the channels that no model has put in a case; None if there are none."""
    channels = store.channels()
    is_missed = (channels.case == 0) | (channels.flagged_names == 0)  # a label may have made its case
    is_recent = now - channels.last <= THRESHOLDS.idle
    channels = channels.where(is_missed & is_recent)
    slots = channels.slot.tolist()
    if not slots:
        return None
    parts = [store.samples(slot) for slot in slots]
    sizes = [len(part) for part in parts]
    samples = np.concatenate(parts, dtype=SAMPLE)
    scores = forest.score(samples["features"])
    by_slot = dict(zip(slots, np.split(scores, np.cumsum(sizes)[:-1]), strict=True))

    order = np.argsort(samples["ts"], kind="stable")
    owners = np.repeat(np.arange(len(slots)), sizes)[order]
    samples = samples[order]
    features = np.ascontiguousarray(samples["features"])
    distinct = np.bincount(owners, features[:, NOVELTY] != REPEATED)
    weights = np.clip(channels.names / np.maximum(distinct, 1), 1, _MOST_OF_SAMPLE).astype(np.float32)
    clients = [store.client(slot) for slot in slots]
    addresses = [hosts.without_site(client, store.aliases) for client in clients]
    batch = Batch(
        ts=samples["ts"].copy(),
        client=np.array(clients, np.uint64)[owners],
        qtype=samples["qtype"].copy(),
        names=samples["name"][np.arange(MAX_NAME) < samples["size"][:, None]],
        offsets=np.append(0, np.cumsum(samples["size"], dtype=np.int64)),
    )
    facts = read_keys(batch, store.seed)
    facts["novelty"] = features[:, NOVELTY]
    facts["copy"] = ORIGINAL
    facts["opens_channel"] = facts["opens_domain"] = False
    queries = Queries.of(batch, np.array(addresses, np.uint64)[owners], facts, features, scores[order])
    return Rescored(by_slot, queries._replace(weights=weights[owners]))
