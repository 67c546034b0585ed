"""A `tokenization` setting as the keys of a native `vocabulary` tokenizer."""

import json
from typing import Any

from seqwright.compat.opennmt.paths import Paths
from seqwright.compat.opennmt.tree import Given
from seqwright.findings import Code, quoted, refusal, suggestion
from seqwright.settings import NonNegative, Settings, read_yaml
from seqwright.settings.types import FileText

_TYPES = ("SpaceTokenizer", "CharacterTokenizer", "SentencePieceTokenizer", "OpenNMTTokenizer")
_SENTENCEPIECE_ALONE = {"mode", "sp_model_path", "sp_nbest_size", "sp_alpha"}


class _SentencePiece(Settings):
    model: Any
    nbest_size: int = 0
    alpha: NonNegative = 1.0


def tokenizer_keys(given: Given, paths: Paths) -> dict[str, Any]:
    if not given.value:
        return {}
    given = _as_section(given, paths)
    kind, options = given["type"], given if given["type"].value is None else given["params"]
    if kind.value is not None and kind.value not in _TYPES:
        message = f"the tokenizer {quoted(kind.plain)} is not supported"
        raise refusal(Code.NOT_SUPPORTED, message, kind.at, suggestion(str(kind.plain), _TYPES, "tokenizers"))
    for name in sorted(given.value.keys() - {"type", "params"}) if kind.value else ():
        message = f"{quoted(name)} is ignored beside `type`, as in OpenNMT-tf"
        paths.findings.add("warning", Code.UNKNOWN_KEY, message, given.value[name].at, "move it under `params`")
    if options.value is None:
        options = options.gives({})
    if not isinstance(options.value, dict):
        raise refusal(Code.INVALID_VALUE, "`params` is no section", options.at, "write `key: value` pairs under it")
    if kind.value == "SentencePieceTokenizer":
        options = options.checked(_SentencePiece)
        return _sentencepiece(paths.file(options["model"]), options["nbest_size"], options["alpha"])
    if kind.value in ("SpaceTokenizer", "CharacterTokenizer"):
        return {"characters": kind.gives(True)} if kind.value == "CharacterTokenizer" else {}
    return _opennmt(options, paths)


def _as_section(given: Given, paths: Paths) -> Given:
    """From the path of a YAML file, or from JSON."""
    if isinstance(given.value, str) and given.value.lstrip().startswith("{"):
        try:
            given = given.gives(json.loads(given.value, object_hook=lambda pairs: _from_file(pairs, given.value)))
        except ValueError as error:
            help = "correct it, or write the settings as YAML"
            raise refusal(Code.INVALID_VALUE, f"this is not JSON: {error}", given.at, help) from None
    elif isinstance(given.value, str):
        if (path := paths.find(given)) is None:
            help = "name a YAML file of tokenizer settings, or write them here"
            raise refusal(Code.MISSING_FILE, f"{quoted(given.value)} does not exist", given.at, help)
        if path.suffix == ".model":
            help = f"write `{{type: SentencePieceTokenizer, params: {{model: {given.value}}}}}`"
            raise refusal(Code.INVALID_VALUE, "this is a model, not a tokenizer's settings", given.at, help)
        given = Given.from_document(read_yaml(path, paths.findings, as_pyyaml=True))
    if not isinstance(given.value, dict):
        help = "write `type` and `params`, or the options of OpenNMT's tokenizer"
        raise refusal(Code.INVALID_VALUE, "these are no tokenizer settings", given.at, help)
    return given


def _from_file(pairs: dict[str, Any], text: str) -> dict[str, Any]:
    """The paths in JSON are found as those of the file around it."""
    if not isinstance(text, FileText):
        return pairs
    return {key: FileText.from_folder(own, text.folder) if isinstance(own, str) else own for key, own in pairs.items()}


def _sentencepiece(model: Given, best: Given, alpha: Given) -> dict[str, Any]:
    if best.value in (None, 0, 1):
        return {"sentencepiece_model": model}
    is_limited = not isinstance(best.value, int) or best.value > 0
    return {"sentencepiece_model": model, "sampling": alpha, **({"sampling_best": best} if is_limited else {})}


def _opennmt(options: Given, paths: Paths) -> dict[str, Any]:
    # v1's sample settings write an empty path for each model that is not used.
    keys = {name: given for name, given in options.value.items() if given.value not in (None, "")}
    keys |= {name: paths.file(given) for name, given in keys.items() if name.endswith("_path")}
    if options["mode"].value == "none" and "sp_model_path" in keys and keys.keys() <= _SENTENCEPIECE_ALONE:
        return _sentencepiece(keys["sp_model_path"], options["sp_nbest_size"], keys.get("sp_alpha", options.gives(0.1)))
    return {"opennmt": options.gives(keys)}
