"""wav2letter's commands work from end to end."""

import json
import os
import re
import shutil
import socket
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import soundfile
import torch
from filelock import FileLock

import seqwright
from seqwright.cli import main
from tests import toys
from tests.decoding.kenlm.make import FOLDER as KENLM

ARCH = "V -1 1 NFEAT 0\nC NFEAT 32 5 3 -1\nR\nC 32 32 3 1 -1\nR\nRO 2 0 3 1\nL 32 NLABEL\n"
# The toy's tones stand for phones, so that greedy decoding has to go through the lexicon, too.
LEXICON = "".join(f"{word} {symbol}\n" for word, symbol in zip(toys.WORDS, toys.SYMBOLS, strict=True))
UNIGRAMS = {"<unk>": -9, "<s>": -99, "</s>": -1, "one": -1, "two": -1, "three": -1, "four": -50}
TRAIN = """\
--datadir=lists
--train=train.lst
--valid=dev:dev.lst
--arch=net.arch
--lexicon=lexicon.txt
--wordseparator=
--rundir=out
--runname=first
--samplerate=8000
--mfsc
--filterbanks=12
--criterion=ctc
--netoptim=adam
--lr=0.01
--batchsize=8
--reportiters=50
--schedule_unit=updates
--iter=100
"""


def write_files(folder, toy):
    (folder / "lists").mkdir()
    for split in ("train", "dev", "test"):
        transcripts = toy.path(split, "transcript-out").read_text().splitlines()
        pairs = zip(toy.examples[split]["audio"], transcripts, strict=True)
        (folder / "lists" / f"{split}.lst").write_text("".join(f"{p.stem} {p} 0 {text}\n" for p, text in pairs))
    grams = "".join(f"{score}\t{word}\n" for word, score in UNIGRAMS.items())
    files = {"net.arch": ARCH, "tokens.txt": "\n".join(toys.SYMBOLS), "lexicon.txt": LEXICON, "train.cfg": TRAIN}
    files["lm.arpa"] = f"\\data\\\nngram 1={len(UNIGRAMS)}\n\n\\1-grams:\n{grams}\n\\end\\\n"
    for name, content in files.items():
        (folder / name).write_text(content)


@pytest.fixture(scope="module")
def recipe(toy, tmp_path_factory):
    """Give a folder with a finished run in `out/first`."""
    folder = tmp_path_factory.mktemp("my recipe")
    write_files(folder, toy)
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        assert main(["wav2letter", "train", "--flagsfile", "train.cfg", "--set", "train.seed=3"]) == 0
    return folder


@pytest.fixture
def run(recipe, here):
    """Give a copy of that run, seen from another working directory."""
    return Path(shutil.copytree(recipe / "out" / "first", "run"))


def config_of(run):
    return seqwright.load(run / "checkpoint.safetensors").spec.config


def dev_scores(run):
    records = map(json.loads, (run / "metrics.jsonl").read_text().splitlines())
    return {record["step"]: record["dev"] for record in records if "dev" in record}


def wer(out):
    return float(re.search(r"-- WER: ([\d.]+)%, [LT]ER: [\d.]+%\]\n$", out)[1])


def test_continue_goes_on_from_any_folder_with_the_saved_flags(cli, run):
    status, out, _ = cli("wav2letter", "continue", run, "--iter=104", "--lr=0.002")
    assert (status, out) == (0, "run/model.safetensors\n") and list(dev_scores(run)) == [50, 100, 104]
    assert cli("wav2letter", "continue", run, "--set=train.epochs=6", "--iter=999")[0] == 0
    assert cli("wav2letter", "continue", run, "--iter=122")[0] == 0  # and not the saved 6 epochs, of 20 steps each
    train = config_of(run)["train"]
    assert (max(dev_scores(run)), train["learning_rate"], train["seed"], train["batch_size"]) == (122, 0.002, 3, 8)


def test_a_refused_change_leaves_the_saved_flags_alone(cli, run):
    saved = (run / "saved-flags.cfg").read_text()
    Path("copy.cfg").write_text(saved)
    status, _, err = cli("wav2letter", "train", "--flagsfile=copy.cfg", "--rundir=.", "--runname=run", "--lr=0.02")
    assert status == 1 and "error[run-exists]" in err and "--> --lr=0.02" in err
    assert (run / "saved-flags.cfg").read_text() == saved


