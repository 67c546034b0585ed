"""The command line has the streams, exit statuses and files that the manual promises."""

import csv
import io
import json
import subprocess
import sys
from pathlib import Path

import pytest

from tests.toys import TRACKS_CONFIG, write_lines, write_tracks

FORMATS = Path(__file__).parent / "formats" / "version-2"


@pytest.fixture
def tracks(here):
    write_tracks(here / "train.csv")
    return write_lines(Path("run.yaml"), TRACKS_CONFIG.splitlines())


def snapshot():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


def test_help_imports_nothing_heavy():
    code = "import sys; from seqwright.cli import main; main(['--help']); print(*sys.modules, file=sys.stderr)"
    result = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True)
    assert all(command in result.stdout for command in ("demo", "check", "train", "evaluate", "predict"))
    assert not {"torch", "numpy", "pydantic", "pyarrow"} & set(result.stderr.split())


@pytest.mark.parametrize(
    "arguments",
    [
        "trian run.yaml",
        "check",
        "check run.yaml --jsn",
        "check run.yaml --allow nothing",
        "train run.yaml --resume --restart",
    ],
)
def test_a_wrong_call_exits_with_2(cli, tracks, arguments):
    status, out, err = cli(*arguments.split())
    assert (status, out) == (2, "") and err


def test_a_finding_shows_the_line_and_marks_the_span(cli, tracks):
    tracks.write_text(TRACKS_CONFIG.replace("kernel", "kernal"))
    assert cli("check", tracks) == (
        1,
        "refused: 1 error\n",
        "error[unknown-key]: unknown key `kernal`\n"
        "  --> run.yaml:9\n"
        "9 |       - conv: {channels: 8, kernal: 3, padding: causal}  # small\n"
        "  |                             ^^^^^^\n"
        "help: did you mean `kernel`? (`seqwright check --fix` does it)\n\n"
        "for more on this error, run `seqwright explain unknown-key`\n",
    )


def test_check_prints_the_layers_as_a_table_and_as_json(cli, tracks):
    status, out, _ = cli("check", tracks, "--json", "--set", "inputs.track.layers.0.conv.dilation=2")
    report = json.loads(out)
    assert (status, report["ok"], report["parameters"], report["findings"]) == (0, True, 2 * 8 * 3 + 8 + 9, [])
    conv = {"name": "track.0.conv", "shape": ["batch", "time", 8], "parameters": 56, "stride": 1, "receptive_field": 5}
    assert report["layers"][1] == conv | {"lengths": [3, 8], "shortest_input": 1}
    assert "track.0.conv (batch, time, 8) 3 to 8 56 1 3 1" in " ".join(cli("check", tracks)[1].split())


def test_a_fault_in_an_override_points_at_the_argument(cli, tracks):
    status, out, _ = cli("check", tracks, "--json", "--set", "train.epoch=3", "--set", "data.dev=gone.csv")
    findings = json.loads(out)["findings"]
    assert status == 1 and findings[0].keys() == {"severity", "code", "file", "line", "message", "help"}
    assert {(each["code"], each["file"], each["line"]) for each in findings} == {
        ("unknown-key", "--set train.epoch=3", None),
        ("missing-file", "--set data.dev=gone.csv", None),
    }


@pytest.mark.parametrize(("mark", "newline"), [("", "\n"), ("\ufeff", "\r\n")])
def test_fix_repairs_stage_after_stage_and_keeps_the_rest(cli, tracks, mark, newline):
    sound = (mark + TRACKS_CONFIG.replace("[a, b]", "[speed, b]")).replace("\n", newline).encode()
    Path("train.csv").write_text(Path("train.csv").read_text().replace("id,a,", "id,speed,"))
    faulty = sound
    for right, wrong in (
        ("data", "dtaa"),
        ("kernel", "kernal"),
        ("causal", "casual"),
        ("relu", "rleu"),
        ("speed", "sped"),
    ):
        faulty = faulty.replace(right.encode(), wrong.encode())
    tracks.write_bytes(faulty)
    status, _, err = cli("check", tracks, "--fix")
    assert (status, tracks.read_bytes()) == (0, sound)
    assert "-      - rleu\n" in err and "+      - relu\n" in err
    assert [path.read_bytes() for path in Path().glob("run.yaml.*")] == [faulty]


def test_a_refused_run_touches_nothing(cli, tracks):
    assert cli("train", tracks)[:2] == (0, "runs/run/model.safetensors\n")
    Path("train.csv").write_text(Path("train.csv").read_text() + "t0,high,1,2,even\n")
    before = snapshot()
    status, out, err = cli("train", tracks, "--restart")
    assert (status, out) == (1, "") and "error[not-a-number]" in err
    assert snapshot() == before


def test_values_come_as_csv_in_input_order_without_targets(cli, tracks):
    cli("train", tracks)
    write_lines(Path("new.csv"), ["B,id,a", "1,=late,2", "2,early,3", "3,=late,4"])
    assert cli("predict", "runs/run", "new.csv", "--output", "out.csv")[:2] == (0, "")
    header, *rows = csv.reader(Path("out.csv").read_text().splitlines())
    assert header == ["id", "step", "y"]
    assert [row[:2] for row in rows] == [["'=late", "0"], ["'=late", "1"], ["early", "0"]]
    records = [json.loads(line) for line in cli("predict", "runs/run", "new.csv", "--json")[1].splitlines()]
    assert [each["id"] for each in records] == ["=late", "early"]
    assert [value for each in records for [value] in each["value"]] == [float(row[2]) for row in rows]
    assert cli("predict", "runs/run", "new.csv", "--output", "new.csv")[0] == 2
    assert cli("predict", "runs/run", "new.csv", "--n-best", "2")[0] == 2


