"""The decorators that compile kernels with numba."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba

from exfilwatch.sensor.kernels.cache import LOCATORS

Function = TypeVar("Function", bound=Callable[..., Any])


def kernel(function: Function) -> Function:
    """Compile a function whose indexes don't come from outside bytes."""
    return _compile(function, boundscheck=False)


def checked_kernel(function: Function) -> Function:
    """Compile a function that reads outside bytes: an index out of bounds raises IndexError."""
    return _compile(function, boundscheck=True)


def inline(function: Function) -> Function:
    """Compile a small helper into each kernel that calls it."""
    return _compile(function, forceinline=True)


def _compile(function: Function, **options: bool) -> Function:
    # Kernels allocate nothing, so they run without reference counting (_nrt), which otherwise
    # costs two atomic operations for every array in every call.
    # No C code calls them, and a wrapper for that would take a tenth longer to compile.
    compiler = numba.njit(
        cache=True, nogil=True, error_model="numpy", _nrt=False, no_cfunc_wrapper=True, **options
    )
    others = numba.config.CACHE_LOCATOR_CLASSES
    numba.config.CACHE_LOCATOR_CLASSES = LOCATORS
    try:
        return cast(Function, compiler(function))
    finally:
        numba.config.CACHE_LOCATOR_CLASSES = others
