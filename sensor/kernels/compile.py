"""The decorators that compile kernels with numba."""

from collections.abc import Callable
from functools import cached_property, update_wrapper
from typing import Any, TypeVar, cast

import numba

from exfilwatch.sensor.kernels.cache import KernelCache
from exfilwatch.sensor.kernels.linking import Lean, LinkedOnly

Function = TypeVar("Function", bound=Callable[..., Any])


def kernel(function: Function) -> Function:
    """Compile a function whose indexes don't come from outside bytes."""
    return cast(Function, _Compiled(function, boundscheck=False))


def checked_kernel(function: Function) -> Function:
    """Compile a function that reads outside bytes: an index out of bounds raises IndexError."""
    return cast(Function, _Compiled(function, boundscheck=True))


def inline(function: Function) -> Function:
    """Compile a small helper into each kernel that calls it. It checks no bounds, whoever calls."""
    return cast(Function, _Compiled(function, forceinline=True))


class _Compiled:
    """A function that is compiled for its caller, at the first call.

    Only a call from Python needs the code that unpacks arguments, which takes longer to compile than most
    functions. Only that form is kept on disk, and it holds all that the function calls.
    """

    def __init__(self, function: Callable[..., Any], **options: bool) -> None:
        update_wrapper(self, function)
        self._function = function
        self._options = options

    def __call__(self, *arguments: Any, **named: Any) -> Any:
        return self._for_python(*arguments, **named)

    @property
    def _numba_type_(self) -> Any:
        """What numba asks of an object that a kernel refers to."""
        return numba.typeof(self._for_kernels)

    @cached_property
    def _for_python(self) -> Any:
        dispatcher = self._dispatcher(pipeline_class=Lean)
        dispatcher._cache = KernelCache(self._function)
        return dispatcher

    @cached_property
    def _for_kernels(self) -> Any:
        return self._dispatcher(no_cpython_wrapper=True, pipeline_class=LinkedOnly)

    def _dispatcher(self, **more: Any) -> Any:
        # Kernels allocate nothing, so they run without reference counting (_nrt), which otherwise
        # costs two atomic operations for every array in every call. No C code calls them.
        compiler = numba.njit(
            nogil=True, error_model="numpy", _nrt=False, no_cfunc_wrapper=True, **self._options, **more
        )
        return compiler(self._function)