def test_classes_come_with_their_probabilities(cli, trained, toy):
    status, out, _ = cli("predict", trained("audio", "classes"), *toy.examples["test"]["audio"][:3], "--probabilities")
    rows = list(csv.DictReader(io.StringIO(out)))
    assert status == 0 and [row["id"] for row in rows] == ["test0.wav", "test1.wav", "test2.wav"]
    for row in rows:
        probabilities = {name[2:-1]: float(value) for name, value in row.items() if name.startswith("p(")}
        assert sum(probabilities.values()) == pytest.approx(1, abs=1e-5)
        assert row["class"] == max(probabilities, key=probabilities.get)


def test_text_comes_a_line_an_example_even_for_empty_lines(cli, trained, here):
    write_lines(here / "new.txt", ["a b", "", "c d"])
    status, out, err = cli("predict", trained("text", "text"), "new.txt")
    assert (status, out) == (0, "two one\n\nfour three\n") and "new.txt:2" in err
    ranked = cli("predict", trained("text", "text"), "x=new.txt", "--n-best", "3")[1].splitlines()
    assert len(ranked) == 9 and ranked[::3] == out.splitlines()


def test_the_search_can_be_set_after_training_but_the_network_cannot(cli, trained, here):
    run, new = trained("text", "text"), write_lines(here / "new.txt", ["a b c d"])
    limit = ["--set", "output.search.length_allowance=2", "--set", "output.search.length_ratio=0"]
    assert cli("predict", run, new, *limit)[:2] == (0, "four three\n")
    for setting in ("output.decoder.depth=2", "output.search.baem=2"):
        status, _, err = cli("evaluate", run, "--set", setting)
        assert status == 1 and f"--> --set {setting}" in err


def test_output_goes_through_a_link_and_never_replaces_a_folder(cli, trained, here):
    new = write_lines(here / "new.txt", ["a b"])
    Path("link").symlink_to("target")
    assert cli("predict", trained("text", "text"), new, "--output", "link")[0] == 0
    assert Path("target").read_text() == "two one\n"
    assert "error[unwritable-path]" in cli("predict", trained("text", "text"), new, "--output", ".")[2]


def test_an_empty_recording_is_not_taken_for_an_empty_list(cli, trained, here):
    Path("empty.wav").touch()
    assert "error[unreadable-audio]" in cli("predict", trained("audio", "classes"), "empty.wav")[2]


def test_an_interrupt_is_a_message(cli, tracks, monkeypatch):
    def interrupt(*arguments):
        raise KeyboardInterrupt

    monkeypatch.setattr("seqwright.training.learner.Learner.update", interrupt)
    status, _, err = cli("train", tracks)
    assert status == 1 and err.startswith("interrupted")


def test_evaluate_takes_a_file_for_each_field_or_the_test_data(cli, trained, toy):
    run = trained("text", "text")
    named = [f"{name}={path}" for name, path in toy.files("test", "text", "text").items()]
    status, out, _ = cli("evaluate", run / "model.safetensors", *named, "--json")
    result = json.loads(out)
    assert status == 0 and result == json.loads(cli("evaluate", run, "--json")[1])
    assert result.keys() == {"examples", "metrics", "baselines", "interval", "signatures"}
    assert result["metrics"].keys() >= {"bleu", "chrf", "ter", "wer", "perplexity"}
    assert result["baselines"].keys() == {"copy", "empty"}
    assert "empty" in cli("evaluate", run)[1]
    assert cli("evaluate", run, named[0])[0] == 2


@pytest.mark.parametrize("kind", ["series", "speech", "translation"])
def test_the_demo_beats_its_baselines_and_leaves_a_template(cli, here, kind):
    status, out, err = cli("demo", kind, "here")
    assert status == 0 and "warning[" not in err and "model" in out
    result = json.loads(cli("evaluate", f"here/runs/{kind}", "--json")[1])
    metric = "rmse" if kind == "series" else "wer"
    assert result["metrics"][metric] < 0.5 * min(scores[metric] for scores in result["baselines"].values())

    config = Path("here", f"{kind}.yaml")
    config.write_text(config.read_text() + "# mine\n")
    assert cli("demo", kind, "here")[0] == 1 and config.read_text().endswith("# mine\n")


@pytest.mark.parametrize("command", ["init", "inspect"])
def test_a_path_that_the_system_refuses_is_a_finding(cli, here, command):
    status, _, err = cli(command, "a whole sentence in place of a file " * 10)
    assert status == 1 and "error[" in err


def test_running_out_of_memory_is_a_finding(cli, monkeypatch):
    monkeypatch.setattr("seqwright.cli.overview", lambda: [bytes(2**62)])
    status, _, err = cli("explain")
    assert status == 1 and "error[out-of-memory]: memory has run out\n" in err


@pytest.mark.skipif(sys.platform != "linux", reason="other systems allow no such names")
@pytest.mark.parametrize(
    "arguments",
    [
        ("init", "sounds"),
        ("init", "caf\udce9.csv"),
        ("predict", FORMATS / "transcript", "sounds"),
        ("predict", FORMATS / "transcript", "sounds/caf\udce9.wav"),
        ("predict", FORMATS / "text", "texts"),
        ("check", FORMATS / "values-blend" / "run.yaml", "--set", 'run_dir="caf\\udce9"'),
    ],
)
def test_a_name_that_is_not_utf8_is_a_finding(cli, here, arguments):
    write_tracks(Path("caf\udce9.csv"))
    for folder in ("sounds", "texts"):
        Path(folder).mkdir()
        Path(folder, "caf\udce9.txt").write_text("one two")
    Path("sounds", "caf\udce9.wav").write_bytes((FORMATS / "transcript" / "hi.wav").read_bytes())
    status, _, err = cli(*arguments)
    assert status == 1 and "error[not-utf8]" in err
