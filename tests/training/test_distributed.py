"""Several processes, on this machine's loopback."""

import multiprocessing
import os
import shutil
import signal
import socket
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest
import torch
import torch.distributed.run as torchrun

import seqwright
from seqwright.checks import train_checked
from seqwright.training.distributed import launch
from seqwright.training.distributed.group import ProcessGroup
from seqwright.training.learner import Learner
from tests.formats.make import FILES
from tests.toys import PAIRINGS, write_tracks
from tests.training.runs import RUN, log, train

pytestmark = pytest.mark.usefixtures("tracks")

# 27 examples in batches of 2 leave one of 1, and so an empty slice.
SGD = "train={steps: 20, batch_size: 2, optimizer: sgd, learning_rate: 0.02, select_by: last, evaluate_every: 10}"


@pytest.mark.parametrize("size", [1, 2, 3, 8])
def test_slices_cover_a_step_evenly(size):
    batches = np.split(np.arange(17), [1, 2, 7, 8])
    shares = [np.concatenate(ProcessGroup(rank, size).shard(batches)) for rank in range(size)]
    assert sorted(np.concatenate(shares)) == [*range(17)]
    assert np.ptp([len(share) for share in shares]) <= 1


def test_each_process_draws_its_own_random_numbers():
    plan = seqwright.check("run.yaml").plan
    assert (
        len({Learner(plan, ProcessGroup(rank, 2))._seed(step, rank).random() for rank in (0, 1) for step in (0, 1)})
        == 4
    )


def test_two_processes_equal_one_across_a_signal_to_the_second(monkeypatch):
    one = train(SGD, "run_dir=one")
    report, update, start, workers = seqwright.check("run.yaml", overrides=[SGD]), Learner.update, subprocess.Popen, []
    assert min(len(batch) for [batch] in report.plan.updates(0)) == 1

    def signalling(learner, batches, step, rate):
        if step == 5:
            workers[0].send_signal(signal.SIGTERM)
        return update(learner, batches, step, rate)

    monkeypatch.setattr(
        subprocess, "Popen", lambda *args, **kwargs: workers.append(start(*args, **kwargs)) or workers[-1]
    )
    monkeypatch.setattr(Learner, "update", signalling)
    with pytest.raises(KeyboardInterrupt):
        train_checked(report, "ask", quiet=True, devices=2)
    assert (RUN / "model.safetensors").exists() and not log("dev")  # as the last model is the one to keep
    two = train_checked(report, "ask", quiet=True, devices=2)
    torch.testing.assert_close(two.network.weights(), one.network.weights(), atol=1e-5, rtol=0)
    assert log("train")[20]["loss"] == pytest.approx(log("train", "one")[20]["loss"], abs=1e-5)
    assert [worker.poll() is not None for worker in workers] == [True, True]


@pytest.mark.parametrize(("input_type", "output_type"), PAIRINGS[::3] + PAIRINGS[7:8])
def test_a_worker_gets_the_whole_plan(toy, tmp_path, input_type, output_type):
    plan = seqwright.check(toy.config(input_type, output_type, tmp_path)).plan
    launch.write_plan(plan, tmp_path)
    own, handed = (Learner(each).update(each.updates(0)[0], 0, 0.01) for each in (plan, launch.read_plan(tmp_path)))
    assert own == handed


@pytest.mark.parametrize("is_cached", [True, False])
def test_a_worker_gets_windows_corpora_and_modules(here, monkeypatch, is_cached):
    monkeypatch.setenv("SEQWRIGHT_CACHE", str(here / "cache"))
    Path("net.py").write_text(FILES["net.py"])
    write_tracks(Path("more.csv"), seed=1)
    data = "data={train: [train.csv, more.csv], weights: [1, 3], group_by: id, window: 2, split_by: groups}"
    plan = seqwright.check("run.yaml", overrides=[data, "inputs.track.layers=[{module: 'net.py:Net'}]"]).plan
    if not is_cached:
        shutil.rmtree("cache")
    (folder := here / "meeting").mkdir()
    launch.write_plan(plan, folder)
    handed = launch.read_plan(folder)
    assert bool(list(folder.glob("*.values"))) != is_cached
    assert (handed.digests, handed.settings, str(handed.train.places[9])) == (
        plan.digests,
        plan.settings,
        str(plan.train.places[9]),
    )
    own, other = (Learner(each).update(each.updates(1)[2], 0, 0.01) for each in (plan, handed))
    assert own == other


