"""Recordings, and the features made from them."""

from seqwright.inputs.audio.input import Audio

__all__ = ["Audio"]
