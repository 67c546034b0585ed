"""The parser reads what gflags accepts, and gives a finding for all that gflags passes over."""

from pathlib import Path

import pytest

from seqwright.checks.fixes import Fixer
from seqwright.compat.detection import native_source
from seqwright.compat.wav2letter.gflags_parser import format_line, parse_arguments
from seqwright.compat.wav2letter.paths import format_flags
from seqwright.findings import Findings
from tests.compat.wav2letter.setups import BASE, FIRST, brief, flags_of, load, values, without


def read(text, *arguments):
    findings = Findings()
    flags = flags_of(text, arguments, findings)
    return {name: given.value for name, given in flags.given.items()}, brief(findings)


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("-lr=.5", {"lr": 0.5}),
        ("  \t--lr=1e-3  ", {"lr": 0.001}),
        ("--sqnorm", {"sqnorm": True}),
        ("--nosqnorm", {"sqnorm": False}),
        ("--noresample", {"noresample": True}),
        ("--sqnorm=No", {"sqnorm": False}),
        ("--lr-decay=0x10", {"lr_decay": 16}),
        ("--seed=010", {"seed": 10}),
        ("--unkscore=-inf", {"unkscore": float("-inf")}),
        ('--wordseparator=""', {"wordseparator": ""}),
        ("--wordseparator=", {"wordseparator": ""}),
        ("--surround='", {"surround": "'"}),
        ("--surround=#", {"surround": "#"}),
        ("--am=my runs/001_model_lists#dev=1.bin", {"am": "my runs/001_model_lists#dev=1.bin"}),
        ("  # --lr=3\n\n", {}),
    ],
)
def test_a_correct_line_gives_its_value_and_no_finding(line, expected):
    assert read(line) == (expected, [])


@pytest.mark.parametrize("text", ["plain", "", "a #b", " padded ", '"quoted"', "a=b"])
def test_a_formatted_line_reads_back(text):
    assert read(format_line("am", text)) == ({"am": text}, [])


def test_the_command_line_also_takes_a_value_after_a_space():
    arguments = ["--lr", "0.5", "-silscore", "-1.5", "--unkscore", "-inf", "--sqnorm", "word", "--noshow", "--lm", ""]
    expected = {"lr": 0.5, "silscore": -1.5, "unkscore": float("-inf"), "sqnorm": True, "show": False, "lm": ""}
    assert read("", *arguments) == (expected, [])
    assert parse_arguments(arguments)[1] == ["word"]


def test_the_command_line_wins_over_the_file_and_a_file_over_the_one_it_names():
    Path("base.cfg").write_text("--lr=1\n--seed=1\n--warmup=1\n")
    Path("late.cfg").write_text("--batchsize=3\n")
    flags, findings = read("--lr=2\n--seed=2\n--batchsize=2\n--flagsfile=base.cfg\n--flagfile=late.cfg", "--lr=3")
    assert (flags, findings) == ({"lr": 3, "seed": 2, "warmup": 1, "batchsize": 3}, [])


def test_a_file_that_names_itself_is_read_once():
    assert read("--lr=2\n--flagsfile=./run.cfg") == ({"lr": 2}, [("warning", "repeated-key", 2)])


@pytest.mark.parametrize(
    ("line", "severity", "code", "repaired"),
    [
        ("--batchsiz=4", "warning", "unknown-key", "--batchsize=4"),
        ("--LR=0.5", "warning", "unknown-key", "--lr=0.5"),
        ("lr=0.5", "warning", "malformed-line", "--lr=0.5"),
        ("\u2013lr=0.5", "warning", "malformed-line", "--lr=0.5"),
        ("--lr 0.5", "warning", "malformed-line", "--lr=0.5"),
        ("--lr = 0.5", "warning", "malformed-line", "--lr=0.5"),
        ("--lr=0.5  # tuned", "warning", "malformed-line", "--lr=0.5\n# tuned"),
        ("--usewordpiece # pieces", "warning", "malformed-line", "--usewordpiece\n# pieces"),
        ("--netoptim=Adam", "error", "invalid-value", "--netoptim=adam"),
        ("--onorm=targt", "error", "invalid-value", "--onorm=target"),
    ],
)
def test_a_sure_typo_is_repaired(line, severity, code, repaired):
    _, findings = load(f"{BASE}{line}\n")
    assert brief(findings) == [(severity, code, FIRST)]
    Fixer().apply(findings)
    assert Path("run.cfg").read_text() == f"{BASE}{repaired}\n"
    assert load(f"{BASE}{repaired}\n")[1] == []


