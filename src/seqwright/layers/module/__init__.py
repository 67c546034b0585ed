"""This package makes the user's own `torch.nn.Module` a layer."""

from seqwright.layers.module.layer import Module
from seqwright.layers.module.source import Given

__all__ = ["Given", "Module"]