def test_a_call_beside_a_running_one_leaves_the_saved_flags_alone(cli, run):
    saved = (run / "saved-flags.cfg").read_text()
    with FileLock(run / ".lock"):
        status, _, err = cli("wav2letter", "continue", run, "--lr=0.02")
    assert status == 1 and "error[run-locked]" in err
    assert (run / "saved-flags.cfg").read_text() == saved


def test_fork_starts_from_the_weights_in_a_folder_of_its_own(cli, recipe, run):
    status, _, err = cli("wav2letter", "fork", recipe / "out" / "first" / "001_model_last.bin")
    assert status == 1 and "cannot share the folder" in err
    assert cli("wav2letter", "fork", run, "--rundir=.", "--runname=fork", "--iter=1", "--lr=1e-5")[0] == 0
    assert dev_scores(Path("fork"))[1]["wer"] < 10
    assert cli("wav2letter", "continue", "fork", "--iter=2")[0] == 0 and list(dev_scores(Path("fork"))) == [1, 2]


def test_test_prints_the_rates_and_writes_sclites_files(cli, recipe, run):
    arguments = ["--am=run/001_model_dev.bin", "--test=./test.lst", "--maxload=3", "--show", "--sclite=sc"]
    status, out, _ = cli("wav2letter", "test", *arguments)
    assert status == 0 and wer(out) < 20 and "[Test ./test.lst (3 samples)" in out and "LER" in out
    listed = [line.split(" 0 ") for line in (recipe / "lists" / "test.lst").read_text().splitlines()[:3]]
    expected = [f"{text} ({start.split()[0]})" for start, text in listed]
    assert Path("sc/.#test.lst.viterbi.ref").read_text().splitlines() == expected
    assert Path("sc/.#test.lst.hyp").read_text().endswith(" (test2)\n")
    assert out.startswith(f"|T|: {' '.join(listed[0][1].replace(' ', '|'))}\n|P|: ")


def test_decode_weighs_the_language_model(cli, recipe, run):
    flags = [
        "wav2letter",
        "decode",
        "--am=run",
        "--test=test.lst,train.lst,dev.lst",
        "--beamsize=20",
        "--show",
        "--showletters",
    ]
    status, plain, _ = cli(*flags)
    assert status == 0 and wer(plain) < 10 and "(208 samples)" in plain and re.search(r"\|P\|:.*four", plain)
    status, out, _ = cli(*flags, f"--lm={recipe}/lm.arpa", "--lmweight=2", "--sclite=sc")
    assert status == 0 and "|p|: " in out and not re.search(r"\|P\|:.*four", out)
    assert Path("sc/test.lst,train.lst,dev.lst.log").read_text() == out


def test_the_beam_is_dumped_best_first(cli, run):
    flags = ["--am=run", "--test=test.lst", "--maxload=1", "--beamsize=8", "--isbeamdump", "--sclite=."]
    assert cli("wav2letter", "decode", *flags)[0] == 0
    rows = [line.split(" | ") for line in Path("test.lst.hyp").read_text().splitlines()]
    scores = [float(row[1]) for row in rows]
    assert len(rows) > 1 and {(row[0], len(row)) for row in rows} == {("test0", 6)}
    assert scores == sorted(scores, reverse=True)


@pytest.mark.parametrize(
    ("flag", "code", "words"),
    [
        ("--am=flashlight.bin", "not-supported", "flashlight wrote"),
        ("--am=gone/001_model_last.bin", "missing-file", "no model"),
        ("--am=", "missing-key", "`am`"),
        ("--test=tset.lst", "missing-file", "`test.lst`"),
        ("--lm=kenlm.bin", "unreadable-file", "KenLM"),
        ("--lexicon=", "missing-key", "`lexicon`"),
        ("--beamsize=0", "invalid-value", "--> --beamsize=0"),
        ("--isbeamdump", "missing-key", "`sclite`"),
        ("--sclite=kenlm.bin/out", "unwritable-path", "cannot write"),
    ],
)
def test_decode_refuses_with_one_error(cli, run, flag, code, words):
    Path("flashlight.bin").write_bytes(bytes(range(200)))
    Path("kenlm.bin").write_bytes(b"mmap lm http://kheafield.com/code format version 5\n\0")
    status, out, err = cli("wav2letter", "decode", "--am=run", "--test=test.lst", flag)
    assert (status, out, re.findall(r"error\[(.*?)\]", err)) == (1, "", [code]) and words in err


