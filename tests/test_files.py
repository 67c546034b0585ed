"""A file is written whole or not at all, keeps its permissions, and never takes the place of something precious."""

import errno
import stat
import subprocess
import sys
from pathlib import Path
from unittest import mock

import numpy as np
import pytest
import safetensors.torch
import soundfile
import torch

import seqwright
from seqwright.export.destination import Destination
from seqwright.files import protecting_inputs, read_bytes, write_atomically
from tests.toys import write_tracks
from tests.training.runs import RUN, refusal_code, train


def mode(path):
    return stat.S_IMODE(Path(path).stat().st_mode)


def test_of_two_writers_the_last_to_finish_wins_whole(here):
    def slow():
        yield b"first " * 10_000
        write_atomically(here / "out", b"second")
        yield b"end"

    write_atomically(here / "out", slow())
    assert (here / "out").read_bytes() == b"first " * 10_000 + b"end" and list(here.iterdir()) == [here / "out"]


def test_a_private_file_is_private_all_along(here):
    def content():
        assert {mode(path) for path in here.iterdir()} <= {0o600, 0o640}
        yield b"new"

    (here / "out").write_text("old")
    (here / "out").chmod(0o640)
    write_atomically(here / "out", content())
    assert mode("out") == 0o640


def test_a_full_disk_or_a_killed_writer_leaves_nothing_behind(here):
    (here / "out").write_text("old")
    script = "import os, pathlib, seqwright.files as f; f.write_atomically(pathlib.Path('out'), map(os._exit, [1]))"
    subprocess.run([sys.executable, "-c", script], check=False)
    assert len(list(here.iterdir())) == 2
    full = OSError(errno.ENOSPC, "No space left on device")
    with mock.patch("os.fsync", side_effect=full), pytest.raises(seqwright.RefusedError, match="No space left"):
        write_atomically(here / "out", b"new")
    assert list(here.iterdir()) == [here / "out"] and (here / "out").read_text() == "old"


def test_a_file_that_is_read_meanwhile_by_another_name_stays(here):
    (here / "in").write_text("old")
    (here / "link").symlink_to("in")
    with protecting_inputs(), pytest.raises(seqwright.RefusedError, match="this command reads it"):
        write_atomically(here / "in", map(read_bytes, [here / "link"]))
    write_atomically(here / "link", b"new")
    assert (here / "link").is_symlink() and (here / "in").read_text() == "new"


def test_predict_replaces_only_what_is_neither_input_nor_model(tracks, cli):
    write_tracks(Path("new.csv"), 2)
    write_tracks(Path("dev.csv"), 6, seed=1)
    soundfile.write("talk.flac", np.zeros(80), 8000)
    train("data.dev=dev.csv")
    run_files = [RUN / name for name in ("checkpoint.safetensors", "metrics.jsonl", "report.json")]
    for kept in map(Path, ("train.csv", "dev.csv", "new.csv", "run.yaml", "talk.flac", *run_files)):
        before = kept.read_bytes()
        assert cli("predict", RUN, "new.csv", "--output", kept)[0] and kept.read_bytes() == before
    for replaced in map(Path, ("other.csv", "notes.yaml", RUN / "answers.csv")):
        replaced.write_text("old: text")
        assert cli("predict", RUN, "new.csv", "--output", replaced)[0] == 0 and "t1" in replaced.read_text()


