"""The page: one file that needs no network and no script, made from a run's folder alone."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from importlib.resources import files
from pathlib import Path

from seqwright.files import write_atomically
from seqwright.findings import Code, Finding, Location, RefusedError, log, refusal
from seqwright.model import LayerSummary
from seqwright.model.summary import LAYER_COLUMNS
from seqwright.training.metrics_log import History
from seqwright.training.progress import duration, number
from seqwright.training.report.drawing import draw
from seqwright.training.report.facts import Facts, Remark
from seqwright.training.report.markup import Markup, element, table
from seqwright.training.report.progress import health_table, pace_charts, score_charts
from seqwright.training.run_folder import LOG, REPORT, REPORT_FACTS

_META = Markup(
    '<meta charset="utf-8"/><meta name="viewport" content="width=device-width, initial-scale=1"/>'
    """<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'"/>"""
)
_STATES = {
    "unfinished": "Not finished: this run is going on, or was killed.",
    "finished": "Finished.",
    "interrupted": "Interrupted. The same command resumes it.",
    "failed": "Stopped by an error.",
}


def write_report(run_dir: Path) -> Path:
    if not any((run_dir / name).is_file() for name in (LOG, REPORT_FACTS)):
        message = f"this is not the folder of a run: there is no `{LOG}` in it"
        raise refusal(Code.MISSING_FILE, message, Location.of(run_dir), "name the `run_dir` of a training")
    history = History.read(run_dir / LOG)
    facts: Facts | None = None
    faults: list[Finding] = list(history.faults)
    try:
        facts = Facts.read(run_dir / REPORT_FACTS)
    except RefusedError as refused:
        help = "the report shows the log alone; `seqwright train` on this run writes the file anew"
        faults += [replace(each, severity="warning", help=help) for each in refused.findings]
    log(faults)
    return write_page(run_dir, facts, history, faults)


def write_page(run_dir: Path, facts: Facts | None, history: History, faults: Sequence[Finding]) -> Path:
    name, state = run_dir.resolve().name, _STATES[facts.state] if facts else ""
    facts = facts or Facts()
    remarks = [*facts.remarks, *map(Remark.of, faults)]
    sections = {
        "Scores": [*_score_table(facts), *_figures(score_charts(history, facts.baselines))],
        "Predictions": [*_origin(facts), *_figures(map(draw, facts.pictures))],
        "Findings": list(map(_remark, remarks)) or [element("p", "None.")],
        "Pace": _figures(pace_charts(history)),
        "Gradients": list(health_table(history)),
        "Layers": [table(LAYER_COLUMNS, map(LayerSummary.cells, facts.layers))] if facts.layers else [],
    }
    sections = {title: content for title, content in sections.items() if content}
    style = Markup(files("seqwright.training.report").joinpath("style.css").read_text(encoding="utf-8"))
    links = element("nav", *(element("a", title, href=f"#{title.lower()}") for title in sections))
    body = element(
        "body",
        element("header", element("h1", name), element("p", state), _summary(facts, history), links),
        *(element("section", element("h2", title), *own, id=title.lower()) for title, own in sections.items()),
    )
    head = element("head", _META, element("title", f"{name} · seqwright"), element("style", style))
    page = f"<!DOCTYPE html>\n{element('html', head, body, lang='en')}\n"
    write_atomically(run_dir / REPORT, page.encode(), durable=False)
    return run_dir / REPORT


def _summary(facts: Facts, history: History) -> Markup:
    figures = {
        "steps": f"{history.last('step') or 0:,.0f}",
        "epochs": f"{history.last('epoch') or 0:,.1f}",
        "time": duration(max(history.last("seconds") or 0, 0)),
        **({"parameters": f"{sum(each.parameters for each in facts.layers):,}"} if facts.layers else {}),
        **{f"{split} examples": f"{count:,}" for split, count in facts.examples.items()},
    }
    entries = (element("div", element("dt", name), element("dd", value)) for name, value in figures.items())
    return element("dl", *entries, class_="summary")


def _figures(figures: Iterable[Markup]) -> list[Markup]:
    return [element("div", *drawn, class_="figures")] if (drawn := list(figures)) else []


def _model(facts: Facts) -> str:
    return f"the model {'averaged up to' if facts.model_is_mean else 'from'} step {facts.model_step or 0:,}"


def _score_table(facts: Facts) -> Iterator[Markup]:
    if not (metrics := [name for name in facts.final_scores if name != "loss"]):
        return
    data = f"{facts.sample_size:,} dev examples" if facts.sample_size else "dev data"
    baselines = facts.sample_baselines if facts.sample_size else facts.baselines
    rivals = {"model": facts.final_scores} | {f"baseline: {name}": own for name, own in baselines.items()}
    rows = ([name, *(number(own[each]) if each in own else "-" for each in metrics)] for name, own in rivals.items())
    yield table([data, *metrics], rows, style="scores")
    yield element("p", f"The run kept {_model(facts)}.", class_="note")


def _origin(facts: Facts) -> Iterator[Markup]:
    if facts.pictures:
        yield element("p", f"On examples of the dev data, by {_model(facts)}.", class_="note")


def _remark(remark: Remark) -> Markup:
    return element(
        "div",
        element("p", element("strong", f"{remark.severity}[{remark.code}]"), " ", *_with_code(remark.message)),
        element("p", remark.place, class_="note"),
        *([element("p", "help: ", *_with_code(remark.help))] if remark.help else []),
        class_=f"finding is-{remark.severity}",
    )


def _with_code(text: str) -> list[str]:
    parts = text.split("`")
    if len(parts) % 2 == 0:  # some backtick is the user's own
        return [text]
    return [element("code", part) if index % 2 else part for index, part in enumerate(parts)]
