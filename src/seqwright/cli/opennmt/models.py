"""`export`, `average_checkpoints` and `update_vocab`: each writes a model made of another."""

from pathlib import Path

from seqwright.cli import terminal
from seqwright.cli.opennmt.calls import Call
from seqwright.cli.opennmt.runs import START, find_model, reading_setup
from seqwright.cli.opennmt.scoring import load
from seqwright.compat.opennmt import Setup
from seqwright.compat.opennmt.evaluation import export_format
from seqwright.compat.opennmt.schema import EXPORT_FORMATS
from seqwright.compat.opennmt.setup import DESCRIPTION, flag
from seqwright.data import OUTPUT
from seqwright.export import Export, export_model
from seqwright.files import read_bytes, write_atomically
from seqwright.findings import Code, Location, counted, listed, quoted, refusal, suggestion
from seqwright.inference import Model
from seqwright.inference.reporting import reporting
from seqwright.model import MODEL_FILE
from seqwright.training.averaging import average_models, snapshot_files
from seqwright.training.run_folder import CHECKPOINT
from seqwright.training.warm_start import with_vocabularies


def export(call: Call) -> int:
    if call.format not in EXPORT_FORMATS:
        help = suggestion(call.format, EXPORT_FORMATS, "formats")
        raise terminal.UsageError(f"there is no format {quoted(call.format)}; {help}")
    with reading_setup(call, ()) as setup:
        model = load(call, setup)
        to, quantization = export_format(flag("format", call.format), setup.findings)
    folder = call.output_dir or setup.paths.model_dir / "export-manual"  # v1 needs no flag; `export` is the run's own
    if to == "checkpoint":
        return _write(model, folder, setup)
    settings = Export.model_validate({"to": to, "quantization": quantization})
    with reporting(Location.of(find_model(call, setup))):
        export_model(model, settings.to, folder, quantization=settings.quantization)
    terminal.print_lines([str(Location.of(folder))])
    return 0


def average(call: Call) -> int:
    assert call.output_dir
    with reading_setup(call, ()) as setup:
        model = find_model(call, setup)
        files = snapshot_files(call.checkpoint_path or setup.paths.model_dir)[-call.max_count :] or [model]
    terminal.say(f"averaging {counted(len(files), 'checkpoint')}: {listed(file.stem for file in files)}")
    return _write(average_models(files), call.output_dir, setup)


def update_vocabularies(call: Call) -> int:
    assert call.output_dir
    if not call.src_vocab and not call.tgt_vocab:
        raise terminal.UsageError("`update_vocab` needs `--src_vocab` or `--tgt_vocab`")
    with reading_setup(call, ()) as setup:
        model = load(call, setup)
    files = {OUTPUT: call.tgt_vocab} if call.tgt_vocab else {}
    if call.src_vocab:
        texts = [name for name, input in model.spec.architecture.inputs.items() if input.kind == "text"]
        if len(texts) != 1:
            raise terminal.UsageError(f"`--src_vocab` needs a model with one text source, but this has {len(texts)}")
        files[texts[0]] = call.src_vocab
    status = _write(with_vocabularies(model, files), call.output_dir, setup)
    terminal.say("to train on, name the new vocabularies in the config, and this folder as `model_dir`")
    return status


def _write(model: Model, folder: Path, setup: Setup) -> int:
    """As a `model_dir` that can be used at once, or trained on."""
    if (folder / CHECKPOINT).exists():
        message, help = "this folder holds a run, whose model would be lost", "pass another `--output_dir`"
        raise refusal(Code.RUN_EXISTS, message, Location.of(folder), help)
    remembered = setup.paths.model_dir / DESCRIPTION
    description = setup.request.description() or (read_bytes(remembered) if remembered.exists() else None)
    model.save(folder / START)
    write_atomically(folder / MODEL_FILE, read_bytes(folder / START))
    if description:
        write_atomically(folder / DESCRIPTION, description)
    terminal.print_lines([str(Location.of(folder / MODEL_FILE))])
    return 0
