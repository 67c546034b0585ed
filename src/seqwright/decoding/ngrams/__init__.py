"""This package reads, estimates, scores and writes back-off n-gram language models."""

from seqwright.decoding.ngrams.estimate import estimate_ngrams
from seqwright.decoding.ngrams.loading import ngrams_from_arrays, read_ngrams
from seqwright.decoding.ngrams.model import NgramModel

__all__ = ["NgramModel", "estimate_ngrams", "ngrams_from_arrays", "read_ngrams"]
