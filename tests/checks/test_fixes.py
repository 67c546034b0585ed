"""`--fix` changes what it shows and nothing else, and loses nothing whatever happens."""

import gzip
import json
import os
from pathlib import Path
from unittest import mock

import pytest

from seqwright.checks.fixes import Fixer
from seqwright.findings import Code, Edit, Finding, Location, certain_match
from tests.findings.actions import install
from tests.findings.edits import swap
from tests.findings.setups import flags, tracks

pytestmark = pytest.mark.usefixtures("here")


def edit(line, span, text, file="file"):
    at = Location(file, line, span)
    return Finding("error", Code.INVALID_VALUE, "", at, fix=Edit(at, text))


def files():
    return {str(path): path.read_bytes() for path in Path().rglob("*") if path.is_file()}


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("a\nb # é \n", "a\nx\ny # é \n"),
        ("\ufeffa\r\nb", "\ufeffa\r\nx\r\ny"),
        ("a\n\ufeffb\n", "a\n\ufeffx\ny\n"),
        ("a\rb\r", "a\rx\ry\r"),
        ("a\r\nb\nc\r\n", "a\r\nx\ny\nc\r\n"),
        ("a\f\u2028\nb\n\n", "a\f\u2028\nx\ny\n\n"),
    ],
)
def test_the_rest_keeps_its_bytes_and_a_new_line_ends_like_its_neighbour(before, after):
    Path("file").write_bytes(before.encode())
    diff = Fixer().apply([edit(2, (0, 1), "x\ny")])
    assert files() == {"file": after.encode(), "file.orig": before.encode()}
    assert "\n-b" in diff and "\n+x\n+y" in diff and not {"\r", "\f"} & set(diff)


def test_a_link_stays_one_and_both_names_share_an_edit():
    Path("real").mkdir()
    Path("real/file").write_text("ab\n")
    Path("link").symlink_to("real/file")
    diff = Fixer().apply([edit(1, (0, 0), "x", name) for name in ("link", "real/file")])
    assert Path("link").is_symlink() and diff.endswith("the original is kept as `real/file.orig`\n")
    assert files() == {"link": b"xab\n", "real/file": b"xab\n", "real/file.orig": b"ab\n"}


@pytest.mark.parametrize("mode", [0o600, 0o775])
def test_the_file_and_its_original_keep_the_mode_and_the_owner(mode):
    Path("file").write_text("a")
    Path("file").chmod(mode)
    if os.geteuid() == 0:
        os.chown("file", 1234, 1234)
    before = Path("file").stat()
    Fixer().apply([edit(1, (0, 1), "b")])
    for after in (Path("file").stat(), Path("file.orig").stat()):
        assert (after.st_mode, after.st_uid, after.st_gid) == (before.st_mode, before.st_uid, before.st_gid)


def test_no_earlier_original_is_overwritten():
    Path("file").write_text("a")
    Path("file.orig").symlink_to("elsewhere")
    Fixer().apply([edit(1, (0, 1), "b")])
    fixer = Fixer()
    for text in "cd":
        fixer.apply([edit(1, (0, 1), text)])
    assert files() == {"file": b"d", "file.orig1": b"a", "file.orig2": b"b"}


@pytest.mark.parametrize("edits", [[edit(1, (0, 1), "a")], [edit(1, (0, 1), "b"), edit(1, (0, 1), "c")]])
def test_edits_that_change_nothing_or_disagree_leave_no_trace(edits):
    Path("file").write_text("a")
    assert Fixer().apply(edits) == "" and files() == {"file": b"a"}


@pytest.fixture
def _not_root(monkeypatch):
    monkeypatch.setattr(os, "access", lambda path, wanted: Path(path).stat().st_mode >> 6 & wanted == wanted)


