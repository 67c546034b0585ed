"""This module lists the routes. Each reads its body by itself, off the event loop, and words its own faults."""

from importlib.metadata import version
from importlib.resources import files
from typing import Any

from fastapi import FastAPI, Request, Response, WebSocket
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from pydantic import BaseModel
from starlette.datastructures import UploadFile
from starlette.exceptions import HTTPException

from seqwright.serving.guard import Access, Guard
from seqwright.serving.limits import bad_request
from seqwright.serving.openai_route import TranscriptionRequest, transcribe
from seqwright.serving.predict_route import PredictRequest, PredictResponse, predict
from seqwright.serving.responses import error_response, json_response
from seqwright.serving.service import Service
from seqwright.serving.stream_route import follow
from seqwright.serving.tf_serving_route import VERSION, TensorRequest, predict_tensors

_PAGE = {
    "/": ("index.html", "text/html"),
    "/page.css": ("page.css", "text/css"),
    "/page.js": ("page.js", "text/javascript"),
    "/recorder.js": ("recorder.js", "text/javascript"),
}


def create_app(service: Service, access: Access) -> FastAPI:
    """Return the application. FastAPI's pages of documentation are left out, as they load scripts from the network."""
    app = FastAPI(
        title="seqwright", version=version("seqwright"), docs_url=None, redoc_url=None, redirect_slashes=False
    )
    app.add_middleware(Guard, service=service, access=access)

    @app.exception_handler(HTTPException)
    async def refused(request: Request, error: HTTPException) -> Response:
        fault = bad_request(error.detail.rstrip(".").lower(), "`/openapi.json` lists the routes", error.status_code)
        return error_response(fault, request.scope["path"])

    @app.post(
        "/v1/predict",
        openapi_extra=_body(PredictRequest),
        responses={code: {"model": PredictResponse} for code in (200, 422)},
    )
    async def predictions(request: Request) -> Response:
        """Answer examples as `seqwright predict --json` does."""
        return await service.run(predict, service, await request.body())

    @app.post("/v1/audio/transcriptions", openapi_extra=_body(TranscriptionRequest, "multipart/form-data"))
    async def transcriptions(request: Request) -> Response:
        """Transcribe a recording, as OpenAI's route does."""
        return await service.run(transcribe, service, await _form(request))

    @app.post("/v1/models/{name:path}:predict", openapi_extra=_body(TensorRequest))
    async def tensors(name: str, request: Request) -> Response:
        """Answer as TensorFlow Serving does for an export of OpenNMT-tf."""
        return await service.run(predict_tensors, service, name, await request.body())

    @app.websocket("/v1/stream")
    async def stream(socket: WebSocket) -> None:
        await follow(service, socket)

    descriptions = {name: served.description() for name, served in service.models.items()}

    @app.get("/v1/models")
    async def models() -> Response:
        """List the models, with what each takes and gives."""
        return json_response({"object": "list", "data": list(descriptions.values())})

    @app.get("/v1/models/{name:path}")
    async def model(name: str) -> Response:
        """Describe one model, for OpenAI's clients and for TensorFlow Serving's."""
        status = {"version": VERSION, "state": "AVAILABLE", "status": {"error_code": "OK", "error_message": ""}}
        served = service.model(name.removesuffix(f"/versions/{VERSION}"))
        return json_response(descriptions[served.name] | {"model_version_status": [status]})

    @app.get("/health")
    async def health() -> Response:
        """Say whether the server takes requests."""
        is_stopping = service.is_stopping.is_set()
        return json_response({"status": "stopping" if is_stopping else "ok"}, 503 if is_stopping else 200)

    @app.get("/metrics")
    async def metrics() -> Response:
        """Give counts and times to Prometheus."""
        return Response(generate_latest(service.registry), media_type=CONTENT_TYPE_LATEST)

    async def page(request: Request) -> Response:
        name, media_type = _PAGE[request.scope["path"]]
        return Response(files(__package__).joinpath("page", name).read_bytes(), media_type=media_type)

    for path in _PAGE:
        app.get(path, include_in_schema=False)(page)
    return app


def _body(schema: type[BaseModel], media_type: str = "application/json") -> dict[str, Any]:
    return {"requestBody": {"required": True, "content": {media_type: {"schema": schema.model_json_schema()}}}}


async def _form(request: Request) -> dict[str, Any]:
    """Return the fields of a form: a file as its bytes, and those whose names end in `[]` as lists."""
    try:
        async with request.form(max_files=1) as form:
            return {
                key: await value.read()
                if isinstance(value, UploadFile)
                else form.getlist(key)
                if key.endswith("[]")
                else value
                for key, value in form.items()
            }
    except (ValueError, LookupError, HTTPException):
        raise bad_request("this form cannot be parsed", "send `multipart/form-data`, with one `file`") from None
