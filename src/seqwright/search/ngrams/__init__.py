"""Back-off n-gram language models: reading, estimating, scoring and writing them."""

from seqwright.search.ngrams.cache import read_arpa
from seqwright.search.ngrams.estimate import estimate_ngrams
from seqwright.search.ngrams.model import NgramModel

__all__ = ["NgramModel", "estimate_ngrams", "read_arpa"]
