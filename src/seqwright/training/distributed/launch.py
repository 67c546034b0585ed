"""Several processes on one machine. The caller leads; its workers are handed its plan, and map one copy of the data."""

import io
import mmap
import os
import pickle
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from types import FunctionType
from typing import Any

import torch
import torch.distributed as dist
from pydantic import BaseModel

from seqwright.files import writing
from seqwright.findings import Code, counted, refusal
from seqwright.training.distributed.group import ProcessGroup, joined, process_lost, under_torchrun
from seqwright.training.plan import Plan

_PLAN, _ARRAYS, _STORE = "plan", "arrays", "store"
_ALIGNMENT = 64
_WORKER = "from seqwright.training.distributed.worker import main; main()"


@contextmanager
def launched(plan: Plan, size: int) -> Iterator[ProcessGroup]:
    """A team of `size` processes, which divide this one's threads among them."""
    _require_possible(plan, size)
    threads = torch.get_num_threads()
    with ExitStack() as stack:
        with writing(Path(tempfile.gettempdir()), "free some disk space, or set `TMPDIR`"):
            folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="seqwright-")))
            _write_plan(plan, folder)
        stack.enter_context(_on_loopback())
        stack.callback(torch.set_num_threads, threads)
        torch.set_num_threads(max(1, threads // size))
        workers = {rank: stack.enter_context(_worker(folder, rank, size)) for rank in range(1, size)}
        for rank, worker in workers.items():
            while not _ready(folder, rank).exists():
                if worker.poll() is not None:
                    raise process_lost(f"it ended with status {worker.returncode} before its first step")
                time.sleep(0.02)
        for name in (_PLAN, _ARRAYS):  # now, in case we are killed; the workers' maps outlive them
            (folder / name).unlink()
        with meeting(plan, folder, 0, size) as group:
            yield group


@contextmanager
def meeting(plan: Plan, folder: Path, rank: int, size: int) -> Iterator[ProcessGroup]:
    _ready(folder, rank).touch()
    store = dist.FileStore(str(folder / _STORE), size)  # type: ignore[attr-defined]
    with joined(plan.settings.torch_device(), store=store, rank=rank, world_size=size) as group:
        yield group


def read_plan(folder: Path) -> Plan:
    """What the leader has just written, in a folder that only this user can open."""
    content, spans = pickle.loads((folder / _PLAN).read_bytes())
    with (folder / _ARRAYS).open("rb") as file:
        arrays = memoryview(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ))
    plan: Plan = pickle.loads(content, buffers=[arrays[start:stop] for start, stop in spans])
    return plan


def _require_possible(plan: Plan, size: int) -> None:
    if under_torchrun():
        message = "torchrun has started the processes, so `--devices` cannot"
        raise refusal(Code.INVALID_VALUE, message, help="leave `--devices` out, and set `--nproc-per-node`")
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
    """It ends when its standard input closes, so it never outlives us. The terminal's Ctrl-C does not reach it."""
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
    """Gloo would listen at the address of the machine's name, where others could reach it."""
    is_chosen = "GLOO_SOCKET_IFNAME" in os.environ
    os.environ.setdefault("GLOO_SOCKET_IFNAME", socket.if_indextoname(1))
    try:
        yield
    finally:
        if not is_chosen:
            del os.environ["GLOO_SOCKET_IFNAME"]


def _write_plan(plan: Plan, folder: Path) -> None:
    content, spans = io.BytesIO(), []
    with (folder / _ARRAYS).open("wb") as arrays:

        def set_aside(array: pickle.PickleBuffer) -> None:
            arrays.write(bytes(_ALIGNMENT - arrays.tell() % _ALIGNMENT))
            spans.append((start := arrays.tell(), start + arrays.write(array.raw())))

        try:
            _Pickler(content, protocol=5, buffer_callback=set_aside).dump(plan)
        except (pickle.PicklingError, AttributeError, TypeError) as error:
            message = f"a module of your own cannot be handed to other processes: {error}"
            help = "define it at the top of a file that can be imported, or start your script with torchrun"
            raise refusal(Code.MODULE_FAILED, message, help=help) from None
    (folder / _PLAN).write_bytes(pickle.dumps((content.getvalue(), spans)))


class _Pickler(pickle.Pickler):
    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, type | FunctionType) and value.__module__ == "__main__":
            raise pickle.PicklingError(f"`{value.__qualname__}` exists only in the running script")
        if not isinstance(value, BaseModel):
            return NotImplemented
        # Without what it has cached, such as a tokenizer's native object.
        state = value.__getstate__()
        fields = {name: each for name, each in state["__dict__"].items() if name in type(value).model_fields}
        return object.__new__, (type(value),), state | {"__dict__": fields}
