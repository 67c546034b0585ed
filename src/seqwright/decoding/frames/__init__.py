"""Decoding a score for each frame and class, as CTC and ASG give them."""

from seqwright.decoding.frames.decoder import FrameDecoder
from seqwright.decoding.frames.lexicon import Spellings
from seqwright.decoding.frames.path import FramePath, best_path
from seqwright.decoding.frames.settings import FrameSearch

__all__ = ["FrameDecoder", "FramePath", "FrameSearch", "Spellings", "best_path"]
