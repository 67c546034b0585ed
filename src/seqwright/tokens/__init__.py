"""Text to token ids and back."""

from seqwright.tokens.field import TextField, TextState
from seqwright.tokens.tokenizers import AnyTokenizer, Characters, Lexicon, SentencePiece, Space, Tokenizer
from seqwright.tokens.vocabulary import Vocabulary

__all__ = [
    "AnyTokenizer",
    "Characters",
    "Lexicon",
    "SentencePiece",
    "Space",
    "TextField",
    "TextState",
    "Tokenizer",
    "Vocabulary",
]
