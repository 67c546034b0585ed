"""A model file gives away neither its maker's folders nor a line of the data, and takes a fitted state of any size."""

import shutil
from pathlib import Path

import psutil
import pytest

import seqwright
from seqwright.model import file
from tests.formats.make import FILES
from tests.toys import write_lines, write_tracks
from tests.training.runs import RUN, log, train


@pytest.fixture
def project(tracks, here, monkeypatch):
    """The working directory, `private/project`, holds a run that names a module, test data and a first model."""
    folder = here / "private" / "project"
    folder.mkdir(parents=True)
    for name in ("train.csv", "run.yaml"):
        shutil.move(name, folder)
    monkeypatch.chdir(folder)
    Path("net.py").write_text(FILES["net.py"])
    write_tracks(Path("test.csv"), 5, seed=1)
    settings = ["data.test=test.csv", "inputs.track.layers=[{module: 'net.py:Net'}]"]
    train(*settings, "run_dir=first")
    settings += ["train.start_from=first", "train.keep_snapshots=1"]
    return train(*settings), settings


def test_no_file_names_the_folders_above_the_project(project, here):
    model, _ = project
    model.save("beside.safetensors")
    model.save(here / "shared" / "far.safetensors")
    files = list(here.rglob("*.safetensors"))
    assert len(files) > 6 and [each for each in files if b"private" in each.read_bytes()] == []
    for near in (RUN, RUN / "snapshots/step-8.safetensors", "beside.safetensors"):
        assert seqwright.load(near, trust_code=True).evaluate().examples == model.evaluate().examples


def test_a_project_that_has_moved_evaluates_and_resumes(project, here, monkeypatch):
    monkeypatch.chdir(Path.cwd().rename(here / "moved"))
    assert seqwright.load(RUN, trust_code=True).evaluate().examples == 5
    train(*project[1], "train.epochs=3")
    assert list(log("dev")) == [4, 8, 12]


def test_a_run_that_has_moved_alone_resumes_and_until_then_asks_for_data(project, cli):
    shutil.copy("net.py", RUN)
    shutil.move(RUN, "kept")
    status, _, err = cli("evaluate", "kept", "--trust-code")
    assert status == 1 and "name the data after the model" in err
    train(*project[1], "train.epochs=3", "run_dir=kept")
    assert cli("evaluate", "kept", "--trust-code")[0] == 0


def test_a_run_in_a_linked_folder_finds_its_data_by_either_name(tracks, here):
    Path("disk/deep").mkdir(parents=True)
    Path("runs").symlink_to("disk/deep")
    write_tracks(Path("test.csv"), 5, seed=1)
    train("data.test=test.csv")
    assert {seqwright.load(name).evaluate().examples for name in (RUN, "disk/deep/run")} == {5}


def test_a_file_is_not_held_once_it_is_read(tracks):
    train()
    saved = file.read_without_code(RUN / "checkpoint.safetensors")
    held = [each.path for each in (*psutil.Process().open_files(), *psutil.Process().memory_maps())]
    assert saved.weights and not [path for path in held if str(RUN.resolve()) in path]


def transcripts_config(lines):
    sources = write_lines(Path("x"), [f"{line} {line}" for line in lines])
    return {
        "run_dir": "run",
        "data": {"train": {"x": sources, "output": write_lines(Path("y"), lines)}},
        "inputs": {"x": {"type": "text", "tokenizer": "space", "embedding": 4, "layers": [{"conv": 8}]}},
        "output": {"type": "transcript", "tokenizer": "space"},
        "train": {"steps": 1},
    }


@pytest.mark.parametrize(("repeats", "is_kept"), [(1, False), (5, False), (30, True)])
def test_only_a_stock_phrase_of_the_targets_is_kept(here, repeats, is_kept):
    lines = ["call me back"] * repeats + [f"a{number % 7} b{number // 7}" for number in range(49)]
    seqwright.train(transcripts_config(lines), quiet=True)
    assert (b"call me back" in Path("run/model.safetensors").read_bytes()) == is_kept


def test_a_state_too_long_for_the_header_becomes_a_tensor(here, monkeypatch):
    monkeypatch.setattr(file, "_LONGEST_METADATA", 10)
    model = seqwright.train(transcripts_config([f"é{number % 7} b{number // 7}" for number in range(49)]), quiet=True)
    assert not [key for key in file._metadata_of(Path("run/model.safetensors")) if key.startswith("fitted/")]
    assert "é3" in model.spec.states["output"].vocabulary.tokens
