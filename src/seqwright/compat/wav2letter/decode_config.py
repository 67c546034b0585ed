"""This module converts the flags of `test` and `decode` to a search, and opens the model and lists that they name."""

import math
from collections.abc import Collection
from dataclasses import dataclass, replace
from functools import reduce
from operator import getitem
from pathlib import Path

import numpy as np

from seqwright.compat.wav2letter.config_builder import ConfigBuilder
from seqwright.compat.wav2letter.flag_table import FLAGS
from seqwright.compat.wav2letter.flag_values import Flags
from seqwright.compat.wav2letter.paths import find_model, paths, saved_flags, starts_as_ours
from seqwright.data import OUTPUT, Split
from seqwright.findings import Code, Findings, Key, listed, refusal
from seqwright.inference import Model
from seqwright.inference.data_loading import read_split
from seqwright.model.spec import ModelSpec
from seqwright.outputs.capabilities import AlignsToFrames, UsesTables, WritesText
from seqwright.pretrained.hub import HUB_PREFIX
from seqwright.settings import Document, Origins, read_assignment

_FOR_THE_COMMAND = ("am", "test", "datadir", "maxload", "sclite", "show", "showletters", "isbeamdump")


def needs_lexicon(flags: Flags) -> bool:
    """Tell whether the search needs a lexicon. With a model of words it does, whatever `uselexicon` says."""
    return bool(flags["uselexicon"] or flags["decodertype"] == "wrd")


def convert_search(flags: Flags, must_exist: bool = True) -> Document:
    """Convert `decode` for CTC or ASG. The `lexicon` key is absent if one is needed but no flag names it."""
    builder = ConfigBuilder(flags, must_exist)
    by_word = flags["decodertype"] == "wrd"
    has_lexicon = needs_lexicon(flags)
    if has_lexicon:
        builder.put_paths("output.lexicon", "lexicon")
    else:
        builder.put("output.lexicon", None, "uselexicon")

    rescores = flags["lmtype"] == "convlm" and bool(flags["lm"].strip())
    if rescores:
        _convert_rescorer(builder)
    else:
        builder.put("output.rescorer", None, "lmtype")
    if flags["lm"].strip() and not rescores:
        builder.put_paths("output.language_model.path", "lm")
        builder.put("output.language_model.unit", "word" if by_word else "token", "decodertype")
    else:
        builder.put("output.language_model", None, "lm")

    search = "output.search"
    builder.copy(search, beam="beamsize", token_beam="beamsizetoken", threshold="beamthreshold")
    prefix = "rescore_" if rescores else ""
    builder.copy(search, **{"rescore_weight" if rescores else "lm_weight": "lmweight"})
    builder.copy(search, silence_score="silscore", log_add="logadd")
    if has_lexicon:
        builder.copy(search, **{f"{prefix}word_score": "wordscore"}, smearing="smearing")
        unknown = flags["unkscore"]
        builder.put(f"{search}.unknown_score", unknown if math.isfinite(unknown) else None, "unkscore")
    if flags["lm"].strip() and "lmweight" not in flags:
        message = "`lmweight` is 0 by default, so the language model has no effect"
        flags.report("warning", Code.NO_EFFECT, message, ["lm"], "set `--lmweight`; recipes have 0.5 to 5")
    return builder.document()


def _convert_rescorer(builder: ConfigBuilder) -> None:
    """A neural model of ours or a base model takes the place of a ConvLM, but only after the search."""
    flags, name = builder.flags, builder.flags["lm"].strip()
    if name.startswith(HUB_PREFIX):
        builder.put("output.rescorer", name, "lm")
    elif any(path.is_file() and not starts_as_ours(path) for path in paths(flags, "lm", builder.must_exist)):
        message = "a ConvLM that wav2letter or flashlight wrote is not read: no reader could be checked against them"
        help = "give `--lm` a language model that seqwright has trained, or one such as `hf:distilbert/distilgpt2`"
        flags.report("error", Code.NOT_SUPPORTED, message, ["lm"], help)
        return
    else:
        builder.put_paths("output.rescorer", "lm")
    builder.put("output.search.word_score", 0.0)
    message = "this model rescores the best texts of the beam, whereas a ConvLM guides the beam itself"
    help = "`--set output.search.rescore_best=N` gives it more texts to pick from"
    flags.report("note", Code.DIFFERENT_BEHAVIOUR, message, ["lmtype"], help)


def convert_search_alone(flags: Flags) -> Document:
    """Convert a file for `decode` without its model or any other file."""
    flags.findings.raise_errors()
    document = convert_search(flags, must_exist=False)
    if names := [name for name in _FOR_THE_COMMAND if flags[name] != FLAGS[name].default]:
        message = f"a config has no key for {listed(names)}"
        flags.report("note", Code.NO_EFFECT, message, names, "name the model and the data in `seqwright evaluate`")
    flags.report_unread()
    flags.findings.raise_errors()
    for given in flags.assignments:
        document = document.overridden(*read_assignment(str(given.value), flags.findings))
    return document


def convert_greedy(flags: Flags) -> Document:
    """Convert `test` for CTC or ASG."""
    builder = ConfigBuilder(flags, must_exist=False)
    builder.put("output.lexicon", None)
    builder.put("output.language_model", None)
    builder.put("output.rescorer", None)
    return builder.document()


