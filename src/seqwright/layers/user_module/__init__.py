"""This package makes the user's own `torch.nn.Module` a layer."""

from seqwright.layers.user_module.layer import Module
from seqwright.layers.user_module.source import Given

__all__ = ["Given", "Module"]
