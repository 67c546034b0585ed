"""From scores to token sequences: beam searches, and the n-gram models that guide them."""

from seqwright.decoding.beam import beam_search
from seqwright.decoding.decoder import Decoder, DecoderState, Hypothesis, TextSearch
from seqwright.decoding.frames import FrameDecoder, FramePath, FrameSearch, Spellings, best_path
from seqwright.decoding.ngrams import NgramModel, estimate_ngrams, read_arpa
from seqwright.decoding.sampling import sample_texts

__all__ = [
    "Decoder",
    "DecoderState",
    "FrameDecoder",
    "FramePath",
    "FrameSearch",
    "Hypothesis",
    "NgramModel",
    "Spellings",
    "TextSearch",
    "beam_search",
    "best_path",
    "estimate_ngrams",
    "read_arpa",
    "sample_texts",
]