def test_a_module_that_no_worker_could_import_is_refused():
    class Local(torch.nn.Module):
        def forward(self, values, lengths):
            return values.tanh()

    config = {
        "data": {"train": "train.csv", "group_by": "id"},
        "inputs": {"track": {"type": "series", "columns": ["a", "b"], "layers": [Local()]}},
        "output": {"type": "values", "columns": ["y"], "per": "step"},
    }
    with pytest.raises(seqwright.RefusedError, match="cannot be handed to other processes"):
        seqwright.train(config, devices=2, quiet=True)


def node(name, arguments):
    """torchrun and its worker are forked, so that neither has to import torch."""
    for number, suffix in ((1, "out"), (2, "err")):
        os.dup2(os.open(f"{name}.{suffix}", os.O_WRONLY | os.O_CREAT | os.O_TRUNC), number)
    sys.stdout, sys.stderr = (os.fdopen(number, "w", buffering=1) for number in (1, 2))
    os.environ["GLOO_SOCKET_IFNAME"] = socket.if_indextoname(1)
    os.setsid()
    torchrun.main(["--start-method=fork", "--run-path", *arguments])


@pytest.fixture
def nodes():
    """Starts two torchrun nodes of one process each."""
    Path("command.py").write_text("from seqwright.cli import main\nif status := main():\n    raise SystemExit(status)")
    started = []

    def start(*overrides):
        with socket.create_server(("127.0.0.1", 0)) as free:
            options = ["--nnodes=2", "--master-addr=127.0.0.1", f"--master-port={free.getsockname()[1]}"]
        command = ["command.py", "train", "run.yaml", *(f"--set={each}" for each in overrides)]
        for rank in (0, 1):
            arguments = f"node{rank}", [*options, f"--node-rank={rank}", *command]
            started.append(multiprocessing.get_context("fork").Process(target=node, args=arguments))
            started[-1].start()
        return started[-2:]

    yield start
    for each in started:
        if each.is_alive():
            os.killpg(each.pid, signal.SIGKILL)


def ended(process, name):
    process.join(120)
    return process.exitcode, Path(f"{name}.out").read_text(), Path(f"{name}.err").read_text()


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_when_a_torchrun_node_is_killed_the_other_says_so_and_the_run_resumes(nodes):
    endless = [SGD, "train.decay=none", "train.warmup=0", "train.steps=1000000"]
    assert seqwright.check("run.yaml", overrides=endless).ok
    first, second = nodes(*endless)
    while not (RUN / "checkpoint.previous.safetensors").exists():
        assert first.is_alive(), ended(first, "node0")
        time.sleep(0.02)
    os.killpg(second.pid, signal.SIGKILL)
    status, _, said = ended(first, "node0")
    assert status == 1 and "error[process-lost]" in said and f"{Path(seqwright.__file__).parent}/" not in said

    budget = f"train.steps={max(log('dev')) + 20}"
    (status, out, said), other = map(ended, nodes(*endless, budget), ("node0", "node1"))
    assert status == 0 and "resuming" in said and out.endswith("model.safetensors\n")
    assert other[:2] == (0, "") and "step" not in other[2]
    one = train(*endless, budget, "run_dir=one")
    torch.testing.assert_close(seqwright.load(RUN).network.weights(), one.network.weights(), atol=1e-5, rtol=0)


def test_two_processes_equal_one_though_their_examples_have_other_numbers_of_segments():
    settings = [SGD, "train.steps=8", "train.truncated_bptt=2", "inputs.track.layers=[{lstm: 4}]"]
    one, two = train(*settings, "run_dir=one"), train(*settings, devices=2)
    torch.testing.assert_close(two.network.weights(), one.network.weights(), atol=1e-5, rtol=0)
