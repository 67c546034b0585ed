"""This module makes a whole native config of a run's settings: `params`, `train` and `eval` are converted here."""

import math
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import reduce
from pathlib import Path
from typing import Any

from seqwright.compat.opennmt import tensorflow_checkpoints
from seqwright.compat.opennmt.data import convert_files, report_unread
from seqwright.compat.opennmt.decode_config import check_n_best, convert_search
from seqwright.compat.opennmt.freezing import frozen_parts
from seqwright.compat.opennmt.inputters import Inputters
from seqwright.compat.opennmt.located_values import Node, native_document, reworded
from seqwright.compat.opennmt.network import convert_inputs
from seqwright.compat.opennmt.optimization import Converted, native_optimizer, native_schedule
from seqwright.compat.opennmt.output import convert_output
from seqwright.compat.opennmt.run_config import ConfigFlags, RunConfig, flag
from seqwright.compat.opennmt.schema import EXPORT_FORMATS, LABEL_METRICS, METRICS, SCORERS
from seqwright.config import Loader
from seqwright.data import OUTPUT
from seqwright.export import onnx
from seqwright.findings import Code, Finding, Findings, Key, Location, RefusedError, listed, refusal, require_extra
from seqwright.model.run_file_names import CHECKPOINT
from seqwright.settings import Document, Origins
from seqwright.settings.document import Origin
from seqwright.training.settings import LAST, Train

START = "start.safetensors"  # the weights from which a run in this folder starts
TRAINING_SECTIONS = ("params", "train", "eval")

_ENDLESS = 500_000  # steps, as in `auto_config`
_BATCH_SIZES = {"examples": 64, "tokens": 3072}
_FLAT_DECAY_KEYS = ("decay_rate", "decay_steps", "staircase")
_SCHEDULE_KEYS = ("start_decay_steps", "decay_step_duration", "minimum_learning_rate")
_EXTRA_METRICS = ("chrf++", "rouge_1", "rouge_2", "rouge_l", "token_precision", "token_recall", "token_f1")


def config_loader(flags: ConfigFlags, must_exist: bool = True) -> Loader:
    """Return the loader of the run that `onmt-main train` would make, with evaluation if there are files for it."""
    sections = (*TRAINING_SECTIONS, "infer", "score")

    def load(findings: Findings) -> Document:
        config = RunConfig.read(flags, sections, findings, must_exist)
        document = convert_training(config)
        return starting_from_model_dir(document, config) if must_exist else document

    return load


def starting_from_model_dir(document: Document, config: RunConfig, takes_over: bool = True) -> Document:
    """Let the run start from what `update_vocab`, `average_checkpoints` or OpenNMT-tf has left in `model_dir`."""
    folder, at = config.paths.model_dir, config["model_dir"].at
    if (folder / START).exists():
        return starting_from(document, folder / START, Location.of(folder / START))
    if theirs := left_by_upstream(folder) if takes_over else None:
        return starting_from(document, tensorflow_checkpoints.converted(theirs, config), at)
    if tensorflow_checkpoints.holds_v1(folder) and not (folder / CHECKPOINT).exists():
        message = "the checkpoints that OpenNMT-tf 1 left in this folder cannot be read, so training starts afresh"
        help = f"they stay as they are. {tensorflow_checkpoints.HOW_TO_UPGRADE}"
        config.findings.add("warning", Code.DIFFERENT_BEHAVIOUR, message, at, help)
    return document


def left_by_upstream(folder: Path) -> Path | None:
    """Return the latest checkpoint that OpenNMT-tf wrote in a folder, unless a run of ours has begun there."""
    has_begun = (folder / CHECKPOINT).exists() or (folder / START).exists()
    return None if has_begun else next(reversed(tensorflow_checkpoints.in_folder(folder)), None)


def starting_from(document: Document, model: Path, at: Location) -> Document:
    """Let the run start from the weights of `model`, which the user has named `at`."""
    return document.overridden(("train", "start_from"), Document(str(model.absolute()), Origins({(): Origin(at)})))


