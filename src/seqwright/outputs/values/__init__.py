"""Numbers, per step or per sequence."""

from seqwright.outputs.values.output import Values

__all__ = ["Values"]
