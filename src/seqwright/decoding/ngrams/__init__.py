"""Back-off n-gram language models: reading, estimating, scoring and writing them."""

from seqwright.decoding.ngrams.cache import read_arpa
from seqwright.decoding.ngrams.estimate import estimate_ngrams
from seqwright.decoding.ngrams.model import NgramModel

__all__ = ["NgramModel", "estimate_ngrams", "read_arpa"]
