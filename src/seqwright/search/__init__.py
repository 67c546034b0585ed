"""From scores to token sequences."""

from seqwright.search.beam import Decoder, Hypothesis, beam_search
from seqwright.search.greedy import best_paths

__all__ = ["Decoder", "Hypothesis", "beam_search", "best_paths"]
