"""torch keeps state beside the tensors, which a caller may have set for code of their own. Ours runs without it."""

import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

import torch


@contextmanager
def standard_torch_state(*, grad: bool = False) -> Iterator[None]:
    """Run a block, or a decorated function, in float32, on the CPU by default, and with no autocast or inference mode.

    It is safe in several threads at once. Do not `yield` inside it: the state would reach the generator's caller.
    """
    with ExitStack() as stack:
        stack.enter_context(torch.inference_mode(False))
        stack.enter_context(torch.set_grad_enabled(grad))
        stack.enter_context(_DEFAULT_DTYPE.float32())
        for device_type in ("cpu", "cuda"):
            if torch.is_autocast_enabled(device_type):
                stack.enter_context(torch.autocast(device_type, enabled=False))
        if torch.get_default_device().type != "cpu":  # a device mode slows every operator
            stack.enter_context(torch.device("cpu"))
        yield


@contextmanager
def forked_random_state() -> Iterator[None]:
    """Leave torch's generators as the block found them. They are shared by all threads, so prediction needs none."""
    devices = range(torch.cuda.device_count()) if torch.cuda.is_initialized() else ()
    with torch.random.fork_rng(devices=list(devices)):
        yield


class _DefaultDtype:
    """The default dtype is one for all threads, so the last of them to leave puts the caller's back."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._users = 0
        self._callers = torch.float32

    @contextmanager
    def float32(self) -> Iterator[None]:
        with self._lock:
            if not self._users:
                self._callers = torch.get_default_dtype()
            self._users += 1
            torch.set_default_dtype(torch.float32)
        try:
            yield
        finally:
            with self._lock:
                self._users -= 1
                if not self._users:
                    torch.set_default_dtype(self._callers)


_DEFAULT_DTYPE = _DefaultDtype()
