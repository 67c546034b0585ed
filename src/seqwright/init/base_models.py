"""This module writes the base model that `init` is given, or recommends one for a small data set."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from seqwright.data import OUTPUT
from seqwright.findings import Code, Findings, Location, RefusedError, quoted, refusal
from seqwright.init.field_settings import Section
from seqwright.init.file_types import Source
from seqwright.init.questions import Question, Questions
from seqwright.pretrained import BaseModelSettings, backbone_type, opened
from seqwright.settings import Document, validate
from seqwright.settings.types import written_from
from seqwright.settings.yaml import Commented, uncommented

NO_BASE = "none"


@dataclass(frozen=True)
class Recommendation:
    """A `Recommendation` is a base model that is good for its size, and free to use."""

    name: str
    megabytes: int
    licence: str
    strength: str

    def __str__(self) -> str:
        return f"`{self.name}` ({self.strength}, {self.megabytes:,} MB, {self.licence} licence)"


_SOUNDS = Recommendation("hf:facebook/wav2vec2-base-960h", 378, "Apache-2.0", "trained on English")
_WRITTEN_ENGLISH = Recommendation("hf:openai/whisper-base", 290, "Apache-2.0", "writes capitals and punctuation")
_SPEECH_OF_ANY_LANGUAGE = Recommendation("hf:openai/whisper-small", 967, "Apache-2.0", "many languages")
_ENGLISH = Recommendation("hf:distilbert/distilbert-base-uncased", 268, "Apache-2.0", "English")
_TEXT_OF_ANY_LANGUAGE = Recommendation("hf:FacebookAI/xlm-roberta-base", 1116, "MIT", "many languages")
_FROM_ENGLISH = Recommendation("hf:google-t5/t5-small", 242, "Apache-2.0", "from English")

_MOST_EXAMPLES = 50_000  # with more, fine-tuning on a laptop takes a day
_MOST_PAIRS = 20_000  # of sentences; from more, a fresh translator learns as much in the same time
_SAMPLED_TEXTS = 500
# The commonest words of the languages that T5 writes, and how many of a text's words they make up at least.
_COMMON_WORDS = {
    "en": "the and of to is you that it for with was are this have what my not yes one two three four five six seven",
    "de": "der die das und ist nicht ein eine einem einer mit auf ich sie zu den von",
    "fr": "le les des et est une dans pas sur je vous du avec pour qui",
    "ro": "și în cu nu este pe din să care pentru mai",
}
_LEAST_COMMON = 0.08


def with_base_model(
    inputs: Mapping[str, Section], output: Section, sources: Mapping[str, Source], questions: Questions, folder: Path
) -> tuple[dict[str, Section], Section]:
    """Give the first input that it suits the base model that the user names or accepts. Nothing else is downloaded."""
    name, inputs = questions.base_model, dict(inputs)
    if name is None and not questions.streaming and (own := _recommendation(inputs, output, sources)):
        text = f"So little data usually gives a far better model if it starts from {own}. Download and use that?"
        name = questions.ask(Question("--base-model", text, [own.name, NO_BASE], NO_BASE))
    if name in (None, NO_BASE):
        return inputs, output
    try:
        base = opened(validate(BaseModelSettings, Document.from_python({"name": name})))
    except RefusedError as refused:
        first = refused.findings[0]
        raise refusal(first.code, first.message, Location("--base-model"), first.help) from None
    kind = backbone_type(base).input_kind
    if not (suited := [key for key, section in inputs.items() if uncommented(section["type"]) == kind]):
        message = f"{quoted(name, 200)} reads `{kind}`, and these files give no such input"
        raise refusal(
            Code.INVALID_VALUE, message, Location("--base-model"), "choose a base model for this kind of data"
        )
    written = base.name if isinstance(base.name, str) else written_from(folder, base.name)
    licence = f"{base.facts.parameters:,} parameters, licence: {base.facts.licence or 'none stated'}"
    inputs[suited[0]] = {**inputs[suited[0]], "type": kind, "base_model": Commented(written, licence)}
    if base.facts.head == "decoder" and uncommented(output["type"]) == "transcript" and not questions.type:
        output = {**output, "type": Commented("text", "written by the base model's own decoder")}
    return inputs, output


def _recommendation(
    inputs: Mapping[str, Section], output: Section, sources: Mapping[str, Source]
) -> Recommendation | None:
    (name, section), *others = inputs.items()
    kind, wanted = uncommented(section["type"]), uncommented(output["type"])
    if others or kind == "series":
        return None
    texts = _texts(sources[OUTPUT], output) if kind == "audio" else _texts(sources[name], section)
    if not 0 < len(texts) <= _MOST_EXAMPLES:
        return None
    is_english = _language(texts) == "en"
    if kind == "audio" and wanted in ("classes", "values"):
        return _SOUNDS
    if kind == "audio":
        return (_WRITTEN_ENGLISH if _are_written(texts) else _SOUNDS) if is_english else _SPEECH_OF_ANY_LANGUAGE
    if wanted in ("classes", "values"):
        return _ENGLISH if is_english else _TEXT_OF_ANY_LANGUAGE
    is_known = wanted == "text" and is_english and _language(_texts(sources[OUTPUT], output))
    return _FROM_ENGLISH if is_known and len(texts) <= _MOST_PAIRS else None


def _texts(source: Source, section: Section) -> Sequence[str]:
    with Findings().scope():  # `check` reports what is wrong with the file
        return source.file.texts(uncommented(section.get("column")), Findings()).items
    return ()


def _are_written(texts: Sequence[str]) -> bool:
    """Tell whether many transcripts have both cases or punctuation, which a head for sounds has never learnt."""
    sample = texts[:: 1 + len(texts) // _SAMPLED_TEXTS]
    return 3 * sum(bool(re.search(r"[A-Z][a-z]|[,.?!]", text)) for text in sample) > len(sample)


def _language(texts: Sequence[str]) -> str | None:
    counts = Counter(re.findall(r"\w+", " ".join(texts[:: 1 + len(texts) // _SAMPLED_TEXTS]).lower()))
    # No word counts for much, as other languages have some of these too.
    shares = {word: min(count / counts.total(), _LEAST_COMMON / 2.5) for word, count in counts.items()}
    common = {code: sum(shares.get(word, 0) for word in own.split()) for code, own in _COMMON_WORDS.items()}
    best = max(common, key=common.__getitem__)
    return best if common[best] >= _LEAST_COMMON else None
