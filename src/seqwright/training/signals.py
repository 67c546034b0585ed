"""Ctrl-C and SIGTERM are put off until a step is whole."""

import signal
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from types import FrameType

_ECHO_SECONDS = 0.2  # launchers pass on a Ctrl-C that the terminal has already delivered


class SignalHandler:
    """A `SignalHandler` turns a signal into a request to stop, which the loop reads between steps."""

    def __init__(self) -> None:
        self.requested = False
        self._at_once = False
        self._first_ctrl_c: float | None = None

    @contextmanager
    def deferred(self) -> Iterator[None]:
        """Let a signal only set `requested`. A second Ctrl-C raises `KeyboardInterrupt`."""
        is_main = threading.current_thread() is threading.main_thread()  # no other is told of signals
        earlier = {each: signal.signal(each, self._note) for each in (signal.SIGINT, signal.SIGTERM) if is_main}
        try:
            yield
        finally:
            for number, handler in earlier.items():
                signal.signal(number, signal.SIG_DFL if handler is None else handler)

    @contextmanager
    def at_once(self) -> Iterator[None]:
        """Let a request, earlier or meanwhile, raise `KeyboardInterrupt` in long work that changes nothing."""
        self._at_once = True
        try:
            if self.requested:
                raise KeyboardInterrupt
            yield
        finally:
            self._at_once = False

    def _note(self, number: int, _: FrameType | None) -> None:
        is_first, self.requested = not self.requested, True
        if number == signal.SIGINT:
            self._first_ctrl_c = self._first_ctrl_c or time.monotonic()
            if time.monotonic() - self._first_ctrl_c > _ECHO_SECONDS:
                raise KeyboardInterrupt
        if self._at_once and is_first:
            raise KeyboardInterrupt
