"""Real files that stand in for the study's simulated traffic."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from exfilwatch.datasets.loaders import labelled_files
from exfilwatch.sensor.batch import BENIGN, EXFIL, Batch
from exfilwatch.sensor.errors import InputError
from exfilwatch.sensor.formats.logs.options import TextOptions
from exfilwatch.sensor.sources.files import source_name
from exfilwatch.sensor.tally import Tally

MOST_BENIGN, MOST_ATTACKS = 3_000_000, 200_000  # queries taken from the start of a file
_FEWEST_BENIGN = 1000
_FEWEST_NAMES = 10  # a client with fewer distinct ones only shook hands, and sent no data


def benign(paths: Sequence[Path], tally: Tally, options: TextOptions) -> Batch | None:
    """All of their queries but those labelled exfil, each file's after the last one's."""
    parts: list[Batch] = []
    for path in paths:
        batches = labelled_files.read_labelled(path, tally, options, [labelled_files.NO_TUNNEL])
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
    for source in labelled_files.sources(paths, tunnels or [labelled_files.ALL_TUNNEL]):
        batches = labelled_files.read_labelled(source.path, tally, options, source.tunnels)
        batch = _first(MOST_ATTACKS, (batch.take(batch.label == EXFIL) for batch in batches))
        clients = np.unique(batch.client, axis=0, return_inverse=True)[1].ravel()
        sent = [batch.take(clients == client) for client in np.unique(clients)]
        found += [one for one in sent if len(set(map(one.name, range(len(one))))) >= _FEWEST_NAMES]
    if paths and not found:
        cause = f"no client sends {_FEWEST_NAMES} distinct names of exfiltration"
        raise InputError(f"{', '.join(map(source_name, paths))}: {cause}")
    return found


def _first(most: int, batches: Iterator[Batch]) -> Batch:
    parts = []
    for batch in batches:
        parts.append(batch.slice(0, min(len(batch), most)))
        if (most := most - len(batch)) <= 0:
            break
    return Batch.join(parts).in_time_order()
