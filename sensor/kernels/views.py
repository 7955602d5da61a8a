"""The decorator for a helper that returns part of an array."""

from typing import cast

import numba

from exfilwatch.sensor.kernels.compile import Function


def array_view(function: Function) -> Function:
    """Without reference counting a kernel can't return a view, so the helper is pasted into callers."""
    return cast(Function, numba.njit(inline="always")(function))
