"""What upstream's files still decide once a model is trained."""

from contextlib import suppress
from dataclasses import replace

from seqwright.compat.opennmt.data import setting
from seqwright.compat.opennmt.origins import native_document
from seqwright.compat.opennmt.search import convert_search
from seqwright.compat.opennmt.setup import Setup
from seqwright.compat.opennmt.sides import Sides
from seqwright.compat.opennmt.tokenization import tokenizer_keys
from seqwright.data import OUTPUT
from seqwright.findings import Code, Findings, RefusedError
from seqwright.model import ModelSpec
from seqwright.model.spec import Override

_SPLITTERS = ("characters", "sentencepiece_model", "opennmt")


def search_override(setup: Setup, details: bool) -> Override:
    search = convert_search(setup)
    return (OUTPUT, "search"), native_document(search.gives(search.value | {"details": details}))


def report_other_tokenization(setup: Setup, trained: ModelSpec) -> None:
    """Upstream splits text as the files say now, and a model here as it did in training."""
    fields = {**trained.config["inputs"], OUTPUT: trained.config[OUTPUT]}
    paths = replace(setup.paths, must_exist=False, findings=Findings())  # a model needs none of these files
    for side in Sides.of(setup.model).texts if setup.model else ():
        given, own = setting(setup, side, "tokenization"), fields.get(side.name, {}).get("tokenizer") or {}
        with suppress(RefusedError):
            asked = tokenizer_keys(given, paths)
            if given.value and any((name in asked) != bool(own.get(name)) for name in _SPLITTERS):
                message = "this tokenization has no effect: the model was trained with another, and keeps it"
                help = "give the model text in the form of its training files, or train with this tokenization"
                setup.findings.add("warning", Code.NO_EFFECT, message, given.at, help)
