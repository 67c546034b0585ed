"""torch keeps state beside the tensors, which a caller may have set for code of their own. Ours runs without it."""

import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import NamedTuple

import torch


@contextmanager
def standard_torch_state(*, grad: bool = False) -> Iterator[None]:
    """Run a block, or a decorated function, in float32, on the CPU by default, and with no autocast or inference mode.

    It is safe in several threads at once. Do not `yield` inside it: the state would reach the generator's caller.
    """
    with ExitStack() as stack:
        stack.enter_context(torch.inference_mode(False))
        stack.enter_context(torch.set_grad_enabled(grad))
        stack.enter_context(_FLAGS.ours())
        for device_type in ("cpu", "cuda", "mps"):
            if torch.is_autocast_enabled(device_type):
                stack.enter_context(torch.autocast(device_type, enabled=False))
        if torch.get_default_device().type != "cpu":  # a device mode slows every operator
            stack.enter_context(torch.device("cpu"))
        yield


@contextmanager
def forked_random_state(device: torch.device | None = None) -> Iterator[None]:
    """Leave the generators of the CPU and of `device` as the block found them.

    They are shared by all threads, so prediction needs none.
    """
    gpus = [device] if device and device.type != "cpu" else []
    with torch.random.fork_rng(gpus, device_type=gpus[0].type if gpus else "cpu"):
        yield


class _GlobalFlags(NamedTuple):
    """These are one for all threads. The defaults are ours.

    Our batches keep changing in shape, and for each new one cuDNN would time its convolutions again, or build another
    plan for attention. Torch's own flash and memory-efficient kernels need neither.
    """

    dtype: torch.dtype = torch.float32
    cudnn_benchmark: bool = False
    cudnn_attention: bool = False

    @classmethod
    def current(cls) -> "_GlobalFlags":
        return cls(torch.get_default_dtype(), torch.backends.cudnn.benchmark, torch.backends.cuda.cudnn_sdp_enabled())

    def apply(self) -> None:
        torch.set_default_dtype(self.dtype)
        torch.backends.cudnn.benchmark = self.cudnn_benchmark
        torch.backends.cuda.enable_cudnn_sdp(self.cudnn_attention)


class _FlagsGuard:
    """The last thread to leave puts the caller's flags back."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._users = 0
        self._callers = _GlobalFlags()

    @contextmanager
    def ours(self) -> Iterator[None]:
        with self._lock:
            if not self._users:
                self._callers = _GlobalFlags.current()
            self._users += 1
            _GlobalFlags().apply()
        try:
            yield
        finally:
            with self._lock:
                self._users -= 1
                if not self._users:
                    self._callers.apply()


_FLAGS = _FlagsGuard()
