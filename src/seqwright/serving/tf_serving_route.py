"""`POST /v1/models/NAME:predict` is TensorFlow Serving's REST call, with the signature of OpenNMT-tf's exports."""

from collections.abc import Sequence
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict
from starlette.responses import Response

from seqwright.data import OUTPUT
from seqwright.outputs import Prediction
from seqwright.serving.limits import RequestError, bad_request
from seqwright.serving.predict_route import validated
from seqwright.serving.request_parsing import parse_json
from seqwright.serving.responses import json_response
from seqwright.serving.service import Served, Service

VERSION = "1"  # of every model


class TensorRequest(BaseModel):
    """The tensors are `text`, or `tokens` or `tensor` with `length`. With several inputs they end in `_0`, `_1`, …"""

    model_config = ConfigDict(use_attribute_docstrings=True)

    signature_name: Literal["serving_default", ""] = ""
    instances: list[Any] | None = None
    """An object of tensors for each example; or the example itself, as `/v1/predict` takes it."""
    inputs: dict[str, list[Any]] | list[Any] | None = None
    """The same by columns: each tensor with the examples along its first axis."""


def predict_tensors(service: Service, name: str, body: bytes) -> Response:
    served = service.model(name.removesuffix(f"/versions/{VERSION}"))
    asked = validated(TensorRequest, parse_json(body))
    if (asked.instances is None) == (asked.inputs is None):
        raise bad_request("this needs either `instances` or `inputs`", "send one of the two")
    instances = asked.instances or asked.inputs or []
    if isinstance(instances, dict):
        if len(set(map(len, instances.values()))) > 1:
            raise bad_request("the tensors differ in their first axis", "give each a row for every example")
        instances = [dict(zip(instances, row, strict=True)) for row in zip(*instances.values(), strict=True)]
    with service.reader(served) as reader:
        predictions = list(
            served.predictor().for_examples(reader.examples([_example(served, each) for each in instances]))
        )
    if fault := next((each.error for each in predictions if each.error), None):
        raise RequestError(400, fault)
    in_tokens = any(
        isinstance(each, dict) and {"tokens", "tokens_0", "tensor", "tensor_0"} & set(each) for each in instances[:1]
    )
    columns = _tensors(served, predictions, in_tokens)
    if len(columns) == 1:
        return json_response({"predictions" if asked.inputs is None else "outputs": next(iter(columns.values()))})
    if asked.inputs is not None:
        return json_response({"outputs": columns})
    return json_response(
        {"predictions": [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]}
    )


def _example(served: Served, instance: Any) -> Any:
    """Return an instance as `/v1/predict` takes it. One without the tensors is taken to be in that form already."""
    inputs, example = served.spec.architecture.given_fields, {}
    for index, (name, input) in enumerate(inputs.items() if isinstance(instance, dict) else ()):
        suffix = f"_{index}" * (len(inputs) > 1)
        text, tokens, tensor, length = (instance.get(key + suffix) for key in ("text", "tokens", "tensor", "length"))
        steps = tokens if input.unit == "tokens" else tensor
        if isinstance(steps, list):
            if length is not None and not (type(length) is int and 0 <= length <= len(steps)):
                raise bad_request(
                    f"`length{suffix}` is no number of the steps that are there", "count them, without padding"
                )
            example[name] = steps[:length] if steps is tensor else _text(served, name, steps[:length])
        elif text is not None:
            example[name] = text
    return example if len(example) == len(inputs) else instance


def _text(served: Served, input: str, tokens: Sequence[Any]) -> str:
    if not all(isinstance(token, str) and token.encode(errors="ignore").decode() == token for token in tokens):
        raise bad_request("some of these tokens are no text", "send a list of strings for each example")
    return served.vocabulary(input).joined(list(filter(None, tokens)))


def _tensors(served: Served, predictions: Sequence[Prediction], in_tokens: bool) -> dict[str, list[Any]]:
    """Return the outputs. Those of a text have a second axis for the hypotheses, of which there is one."""
    if not served.writes_text:
        return {OUTPUT: [each.to_json()["value"] for each in predictions]}
    scores = [[each.score or 0.0] for each in predictions]
    if not in_tokens:
        return {"text": [[each.value] for each in predictions], "log_probs": scores}
    tokens = [served.vocabulary(OUTPUT).pieces(each.value) for each in predictions]
    longest = max(map(len, tokens), default=0)
    padded = [[[*each, *["</s>"] * (longest - len(each))]] for each in tokens]
    return {"tokens": padded, "length": [[len(each)] for each in tokens], "log_probs": scores}
