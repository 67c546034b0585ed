"""This package holds the `text` input, with an embedding of its own or with a base model."""

from seqwright.inputs.text.input import Text

__all__ = ["Text"]
