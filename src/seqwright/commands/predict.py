"""`predict` and `score` write their answers as they come, and end with what there is to say of the examples."""

import json
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain, islice
from pathlib import Path
from typing import Any

from seqwright.commands import terminal
from seqwright.commands.documents import write_document
from seqwright.commands.model_and_data_arguments import data_files, load_model, require_other_output, whole_examples
from seqwright.commands.zero_shot_forecast import with_table_layout
from seqwright.data import OUTPUT
from seqwright.files import write_atomically
from seqwright.findings import Code, listed
from seqwright.inference import Model
from seqwright.inference.documents import open_document
from seqwright.inference.model import Precision
from seqwright.inference.predictor import Predictions, Predictor
from seqwright.model.file import model_file
from seqwright.outputs import Prediction
from seqwright.outputs.base import LineForm
from seqwright.outputs.capabilities import Autoregressive, HasClasses, TimesWords, WritesText
from seqwright.outputs.prediction import word_lines
from seqwright.outputs.subtitles import SubtitleFormat, subtitle_lines


@dataclass(frozen=True)
class Wanted:
    """`Wanted` is what the flags ask to be written."""

    as_json: bool = False
    n_best: int = 1
    probabilities: bool = False
    words: bool = False
    subtitles: SubtitleFormat | None = None

    def require_of(self, model: Model) -> None:
        output = model.spec.architecture.output
        flags = {
            "--n-best": self.n_best > 1 and not isinstance(output, WritesText),
            "--probabilities": self.probabilities and not isinstance(output, HasClasses),
            "--words": self.words and not isinstance(output, TimesWords),
        }
        for flag in (flag for flag, is_idle in flags.items() if is_idle):
            raise terminal.UsageError(f"`{flag}` does not apply to a `{output.kind}` output")
        if self.subtitles and not (isinstance(output, TimesWords) and model.spec.architecture.reads_one_recording):
            raise terminal.UsageError("subtitles need a model that times the words of a recording")
        if self.subtitles and (self.as_json or self.words or self.n_best > 1):
            raise terminal.UsageError("subtitles cannot be written with `--json`, `--words` or `--n-best`")
        if self.words and self.n_best > 1 and not self.as_json:
            raise terminal.UsageError("with `--n-best`, `--words` needs `--json`")

    def of(self, prediction: Prediction) -> Prediction:
        return prediction.keeping(self.probabilities, self.words)


def subtitle_format(format: SubtitleFormat | None, output: Path | None) -> SubtitleFormat | None:
    """Return the format that `--format` names, or else the name of the `output`."""
    by_suffix: dict[str, SubtitleFormat] = {".srt": "srt", ".vtt": "vtt"}
    return format or by_suffix.get(output.suffix.lower() if output else "")


def predict(
    path: Path,
    inputs: Sequence[str],
    output: Path | None,
    overrides: Sequence[str],
    allow: Collection[Code],
    *,
    as_json: bool,
    n_best: int,
    probabilities: bool,
    words: bool,
    format: SubtitleFormat | None,
    plot: Path | None,
    ensemble: Sequence[Path],
    trust_code: bool,
    device: str,
    precision: Precision,
) -> int:
    model = load_model(path, with_table_layout(path, overrides, inputs), trust_code, ensemble, device, precision)
    subtitles = subtitle_format(format, output if model.spec.architecture.reads_one_recording else None)
    wanted = Wanted(as_json, n_best, probabilities, words, subtitles)
    wanted.require_of(model)
    sources = data_files(inputs, model.spec.architecture.given_fields)
    require_other_output(output, [*sources, model_file(path)])
    predictor = Predictor(
        model.network, model.spec, n_best, keep_going=True, allow=frozenset(allow), details=bool(plot)
    )
    documents = [open_document(model.spec, each) for each in sources] if wanted == Wanted() and not plot else []
    if any(documents):
        return write_document(predictor, documents, output)
    if not plot:
        predictions = predictor.for_data(sources)
        write_predictions(predictions, prediction_lines(model, wanted, predictions), output)
        return 0
    from seqwright.report.plot import PLOT_SUFFIXES, ForecastPlot  # which brings the whole trainer along

    if not model.spec.architecture.horizon or plot.suffix.lower() not in PLOT_SUFFIXES:
        raise terminal.UsageError(f"`--plot` draws forecasts, in a file that ends in one of {listed(PLOT_SUFFIXES)}")
    require_other_output(plot, [*sources, model_file(path), *filter(None, [output])])
    predictions, drawing = predictor.for_data(sources), ForecastPlot(model.spec.architecture.output.columns_read())

    def lines() -> Iterator[str]:
        yield from prediction_lines(model, wanted, predictions, drawing.add)
        drawing.write(plot)

    write_predictions(predictions, lines(), output)
    return 0


