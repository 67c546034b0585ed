"""Each process of a run takes its shard of every step. The first, the leader, also decides, writes and talks."""

import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from datetime import timedelta
from pathlib import Path
from typing import Any

import safetensors.torch
import torch
import torch.distributed as dist
from torch import Tensor

from seqwright.data.examples import Indices
from seqwright.files import writing
from seqwright.findings import Code, RefusedError, refusal

# The others wait while the leader evaluates. A process that dies is noticed at once, as its connections close.
_LONGEST_WAIT = timedelta(hours=2)

# In place of a step, in an order.
FINISHED, INTERRUPTED = -1, -2
# In place of torchrun's address: a file through which processes meet that any launcher has started.
RENDEZVOUS = "SEQWRIGHT_RENDEZVOUS"


def is_one_of_several() -> bool:
    """Return whether torchrun or another launcher has started this process with others."""
    can_meet = "MASTER_ADDR" in os.environ or RENDEZVOUS in os.environ
    return can_meet and "RANK" in os.environ and os.environ.get("WORLD_SIZE", "1") != "1"


def is_leader() -> bool:
    """Return whether this process is the one that writes files and talks to the user."""
    return not is_one_of_several() or os.environ["RANK"] == "0"


@dataclass(frozen=True)
class ProcessGroup:
    """A `ProcessGroup` joins processes that make the same calls in the same order. One alone needs no rendezvous."""

    rank: int = 0
    size: int = 1

    def shard(self, batches: Sequence[Indices]) -> list[Indices]:
        """Deal out examples in turn. Batches are sorted by length, so every process gets about as much work."""
        slices, dealt = [], 0
        for batch in batches:
            slices.append(batch[(self.rank - dealt) % self.size :: self.size])
            dealt += len(batch)
        return [each for each in slices if len(each)]

    def agree_on_step(
        self, step: int = 0, rate: float = 0.0, *, wants_to_stop: bool = False
    ) -> tuple[int, float, bool]:
        """Return the step and the rate that the leader alone passes, and whether any process wants to stop."""
        steps, rate, wishes = self.sum_numbers([step, rate, wants_to_stop])
        return int(steps), rate, bool(wishes)

    def sum_numbers(self, numbers: Sequence[float]) -> list[float]:
        return self.all_reduce(torch.tensor(numbers, dtype=torch.float64)).tolist() if self.size > 1 else list(numbers)

    def all_reduce(self, tensor: Tensor) -> Tensor:
        with _reaching_the_others():
            dist.all_reduce(tensor)
        return tensor

    def broadcast(self, tensors: Mapping[str, Tensor]) -> Mapping[str, Tensor]:
        """Return the leader's `tensors`. Other machines need not see its folder."""
        if self.size == 1:
            return tensors
        plain = {name: tensor.detach().cpu().contiguous() for name, tensor in tensors.items()}
        return safetensors.torch.load(self.broadcast_bytes(safetensors.torch.save(plain)))

    def broadcast_bytes(self, content: bytes) -> bytes:
        [size] = self.sum_numbers([0 if self.rank else len(content)])
        buffer = bytearray(int(size) if self.rank else content)
        with _reaching_the_others():
            dist.broadcast(torch.frombuffer(buffer, dtype=torch.uint8), 0)
        return bytes(buffer)


@contextmanager
def joined(device: torch.device, **rendezvous: Any) -> Iterator[ProcessGroup]:
    """Meet the others, by default as the launcher has arranged."""
    by_file = not rendezvous and RENDEZVOUS in os.environ
    meeting = _through_file(Path(os.environ[RENDEZVOUS])) if by_file else nullcontext(rendezvous)
    on_gpus = device.type == "cuda"
    if on_gpus and not dist.is_nccl_available():
        raise _nccl_failed("this build of torch has none", "train in one process, or on Linux")
    with meeting as arguments, torch.cuda.device(device) if on_gpus else nullcontext():
        with _reaching_the_others():
            dist.init_process_group("cpu:gloo,cuda:nccl" if on_gpus else "gloo", timeout=_LONGEST_WAIT, **arguments)
        try:
            if on_gpus:
                _start_nccl(device)
            yield ProcessGroup(dist.get_rank(), dist.get_world_size())
        finally:
            dist.destroy_process_group()


def _start_nccl(device: torch.device) -> None:
    """NCCL sets itself up at its first exchange. All processes have just met, so a failure now is no lost one."""
    try:
        dist.all_reduce(probe := torch.ones(1, device=device))
        probe.item()
    except (RuntimeError, ValueError) as error:
        help = "set NCCL_DEBUG=INFO for its own account; in a container, raise `--shm-size`"
        raise _nccl_failed(" ".join(str(error).split()), help) from None


def _nccl_failed(reason: str, help: str) -> RefusedError:
    return refusal(Code.NCCL_FAILED, f"NCCL cannot connect the GPUs: {reason}", help=help)


@contextmanager
def _through_file(path: Path) -> Iterator[dict[str, Any]]:
    """Remove the file afterwards, as it would mislead the next run. The store does so only if it is ever collected."""
    with writing(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.touch()
    rank, size = int(os.environ["RANK"]), int(os.environ["WORLD_SIZE"])
    store = dist.FileStore(str(path), size)  # type: ignore[attr-defined]
    try:
        yield {"store": store, "rank": rank, "world_size": size}
    finally:
        path.unlink(missing_ok=True)


def process_lost(reason: str) -> RefusedError:
    """Return the error for a process that has died or cannot be reached."""
    help = "see what that process said; started again, the run goes on from its last checkpoint"
    if RENDEZVOUS in os.environ:
        help += f"; first remove `{os.environ[RENDEZVOUS]}`, if processes that were killed have left it"
    return refusal(
        Code.PROCESS_LOST, f"another process of this run has stopped or is out of reach: {reason}", help=help
    )


@contextmanager
def _reaching_the_others() -> Iterator[None]:
    try:
        yield
    except RuntimeError as error:
        first_line = str(error).partition("\n")[0]
        reason = first_line.partition("] ")[2] if first_line.startswith("[") else first_line  # after gloo's own line
        raise process_lost(reason.partition(". ")[0]) from None
