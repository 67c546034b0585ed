"""Text to token ids and back."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from seqwright.tokenizers.listed import Listed
from seqwright.tokenizers.pretrained import AnyPretrained, Pretrained
from seqwright.tokenizers.tokenizers import (
    AnyTokenizer,
    Characters,
    Lexicon,
    SentencePiece,
    Space,
    Tokenizer,
    VocabularyFile,
)
from seqwright.tokenizers.vocabulary import Vocabulary

if TYPE_CHECKING:
    from seqwright.tokenizers.field import TextField, TextState
else:

    def __getattr__(name: str) -> Any:
        """The fields are imported on first use: they need torch, and building a vocabulary does not."""
        if name not in __all__:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module("seqwright.tokenizers.field"), name)


__all__ = [
    "AnyPretrained",
    "AnyTokenizer",
    "Characters",
    "Lexicon",
    "Listed",
    "Pretrained",
    "SentencePiece",
    "Space",
    "TextField",
    "TextState",
    "Tokenizer",
    "Vocabulary",
    "VocabularyFile",
]
