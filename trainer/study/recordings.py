"""Real files that stand in for the study's simulated traffic."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from exfilwatch.datasets import loaders
from exfilwatch.sensor.batch import BENIGN, EXFIL, Batch
from exfilwatch.sensor.errors import InputError
from exfilwatch.sensor.files import source_name
from exfilwatch.sensor.logs.options import TextOptions
from exfilwatch.sensor.tally import Tally

MOST_BENIGN, MOST_ATTACKS = 3_000_000, 200_000  # queries taken from the start of a file
_FEWEST_BENIGN = 1000


def benign(paths: Sequence[Path], tally: Tally, options: TextOptions) -> Batch | None:
    """All of their queries but those labelled exfil, each file's after the last one's."""
    parts: list[Batch] = []
    for path in paths:
        batches = loaders.read_labelled(path, tally, options, [loaders.NO_TUNNEL])
        batch = _first(MOST_BENIGN // len(paths), (batch.take(batch.label == BENIGN) for batch in batches))
        if len(batch) < _FEWEST_BENIGN:
            raise InputError(
                f"{source_name(path)}: the study needs {_FEWEST_BENIGN:,} benign queries in a file"
            )
        parts.append(replace(batch, ts=batch.ts - batch.ts[0] + (parts[-1].ts[-1] if parts else 0)))
    return Batch.join(parts) if parts else None


def attacks(paths: Sequence[Path], tunnels: Sequence[str], tally: Tally, options: TextOptions) -> list[Batch]:
    """The exfiltration of each client in each file. With no labels and no tunnels, that is every query."""
    found = []
    for source in loaders.sources(paths, tunnels or [loaders.ALL_TUNNEL]):
        batches = loaders.read_labelled(source.path, tally, options, source.tunnels)
        batch = _first(MOST_ATTACKS, (batch.take(batch.label == EXFIL) for batch in batches))
        if not len(batch) and source.path in paths:
            raise InputError(f"{source_name(source.path)}: none of its queries is exfiltration")
        clients = np.unique(batch.client, axis=0, return_inverse=True)[1].ravel()
        found += [batch.take(clients == client) for client in np.unique(clients)]
    if paths and not found:
        raise InputError(f"{source_name(paths[0])}: none of its files holds exfiltration")
    return found


def _first(most: int, batches: Iterator[Batch]) -> Batch:
    parts = []
    for batch in batches:
        parts.append(batch.slice(0, min(len(batch), most)))
        if (most := most - len(batch)) <= 0:
            break
    return Batch.join(parts).in_time_order()
