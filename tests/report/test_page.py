"""The report page, the pictures in it, and TensorBoard logs."""

import csv
import io
import json
import math
import re
import shutil
import signal
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest
import torch

import seqwright
from seqwright.checks import train_checked
from seqwright.outputs.classes.base import confusion_matrix, outcomes_matrix
from seqwright.report import reporter
from seqwright.report.charts import Axis
from seqwright.training.learner import Learner
from seqwright.training.run_folder import RunFolder
from tests.toys import OUTPUTS, write_lines
from tests.training.runs import RUN, assert_same_run, log, train

HOSTILE = """</style></svg><script>alert("x")</script><b/onclick='y'>&amp;`"""


def page(run=RUN):
    """The page is also well-formed XML, so any text that leaked into the markup breaks this or adds an element."""
    root = ElementTree.fromstring(Path(run, "report.html").read_bytes())
    assert not {"script", "b", "img", "link", "iframe"} & {each.tag for each in root.iter()}
    assert all(each.get("href", "#").startswith("#") and "src" not in each.attrib for each in root.iter())
    assert not re.search(r"url\(|@import", root.find("head/style").text)
    assert all(re.fullmatch(r"[MLHVh\d. ]*", path.get("d")) for path in root.iter("path"))
    return root.find("body")


def words(node):
    return " ".join(node.itertext())


def chart(body, title):
    [found] = (each for each in body.iter("figure") if each.findtext("figcaption").split(" (log")[0] == title)
    return found


def points(figure, style, part="line"):
    path = figure.find(f".//g[@class='{style}']/path[@class='{part}']").get("d")
    return np.array(re.findall(r"([\d.]+) ([\d.]+)", path), float)


def facts(run=RUN):
    return json.loads(Path(run, "report.json").read_text())


def write_log(records, end=""):
    RUN.mkdir(parents=True, exist_ok=True)
    (RUN / "metrics.jsonl").write_text("".join(json.dumps(each) + "\n" for each in records) + end)


def at_step(monkeypatch, wanted, act):
    real = Learner.update

    def update(self, batches, step, rate):
        if step == wanted:
            act()
        return real(self, batches, step, rate)

    monkeypatch.setattr(Learner, "update", update)


@pytest.fixture
def eager(monkeypatch):
    """Every evaluation brings a refresh."""
    monkeypatch.setattr(reporter, "_LEAST_SECONDS_BETWEEN", 0)
    monkeypatch.setattr(reporter, "_MOST_SHARE_OF_TIME", math.inf)


@pytest.mark.parametrize("output", OUTPUTS)
def test_a_run_leaves_a_whole_page_which_two_of_its_files_give_again(cli, trained, tmp_path, output):
    run = trained("text", output)
    body = page(run)
    assert " ".join(each.text for each in body.iter("h2")) == "Scores Predictions Findings Pace Gradients Layers"
    assert "Finished" in words(body.find("header")) and "baseline: " in words(body.find("section[@id='scores']"))
    assert "x.0.conv" in words(body.find("section[@id='gradients']"))
    assert "x.1.relu" in words(body.find("section[@id='layers']"))
    assert len(points(chart(body, "loss"), "dev")) == len(log("dev", run))

    (copy := tmp_path / run.name).mkdir()
    for name in ("metrics.jsonl", "report.json"):
        shutil.copy(run / name, copy)
    assert cli("report", copy) == (0, f"{copy / 'report.html'}\n", "")
    assert (copy / "report.html").read_bytes() == (run / "report.html").read_bytes()


def test_the_pictures_show_what_the_model_predicts(toy, trained):
    def pictured(output):
        model = seqwright.load(run := trained("text", output))
        truths = toy.path("dev", f"{output}-out").read_text().splitlines()
        return facts(run)["pictures"], [each.value for each in model.predict(toy.examples["dev"]["text"])], truths

    [scatter], said, truths = pictured("values")
    assert scatter["lines"][1]["x"] == pytest.approx([float(line.split(",")[1]) for line in truths[1:]])
    assert scatter["lines"][1]["y"] == pytest.approx(np.concatenate(said), rel=1e-5)

    [matrix], said, truths = pictured("classes")
    pairs = list(zip(truths, said, strict=True))
    assert matrix["counts"] == [[pairs.count((row, column)) for column in matrix["columns"]] for row in matrix["rows"]]

    [differences, *attentions], said, truths = pictured("text")
    assert len(attentions) == 3
    for comparison, attention in zip(differences["comparisons"], attentions, strict=False):
        index = toy.examples["dev"]["text"].index(comparison["source"])
        sides = ["".join(side).strip() for side in zip(*comparison["spans"], strict=True)]
        assert sides == [truths[index], said[index]]
        assert attention["rows"] == said[index].split()[:30] and attention["columns"] == comparison["source"].split()
        assert np.sum(attention["shares"], 1) == pytest.approx(1, abs=0.01)


