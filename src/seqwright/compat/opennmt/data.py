"""This module converts the `data` section: the files of each inputter, and how its text is split and embedded."""

import filecmp
import json
import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from seqwright.compat.opennmt.inputters import Inputter, Inputters
from seqwright.compat.opennmt.located_values import Node, UnsplitOrigin, reworded
from seqwright.compat.opennmt.model_classes import ClassCall
from seqwright.compat.opennmt.run_config import Paths, RunConfig, report_unknown
from seqwright.compat.opennmt.schema import DATA_FILES, DATA_KEYS
from seqwright.data import OUTPUT
from seqwright.findings import Code, counted, listed, quoted, refusal, suggestion
from seqwright.settings import NonNegative, Settings, read_yaml
from seqwright.settings.types import FileText

_PER_SIDE = ("vocabulary", "tokenization", "embedding", "sequence_controls")
_DEV_SHARE = 0.01

_TYPES = ("SpaceTokenizer", "CharacterTokenizer", "SentencePieceTokenizer", "OpenNMTTokenizer")
_SENTENCEPIECE_ALONE = {"mode", "sp_model_path", "sp_nbest_size", "sp_alpha"}


class _Embedding(Settings):
    path: Any
    with_header: bool | None = None  # told by content
    case_insensitive: bool = True
    trainable: bool = True


class _SequenceControls(Settings):
    start: bool = False
    end: bool = False


def convert_files(config: RunConfig, inputters: Inputters) -> dict[str, Any]:
    """Return the native `data` section."""
    data: dict[str, Any] = {}
    with config.findings.scope():
        data["train"] = _split(config, inputters, "train")
    with config.findings.scope():
        if _has_dev(config):
            data["dev"] = _split(config, inputters, "eval")
        else:
            message = "with no eval files, 1% of the training examples (at most 5,000) is set aside to evaluate on"
            help = "name files that exist in `eval_features_file` and `eval_labels_file` to train on them all"
            config.findings.add("note", Code.DIFFERENT_BEHAVIOUR, message, config["data"].at, help)
            data["dev_share"] = _DEV_SHARE
    if config["data.train_files_weights"].value is not None:
        data["weights"] = config["data.train_files_weights"]
    return data


def _has_dev(config: RunConfig) -> bool:
    """Tell whether there is dev data. Without `--with_eval`, upstream does not mind if the eval files are missing."""
    features, labels = (config[f"data.eval_{kind}_file"].leaves for kind in ("features", "labels"))
    if config.flags.with_eval is False:
        return bool(features and labels) and all(map(config.paths.find, features + labels))
    return bool(config.flags.with_eval or features or labels)


def _split(config: RunConfig, inputters: Inputters, split: str) -> Node:
    features, labels = (config[f"data.{split}_{kind}_file"] for kind in ("features", "labels"))
    for kind, given in (("features", features), ("labels", labels)):
        _require(f"{split}_{kind}_file", given)
    files = dict(
        zip(
            (inputter.name for inputter in inputters.inputs),
            _per_input(features, inputters.source_inputter),
            strict=True,
        )
    )
    if unequal := next((own for own in files.values() if len(own.items) != len(labels.items)), None):
        message = f"{counted(len(unequal.items), 'file')} of one source cannot pair with {len(labels.items)} of labels"
        help = "list as many of each, for several corpora; several sources need a model with a `ParallelInputter`"
        raise refusal(Code.INVALID_VALUE, message, unequal.at, help)
    return features.derive({name: _corpora(config, given) for name, given in (files | {OUTPUT: labels}).items()})


def _per_input(files: Node, inputter: ClassCall) -> Iterator[Node]:
    """Yield the files of each inputter. They are nested as the inputters are, or listed flat."""
    if inputter.name != "ParallelInputter":
        yield files
        return
    parts = [each.value for each in inputter["inputters"].items]
    if len(files.items) == len(parts):
        for own, part in zip(files.items, parts, strict=True):
            yield from _per_input(own, part)
    elif len(files.items) == _count_inputs(inputter):
        yield from files.items
    else:
        message = f"this names {counted(len(files.items), 'file')}, but the model reads {_count_inputs(inputter)}"
        raise refusal(Code.INVALID_VALUE, message, files.at, "list one for each inputter, in their order")


def _count_inputs(inputter: ClassCall) -> int:
    return sum(_count_inputs(each.value) for each in inputter["inputters"].items) or 1


def _corpora(config: RunConfig, files: Node) -> Node:
    found = [config.paths.file(each) for each in files.items or [files]]
    return found[0] if len(found) == 1 else files.derive(found)


def _require(key: str, given: Node) -> None:
    if given.value is None:
        raise refusal(Code.MISSING_KEY, f"`{key}` is missing", given.at, f"add `{key}` under `data`")


