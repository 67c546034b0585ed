"""These are the runs of `onmt-main`. Each calls the native command's work, and prints in upstream's forms."""

import filecmp
import time
from collections.abc import Collection, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import replace
from pathlib import Path

import torch

from seqwright.commands import terminal
from seqwright.commands.export import export
from seqwright.commands.model_and_data_arguments import require_other_output
from seqwright.commands.predict import write_predictions
from seqwright.commands.train import train
from seqwright.compat.opennmt import tensorflow_checkpoints
from seqwright.compat.opennmt.command_line import Arguments
from seqwright.compat.opennmt.decode_config import check_n_best
from seqwright.compat.opennmt.run_config import DESCRIPTION, ConfigFlags, RunConfig, flag
from seqwright.compat.opennmt.schema import EXPORT_FORMATS
from seqwright.compat.opennmt.train_config import (
    START,
    TRAINING_SECTIONS,
    convert_training,
    export_format,
    extra_metrics,
    left_by_upstream,
    metric_names,
    scored_metrics,
    starting_from,
    starting_from_model_dir,
)
from seqwright.compat.opennmt.trained_models import find_checkpoint, find_model, open_model
from seqwright.data import OUTPUT
from seqwright.export import Export
from seqwright.files import read_bytes, require_replaceable, write_atomically, writing
from seqwright.findings import Code, Findings, Location, RefusedError, counted, listed, quoted, refusal, suggestion
from seqwright.inference import Model
from seqwright.inference.data_loading import read_split
from seqwright.inference.evaluation import score_split
from seqwright.inference.predictor import Predictions, Predictor
from seqwright.model import MODEL_FILE
from seqwright.model.run_file_names import CHECKPOINT
from seqwright.outputs import Prediction
from seqwright.outputs.capabilities import Autoregressive, WritesText
from seqwright.settings import Document
from seqwright.tokenizers import TextField, TextState
from seqwright.training import Plan, is_leader
from seqwright.training.averaging import average_models, snapshot_files
from seqwright.training.run_folder import remembering, write_beside_run
from seqwright.training.warm_start import with_vocabularies


def run(arguments: Arguments) -> int:
    """Run the command that the command line names, and return its exit status."""
    if arguments.intra_op_parallelism_threads:
        torch.set_num_threads(arguments.intra_op_parallelism_threads)
    commands = {
        "train": _train,
        "train_and_eval": _train,
        "eval": _evaluate,
        "infer": _infer,
        "score": _score,
        "export": _export,
        "average_checkpoints": _average,
        "update_vocab": _update_vocabularies,
    }
    return commands[arguments.command](arguments)


def _config_flags(arguments: Arguments) -> ConfigFlags:
    is_v1 = arguments.command == "train_and_eval"
    return ConfigFlags(
        files=arguments.config,
        model_type=arguments.model_type,
        model_file=arguments.model,
        auto_config=arguments.auto_config,
        model_dir=arguments.model_dir,
        run_dir=arguments.run_dir,
        data_dir=arguments.data_dir,
        seed=arguments.seed,
        devices=arguments.num_gpus,
        with_eval=arguments.with_eval or is_v1,
        is_v1=is_v1,
    )


@contextmanager
def _reading_config(arguments: Arguments, sections: Collection[str]) -> Iterator[RunConfig]:
    """Read the files for a run that uses a trained model. At the end, show what was found, or raise its errors."""
    findings = Findings(arguments.allow)
    findings.extend(arguments.notes)
    with findings.scope():
        config = RunConfig.read(_config_flags(arguments), sections, findings)
    findings.raise_errors()
    with findings.scope():
        yield config
    findings.raise_errors()
    terminal.show_findings(findings)


def _train(arguments: Arguments) -> int:
    configs: list[RunConfig] = []

    def load(findings: Findings) -> Document:
        findings.extend(arguments.notes)
        configs.append(config := RunConfig.read(_config_flags(arguments), TRAINING_SECTIONS, findings))
        return _with_start(convert_training(config), arguments, config)

    def keeping_description(plan: Plan) -> AbstractContextManager[None]:
        if is_leader() and (theirs := _taken_over(arguments, configs[-1])):
            terminal.say(tensorflow_checkpoints.take_over(theirs, configs[-1], plan))
        elif is_leader():
            _prepare(plan.run_dir, _continued(arguments, configs[-1]))
        return remembering(plan.run_dir / DESCRIPTION, configs[-1].flags.description())

    on_change = terminal.on_change(arguments.resume or arguments.continue_from_checkpoint, arguments.restart)
    try:
        return train(load, arguments.overrides, arguments.allow, on_change, arguments.num_gpus, keeping_description)
    except RefusedError as refused:
        raise RefusedError(
            replace(each, help=each.help and each.help.replace("`run_dir`", "`model_dir`")) for each in refused.findings
        ) from None