def test_a_foreign_language_model_is_refused_at_its_flag_unless_allowed(cli, recipe, run):
    Path("lm.arpa").write_text(re.sub(r"\t(\w)", r"\tx\1", (recipe / "lm.arpa").read_text()))
    flags = ["wav2letter", "decode", "--am=run", "--test=test.lst", "--beamsize=5", "--lm=lm.arpa", "--lmweight=0.1"]
    status, _, err = cli(*flags)
    assert status == 1 and "error[unknown-words]" in err and "--> --lm=lm.arpa" in err
    assert cli(*flags, "--allow", "unknown-words")[0] == 0


def test_allow_reaches_the_findings_on_the_lists(cli, run):
    soundfile.write("short.wav", np.full(8, 0.1), toys.RATE)
    Path("short.lst").write_text("short short.wav 1 one\n")
    flags = ["wav2letter", "test", "--am=run", "--datadir=.", "--test=short.lst"]
    assert "warning[input-too-short]" in cli(*flags)[2]
    assert "note[input-too-short]" in cli(*flags, "--allow", "input-too-short")[2]


def test_check_opens_what_a_file_for_decoding_names(cli, run):
    Path("decode.cfg").write_text("--am=run\n--test=test.lst\n--silweight=-1\n--beamsize=0\n")
    report = json.loads(cli("check", "decode.cfg", "--json")[1])
    assert [(each["code"], each["line"]) for each in report["findings"]] == [("unknown-key", 3), ("invalid-value", 4)]
    Path("decode.cfg").write_text("--am=run\n--test=test.lst\n--silweight=-1\n")
    status, out, _ = cli("check", "decode.cfg", "--fix")
    assert status == 0 and out.startswith("ok") and "--silscore=-1" in Path("decode.cfg").read_text()


def test_check_repairs_a_file_for_training(cli, toy, here):
    write_files(here, toy)
    Path("train.cfg").write_text(TRAIN.replace("--batchsize", "--batchsiz").replace("=ctc", "=CTC"))
    status, out, _ = cli("check", "train.cfg", "--fix", "--json")
    assert status == 0 and Path("train.cfg").read_text() == TRAIN
    assert json.loads(out)["parameters"] == (12 * 5 + 1) * 32 + (32 * 3 + 1) * 32 + 33 * 5


@pytest.mark.parametrize(
    "flags", ["--criterion=asg --lrcrit=0.01 --linseg=1", "--criterion=transformer --lrcrit=0.1 --encoderdim=16"]
)
def test_the_other_criteria_train_and_decode(cli, toy, here, flags):
    write_files(here, toy)
    Path("net.arch").write_text(ARCH.replace("NLABEL", "NLABEL" if "asg" in flags else "32"))
    assert cli("wav2letter", "train", "--flagsfile=train.cfg", "--iter=2", *flags.split())[0] == 0
    for command in ("test", "decode"):
        status, out, _ = cli("wav2letter", command, "--am=out/first", "--test=dev.lst", "--beamsize=2", "--maxload=2")
        assert status == 0 and wer(out) >= 0


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ("", "name a command"),
        ("decod", "did you mean `decode`"),
        ("continue --iter=5", "name the folder"),
        ("train train.cfg", "--flagsfile=FILE"),
        ("train --set", "needs a value"),
        ("train --allow=no-efect", "`no-effect`"),
        ("train --resume --restart", "not both"),
        ("continue run --restart", "does not apply"),
    ],
)
def test_a_wrong_call_exits_with_2(cli, here, arguments, words):
    status, _, err = cli("wav2letter", *arguments.split())
    assert status == 2 and words in err


def test_continue_needs_a_run(cli, here):
    status, _, err = cli("wav2letter", "continue", ".")
    assert status == 1 and "no run to continue" in err


def test_processes_that_meet_through_a_folder_equal_one_with_their_whole_batch(cli, recipe, here, monkeypatch):
    monkeypatch.chdir(recipe)
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", socket.if_indextoname(1))  # the loopback
    flags = ["wav2letter", "train", "--flagsfile=train.cfg", f"--rundir={here}", "--iter=4", "--netoptim=sgd"]
    several = [*flags, "--batchsize=4", "--enable_distributed", "--world_size=2", f"--rndv_filepath={here}/meet"]
    with subprocess.Popen([sys.executable, "-m", "seqwright", *several, "--world_rank=1"], stdout=-1) as second:
        try:
            assert cli(*several, "--world_rank=0")[0] == 0
            assert second.communicate(timeout=60)[0] == b"" and second.returncode == 0
        finally:
            second.kill()
    assert "RANK" not in os.environ and not any((here / "meet").iterdir())
    assert "--world_rank=0" in (here / "first" / "saved-flags.cfg").read_text()
    assert cli(*flags, "--runname=one")[0] == 0
    two, one = (seqwright.load(here / name / "checkpoint.safetensors").network.weights() for name in ("first", "one"))
    torch.testing.assert_close(two, one, atol=1e-5, rtol=0)


