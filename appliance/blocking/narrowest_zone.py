"""The narrowest zone that holds every name in a channel's evidence, which itself keeps only samples."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from exfilwatch.appliance.blocking.ordinary_names import is_everyday
from exfilwatch.detector.evidence.lookup import Lookup, slot_holding
from exfilwatch.detector.evidence.sample import name_of
from exfilwatch.detector.evidence.store import EvidenceStore
from exfilwatch.detector.pipeline import Scored
from exfilwatch.detector.thresholds import MARGIN, THRESHOLDS
from exfilwatch.sensor import names
from exfilwatch.sensor.kernels.compile import inline, kernel
from exfilwatch.sensor.kernels.hashing import LOWER, Bytes
from exfilwatch.sensor.kernels.lru_index import table
from exfilwatch.sensor.names import MAX_NAME

# Of which names a cover is.
_ALL = 0
_SUSPECT = 1

# One for each slot of the evidence. A zone is held at the end of its row, in lower case.
COVER = np.dtype(
    [("serial", "i8"), ("queries", "i8", (2,)), ("size", "u1", (2,)), ("zone", "u1", (2, MAX_NAME))],
    align=True,
)


def empty_covers() -> NDArray[Any]:
    return table(EvidenceStore.slots, COVER)


def note_covers(covers: NDArray[Any], scored: Scored, everyday: NDArray[np.bool_], evidence: Lookup) -> None:
    batch = scored.batch
    suspect = (scored.scores >= MARGIN[0]) & ~everyday
    _note(batch.names, batch.offsets, scored.facts, suspect, scored.evidence, evidence, covers)


def cover_of(covers: NDArray[Any], slot: int, store: EvidenceStore) -> bytes | None:
    """The zone of a channel's suspect names, or None if some of its names went unnoted.

    The client's ordinary use of the same domain is left out, unless the forest suspected so few
    names that the case rests on a label or on a later model.
    """
    cover = covers[slot]
    if cover["serial"] != store.serial(slot) or cover["queries"][_ALL] != store.channels([slot]).queries[0]:
        return None
    which = _SUSPECT if cover["queries"][_SUSPECT] >= THRESHOLDS.fewest_names else _ALL
    zone = cover["zone"][which, MAX_NAME - int(cover["size"][which]) :].tobytes()
    samples = store.samples(slot)  # which a later model may have scored again
    suspect = (samples["score"] >= MARGIN[0]) & ~is_everyday(samples["features"])
    return common_zone([zone, *map(name_of, samples[suspect])])


def common_zone(wires: list[bytes]) -> bytes:
    shared: list[bytes] = []
    for labels in zip(*(reversed(names.to_labels(wire.lower())) for wire in wires), strict=False):
        if len(set(labels)) > 1:
            break
        shared.append(labels[0])
    return names.from_labels(reversed(shared))


@kernel
def _note(
    buffer: Bytes,
    offsets: NDArray[np.int64],
    facts: NDArray[Any],
    suspect: NDArray[np.bool_],
    serials: NDArray[np.int64],
    evidence: Lookup,
    covers: NDArray[Any],
) -> None:
    for row in range(len(facts)):
        slot = slot_holding(evidence, facts[row]["channel"], serials[row]) if serials[row] else -1
        if slot < 0:
            continue
        cover = covers[slot]
        name = buffer[offsets[row] : offsets[row + 1]]
        if cover["serial"] != serials[row]:
            cover["serial"] = serials[row]
            cover["queries"][_ALL] = 0
            cover["queries"][_SUSPECT] = 0
        last = _SUSPECT if suspect[row] else _ALL
        for which in range(last + 1):
            zone = cover["zone"][which]
            if cover["queries"][which]:
                cover["size"][which] = _shared_size(zone[MAX_NAME - cover["size"][which] :], name)
            else:
                cover["size"][which] = len(name)
                for at in range(len(name)):
                    zone[MAX_NAME - len(name) + at] = LOWER[name[at]]
            cover["queries"][which] += 1


@inline
def _shared_size(zone: Bytes, name: Bytes) -> int:
    """The length of the longest run of whole labels that ends both."""
    equal = 0
    while (
        equal < min(len(zone), len(name))
        and zone[len(zone) - 1 - equal] == LOWER[name[len(name) - 1 - equal]]
    ):
        equal += 1
    of_zone, of_name = len(zone), len(name)  # what is left of each, from the start of a label
    while of_zone != of_name or of_zone > equal:
        if of_zone > of_name:
            of_zone -= 1 + int(np.int64(zone[len(zone) - of_zone]))
        else:
            of_name -= 1 + int(np.int64(name[len(name) - of_name]))
    return of_zone
