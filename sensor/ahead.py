"""Working ahead of a stream's consumer, on another core."""

import os
import sys
from collections.abc import Iterable, Iterator
from contextlib import suppress
from queue import Empty, Queue
from threading import Event, Thread
from typing import TypeVar

Item = TypeVar("Item")

_DEPTH = 2  # items that wait, which even out those that take longer


def has_spare_core() -> bool:
    cores = len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1
    return cores > 1


def ahead(items: Iterable[Item]) -> Iterator[Item]:
    """The same items and the same error, made in a thread. Kernels let go of Python's lock meanwhile.

    Nobody waits for that thread, since its next item may be minutes away, or never come from a pipe.

    >>> list(ahead(range(5)))
    [0, 1, 2, 3, 4]
    """
    made: Queue[list[Item] | Exception] = Queue(_DEPTH)  # an empty list is the end
    is_unwanted = Event()
    Thread(target=_make, args=(items, made, is_unwanted), daemon=True).start()
    try:
        while found := made.get():
            if isinstance(found, Exception):
                raise found
            yield found[0]
    finally:
        is_unwanted.set()
        with suppress(Empty):
            made.get_nowait()  # the thread may be waiting for room


def _make(items: Iterable[Item], made: Queue[list[Item] | Exception], is_unwanted: Event) -> None:
    try:
        for item in items:
            made.put([item])
            if is_unwanted.is_set():
                return
        made.put([])
    except Exception as error:
        made.put(error)