def convert_training(config: RunConfig) -> Document:
    """Return the native config, or raise the errors so far: the native checks would only repeat them."""
    model, findings, root = config.named_model(), config.findings, Origin(Location.of(config.flags.files[0], 1))
    inputters = Inputters.of(model)
    data, inputs, output = convert_files(config, inputters), convert_inputs(config, model, inputters), {}
    with findings.scope():
        output = convert_output(config, model, inputters)
        output |= {"search": convert_search(config)} if config.writes_text else {}
    report_unread(config, inputters)
    train, export = _convert_train(config, inputters) | _convert_evaluation(config), _convert_export(config)
    output |= {"metrics": extras} if (extras := extra_metrics(config)) else {}
    check_n_best(config, "warning")
    findings.raise_errors()
    if frozen := frozen_parts(config, model, inputters, inputs, output):
        train["freeze"] = frozen[0].derive(frozen)
    native = {
        "run_dir": config["model_dir"].derive(str(config.paths.model_dir)),
        "data": config["data"].derive(data),
        **({"inputs": model.arguments.derive(inputs)} if inputs else {}),
        "output": inputters.target.call.arguments.derive(output),
        "train": config["train"].derive(train),
    }
    return native_document(replace(config.options, origin=root).derive(native | ({"export": export} if export else {})))


def _convert_train(config: RunConfig, inputters: Inputters) -> dict[str, Any]:
    """Convert `params` and `train` to a native `train`. No default of ours is left to apply."""
    train = _budget(config) | _batches(config) | _loss(config)
    for convert in (_optimization, lambda config: _lengths(config, inputters)):
        with config.findings.scope():
            train |= convert(config)
    seed = config.flags.seed
    return train | _snapshots(config) | ({} if seed is None else {"seed": flag("seed", seed)})


def _budget(config: RunConfig) -> dict[str, Any]:
    steps, once = config["train.max_step"], config["train.single_pass"]
    if steps.value is None and not once.value:
        message = f"with no `max_step` OpenNMT-tf trains without end; this run ends after {_ENDLESS:,} steps"
        config.findings.add("note", Code.INFERRED_SETTING, message, steps.at, "set `max_step` under `train`")
        steps = steps.derive(_ENDLESS)
    steps = steps.caused_by(config["train.effective_batch_size"], config["train.batch_size"])
    return ({"steps": steps} if steps.value else {}) | ({"epochs": once.derive(1)} if once.value else {})


def _batches(config: RunConfig) -> dict[str, Any]:
    size, unit, effective = (config[f"train.{key}"] for key in ("batch_size", "batch_type", "effective_batch_size"))
    if not size.value:
        size = size.derive(min(_BATCH_SIZES[unit.value], effective.value or math.inf))
        message = f"no search for the largest batch is made here: a batch has {size.value:,} {unit.value}"
        config.findings.add("note", Code.INFERRED_SETTING, message, size.at, "set `batch_size` under `train`")
    total, accumulate = size.value * config.flags.devices, config["params.gradients_accum"]
    if effective.value:
        accumulate = effective.derive(math.ceil(effective.value / total))
        config.no_effect("params.gradients_accum", "beside `effective_batch_size`")
        if effective.value < size.value:
            config.no_effect("train.effective_batch_size", "below `batch_size`")
    help = (
        "{help}; here `effective_batch_size` keeps the size of a step, and `maximum_features_length` and "
        "`maximum_labels_length` limit the lengths"
    )
    size = reworded(size.caused_by(unit), {Code.OUT_OF_MEMORY: help})
    return {"batch_size": size.derive(total), "batch_unit": unit, "accumulate": accumulate}


