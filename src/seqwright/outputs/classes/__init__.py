"""A class, per step or per sequence."""

from seqwright.outputs.classes.output import Classes

__all__ = ["Classes"]
