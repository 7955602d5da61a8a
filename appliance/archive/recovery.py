"""The queries that a crash took from the pipeline's memory, and that no source can give again."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

from exfilwatch.appliance.archive import columns, files, parquet
from exfilwatch.appliance.archive.mark import Span
from exfilwatch.sensor.batch import Batch

MOST_QUERIES = 2_000_000  # the latest; new queries wait meanwhile, and these take seconds to score
_BATCH = 32_768  # queries


def live_queries(root: Path, span: Span) -> Iterator[Batch]:
    """In the order in which they were scored. Nothing may compact the folder meanwhile."""
    start, end = span
    start = max(start, end - MOST_QUERIES)
    tables = []
    for file in files.under(root):
        if file.last < start or file.first >= end or file.is_damaged or not files.check(file):
            continue
        with suppress(*parquet.FAILURES):
            for group in parquet.row_groups(file.path):
                tables.append(group.filter(pc.and_(group["live"], pc.greater_equal(group["serial"], start))))
    if tables:
        table = pa.concat_tables(tables).sort_by("serial")
        for at in range(0, len(table), _BATCH):
            yield columns.to_batch(table[at : at + _BATCH])
