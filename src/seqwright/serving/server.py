"""This module opens the port, runs the application under uvicorn, and ends it without losing work."""

import asyncio
import logging
import socket
from collections.abc import Mapping
from contextlib import AbstractContextManager, nullcontext

import uvicorn

from seqwright.findings import Code, Location, refusal
from seqwright.inference import Model
from seqwright.serving.app import create_app
from seqwright.serving.guard import KEY_VARIABLE, Access, is_loopback
from seqwright.serving.limits import Limits
from seqwright.serving.service import Service

_LARGEST_PIECE = 2**22  # bytes
_KEEP_ALIVE = 75  # seconds; longer than a load balancer's usual 60, so that it never reuses a connection as we close it
_POLL = 0.05  # seconds


def bind(host: str, port: int, access: Access) -> socket.socket:
    """Take the address, so that a fault shows before any model is loaded. It accepts nobody until a `Server` runs."""
    at = Location(f"--host {host}")
    if not (is_loopback(host) or access.key or access.is_open):
        message = "other machines could reach this address, and there is no key"
        help = f"set `{KEY_VARIABLE}` to a secret that clients send as a bearer token; or pass `--no-key`"
        raise refusal(Code.CANNOT_LISTEN, message, at, help)
    listener = socket.socket(socket.AF_INET6 if ":" in host else socket.AF_INET, proto=socket.IPPROTO_TCP)
    try:
        listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        listener.bind((host, port))
    except (OSError, TypeError) as error:
        listener.close()
        message = f"the server cannot listen on port {port}: {str(getattr(error, 'strerror', error)).lower()}"
        raise refusal(
            Code.CANNOT_LISTEN, message, at, "choose another `--port`, or an address of this machine"
        ) from None
    return listener


class Server(uvicorn.Server):
    """A `Server` answers with `models` until `should_exit` is set, and then finishes what is under way."""

    def __init__(self, models: Mapping[str, Model], access: Access, limits: Limits) -> None:
        self.service = Service(models, limits)
        for served in self.service.models.values():
            served.warm_up()
        # These quote what clients have sent. `/metrics` counts the requests instead.
        for name in ("uvicorn.error", "python_multipart", "websockets"):
            logging.getLogger(name).setLevel(logging.CRITICAL)
        app = create_app(self.service, access)
        config = uvicorn.Config(
            app,
            loop="asyncio",
            http="httptools",
            ws="websockets-sansio",
            ws_max_size=_LARGEST_PIECE,
            ws_per_message_deflate=False,
            lifespan="off",
            log_config=None,
            access_log=False,
            proxy_headers=False,
            server_header=False,
            timeout_keep_alive=_KEEP_ALIVE,
        )
        super().__init__(config)

    def capture_signals(self) -> AbstractContextManager[None]:  # type: ignore[override]
        """Leave signals to the caller: uvicorn would raise them again, and so end a clean stop with a failure."""
        return nullcontext()

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        """Give each open stream its whole answer first, as uvicorn would only close it."""
        for server in self.servers:
            server.close()
        self.service.is_stopping.set()
        while self.service.streams.used and not self.force_exit:
            await asyncio.sleep(_POLL)
        await super().shutdown(sockets)
        self.service.close()