def setting(config: RunConfig, inputter: Inputter, name: str) -> Node:
    """Return the most specific key of `data` that sets `name` for an inputter."""
    data = config["data"]
    return next((data.value[key] for key in inputter.keys(name) if key in data.value), data[""])


def shares_vocabulary(config: RunConfig, inputters: Inputters) -> bool:
    """Tell whether the sources take the target's embedding."""
    if inputters.sharing.value not in ("SOURCE_TARGET_INPUT", "ALL", "AUTO"):
        return False
    are_texts = all(inputter.is_text for inputter in inputters.inputs)
    if inputters.sharing.value == "AUTO":
        return (
            are_texts and len({str(setting(config, inputter, "vocabulary").plain) for inputter in inputters.texts}) == 1
        )
    if not are_texts:
        raise refusal(Code.INVALID_VALUE, "vectors have no embedding to share", inputters.sharing.at, "remove this")
    return True


def convert_text(config: RunConfig, inputter: Inputter, alike: Sequence[Inputter]) -> dict[str, Any]:
    """Return the native keys of a text inputter. Those `alike` share its embedding, and include itself."""
    if (own := inputter.call["tokenizer"]).value is not None and str(own.value) != "SpaceTokenizer":
        help = f"set `{inputter.prefix}_tokenization` under `data` instead"
        raise refusal(Code.NOT_SUPPORTED, "a tokenizer in the model file is not supported", own.at, help)
    keys = {"type": "text", "tokenizer": _tokenizer(config, inputter, alike)}
    size, embedding = inputter.call["embedding_size"], embedding_of(config, inputter)
    if embedding:
        path, header, any_case = (embedding[name] for name in ("path", "with_header", "case_insensitive"))
        keys["pretrained"] = embedding.derive({"path": config.paths.file(path), "header": header, "any_case": any_case})
    elif size.value is None:
        help = f"add it, or name pretrained vectors in `{inputter.prefix}_embedding`"
        raise refusal(Code.MISSING_KEY, "`embedding_size` is missing", size.at, help)
    else:
        keys["embedding"] = size
    return keys | _sequence_controls(config, inputter)


def _tokenizer(config: RunConfig, inputter: Inputter, alike: Sequence[Inputter]) -> Node:
    written = setting(config, inputter, "vocabulary")
    if written.value is None and (numbered := _numbered_vocabularies(config, inputter)):
        key = inputter.keys("vocabulary")[0]
        message = f"`{key}` is missing: {listed(numbered)} would suit a model with several inputs in its place"
        help = f"name one file in `{key}`; for several sources, pass a model file with a `ParallelInputter`"
        raise refusal(Code.MISSING_KEY, message, config["data"][numbered[0]].at, help)
    _require(inputter.keys("vocabulary")[0], written)
    path, tokenization = config.paths.file(written), setting(config, inputter, "tokenization")
    anchor = setting(config, alike[-1], "vocabulary")
    if anchor is not written and anchor.value is not None:
        path = _same_vocabulary(config, path, anchor)
    if not tokenization.value:
        keys = [f"{each.prefix}_tokenization" for each in alike]
        if not any(key in config["data"].value for key in keys):
            path = replace(path, origin=UnsplitOrigin(path.at, anchor, Path(path.value), keys, config.is_v1))
    else:
        help = "use the tokenization that the vocabulary was built with, or build one with this tokenization"
        path = reworded(path, {Code.UNKNOWN_TOKENS: help})
    return path.derive({"type": "vocabulary", "path": path, **tokenizer_keys(tokenization, config.paths)})


def _numbered_vocabularies(config: RunConfig, inputter: Inputter) -> list[str]:
    return [key for key in config["data"].value if re.fullmatch(rf"{inputter.prefix}(_\d+)+_vocabulary", str(key))]


def _same_vocabulary(config: RunConfig, path: Node, targets: Node) -> Node:
    """Require that one embedding has one vocabulary, though there may be copies of its file."""
    other = config.paths.find(targets)
    if other is None or not other.is_file() or not os.path.isfile(path.value):  # noqa: PTH113 (never raises)
        return path
    if not filecmp.cmp(path.value, other, shallow=False):
        message = "the model shares one embedding, but this vocabulary differs from the target's"
        raise refusal(Code.INVALID_VALUE, message, path.at, "build one from both sides' text, and name it for both")
    return path.derive(str(other))


def embedding_of(config: RunConfig, inputter: Inputter) -> Node | None:
    """Return an inputter's pretrained embedding, which v1's model files may set up themselves."""
    given, own = setting(config, inputter, "embedding"), inputter.call
    if key := own["embedding_file_key"].value:
        _require(key, given)
    if key and not isinstance(given.value, dict):
        header, any_case = own["embedding_file_with_header"], own["case_insensitive_embeddings"]
        keys = {"with_header": header if header.is_written else None, "case_insensitive": any_case}
        given = given.derive({"path": given, "trainable": own["trainable"], **keys})
    return None if given.value is None else given.checked(_Embedding)