def convert_seq2seq_search(flags: Flags, greedy: bool) -> Document:
    """Convert a decoder's search. Its beam stays unless one is given: upstream's 2500 is for CTC and ASG."""
    builder = ConfigBuilder(flags, must_exist=False)
    if greedy:
        builder.put("output.search.beam", 1)
    elif "beamsize" in flags:
        builder.copy("output.search", beam="beamsize")
    if not greedy and flags["lm"]:
        message = "a language model with a seq2seq criterion is not supported: only a search over frames takes one"
        flags.report("error", Code.NOT_SUPPORTED, message, ["lm"], "pass `--lm=` to decode without one")
    return builder.document()


def overrides_of(document: Document) -> list[tuple[Key, Document]]:
    """Split settings into overrides, so that the keys of `output.search` which no flag has stay as they are."""
    output = document.values.get("output", {})
    keys: list[Key] = [("output", name) for name in output if name != "search"]
    keys += [("output", "search", name) for name in output.get("search", ())]
    return [(key, _below(document, key)) for key in keys]


def _below(document: Document, key: Key) -> Document:
    origins = {
        other[len(key) :]: origin for other, origin in document.origins.written.items() if other[: len(key)] == key
    }
    return Document(reduce(getitem, key, document.values), Origins(origins))


@dataclass(frozen=True)
class Decoding:
    """A `Decoding` holds all that `test` or `decode` needs: the model, the examples and what to write."""

    model: Model
    examples: Split
    name: str  # of the lists, as it was typed
    rate_name: str  # what the user's generation calls the letter error rate
    show: bool
    show_letters: bool
    sclite: Path | None
    dump_size: int | None  # how many hypotheses to dump for each example


def open_decoding(flags: Flags, allow: Collection[Code], *, greedy: bool, aligns: bool = False) -> Decoding:
    """Open the model and the lists that the flags name. To do so is also their check."""
    findings, model = flags.findings, None
    findings.raise_errors()
    with findings.scope():  # without a model, the other flags can still be checked
        if flags.require("am", "the model, or the folder of its run") and (named := paths(flags, "am", False)):
            file = find_model(named[0], flags.at("am"))
            flags.inherit(saved_flags(file.parent, findings))
            model = _speech_model(file, flags)

    settings = _search_settings(flags, model.spec if model else None, greedy)
    must_exist = model is not None or "datadir" in flags  # without the saved flags, the lists' folder may be unknown
    lists = paths(flags, "test", must_exist) if flags.require("test", "the lists to transcribe") else []
    sclite = None if aligns else next(iter(paths(flags, "sclite", must_exist=False)), None)
    is_dump = not greedy and flags["isbeamdump"] and flags.require("sclite", "the folder for the beams")
    most, show, show_letters = flags["maxload"], flags["show"], not aligns and flags["showletters"]
    flags.report_unread()
    findings.raise_errors()

    assert model
    if aligns and not isinstance(model.spec.architecture.output, AlignsToFrames):
        message, help = "a seq2seq model ties no token to a frame", "align with a model of the criterion `ctc` or `asg`"
        raise refusal(Code.INVALID_VALUE, message, flags.at("am"), help)
    assignments = [str(each.value) for each in flags.assignments if flags.is_fresh(each)]
    # Unlike `Model.load`, this reports to `findings`, where `--allow` and `check --json` apply.
    model = Model(model.spec.overridden([*overrides_of(settings), *assignments], findings), model.network)
    findings.raise_errors()
    examples = read_split(model.spec, lists, allow)
    if isinstance(output := model.spec.architecture.output, UsesTables) and not greedy:
        unplaced = Findings()
        output.check_words(examples[OUTPUT], model.spec.states[OUTPUT], model.spec.tables, unplaced)
        findings.extend(replace(each, at=flags.at("lexicon", "lm", "test")) for each in unplaced)
    if 0 < most < len(examples):
        examples = examples.take(np.arange(most))
    rate_name = "LER" if flags.generation[0] == "old" else "TER"
    dump_size = flags["beamsize"] if is_dump else None
    return Decoding(model, examples, flags["test"], rate_name, show, show_letters, sclite, dump_size)


def _speech_model(file: Path, flags: Flags) -> Model:
    model = Model.load(file)
    first, *others = model.spec.architecture.inputs.values()
    if others or not first.reads_recordings or not isinstance(model.spec.architecture.output, WritesText):
        message = "this model does not turn audio into text"
        raise refusal(Code.INVALID_VALUE, message, flags.at("am"), "score it with `seqwright evaluate`")
    return model


def _search_settings(flags: Flags, spec: ModelSpec | None, greedy: bool) -> Document:
    if spec and not isinstance(spec.architecture.output, UsesTables):
        return convert_seq2seq_search(flags, greedy)
    if greedy:
        return convert_greedy(flags)
    # A model may carry a lexicon, and a language model of words brings its own.
    has_words = (
        spec is None
        or "lexicon" in spec.tables
        or (flags["lm"] and (flags["decodertype"], flags["lmtype"]) == ("wrd", "kenlm"))
    )
    if needs_lexicon(flags) and not has_words:
        flags.require("lexicon", "the words to look for, or `--decodertype=tkn --uselexicon=false` to do without")
    return convert_search(flags)
