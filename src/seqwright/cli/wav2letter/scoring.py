"""`test` and `decode`: transcripts and error rates, in the forms that scripts around wav2letter read."""

import math
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from seqwright.checks.decoding import Decoding, open_decoding
from seqwright.cli import terminal
from seqwright.cli.wav2letter.calls import Call
from seqwright.compat.wav2letter.reading import read_flags
from seqwright.data import OUTPUT
from seqwright.files import write_atomically
from seqwright.findings import Findings
from seqwright.inference.evaluation import predict_split
from seqwright.outputs import Prediction
from seqwright.outputs.written import character_error_rate, word_error_rate
from seqwright.training import Train

_SHOWN_AT_ONCE = 200  # samples: enough to fill batches, and a long run still shows results as it goes


@dataclass(frozen=True)
class _Sample:
    id: str
    reference: str
    prediction: Prediction


def score(call: Call) -> int:
    findings, greedy = Findings(call.allow), call.command == "test"
    with findings.scope():
        decoding = open_decoding(read_flags(call.flags, findings), call.source, findings, call.allow, greedy=greedy)
    findings.raise_errors()
    terminal.show_findings(findings)
    suffixes = ("hyp", "viterbi.ref") if greedy else ("hyp", "ref", "log")
    _write(decoding, dict.fromkeys(suffixes, ()))  # so that a folder that cannot be written to fails before the work

    started, samples, lines = time.monotonic(), [], []
    for part in _transcribed(decoding):
        shown = [line for sample in part if decoding.show for line in _shown(sample, decoding, greedy)]
        terminal.print_lines(shown)
        samples += part
        lines += shown
    lines.append(
        f"[{call.command.title()} {decoding.name} ({len(samples)} samples) in {time.monotonic() - started:.1f}s"
        f" -- {_rates(samples, decoding)}]"
    )
    terminal.print_lines(lines[-1:])

    references = [f"{sample.reference} ({sample.id})" for sample in samples]
    hypotheses = [f"{sample.prediction.value} ({sample.id})" for sample in samples]
    if decoding.dump_size:
        hypotheses = [line for sample in samples for line in _dumped(sample)]
    _write(decoding, dict(zip(suffixes, (hypotheses, references, lines), strict=False)))
    return 0


def _transcribed(decoding: Decoding) -> Iterator[list[_Sample]]:
    model, examples = decoding.model.to(Train().torch_device()), decoding.examples
    for start in range(0, len(examples), _SHOWN_AT_ONCE):
        indices = np.arange(start, min(start + _SHOWN_AT_ONCE, len(examples)))
        part = examples.take(indices)
        predictions = predict_split(model.network, model.spec, part, decoding.dump_size or 1)
        ids = part.ids or [str(index + 1) for index in indices]
        yield [_Sample(*each) for each in zip(ids, part[OUTPUT].text_list(), predictions, strict=True)]


def _write(decoding: Decoding, contents: dict[str, Sequence[str]]) -> None:
    if decoding.sclite:
        for suffix, lines in contents.items():
            path = decoding.sclite / f"{decoding.name.replace('/', '#')}.{suffix}"
            write_atomically(path, "".join(f"{line}\n" for line in lines).encode())


def _shown(sample: _Sample, decoding: Decoding, greedy: bool) -> Iterator[str]:
    """Upstream's `test` shows only letters, and its `decode` words first."""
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
    """`id | score | acoustic score | language model's score | WER | words`. The search keeps only the total."""
    for each in sample.prediction.alternatives or [sample.prediction]:
        numbers = (each.score, None, None, word_error_rate([each.value], [sample.reference]))
        yield " | ".join([sample.id, *(f"{_defined(number):f}" for number in numbers), each.value])


def _defined(number: float | None) -> float:
    return math.nan if number is None else number
