"""A short command spends most of its time on imports. This module makes them cheaper in a process of our own."""

import atexit
import gc
import sys
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def importing() -> Iterator[None]:
    """Surround a command's imports. In a program that has torch already, and so is not ours, it does nothing.

    Imports make a million objects that live for good. The garbage collector would walk them again and again, and once
    more at exit, which takes a quarter of the time of importing torch.
    """
    if "torch" in sys.modules or not gc.isenabled():
        yield
        return
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()
        atexit.register(gc.freeze)  # for what is imported later, such as numba
