"""The stages in order. Each reports all that it finds, and an error keeps the later, costlier ones from running."""

from collections.abc import Collection, Mapping, Sequence

from seqwright.checks.preparation import prepare
from seqwright.checks.rehearsal import rehearse
from seqwright.checks.report import Report
from seqwright.config import Config, ConfigSource, read_document
from seqwright.data import DataFile, Split
from seqwright.data.settings import open_files
from seqwright.findings import Code, Findings, counted, refusal
from seqwright.model import Blueprint, States
from seqwright.model.lengths import check_alignment, long_enough, report_short, scorable, trainable
from seqwright.model.summary import summarize
from seqwright.settings import validate
from seqwright.training import Plan
from seqwright.training.plan import plan_batches


def run_checks(source: ConfigSource, overrides: Sequence[str] = (), allow: Collection[Code] = ()) -> Report:
    report, allowed = Report(), set(allow)
    findings = Findings(allowed)
    with findings.scope():
        # Settings
        document = read_document(source, overrides, findings)
        report.origins = document.origins
        config = validate(Config, document)
        allowed.update(config.allow)
        config.check_sections_agree(findings)
        findings.raise_errors()

        # Shapes
        files = open_files(config.data.train, config.fields, config.data.group_by)
        _check_group_by(config, files, findings)
        config = config.complete(files, findings)

        # Data
        states, splits = prepare(config, files, findings)
        report.layers = summarize(config, states)
        plan = _plan(config, states, splits, findings)

        # Rehearsal
        report.forecast = rehearse(plan, report.parameters or 0)
        report.plan = plan
    located = map(report.origins.locate, findings) if report.origins else findings
    report.findings = list(dict.fromkeys(located))
    return report


def _check_group_by(config: Config, files: Mapping[str, DataFile], findings: Findings) -> None:
    if (group_by := config.data.group_by) is None:
        return
    tables = [files[name] for name, field in config.fields.items() if field.reads_table()]
    if tables and not any(file.table.matches(group_by) for file in tables):
        tables[0].require_columns({("data", "group_by"): group_by})
    if not tables:
        message = "`group_by` has no effect: no input or output reads a table"
        findings.add("warning", Code.NO_EFFECT, message, ("data", "group_by"), "remove it")


def _plan(config: Config, states: States, splits: Mapping[str, Split], findings: Findings) -> Plan:
    for split in splits.values():
        check_alignment(config, split, findings)
    train = trainable(config, splits["train"], findings)
    findings.raise_errors()

    dev = scorable(config, splits["dev"], findings)
    if "test" in splits:
        report_short(config, splits["test"], "warning", "", findings)
    for name, split in (("train", train), ("dev", dev)):
        if not long_enough(config, split).any():
            message = f"no example of the {name} data is left"
            raise refusal(Code.NO_EXAMPLES, message, splits[name].places.whole, "see the findings on their lengths")

    batcher, schedule = plan_batches(config, config.train, train)
    if schedule.steps and config.train.warmup >= max(schedule.steps, 1):
        message = (
            f"the run ends after {counted(schedule.steps, 'step')}, before its warm-up of {config.train.warmup:,.0f}"
        )
        findings.add(
            "warning", Code.SHORT_BUDGET, message, ("train", "warmup"), "raise the budget, or set `warmup: 0.1`"
        )
    config = config.model_copy(update={"train": schedule.settings})
    assert config.run_dir
    blueprint = Blueprint(config, states, config.model_dump(mode="json"))
    return Plan(blueprint, config.train, train, dev, batcher, schedule, config.run_dir)
