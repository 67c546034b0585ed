"""Every request passes this guard first: it checks who asks, takes in the body within the limits, and counts."""

import asyncio
import base64
import hmac
import ipaddress
import logging
import time
import traceback
from contextlib import nullcontext, suppress
from dataclasses import dataclass
from urllib.parse import urlsplit

from starlette.datastructures import Headers
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from seqwright.findings import Code, Finding, RefusedError
from seqwright.serving.limits import REQUEST, RequestError, bad_request, too_large
from seqwright.serving.responses import error_response
from seqwright.serving.service import Service

KEY_VARIABLE = "SEQWRIGHT_API_KEY"
KEY_PROTOCOL = "key."  # and the key in base64url: a browser can set no header on a WebSocket, but offer protocols

_PUBLIC = ("/", "/health", "/page.css", "/page.js", "/recorder.js")  # they tell nothing of any model
_SAFETY_HEADERS = [
    (b"content-security-policy", b"default-src 'self'; img-src data:; media-src blob:; frame-ancestors 'none'"),
    (b"cross-origin-resource-policy", b"same-origin"),
    (b"x-content-type-options", b"nosniff"),
    (b"cache-control", b"no-store"),
]


@dataclass(frozen=True)
class Access:
    """`Access` says who may ask: whoever has the `key`; or anyone; or by default, programs on this machine."""

    key: str | None = None
    is_open: bool = False


def is_loopback(host: str) -> bool:
    with suppress(ValueError):
        return ipaddress.ip_address(host).is_loopback
    return host.lower() == "localhost"


def offered_protocols(headers: Headers) -> list[str]:
    return [each.strip() for line in headers.getlist("sec-websocket-protocol") for each in line.split(",")]


class Guard:
    """A `Guard` is ASGI middleware. No exception gets past it, as a server would log its message with users' data."""

    def __init__(self, app: ASGIApp, service: Service, access: Access) -> None:
        self._app, self._service, self._access = app, service, access

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan":
            await self._app(scope, receive, send)
            return
        started, status = time.perf_counter(), 499  # as proxies count a client that has left

        async def watched(message: Message) -> None:
            nonlocal status
            if message["type"].endswith(("response.start", "websocket.accept")):
                status = message.get("status", 101)
                message["headers"] = [*(message.get("headers") or ()), *_SAFETY_HEADERS]
            await send(message)

        try:
            await self._pass_on(scope, receive, watched)
        except Exception as error:
            refused = as_request_error(error)
            if status == 499:
                response = error_response(refused, scope["path"])
                if scope["type"] == "websocket":
                    del response.headers["content-length"]  # uvicorn adds its own
                await response(scope, receive, watched)
        route = getattr(scope.get("route"), "path", "other")  # never the path itself, which a client has written
        self._service.answered.labels(route, status).inc()
        self._service.seconds.labels(route).observe(time.perf_counter() - started)

    async def _pass_on(self, scope: Scope, receive: Receive, send: Send) -> None:
        headers, service = Headers(scope=scope), self._service
        self._require_access(scope, headers)
        if scope.get("method") != "POST":
            with service.streams.taken() if scope["type"] == "websocket" else nullcontext():
                return await self._app(scope, receive, send)
        self._require_size(int(headers.get("content-length", 0)))
        with service.queue.taken():
            if (body := await self._body(receive)) is None:
                return None
            unread: list[Message] = [{"type": "http.request", "body": body}]

            async def replayed() -> Message:
                return unread.pop() if unread else await receive()

            return await self._app(scope, replayed, send)

    def _require_access(self, scope: Scope, headers: Headers) -> None:
        host, origin = headers.get("host", ""), headers.get("origin")
        try:
            name, origin_host = urlsplit(f"//{host}").hostname or "", urlsplit(origin or "").netloc
        except ValueError:
            raise bad_request("the `Host` or the `Origin` is no address", "correct that header") from None
        # A foreign page whose name leads to this machine shares our origin. But it cannot hide that name.
        if not (self._access.key or self._access.is_open or is_loopback(name)):
            help = f"call it as `localhost`; behind a proxy, set `{KEY_VARIABLE}` or pass `--no-key`"
            raise bad_request("without a key, this server answers only under a local name", help, 403)
        if origin is not None and origin_host.lower() != host.lower():
            raise bad_request("a page on another origin may not use this server", "call it from your own server", 403)
        if self._access.key and scope["path"] not in _PUBLIC and not self._has_key(headers, self._access.key):
            raise bad_request("the key is missing or wrong", "send it as `Authorization: Bearer KEY`", 401)

    @staticmethod
    def _has_key(headers: Headers, key: str) -> bool:
        scheme, _, token = headers.get("authorization", "").partition(" ")
        protocol = KEY_PROTOCOL.encode() + base64.urlsafe_b64encode(key.encode()).rstrip(b"=")
        pairs = [(token.strip().encode("latin-1"), key.encode())] * (scheme.lower() == "bearer")
        pairs += [(offered.encode(), protocol) for offered in offered_protocols(headers)]
        return any(hmac.compare_digest(*pair) for pair in pairs)

    def _require_size(self, size: int) -> None:
        if size > (most := self._service.limits.megabytes) * 2**20:
            raise too_large(f"{most:,} MiB", "megabytes")

    async def _body(self, receive: Receive) -> bytes | None:
        """Return the whole body, or None if the client has left."""
        body, patience = bytearray(), self._service.limits.patience
        try:
            async with asyncio.timeout(patience):
                while (message := await receive())["type"] == "http.request":
                    body += message.get("body", b"")
                    self._require_size(len(body))
                    if not message.get("more_body"):
                        return bytes(body)
        except TimeoutError:
            raise bad_request(f"the body has not arrived in {patience:g} seconds", "send it again", 408) from None
        return None


def as_request_error(error: Exception) -> RequestError:
    """Return what to tell a client of an exception. An unforeseen one is logged, without its message."""
    if isinstance(error, RequestError):
        return error
    if isinstance(error, RefusedError):
        finding = next(each for each in error.findings if each.severity == "error")
        return RequestError(415 if finding.code == Code.MISSING_PACKAGE else 422, finding)
    frames = "".join(traceback.format_tb(error.__traceback__))
    logging.getLogger("seqwright").error("a request has failed with `%s`:\n%s", type(error).__name__, frames)
    help = "the server's log says where; please report it as a bug of seqwright"
    return RequestError(500, Finding("error", Code.BAD_REQUEST, "the server has failed on this request", REQUEST, help))