@pytest.mark.usefixtures("_not_root")
@pytest.mark.parametrize(
    ("content", "mode", "reason"),
    [
        (b"a\nb\n", 0o444, "read-only"),
        (gzip.compress(b"a\nb\n", mtime=0), 0o644, "compressed"),
        (b"a\rb\nc\n", 0o644, "carriage return"),
        (b"a", 0o644, "has changed"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_file_that_must_stay_gets_one_warning_and_the_others_are_mended(caplog, content, mode, reason):
    Path("file").write_bytes(content)
    Path("file").chmod(mode)
    Path("other").write_text("a")
    fixer = Fixer()
    for _ in range(2):
        fixer.apply([edit(2, (0, 1), "x"), edit(1, (0, 1), "x", "other")])
    assert files() == {"file": content, "other": b"x", "other.orig": b"a"}
    [warning] = caplog.messages
    assert warning.startswith("warning[unwritable-path]") and reason in warning


@pytest.mark.parametrize("writes", [0, 1])
def test_an_interrupted_write_leaves_whole_files(monkeypatch, writes):
    Path("file").write_text("a")
    monkeypatch.setattr(os, "fsync", mock.Mock(side_effect=[None] * writes + [KeyboardInterrupt]))
    with pytest.raises(KeyboardInterrupt):
        Fixer().apply([edit(1, (0, 1), "b")])
    assert files() == dict.fromkeys(["file", "file.orig"][: 1 + writes], b"a")


@pytest.mark.parametrize(
    ("typed", "known", "is_certain"),
    [
        ("epocs", "epochs", True),
        ("rleu", "relu", True),
        ("GELU", "gelu", True),
        ("kearning_rate", "learning_rate", True),
        ("lag2", "lag1", False),
        ("relu6", "relu", False),
        ("mape", "mae", False),
        ("blstm", "lstm", False),
        ("wind", "kind", False),
    ],
)
def test_a_slip_is_certain_but_another_name_is_not(typed, known, is_certain):
    assert certain_match(typed, [known]) == (known if is_certain else None)


def test_a_second_run_changes_nothing(cli):
    install(tracks)
    swap("kernel: 3, padding: causal", "kernal: 3, padding: casual")()
    assert cli("check", "run.yaml", "--fix")[0] == 0
    before = files()
    status, _, said = cli("check", "run.yaml", "--fix")
    assert (status, said, files()) == (0, "", before)


@pytest.mark.usefixtures("_not_root")
def test_a_read_only_config_still_gets_its_report(cli):
    install(tracks)
    swap("kernel", "kernal")()
    Path("run.yaml").chmod(0o444)
    status, out, said = cli("check", "run.yaml", "--fix", "--json")
    assert status == 1 and json.loads(out)["findings"][0]["code"] == "unknown-key" and "read-only" in said


@pytest.mark.parametrize(
    "override",
    [
        "output.per=steps",
        "train.epocs=1",
        "inputs.track.layers.1=rleu",
        "inputs.track.layers.1={lstm: {size: 2, gate_activation: softplus}}",
    ],
)
def test_a_fault_in_an_override_changes_no_file(cli, override):
    install(tracks)
    before = files()
    said = cli("check", "run.yaml", "--fix", "--set", override)[2]
    assert f"--> --set {override}" in said and "does it" not in said and files() == before


def test_an_overruled_finding_is_left_alone(cli):
    install(flags)
    swap("--mfsc", "--mfsc\n--batchsze=4", "run.cfg")()
    before = files()
    said = cli("check", "run.cfg", "--fix", "--allow", "unknown-key")[2]
    assert "note[unknown-key]" in said and "does it" not in said and files() == before


def test_each_of_several_merged_files_gets_its_own_edits(cli):
    Path("1.yml").write_text("train:\n  batch_sise: 8  # first\n  max_step: 5\n")
    Path("2.yml").write_text("params: {learning_rat: 0.1}\ntrain: {max_step: 9}\n")
    Path("3.yml").write_text("train: {max_step: 7}\n")
    before = files()
    cli("check", "1.yml", "2.yml", "3.yml", "--model-type", "TransformerTiny", "--fix")
    assert files() == {
        "1.yml": before["1.yml"].replace(b"sise", b"size"),
        "1.yml.orig": before["1.yml"],
        "2.yml": before["2.yml"].replace(b"rat", b"rate"),
        "2.yml.orig": before["2.yml"],
        "3.yml": before["3.yml"],
    }


def test_a_flags_file_that_another_names_gets_its_own_edits(cli):
    Path("run.cfg").write_text("--flagsfile=base.cfg\n--iter=5000\n")
    Path("base.cfg").write_text("--batchsze=4\n")
    cli("check", "run.cfg", "--fix")
    assert Path("base.cfg").read_text() == "--batchsize=4\n" and not Path("run.cfg.orig").exists()


@pytest.mark.parametrize(
    "override", ["data.train=other.csv", "output={type: classes, column: label}", "inputs.track.type=text"]
)
def test_an_override_brings_no_edit_that_the_file_alone_would_not_get(cli, here, override):
    install(tracks)
    for file in ("run.yaml", "train.csv"):
        swap("a, b" if file == "run.yaml" else "a,b", "speed, b" if file == "run.yaml" else "speed,b", file)()
    Path("other.csv").write_text(Path("train.csv").read_text().replace("speed", "speeds"))
    before = Path("run.yaml").read_text()
    swap("epochs", "epocs")()
    err = cli("check", "run.yaml", "--fix", "--set", override)[2]
    assert Path("run.yaml").read_text() == before and "--fix` does it" not in err


def test_a_column_that_the_file_itself_misspells_is_mended_beside_an_override(cli, here):
    install(tracks)
    swap("columns: [y]", "columns: [speed]")()
    swap(",y,", ",speeds,", "train.csv")()
    assert cli("check", "run.yaml", "--fix", "--set", "train.batch_size=4")[0] == 0
    assert "[speeds]" in Path("run.yaml").read_text()
