"""This package computes one-dimensional convolutions, tuned for CPUs."""

from seqwright.ops.conv.dispatch import conv1d

__all__ = ["conv1d"]
