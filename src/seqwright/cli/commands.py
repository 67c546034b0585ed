"""What each command does, once its flags are parsed."""

import json
from collections.abc import Collection, Sequence
from functools import partial
from itertools import islice
from pathlib import Path

from seqwright import api
from seqwright.arch import is_arch
from seqwright.checks import Report, run_checks
from seqwright.cli import tables, terminal
from seqwright.cli.arguments import load_model, whole_examples
from seqwright.cli.predicting import Wanted, prediction_lines
from seqwright.compat import opennmt
from seqwright.config import ConfigSource
from seqwright.demo import write_demo
from seqwright.export import Format, Quantization, export_model
from seqwright.findings import Code, Fixer, Location, overruled
from seqwright.inference.predictor import Predictor
from seqwright.inference.reporting import reporting
from seqwright.model import MODEL_FILE
from seqwright.model.file import model_file
from seqwright.training import OnChange, is_leader
from seqwright.training.report import write_report

_MOST_ROUNDS_OF_FIXES = 10
_DEMO_PREDICTIONS = 5


def config_source(files: Sequence[Path], model_type: str | None, model: Path | None, auto_config: bool) -> ConfigSource:
    """Only OpenNMT-tf's settings come in several files, or with these flags."""
    if len(files) > 1 or model_type or model or auto_config:
        return opennmt.loader(files, model_type, model, auto_config)
    return files[0]


def check(
    source: ConfigSource,
    overrides: Sequence[str],
    allow: Collection[Code],
    *,
    as_json: bool,
    fix: bool,
    features: int | None,
    labels: int | None,
) -> int:
    if (features or labels) and not (isinstance(source, Path) and (is_arch(source) or not source.is_file())):
        raise terminal.UsageError("`--features` and `--labels` are for a bare `.arch` file; a config decides both")
    run = partial(api.check, source, overrides=overrides, allow=allow, features=features, labels=labels)
    report, fixer = run(), Fixer()
    # A repair lets the next stage run, which may find more.
    for _ in range(_MOST_ROUNDS_OF_FIXES if fix else 0):
        if not (diff := fixer.apply(report.findings)):
            break
        terminal.say(diff)
        report = run()
    if as_json:
        terminal.print_lines([json.dumps(report.to_json())])
    else:
        _show_report(report, stderr=False)
    return 0 if report.ok else 1


def _show_report(report: Report, *, stderr: bool) -> None:
    console = terminal.console(stderr=stderr)
    if report.layers:
        console.print(tables.layer_table(report.layers), "", sep="")
    terminal.show_findings(report.findings)
    console.print(tables.conclusion(report), soft_wrap=True)


def train(
    config: ConfigSource, overrides: Sequence[str], allow: Collection[Code], on_change: OnChange, devices: int = 1
) -> int:
    return train_checked(checked(config, overrides, allow), on_change, devices)


def checked(config: ConfigSource, overrides: Sequence[str], allow: Collection[Code]) -> Report:
    report = run_checks(config, overrides, allow)
    if is_leader() or not report.ok:  # under torchrun, one process talks
        _show_report(report, stderr=True)
    return report


def train_checked(report: Report, on_change: OnChange, devices: int = 1) -> int:
    if not report.ok or not report.plan:
        return 1
    api.train_checked(report, on_change, devices=devices)
    if is_leader():
        terminal.print_lines([str(Location.of(report.plan.run_dir / MODEL_FILE))])
    return 0


def evaluate(
    path: Path,
    data: Sequence[str],
    overrides: Sequence[str],
    allow: Collection[Code] = (),
    *,
    as_json: bool,
    trust_code: bool = False,
) -> int:
    model = load_model(path, overrides, trust_code)
    evaluation = model.evaluate(whole_examples(data, model), allow=allow)
    if as_json:
        terminal.print_lines([json.dumps(evaluation.to_json())])
    else:
        for table in tables.evaluation_tables(evaluation):
            terminal.console(stderr=False).print(table, "", sep="")
    metric, sign = model.spec.architecture.output.headline()
    terminal.show_findings(
        overruled(each, allow) for each in evaluation.baseline_warnings(metric, sign, Location.of(path))
    )
    return 0


def export(path: Path, to: Format, output: Path, quantization: Quantization, *, trust_code: bool) -> int:
    if output.resolve() == model_file(path).resolve():
        raise terminal.UsageError(f"`--output` would overwrite `{output}`, which this command reads")
    with reporting(Location.of(model_file(path))):
        export_model(api.load(path, trust_code=trust_code), to, output, quantization=quantization)
    terminal.print_lines([str(output)])
    return 0


def report(run_dir: Path) -> int:
    terminal.print_lines([str(write_report(run_dir))])
    return 0


def demo(kind: str, folder: Path) -> int:
    config, new_data = write_demo(kind, folder)
    run_dir = folder / "runs" / config.stem
    terminal.say(f"$ seqwright train {config}")
    if status := train(config, (), (), "ask"):
        return status
    terminal.say(f"\n$ seqwright evaluate {run_dir}")
    evaluate(run_dir, (), (), as_json=False)
    terminal.say(f"$ seqwright predict {run_dir} {new_data} | head -{_DEMO_PREDICTIONS}")
    model = load_model(run_dir)
    lines = prediction_lines(model, Predictor(model.network, model.spec), [new_data], Wanted())
    terminal.print_lines(islice(lines, _DEMO_PREDICTIONS))
    terminal.say(f"\nTo train on your own data, copy {config} and change its paths.")
    return 0
