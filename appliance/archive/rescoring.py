"""The archive's last week through a new model, to find the tunnels that the old model let pass.

The pipeline rescores its own samples at a swap, and at once. It has at most 16 names of a channel, and
none of a channel that it has evicted or never took for evidence. This takes longer, and reads them all.
"""

from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from exfilwatch.appliance.archive import columns, files, parquet
from exfilwatch.detector.evidence.record import Evidence
from exfilwatch.detector.evidence.suppression import Behaviour
from exfilwatch.detector.model.file import Model
from exfilwatch.detector.pipeline import Pipeline
from exfilwatch.detector.policy import Policy
from exfilwatch.detector.thresholds import DAY, FLAGGED, THRESHOLDS
from exfilwatch.sensor.features.extractor import read_keys

MOST_QUERIES = 20_000_000  # the latest; they take a minute or two of CPU
MOST_CHANNELS = 1000  # that are returned
_SPAN = THRESHOLDS.idle + DAY  # seconds; the extra day gives channels and domains their history
_WARM_UP_SHARE = DAY / _SPAN  # of the queries that are read
_GAIN = 2  # times as many of a case's queries must be flagged now as were at the time
_BATCH = 32_768  # queries


def missed_tunnels(
    root: Path, model: Model, policy: Policy, quiet: Sequence[Behaviour], seed: int, now: float
) -> list[list[Evidence]]:
    """The channels of each case that the model opens, and that is due to the model."""
    recent = [file for file in files.under(root) if file.may_hold(now - _SPAN, None)]
    end = max((file.last + 1 for file in recent), default=0)
    start = max(min((file.first for file in recent), default=0), end - MOST_QUERIES)
    # With no history every domain looks new, as it did to the old model only at the archive's very start.
    warm = start + (end - start) * _WARM_UP_SHARE if start else 0
    pipeline = Pipeline(model, policy, seed)
    pipeline.configure(quiet=quiet)
    pipeline.cases.noticed = set()
    flagged_then: Counter[int] = Counter()  # by channel
    flagged_now: Counter[int] = Counter()
    for table in _tables(sorted({file.path.parent for file in recent}), start, end):
        batch = columns.to_batch(table)
        scored = pipeline.process(batch)
        if table["serial"][0].as_py() >= warm:
            was_flagged = batch.take(np.array(table["score"]) >= FLAGGED)
            flagged_then.update(read_keys(was_flagged, seed)["channel"].tolist())
            flagged_now.update(scored.facts["channel"][scored.scores >= FLAGGED].tolist())
    pipeline.flush()
    found = []
    room = MOST_CHANNELS
    for slots in pipeline.cases.groups():
        keys = [pipeline.evidence.key(slot) for slot in slots]
        if room and sum(flagged_now[key] for key in keys) > _GAIN * sum(flagged_then[key] for key in keys):
            found.append([pipeline.evidence.get(slot) for slot in slots[:room]])
            room -= len(found[-1])
    return found


def _tables(folders: list[Path], start: int, end: int) -> Iterator[pa.Table]:
    """The queries with these serials: hour by hour, and in an hour as they were scored."""
    for folder in folders:
        for table in _of_folder(folder, start, end):
            for at in range(0, len(table), _BATCH):
                yield table[at : at + _BATCH]


def _of_folder(folder: Path, start: int, end: int) -> Iterator[pa.Table]:
    """The folder is listed anew for each file, since compaction goes on. A damaged file is passed over."""
    while unread := [file for file in files.current(folder) if file.last >= start and file.first < end]:
        file = unread[0]
        groups = []
        try:
            if not file.is_damaged and files.check(file):
                groups = list(parquet.row_groups(file.path))
        except FileNotFoundError:
            continue
        if groups:
            table = pa.concat_tables(groups)
            yield table.filter(pc.greater_equal(table["serial"], start)).sort_by("serial")
        start = file.last + 1
