"""This module answers any number of examples: a piece at a time, in their order, with a faulty one in its place."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain
from typing import Any

import numpy as np

from seqwright.data import Array, DataFile, Split, Stored
from seqwright.data.examples import Examples, Indices
from seqwright.data.faults import FaultLog, Faults
from seqwright.data.formats.audio import AudioFile
from seqwright.data.formats.corpus import Corpus
from seqwright.data.formats.folder import Folder
from seqwright.data.formats.in_memory import PythonExamples
from seqwright.data.markup import lost_numbers
from seqwright.data.settings import OpenPart
from seqwright.data.splitting import ReadFields
from seqwright.findings import Code, Finding, Location, RefusedError, Severity, counted, listed
from seqwright.inference.data_loading import on_data, open_examples, open_sources, raise_or_log
from seqwright.inference.evaluation import predict_split, score_targets
from seqwright.inference.long_inputs import overlong_texts
from seqwright.layers.shape import Shape
from seqwright.model.architecture import key_of
from seqwright.model.dataset import DataFiles, read_fields, typed_texts
from seqwright.model.length_checks import check_alignment, encoded_steps, shortfall
from seqwright.model.network import Network
from seqwright.model.spec import ModelSpec
from seqwright.outputs import Prediction
from seqwright.outputs.capabilities import Autoregressive, HasClasses, WritesText
from seqwright.tokenizers import TextField

# What fills a piece: enough examples to sort by length, unless they are large.
EXAMPLES_PER_PIECE = 2000
_NUMBERS_PER_PIECE = 2**24
_LARGEST_IN_WORDS = 12  # of the numbers that good style spells out

Caused = tuple[Hashable, Finding]  # a finding with its cause, which it is counted by


@dataclass(frozen=True)
class Predictor:
    """A `Predictor` answers with one network. It changes nothing and writes no file, so threads may share it.

    Each call returns its own `Predictions`. With `keep_going`, a faulty example gets a `Prediction` that holds its
    `error`; otherwise it raises `RefusedError`. Where there are targets, the answer is the target's score.
    """

    network: Network
    spec: ModelSpec
    n_best: int = 1
    keep_going: bool = False
    allow: frozenset[Code] = frozenset()
    details: bool = False  # whether predictions hold all that pictures are made from

    def __post_init__(self) -> None:
        output = self.spec.architecture.output
        if self.n_best < 1 or (self.n_best > 1 and not isinstance(output, WritesText)):
            raise ValueError(f"a `{output.kind}` output cannot give the {self.n_best} best")

    def answer(self, split: Split) -> list[Prediction]:
        """Run the network and the search on examples that have been read, and found sound."""
        return predict_split(self.network, self.spec, split, self.n_best, self.details)

    def for_data(self, sources: Sequence[DataFiles], with_targets: bool = False) -> "Predictions":
        """Answer the examples in files. A fault of a whole file is raised at once, before there is any answer."""
        parts = [part for each in sources for part in open_sources(self.spec, each, with_targets, keep_going=True)]
        return Predictions(self, parts, names_rows=True, with_targets=with_targets)

    def for_examples(self, examples: Sequence[Any], texts: Sequence[str] | None = None) -> "Predictions":
        """Answer each of the examples that a caller has passed from Python, once."""
        parts = open_examples(self.spec, examples, texts)
        return Predictions(self, parts, names_rows=False, with_targets=texts is not None)


@dataclass(frozen=True)
class _Source:
    """A `_Source` is one part of the input, as the reader has given it."""

    fields: ReadFields
    file: DataFile  # of the first input
    faults: "_FaultIndex"


class _FaultIndex:
    """This looks up the faults of the examples in a `FaultLog`, which may grow between the lookups."""

    def __init__(self, log: FaultLog) -> None:
        self.log = log
        self._seen = 0
        self._few: dict[int, list[tuple[Faults, int]]] = defaultdict(list)  # by example
        self._many: list[tuple[Faults, Indices, Indices]] = []  # with the examples in order, and their occurrences

    def of(self, example: int, steps: range | None = None) -> list[Caused]:
        """Return one fault for each cause in an example, or in these `steps` of it."""
        self._update()
        found = list(self._few.get(example, ()))
        for faults, examples, occurrences in self._many:
            low, high = np.searchsorted(examples, [example, example + 1])
            if faults.steps is not None and steps is not None and low < high:
                low, high = low + np.searchsorted(faults.steps[occurrences[low:high]], [steps.start, steps.stop])
            found += [(faults, int(occurrences[low]))] if low < high else []
        # A fault of the whole example may be a mere consequence of one in its rows, or of one found earlier.
        of_rows = [pair for pair in found if pair[0].steps is not None]
        findings = [(faults.cause, faults.describe(occurrence)) for faults, occurrence in of_rows or found[:1]]
        return [((finding.code, cause), finding) for cause, finding in findings]

    def examples_within(self, start: int, stop: int) -> set[int]:
        self._update()
        spans = (examples[slice(*np.searchsorted(examples, [start, stop]))] for _, examples, _ in self._many)
        return {index for index in range(start, stop) if index in self._few}.union(*(each.tolist() for each in spans))

    def _update(self) -> None:
        for faults in self.log.faults[self._seen :]:
            if faults.steps is None and len(faults.examples) == 1:
                self._few[int(faults.examples[0])].append((faults, 0))
            else:
                order = np.lexsort([faults.examples] if faults.steps is None else [faults.steps, faults.examples])
                self._many.append((faults, faults.examples[order], order))
        self._seen = len(self.log.faults)


class Predictions(Iterator[Prediction]):
    """`Predictions` are the answers of one call, made as they are asked for, and what there is to say of its data.

    With `names_rows`, the examples come from files: each window of a sequence is one, and rows go by their numbers
    where they have no times.
    """

    def __init__(
        self, predictor: Predictor, parts: Sequence[OpenPart], names_rows: bool, with_targets: bool = False
    ) -> None:
        self._predictor, self._spec, self._architecture = predictor, predictor.spec, predictor.spec.architecture
        self._names_rows, self._with_targets, self.keeps_going = names_rows, with_targets, predictor.keep_going
        self._windows = self._architecture.windows(self._spec.data)
        self._whole = next(iter(parts[0].values())).location if parts else Location("examples")
        self._log = FaultLog(predictor.allow)  # of remarks; each source keeps its own faults
        self._first_faults: dict[Hashable, Finding] = {}
        self._fault_counts = Counter[Hashable]()
        self.count = self.failed = 0  # examples so far
        read = list(map(self._read_or_fail, parts))
        self.sources, self._sources = len(read), [each for each in read if isinstance(each, _Source)]
        self.has_times = all(self._has_rows and source.file.times for source in self._sources)
        self._answers = chain.from_iterable(
            self._answer_source(each) if isinstance(each, _Source) else each for each in read
        )
        self.sequences = sum(len(next(iter(source.fields.values()))) for source in self._sources)  # in all of them

    def __next__(self) -> Prediction:
        return next(self._answers)

    @property
    def findings(self) -> list[Finding]:
        """Return one finding for each cause, in all the examples so far."""
        total = counted(self.count, "example")
        faults = [
            replace(each, message=f"{each.message}; {self._fault_counts[cause]:,} of {total} left without an answer")
            if self.count > 1
            else each
            for cause, each in self._first_faults.items()
        ]
        return on_data([*faults, *self._log], self._whole)

    def names_in_folders(self) -> Iterator[str] | None:
        """Name each example by its file, or by its id where it is only a part of one, if some source is a folder."""
        if not any(isinstance(each.file.format, Folder | Corpus) and each.file.path.is_dir() for each in self._sources):
            return None
        firsts = (next(iter(source.fields.values())) for source in self._sources)
        return (
            each.ids[index] if each.ids is not None and each.places.lines[index] else str(each.places[index])
            for each in firsts
            for index in range(len(each))
        )

    def examples(self) -> Iterator[Any]:
        """Yield what was read for the first input of each example in the files, such as its `Recording`."""
        return chain.from_iterable(next(iter(source.fields.values())).items for source in self._sources)

    def conclude(self) -> None:
        """Raise if any example was faulty, and otherwise log what there is to say."""
        raise_or_log(self.findings)

    @property
    def _has_rows(self) -> bool:
        return next(iter(self._architecture.given_fields.values())).by_rows

    @property
    def tags_words(self) -> bool:
        """Tell whether the model gives a class to each token of a text."""
        output, inputs = self._architecture.output, self._architecture.inputs.values()
        is_per_step = isinstance(output, HasClasses) and output.purpose == "steps"
        return is_per_step and all(input.unit == "tokens" for input in inputs)

    @cached_property
    def _has_equal_names(self) -> bool:
        """Tell whether recordings from several folders need their paths to be told apart."""
        paths = {each.file.path for each in self._sources if isinstance(each.file.format, AudioFile)}
        return len({path.name for path in paths}) < len(paths)

    @cached_property
    def _encoded_shape(self) -> Shape:
        return self._architecture.shapes(next(iter(self._architecture.inputs)))[-1]

    def _read_or_fail(self, files: OpenPart) -> _Source | Iterator[Prediction]:
        """Read a part. What would refuse a whole file is only a fault of these examples, if they come from Python."""
        try:
            return self._read(files)
        except RefusedError as refused:
            format = next(iter(files.values())).format
            if not (self.keeps_going and isinstance(format, PythonExamples)):
                raise
            self._log.forget_errors()  # or they would refuse the next part too
            return self._failures(next(each for each in refused.findings if each.severity == "error"), format.given)

    def _failures(self, error: Finding, examples: Examples[Any]) -> Iterator[Prediction]:
        for index in range(len(examples)):
            own = replace(error, at=examples.places[index])
            self._count(1, {0: [((error.code, error.help), own)]})
            yield Prediction(None, error=own)

    def _read(self, files: OpenPart) -> _Source:
        log, first = self._log.sharing_remarks(), next(iter(files.values()))
        with log.scope():
            fields = read_fields(self._architecture, [files], log, answers_each_line=True)
        if any(finding.severity == "error" for finding in on_data(log, first.location)):
            raise RefusedError(on_data(log, first.location))
        if self._architecture.horizon and not self._architecture.window_forecast and not first.holds_vectors:
            self._warn_of_future_rows(first)
        return _Source(fields, first, _FaultIndex(log))

    def _warn_of_future_rows(self, file: DataFile) -> None:
        field = next(iter(self._architecture.inputs.values()))
        if field.allows_missing() and len(
            ends := np.flatnonzero(file.empty_ends(self._architecture.output.columns_read()))
        ):
            message = (
                "this sequence ends with rows whose targets are empty: they are filled in, and later ones forecast"
            )
            help = "remove them; or train anew with `scaling: window`, which takes such rows as the future"
            self._log.add(
                "warning", Code.MISSING_VALUE, message, file.groups.places[int(ends[0])], help, cause="future"
            )

    def _pieces(self, source: _Source) -> Iterator[tuple[int, Split]]:
        """Encode the examples, and cut them into pieces. Each comes with the index of its first example."""
        fields, states = self._architecture.fields, self._spec.states
        streams = [fields[name].encode(each, states[name], source.faults.log) for name, each in source.fields.items()]
        start, size, held = 0, 0, list[list[Array]]()

        def piece() -> Split:
            span, stored = slice(start, start + len(held)), {}
            for (name, examples), arrays in zip(source.fields.items(), zip(*held, strict=True), strict=True):
                texts = typed_texts(fields[name], examples)
                stored[name] = Stored.in_memory(arrays, examples.places.take(span), texts and texts[span])
            return Split(stored)

        for example in zip(*streams, strict=True):
            held.append(list(map(_whole_array, example)))
            size += sum(array.size for array in held[-1])
            if len(held) >= EXAMPLES_PER_PIECE or size >= _NUMBERS_PER_PIECE:
                yield start, piece()
                start, size, held = start + len(held), 0, []
        if held:
            yield start, piece()

    def _answer_source(self, source: _Source) -> Iterator[Prediction]:
        ids = next((each.ids for each in source.fields.values() if each.ids is not None), None)
        if isinstance(source.file.format, AudioFile) and self._has_equal_names:
            ids = [str(source.file.location)]
        for start, split in self._pieces(source):
            names = [None] * len(split) if ids is None else ids[start : start + len(split)]
            if self._names_rows and self._windows and self._windows.answers_at_end:
                yield from self._answer_windows(source, start, split, names)
                continue
            rows = next(iter(split.fields.values())).lengths
            faulty = source.faults.examples_within(start, start + len(split))
            faults = {example - start: source.faults.of(example) for example in faulty}
            for index, prediction in enumerate(self._answer(split, faults)):
                times = None if prediction.error else self._times(source, start + index, int(rows[index]))
                yield replace(prediction, id=names[index], times=times or prediction.times)

    def _answer_windows(
        self, source: _Source, start: int, sequences: Split, names: Sequence[str | None]
    ) -> Iterator[Prediction]:
        """Answer each window of each sequence. A sequence without any stays one example, with a fault."""
        assert self._windows and self._windows.length
        length = self._windows.length
        rows = next(iter(sequences.fields.values())).lengths
        ends = np.cumsum(np.maximum(rows - length + 1, 1))
        faulty = source.faults.examples_within(start, start + len(sequences))
        for first in range(0, int(ends[-1]), EXAMPLES_PER_PIECE):
            numbers = np.arange(first, min(first + EXAMPLES_PER_PIECE, ends[-1]))
            owners = np.searchsorted(ends, numbers, side="right")
            offsets, lengths = numbers - np.where(owners, ends[owners - 1], 0), np.minimum(rows[owners], length)
            windows = Split({name: each.views(owners, offsets, lengths) for name, each in sequences.fields.items()})
            faults = {}
            for index, (owner, offset) in enumerate(zip(owners.tolist(), offsets.tolist(), strict=True)):
                if start + owner in faulty and (own := source.faults.of(start + owner, range(offset, offset + length))):
                    faults[index] = own
                elif lengths[index] < length:
                    message = (
                        f"this sequence has {counted(int(lengths[index]), 'row')}, but one example takes {length:,}"
                    )
                    short = Finding("error", Code.INPUT_TOO_SHORT, message, windows.places[index], "give it more rows")
                    faults[index] = [("no window", short)]
            stamps = self._row_names(source, start + owners, offsets + lengths - 1)
            for index, prediction in enumerate(self._answer(windows, faults)):
                times = [stamps[index]] if lengths[index] == length else None
                yield replace(prediction, id=names[owners[index]], times=times)

    def _row_names(self, source: _Source, examples: Indices, steps: Indices) -> list[str]:
        if not (times := source.file.times):
            return list(map(str, steps.tolist()))
        firsts = np.where(examples, times.groups.ends[examples - 1], 0)
        return list(times.column.pick(times.groups.rows_at(firsts + steps)))

    def _times(self, source: _Source, example: int, rows: int) -> list[str] | None:
        """Name the rows that a prediction is for, if it is for rows: by their times, or else by their numbers."""
        output, ahead = self._architecture.output, self._architecture.horizon
        if not self._has_rows or not (ahead or output.purpose == "steps"):
            return None
        if not ahead and self._encoded_shape.lengths(rows) != rows:
            return None
        if times := source.file.times:
            if not ahead:
                return times.typed(times.groups.span(example))
            past, given = source.file.past_span(example), min(int(source.file.future[example]), ahead)
            if times.groups.absent is not None and times.groups.absent[past.stop : past.stop + given].any():
                given = 0
            known, frequency = slice(past.start, past.stop + given), self._spec.profile.frequency
            typed = times.typed(slice(past.stop, known.stop)) if given else []
            return typed + times.following(known, ahead - given, frequency)
        if self._spec.data.time or not self._names_rows:
            return None
        return list(map(str, range(rows, rows + ahead) if ahead else range(rows)))

    def _answer(self, split: Split, faults: dict[int, list[Caused]]) -> list[Prediction]:
        """Answer each example of a piece, but for those that have `faults` or turn out to."""
        count, sound = len(split), np.setdiff1d(np.arange(len(split)), list(faults))
        split = split.take(sound)
        split = self._windows.latest(split, self._log) if self._windows else split
        unfit = self._unfit(split)
        faults |= {int(sound[index]): [fault] for index, fault in unfit.items() if fault[1].severity == "error"}
        self._count(count, faults)
        if faults and not self._predictor.keep_going:
            raise RefusedError(self.findings)
        for cause, each in unfit.values():
            if each.severity != "error":
                self._log.add(each.severity, each.code, each.message, each.at, each.help, cause=cause)
        for name, input in self._architecture.inputs.items():
            with self._log.scope(*key_of(name)):
                input.check_drift(split[name], self._spec.states[name], self._log)
        found = {index: Prediction(None, error=own[0][1]) for index, own in faults.items()}
        found |= {int(sound[index]): each for index, each in self._predict(split, unfit).items()}
        return [found[index] for index in range(count)]

    def _count(self, examples: int, faults: dict[int, list[Caused]]) -> None:
        self.count, self.failed = self.count + examples, self.failed + len(faults)
        for index in sorted(faults):
            for cause, finding in faults[index]:
                self._first_faults.setdefault(cause, finding)
            self._fault_counts.update({cause for cause, _ in faults[index]})

    def _unfit(self, split: Split) -> dict[int, Caused]:
        """Find the examples whose lengths do not suit the network. With a warning, they still get an answer."""
        if not len(split):
            return {}
        long = {} if self._with_targets else overlong_texts(self._spec, split)
        unfit: dict[int, Caused] = {index: ("long", finding) for index, finding in long.items()}
        check_alignment(self._architecture, split, log := FaultLog())
        misaligned = _FaultIndex(log)
        unfit |= {index: misaligned.of(index)[0] for index in misaligned.examples_within(0, len(split))}
        for name, steps in encoded_steps(self._architecture, split).items():
            for index in np.flatnonzero(steps == 0).tolist():
                finding = self._too_short(name, int(split[name].lengths[index]), split[name].places[index])
                unfit.setdefault(index, (("short", name), finding))
        return dict(sorted(unfit.items()))

    def _too_short(self, name: str, length: int, at: Location) -> Finding:
        fault, needed = shortfall(self._architecture, name, length)
        help = f"give each example at least {needed}"
        has_no_words = self.tags_words and not length
        if isinstance(self._architecture.output, WritesText) or has_no_words:
            return Finding("warning", Code.INPUT_TOO_SHORT, f"this example {fault}, so its answer is empty", at, help)
        return Finding("error", Code.INPUT_TOO_SHORT, f"this example {fault}", at, help)

    def _predict(self, split: Split, unfit: dict[int, Caused]) -> dict[int, Prediction]:
        network, spec = self._predictor.network, self._spec
        failed = [index for index, (_, finding) in unfit.items() if finding.severity == "error"]
        fields, warned = split.fields.values(), unfit.keys() - set(failed) if self.tags_words else ()
        empty = {index: Prediction([]) for index in warned if not all(each.lengths[index] for each in fields)}
        usual = np.setdiff1d(np.arange(len(split)), np.array([*failed, *empty], np.int64))
        if not len(usual):
            return empty
        if self._with_targets:
            return dict(zip(usual.tolist(), score_targets(network, spec, split.take(usual)), strict=True))
        complete = self._with_tokens if self.tags_words else self._with_lost_numbers
        predictions = complete(split := split.take(usual), self._predictor.answer(split))
        return empty | dict(zip(usual.tolist(), predictions, strict=True))

    def _with_tokens(self, split: Split, predictions: Sequence[Prediction]) -> Iterator[Prediction]:
        """Add the tokens of the first input to their tags, unless a stride has left fewer of those."""
        name, input = next(iter(self._architecture.inputs.items()))
        assert isinstance(input, TextField)
        for tokens, prediction in zip(input.pieces(split[name], self._spec.states[name]), predictions, strict=True):
            yield replace(prediction, tokens=tokens) if len(tokens) == len(prediction.value) else prediction

    def _with_lost_numbers(self, split: Split, predictions: Sequence[Prediction]) -> Iterator[Prediction]:
        """Report the numbers of a single text input that its translation lacks."""
        source, *others = split.fields.values()
        translates = isinstance(self._architecture.output, Autoregressive) and source.texts is not None and not others
        if not (translates and self._architecture.inputs) or "numbers" in self._spec.profile.markup.dropped:
            yield from predictions
            return
        for index, (text, prediction) in enumerate(zip(source.text_list(), predictions, strict=True)):
            if lost := lost_numbers(text, prediction.value):
                found = lost_numbers(prediction.value, text)
                may_be_words = not found and all(len(each) <= 2 and int(each) <= _LARGEST_IN_WORDS for each in lost)
                message = f"the answer to this text lacks {listed(lost, 3)}"
                message += f", and has {listed(found, 3)}" if found else ", unless it is in words" * may_be_words
                severity: Severity = "note" if may_be_words else "warning"
                help = "correct it by hand; with `--json`, each such answer has `lost_numbers`"
                self._log.add(severity, Code.LOST_NUMBER, message, source.places[index], help, cause=severity)
            yield replace(prediction, lost_numbers=lost) if lost else prediction


def _whole_array(encoded: Array | Iterator[Array]) -> Array:
    """Join the blocks in which a recording is decoded."""
    return encoded if isinstance(encoded, np.ndarray) else np.concatenate([np.zeros(0, np.float32), *encoded])
