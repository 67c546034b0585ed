"""This module runs the stages in order. Each reports all that it finds, and an error stops the later, costlier ones."""

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from functools import partial

from torch import Tensor

from seqwright.checks.arch_files import ArchFiles
from seqwright.checks.base_models import with_base_choices
from seqwright.checks.dry_run import dry_run_training
from seqwright.checks.export import check_export, check_export_packages, dry_run_export
from seqwright.checks.forecast_defaults import open_training_files
from seqwright.checks.hyperparameters import check_budget, check_hyperparameters
from seqwright.checks.leaks import check_future_leak
from seqwright.checks.network import check_design, check_layers, check_truncation
from seqwright.checks.noisy_pairs import LeftOutWriter, report_left_out
from seqwright.checks.preprocessing import check_padding
from seqwright.checks.report import Report
from seqwright.checks.splits import check_splits
from seqwright.config import Config, ConfigSource, read_document
from seqwright.data import OUTPUT, DataFile, Split
from seqwright.files import require_utf8_name
from seqwright.findings import Code, Edit, Findings, Key, RefusedError, SetKey, refusal
from seqwright.inference import Model
from seqwright.model import ModelSpec, States
from seqwright.model.data_profile import DataProfile
from seqwright.model.file import stored_config
from seqwright.model.length_checks import check_alignment, long_enough, report_short, scorable, trainable
from seqwright.model.preparation import gather_categories, prepare
from seqwright.model.run_file_names import CHECKPOINT
from seqwright.model.streaming import Latency
from seqwright.model.summary import summarize
from seqwright.model.tables import build_tables
from seqwright.ops.allocator import keep_freed_memory
from seqwright.ops.torch_state import forked_random_state, standard_torch_state
from seqwright.outputs import Tables
from seqwright.outputs.capabilities import UsesTables
from seqwright.report import Reporter, TensorBoardLogger, check_tensorboard
from seqwright.settings import paths_in, validate
from seqwright.training import Callback, OnChange, Plan, run
from seqwright.training.fine_tuning import with_base_defaults
from seqwright.training.plan import plan_batches, weigh_corpora, within_limits
from seqwright.training.warm_start import WarmStart, first_weights, kept_base_weights

# The overrides that change which files, columns or keys a config's other settings are judged against.
_BEARS_ON_FIXES = re.compile(r"\s*(data|inputs|output(?!\.search\.)|[\w.]+\.(type|start_from)\b)")


@standard_torch_state(grad=True)
@forked_random_state()
def run_checks(
    source: ConfigSource, overrides: Sequence[str] = (), allow: Collection[Code] = (), restart: bool = False
) -> Report:
    """Check a config through all four stages. If it passes, the report holds the plan to train.

    With `restart`, the run takes no default from an earlier one in its folder.
    """
    report = Report(allowed=set(allow))
    findings = Findings(report.allowed)
    with findings.scope():
        written, start = _check_settings(source, overrides, report, findings)
        assert written.run_dir
        if earlier := None if restart else stored_config(written.run_dir / CHECKPOINT):
            written = written.continuing(earlier).resuming(earlier)
        elif start:
            written = written.continuing(start.model.spec.config)
        written, files = open_training_files(written, findings)
        written = with_base_choices(written, files, findings).with_usual_optimizer()
        config, needs_labels = _check_shapes(written, files[0], report, findings)

        # Data
        open_columns = {
            name: own for name, input in written.inputs.items() if (own := input.open_categories(config.inputs[name]))
        }
        if open_columns and (labels := gather_categories(config, config.data, files, open_columns)):
            written = written.with_categories(labels)
            config, _ = _complete(written, files[0], None, report, findings)
        kept = start.states(config) if start else {}
        prepared = prepare(config, config.data, files, kept, partial(check_splits, config), findings)
        states, splits = prepared.states, prepared.splits
        if left_out := prepared.left_out:
            report.left_out = left_out
            report_left_out(left_out, len(splits["train"]) + len(splits["dev"]) * (not config.data.dev), findings)
        if needs_labels:
            config, _ = _complete(written, files[0], config.output_width(states), report, findings)
        config.check_last_width(states)
        report.layers = summarize(config, states, splits["train"])
        check_truncation(config, states)
        report.latency = Latency.of(config, states, config.data.window)
        weights = first_weights(config, states, start, findings)
        if earlier and earlier["train"].get("start_from") and config.bases and not start:
            weights = {**weights, **kept_base_weights(config, states, written.run_dir)}
        assert report.origins
        plan = _plan(config, states, splits, prepared.profile, weights, frozenset(report.origins.written), findings)
        if latest := prepared.latest:
            plan = replace(plan, latest=latest.where(long_enough(config, latest)))
        check_hyperparameters(plan, findings)
        keep_freed_memory(plan.possible_lengths)  # as in training, and before the first network runs
        check_padding(config, plan.train, findings)
        check_layers(config, plan, findings)
        check_future_leak(config, states, plan.train, findings)
        check_design(config, states, findings)
        findings.raise_errors()

        # Dry run
        report.forecast = dry_run_training(plan, prepared.size)
        check_budget(plan, report.forecast, findings)
        dry_run_export(config.export, plan.spec, plan.first_weights)
        report.plan = plan
    report.findings = list(dict.fromkeys(map(report.located, findings)))
    if any(finding.fix for finding in report.findings) and any(map(_BEARS_ON_FIXES.match, overrides)):
        # An edit that suits other data, or another type of output, would spoil the file for the call without `--set`.
        certain = _fixes_without_overrides(source, allow)
        report.findings = [each if each.fix in certain else replace(each, fix=None) for each in report.findings]
    return report


