"""What a checkpoint holds beyond a model. Optimizers check nothing, and fused ones would write out of bounds."""

from collections.abc import Mapping
from pathlib import Path

import torch
from torch import Tensor

from seqwright.findings import quoted
from seqwright.model.consistency import blaming
from seqwright.model.file import Contents, read_without_code
from seqwright.training.averages import MOVING_AVERAGE
from seqwright.training.optimizers import Optimizer
from seqwright.training.position import TrainerState


def read_checkpoint(path: Path) -> Contents:
    saved = read_without_code(path)
    with blaming(path):
        if saved.training_position is not None:
            TrainerState.model_validate_json(saved.training_position)
        for name, tensor in saved.training_tensors.items():
            weight = saved.weights.get(name.removeprefix(MOVING_AVERAGE))
            if name.startswith(MOVING_AVERAGE) and (weight is None or _form(tensor) != _form(weight)):
                raise ValueError(f"{quoted(name)} fits none of its weights")
    return saved


def require_state(optimizer: Optimizer, parameters: Mapping[str, Tensor], saved: Mapping[str, Tensor]) -> None:
    """Raises `ValueError` unless, for each of `parameters`, `saved` has nothing or just what `optimizer` keeps."""
    probe = torch.zeros(2, requires_grad=True)
    probe.grad = torch.ones(2)
    built = optimizer.build([{"params": [probe], "lr": 0.1, "weight_decay": 0.0}])
    built.step()
    states: dict[str, dict[str, Tensor]] = {}
    for path, tensor in saved.items():
        name, _, key = path.rpartition("/")
        states.setdefault(name, {})[key] = tensor
    for name in sorted(states.keys() & parameters.keys()):
        wanted = {key: _form(parameters[name] if own.ndim else own) for key, own in built.state[probe].items()}
        found = {key: _form(tensor) for key, tensor in states[name].items()}
        if found != wanted or states[name].get("step", 0) < 0:
            raise ValueError(f"the state of {quoted(name)} is not what `{optimizer.kind}` keeps")


def _form(tensor: Tensor) -> tuple[torch.Size, torch.dtype]:
    return tensor.shape, tensor.dtype