def test_align_times_each_word_and_pause_and_goes_on_past_a_sample_that_it_cannot(cli, recipe, run):
    lines = (recipe / "lists" / "test.lst").read_text().splitlines()[:6]
    soundfile.write("click.wav", np.ones(20) / 2, toys.RATE)
    toys.write_lines(Path("some.lst"), ["click click.wav 2 one", *lines[1:]])
    status, out, err = cli("wav2letter", "align", "times.txt", "--am=run", "--test=some.lst", "--datadir=.", "--show")
    assert status == 1 and err.count("error[input-too-short]") == 1 and "some.lst:1" in err
    written = Path("times.txt").read_text()
    assert out == written
    for listed, line in zip(lines[1:], written.splitlines(), strict=True):
        name, segments = line.split("\t")
        _, _, starts, durations, words = zip(*(each.split(" ") for each in segments.split("\\n")), strict=True)
        assert [name, *(word for word in words if word != "$")] == [listed.split()[0], *listed.split()[3:]]
        bounds, is_word = np.cumsum([0, *map(float, durations)]), np.array(words) != "$"
        assert list(map(float, starts)) == pytest.approx(bounds[:-1], abs=2e-3)
        middles = (bounds[1:] + bounds[:-1])[is_word] / 2
        assert (middles * 12).astype(int).tolist() == [*range(is_word.sum())]  # each tone lasts 1/12 s


def test_decode_takes_a_binary_of_kenlm(cli, run):
    flags = ["wav2letter", "decode", "--am=run", "--test=test.lst", "--beamsize=20", "--lmweight=3", "--show"]
    binary, arpa = (cli(*flags, f"--lm={KENLM / name}") for name in ("probing.bin", "4.arpa"))
    assert binary[0] == 0 and binary[1].splitlines()[:-1] == arpa[1].splitlines()[:-1]


def test_help_does_not_load_torch():
    code = "import sys, seqwright.cli as cli; cli.main(['wav2letter', '--help']); sys.exit('torch' in sys.modules)"
    assert (
        "fork MODEL" in subprocess.run([sys.executable, "-c", code], capture_output=True, check=True, text=True).stdout
    )


def test_upstreams_tutorial_runs_on_an4(cli, shared, here):
    """Only its paths and its budget change. To be quick, the lists are the first lines of AN4's."""
    an4, formats = shared / "data" / "an4", shared / "formats"
    files = {
        "lists/train-clean-100.lst": "train.lst",
        "lists/dev-clean.lst": "dev.lst",
        "lists/test-clean.lst": "test.lst",
        "am/tokens.txt": "tokens.txt",
        "am/lexicon.txt": "lexicon.txt",
        "lm/lexicon.txt": "lexicon.txt",
        "lm/3-gram.arpa": "an4.lm",
        "wav2letter/tutorials/1-librispeech_clean/network.arch": formats
        / "arch/tutorials_1-librispeech_clean_network.arch",
    }
    for name, source in files.items():
        lines = (an4 / source).read_text().splitlines(keepends=True)
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text("".join(lines[: 8 if name.endswith(".lst") else None]))
    Path("audio").symlink_to(an4 / "audio")
    for name in ("train", "decode"):
        Path(f"{name}.cfg").write_text((formats / f"flags/tutorial_{name}.cfg").read_text().replace("[...]", str(here)))

    run = Path("librispeech_clean_trainlogs")
    status, out, err = cli("wav2letter", "train", "--flagsfile", "train.cfg", "--iter=2")
    assert (status, out) == (0, f"{run}/model.safetensors\n") and "note[epochs-or-updates]" in err
    assert cli("wav2letter", "continue", run, "--iter=3")[0] == 0 and max(dev_scores(run)) == 3
    assert cli("wav2letter", "fork", run / "001_model_last.bin", "--runname=fork", "--iter=1")[0] == 0
    for command in ("test", "decode"):
        status, out, _ = cli("wav2letter", command, "--flagsfile=decode.cfg", "--maxload=2")
        assert status == 0 and wer(out) > 50
    assert len(Path("lists#test-clean.lst.hyp").read_text().splitlines()) == 2