def _with_start(document: Document, arguments: Arguments, config: RunConfig) -> Document:
    """Add the model whose weights a new run takes, if there is one."""
    if not arguments.checkpoint_path or _continued(arguments, config):
        return starting_from_model_dir(document, config, takes_over=not arguments.restart)
    model, folder = find_model(config, arguments.checkpoint_path), config.paths.model_dir
    at = Location(f"--checkpoint_path {arguments.checkpoint_path}")
    if model.resolve().is_relative_to(folder.resolve()) and (folder / CHECKPOINT).exists():
        help = "leave this flag out to go on with the run, or pass another `--model_dir`"
        raise refusal(Code.RUN_EXISTS, "a run cannot start anew from a model in its own folder", at, help)
    return starting_from(document, model, at)


def _taken_over(arguments: Arguments, config: RunConfig) -> Path | None:
    """Return the checkpoint of OpenNMT-tf's own whose step and optimizer this run goes on with, if there is one."""
    if arguments.restart or (config.paths.model_dir / CHECKPOINT).exists():
        return None
    if not arguments.checkpoint_path:
        return left_by_upstream(config.paths.model_dir)
    found = find_checkpoint(config, arguments.checkpoint_path)
    return found if arguments.continue_from_checkpoint and tensorflow_checkpoints.is_one(found) else None


def _continued(arguments: Arguments, config: RunConfig) -> Path | None:
    """Return the checkpoint of ours that `--continue_from_checkpoint` asks for, if any."""
    if not arguments.continue_from_checkpoint or not arguments.checkpoint_path:
        return None
    model, own = find_checkpoint(config, arguments.checkpoint_path), config.paths.model_dir / CHECKPOINT
    if tensorflow_checkpoints.is_one(model):
        return None
    checkpoint, at = model.with_name(CHECKPOINT), Location(f"--checkpoint_path {arguments.checkpoint_path}")
    if not checkpoint.exists():
        message = "only the latest checkpoint of a run holds the optimizer's state"
        help = "name the run's folder, or leave out `--continue_from_checkpoint` to take the weights alone"
        raise refusal(Code.CHECKPOINT_MISMATCH, message, at, help)
    if own.exists() and not own.samefile(checkpoint):
        help = "leave out `--checkpoint_path` to go on with it, or pass another `--model_dir`"
        raise refusal(Code.RUN_EXISTS, "`model_dir` holds a run of its own", at, help)
    return checkpoint


def _prepare(folder: Path, continued: Path | None) -> None:
    model = folder / MODEL_FILE
    if (folder / CHECKPOINT).exists():
        return
    if continued:
        write_atomically(folder / CHECKPOINT, read_bytes(continued), like=continued)
    elif _is_only_a_start(folder):
        with writing(model):
            model.unlink()  # the trainer overwrites no model, and this one is kept as the start


def _is_only_a_start(folder: Path) -> bool:
    """Return whether the folder's model is the copy that `_write` leaves of its start."""
    model, start = folder / MODEL_FILE, folder / START
    return model.exists() and start.exists() and filecmp.cmp(model, start, shallow=False)


def _load_model(arguments: Arguments, config: RunConfig, details: bool = False) -> Model:
    # Scripts pass the same flags to every run.
    for_training = [each for each in arguments.overrides if each.startswith("train.")]
    for each in for_training:
        config.findings.add(
            "note", Code.NO_EFFECT, f"this has no effect on `{arguments.command}`", Location(f"--set {each}")
        )
    overrides = [each for each in arguments.overrides if each not in for_training]
    return open_model(config, arguments.checkpoint_path, overrides, details)


