"""`POST /v1/audio/transcriptions` is OpenAI's route, so that its clients work unchanged."""

import math
import statistics
import zlib
from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field
from starlette.responses import PlainTextResponse, Response

from seqwright.data import OUTPUT
from seqwright.findings import RefusedError
from seqwright.outputs import Prediction, Word
from seqwright.outputs.capabilities import TakesLanguage
from seqwright.outputs.subtitles import Cue, cues_of, subtitle_lines
from seqwright.serving.limits import RequestError, bad_request
from seqwright.serving.predict_route import validated
from seqwright.serving.responses import as_json, json_response
from seqwright.serving.service import Served, Service

_LEAST_CONFIDENCE = 1e-4


class TranscriptionRequest(BaseModel):
    """These are the fields of the form. OpenAI's others, such as `prompt` and `temperature`, have no effect."""

    model_config = ConfigDict(use_attribute_docstrings=True)

    file: Annotated[bytes, Field(strict=True)]
    """The recording."""
    model: str | None = None
    """With a single model for speech, any name will do."""
    response_format: Literal["json", "text", "srt", "vtt", "verbose_json"] = "json"
    timestamp_granularities: Annotated[list[Literal["word", "segment"]], Field(alias="timestamp_granularities[]")] = [
        "segment"
    ]
    """What `verbose_json` gives the times of."""
    language: str | None = None
    """For a model that knows several."""
    keywords: Annotated[tuple[str, ...], Field(alias="keywords[]")] = ()
    """Hot words, for a model whose search has them."""
    stream: bool = False
    """Sends `json` or `text` as server-sent events, once the whole recording is transcribed."""


def transcribe(service: Service, form: dict[str, Any]) -> Response:
    asked = validated(TranscriptionRequest, form)
    served, format = _speech_model(service, asked.model), asked.response_format
    if format in ("srt", "vtt") and not served.times_words:
        raise bad_request("this model does not time its words", "ask for `json` or `text`", param="response_format")
    if "word" in asked.timestamp_granularities and not (format == "verbose_json" and served.times_words):
        help = "ask a model that times its words for `verbose_json`"
        raise bad_request("the times of words cannot be given here", help, param="timestamp_granularities")
    language = asked.language if isinstance(served.output, TakesLanguage) else None
    with service.reader(served) as reader:
        examples = reader.examples([asked.file])
        try:
            [prediction] = served.predictor(language=language, hot_words=asked.keywords).for_examples(examples)
        except RefusedError as refused:
            raise RequestError(400, refused.findings[0], "language" if language else "keywords") from None
    if prediction.error:
        raise RequestError(400, prediction.error, "file")

    if asked.stream and format in ("json", "text"):
        events = (
            {"type": "transcript.text.delta", "delta": prediction.value},
            {"type": "transcript.text.done", "text": prediction.value},
        )
        return Response("".join(f"data: {as_json(event)}\n\n" for event in events), media_type="text/event-stream")
    if format == "text":
        return PlainTextResponse(f"{prediction.value}\n")
    if format == "srt" or format == "vtt":
        return PlainTextResponse("".join(f"{line}\n" for line in subtitle_lines(prediction.words, format)))
    content = {"text": prediction.value, "usage": {"type": "duration", "seconds": math.ceil(reader.seconds)}}
    if format == "verbose_json":
        content |= {"task": "transcribe", "language": prediction.language or asked.language or "unknown"}
        content |= _times(served, prediction, round(reader.seconds, 3), asked.timestamp_granularities)
    return json_response(content)


def _speech_model(service: Service, name: str | None) -> Served:
    """Programs that were written for OpenAI ask for `whisper-1`, so the name counts only where there is a choice."""
    able = [each for each in service.models.values() if each.writes_text and each.spec.architecture.reads_one_recording]
    served = able[0] if len(able) == 1 and name not in service.models else service.model(name)
    if served not in able:
        help = 'use `/v1/predict`, which takes a recording as `{"examples": [{"b64": "ITS BYTES IN BASE64"}]}`'
        raise bad_request("this model does not turn speech into text", help, param="model")
    return served


def _times(served: Served, prediction: Prediction, seconds: float, wanted: list[Any]) -> dict[str, Any]:
    content: dict[str, Any] = {"duration": seconds}
    if "word" in wanted:
        content["words"] = [{"word": each.word, "start": each.start, "end": each.end} for each in prediction.words]
    if "segment" in wanted:
        cues = cues_of(prediction.words)
        if prediction.value and not cues:  # the model gives no times
            cues = [Cue([Word(prediction.value, 0, seconds, math.exp(min(prediction.score or 0, 0)))], 0, seconds)]
        content["segments"] = [{"id": number} | _segment(served, cue) for number, cue in enumerate(cues)]
    return content


def _segment(served: Served, cue: Cue) -> dict[str, Any]:
    vocabulary, text = served.vocabulary(OUTPUT), cue.text.encode()
    return {
        "seek": 0,
        "start": cue.start,
        "end": cue.words[-1].end,
        "text": cue.text,
        "tokens": vocabulary.encode([cue.text])[0],
        "temperature": 0.0,
        "avg_logprob": statistics.fmean(math.log(max(word.confidence, _LEAST_CONFIDENCE)) for word in cue.words),
        "compression_ratio": len(text) / len(zlib.compress(text)),
        "no_speech_prob": 0.0,
    }
