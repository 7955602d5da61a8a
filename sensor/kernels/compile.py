"""The decorators that compile kernels with numba, and the cache that keeps the result.

numba's own cache notices a change only in the file that defines a function, although callees and
constants from other files are compiled into it. So each module gets a cache folder named after
its source and the source of every module of ours that it imports.
"""

import hashlib
import os
import re
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, cast

import numba

Function = TypeVar("Function", bound=Callable[..., Any])

_ROOT = Path(__file__).parents[2]
_IMPORT = re.compile(rb"^from exfilwatch\.([\w.]+) import \(?\s*(\w+)", re.MULTILINE)


def kernel(function: Function) -> Function:
    """Compile a function whose indexes don't come from outside bytes."""
    return _compile(function, boundscheck=False)


def checked_kernel(function: Function) -> Function:
    """Compile a function that reads outside bytes: an index out of bounds raises IndexError."""
    return _compile(function, boundscheck=True)


def inline(function: Function) -> Function:
    """Compile a small helper into each kernel that calls it."""
    return _compile(function, forceinline=True)


def cache_folder() -> Path:
    """Where compiled kernels are kept."""
    if chosen := os.environ.get("EXFILWATCH_CACHE"):
        return Path(chosen)
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "exfilwatch"


def _compile(function: Function, **options: bool) -> Function:
    # Kernels allocate nothing, so they run without reference counting (_nrt), which otherwise
    # costs two atomic operations for every array in every call.
    compiler = numba.njit(cache=True, nogil=True, error_model="numpy", _nrt=False, **options)
    before = numba.config.CACHE_DIR
    numba.config.CACHE_DIR = str(cache_folder() / _digest(function.__module__))
    try:
        return cast(Function, compiler(function))
    finally:
        numba.config.CACHE_DIR = before


@cache
def _digest(module: str) -> str:
    found: set[str] = set()
    waiting = [module.removeprefix("exfilwatch.")]
    while waiting:
        name = waiting.pop()
        if name not in found:
            found.add(name)
            for package, first in _IMPORT.findall(_source(name)):
                waiting += [package.decode(), f"{package.decode()}.{first.decode()}"]
    return hashlib.sha256(b"".join(map(_source, sorted(found)))).hexdigest()[:16]


@cache
def _source(name: str) -> bytes:
    path = _ROOT.joinpath(*name.split(".")).with_suffix(".py")
    return path.read_bytes() if path.is_file() else b""
