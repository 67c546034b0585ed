"""`align` writes when each word of a known transcript was spoken."""

import json
from pathlib import Path

from seqwright.commands import terminal
from seqwright.commands.model_and_data_arguments import load_model, require_other_output
from seqwright.commands.predict import subtitle_format
from seqwright.files import read_text, write_atomically
from seqwright.findings import Location, log
from seqwright.inference.alignment import align_text
from seqwright.inference.data_loading import open_sources
from seqwright.outputs.capabilities import AlignsToFrames
from seqwright.outputs.prediction import word_lines
from seqwright.outputs.subtitles import SubtitleFormat, subtitle_lines


def align(
    path: Path,
    audio: Path,
    text: Path,
    output: Path | None,
    format: SubtitleFormat | None,
    *,
    as_json: bool,
    trust_code: bool,
) -> int:
    if (format := subtitle_format(format, output)) and as_json:
        raise terminal.UsageError("ask for subtitles or for `--json`, not both")
    require_other_output(output, [audio, text, path])
    transcript, model = read_text(text), load_model(path, trust_code=trust_code)
    architecture = model.spec.architecture
    if not (isinstance(architecture.output, AlignsToFrames) and architecture.reads_one_recording):
        raise terminal.UsageError("`align` needs a model from one `audio` input to a `transcript`, such as wav2vec 2.0")
    parts = open_sources(model.spec, audio, with_targets=False, keep_going=False)
    prediction, warnings = align_text(model.network, model.spec, parts, transcript, Location.of(text))
    if format:
        lines = list(subtitle_lines(prediction.words, format))
    elif as_json:
        lines = [json.dumps({"id": audio.name} | prediction.to_json(), ensure_ascii=False)]
    else:
        lines = list(word_lines([(audio.name, prediction)], "id"))
    if output:
        write_atomically(output, "".join(f"{line}\n" for line in lines).encode())
    else:
        terminal.print_lines(lines)
    log(warnings)
    return 0
