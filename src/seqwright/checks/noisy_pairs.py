"""This check counts the pairs of a parallel corpus that would do harm, and a run writes down those it leaves out."""

from collections.abc import Iterator
from itertools import pairwise
from typing import TYPE_CHECKING

import numpy as np

from seqwright.config import Config
from seqwright.data import OUTPUT, Split
from seqwright.files import write_atomically
from seqwright.findings import Code, Findings, Location, counted, quoted
from seqwright.model.cleaning import REASONS, Survey, survey, text_inputs
from seqwright.model.run_file_names import LEFT_OUT
from seqwright.outputs.prediction import csv_line
from seqwright.training import Callback

if TYPE_CHECKING:
    from seqwright.training.trainer import Trainer

_FEWEST_PAIRS, _FEWEST_FAULTY, _NOTABLE = 20, 3, 0.02
_WIDTH = 40  # characters of an example


def check_noise(config: Config, train: Split, findings: Findings) -> None:
    """Report each training corpus in which a notable share of the pairs is faulty."""
    sizes = train.places.corpus_sizes() if train.places.files else [len(train)]
    for name in () if config.data.clean else text_inputs(config)[:1]:
        for start, stop in pairwise(np.cumsum([0, *sizes]).tolist()):
            corpus = train.take(np.arange(start, stop))
            if len(corpus) < _FEWEST_PAIRS:
                continue
            found = survey(corpus[name].texts or (), corpus[OUTPUT].texts or ())
            if found.faulty >= max(_FEWEST_FAULTY, _NOTABLE * found.pairs):
                total = f"{'' if found.is_exact else 'about '}{found.faulty / found.pairs:.0%} of {found.pairs:,} pairs"
                message = f"{total} seem faulty: {_listing(found, corpus, name)}"
                help = f"set `data.clean: true`, which leaves them out and lists them in the run's `{LEFT_OUT}`"
                at = corpus[OUTPUT].places[next(iter(found.firsts.values()))]
                findings.add("warning" if found.has_many else "note", Code.NOISY_PAIRS, message, at, help)


def report_left_out(left_out: Split, kept: int, findings: Findings) -> None:
    """Say what `data.clean` has done."""
    codes = left_out[OUTPUT].rows()
    found, total = Survey.of(codes, np.arange(len(codes)), len(codes)), len(codes) + kept
    message = f"leaving out {len(codes):,} of {counted(total, 'pair')} ({len(codes) / total:.1%}): "
    message += _listing(found, left_out, next(iter(left_out.fields)))
    help = f"the run lists them in `{LEFT_OUT}`; to keep some, name only the other reasons under `data.clean`"
    findings.add("note", Code.LEFT_OUT, message, ("data", "clean"), help)


def _listing(found: Survey, corpus: Split, source: str) -> str:
    def example(index: int) -> str:
        at, pair = corpus[OUTPUT].places[index], corpus.take(np.array([index]))
        texts = (quoted(pair[name].text_list()[0], _WIDTH) for name in (source, OUTPUT))
        return f"{f'line {at.line:,}' if at.line else at}, {' → '.join(texts)}"

    return "; ".join(f"{count:,} {REASONS[key]} ({example(found.firsts[key])})" for key, count in found.counts.items())


class LeftOutWriter(Callback):
    """The `LeftOutWriter` lists the pairs that `data.clean` has left out, each with its place and its reason."""

    def __init__(self, left_out: Split) -> None:
        self._left_out = left_out

    def on_train_begin(self, trainer: "Trainer") -> None:
        path = trainer.folder.path / LEFT_OUT
        write_atomically(path, (f"{line}\n".encode() for line in self._lines()), is_own=True)
        trainer.say(f"{counted(len(self._left_out), 'pair')} left out, as listed in {Location.of(path)}")

    def _lines(self) -> Iterator[str]:
        fields, reasons = self._left_out.fields, ["", *REASONS]
        yield csv_line(["file", "line", "reason", *fields])
        rows = zip(fields[OUTPUT].rows().tolist(), *(each.texts or () for each in fields.values()), strict=True)
        for index, (code, *texts) in enumerate(rows):
            at = fields[OUTPUT].places[index]
            yield csv_line([at.file, at.line or ("" if at.record is None else at.record), reasons[code], *texts])
