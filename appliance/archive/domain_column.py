"""Each name's domain as text in lower case. A name with no domain gives its last two labels."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from exfilwatch.appliance.archive.schema import PLAIN
from exfilwatch.sensor.batch import Batch
from exfilwatch.sensor.domains import SuffixTable, scratch, split, suffix_table
from exfilwatch.sensor.kernels.compile import kernel
from exfilwatch.sensor.kernels.hashing import LOWER, Bytes, suffix_keys

_ESCAPE_BYTES = 4  # of \DDD
_IS_PLAIN = np.isin(np.arange(256), list(PLAIN))


class _Spelled(NamedTuple):
    text: Bytes
    offsets: NDArray[np.int32]
    has_domain: NDArray[np.bool_]


def domains_of(batch: Batch) -> tuple[pa.Array, NDArray[np.bool_]]:
    """The texts, and whether each is a real domain."""
    spelled = _Spelled(
        np.empty(_ESCAPE_BYTES * len(batch.names), np.uint8),
        np.zeros(len(batch) + 1, np.int32),
        np.empty(len(batch), np.bool_),
    )
    _spell_all(batch.names, batch.offsets, suffix_table(0), _IS_PLAIN, scratch(), spelled)
    buffers = [None, pa.py_buffer(spelled.offsets), pa.py_buffer(spelled.text)]
    return pa.Array.from_buffers(pa.string(), len(batch), buffers), spelled.has_domain


@kernel
def _spell_all(
    names: Bytes,
    offsets: NDArray[np.int64],
    suffixes: SuffixTable,
    is_plain: NDArray[np.bool_],
    room: NDArray[np.int64],
    spelled: _Spelled,
) -> None:
    starts = room[0]
    keys = room[1]
    text = spelled.text
    end = 0
    for row in range(len(offsets) - 1):
        name = names[offsets[row] : offsets[row + 1]]
        labels = suffix_keys(0, name, starts, keys)
        first = split(suffixes, name, labels, starts, keys)[1]
        spelled.has_domain[row] = first >= 0
        if first < 0:
            first = max(labels - 2, 0)
        for label in range(first, labels):
            if label > first:
                text[end] = ord(".")
                end += 1
            for at in range(starts[label] + 1, starts[label + 1]):
                byte = LOWER[name[at]]
                if is_plain[byte]:
                    text[end] = byte
                    end += 1
                else:
                    text[end] = ord("\\")
                    text[end + 1] = ord("0") + byte // 100
                    text[end + 2] = ord("0") + byte // 10 % 10
                    text[end + 3] = ord("0") + byte % 10
                    end += _ESCAPE_BYTES
        spelled.offsets[row + 1] = end
