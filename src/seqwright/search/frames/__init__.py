"""Decoding a score for each frame and class, as CTC and ASG give them."""

from seqwright.search.frames.decoder import FrameDecoder
from seqwright.search.frames.lexicon import Spellings
from seqwright.search.frames.path import FramePath, best_path
from seqwright.search.frames.settings import FrameSearch

__all__ = ["FrameDecoder", "FramePath", "FrameSearch", "Spellings", "best_path"]