def _loss(config: RunConfig) -> dict[str, Any]:
    in_time, regularization = config["params.average_loss_in_time"], config["params.regularization"]
    per_token = config["train.batch_type"].value == "tokens" if in_time.value is None else in_time.value
    per_token = per_token and not config.named_model()["crf_decoding"].value
    keys = {"average_over": in_time.derive("targets" if per_token else "examples")}
    if regularization.value:
        norms, scales = regularization["type"].value.split("_"), regularization["scale"]
        if len(norms) != len(scales.value):
            message = f"`{regularization['type'].value}` takes {'one scale' if len(norms) == 1 else 'two scales'}"
            config.findings.add("error", Code.INVALID_VALUE, message, scales.at, "write one for each norm")
        halved = "l2" if config.is_v1 else None  # v1 penalizes half the sum of squares
        penalty = {norm: scale / (1 + (norm == halved)) for norm, scale in zip(norms, scales.plain, strict=False)}
        keys["penalty"] = regularization.derive(penalty)
    return keys


def _optimization(config: RunConfig) -> dict[str, Node]:
    params = config["params"]
    if missing := [name for name in ("optimizer", "learning_rate") if params[name].value is None]:
        message = f"{' and '.join(f'`{name}`' for name in missing)} {'is' if len(missing) == 1 else 'are'} missing"
        help = "set `optimizer` and `learning_rate` under `params`; `--auto_config` gives those of a catalog model"
        raise refusal(Code.MISSING_KEY, message, params.at, help)
    params = params.derive(
        params.value | {"decay_params": _decay_params(config), "optimizer_params": _arguments(config)}
    )
    rate, decay_type, name = params["learning_rate"], params["decay_type"], params["optimizer"]
    more = [params[key].value for key in _SCHEDULE_KEYS]
    schedule = _converted(
        config, params, lambda: native_schedule(rate.value, decay_type.value, params["decay_params"].plain, *more)
    )
    optimizer = _converted(
        config,
        params,
        lambda: native_optimizer(name.value, params["optimizer_params"].plain, schedule["learning_rate"]),
    )
    keys = {key: name.caused_by(params["optimizer_params"]).derive(value) for key, value in optimizer.items()}
    keys |= {key: decay_type.caused_by(params["decay_params"]).derive(value) for key, value in schedule.items()}

    peak = rate.caused_by(name, decay_type, params["decay_params"]).derive(schedule["learning_rate"])
    keys["learning_rate"] = reworded(peak, _help_on_rate(rate.value, peak.value, optimizer["optimizer"]))
    warmup = params["decay_params.warmup_steps"].caused_by(config["train.max_step"], config["train.single_pass"])
    help = "raise `max_step`, or lower `warmup_steps` in `decay_params`"
    if not params["decay_params"].is_written:
        whole = ", ".join(f"{key}: {value}" for key, value in params["decay_params"].plain.items())
        help += f", which replaces the whole of that from `auto_config`: `{{{whole}}}`"
    keys["warmup"] = reworded(warmup.derive(schedule["warmup"]), {Code.SHORT_BUDGET: help})
    return keys


def _help_on_rate(written: float, peak: float, optimizer: Mapping[str, Any]) -> dict[Code, str]:
    """Return help for a schedule that takes `learning_rate` as a factor, as the native help means the peak itself."""
    if math.isclose(written, peak):
        return {}
    advised = Train.model_validate({"optimizer": optimizer}).optimizer.advised_rate()
    help = (
        f"under this schedule `learning_rate` is a factor, and {written:g} gives a peak of {peak:.2g}: "
        f"for a peak of {advised:.2g}, set `learning_rate: {written * advised / peak:.2g}`"
    )
    return dict.fromkeys((Code.LEARNING_RATE, Code.DIVERGING), help)


def _decay_params(config: RunConfig) -> Node:
    """Return the schedule's arguments, which early versions of v1 had directly under `params`."""
    params, name = config["params"], config["params.decay_type"].value
    if name is None:
        for key in ("decay_params", *_FLAT_DECAY_KEYS, *_SCHEDULE_KEYS):
            config.no_effect(f"params.{key}", "without `decay_type`")
    elif not name.islower() or name.endswith("_v2"):
        for key in _FLAT_DECAY_KEYS:
            config.no_effect(f"params.{key}", f"on `{name}`, which reads `decay_params`")
    elif flat := {key: params[key] for key in _FLAT_DECAY_KEYS if params[key].value is not None}:
        own = params["decay_params"].value if params["decay_params"].is_written else {}
        return next(iter(flat.values())).derive(own | flat)
    return params["decay_params"]


