"""Working ahead of a stream's consumer, on another core."""

import os
import sys
from collections import deque
from collections.abc import Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

Item = TypeVar("Item")

_DEPTH = 3  # items, which even out those that take longer


def has_spare_core() -> bool:
    cores = len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1
    return cores > 1


def ahead(items: Iterable[Item]) -> Iterator[Item]:
    """The same items and the same error, made in a thread. Kernels let go of Python's lock meanwhile.

    Stopping waits for the item in hand, so the items must not come from a pipe.

    >>> list(ahead(range(5)))
    [0, 1, 2, 3, 4]
    """
    boxed = ([item] for item in items)
    thread = ThreadPoolExecutor(1)
    try:
        coming: deque[Future[list[Item]]] = deque(thread.submit(next, boxed, []) for _ in range(_DEPTH))
        while box := coming.popleft().result():
            coming.append(thread.submit(next, boxed, []))
            yield box[0]
    finally:
        thread.shutdown(cancel_futures=True)