def _infer(arguments: Arguments) -> int:
    with _reading_config(arguments, ("infer",)) as config:
        check_n_best(config, "error")
        n_best, alignments = config["infer.n_best"].value, config["infer.with_alignments"].value
        model = _load_model(arguments, config, details=bool(alignments))
    started, with_scores = time.monotonic(), config["infer.with_scores"].value
    sources = [_by_input(model, arguments.features_file)]
    require_other_output(arguments.predictions_file, sources)

    def lines(predictions: Predictions) -> Iterator[str]:
        for prediction in predictions:
            for each in _exactly(n_best, prediction.alternatives or [prediction]):
                if each is None or each.score is None:
                    yield ""
                elif not isinstance(model.spec.architecture.output, WritesText):
                    yield each.value if isinstance(each.value, str) else " ".join(each.value)
                else:
                    yield _line([each.score] * with_scores, each.value, [], each, alignments)

    output = arguments.predictions_file
    predictor = Predictor(model.network, model.spec, n_best, keep_going=True, allow=frozenset(arguments.allow))
    predictions = predictor.for_data(sources)
    write_predictions(predictions, lines(predictions), output)
    examples = predictions.count
    if arguments.log_prediction_time:
        seconds = time.monotonic() - started
        terminal.say(f"Total prediction time (s): {seconds:f}")
        terminal.say(f"Average prediction time (s): {seconds / max(examples, 1):f}")
    return 0


def _score(arguments: Arguments) -> int:
    with _reading_config(arguments, ("score",)) as config:
        model = _load_model(arguments, config, details=True)
    if not isinstance(model.spec.architecture.output, Autoregressive):
        raise terminal.UsageError("`score` is for a model that writes text; use `eval`")
    if bool(arguments.predictions_file) != bool(model.spec.architecture.inputs):
        raise terminal.UsageError("`score` needs `--predictions_file`, unless the model is a language model")
    by_token, alignments = config["score.with_token_level"].value, config["score.with_alignments"].value
    state = model.spec.states[OUTPUT]
    assert isinstance(state, TextState)

    def line(pair: Prediction) -> str:
        if pair.score is None or pair.token_scores is None:
            return ""
        losses = [" ".join(f"{-each:f}" for each in pair.token_scores[:-1])] * by_token
        return _line([-pair.score], " ".join(state.vocabulary.pieces(pair.value)), losses, pair, alignments)

    sources = [{OUTPUT: arguments.predictions_file} | _by_input(model, arguments.features_file)]
    require_other_output(arguments.output_file, sources)
    predictor = Predictor(model.network, model.spec, keep_going=True, allow=frozenset(arguments.allow))
    predictions = predictor.for_data(sources, with_targets=True)
    write_predictions(predictions, map(line, predictions), arguments.output_file)
    return 0


def _evaluate(arguments: Arguments) -> int:
    with _reading_config(arguments, ("eval",)) as config:
        if not config.is_language_model and bool(arguments.features_file) != bool(arguments.labels_file):
            raise terminal.UsageError("pass both `--features_file` and `--labels_file`, or neither")
        model, scored = _load_model(arguments, config), scored_metrics(config)
        files = _by_input(model, arguments.features_file or _configured(config, "eval_features_file"))
        if OUTPUT not in files:
            files[OUTPUT] = arguments.labels_file or _configured(config, "eval_labels_file")[0]
    output = model.spec.architecture.output.model_copy(update={"metrics": extra_metrics(config)})
    only = None if len(scored) > 1 or not config.writes_text else next(iter(scored.values()), "loss")
    split = read_split(model.spec, files, arguments.allow)
    metrics = score_split(model.network, model.spec.with_output(output), split, only)
    usual = ("perplexity",) if config.writes_text else ("accuracy", "precision", "recall", "f1")
    names = {theirs: ours for theirs, ours in metric_names(config).items() if theirs in ("loss", *usual, *scored)}
    terminal.print_lines([str({theirs: metrics[ours] for theirs, ours in names.items() if ours in metrics})])
    return 0


def _configured(config: RunConfig, key: str) -> list[Path]:
    if not (given := config[f"data.{key}"]).leaves:
        help = "add it under `data`, or pass `--features_file` and `--labels_file`"
        raise refusal(Code.MISSING_KEY, f"`{key}` is missing", given.at, help)
    return [Path(config.paths.file(each).value) for each in given.leaves]


def _by_input(model: Model, files: Sequence[Path]) -> dict[str, Path]:
    names = model.spec.architecture.given_fields
    if len(files) != len(names):
        message = f"the model reads {counted(len(names), 'features file')}, but is given {len(files)}"
        raise refusal(Code.INVALID_VALUE, message, Location.of(files[0]), "name one for each inputter, in their order")
    return dict(zip(names, files, strict=True))


