"""A model's answers to any number of examples: a piece at a time, in their order, with a faulty one in its place."""

from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from seqwright.data import OUTPUT, DataFile, Split
from seqwright.data.examples import Indices
from seqwright.data.lines import ending_together
from seqwright.data.pieces import Example, Pieces
from seqwright.data.settings import OpenPart
from seqwright.data.splitting import ReadFields
from seqwright.findings import Code, Finding, Findings, Location, RefusedError
from seqwright.inference.evaluation import predict_split, score_targets
from seqwright.inference.long_texts import long_texts, predict_by_sentence
from seqwright.inference.reporting import on_data, raise_or_log
from seqwright.inference.sifting import Faults, Tally, sifted
from seqwright.model.architecture import key_of
from seqwright.model.dataset import DataFiles, encode_fields, open_data, read_fields, report_unmatched
from seqwright.model.lengths import check_alignment, encoded_steps, shortfall
from seqwright.model.network import Network
from seqwright.model.spec import ModelSpec
from seqwright.outputs import Prediction
from seqwright.outputs.capabilities import WritesText

Answer = tuple[str | None, Prediction]  # with the example's id, if its file names it


@dataclass(frozen=True)
class _Read:
    split: Split  # as the network takes it
    findings: Findings  # none of them an error
    times: list[list[str]] | None = None


