"""This package reads, estimates, scores and writes back-off n-gram language models."""

from seqwright.decoding.ngrams.estimate import estimate_ngrams
from seqwright.decoding.ngrams.model import NgramModel, read_arpa

__all__ = ["NgramModel", "estimate_ngrams", "read_arpa"]
