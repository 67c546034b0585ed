"""This module knows the devices that torch computes on: the CPU, CUDA's GPUs, and Apple's as `mps`."""

import os

import torch


def chosen_device(name: str = "auto") -> torch.device:
    """Return this process's device. Those of one machine take its CUDA GPUs in order, from the one that is named."""
    if name == "cpu" or not torch.cuda.is_available():
        return torch.device("cpu")
    return torch.device("cuda", int(name.partition(":")[2] or 0) + int(os.environ.get("LOCAL_RANK", 0)))


def device_name(device: torch.device) -> str:
    """Return a device with its model, such as `cuda:0 NVIDIA L4`."""
    return f"{device} {torch.cuda.get_device_name(device)}" if device.type == "cuda" else str(device)
