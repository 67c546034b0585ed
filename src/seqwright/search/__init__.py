"""From scores to token sequences: beam searches, and the n-gram models that guide them."""

from seqwright.search.beam import Decoder, Hypothesis, beam_search
from seqwright.search.frames import FrameDecoder, FramePath, FrameSearch, Spellings, best_path
from seqwright.search.ngrams import NgramModel, estimate_ngrams, read_arpa

__all__ = [
    "Decoder",
    "FrameDecoder",
    "FramePath",
    "FrameSearch",
    "Hypothesis",
    "NgramModel",
    "Spellings",
    "beam_search",
    "best_path",
    "estimate_ngrams",
    "read_arpa",
]