def prediction_lines(
    model: Model, wanted: Wanted, predictions: Predictions, see: Callable[[Prediction], Prediction] = lambda each: each
) -> Iterator[str]:
    """Format the `predictions` as `seqwright predict` writes them. An example without an id goes by its number."""
    architecture, layout = model.spec.architecture, model.spec.data
    if wanted.subtitles and predictions.sequences > 1:
        raise terminal.UsageError(f"subtitles are those of one recording, but there are {predictions.sequences:,}")
    first = list(islice(predictions, 1))  # whatever refuses the first piece does so before a header is written
    if wanted.subtitles:
        return (line for each in first if not each.error for line in subtitle_lines(each.words, wanted.subtitles))
    named = (
        (
            str(number) if prediction.id is None else prediction.id,
            wanted.of(see(prediction)),
        )
        for number, prediction in enumerate(chain(first, predictions), 1)
    )
    if wanted.as_json:
        return (_json({"id": name} | prediction.to_json()) for name, prediction in named)
    is_one_series = layout.window and predictions.sources == 1 and all(each.id is None for each in first)
    id_names = layout.group_columns or ([] if is_one_series else ["id"])
    if wanted.words:
        return word_lines(named, "/".join(id_names))
    windows, output = architecture.windows(layout), architecture.output
    has_rows = output.purpose != "summary" or bool(windows)
    time = layout.time if isinstance(layout.time, str) else "time"
    time_name = (time if predictions.has_times else "step") * has_rows
    classes = output.symbols(model.spec.states[OUTPUT]) if wanted.probabilities else ()
    lines = output.lines(named, LineForm(id_names, time_name, classes, wanted.n_best, predictions.tags_words))
    if isinstance(output, WritesText) and not windows and (names := predictions.names_in_folders()):
        # The files of a folder have no order by which to tell their lines.
        repeated = (name for name in names for _ in range(wanted.n_best))
        return (f"{name}\t{line}" for line, name in zip(lines, repeated, strict=False))
    return lines


def score(
    path: Path,
    data: Sequence[str],
    overrides: Sequence[str],
    allow: Collection[Code],
    *,
    as_json: bool,
    trust_code: bool,
) -> int:
    model = load_model(path, overrides, trust_code)
    if not isinstance(output := model.spec.architecture.output, Autoregressive):
        raise terminal.UsageError(f"`score` does not apply to a `{output.kind}` output; use `evaluate`")

    def lines(scored: Iterable[Prediction]) -> Iterator[str]:
        if as_json:
            return (_json(replace(each, id=None).to_json()) for each in scored)
        return ("" if each.score is None else f"{each.score:.6f}" for each in scored)

    if source := whole_examples(data, model):
        predictor = Predictor(model.network, model.spec, keep_going=True, allow=frozenset(allow))
        predictions = predictor.for_data([source], with_targets=True)
        write_predictions(predictions, lines(predictions))
    else:
        terminal.print_lines(lines(model.score_file(allow=allow)))  # the config's test data, which was checked before
    return 0


def write_predictions(predictions: Predictions, lines: Iterable[str], output: Path | None = None) -> None:
    """Write the `lines` that are made of the `predictions`, and then refuse if any example was faulty.

    If all were, this is most likely the wrong input, and no reason to lose an earlier `output`.
    """

    def content() -> Iterator[bytes]:
        yield from (f"{line}\n".encode() for line in lines)
        if 0 < predictions.failed == predictions.count:
            predictions.conclude()

    if output:
        write_atomically(output, content())
    else:
        terminal.print_lines(lines)
    predictions.conclude()


def _json(record: dict[str, Any]) -> str:
    return json.dumps(record, ensure_ascii=False)
