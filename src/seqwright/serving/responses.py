"""This module writes JSON, and gives an error the shape that the clients of each route expect."""

import json
from typing import Any

from starlette.responses import Response

from seqwright.serving.limits import RequestError

_HEADERS = {401: {"WWW-Authenticate": "Bearer"}, 503: {"Retry-After": "1"}}


def as_json(content: Any) -> str:
    """Return strict JSON, in which a number that is not finite is null. ASCII can carry any string of a client's."""
    try:
        return json.dumps(content, allow_nan=False)
    except ValueError:
        return json.dumps(json.loads(json.dumps(content), parse_constant=lambda _: None))


def json_response(content: Any, status: int = 200) -> Response:
    return Response(as_json(content), status, _HEADERS.get(status), "application/json")


def error_response(error: RequestError, path: str) -> Response:
    finding = error.finding
    message = f"{finding.message}; {finding.help}" if finding.help else finding.message
    body: Any = finding.to_json()
    if path.endswith(":predict"):
        body = message
    elif path.startswith(("/v1/audio", "/v1/models")):
        kind = "server_error" if error.status >= 500 else "invalid_request_error"
        body = {"message": message, "type": kind, "param": error.param, "code": finding.code.value}
    return json_response({"error": body}, error.status)
