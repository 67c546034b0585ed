"""The server refuses what it should at once, keeps users' data to itself, and stops without losing work."""

import base64
import io
import json
import logging
import os
import random
import signal
import socket
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from unittest import mock

import numpy as np
import pytest
import soundfile

from seqwright.inference import predictor
from tests.serving.running import as_sent, open_socket, serving

TEXT = {"model": "text-text", "examples": ["a b"]}


def wait_until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.005)


@pytest.fixture
def gate(monkeypatch):
    """Hold each batch back while `gate.open` is clear, and list the sizes of the batches."""
    gate, run = mock.Mock(open=threading.Event(), sizes=[]), predictor.predict_split
    gate.open.set()

    def held(network, spec, split, *more):
        gate.sizes.append(len(split))
        assert gate.open.wait(60)
        if "d d d" in (split["x"].texts or ()):
            raise ValueError("d d d")
        return run(network, spec, split, *more)

    monkeypatch.setattr(predictor, "predict_split", held)
    return gate


def test_another_address_needs_a_key_and_is_refused_before_it_is_bound(cli, monkeypatch):
    monkeypatch.delenv("SEQWRIGHT_API_KEY", raising=False)
    monkeypatch.setattr(socket, "socket", mock.Mock(side_effect=AssertionError))
    status, _, err = cli("serve", "model", "--host", "0.0.0.0")
    assert status == 1 and "error[cannot-listen]" in err and "SEQWRIGHT_API_KEY" in err


def test_only_a_page_of_its_own_origin_may_ask(client):
    from websockets import InvalidStatus

    own = str(client.base_url).rstrip("/")
    assert client.post("/v1/predict", json=TEXT, headers={"Origin": own}).status_code == 200
    for headers in (
        {"Origin": "http://other.test"},
        {"Origin": "null"},
        {"Origin": "http://127.0.0.1:1"},
        {"Host": "other.test", "Origin": "http://other.test"},
    ):
        response = client.post("/v1/predict", json=TEXT, headers=headers)
        assert response.status_code == 403 and "access-control-allow-origin" not in response.headers
    with pytest.raises(InvalidStatus, match="403"):
        open_socket(client, "model=audio-text", origin="http://other.test")


def test_a_key_guards_all_but_the_page_and_readiness(models):
    from websockets import InvalidStatus

    with serving({"talk": models["audio-transcript"]}, key="secret") as client:
        for path in ("/v1/models", "/metrics", "/openapi.json"):
            statuses = [
                client.get(path, headers={"Authorization": f"Bearer {key}"}).status_code for key in ("secret", "secre")
            ]
            assert statuses == [200, 401]
        assert [client.get(path).status_code for path in ("/", "/health", "/v1/models")] == [200, 200, 401]
        with pytest.raises(InvalidStatus, match="401"):
            open_socket(client, "")
        with open_socket(client, "", subprotocols=["seqwright", "key.c2VjcmV0"]) as stream:
            assert stream.subprotocol == "seqwright"


def test_a_request_cannot_name_a_file(client, toy):
    path = str(toy.examples["test"]["audio"][0])
    listing = {"b64": base64.b64encode(f"a {path} 0".encode()).decode()}
    response = client.post(
        "/v1/predict", json={"model": "audio-text", "examples": [path, {"x": path}, [path], {"path": path}, listing]}
    )
    assert response.status_code == 422 and [each["value"] for each in response.json()["predictions"]] == [None] * 5
    assert client.post("/v1/predict", json={"model": "audio-text", "table": f"a {path} 0"}).status_code == 400
    assert client.post("/v1/audio/transcriptions", data={"model": "audio-text", "file": path}).status_code == 400
    assert (
        client.post(
            "/v1/predict", json={"model": "series-values", "table": str(toy.path("test", "series-in"))}
        ).status_code
        == 422
    )


def test_each_limit_gives_413(models):
    soundfile.write(silence := io.BytesIO(), np.zeros(30_000), 8000, format="FLAC")
    served = {name: models[name] for name in ("text-text", "audio-text", "series-values")}
    with serving(served, megabytes=1, seconds=2, examples=3, rows=5, characters=9) as client:
        for limit, name, content in (
            ("examples", "text-text", {"examples": ["a"] * 4}),
            ("characters", "text-text", {"examples": ["a b c", "a b c"]}),
            ("megabytes", "text-text", {"examples": [" " * 2**20]}),
            ("rows", "series-values", {"examples": [[[1, 2, 3, 4]] * 6]}),
            ("rows", "series-values", {"table": "p,q,r,s\n" + "1,2,3,4\n" * 6}),
            ("seconds", "audio-text", {"examples": [{"b64": base64.b64encode(silence.getvalue()).decode()}]}),
        ):
            response = client.post("/v1/predict", json={"model": name, **content})
            assert response.status_code == 413 and f"--max-{limit}" in response.json()["error"]["help"]
        assert client.post("/v1/predict", content=iter([b" " * 2**19] * 3)).status_code == 413  # of no stated length
        with socket.create_connection(("127.0.0.1", client.base_url.port)) as raw:  # before any of the body
            raw.sendall(b"POST /v1/predict HTTP/1.1\r\nHost: localhost\r\nContent-Length: 99999999\r\n\r\n")
            assert raw.recv(99).startswith(b"HTTP/1.1 413")
        with open_socket(client, "model=audio-text") as stream:
            stream.send(bytes(40_000))
            assert json.loads(stream.recv())["error"]["code"] == "over-limit"


