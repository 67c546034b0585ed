"""One-dimensional convolution, tuned for CPUs."""

from torch.nn.functional import conv1d

__all__ = ["conv1d"]
