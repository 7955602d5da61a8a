"""Readers for every file that is no packet capture: the plain table, DNS logs and dnstap.

    stream ─▶ lines ─▶ parser ─┬▶ table ─┬▶ order ─▶ batches
                               └▶ log ───┘

`lines` cuts bytes into whole lines. `parser` takes the format from the first line that any format
recognises, and from there on turns lines into batches. It does no I/O and can save its state, so a
followed file uses it too. `order` puts the batches in time order.

A table is read a block at a time, by the kernels in `cells`. A log is read a line at a time: each format
is one module with a `record.LogFormat`, whose function turns a line into a `Record`. To add a format,
write that module and list it in `log.formats`.

All formats share the meaning of a time (`times`), a name (`name_text`), and a host, type or label
(`values`), and report in the same way the records that gave no query (`skips`).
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
