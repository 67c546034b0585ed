"""Kernels are compiled with numba once for each install, and never silently."""

import functools
import hashlib
import inspect
import logging
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from numba.core import event
from numba.core.caching import FunctionCache
from numba.core.runtime.nrt import rtsys

Function = TypeVar("Function", bound=Callable[..., Any])

_log = logging.getLogger("seqwright")
_njit: Any = functools.partial(numba.njit, error_model="numpy", no_cfunc_wrapper=True)


def kernel(purpose: str) -> Callable[[Function], Function]:
    """Compile a function that Python calls. It runs without the GIL, and is cached on disk.

    `purpose` completes "compiling the kernel for ...". Beside a read-only install the cache is in the user's cache
    folder, or in `$NUMBA_CACHE_DIR`. With nowhere to write, each process compiles for itself.
    """

    def decorate(function: Function) -> Function:
        # Numba notices edits to the function's own file only, not to what it inlines from its neighbours.
        # The cache's files are named after the function, so a digest in that name makes up for it.
        function.__qualname__ += "_" + _digest(Path(inspect.getfile(function)).parent)
        compiled = _njit(function, nogil=True)
        with suppress(RuntimeError):  # there is nowhere to write
            compiled._cache = _QuickCache(function)  # type: ignore[no-untyped-call]
        event.register("numba:compile", _Announcer(compiled, purpose))
        return cast(Function, compiled)

    return decorate


def borrowing_kernel(purpose: str) -> Callable[[Function], Function]:
    """Compile a `kernel` that only works in its caller's arrays, and so, with all that it inlines, counts no
    references.

    Otherwise each tuple of arrays passed to a helper costs two atomic operations an array, more than the work itself.
    """

    def decorate(function: Function) -> Function:
        compiled = kernel(purpose)(function)
        cast(Any, compiled).targetoptions["_nrt"] = False
        return compiled

    return decorate


def inline(function: Function) -> Function:
    """Compile a function that only kernels call."""
    return cast(Function, _njit(function, forceinline=True, no_cpython_wrapper=True))


@functools.cache
def _digest(folder: Path) -> str:
    sources = [Path(__file__), *sorted(folder.glob("*.py"))]
    return hashlib.sha256(b"".join(path.read_bytes() for path in sources)).hexdigest()[:8]


class _QuickCache(FunctionCache):
    """numba's own cache first sets up the whole compiler and imports SciPy. Compiled code needs only the runtime."""

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        rtsys.initialize(target_context)
        with suppress(OSError):
            return self._load_overload(sig, target_context)  # type: ignore[no-untyped-call]


class _Announcer(event.Listener):
    """An `_Announcer` logs a line when one kernel starts to compile, which a hit in the cache does not cause."""

    def __init__(self, compiled: object, purpose: str) -> None:
        self._compiled = compiled
        self._purpose = purpose

    def on_start(self, event: Any) -> None:
        if event.data["dispatcher"] is self._compiled:
            _log.info("compiling the kernel for %s (first use only)", self._purpose)

    def on_end(self, event: Any) -> None:
        pass