def _arguments(config: RunConfig) -> Node:
    """Return the optimizer's arguments, with the two that v1 has directly under `params`."""
    params, outside = config["params"], {"global_clipnorm": "clip_gradients", "weight_decay": "weight_decay"}
    more = {name: params[key] for name, key in outside.items() if params[key].value}
    return params["optimizer_params"].derive(params["optimizer_params"].value | more)


def _converted(config: RunConfig, params: Node, convert: Callable[[], Converted]) -> Mapping[str, Any]:
    def given(key: Key) -> Node:
        return reduce(lambda section, part: section[part] if isinstance(part, str) else section, key, params)

    def located(finding: Finding) -> Finding:
        assert isinstance(finding.at, tuple)
        node, section, help = given(finding.at), str(finding.at[0]), finding.help
        if finding.code == Code.UNKNOWN_KEY and not node.is_written:
            help = f"`auto_config` sets it; replace its settings with your own `{section}`, if only `{{}}`"
        owner = params["optimizer" if section.startswith("optimizer") else "decay_type"]
        return replace(finding, at=node.caused_by(params[section], owner).at, help=help)

    try:
        converted = convert()
    except RefusedError as refused:
        raise RefusedError(map(located, refused.findings)) from None
    for key, message in converted.notes:
        config.findings.add("note", Code.DIFFERENT_BEHAVIOUR, message, given(key).at)
    return converted.settings


def _lengths(config: RunConfig, inputters: Inputters) -> dict[str, Any]:
    features, labels = config["train.maximum_features_length"], config["train.maximum_labels_length"]
    firsts = [source[0] for source in inputters.sources]  # the features of one source are equally long
    limits = {inputter.name: limit for inputter, limit in zip(firsts, features.items, strict=False) if limit.value}
    labels = next(iter(features.items), features) if config.is_language_model else labels
    if labels.value:
        limits[OUTPUT] = labels.derive(labels.value - config.writes_text)  # upstream counts the end token
    return {"lengths": {name: limit.derive({"max": limit}) for name, limit in limits.items()}} if limits else {}


def _snapshots(config: RunConfig) -> dict[str, Node]:
    keep, average, moving = (
        config[f"train.{key}"] for key in ("keep_checkpoint_max", "average_last_checkpoints", "moving_average_decay")
    )
    keys = {
        "checkpoint_every": config["train.save_checkpoints_steps"],
        "keep_snapshots": keep.derive(max(keep.value, average.value)),
    }
    return keys | {
        name: given for name, given in (("average_last", average), ("moving_average", moving)) if given.value
    }


def _evaluates(config: RunConfig) -> bool:
    asked = config.flags.with_eval
    return config["data.eval_features_file"].value is not None if asked is None else asked


def metric_names(config: RunConfig) -> Mapping[str, str]:
    """Return our name for each of upstream's metrics that this model has."""
    if config.is_language_model:
        return {name: name for name in ("loss", "perplexity")}
    return METRICS if config.writes_text else LABEL_METRICS


def _metric(config: RunConfig, given: Node, name: str) -> str:
    if name not in (names := metric_names(config)):
        raise refusal(Code.INVALID_VALUE, f"this model has no metric `{name}`", given.at, f"it has {listed(names)}")
    return names[name]


def scored_metrics(config: RunConfig) -> dict[str, str]:
    """Return the metrics of `eval.scorers`: our name for each of upstream's."""
    scorers = config["eval.scorers"].items
    return {name: _metric(config, scorer, name) for scorer in scorers for name in SCORERS[scorer.value]}


