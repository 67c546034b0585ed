import gc
import os
from pathlib import Path

import numpy as np
import pytest
import torch
from filelock import FileLock

import seqwright
from seqwright.checks import dry_run as dry_run
from seqwright.cli import main
from seqwright.demo import translation
from tests import toys

# The networks here are tiny: a second thread only adds waiting, and a great deal of it on a busy machine.
torch.set_num_threads(1)
gc.set_threshold(50_000)  # with torch loaded, the usual collections take a twentieth of the time
dry_run._SECONDS_OF_TIMING = 0  # one round: no test depends on how well a step is timed


@pytest.fixture(scope="session")
def shared():
    """Give the folder of public corpora and reference files, which is not part of the project."""
    folder = os.environ.get("SEQWRIGHT_TEST_DATA")
    if not folder:
        pytest.skip("SEQWRIGHT_TEST_DATA is not set")
    return Path(folder).absolute()


@pytest.fixture(scope="session", autouse=True)
def _own_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("SEQWRIGHT_CACHE", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture
def here(tmp_path, monkeypatch):
    """Give an empty working directory."""
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.fixture
def on_threads():
    """`on_threads(count, function, *args)` makes one call with torch set to that many threads."""

    def call(count, function, *args):
        before = torch.get_num_threads()
        torch.set_num_threads(count)
        try:
            return function(*args)
        finally:
            torch.set_num_threads(before)

    return call


@pytest.fixture
def tracks(here):
    """A small table and its `run.yaml`, in the working directory."""
    toys.write_tracks(here / "train.csv")  # 27 training examples: 4 steps an epoch
    Path("run.yaml").write_text(toys.TRACKS_CONFIG)


@pytest.fixture(scope="session")
def toy(tmp_path_factory):
    return toys.Toy(tmp_path_factory.mktemp("toy"))


@pytest.fixture(scope="session")
def made_once(tmp_path_factory):
    """`made_once(name, make)` gives a folder that `make` has filled, once for all of pytest's workers."""
    own = tmp_path_factory.getbasetemp()
    root = own.parent if "PYTEST_XDIST_WORKER" in os.environ else own

    def made(name, make):
        folder, done = root / name, root / f"{name}.done"
        with FileLock(root / f"{name}.lock"):
            if not done.exists():
                folder.mkdir(exist_ok=True)
                make(folder)
                done.touch()
        return folder

    return made


@pytest.fixture(scope="session")
def trained(toy, made_once):
    """Train each pairing at most once, and give its run's folder."""
    return lambda *pairing: made_once(
        "-".join(pairing), lambda folder: seqwright.train(toy.config(*pairing, folder), quiet=True)
    )


@pytest.fixture(scope="session")
def translator(made_once):
    """Train a small model on the demo's English and German, and give its run's folder, in which that data lies."""
    return made_once("translator", _train_translator)


def _train_translator(folder):
    for name, content in translation.generate(np.random.default_rng(0)).items():
        (folder / name).write_bytes(content)
    config = {
        "data": {name: {"en": folder / f"{name}.en", "output": folder / f"{name}.de"} for name in ("train", "test")}
        | {"dev_share": 0.005},
        "inputs": {"en": {"type": "text", "layers": [{"transformer": {"size": 32, "depth": 1, "dropout": 0}}]}},
        "output": {"type": "text", "decoder": {"depth": 1, "dropout": 0}},
        "train": {"steps": 400, "batch_size": 32, "learning_rate": 0.01, "evaluate_every": 400},
        "run_dir": folder,
    }
    seqwright.train(config, quiet=True)


@pytest.fixture
def cli(capsys):
    """Run a command, and give its exit status, standard output and standard error."""

    def run(*arguments):
        capsys.readouterr()
        status = main([str(argument) for argument in arguments])
        return (status, *capsys.readouterr())

    return run
