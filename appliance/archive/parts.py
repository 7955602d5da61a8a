"""A large file keeps each part of the domains in row groups of its own, which other searches pass over.

Most of a search's time goes into unpacking each row group's names and domains. A domain's part follows
from its last two labels, so all that lies under a zone is in the zone's part.
"""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from exfilwatch.appliance.archive.schema import SCHEMA

PARTS = 4  # more would slow a search by client, which reads every part
MIXED = PARTS  # in place of a part, in a row group that has all of them
FEWEST_ROWS = 32_768  # that are worth parting, since each row group lists its clients again

_COLUMN = SCHEMA.get_field_index("part")


def part_of(zone: str) -> int | None:
    """None for a single label, under which there are domains of every part."""
    if "." not in zone:
        return None
    text = np.frombuffer(zone.encode(), np.uint8)
    return int(_parts(text, np.array([0, len(text)]))[0])


def parted(table: pa.Table) -> Iterator[pa.Table]:
    """In a part each client's queries are together, so that a search by client can skip most rows."""
    if len(table) < FEWEST_ROWS:
        yield _in_part(table, MIXED)
        return
    table = table.combine_chunks()  # or each part's `take` would
    encoded = table["domain"].combine_chunks().dictionary_encode()
    _, offsets, text = encoded.dictionary.buffers()
    ends = np.frombuffer(offsets, np.int32, len(encoded.dictionary) + 1)
    of_rows = _parts(np.frombuffer(text, np.uint8, ends[-1]), ends)[encoded.indices.to_numpy()]
    clients = table["client"].combine_chunks().dictionary_encode().indices.to_numpy()
    by_client = np.argsort(clients.astype(np.uint16), kind="stable")  # so narrow a key sorts in linear time
    for part in range(PARTS):
        rows = by_client[of_rows[by_client] == part]
        if len(rows):
            yield _in_part(table.take(rows), part)


def _parts(text: NDArray[np.uint8], offsets: NDArray[np.int32]) -> NDArray[np.int64]:
    """By the sum of the bytes in the last two labels. Files on disk depend on it, so it can't change."""
    ends = offsets[1:]
    label_starts = np.append([0, 0], np.flatnonzero(text == ord(".")) + 1)
    second_last = label_starts[np.searchsorted(label_starts, ends, side="right") - 2]
    starts = np.maximum(second_last, offsets[:-1])
    sums = np.append(0, np.cumsum(text, dtype=np.int64))
    return np.asarray((sums[ends] - sums[starts]) % PARTS)


def _in_part(table: pa.Table, part: int) -> pa.Table:
    return table.set_column(_COLUMN, SCHEMA.field(_COLUMN), pa.array(np.full(len(table), part, np.uint8)))
