"""`/v1/stream` is a WebSocket over `Model.stream`: each piece gets one reply, and the end gets the whole answer."""

import asyncio
from contextlib import suppress
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import Field
from starlette.types import Message
from starlette.websockets import WebSocket, WebSocketDisconnect

from seqwright.data.faults import Fault
from seqwright.findings import Finding, RefusedError
from seqwright.inference.model import open_stream
from seqwright.inference.streams import PIECE
from seqwright.serving.guard import as_request_error, offered_protocols
from seqwright.serving.limits import RequestError, bad_request
from seqwright.serving.predict_route import Asking, validated
from seqwright.serving.request_parsing import parse_json
from seqwright.serving.responses import as_json
from seqwright.serving.service import Service

PROTOCOL = "seqwright"
_SAMPLE_TYPES: dict[str, np.dtype[Any]] = {"s16le": np.dtype("<i2"), "f32le": np.dtype("<f4")}
_FINISH: Message = {"type": "websocket.receive", "text": '{"finish": true}'}
_NORMAL, _GOING_AWAY, _REFUSED = 1000, 1001, 1008


class StreamRequest(Asking):
    """These are the parameters of the URL."""

    sample_rate: Annotated[int, Field(ge=1000, le=768_000)] | None = None
    encoding: Literal["s16le", "f32le"] = "s16le"


class _Session:
    """A `_Session` answers the messages of one socket, in whichever thread calls it."""

    def __init__(self, service: Service, parameters: dict[str, str]) -> None:
        self._asked = asked = validated(StreamRequest, parameters)
        served = service.model(asked.model)
        architecture = served.spec.architecture
        asked.require_of(served, sample_rate=architecture.reads_one_recording)
        if not architecture.takes_streams:
            raise bad_request("a stream needs a model of one recording, or of series", "use `/v1/predict`")
        self._remarks: list[Finding] = []
        self._stream = open_stream(served.predictor(), self._remarks.extend, asked.sample_rate)
        self._reader, self._hears, self.is_finished = service.reader(served), architecture.reads_one_recording, False
        self._sample_seconds = (
            1 / asked.sample_rate if asked.sample_rate else architecture.step_duration(architecture.encoded[0])
        )

    def reply(self, message: Message) -> str:
        """Return the answer as JSON. A faulty piece is left out, and gets an `error`."""
        try:
            content = self._answer(message)
        except (RefusedError, RequestError) as error:
            if (refused := as_request_error(error)).status == 413:
                raise
            content = {"error": refused.finding.to_json()}
        remarks, self._remarks[:] = [each.to_json() for each in self._remarks], []
        return as_json(content | ({"findings": remarks} if remarks else {}))

    def _answer(self, message: Message) -> dict[str, Any]:
        content, record = message.get("bytes"), self._asked.record
        sent = parse_json(message["text"]) if content is None else {}
        if sent == {"finish": True}:
            self.is_finished = True
            return {"prediction": record(self._stream.finish())}
        if self._hears and content is not None:
            if len(content) % (sample := _SAMPLE_TYPES[self._asked.encoding]).itemsize:
                raise bad_request("this piece ends in the middle of a sample", "send whole samples, in that `encoding`")
            piece: Any = np.frombuffer(content, sample)
            self._reader.count_seconds(len(piece) * self._sample_seconds)
        elif not self._hears and sent.keys() == {"rows"}:
            piece = self._reader.example(sent["rows"])
            if fault := next((each for each in piece.values() if isinstance(each, Fault)), None):
                raise RefusedError([fault.at(PIECE)])
        else:
            wanted = "samples in binary messages" if self._hears else '`{"rows": [...]}`'
            raise bad_request("this message is no piece", f'send {wanted}, and then `{{"finish": true}}`')
        update = self._stream.advance(piece)
        return {
            "settled": list(map(record, update.settled)),
            "provisional": update.provisional and record(update.provisional),
        }


async def follow(service: Service, socket: WebSocket) -> None:
    """Answer a socket to its end. If the server stops or the client falls silent, the stream is finished for it."""
    session = await service.run(_Session, service, dict(socket.query_params))
    await socket.accept(PROTOCOL if PROTOCOL in offered_protocols(socket.headers) else None)
    stopping, code = asyncio.ensure_future(service.is_stopping.wait()), _NORMAL
    with suppress(WebSocketDisconnect):
        try:
            while not session.is_finished:
                receiving = asyncio.ensure_future(socket.receive())
                await asyncio.wait(
                    [receiving, stopping], timeout=service.limits.patience, return_when=asyncio.FIRST_COMPLETED
                )
                if receiving.cancel():
                    message, code = _FINISH, _GOING_AWAY
                elif (message := receiving.result())["type"] == "websocket.disconnect":
                    return
                try:
                    reply = await service.run(session.reply, message)
                except Exception as error:
                    reply, code = as_json({"error": as_request_error(error).finding.to_json()}), _REFUSED
                    session.is_finished = True
                await socket.send_text(reply)
            await socket.close(code)
        finally:
            stopping.cancel()