def test_waiting_requests_share_a_batch_a_full_queue_gives_503_and_no_log_holds_their_data(models, gate, caplog):
    caplog.set_level(logging.INFO)
    with serving({"text-text": models["text-text"]}, queue=5) as client, ThreadPoolExecutor(5) as threads:

        def ask(text):
            return client.post("/v1/predict", json={"examples": [text]})

        gate.open.clear(), gate.sizes.clear()
        answers = [threads.submit(ask, "a")]
        wait_until(lambda: gate.sizes)
        answers += [threads.submit(ask, text) for text in ("a b", "confidential", "d d d", "c")]
        wait_until(lambda: len(client.server.service.models["text-text"]._batcher._waiting) == 4)
        assert (ask("b").status_code, ask("b").headers["retry-after"], client.get("/health").status_code) == (
            503,
            "1",
            200,
        )
        gate.open.set()
        assert [each.result().status_code for each in answers] == [200, 200, 200, 500, 200] and gate.sizes[:2] == [1, 4]
        assert 'seqwright_requests_total{route="/v1/predict",status="200"} 4.0' in client.get("/metrics").text
    assert "ValueError" in caplog.text and "d d d" not in caplog.text.replace('ValueError("d d d")', "")
    assert "confidential" not in caplog.text


def test_damaged_requests_give_no_500(client, toy):
    chance, strange = (
        random.Random(0),
        [
            None,
            True,
            -1,
            1e308,
            10**400,
            float("nan"),
            "",
            "\ud800",
            "\0",
            [],
            {},
            [[]],
            [{}],
            {"b64": "?"},
            {"b64": "UklGRg=="},
        ],
    )

    def damaged(value):
        if isinstance(value, list | dict) and value and chance.random() < 0.85:
            key = chance.choice(list(value) if isinstance(value, dict) else range(len(value)))
            value = value.copy()
            value[key] = damaged(value[key])
            return value
        return chance.choice(strange)

    rows = [dict(zip("pqrs", row, strict=True)) for row in toy.examples["test"]["series"][0][:4].tolist()]
    sound = [
        ("/v1/predict", {"model": f"{kind}-{output}", "examples": [as_sent(toy.examples["test"][kind][0])] * 2})
        for kind in ("audio", "text", "series")
        for output in ("values", "transcript")
    ]
    sound += [
        ("/v1/predict", {"model": "series-classes", "examples": [rows, {"x": rows}], "probabilities": True}),
        ("/v1/predict", {"model": "series-classes", "table": "id,p,q,r,s\n1,2,3,4,5"}),
        ("/v1/models/text-classes:predict", {"inputs": {"tokens": [["a", "b"]], "length": [2]}}),
        ("/v1/models/series-values:predict", {"instances": [{"tensor": [[1, 2, 3, 4]], "length": 1}]}),
    ]
    for _ in range(400):
        path, content = chance.choice(sound)
        body = json.dumps(damaged(content))
        response = client.post(path, content=body[: chance.choice([None] * 9 + [len(body) // 2])])
        assert response.status_code < 500 and ("error" in response.json()) == (response.status_code != 200), body[:300]
    for kind, body in (
        ("multipart/form-data", "x"),
        ("multipart/form-data; boundary=a", "--a\r\n\0"),
        ("", "[" * 10**5),
    ):
        for path in ("/v1/audio/transcriptions", "/v1/predict"):
            assert client.post(path, content=body, headers={"Content-Type": kind}).status_code == 400


def test_sigterm_finishes_what_is_in_flight(cli, trained, toy, gate, monkeypatch):
    import httpx

    said, example = [], toy.examples["test"]["audio"][0]
    monkeypatch.setattr("seqwright.commands.terminal.say", said.append)
    monkeypatch.setattr("gc.freeze", lambda: None)
    monkeypatch.delenv("SEQWRIGHT_API_KEY", raising=False)

    def use(threads):
        wait_until(lambda: said and "serving" in said[-1])
        client = httpx.Client(base_url=said[-1].split()[-1], timeout=60, trust_env=False)
        with client, open_socket(client, "model=talk") as stream:
            try:
                stream.send(soundfile.read(example, dtype="int16")[0].tobytes())
                stream.recv(), gate.open.clear(), gate.sizes.clear()
                answer = threads.submit(client.post, "/v1/predict", json={"examples": [as_sent(example)]})
                wait_until(lambda: gate.sizes)
            finally:
                os.kill(os.getpid(), signal.SIGTERM)
            wait_until(lambda: len(gate.sizes) and not listens(client.base_url.port))
            gate.open.set()
            return answer.result().json()["predictions"][0]["value"], json.loads(stream.recv())["prediction"]["value"]

    def listens(port):
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    run = trained("audio", "transcript")
    with ThreadPoolExecutor(2) as threads:
        used = threads.submit(use, threads)
        assert cli("serve", f"talk={run}", "--port", "0")[0] == 0
    assert used.result() == (toy.path("test", "transcript-out").read_text().splitlines()[0],) * 2