def _exactly(count: int, found: Sequence[Prediction]) -> list[Prediction | None]:
    """Fill `found` up to `count`: lines are told apart by their position alone, so none may be missing."""
    return [*found, *[None] * (count - len(found))]


def _line(scores: Sequence[float], text: str, more: Sequence[str], whole: Prediction, alignments: str | None) -> str:
    fields = [*(f"{each:f}" for each in scores), text, *more]
    if alignments and whole.attention is not None:
        hard = " ".join(f"{row.argmax()}-{target}" for target, row in enumerate(whole.attention))
        soft = " ; ".join(" ".join(f"{weight:f}" for weight in row) for row in whole.attention)
        fields.append(hard if alignments == "hard" else soft)
    return " ||| ".join(fields)


def _export(arguments: Arguments) -> int:
    if arguments.format not in EXPORT_FORMATS:
        help = suggestion(arguments.format, EXPORT_FORMATS, "formats")
        raise terminal.UsageError(f"there is no format {quoted(arguments.format)}; {help}")
    with _reading_config(arguments, ()) as config:
        model = _load_model(arguments, config)
        to, quantization = export_format(flag("format", arguments.format), config.findings)
    folder = (
        arguments.output_dir or config.paths.model_dir / "export-manual"
    )  # v1 needs no flag; `export` is the run's own
    if to == "checkpoint":
        return _write(model, folder, config)
    settings = Export.model_validate({"to": to, "quantization": quantization})
    return export(model, find_model(config, arguments.checkpoint_path), settings.to, folder, settings.quantization)


def _average(arguments: Arguments) -> int:
    assert arguments.output_dir
    with _reading_config(arguments, ()) as config:
        latest, folder = (
            find_checkpoint(config, arguments.checkpoint_path),
            arguments.checkpoint_path or config.paths.model_dir,
        )
        are_theirs = tensorflow_checkpoints.is_one(latest)
        kept = (tensorflow_checkpoints.in_folder if are_theirs else snapshot_files)(folder)[-arguments.max_count :] or [
            latest
        ]
        files = [tensorflow_checkpoints.converted(each, config) for each in kept] if are_theirs else kept
    terminal.say(f"averaging {counted(len(kept), 'checkpoint')}: {listed(each.stem for each in kept)}")
    return _write(average_models(files), arguments.output_dir, config)


def _update_vocabularies(arguments: Arguments) -> int:
    assert arguments.output_dir
    if not arguments.src_vocab and not arguments.tgt_vocab:
        raise terminal.UsageError("`update_vocab` needs `--src_vocab` or `--tgt_vocab`")
    with _reading_config(arguments, ()) as config:
        model = _load_model(arguments, config)
    files = {OUTPUT: arguments.tgt_vocab} if arguments.tgt_vocab else {}
    if arguments.src_vocab:
        texts = [name for name, input in model.spec.architecture.inputs.items() if isinstance(input, TextField)]
        if len(texts) != 1:
            raise terminal.UsageError(f"`--src_vocab` needs a model with one text source, but this has {len(texts)}")
        files[texts[0]] = arguments.src_vocab
    status = _write(with_vocabularies(model, files), arguments.output_dir, config)
    terminal.say("to train on, name the new vocabularies in the config, and this folder as `model_dir`")
    return status


def _write(model: Model, folder: Path, config: RunConfig) -> int:
    """Write a model as a `model_dir` that can be used at once, or trained on."""
    if (folder / CHECKPOINT).exists():
        message, help = "this folder holds a run, whose model would be lost", "pass another `--output_dir`"
        raise refusal(Code.RUN_EXISTS, message, Location.of(folder), help)
    remembered = config.paths.model_dir / DESCRIPTION
    description = config.flags.description() or (read_bytes(remembered) if remembered.exists() else None)
    require_replaceable(folder / MODEL_FILE, is_earlier_model=True)
    if (folder / MODEL_FILE).exists() and not _is_only_a_start(folder):
        message, help = "this folder holds a model, which would be lost", "pass another `--output_dir`"
        raise refusal(Code.RUN_EXISTS, message, Location.of(folder), help)
    with writing(folder / MODEL_FILE):
        (folder / MODEL_FILE).unlink(missing_ok=True)  # first, so that no failure leaves it beside another start
    model.save(folder / START)
    write_atomically(folder / MODEL_FILE, read_bytes(folder / START), like=folder / START)
    if description:
        write_beside_run(folder / DESCRIPTION, description)
    terminal.print_lines([str(Location.of(folder / MODEL_FILE))])
    return 0
