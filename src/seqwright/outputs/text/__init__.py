"""A `text` output is free text, from an attention decoder."""

from seqwright.outputs.text.output import Text

__all__ = ["Text"]
