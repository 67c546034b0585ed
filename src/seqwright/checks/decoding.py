"""Opening the model and the data that wav2letter's `test` and `decode` flags name. To do so is also their check."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, cast

import numpy as np

from seqwright.checks.report import Report
from seqwright.compat.wav2letter import Flags, is_flags_file, is_for_decoding
from seqwright.compat.wav2letter.decoding import (
    convert_greedy,
    convert_search,
    convert_seq2seq_search,
    needs_lexicon,
    overrides_of,
)
from seqwright.compat.wav2letter.paths import paths
from seqwright.compat.wav2letter.reading import Given, assignment, read_file
from seqwright.compat.wav2letter.runs import find_model, saved_flags
from seqwright.data import OUTPUT, Split
from seqwright.findings import Code, Findings, Location, refusal
from seqwright.inference import Model
from seqwright.inference.reading import read_split
from seqwright.model.network import Network
from seqwright.model.spec import Override
from seqwright.outputs import Output
from seqwright.outputs.transcript import Transcript
from seqwright.outputs.written import WrittenState
from seqwright.settings import Document


@dataclass(frozen=True)
class Decoding:
    model: Model
    examples: Split
    name: str  # of the lists, as it was typed
    rate_name: str  # what the user's generation calls the letter error rate
    show: bool
    show_letters: bool
    sclite: Path | None
    dump_size: int | None  # how many hypotheses to dump for each example


def check_decoding(path: Path, overrides: Sequence[str], allow: Collection[Code]) -> Report | None:
    """None unless this is a flags file for decoding alone."""
    if not is_flags_file(path):
        return None
    findings = Findings(allow)
    with findings.scope():
        given = [*read_file(path, findings), *map(assignment, overrides)]
        if not is_for_decoding(Flags(given, Location.of(path), findings)):
            return None
        open_decoding(given, Location.of(path), findings, allow, greedy=False)
    return Report(list(findings))


def open_decoding(
    given: Sequence[Given], source: Location, findings: Findings, allow: Collection[Code], *, greedy: bool
) -> Decoding:
    findings.raise_errors()
    flags, model = Flags(given, source, findings), None
    with findings.scope():  # without a model, the other flags can still be checked
        if flags.require("am", "the model, or the folder of its run") and (named := paths(flags, "am", False)):
            file = find_model(named[0], flags.at("am"))
            flags.inherit(saved_flags(file.parent, findings))
            model = _speech_model(file, flags)

    settings = _search_settings(flags, model.spec.architecture.output if model else None, greedy)
    must_exist = model is not None or "datadir" in flags  # without the saved flags, the lists' folder may be unknown
    lists = paths(flags, "test", must_exist) if flags.require("test", "the lists to transcribe") else []
    sclite = next(iter(paths(flags, "sclite", must_exist=False)), None)
    is_dump = not greedy and flags["isbeamdump"] and flags.require("sclite", "the folder for the beams")
    most, show, show_letters = flags["maxload"], flags["show"], flags["showletters"]
    flags.report_unread()
    findings.raise_errors()

    assert model
    assignments = [str(each.value) for each in flags.assignments if flags.is_fresh(each)]
    model = _overridden(model, [*overrides_of(settings), *assignments], findings)
    examples = read_split(model.spec, lists, allow)
    if isinstance(output := model.spec.architecture.output, Transcript) and not greedy:
        unplaced = Findings()
        output.check_words(examples[OUTPUT], cast(WrittenState, model.spec.states[OUTPUT]), model.spec.tables, unplaced)
        findings.extend(replace(each, at=flags.at("lexicon", "lm", "test")) for each in unplaced)
    if 0 < most < len(examples):
        examples = examples.take(np.arange(most))
    rate_name = "LER" if flags.generation[0] == "old" else "TER"
    dump_size = flags["beamsize"] if is_dump else None
    return Decoding(model, examples, flags["test"], rate_name, show, show_letters, sclite, dump_size)


def _speech_model(file: Path, flags: Flags) -> Model:
    model = Model.load(file)
    kinds = [field.kind for field in model.spec.architecture.fields.values()]
    if kinds not in (["audio", "transcript"], ["audio", "text"]):
        message = "this model does not turn audio into text"
        raise refusal(Code.INVALID_VALUE, message, flags.at("am"), "score it with `seqwright evaluate`")
    return model


def _overridden(model: Model, overrides: Sequence[Override], findings: Findings) -> Model:
    """Unlike `Model.load`, this reports to `findings`, where `--allow` and `check --json` apply."""
    spec = model.spec.overridden(overrides, findings)
    findings.raise_errors()
    network = Network(spec.architecture, spec.states)
    network.load_weights(model.network.weights())
    return Model(spec, network.eval())


def _search_settings(flags: Flags, output: Output[Any, Any] | None, greedy: bool) -> Document:
    if output and not isinstance(output, Transcript):
        return convert_seq2seq_search(flags, greedy)
    if greedy:
        return convert_greedy(flags)
    # A model may carry a lexicon, and a language model of words brings its own.
    has_words = not isinstance(output, Transcript) or output.lexicon or (flags["lm"] and flags["decodertype"] == "wrd")
    if needs_lexicon(flags) and not has_words:
        flags.require("lexicon", "the words to look for, or `--decodertype=tkn --uselexicon=false` to do without")
    return convert_search(flags)
