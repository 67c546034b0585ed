"""From scores to token sequences: beam searches, and the n-gram models that guide them."""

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
from seqwright.decoding.frames import FrameDecoder, FramePath, FrameSearch, Spellings, best_path
from seqwright.decoding.ngrams import NgramModel, estimate_ngrams, read_arpa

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
    "primed",
    "read_arpa",
    "sample_texts",
]
