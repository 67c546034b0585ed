"""These checks find out whether training fits in memory, from single examples and without using that memory up."""

import math
import sys
import weakref
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

import numpy as np
import psutil
import torch
from torch import Tensor, nn

from seqwright.data.examples import Indices
from seqwright.findings import Code, RefusedError, counted, in_bytes, refusal
from seqwright.model import Network
from seqwright.model.length_checks import front_steps
from seqwright.model.summary import named_layers
from seqwright.ops.devices import is_out_of_memory
from seqwright.training import Plan
from seqwright.training.learner import Learner

if sys.platform != "win32":
    import resource

_BYTES_PER_PARAMETER = 16  # float32: the weight, its gradient and two moments
# A step holds what the backward pass needs, with gaps between, and a few working copies of the largest tensor.
_SLACK, _WORKING_COPIES = 1.2, 3
_ADVISED_SHARE = 0.7  # of the room, as other programs come and go
_MOST_LEFT_OUT = 0.1
_CONTAINER_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")


def free_memory(device: torch.device) -> int:
    """Return the bytes that this process can still take, under the limits of machine, container and `ulimit`."""
    if device.type == "cuda":  # the driver counts as used the blocks that torch keeps for its next tensors
        cached = torch.cuda.memory_reserved(device) - torch.cuda.memory_allocated(device)
        return torch.cuda.mem_get_info(device)[0] + cached
    if device.type == "mps":  # it shares the machine's memory, up to a limit of its own
        held = torch.mps.current_allocated_memory()
        shared = psutil.virtual_memory().available + torch.mps.driver_allocated_memory() - held
        return max(0, min(shared, torch.mps.recommended_max_memory() - held))
    used = psutil.Process().memory_info()
    rooms = [psutil.virtual_memory().available]
    for path in _CONTAINER_LIMITS:
        with suppress(OSError, ValueError):  # absent, or `max`
            rooms.append(int(Path(path).read_bytes()) - used.rss)
    if sys.platform == "linux":
        for kind, taken in ((resource.RLIMIT_AS, used.vms), (resource.RLIMIT_DATA, used.data)):
            if (limit := resource.getrlimit(kind)[0]) != resource.RLIM_INFINITY:
                rooms.append(limit - taken)
    return max(0, min(rooms))


def peak_memory(device: torch.device) -> int:
    """Return the most bytes that this process has held on `device`."""
    if device.type == "cuda":
        return torch.cuda.max_memory_allocated(device)
    if device.type == "mps":  # it keeps what it has once taken
        return torch.mps.driver_allocated_memory()
    if sys.platform == "win32":
        return int(psutil.Process().memory_info().peak_wset)
    if sys.platform == "linux":  # whose `ru_maxrss` starts from the peak of the parent process
        return 1024 * int(Path("/proc/self/status").read_bytes().partition(b"VmHWM:")[2].split()[0])
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)


