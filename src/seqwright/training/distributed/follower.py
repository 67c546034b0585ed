"""Every process but the leader is a worker: it takes the steps that it is told to, and decides and writes nothing."""

import hashlib
import json
import os
import sys
import threading
from pathlib import Path

from seqwright.findings import Code, RefusedError, refusal
from seqwright.ops.allocator import keep_freed_memory
from seqwright.ops.torch_state import standard_torch_state
from seqwright.training.distributed.group import FINISHED, INTERRUPTED
from seqwright.training.distributed.launch import meeting, read_plan
from seqwright.training.learner import Learner
from seqwright.training.plan import StepBatches
from seqwright.training.signals import SignalHandler


def follow(learner: Learner) -> None:
    """Take steps until the leader is done. Raise `KeyboardInterrupt` once it has saved and stopped for a signal."""
    synchronize(learner)
    batches, signals = StepBatches(learner.plan), SignalHandler()
    with signals.deferred():
        while True:
            step, rate, _ = learner.group.agree_on_step(wants_to_stop=signals.requested)
            if step == INTERRUPTED:
                raise KeyboardInterrupt
            if step == FINISHED:
                return
            learner.update(batches[step], step, rate)


def synchronize(learner: Learner) -> None:
    """Give every process the leader's weights and optimizer."""
    group = learner.group
    if group.size == 1:
        return
    own = _fingerprint(learner)
    [strangers] = group.sum_numbers([group.broadcast_bytes(own) != own])
    if strangers:
        message = f"the data, the network or `train` differs from the leader's in {strangers:.0f} of the processes"
        raise refusal(Code.CHECKPOINT_MISMATCH, message, help="give every machine the same config and the same files")
    weights, tensors = group.broadcast(learner.network.weights()), group.broadcast(learner.optimizer_tensors())
    if group.rank:
        learner.network.load_weights(weights)
        learner.load_optimizer_tensors(tensors)


def _fingerprint(learner: Learner) -> bytes:
    """Hash the settings, the shapes and the data, but no paths, which may differ between machines."""
    plan = learner.plan
    settings = plan.settings.model_dump(mode="json", exclude={"start_from", "device"})
    shapes = [list(tensor.shape) for tensor in learner.network.weights().values()]
    return hashlib.sha256(json.dumps([settings, shapes, plan.train.digests, len(plan.train)]).encode()).digest()


def _end_with_the_leader() -> None:
    os.read(sys.stdin.fileno(), 1)
    os._exit(1)


def main() -> None:
    """Run a process that `launch` has started. Its arguments are the meeting folder, its rank and the group size."""
    folder, rank, size = Path(sys.argv[1]), int(sys.argv[2]), int(sys.argv[3])
    threading.Thread(target=_end_with_the_leader, daemon=True).start()
    plan = read_plan(folder)
    keep_freed_memory(plan.possible_lengths)
    try:
        with standard_torch_state(grad=True), meeting(plan, folder, rank, size) as group:
            follow(Learner(plan, group))
    except KeyboardInterrupt:
        sys.exit(1)
    except RefusedError as refused:
        # The leader has met the same and says so, but NCCL tells the cause only to the process that has it.
        sys.exit(f"process {rank}: {first.message}" if (first := refused.findings[0]).code == Code.NCCL_FAILED else 1)
