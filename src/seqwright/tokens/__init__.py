"""Text to token ids and back."""

from seqwright.tokens.field import TextField
from seqwright.tokens.tokenizers import AnyTokenizer, Characters, SentencePiece, Space, Tokenizer
from seqwright.tokens.vocabulary import Vocabulary

__all__ = ["AnyTokenizer", "Characters", "SentencePiece", "Space", "TextField", "Tokenizer", "Vocabulary"]