@contextmanager
def capped() -> Iterator[None]:
    """Make a request for more memory than is free fail at once. Linux would grant it, and kill the process later."""
    if sys.platform != "linux" or torch.cuda.is_initialized():  # CUDA reserves far more addresses than it uses
        yield
        return
    before = resource.getrlimit(resource.RLIMIT_DATA)
    cap = psutil.Process().memory_info().data + free_memory(torch.device("cpu"))
    resource.setrlimit(resource.RLIMIT_DATA, (cap if before[0] < 0 else min(cap, before[0]), before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_DATA, before)


def room_for_batches(plan: Plan) -> int:
    """Return the bytes that the weights and the optimizer will leave, or refuse if they do not fit."""
    architecture, states = plan.spec.architecture, plan.spec.states
    with torch.device("meta"):
        network = Network(architecture, states)
    fixed = sum(each.numel() for each in network.fixed_weights().values())  # these have no gradient and no moments
    needed = (_parameters(network) - fixed * 3 // 4) * _BYTES_PER_PARAMETER
    free = free_memory(plan.settings.torch_device())
    if needed > free:
        largest = max(named_layers(architecture, states, network), key=lambda layer: _parameters(layer.module))
        message = (
            f"training {_parameters(network):,} parameters takes {in_bytes(needed)}, but {in_bytes(free)} are free"
        )
        help = (
            f"about {int(_ADVISED_SHARE * free) // _BYTES_PER_PARAMETER:,} parameters would fit: "
            f"start with `{largest.name}`, which has {_parameters(largest.module):,}"
        )
        raise refusal(Code.OUT_OF_MEMORY, message, largest.key, help)
    return free - needed


def _parameters(module: nn.Module) -> int:
    return sum(each.numel() for each in module.parameters())


def costliest(plan: Plan, batches: Sequence[Indices]) -> list[Indices]:
    """Return the batch with the most padded steps, and that with the longest example, as attention is quadratic."""
    longest = max(batches, key=lambda batch: int(plan.batcher.lengths[batch].max()))
    largest = max(batches, key=lambda batch: padded_steps(plan, batch))
    return [largest] if largest is longest else [largest, longest]


def padded_steps(plan: Plan, batch: Indices) -> int:
    return len(batch) * sum(int(steps[batch].max()) for steps in plan.batcher.steps)


def require_room(learner: Learner, batch: Indices, room: int) -> float:
    """Return the bytes of a step on a batch, judging by its longest example, and refuse more than `room`."""
    longest = batch[learner.plan.batcher.lengths[batch].argmax()]
    if (alone := _footprint(learner, np.array([longest]))) * len(batch) <= room:
        return alone * len(batch)
    if alone > room:
        raise too_large(learner.plan, batch, room, alone, _ADVISED_SHARE * room / alone)
    # Some of what one example takes, such as transformed weights, is the same for any number.
    each = max(_footprint(learner, np.array([longest] * 2)) - alone, 1)
    if (needed := alone + each * (len(batch) - 1)) > room:
        raise too_large(learner.plan, batch, room, needed, max(1, 1 + (_ADVISED_SHARE * room - alone) / each))
    return needed


def _footprint(learner: Learner, indices: Indices) -> float:
    """Return the bytes of a step on these examples. What its backward pass would need is counted, and dropped."""
    seen = weakref.WeakSet(weight.untyped_storage() for weight in learner.network.parameters())
    sizes = [0]

    def count(tensor: Tensor) -> None:
        if (storage := tensor.untyped_storage()) not in seen:
            seen.add(storage)
            sizes.append(storage.nbytes())

    try:
        with torch.autograd.graph.saved_tensors_hooks(count, lambda _: torch.empty(0)):
            learner.first_loss(indices, np.random.default_rng(0))
    except (MemoryError, RuntimeError) as error:
        if is_out_of_memory(error):
            return math.inf
        raise
    return _SLACK * sum(sizes) + _WORKING_COPIES * max(sizes)


def too_large(plan: Plan, batch: Indices, room: int, needed: float, fitting: float) -> RefusedError:
    """Return the refusal of a batch that does not fit, with settings that would.

    `needed` bytes are infinite if unknown. So many of the longest example are `fitting`, perhaps a part of one.
    """
    architecture, index = plan.spec.architecture, int(batch[plan.batcher.lengths[batch].argmax()])
    steps = front_steps(architecture, plan.train.take(np.array([index])))
    name = max(steps, key=lambda name: int(steps[name][0]))
    length, input = int(plan.train[name].lengths[index]), architecture.inputs.get(name)
    what = "the longest example alone" if fitting < 1 else f"a batch of {counted(len(batch), 'example')}"
    message = (
        f"{in_bytes(room)} of memory are free for a step, but {what} takes "
        f"{'more' if math.isinf(needed) else f'about {in_bytes(needed)}'}; the longest has "
        f"{input.describe_length(length) if input else counted(length, 'step')}, at {plan.train[name].places[index]}"
    )
    # Memory grows at least as fast as the length. If nothing is known, we guess.
    alone = length * (fitting or 1 / 4)
    in_batches = _shorter_examples(plan, name, alone / len(batch))
    ways = [_smaller_batches(plan, index, int(fitting)), in_batches or _shorter_examples(plan, name, alone)]
    otherwise = "cut the examples into shorter ones (for series, with `window`), or use smaller layers"
    return refusal(Code.OUT_OF_MEMORY, message, ("train", "batch_size"), "; or ".join(filter(None, ways)) or otherwise)


def _smaller_batches(plan: Plan, longest: int, examples: int) -> str | None:
    if not examples:
        return None
    size = examples * (1 if plan.batcher.costs is None else int(plan.batcher.costs[longest]))
    together = plan.settings.accumulate * math.ceil(plan.batcher.size / size)
    return f"set `batch_size: {size}`, and `accumulate: {together}` to keep the size of a step"


def _shorter_examples(plan: Plan, name: str, limit: float) -> str | None:
    lengths, unit = plan.train[name].lengths, plan.spec.architecture.step_duration(name)
    if not 0 < (longer := int((lengths > limit).sum())) <= max(_MOST_LEFT_OUT * len(lengths), 1) < len(lengths):
        return None
    most = math.ceil(1000 * lengths[lengths <= limit].max() * unit) / 1000
    return f"set `lengths: {{{name}: {{max: {most:.10g}}}}}`, which leaves out {counted(longer, 'example')}"