@pytest.mark.parametrize("kept", ["corpus/inner/0.txt", "corpus/metadata.csv"])
def test_predict_leaves_the_transcripts_of_the_training_corpus(here, cli, kept):
    Path("corpus/inner").mkdir(parents=True)
    texts = {f"inner/{index}": "ab"[index % 2] for index in range(20)}
    for index, (name, text) in enumerate(texts.items()):
        soundfile.write(f"corpus/{name}.wav", np.random.default_rng(index).normal(0, 0.1, 2000), 8000)
        if kept.endswith(".txt"):
            Path(f"corpus/{name}.txt").write_text(text)
    if kept.endswith(".csv"):
        Path(kept).write_text("file_name,text\n" + "".join(f"{name}.wav,{text}\n" for name, text in texts.items()))
    config = {"data": {"train": "corpus"}, "inputs": {"x": {"type": "audio", "layers": []}}, "run_dir": "run"}
    columns = ["inputs.x.column=file_name", "output.column=text"] if kept.endswith(".csv") else []
    seqwright.train(config | {"output": {"type": "transcript"}, "train": {"steps": 1}}, overrides=columns, quiet=True)
    before = Path(kept).read_bytes()
    assert cli("predict", "run", "corpus/inner/1.wav", "--output", kept)[0] == 1 and Path(kept).read_bytes() == before


def test_a_model_is_saved_over_an_earlier_one_but_not_over_what_a_run_keeps(tracks):
    model = train()
    train("run_dir=other")
    safetensors.torch.save_file({"weight": torch.ones(1)}, "foreign.bin")
    for path in ("saved.safetensors", "saved.safetensors", RUN / "model.safetensors"):
        model.save(path)
    for path in (RUN / "checkpoint.safetensors", "other/model.safetensors", "foreign.bin", "train.csv"):
        with pytest.raises(seqwright.RefusedError, match="this file is not replaced"):
            model.save(path)


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("metrics.jsonl", b'{"step": 1, "loss": 2}'),
        ("report.html", b'<!DOCTYPE html>\n<html lang="en"><p>mine</p></html>'),
        ("report.json", b'{"state": "mine"}'),
        ("snapshots/step-9.safetensors", safetensors.torch.save({"weight": torch.ones(1)})),
    ],
    ids=["log", "page", "facts", "snapshot"],
)
def test_another_tools_file_in_the_runs_folder_is_not_lost(tracks, name, content):
    write_atomically(RUN / name, content)
    assert refusal_code() == "run-exists" and (RUN / name).read_bytes() == content
    assert str(RUN / name) in {finding.file for finding in seqwright.check("run.yaml").findings}
    train(restart=True)
    assert Path("runs/run.old-1", name).read_bytes() == content


@pytest.mark.parametrize("length", [0, 5, 30, 70])
def test_a_log_that_a_full_disk_cut_short_is_still_the_runs_own(tracks, length):
    train("run_dir=whole")
    write_atomically(RUN / "metrics.jsonl", Path("whole/metrics.jsonl").read_bytes()[:length])
    train()
    assert (RUN / "metrics.jsonl").read_text().count('"dev"') == 2


@pytest.mark.parametrize("room", [0, 700, 3000, 7000])
@pytest.mark.parametrize("command", ["train run.yaml", "init train.csv --target label"])
def test_a_command_that_ran_out_of_room_can_be_run_again(tracks, cli, monkeypatch, command, room):
    resource = pytest.importorskip("resource")
    monkeypatch.setenv("SEQWRIGHT_CACHE", "cache")
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (room, limits[1]))
    try:
        status, _, err = cli(*command.split())
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert status == 0 or ("error[unwritable-path]" in err and cli(*command.split())[0] == 0)
    assert status == 1 or room > 700


def test_a_resumed_run_keeps_its_files_private(tracks):
    train()
    files = [path for path in RUN.iterdir() if path.name != ".lock"]
    for path in files:
        path.chmod(0o600)
    train("train.epochs=5")
    assert {mode(path) for path in files} == {0o600}


@pytest.mark.parametrize(
    ("name", "content"), [("serve.py", b"import seqwright\n"), ("m.onnx", b"\x08\t\x12\x07pytorch")]
)
def test_an_export_replaces_no_script_and_no_other_tools_model(here, name, content):
    (here / name).write_bytes(content)
    with pytest.raises(seqwright.RefusedError, match="no earlier export"):
        Destination(here / name, is_folder=False).require_free()
