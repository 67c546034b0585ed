"""`predict` and `score`: each writes its answers as they come, and ends with what there is to say of the examples."""

import json
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain, islice
from pathlib import Path
from typing import Any

from seqwright.commands import terminal
from seqwright.commands.arguments import data_files, load_model, whole_examples
from seqwright.data import OUTPUT
from seqwright.files import write_atomically
from seqwright.findings import Code
from seqwright.inference import Model
from seqwright.inference.predictor import Predictor
from seqwright.model import MODEL_FILE
from seqwright.model.dataset import DataFiles
from seqwright.outputs import Prediction
from seqwright.outputs.base import LineForm
from seqwright.outputs.capabilities import AlignsToFrames, Autoregressive, HasClasses, WritesText
from seqwright.outputs.prediction import word_lines


@dataclass(frozen=True)
class Wanted:
    """What the flags ask to be written."""

    as_json: bool = False
    n_best: int = 1
    probabilities: bool = False
    words: bool = False

    def require_of(self, model: Model) -> None:
        output = model.spec.architecture.output
        flags = {
            "--n-best": self.n_best > 1 and not isinstance(output, WritesText),
            "--probabilities": self.probabilities and not isinstance(output, HasClasses),
            "--words": self.words and not isinstance(output, AlignsToFrames),
        }
        for flag in (flag for flag, is_idle in flags.items() if is_idle):
            raise terminal.UsageError(f"`{flag}` does not apply to a `{output.kind}` output")
        if self.words and self.n_best > 1 and not self.as_json:
            raise terminal.UsageError("with `--n-best`, `--words` needs `--json`")

    def of(self, prediction: Prediction) -> Prediction:
        return replace(
            prediction,
            alternatives=list(map(self.of, prediction.alternatives)),
            probabilities=prediction.probabilities if self.probabilities else None,
            words=prediction.words if self.words else [],
        )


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
    trust_code: bool,
) -> int:
    model, wanted = load_model(path, overrides, trust_code), Wanted(as_json, n_best, probabilities, words)
    wanted.require_of(model)
    sources = data_files(inputs, model.spec.architecture.inputs)
    write_predictions(
        model,
        lambda predictor: prediction_lines(model, predictor, sources, wanted),
        output,
        files_read=[*sources, path, path / MODEL_FILE],
        n_best=n_best,
        allow=allow,
    )
    return 0


def prediction_lines(model: Model, answers: Predictor, sources: Sequence[DataFiles], wanted: Wanted) -> Iterator[str]:
    architecture, layout = model.spec.architecture, model.spec.data
    found = answers.for_data(sources)
    first = list(islice(found, 1))  # whatever refuses the first piece does so before a header is written
    named = (
        (str(number) if name is None else name, wanted.of(prediction))
        for number, (name, prediction) in enumerate(chain(first, found), 1)
    )
    if wanted.as_json:
        return (_json({"id": name, **prediction.to_json()}) for name, prediction in named)
    is_one_series = layout.window and len(sources) == 1 and all(name is None for name, _ in first)
    id_name = layout.group_by or ("" if is_one_series else "id")
    if wanted.words:
        return word_lines(named, id_name)
    windows, output = architecture.windows(layout), architecture.output
    has_rows = output.purpose != "summary" or bool(windows)
    time_name = (layout.time if layout.time and answers.has_times else "step") * has_rows
    classes = output.symbols(model.spec.states[OUTPUT]) if wanted.probabilities else ()
    return output.lines(named, LineForm(id_name, time_name, classes, wanted.n_best))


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
    source = whole_examples(data, model)

    def lines(predictor: Predictor) -> Iterator[str]:
        scored: Iterable[Prediction]
        if source:
            scored = (each for _, each in predictor.for_data([source], with_targets=True))
        else:
            scored = model.score_file(allow=allow)  # the config's test data, which was checked before training
        if as_json:
            return (_json(each.to_json()) for each in scored)
        return ("" if each.score is None else f"{each.score:.6f}" for each in scored)

    write_predictions(model, lines, allow=allow)
    return 0


def write_predictions(
    model: Model,
    format_lines: Callable[[Predictor], Iterable[str]],
    output: Path | None = None,
    *,
    files_read: Sequence[DataFiles] = (),
    n_best: int = 1,
    allow: Collection[Code] = (),
) -> int:
    """Write the lines that `format_lines` makes, refuse if any example was faulty, and return the number of examples.

    If all were faulty, this is most likely the wrong input, and no reason to lose an earlier `output`.
    """
    read = [file for source in files_read for file in (source.values() if isinstance(source, dict) else [source])]
    if output and output.resolve() in {Path(str(file)).resolve() for file in read}:
        raise terminal.UsageError(f"this would overwrite `{output}`, which the command reads")
    predictor = Predictor(model.network, model.spec, n_best=n_best, keep_going=True, allow=allow)
    lines = format_lines(predictor)

    def content() -> Iterator[bytes]:
        yield from (f"{line}\n".encode() for line in lines)
        if predictor.all_failed:
            predictor.conclude()

    if output:
        write_atomically(output, content())
    else:
        terminal.print_lines(lines)
    predictor.conclude()
    return len(predictor)


def _json(record: dict[str, Any]) -> str:
    return json.dumps(record, ensure_ascii=False)
