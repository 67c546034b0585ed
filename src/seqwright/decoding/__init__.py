"""This package turns scores into token sequences, by beam searches that n-gram models may guide."""

from seqwright.decoding.autoregressive import (
    DecoderState,
    Hypothesis,
    SpecialIds,
    StepDecoder,
    TextSearch,
    beam_search,
    primed,
    sample_texts,
)
from seqwright.decoding.frame_search import FrameDecoder, FramePath, FrameSearch, best_path
from seqwright.decoding.ngrams import NgramModel, estimate_ngrams, ngrams_from_arrays, read_ngrams
from seqwright.decoding.prefix_tree import Spellings

__all__ = [
    "DecoderState",
    "FrameDecoder",
    "FramePath",
    "FrameSearch",
    "Hypothesis",
    "NgramModel",
    "SpecialIds",
    "Spellings",
    "StepDecoder",
    "TextSearch",
    "beam_search",
    "best_path",
    "estimate_ngrams",
    "ngrams_from_arrays",
    "primed",
    "read_ngrams",
    "sample_texts",
]
