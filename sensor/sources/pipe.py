"""A log that comes through a named pipe or standard input."""

import os
import select
from dataclasses import replace
from pathlib import Path

from exfilwatch.sensor.batch import Batch
from exfilwatch.sensor.errors import InputError
from exfilwatch.sensor.formats.logs.lines import MAX_LINE
from exfilwatch.sensor.formats.logs.options import TextOptions
from exfilwatch.sensor.formats.logs.parser import Parser
from exfilwatch.sensor.formats.logs.skips import SourceReport
from exfilwatch.sensor.sources.files import STANDARD_INPUT, source_name
from exfilwatch.sensor.tally import Tally


class Pipe:
    """A named pipe stays open from one writer to the next. The end of standard input is a problem."""

    def __init__(self, path: Path, options: TextOptions | None = None) -> None:
        self.name = source_name(path)
        self.tally = Tally()
        self._parser = Parser(
            SourceReport(self.name, self.tally), replace(options or TextOptions(), live=True)
        )
        try:
            # Opened for writing too, so that it doesn't end when its writer restarts.
            self._descriptor = os.dup(0) if path == STANDARD_INPUT else os.open(path, os.O_RDWR)
        except OSError as error:
            raise InputError(f"{self.name}: can't follow it: {error.strerror}") from None
        self._is_closed = False
        self._poll = select.poll()
        self._poll.register(self._descriptor, select.POLLIN)

    def poll(self, timeout: float) -> Batch | None:
        if self._is_closed:
            return None
        chunk = b""
        has_ended = False
        while len(chunk) < MAX_LINE and self._poll.poll(0 if chunk else timeout * 1000):
            more = os.read(self._descriptor, MAX_LINE - len(chunk))
            if not more:
                has_ended = True
                self._poll.unregister(self._descriptor)
                self.tally.problem = f"{self.name}: the program that wrote to it has ended"
                break
            chunk += more
        self.tally.bytes_read += len(chunk)
        batch = self._parser.parse(chunk, last=has_ended)
        self._parser.warn()
        self.tally.queries += len(batch)
        return batch.in_time_order() if len(batch) or len(batch.strays) else None

    def close(self) -> None:
        if not self._is_closed:
            os.close(self._descriptor)
        self._is_closed = True
