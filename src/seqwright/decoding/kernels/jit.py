"""Compiling kernels that allocate nothing."""

from collections.abc import Callable
from typing import Any, cast

from seqwright.ops.jit import Function, kernel


def borrowing_kernel(purpose: str) -> Callable[[Function], Function]:
    """A `kernel` that only works in its caller's arrays, and so, with all that it inlines, counts no references.

    Otherwise each tuple of arrays passed to a helper costs two atomic operations an array, more than the work itself.
    """

    def decorate(function: Function) -> Function:
        compiled = kernel(purpose)(function)
        cast(Any, compiled).targetoptions["_nrt"] = False
        return compiled

    return decorate
