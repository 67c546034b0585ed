"""This module says how much the server takes, and refuses a request with a finding and an HTTP status."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from seqwright.findings import Code, Finding, Location

REQUEST = Location("request")


@dataclass(frozen=True)
class Limits:
    """`Limits` hold for each request or stream, but for `queue` and `streams`, which count those under way."""

    megabytes: int = 25
    seconds: int = 1800  # of audio
    examples: int = 256
    rows: int = 100_000
    characters: int = 200_000
    queue: int = 64
    streams: int = 16
    patience: float = 60  # seconds for a body to arrive, and between the pieces of a stream


class RequestError(Exception):
    """A `RequestError` ends a request with that `status`. `param` is the parameter at fault, if it is one."""

    def __init__(self, status: int, finding: Finding, param: str | None = None) -> None:
        super().__init__(finding.code)
        self.status, self.finding, self.param = status, finding, param


def bad_request(message: str, help: str, status: int = 400, param: str | None = None) -> RequestError:
    return RequestError(status, Finding("error", Code.BAD_REQUEST, message, REQUEST, help), param)


def too_large(what: str, limit: str) -> RequestError:
    """Return the error for a request with more than `what`, the limit of that name."""
    help = f"send less at a time, or start the server with a higher `--max-{limit}`"
    return RequestError(413, Finding("error", Code.OVER_LIMIT, f"this holds more than {what}", REQUEST, help))


def busy(message: str) -> RequestError:
    return RequestError(503, Finding("error", Code.OVER_LIMIT, message, REQUEST, "try again in a moment"))


class Capacity:
    """A `Capacity` is shared by all requests. One that finds too little left is refused, and never waits."""

    def __init__(self, most: float, when_full: str) -> None:
        self._most, self._when_full, self._lock = most, when_full, threading.Lock()
        self.used = 0.0

    @contextmanager
    def taken(self, amount: int = 1) -> Iterator[None]:
        with self._lock:
            if self.used + amount > self._most:
                raise busy(self._when_full)
            self.used += amount
        try:
            yield
        finally:
            with self._lock:
                self.used -= amount