def test_a_forecast_is_drawn_after_its_past(here):
    write_lines(here / "rows.csv", ["level", *range(300)])
    config = {"data": {"train": "rows.csv", "window": 8}, "inputs": {"x": {"type": "series"}}, "run_dir": RUN}
    seqwright.train(config | {"output": {"type": "values", "horizon": 4}, "train": {"steps": 1}}, quiet=True)
    assert len({each["title"] for each in facts()["pictures"]}) == 6
    assert all("worst" in each["note"] for each in facts()["pictures"])
    for past, truth, model in (each["lines"] for each in facts()["pictures"]):
        assert past["x"] + truth["x"] == list(range(-7, 5)) and (np.diff(past["y"] + truth["y"]) == 1).all()
        assert model["x"] == truth["x"] and model["y"] == pytest.approx(truth["y"], abs=0.5)


def test_rare_classes_share_a_cell_and_sets_count_four_outcomes():
    matrix = confusion_matrix({f"c{index}": {f"c{index}": index, "c0": 1} for index in range(1, 25)} | {"c0": {}})
    assert matrix.rows == [*(f"c{index}" for index in range(5, 25)), "(5 more)"]
    assert np.diag(matrix.counts).tolist() == [*range(5, 25), 1 + 2 + 3 + 4 + 4]
    said, there = np.repeat([[1, 1], [0, 1], [1, 0], [0, 0]], [1, 2, 3, 4], 0).T[:, :, None] > 0
    assert outcomes_matrix(said, there, ["a"]).counts == [[1, 2, 3, 4]]


@pytest.mark.parametrize(
    "output",
    [
        {"type": "classes", "column": "label"},
        {"type": "classes", "column": "label", "separator": "|"},
        {"type": "values", "columns": [f"={HOSTILE}"], "per": "step"},
        {"type": "text", "column": "label", "tokenizer": "space", "search": {"min_length": 1, "length_allowance": 2}},
    ],
    ids=["classes", "sets", "values", "text"],
)
def test_users_text_stays_text(cli, here, output):
    name = "<b onclick='y'>&\"`\x1b"
    (folder := here / name).mkdir()
    with (table := folder / f"{name}.csv").open("w", newline="") as file:
        rows = ([f"@{HOSTILE}{row}", f"{HOSTILE} w{row}", row, f"={HOSTILE}{row % 2}"] for row in range(20))
        csv.writer(file).writerows([["id", "words", f"={HOSTILE}", "label"], *rows])
    source = {"type": "text", "column": "words", "tokenizer": "space", "embedding": 8, "layers": []}
    if output["type"] == "values":
        table.write_text(table.read_text().replace(f"""{HOSTILE.replace('"', '""')} w""", "w"))
    config = {"data": {"train": table, "dev": table, "group_by": "id"}, "inputs": {"x": source}, "output": output}
    seqwright.train(config | {"run_dir": folder, "train": {"steps": 1}}, quiet=True)
    body = page(folder)
    assert body.findtext("header/h1") == name.replace("\x1b", "\\x1b")
    assert HOSTILE in words(body.find("section[@id='predictions']"))

    if output["type"] != "text":
        cells = [cell for row in csv.reader(io.StringIO(cli("predict", folder, table)[1])) for cell in row]
        assert f"'@{HOSTILE}0" in cells and not any(cell.startswith(("=", "@")) for cell in cells)


def test_the_checks_findings_are_shown_as_text(tracks):
    Path("train.csv").rename("<b>.csv")
    report = seqwright.check("run.yaml", overrides=(changes := ["data.train=<b>.csv", "output.pooling=max"]))
    train(*changes)
    shown = page().find("section[@id='findings']")
    assert "no-effect" in {finding.code for finding in report.findings}
    assert all(finding.message.replace("`", "") in "".join(shown.itertext()) for finding in report.findings)


def test_refreshing_changes_nothing_in_the_run(tracks, monkeypatch, request):
    settings = ["inputs.track.layers=[{linear: 8}, batch_norm, dropout]", "train.epochs=3", "train.moving_average=0.9"]
    with monkeypatch.context() as patch:
        patch.setattr(reporter.Reporter, "_refresh", lambda *_: None)
        train(*settings, "run_dir=plain")
    request.getfixturevalue("eager")
    midway, state = [], torch.get_rng_state()
    at_step(monkeypatch, 5, lambda: midway.append(page()))
    train(*settings)
    assert_same_run("plain", RUN)
    assert torch.equal(state, torch.get_rng_state())
    assert all(each in words(midway[-1]) for each in ("Not finished", "the model from step 4", "baseline mean"))


def test_refreshes_take_a_small_share_of_a_run(tracks, monkeypatch):
    clock, real = {"now": 0, "refreshing": 0}, reporter.write_page

    def slow(*arguments):
        clock.update(now=clock["now"] + 1, refreshing=clock["refreshing"] + 1)
        return real(*arguments)

    monkeypatch.setattr(reporter, "time", type("Clock", (), {"monotonic": lambda: clock["now"]}))
    monkeypatch.setattr(reporter, "write_page", slow)
    monkeypatch.setattr(reporter.Reporter, "on_log", lambda *_: clock.update(now=clock["now"] + 10))
    train("train.epochs=8")
    assert 0 < clock["refreshing"] - 2 <= 0.02 * clock["now"]  # besides the first and the last


