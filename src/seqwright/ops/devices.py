"""This module knows the devices that torch computes on: the CPU, CUDA's GPUs, and Apple's as `mps`."""

import os
import re

import torch
from torch import Tensor

# As the CPU's allocator says it, that of `mps` or CUDA's driver, cuBLAS and cuDNN.
_OUT_OF_MEMORY = ("can't allocate memory", "out of memory", "_ALLOC_FAILED", "_ALLOCATION_FAILED")
DEVICE_NAMES = "`auto`, `cpu`, `cuda`, `cuda:N` or `mps`"


def is_device_name(name: str) -> bool:
    return bool(re.fullmatch(r"auto|cpu|mps|cuda(:[0-9]{1,4})?", name))


def has_device(name: str) -> bool:
    """Tell whether torch finds the device of that valid `name` on this machine."""
    kind, _, index = name.partition(":")
    return kind in ("auto", "cpu") or bool(int(index or 0) < torch.get_device_module(kind).device_count())


def chosen_device(name: str = "auto") -> torch.device:
    """Return this process's device. Those of one machine take its CUDA GPUs in order, from the one that is named."""
    if name == "mps":
        return torch.device("mps")
    if name == "cpu" or not torch.cuda.is_available():
        return torch.device("cpu")
    return torch.device("cuda", int(name.partition(":")[2] or 0) + int(os.environ.get("LOCAL_RANK", 0)))


def device_name(device: torch.device) -> str:
    """Return a device with its model, such as `cuda:0 NVIDIA L4`."""
    return f"{device} {torch.cuda.get_device_name(device)}" if device.type == "cuda" else str(device)


def seed_generators(seed: int, device: torch.device) -> None:
    """Seed the generator of the CPU and that of `device`. `torch.manual_seed` would seed those of other GPUs too."""
    torch.default_generator.manual_seed(seed)
    if device.type == "cuda":
        with torch.cuda.device(device):
            torch.cuda.manual_seed(seed)
    elif device.type == "mps":
        torch.mps.manual_seed(seed)


def is_out_of_memory(error: BaseException) -> bool:
    """Tell whether an error means that the memory of any device has run out."""
    is_said = isinstance(error, RuntimeError) and any(words in str(error) for words in _OUT_OF_MEMORY)
    return is_said or isinstance(error, MemoryError | torch.OutOfMemoryError)


def upload(tensor: Tensor, device: torch.device | str) -> Tensor:
    """Copy a tensor to `device`. A plain `to` would first wait for all the work that a CUDA GPU has queued."""
    return tensor.to(device, non_blocking=torch.device(device).type == "cuda")
