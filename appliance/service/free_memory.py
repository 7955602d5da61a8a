"""Giving freed memory back to the system.

An allocator keeps what was freed, for each thread apart. Checkpoints, searches and compaction each need
tens of megabytes for a moment, so the process would come to hold the sum of all their peaks.
"""

import ctypes
from contextlib import suppress

import pyarrow as pa


def release() -> None:
    pa.default_memory_pool().release_unused()
    with suppress(AttributeError):  # only glibc has it
        ctypes.CDLL(None).malloc_trim(0)