class Predictor:
    """For one input, which may be several files. Where the examples have targets, an answer is the target's score.

    With `keep_going`, a faulty example gets a `Prediction` with its `error`. Otherwise it raises `RefusedError`.
    """

    def __init__(
        self,
        network: Network,
        spec: ModelSpec,
        *,
        n_best: int = 1,
        keep_going: bool = False,
        allow: Collection[Code] = (),
    ) -> None:
        if n_best < 1 or (n_best > 1 and not isinstance(spec.architecture.output, WritesText)):
            raise ValueError(f"a `{spec.architecture.output.kind}` output cannot give the {n_best} best")
        self._network, self._spec, self._architecture = network, spec, spec.architecture
        self._n_best, self._keep_going, self._allow = n_best, keep_going, allow
        self._windows = self._architecture.windows(spec.data)
        self._remarks, self._tally = Findings(allow), Tally()
        self._whole = Location("examples")
        self.has_times = True  # whether every file has the time column

    def __len__(self) -> int:
        """The examples so far."""
        return self._tally.examples

    @property
    def findings(self) -> list[Finding]:
        """Of all the examples so far: one for each cause."""
        return on_data([*self._tally, *self._remarks], self._whole)

    @property
    def all_failed(self) -> bool:
        return 0 < self._tally.faulty == self._tally.examples

    def conclude(self) -> None:
        """Raise if any example was faulty, and otherwise log what there is to say."""
        raise_or_log(self.findings)

    def for_data(self, data: Sequence[DataFiles], with_targets: bool = False) -> Iterator[Answer]:
        """Faults of a whole file are raised at once, before there is any answer."""
        fields = self._architecture.fields if with_targets else self._architecture.inputs
        parts = [part for each in data for part in open_data(each, fields, self._spec.data)]
        sources = [(self._opened(files), next(iter(files.values())).location) for files in parts]
        self._whole = sources[0][1]
        self.has_times = all(pieces.has_times for pieces, _ in sources)
        return (answer for pieces, at in sources for piece in pieces for answer in self._for_piece(pieces, piece, at))

    def for_examples(self, count: int, fields: Callable[[Indices, Findings], ReadFields]) -> list[Prediction]:
        """`fields` reads any choice of so many examples."""

        def read(indices: Indices) -> _Read:
            with (findings := Findings(self._allow)).scope():
                split = self._encoded(fields(indices, findings), findings)
                split = self._windows.latest(split, findings) if self._windows else split
                check_alignment(self._architecture, split, findings)
            _raise_errors(findings, self._whole)
            return _Read(split, findings)

        return self._answered(count, read, {})

    @property
    def _window(self) -> int | None:
        """Its rows, if each window of a sequence gets an answer."""
        return self._windows.length if self._windows and self._windows.answers_at_end else None

    def _opened(self, files: OpenPart) -> Pieces:
        with (findings := Findings(self._allow)).scope():
            pieces = Pieces(files, self._architecture.fields, self._window, findings)
            if not pieces.match():
                report_unmatched(ending_together(pieces.outlines(), answers_each_line=True), findings)
        _raise_errors(findings, next(iter(files.values())).location)
        self._remarks.absorb(findings)
        return pieces

    def _for_piece(self, pieces: Pieces, examples: Sequence[Example], at: Location) -> Iterator[Answer]:
        faults = {
            index: own for index, each in enumerate(examples) if (own := [one.fault for one in each if one.fault])
        }
        predictions = self._answered(len(examples), partial(self._read_piece, pieces, examples, at), faults)
        for example, prediction in zip(examples, predictions, strict=True):
            name, time = next((entry.id for entry in example if entry.id is not None), None), example[0].time
            yield name, prediction if time is None else replace(prediction, times=[time])

    def _read_piece(self, pieces: Pieces, examples: Sequence[Example], at: Location, indices: Indices) -> _Read:
        files = pieces.files([examples[index] for index in indices])
        with (findings := Findings(self._allow)).scope():
            split = self._encoded(read_fields(self._architecture, [files], findings, answers_each_line=True), findings)
            times = self._times(files[next(iter(self._architecture.inputs))], split)
            if self._windows:
                split = self._windows.cut(split, findings) if self._window else self._windows.latest(split, findings)
            check_alignment(self._architecture, split, findings)
        _raise_errors(findings, at)
        return _Read(split, findings, times)

    def _encoded(self, fields: ReadFields, findings: Findings) -> Split:
        return encode_fields(self._architecture, self._spec.states, fields, findings)

    def _times(self, file: DataFile, sequences: Split) -> list[list[str]] | None:
        """Those of each prediction's rows, if it has rows of the table. A window brings its own."""
        architecture, ahead = self._architecture, self._architecture.horizon
        name, first = next(iter(architecture.inputs.items()))
        rows = sequences[name].lengths
        keeps_rows = (
            architecture.output.purpose == "steps" and (architecture.shapes(name)[-1].lengths(rows) == rows).all()
        )
        if not first.by_rows or not (keeps_rows or ahead) or (file.layout.time and not file.groups.times):
            return None
        return file.groups.stamps(ahead)

    def _answered(self, count: int, read: Callable[[Indices], _Read], faults: Faults) -> list[Prediction]:
        sound, piece = sifted(read, np.setdiff1d(np.arange(count), list(faults)), faults)
        unfit = self._unfit(piece.split) if piece else {}
        faults |= {int(sound[index]): [fault] for index, fault in unfit.items() if fault.severity == "error"}
        self._tally.add(count, faults)
        if faults and not self._keep_going:
            raise RefusedError(self.findings)
        found = {index: Prediction(None, error=own[0]) for index, own in faults.items()}
        if piece:
            self._remark_on(piece, [finding for finding in unfit.values() if finding.severity != "error"])
            for index, prediction in self._predicted(piece.split, unfit).items():
                found[int(sound[index])] = replace(prediction, times=piece.times[index]) if piece.times else prediction
        return [found[index] for index in range(count)]

    def _unfit(self, split: Split) -> dict[int, Finding]:
        """The examples that are too short or too long for the network. With a warning, they still get an answer."""
        unfit = {} if OUTPUT in split.fields else long_texts(self._spec, split)
        for name, steps in encoded_steps(self._architecture, split).items():
            for index in np.flatnonzero(steps == 0).tolist():
                unfit.setdefault(
                    index, self._too_short(name, int(split[name].lengths[index]), split[name].places[index])
                )
        return dict(sorted(unfit.items()))

    def _too_short(self, name: str, length: int, at: Location) -> Finding:
        fault, needed = shortfall(self._architecture, name, length)
        help = f"give each example at least {needed}"
        if isinstance(self._architecture.output, WritesText):
            return Finding("warning", Code.INPUT_TOO_SHORT, f"this example {fault}, so its answer is empty", at, help)
        return Finding("error", Code.INPUT_TOO_SHORT, f"this example {fault}", at, help)

    def _remark_on(self, piece: _Read, warnings: Sequence[Finding]) -> None:
        for each in warnings:
            piece.findings.add(each.severity, each.code, each.message, each.at, each.help, cause=each.help)
        for name, input in self._architecture.inputs.items():
            with piece.findings.scope(*key_of(name)):
                input.check_likeness(piece.split[name], self._spec.states[name], piece.findings)
        self._remarks.absorb(piece.findings)

    def _predicted(self, split: Split, unfit: dict[int, Finding]) -> dict[int, Prediction]:
        network, spec = self._network, self._spec
        failed = [index for index, finding in unfit.items() if finding.severity == "error"]
        long = [index for index in unfit.keys() - failed if unfit[index].code == Code.INPUT_TOO_LONG]
        usual = np.setdiff1d(np.arange(len(split)), np.array([*failed, *long], np.int64))
        answer = score_targets if OUTPUT in split.fields else partial(predict_split, n_best=self._n_best)
        found = dict(zip(usual.tolist(), answer(network, spec, split.take(usual)), strict=True)) if len(usual) else {}
        return found | {
            index: predict_by_sentence(network, spec, split.take(np.array([index])), self._n_best) for index in long
        }


def _raise_errors(findings: Findings, data: Location) -> None:
    located = on_data(findings, data)
    if any(finding.severity == "error" for finding in located):
        raise RefusedError(located)
