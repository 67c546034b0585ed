"""This module converts the `data` section: the files of each inputter, and how its text is split and embedded."""

import filecmp
import json
import os
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import product
from pathlib import Path
from typing import Any

from seqwright.compat.opennmt.inputters import CELLS, Inputter, Inputters
from seqwright.compat.opennmt.located_values import Node, UnsplitOrigin, reworded
from seqwright.compat.opennmt.model_classes import ClassCall, choice
from seqwright.compat.opennmt.run_config import Paths, RunConfig, report_unknown
from seqwright.compat.opennmt.schema import DATA_FILES, DATA_KEYS
from seqwright.data import OUTPUT
from seqwright.files import read_text
from seqwright.findings import Code, Findings, RefusedError, counted, listed, quoted, refusal, suggestion
from seqwright.settings import NonNegative, Settings, read_yaml
from seqwright.settings.types import FileText
from seqwright.tokenizers.fixed_vocabulary import ListedWords, read_vocabulary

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
    annotations = {"example_weights": config["data.example_weights"]}
    if is_guided(config):
        annotations["alignments"] = config["data.train_alignments"]
    else:
        config.no_effect("data.train_alignments", "without `guided_alignment_type`, on a model with attention")
    return data | {key: _corpora(config, given) for key, given in annotations.items() if given.value is not None}


def is_guided(config: RunConfig) -> bool:
    """Tell whether the attention learns alignments. As upstream, that takes both keys."""
    keys = config["params.guided_alignment_type"], config["data.train_alignments"]
    return config.writes_text and not config.is_language_model and all(key.value is not None for key in keys)


def _has_dev(config: RunConfig) -> bool:
    """Tell whether there is dev data. Without `--with_eval`, upstream does not mind if the eval files are missing."""
    features, labels = (config[f"data.eval_{kind}_file"].leaves for kind in ("features", "labels"))
    labels = features if config.is_language_model else labels
    if config.flags.with_eval is False:
        return bool(features and labels) and all(map(config.paths.find, features + labels))
    return bool(config.flags.with_eval or features or labels)


def _split(config: RunConfig, inputters: Inputters, split: str) -> Node:
    features, labels = (config[f"data.{split}_{kind}_file"] for kind in ("features", "labels"))
    _require(f"{split}_features_file", features)
    if inputters.source_inputter is None:
        config.no_effect(f"data.{split}_labels_file", "on a language model")
        return features.derive({OUTPUT: _corpora(config, features)})
    _require(f"{split}_labels_file", labels)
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
    return (
        sum(_count_inputs(each.value) for each in inputter["inputters"].items)
        if inputter.name == "ParallelInputter"
        else 1
    )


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
    are_texts = all(inputter.is_text and not inputter.speller for inputter in inputters.inputs)
    if inputters.sharing.value == "AUTO":
        return (
            are_texts and len({str(setting(config, inputter, "vocabulary").plain) for inputter in inputters.texts}) == 1
        )
    if not are_texts:
        raise refusal(
            Code.INVALID_VALUE, "only a `WordEmbedder` has an embedding to share", inputters.sharing.at, "remove this"
        )
    return True


def convert_text(config: RunConfig, inputter: Inputter, alike: Sequence[Inputter]) -> dict[str, Any]:
    """Return the native keys of a text inputter. Those `alike` share its embedding, and include itself."""
    if (own := inputter.call["tokenizer"]).value is not None and str(own.value) != "SpaceTokenizer":
        help = f"set `{inputter.keys('tokenization')[0]}` under `data` instead"
        raise refusal(Code.NOT_SUPPORTED, "a tokenizer in the model file is not supported", own.at, help)
    keys = {"type": "text", "tokenizer": _tokenizer(config, inputter, alike)}
    keys |= {"scale_embedding": False} if config.for_checkpoint else {}
    if inputter.speller:
        keys["spelling"] = _spelling(config, inputter.speller, is_alone=not inputter.has_words)
        if not inputter.has_words:
            return keys
    size, embedding = inputter.call["embedding_size"], embedding_of(config, inputter)
    if embedding:
        path, header, any_case = (embedding[name] for name in ("path", "with_header", "case_insensitive"))
        keys["pretrained"] = embedding.derive({"path": config.paths.file(path), "header": header, "any_case": any_case})
    elif size.value is None:
        help = f"add it, or name pretrained vectors in `{inputter.keys('embedding')[0]}`"
        raise refusal(Code.MISSING_KEY, "`embedding_size` is missing", size.at, help)
    else:
        keys["embedding"] = size
    return keys | _sequence_controls(config, inputter)


def _spelling(config: RunConfig, speller: Inputter, is_alone: bool) -> Node:
    call, characters = speller.call, setting(config, speller, "vocabulary")
    _require(speller.keys("vocabulary")[0], characters)
    keys = {"embedding": call["embedding_size"], "dropout": config.dropout(call["dropout"]), "alone": is_alone}
    if call.name == "CharConvEmbedder":
        keys |= {"size": call["num_outputs"], "kernel": call["kernel_size"], "stride": call["stride"]}
    elif call["vocabulary_file_key"].value and call["encoding"].value != "last":
        message, help = "the mean over a word's characters is not supported", 'pass `encoding="last"`, as v2 does'
        raise refusal(Code.NOT_SUPPORTED, message, call["encoding"].at, help)
    else:
        keys |= {"size": call["num_units"], "by": choice(call["cell_class"], "a cell", CELLS)}
    return call.arguments.derive(keys | {"characters": config.paths.file(characters)})


def listed_labels(config: RunConfig, target: Inputter) -> Node | None:
    """Return the lines of a tagger's or a classifier's vocabulary, if its file is there."""
    _require(target.keys("vocabulary")[0], written := setting(config, target, "vocabulary"))
    if not (path := Path(config.paths.file(written).value)).is_file():
        return None
    return written.derive([line.strip() for line in read_text(path).split("\n") if line.strip()])


def vocabulary_size(config: RunConfig, inputter: Inputter) -> int | None:
    """Return the rows of an embedding, if its vocabulary can be read. What is wrong with that is reported elsewhere."""
    with suppress(RefusedError):
        if path := config.paths.find(setting(config, inputter, "vocabulary")):
            return ListedWords().with_tokens(read_vocabulary(path, Findings())).with_boundaries().size
    return None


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
        keys = [each.keys("tokenization")[0] for each in alike]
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
    others = [*(each.speller for each in inputters.texts if each.speller), inputters.target]
    pairs = [*product(inputters.texts, _PER_SIDE), *product(others, ["vocabulary"])]
    possible = [key for inputter, name in pairs for key in inputter.keys(name)]
    read = [setting(config, inputter, name) for inputter, name in pairs]
    read += [data[key] for key in ("train_files_weights", "example_weights", "train_alignments")]
    read += [] if config.writes_text else [data["tagging_scheme"]]
    for inputter in inputters.texts:
        if setting(config, inputter, "vocabulary").value is None:  # the error on that names these
            read += [data[key] for key in _numbered_vocabularies(config, inputter)]
    for key, given in data.value.items():
        if key in DATA_FILES or not given.is_written or any(given is each for each in read):
            continue
        if key in (*possible, *DATA_KEYS):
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
