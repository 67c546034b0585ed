"""This package holds the `audio` input, and the features that it makes from recordings."""

from seqwright.inputs.audio.input import Audio

__all__ = ["Audio"]
