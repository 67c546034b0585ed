"""These are wav2letter's programs: `train`, `continue`, `fork`, `test`, `decode` and `align`, in upstream's forms."""

import json
import math
import os
import time
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext, suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from seqwright.commands import terminal
from seqwright.commands.train import train
from seqwright.compat.wav2letter.command_line import Arguments
from seqwright.compat.wav2letter.decode_config import Decoding, open_decoding
from seqwright.compat.wav2letter.flag_values import Flags
from seqwright.compat.wav2letter.gflags_parser import FlagValue, assignment, read_flags
from seqwright.compat.wav2letter.paths import SAVED_FLAGS, find_model, format_flags, saved_flags
from seqwright.compat.wav2letter.processes import Processes, read_processes
from seqwright.compat.wav2letter.train_config import convert_training
from seqwright.data import OUTPUT
from seqwright.files import require_writable, write_atomically
from seqwright.findings import Code, Findings, Location, RefusedError, refusal
from seqwright.inference.alignment import align_words
from seqwright.inference.evaluation import predict_split
from seqwright.ops.devices import chosen_device
from seqwright.outputs import Prediction
from seqwright.outputs.metrics.text import character_error_rate, word_error_rate
from seqwright.outputs.prediction import Word
from seqwright.settings import Document
from seqwright.training import Plan, is_leader
from seqwright.training.run_folder import remembering

_SILENCE = "$"
_SHOWN_AT_ONCE = 200  # samples: enough to fill batches, and a long run still shows results as it goes


def run(arguments: Arguments) -> int:
    """Run the program that the command line names, and return its exit status."""
    if arguments.command == "align":
        return _align(arguments)
    return _transcribe(arguments) if arguments.command in ("test", "decode") else _train(arguments)


def _train(arguments: Arguments) -> int:
    parent = None
    if arguments.command == "fork" and arguments.operand:
        parent = find_model(arguments.operand.absolute(), Location(f"fork {arguments.operand}"))
    loaded: list[Flags] = []

    def load(findings: Findings) -> Document:
        loaded.append(flags := _flags(arguments, parent, findings))
        document = convert_training(flags)
        if parent and os.path.realpath(str(document.values["run_dir"])) == os.path.realpath(parent.parent):
            message, help = "a fork cannot share the folder of its model", "give it another `--rundir` or `--runname`"
            raise refusal(Code.RUN_EXISTS, message, flags.at("runname", "rundir"), help)
        return document

    def saving_flags(plan: Plan) -> AbstractContextManager[None]:
        return (
            remembering(plan.run_dir / SAVED_FLAGS, format_flags(loaded[-1]).encode()) if is_leader() else nullcontext()
        )

    processes = Processes()
    with suppress(RefusedError):  # the check reports it, among all other faults
        processes = read_processes(_flags(arguments, parent, Findings()))
    with processes.announced():
        return train(load, (), arguments.allow, arguments.on_change, processes.devices, saving_flags)


def _flags(arguments: Arguments, parent: Path | None, findings: Findings) -> Flags:
    given, saved = read_flags(arguments.flags, findings), []
    if parent:
        saved = saved_flags(parent.parent, findings)
        given.append(_path_setting("train.start_from", parent))
    elif run := arguments.operand:
        saved = saved_flags(run, findings)
        if not saved:
            message = f"there is no run to continue here: it has no `{SAVED_FLAGS}`"
            help = "name a folder that `seqwright wav2letter train` wrote; `seqwright train` continues its own runs"
            raise refusal(Code.MISSING_FILE, message, Location.of(run), help)
        given.append(_path_setting("run_dir", run.absolute()))
    flags = Flags(given, arguments.source, findings)
    flags.inherit(saved)
    return flags


def _path_setting(key: str, path: Path) -> FlagValue:
    return assignment(f"{key}={json.dumps(str(path), ensure_ascii=False)}")


@dataclass(frozen=True)
class _Sample:
    id: str
    reference: str
    prediction: Prediction


def _open(arguments: Arguments) -> Decoding:
    findings, command = Findings(arguments.allow), arguments.command
    with findings.scope():
        flags = Flags(read_flags(arguments.flags, findings), arguments.source, findings)
        decoding = open_decoding(flags, arguments.allow, greedy=command != "decode", aligns=command == "align")
    findings.raise_errors()
    terminal.show_findings(findings)
    return decoding


