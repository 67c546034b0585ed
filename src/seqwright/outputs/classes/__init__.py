"""A `classes` output gives a class, or a set of them, for each step or for each sequence."""

from seqwright.outputs.classes.output import Classes

__all__ = ["Classes"]
