"""Network namespaces, which keep a test's packets away from every real network."""

import ctypes
import subprocess
from contextlib import contextmanager
from pathlib import Path

import pytest

CLONE_NEWNET = 0x40000000


def ip(command):
    subprocess.run(["ip", *command.split()], check=True)


@contextmanager
def own_namespace():
    """This thread, and the processes that it starts, are in a new namespace until the block ends."""
    libc = ctypes.CDLL(None)
    with Path("/proc/thread-self/ns/net").open() as original:
        if libc.unshare(CLONE_NEWNET):
            pytest.skip("needs root, to make a network namespace")
        try:
            yield
        finally:
            assert libc.setns(original.fileno(), CLONE_NEWNET) == 0