def extra_metrics(config: RunConfig) -> list[str]:
    """Return the wanted metrics that a `text` output scores only on request."""
    named = (
        metric_names(config).get(config[key].value) for key in ("eval.export_on_best", "eval.early_stopping.metric")
    )
    wanted = [*scored_metrics(config).values(), *named]
    return [name for name in _EXTRA_METRICS if name in wanted]


def _convert_evaluation(config: RunConfig) -> dict[str, Any]:
    """Convert `eval` to keys of `train`. A run's model is its last, unless an export asks for the best."""
    keys = _timing(config) | {"select_by": LAST}
    if not _evaluates(config):
        for key in ("scorers", "early_stopping", "export_on_best", "exporters"):
            config.no_effect(f"eval.{key}", "without `--with_eval` and eval files")
        return keys
    if scored := scored_metrics(config):
        keys["track"] = config["eval.scorers"].derive(list(dict.fromkeys(scored.values())))
    if (stopping := config["eval.early_stopping"]).value:
        metric = stopping["metric"].derive(_metric(config, stopping["metric"], stopping["metric"].value))
        keys |= {"patience": stopping["steps"], "min_improvement": stopping["min_improvement"], "select_by": metric}
    if best := _best_metric(config):
        keys |= {"select_by": best} | ({"stop_by": keys["select_by"]} if stopping.value else {})
    return keys


def _timing(config: RunConfig) -> dict[str, Any]:
    steps, delay = config["eval.steps"], config["eval.eval_delay"]
    if steps.is_written or not config.is_v1:
        config.no_effect("eval.eval_delay", "beside `steps`")
        return {"evaluate_every": steps}
    if not delay.value:  # v1 evaluates only after a checkpoint
        return {"evaluate_every": delay.derive(config["train.save_checkpoints_steps"].value)}
    return {"evaluate_minutes": delay.derive(delay.value / 60)}


def _best_metric(config: RunConfig) -> Node | None:
    if (named := config["eval.export_on_best"]).value:
        return named.derive(_metric(config, named, named.value))
    return next((each.derive("loss") for each in config["eval.exporters"].items if each.value == "best"), None)


def _convert_export(config: RunConfig) -> Node | None:
    """Return the native `export` section, if the run exports."""
    format, exporters, best = config["eval.export_format"], config["eval.exporters"], _best_metric(config)
    at_end = config.is_v1 and exporters.value != []
    if not best and not at_end:
        instead = "; `onmt-main export` writes ONNX in its place" * (EXPORT_FORMATS[format.value][0] == "onnx")
        config.no_effect("eval.export_format", f"without `export_on_best`{instead}")
    if not _evaluates(config) or not (best or at_end):
        return None
    cause = best or exporters
    if not cause.is_written and not format.is_written:
        try:
            require_extra("onnx", "an export to ONNX", *onnx.PACKAGES)
        except RefusedError as refused:
            message = "OpenNMT-tf 1 exports after evaluating; here that needs the `onnx` extra, so nothing is exported"
            config.findings.add("note", Code.MISSING_PACKAGE, message, cause.at, refused.findings[0].help)
            return None
    to, quantization = export_format(format if format.is_written else cause.derive(format.value), config.findings)
    if to == "checkpoint":  # which the run's model file is already
        return None
    return cause.derive({"to": to, "when": "best" if best else "end", "quantization": quantization})


def export_format(format: Node, findings: Findings) -> tuple[str, str]:
    """Return our format for one of upstream's, and its quantization."""
    to, quantization = EXPORT_FORMATS[format.value]
    if to == "onnx":
        findings.add("note", Code.DIFFERENT_BEHAVIOUR, f"ONNX is exported in place of `{format.value}`", format.at)
    elif "16" in format.value:
        message = f"`{format.value}` is exported as {quantization}"
        help = "CTranslate2 converts a model as it loads it, to the `compute_type` that it is given"
        findings.add("note", Code.DIFFERENT_BEHAVIOUR, message, format.at, help)
    return to, quantization
