"""`normalized_wer` forgives a transcript its case and punctuation, or by Whisper's rules its way with English."""

import json
import unicodedata
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from seqwright.outputs.metrics.text import word_error_rate

NORMALIZED_WER = "normalized_wer"


@dataclass(frozen=True)
class Normalizer:
    """A `Normalizer` rewrites the references and the predictions alike."""

    rule: str  # as it is printed
    rewrite: Callable[[str], str]

    def score(self, values: Sequence[str], references: Sequence[str]) -> dict[str, float | None]:
        return {NORMALIZED_WER: word_error_rate(list(map(self.rewrite, values)), list(map(self.rewrite, references)))}


def _bare(text: str) -> str:
    """An apostrophe joins, as in `don't`, and all other punctuation parts words."""
    letters = unicodedata.normalize("NFKC", text).casefold().replace("'", "").replace("\u2019", "")
    return " ".join("".join(" " if unicodedata.category(each)[0] == "P" else each for each in letters).split())


PLAIN = Normalizer("without case and punctuation", _bare)


def whisper_english(spellings: bytes) -> Normalizer:
    """Return Whisper's normaliser, given its table of British `spellings` as JSON."""
    from transformers.models.whisper.english_normalizer import EnglishTextNormalizer

    rule = "by Whisper's English normaliser: no case, punctuation or contractions, numbers as digits, American spelling"
    return Normalizer(rule, EnglishTextNormalizer(json.loads(spellings)))
