"""`predict --pseudo-labels` writes the recordings that a model is sure of as a list, with its own transcripts."""

from collections.abc import Collection, Iterator, Sequence
from pathlib import Path
from statistics import fmean

from seqwright.commands import terminal
from seqwright.commands.model_and_data_arguments import data_files, load_model, require_other_output
from seqwright.commands.predict import write_predictions
from seqwright.data.audio import AudioReader, Recording
from seqwright.findings import Code, Finding, Location, counted, log, refusal
from seqwright.inference.model import Precision
from seqwright.inference.predictor import Predictions, Predictor
from seqwright.model.file import model_file
from seqwright.outputs.capabilities import AlignsToFrames


def write_pseudo_labels(
    path: Path,
    inputs: Sequence[str],
    least: float,
    output: Path | None,
    overrides: Sequence[str],
    allow: Collection[Code],
    ensemble: Sequence[Path],
    trust_code: bool,
    device: str,
    precision: Precision,
) -> int:
    model = load_model(path, overrides, trust_code, ensemble, device, precision)
    architecture = model.spec.architecture
    if not (isinstance(architecture.output, AlignsToFrames) and architecture.reads_one_recording):
        raise terminal.UsageError("`--pseudo-labels` needs a model from one `audio` input to a `transcript`")
    sources = data_files(inputs, architecture.inputs)
    require_other_output(output, [*sources, model_file(path)])
    predictions = Predictor(model.network, model.spec, keep_going=True, allow=frozenset(allow)).for_data(sources)
    if part := next(filter(_is_part, predictions.examples()), None):
        message = "a list names whole files, but only a part of this one is an example"
        raise refusal(Code.NOT_SUPPORTED, message, Location.of(part.path), "save each segment as a file of its own")
    write_predictions(predictions, _lines(predictions, least, Location(inputs[0])), output)
    return 0


def _is_part(recording: Recording) -> bool:
    return recording.is_segment or recording.embedded is not None or recording.channel is not None


def _lines(predictions: Predictions, least: float, source: Location) -> Iterator[str]:
    """Yield `id path milliseconds transcript`. A transcript's confidence is the mean of its words'."""
    kept = 0
    with AudioReader() as reader:
        for prediction, recording in zip(predictions, predictions.examples(), strict=True):
            if prediction.words and fmean(word.confidence for word in prediction.words) >= least:
                name, path = "_".join((prediction.id or recording.path.stem).split()), str(recording.path.absolute())
                written = path if path.split() == [path] else f'"{path}"'
                yield f"{name} {written} {1000 * reader.info(recording).seconds:.0f} {prediction.value}"
                kept += 1
    message = f"{kept:,} of {counted(predictions.count, 'recording')} have a confidence of {least:g} or more"
    help = "the others are left out of the list; a lower bound keeps more, with more errors"
    log([Finding("note" if kept else "warning", Code.LEFT_OUT, message, source, help)])