def _align(arguments: Arguments) -> int:
    """Write a line for each sample that can be aligned. If any cannot, the status is 1."""
    decoding, findings, lines = _open(arguments), Findings(arguments.allow), []
    assert arguments.operand
    require_writable(arguments.operand)
    model, examples = decoding.model.to(chosen_device()), decoding.examples
    [(name, input)] = model.spec.architecture.inputs.items()
    for index, sample_id in enumerate(examples.ids or map(str, range(1, len(examples) + 1))):
        sample, at = examples.take(np.array([index])), examples[OUTPUT].places[index]
        with findings.scope():
            typed = [(word, at) for word in sample[OUTPUT].text_list()[0].split()]
            aligned, warnings = align_words(model.network, model.spec, sample, typed, at)
            findings.extend(warnings)
            seconds = int(sample[name].lengths[0]) * input.step_duration()
            lines.append(f"{sample_id}\t" + "\\n".join(_segments(aligned.words, seconds)))
            terminal.print_lines(lines[-1:] * decoding.show)
    write_atomically(arguments.operand, "".join(f"{line}\n" for line in lines).encode())
    terminal.show_findings(findings)
    return int(not findings.ok)


def _segments(words: Sequence[Word], seconds: float) -> Iterator[str]:
    """Yield `ID A start duration word` for each word, and for each pause."""
    end = 0.0
    for word in [*words, Word("", seconds, seconds, 1.0)]:
        if pause := round(max(word.start - end, 0), 3):
            yield f"ID A {end:.9g} {pause:.9g} {_SILENCE}"
        if word.word:
            yield f"ID A {word.start:.9g} {round(word.end - word.start, 3):.9g} {word.word}"
        end = word.end


def _transcribe(arguments: Arguments) -> int:
    decoding, greedy = _open(arguments), arguments.command == "test"
    suffixes = ("hyp", "viterbi.ref") if greedy else ("hyp", "ref", "log")
    name = decoding.name.replace("/", "#")
    paths = [decoding.sclite / f"{name}.{suffix}" for suffix in suffixes] if decoding.sclite else []
    for path in paths:
        require_writable(path)

    started, samples, lines = time.monotonic(), [], []
    for part in _transcribed(decoding):
        shown = [line for sample in part if decoding.show for line in _shown(sample, decoding, greedy)]
        terminal.print_lines(shown)
        samples += part
        lines += shown
    lines.append(
        f"[{arguments.command.title()} {decoding.name} ({len(samples)} samples) in {time.monotonic() - started:.1f}s"
        f" -- {_rates(samples, decoding)}]"
    )
    terminal.print_lines(lines[-1:])

    references = [f"{sample.reference} ({sample.id})" for sample in samples]
    hypotheses = [f"{sample.prediction.value} ({sample.id})" for sample in samples]
    if decoding.dump_size:
        hypotheses = [line for sample in samples for line in _dumped(sample)]
    for path, content in zip(paths, (hypotheses, references, lines), strict=False):
        write_atomically(path, "".join(f"{line}\n" for line in content).encode())
    return 0


def _transcribed(decoding: Decoding) -> Iterator[list[_Sample]]:
    model, examples = decoding.model.to(chosen_device()), decoding.examples
    for start in range(0, len(examples), _SHOWN_AT_ONCE):
        indices = np.arange(start, min(start + _SHOWN_AT_ONCE, len(examples)))
        part = examples.take(indices)
        predictions = predict_split(model.network, model.spec, part, decoding.dump_size or 1)
        ids = part.ids or [str(index + 1) for index in indices]
        yield [_Sample(*each) for each in zip(ids, part[OUTPUT].text_list(), predictions, strict=True)]


def _shown(sample: _Sample, decoding: Decoding, greedy: bool) -> Iterator[str]:
    """Yield the lines of `--show`. Upstream's `test` shows only letters, and its `decode` words first."""
    texts = {"T": sample.reference, "P": sample.prediction.value}
    for label, text in texts.items():
        yield f"|{label}|: {_letters(text) if greedy else text}"
    if decoding.show_letters and not greedy:
        yield from (f"|{label.lower()}|: {_letters(text)}" for label, text in texts.items())
    yield f"[sample: {sample.id}, {_rates([sample], decoding)}]"


def _letters(text: str) -> str:
    return " ".join("|".join(text.split()))


def _rates(samples: Sequence[_Sample], decoding: Decoding) -> str:
    texts = [sample.prediction.value for sample in samples], [sample.reference for sample in samples]
    words, letters = _defined(word_error_rate(*texts)), _defined(character_error_rate(*texts))
    return f"WER: {words:.6g}%, {decoding.rate_name}: {letters:.6g}%"


def _dumped(sample: _Sample) -> Iterator[str]:
    """Yield `id | score | acoustic score | LM score | WER | words` for each beam. Only the total score is kept."""
    for each in sample.prediction.alternatives or [sample.prediction]:
        numbers = (each.score, None, None, word_error_rate([each.value], [sample.reference]))
        yield " | ".join([sample.id, *(f"{_defined(number):f}" for number in numbers), each.value])


def _defined(number: float | None) -> float:
    return math.nan if number is None else number