def _check_settings(
    source: ConfigSource, overrides: Sequence[str], report: Report, findings: Findings
) -> tuple[Config, WarmStart | None]:
    """Run the first stage, and return the config as it is written and the model that it starts from."""
    document = read_document(source, overrides, findings)
    report.origins = report.written_origins = document.origins
    written = validate(Config, document)
    report.allowed.update(written.allow)
    for path in paths_in(written):
        require_utf8_name(path)
    written.check_sections_agree(findings)
    check_tensorboard(written.train, findings)
    check_export_packages(written.export, findings)
    start = None
    with findings.scope("train", "start_from"):
        start = WarmStart.read(written.train.start_from, written) if written.train.start_from else None
    findings.raise_errors()
    return written, start


def _check_shapes(
    written: Config, files: Mapping[str, DataFile], report: Report, findings: Findings
) -> tuple[Config, bool]:
    """Run the second stage, and return what `_complete` does."""
    _check_layout(written, files, findings)
    config, needs_labels = _complete(written, files, None, report, findings)
    check_export(config.export, config, findings)
    return config, needs_labels


def _complete(
    written: Config, files: Mapping[str, DataFile], labels: int | None, report: Report, findings: Findings
) -> tuple[Config, bool]:
    """Fill in the defaults and expand `.arch` files. If there are any, do it again once the `labels` are counted."""
    assert report.written_origins
    arch_files = ArchFiles(report.written_origins, written.output.reader, labels, findings)
    try:
        return written.complete(files, arch_files, findings), arch_files.found
    finally:
        report.origins = arch_files.origins


def _fixes_without_overrides(source: ConfigSource, allow: Collection[Code]) -> set[Edit | SetKey | None]:
    """Return the edits that the first two stages find for the user's files as they stand."""
    report = Report(allowed=set(allow))
    findings = Findings(report.allowed)
    with findings.scope():
        written, _ = _check_settings(source, (), report, findings)
        written, files = open_training_files(written, findings)
        _check_shapes(with_base_choices(written, files, findings), files[0], report, findings)
    return {report.located(finding).fix for finding in findings}


def train_checked(report: Report, on_change: OnChange, quiet: bool = False, devices: int = 1) -> Model:
    """Train the plan that a report holds, and locate the run's own findings in the user's files."""
    if devices < 1:
        raise ValueError(f"`devices` must be at least 1, not {devices}")
    if not report.ok:
        raise RefusedError(report.findings)
    assert report.plan
    callbacks: list[Callback] = [TensorBoardLogger()] if report.plan.settings.tensorboard else []
    callbacks += [LeftOutWriter(report.left_out)] if report.left_out else []
    callbacks.append(Reporter(report.plan, report.layers, report.findings))
    try:
        return run(report.plan, on_change, quiet, devices, callbacks, report.located)
    except RefusedError as refused:
        raise RefusedError(map(report.located, refused.findings)) from None


def _check_layout(config: Config, files: Mapping[str, DataFile], findings: Findings) -> None:
    tables = [files[name] for name, field in config.fields.items() if field.reads_table()]
    for key in ("group_by", "time"):
        if (column := getattr(config.data, key)) is None:
            continue
        if not tables:
            message = f"`{key}` has no effect: no input or output reads a table"
            findings.add("warning", Code.NO_EFFECT, message, ("data", key), "remove it")
            continue
        names = (
            {("data", key): column}
            if isinstance(column, str)
            else {("data", key, index): name for index, name in enumerate(column)}
        )
        tables[0].require_columns(
            {at: name for at, name in names.items() if not any(file.table.matches(name) for file in tables)}
        )


def _plan(
    config: Config,
    states: States,
    splits: Mapping[str, Split],
    profile: DataProfile,
    weights: Mapping[str, Tensor],
    written: Collection[Key],
    findings: Findings,
) -> Plan:
    for split in splits.values():
        check_alignment(config, split, findings)
    kept = within_limits(config, config.train, splits["train"], findings)
    kept[kept.copy()] = trainable(config, splits["train"].where(kept), findings)
    train = splits["train"].where(kept)
    tables: Tables = {}
    with findings.scope(OUTPUT):
        if isinstance(config.output, UsesTables):
            tables = build_tables(config.output, states[OUTPUT], splits["train"][OUTPUT], {}, findings)
    findings.raise_errors()

    dev = scorable(config, splits["dev"], findings)
    if "test" in splits:
        report_short(config, splits["test"], "warning", "", findings)
    for name, split in (("train", train), ("dev", dev)):
        if not long_enough(config, split).any():
            message = f"no example of the {name} data is left"
            raise refusal(Code.NO_EXAMPLES, message, splits[name].places.whole, "see the findings on their lengths")

    settings = config.train.for_dev(dev, bool(config.data.dev or config.data.split or config.starts_fitted))
    batcher, schedule = plan_batches(
        config,
        with_base_defaults(settings, config, states, len(train)),
        train,
        weigh_corpora(train, config.data.weights),
    )
    config = config.model_copy(update={"train": schedule.settings})
    assert config.run_dir
    spec = ModelSpec(config, states, config.model_dump(mode="json"), tables, profile)
    return Plan(spec, config.train, train, dev, batcher, schedule, config.run_dir, weights, written)
