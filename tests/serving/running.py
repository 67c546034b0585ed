"""A real server runs in a thread of the test, on a free port of loopback."""

import base64
import threading
from contextlib import contextmanager

import pytest

pytest.importorskip("fastapi")

import httpx

from seqwright.serving.limits import Limits
from seqwright.serving.server import Access, Server, bind


@contextmanager
def serving(models, key=None, **limits):
    """Give a client, which has the `server` too."""
    server = Server(models, Access(key), Limits(**limits))
    with bind("127.0.0.1", 0, Access(key)) as listener:
        listener.listen()
        url = f"http://127.0.0.1:{listener.getsockname()[1]}"
        (thread := threading.Thread(target=server.run, args=([listener],), daemon=True)).start()
        try:
            with httpx.Client(base_url=url, timeout=120, trust_env=False) as client:
                client.server = server
                yield client
        finally:
            server.should_exit = True
            thread.join()


def open_socket(client, query, **options):
    from websockets.sync.client import connect

    return connect(f"ws://127.0.0.1:{client.base_url.port}/v1/stream?{query}", proxy=None, **options)


def as_sent(example):
    """Return one of the toy's examples as a request holds it."""
    if hasattr(example, "read_bytes"):
        return {"b64": base64.b64encode(example.read_bytes()).decode()}
    return example if isinstance(example, str) else example.tolist()