def _sequence_controls(config: RunConfig, inputter: Inputter) -> dict[str, Node]:
    if not (given := setting(config, inputter, "sequence_controls")).value:
        return {}
    controls = given.checked(_SequenceControls)
    if inputter.name != OUTPUT:
        return {f"{name}_token": controls[name] for name in ("start", "end")}
    if not all(controls.plain.values()):
        message = "this has no effect on the target, which here always has a start and an end"
        config.findings.add("note", Code.NO_EFFECT, message, given.at)
    return {}


def report_unread(config: RunConfig, inputters: Inputters) -> None:
    """Report the keys of `data` that this model does not read."""
    data, findings = config["data"], config.findings
    possible = [key for inputter in inputters.texts for name in _PER_SIDE for key in inputter.keys(name)]
    read = [setting(config, inputter, name) for inputter in inputters.texts for name in _PER_SIDE]
    for inputter in inputters.texts:
        if setting(config, inputter, "vocabulary").value is None:  # the error on that names these
            read += [data[key] for key in _numbered_vocabularies(config, inputter)]
    for key, given in data.value.items():
        if key in (*DATA_FILES, "train_files_weights") or not given.is_written or any(given is each for each in read):
            continue
        if key == "example_weights":
            findings.add("error", Code.NOT_SUPPORTED, "`example_weights` is not supported", given.at, "remove it")
        elif key in (*possible, *DATA_KEYS):
            findings.add("note", Code.NO_EFFECT, f"`{key}` has no effect on this model", given.at)
        else:
            report_unknown(key, data, "data", list(dict.fromkeys([*DATA_KEYS, *possible])), findings)


class _SentencePiece(Settings):
    model: Any
    nbest_size: int = 0
    alpha: NonNegative = 1.0


def tokenizer_keys(given: Node, paths: Paths) -> dict[str, Any]:
    """Return a `tokenization` setting as the keys of a native `vocabulary` tokenizer."""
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
        options = options.derive({})
    if not isinstance(options.value, dict):
        raise refusal(Code.INVALID_VALUE, "`params` is no section", options.at, "write `key: value` pairs under it")
    if kind.value == "SentencePieceTokenizer":
        options = options.checked(_SentencePiece)
        return _sentencepiece(paths.file(options["model"]), options["nbest_size"], options["alpha"])
    if kind.value in ("SpaceTokenizer", "CharacterTokenizer"):
        return {"characters": kind.derive(True)} if kind.value == "CharacterTokenizer" else {}
    return _opennmt(options, paths)


def _as_section(given: Node, paths: Paths) -> Node:
    """Return tokenizer settings as a section, also where they are the path of a YAML file, or JSON."""
    if isinstance(given.value, str) and given.value.lstrip().startswith("{"):
        try:
            given = given.derive(json.loads(given.value, object_hook=lambda pairs: _from_file(pairs, given.value)))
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
        given = Node.from_document(read_yaml(path, paths.findings, as_pyyaml=True))
    if not isinstance(given.value, dict):
        help = "write `type` and `params`, or the options of OpenNMT's tokenizer"
        raise refusal(Code.INVALID_VALUE, "these are no tokenizer settings", given.at, help)
    return given


def _from_file(pairs: dict[str, Any], text: str) -> dict[str, Any]:
    """Let the paths in JSON be found as those of the file around it are."""
    if not isinstance(text, FileText):
        return pairs
    return {key: FileText.from_folder(own, text.folder) if isinstance(own, str) else own for key, own in pairs.items()}


def _sentencepiece(model: Node, best: Node, alpha: Node) -> dict[str, Any]:
    if best.value in (None, 0, 1):
        return {"sentencepiece_model": model}
    is_limited = not isinstance(best.value, int) or best.value > 0
    return {"sentencepiece_model": model, "sampling": alpha, **({"sampling_best": best} if is_limited else {})}


def _opennmt(options: Node, paths: Paths) -> dict[str, Any]:
    # v1's sample settings write an empty path for each model that is not used.
    keys = {name: given for name, given in options.value.items() if given.value not in (None, "")}
    keys |= {name: paths.file(given) for name, given in keys.items() if name.endswith("_path")}
    if options["mode"].value == "none" and "sp_model_path" in keys and keys.keys() <= _SENTENCEPIECE_ALONE:
        return _sentencepiece(
            keys["sp_model_path"], options["sp_nbest_size"], keys.get("sp_alpha", options.derive(0.1))
        )
    return {"opennmt": options.derive(keys)}
