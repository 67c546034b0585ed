"""`POST /v1/predict` answers examples as `seqwright predict --json` does."""

from typing import Annotated, Any, TypeVar

from pydantic import BaseModel, ConfigDict, Field, ValidationError
from starlette.responses import Response

from seqwright.findings import quoted, suggestion
from seqwright.inference.predictor import Predictions
from seqwright.outputs import Prediction
from seqwright.serving.limits import bad_request
from seqwright.serving.request_parsing import parse_json
from seqwright.serving.responses import json_response
from seqwright.serving.service import Served, Service

Schema = TypeVar("Schema", bound=BaseModel)


class Asking(BaseModel):
    """These parameters say which model is to answer, and how fully."""

    model_config = ConfigDict(extra="forbid", use_attribute_docstrings=True)

    model: str | None = None
    """Its name, if the server has several."""
    words: bool = False
    """Adds the words of a transcript, with their times."""
    probabilities: bool = False
    """Adds the probability of each class."""

    def require_of(self, served: Served, **others: bool) -> None:
        """Refuse a parameter that is set and does not apply. `others` say of further ones whether they do."""
        for name, applies in ({"words": served.times_words, "probabilities": served.has_classes} | others).items():
            if getattr(self, name) != type(self).model_fields[name].default and not applies:
                help = "ask for `probabilities`" if name == "n_best" and served.has_classes else "leave it out"
                raise bad_request(f"`{name}` does not apply to a `{served.output.kind}` output", help, param=name)

    def record(self, prediction: Prediction) -> dict[str, Any]:
        return prediction.keeping(self.probabilities, self.words).to_json()


class PredictRequest(Asking):
    """This asks for `examples`, or for the sequences of a `table`."""

    examples: list[Any] | None = None
    """Each is a text; a recording as `{"b64": BYTES}` or as samples; or rows, as objects or lists of numbers. With
    several inputs, it is an object of those by name.
    """
    table: str | dict[str, str] | None = None
    """For a model of series, the text of a CSV file, or its bytes as `{"b64": BYTES}`."""
    n_best: Annotated[int, Field(ge=1, le=20)] = 1
    """So many texts for each example, as its `alternatives`."""
    history: bool = False
    """Adds the rows that a forecast starts from."""


class PredictResponse(BaseModel):
    """With status 422, `error` is the first faulty example's finding, and all other examples have their answers."""

    predictions: list[dict[str, Any]]
    findings: list[dict[str, Any]] = []
    error: dict[str, Any] | None = None


def validated(schema: type[Schema], given: dict[str, Any]) -> Schema:
    """Return the parameters of a request, or refuse the first that is wrong."""
    try:
        return schema.model_validate(given)
    except ValidationError as error:
        first = error.errors()[0]
        name = str(first["loc"][0]) if first["loc"] else "?"
        if first["type"] == "extra_forbidden":
            help = suggestion(name[:100], schema.model_fields, "parameters")
            raise bad_request(f"there is no parameter {quoted(name)}", help, param=name[:100]) from None
        raise bad_request(f"{quoted(name)}: {first['msg'].lower()}", "see `/openapi.json`", param=name) from None


def predict(service: Service, body: bytes) -> Response:
    asked = validated(PredictRequest, parse_json(body))
    served = service.model(asked.model)
    asked.require_of(served, n_best=served.writes_text, history=bool(served.spec.architecture.horizon))
    if (asked.examples is None) == (asked.table is None):
        raise bad_request("this needs either `examples` or a `table`", 'send `{"examples": [...]}`', param="examples")
    predictor = served.predictor(asked.n_best, details=asked.history)
    with service.reader(served) as reader:
        if asked.examples is None:
            predictions = Predictions(predictor, reader.table(asked.table), names_rows=True)
        else:
            predictions = predictor.for_examples(reader.examples(asked.examples))
        records, errors = [], []
        for number, prediction in enumerate(predictions, 1):
            records.append({"id": str(number)} | asked.record(prediction))
            if prediction.history is not None:
                records[-1]["history"] = Prediction(prediction.history).to_json()["value"]
            errors += [prediction.error.to_json()] if prediction.error else []
    content: dict[str, Any] = {"predictions": records}
    if remarks := [each.to_json() for each in (*reader.warnings, *predictions.findings) if each.severity != "error"]:
        content["findings"] = remarks
    return json_response(content | {"error": errors[0]}, 422) if errors else json_response(content)