@pytest.mark.parametrize("line", ["lr=0.5", "--lr 0.5", "--lr=0.5 # tuned", "Train\n--lr=0.5"])
def test_a_slip_does_not_lose_the_value(line):
    assert values(BASE + line)["train"]["learning_rate"] == 0.5


@pytest.mark.parametrize(
    ("line", "severity", "code", "words"),
    [
        ("--learning_rate=0.1", "warning", "unknown-key", "unknown flag `learning_rate`"),
        ("--batchsiz=many", "warning", "unknown-key", "did you mean `batchsize`"),
        ("--itre=9", "warning", "unknown-key", "did you mean `iter`"),  # which is set already
        ("--lr", "warning", "malformed-line", "`lr` has no value"),
        ("copied from the tutorial", "warning", "malformed-line", "no flag"),
        ("--iter=6000", "warning", "repeated-key", "already set on line 6"),
        ("--batchsize=4.5", "error", "invalid-value", "a whole number"),
        ("--batchsize=" + "9" * 5000, "error", "invalid-value", "a whole number"),
        ("--lr=0,1", "error", "invalid-value", "a number"),
        ("--lr=nan", "error", "invalid-value", "a number"),
        ("--lr=", "error", "invalid-value", "cannot be empty"),
        ("--sqnorm=maybe", "error", "invalid-value", "`true` or `false`"),
        ("--lexicon=[MODEL_DST]/am/lexicon.txt", "error", "invalid-value", "placeholder `[MODEL_DST]`"),
        ("--datadir=[...]", "error", "invalid-value", "placeholder `[...]`"),  # once, though two lists lie under it
        ("--flagsfile=gone.cfg", "error", "missing-file", "`gone.cfg` does not exist"),
    ],
    ids=lambda value: value[:30],
)
def test_a_fault_with_no_sure_repair_gives_one_finding(line, severity, code, words):
    _, findings = load(BASE + line)
    assert brief(findings) == [(severity, code, FIRST)]
    assert words in f"{findings[0].message} {findings[0].help}" and findings[0].fix is None


def test_a_renamed_flag_counts_as_the_new_one_unless_that_is_set():
    document, [finding] = load("--beamsize=9\n--silweight=-0.5", decode=True)
    assert document.values["output"]["search"]["silence_score"] == -0.5
    assert (finding.severity, finding.line, finding.fix.text) == ("warning", 2, "silscore")
    assert "wav2letter has ignored" in finding.message
    assert read("--silscore=1\n--silweight=2") == ({"silscore": 1}, [("warning", "unknown-key", 2)])


def test_a_placeholder_that_is_overridden_or_is_a_real_folder_is_no_fault():
    Path("[OLD]").mkdir()
    assert load(f"{BASE}--datadir=[...]\n--lexicon=[OLD]/lexicon.txt", "--datadir=lists")[1] == []


def test_marks_line_ends_and_spaces_in_paths_change_nothing(here):
    text = without(BASE, "train") + "--datadir=my data\n--train=a b.lst\n--usewordpiece\n"
    plain = values(text)
    assert plain["data"]["train"] == str(here / "my data" / "a b.lst")
    for variant in (
        "\ufeff" + text,
        text.replace("\n", "\r\n"),
        text.replace("\n", "\r"),
        text.replace("\n", " \t\n\n"),
    ):
        assert load(variant)[1] == [] and values(variant) == plain


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (BASE, True),
        ("\ufeff# one\n# two\n-lr=1\noops\n", True),
        ("---\ndata:\n- a\n- b\n", False),
        ("V -1 1", False),
        ("", False),
    ],
)
def test_a_flags_file_is_known_by_its_content(text, expected):
    Path("settings.yaml").write_text(text)
    assert callable(native_source(Path("settings.yaml"))) == expected


def test_saved_flags_keep_the_name_of_a_base_model():
    assert "\n--lm=hf:org/name\n" in format_flags(flags_of("--lm=hf:org/name", (), Findings()))
