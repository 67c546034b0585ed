"""Tokenizers turn text into token ids and back.

A config holds `TokenizerSettings`, which are fitted to the training text and give a `Tokenizer`.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from seqwright.tokenizers.base import Tokenizer
from seqwright.tokenizers.fixed_vocabulary import ListedTokenizer
from seqwright.tokenizers.settings import (
    AnyTokenizerSettings,
    Characters,
    Lexicon,
    SentencePiece,
    Space,
    TokenizerSettings,
    VocabularyFile,
)
from seqwright.tokenizers.word_vectors import AnyPretrained, Pretrained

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
    "AnyTokenizerSettings",
    "Characters",
    "Lexicon",
    "ListedTokenizer",
    "Pretrained",
    "SentencePiece",
    "Space",
    "TextField",
    "TextState",
    "Tokenizer",
    "TokenizerSettings",
    "VocabularyFile",
]