@pytest.mark.parametrize("fault", ["file", "pictures"])
def test_a_failing_report_gives_one_warning_and_the_run_goes_on(tracks, eager, monkeypatch, caplog, fault):
    if fault == "file":
        (RUN / "report.html").mkdir(parents=True)
    else:
        monkeypatch.setattr(reporter, "picture_split", lambda *_: 1 / 0)
    train()
    assert caplog.text.count("warning[report-failed]") == 1 and max(log("dev")) == 8
    assert fault == "file" or "ZeroDivisionError" in words(page())


def test_the_page_tells_how_a_run_ended(tracks, monkeypatch):
    report = seqwright.check("run.yaml")
    with monkeypatch.context() as patch, pytest.raises(seqwright.RefusedError):
        at_step(patch, 5, lambda: patch.setattr(torch.Tensor, "item", lambda _: math.nan))
        train_checked(report, "ask", quiet=True)
    assert "error[non-finite-loss]" in words(page())
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        at_step(patch, 5, lambda: signal.raise_signal(signal.SIGINT))
        train_checked(report, "restart", quiet=True)
    assert "Interrupted" in words(page()) and facts("runs/run.old-1")["state"] == "failed"


def test_a_long_log_makes_a_small_page_that_keeps_its_spike(cli, here):
    write_log({"step": step, "train": {"loss": 9 if step == 16_290 else 1}} for step in range(30_000))
    assert cli("report", RUN)[0] == 0 and (RUN / "report.html").stat().st_size < 30_000
    x, y = points(chart(page(), "loss"), "train").T
    assert (x[y.argmin()] - x[0]) / (x[-1] - x[0]) == pytest.approx(0.543, abs=0.002) and y.min() < y[0] - 100


@pytest.mark.parametrize(
    ("losses", "drawn"),
    [([], 0), ([0], 1), ([None], 0), ([1, math.nan, 2, 3, -math.inf, 1e308, 4], 4), ([0, 1e-300, 1e100], 3)],
)
def test_odd_values_and_a_torn_last_line_still_give_a_page(cli, here, losses, drawn):
    sections = ({"dev": {"loss": loss}, "layers": {HOSTILE: {"update_ratio": loss}}} for loss in losses)
    write_log(({"step": step} | own for step, own in enumerate(sections)), end='{"step": 9, "dev": {"lo')
    status, _, err = cli("report", RUN)
    assert status == 0 and "metrics.jsonl" not in err
    body = page()
    assert not losses or len(points(chart(body, "loss"), "dev", "dots")) == drawn
    assert (f"not finite: {len(losses) - drawn} value" in words(body)) == (drawn < len(losses))


def test_damaged_files_are_warnings_and_no_run_is_an_error(cli, here):
    status, _, err = cli("report", here)
    assert status == 1 and "error[missing-file]" in err and not list(here.iterdir())
    write_log([{"step": 1}, ["no record"], {"step": "2"}])
    (RUN / "report.json").write_text('{"pictures": [')
    status, _, err = cli("report", RUN)
    assert status == 0
    for text in (err, words(page())):
        assert all(each in text for each in ("metrics.jsonl:2", "2 such lines", "warning[unreadable-file]"))


def test_ticks_stand_where_their_labels_say():
    random = np.random.default_rng(0)
    for _ in range(300):
        values = random.choice([0, -5, 1000]) + 10 ** random.uniform(-4, random.uniform(-3, 9), 4)
        axis = Axis.over(values, may_be_logarithmic=random.random() < 0.5, margin=0.05)
        labels = np.array([float(each.replace("k", "e3").replace("M", "e6")) for each in axis.ticks()])
        assert 2 <= len(labels) <= 7 and axis.shares(labels) == pytest.approx(list(axis.ticks().values()), abs=1e-3)


def test_tensorboard_has_each_step_once_after_a_resume(tracks, monkeypatch):
    loader = pytest.importorskip("tensorboard.backend.event_processing.event_file_loader")
    real = RunFolder.save_checkpoint

    def lost_after_the_first_epoch(self, weights, tensors, at):
        if at.step > 4:
            raise KeyboardInterrupt
        real(self, weights, tensors, at)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(RunFolder, "save_checkpoint", lost_after_the_first_epoch)
        train("train.tensorboard=true", "train.epochs=3")
    assert list(log("dev")) == [4, 8]
    train("train.tensorboard=true", "train.epochs=3")
    events = [each for file in RUN.glob("tensorboard/*") for each in loader.LegacyEventFileLoader(str(file)).Load()]
    scalars = [(value.tag, event.step, value.simple_value) for event in events for value in event.summary.value]
    wanted = [("dev/loss", step, pytest.approx(scores["loss"])) for step, scores in log("dev").items()]
    assert [each for each in scalars if each[0] == "dev/loss"] == wanted and len(wanted) == 3
    assert [step for tag, step, _ in scalars if tag == "update_ratio/track.0.conv"] == [4, 8, 12]
