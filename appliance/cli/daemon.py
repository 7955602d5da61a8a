"""What every command that runs until it is stopped does first."""

import gc
import logging
import os
import signal
from collections.abc import Callable

from exfilwatch.appliance.cli.output import terminal

_YOUNG_OBJECTS = 10_000  # fewer than `main` allows, since a cycle may hold large arrays for as long


def begin() -> None:
    gc.set_threshold(_YOUNG_OBJECTS)
    os.umask(0o077)
    logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s", datefmt="%Y-%m-%d %H:%M:%S")
    logging.getLogger("exfilwatch").setLevel(logging.INFO)
    terminal.announce_compiling()


def stop_on_signals(stop: Callable[[], None]) -> None:
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda *_: stop())
