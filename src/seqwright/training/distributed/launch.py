"""`--devices` starts workers on this machine. They are handed the caller's plan, and map one copy of the data."""

import json
import os
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import astuple
from pathlib import Path

import torch
import torch.distributed as dist

from seqwright.data import Split, Stored
from seqwright.data.batching import Corpus
from seqwright.files import write_atomically, writing
from seqwright.findings import Code, counted, refusal
from seqwright.model.custom_modules import unimportable_modules
from seqwright.model.file import SavedModel, read_model_file, write_model_file
from seqwright.training.distributed.group import ProcessGroup, is_one_of_several, joined, process_lost
from seqwright.training.plan import Plan, plan_batches
from seqwright.training.settings import Train

_PLAN, _SPEC, _STORE = "plan.json", "spec.safetensors", "store"
_WORKER = "from seqwright.training.distributed.follower import main; main()"


@contextmanager
def launched(plan: Plan, size: int) -> Iterator[ProcessGroup]:
    """Start workers to make a group of `size` processes, which divide this one's threads among them."""
    _require_possible(plan, size)
    threads = torch.get_num_threads()
    with ExitStack() as stack:
        with writing(Path(tempfile.gettempdir()), "free some disk space, or set `TMPDIR`"):
            folder = Path(
                stack.enter_context(tempfile.TemporaryDirectory(prefix="seqwright-", ignore_cleanup_errors=True))
            )
            write_plan(plan, folder)
        stack.enter_context(_on_loopback())
        stack.callback(torch.set_num_threads, threads)
        torch.set_num_threads(max(1, threads // size))
        workers = {rank: stack.enter_context(_worker(folder, rank, size)) for rank in range(1, size)}
        for rank, worker in workers.items():
            while not _ready(folder, rank).exists():
                if worker.poll() is not None:
                    raise process_lost(f"it ended with status {worker.returncode} before its first step")
                time.sleep(0.02)
        for file in (folder / _SPEC, *folder.glob("*.views")):  # now, in case we are killed; all have read them
            file.unlink()
        with meeting(plan, folder, 0, size) as group:
            yield group


@contextmanager
def meeting(plan: Plan, folder: Path, rank: int, size: int) -> Iterator[ProcessGroup]:
    """Say that this process is ready, and join the others through `folder`."""
    _ready(folder, rank).touch()
    store = dist.FileStore(str(folder / _STORE), size)  # type: ignore[attr-defined]
    with joined(plan.settings.torch_device(), store=store, rank=rank, world_size=size) as group:
        yield group


def write_plan(plan: Plan, folder: Path) -> None:
    """Write what a worker needs of `plan`, as JSON and arrays. It gets the weights from the leader later."""
    write_model_file(folder / _SPEC, SavedModel(plan.spec.without_tables(), {}, {}), relative=False)
    for name, split in (("train", plan.train), ("dev", plan.dev)):
        for index, field in enumerate(plan.spec.architecture.fields):
            split[field].hand_over(folder / f"{name}-{index}")
    rest = {"settings": plan.settings.model_dump(mode="json"), "corpora": list(map(astuple, plan.batcher.corpora))}
    write_atomically(folder / _PLAN, json.dumps(rest).encode(), durable=False)


def read_plan(folder: Path) -> Plan:
    """Read what the leader has just written, in a folder that only this user can open."""
    spec = read_model_file(folder / _SPEC, trust_code=True).spec
    train, dev = (
        Split(
            {
                field: Stored.take_over(folder / f"{name}-{index}")
                for index, field in enumerate(spec.architecture.fields)
            }
        )
        for name in ("train", "dev")
    )
    rest = json.loads((folder / _PLAN).read_bytes())
    corpora = [Corpus(*corpus) for corpus in rest["corpora"]]
    batcher, schedule = plan_batches(spec.architecture, Train.model_validate(rest["settings"]), train, corpora)
    return Plan(spec, schedule.settings, train, dev, batcher, schedule, Path(spec.config["run_dir"]), {}, ())


def _require_possible(plan: Plan, size: int) -> None:
    if is_one_of_several():
        message = "torchrun has started the processes, so `--devices` cannot"
        raise refusal(Code.INVALID_VALUE, message, help="leave `--devices` out, and set `--nproc-per-node`")
    if module := next(iter(unimportable_modules(plan.spec.architecture).values()), None):
        message = f"this `{module.name}` from Python cannot be handed to other processes"
        help = (
            "define it at the top of a file that can be imported, and pass its class with plain `arguments`; "
            "or start your script with torchrun"
        )
        raise refusal(Code.MODULE_FAILED, message, help=help)
    device = plan.settings.torch_device()
    if device.type == "cuda" and (free := torch.cuda.device_count() - device.index) < size:
        message = f"{size} devices were asked for, but from `{device}` on torch finds {counted(free, 'GPU')}"
        raise refusal(
            Code.INVALID_VALUE, message, help="lower `--devices`; `train.accumulate` keeps the size of a step"
        )


def _ready(folder: Path, rank: int) -> Path:
    return folder / f"ready-{rank}"


@contextmanager
def _worker(folder: Path, rank: int, size: int) -> Iterator[subprocess.Popen[bytes]]:
    """Start a worker, out of reach of Ctrl-C. It ends when its standard input closes, so it never outlives us."""
    command = [sys.executable, "-P", "-c", _WORKER, str(folder), str(rank), str(size)]
    environment = os.environ | {
        "LOCAL_RANK": str(rank),
        "OMP_NUM_THREADS": str(torch.get_num_threads()),
        "MKL_NUM_THREADS": str(torch.get_num_threads()),
        "PYTHONPATH": os.pathsep.join(os.path.abspath(path) for path in sys.path),  # noqa: PTH100
    }
    with subprocess.Popen(command, stdin=subprocess.PIPE, env=environment, start_new_session=True) as worker:
        try:
            yield worker
        finally:
            worker.kill()


@contextmanager
def _on_loopback() -> Iterator[None]:
    """Keep gloo and NCCL on the loopback. They would listen at an address where other machines can reach them."""
    unset = {"GLOO_SOCKET_IFNAME", "NCCL_SOCKET_IFNAME"} - os.environ.keys()
    os.environ.update(dict.fromkeys(unset, socket.if_indextoname(1)))
    try:
        yield
    finally:
        for name in unset:
            del os.environ[name]
