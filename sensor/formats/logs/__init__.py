"""Readers for every file that is no packet capture: the plain table, DNS logs and dnstap.

    stream ─▶ documents ─▶ parser ─┬▶ text_reader ─┬▶ reader ─▶ order ─▶ batches
                                   ├▶ json ────────┤
                                   └▶ table ───────┘

`documents` cuts bytes into one record a line. `parser` has `recognition` take the format from the first
lines, and then hands blocks of lines to a reader. It does no I/O and can save its state, so live sources
use it too. `order` puts the batches in time order.

A format is data: a `LogFormat` in the `catalog`. The three readers only cut lines into columns of `cells`,
one for each role, such as `qname`. From there all is shared, in `reader`: the `times`, the `meanings` of
names, hosts and types, the `pairing` of responses, and the count of the records that gave no query
(`skips`). Python reads only the distinct values of a column, and the odd cells.
"""

from collections.abc import Iterator
from typing import IO, TYPE_CHECKING

from exfilwatch.sensor.formats.logs.options import TextOptions
from exfilwatch.sensor.tally import Tally

if TYPE_CHECKING:
    from exfilwatch.sensor.batch import Batch


def read(
    stream: IO[bytes], source_name: str, tally: Tally, options: TextOptions | None = None
) -> Iterator["Batch"]:
    """The queries of a buffered stream, in time order. Raises InputError if it is in no known format.

    Adds to the tally's records, skips and warnings; bytes and queries are the caller's to count.
    """
    # Imported late, so that the command line can import `options` without numpy.
    from exfilwatch.sensor.formats.logs.stream import read_stream

    return read_stream(stream, source_name, tally, options or TextOptions())
