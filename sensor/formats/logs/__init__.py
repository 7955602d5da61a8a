"""Readers for every file that is no packet capture: the plain table, DNS logs and dnstap.

`lines` cuts bytes into whole lines. `parser` finds the format from the first line that one claims,
and from there on turns lines into batches; it does no I/O, so a followed file uses it too. `order`
puts the batches in time order. Each format is one module, and all share the meaning of a time
(`times`), a name (`name_text`), and a host, type or label (`values`).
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
