"""The ways to split text, each of which fits a vocabulary on the training data."""

import io
import re
from abc import abstractmethod
from collections import Counter
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal

import sentencepiece
from pydantic import BeforeValidator

from seqwright.files import read_bytes
from seqwright.findings import Code, Location, refusal
from seqwright.settings import Choice, Count, FilePath, OneOf
from seqwright.tokens.vocabulary import UNKNOWN, Vocabulary, split_plainly

# More lines than this cost SentencePiece time and memory, and no longer change its pieces.
_MOST_TRAINING_LINES = 500_000


class Tokenizer(Choice):
    @abstractmethod
    def fit(self, texts: Sequence[str]) -> Vocabulary: ...

    def files_read(self) -> Sequence[Path]:
        return ()


class Space(Tokenizer):
    """Whole words."""

    kind = "space"

    size: Count | None = None  # keep only the commonest

    def fit(self, texts: Sequence[str]) -> Vocabulary:
        return _commonest(texts, "space", self.size)


class Characters(Tokenizer):
    kind = "characters"

    def fit(self, texts: Sequence[str]) -> Vocabulary:
        return _commonest(texts, "characters", None)


def _commonest(texts: Sequence[str], split: Literal["space", "characters"], size: int | None) -> Vocabulary:
    counts = Counter(piece for text in texts for piece in split_plainly(text, split) if piece != UNKNOWN)
    tokens = [token for token, _ in counts.most_common(size)]
    return Vocabulary(split=split, tokens=[*tokens, UNKNOWN], unknown=len(tokens))


class SentencePiece(Tokenizer):
    """Subwords, trained here. Small data may give fewer than `size`."""

    kind = "sentencepiece"
    reserved: ClassVar[Collection[str]] = ("sampling",)

    size: Count = 8000
    algorithm: Literal["bpe", "unigram"] = "bpe"

    def fit(self, texts: Sequence[str]) -> Vocabulary:
        model = io.BytesIO()
        try:
            sentencepiece.SentencePieceTrainer.train(
                sentence_iterator=iter(texts[:: 1 + len(texts) // _MOST_TRAINING_LINES]),
                model_writer=model,
                model_type=self.algorithm,
                vocab_size=min(self.size, 2**20),
                hard_vocab_limit=False,
                character_coverage=1.0,
                max_sentence_length=2**20,
                bos_id=-1,
                eos_id=-1,
                num_threads=2,  # fixed, as the pieces depend on it
                minloglevel=2,
            )
        except (RuntimeError, ValueError) as error:
            if needed := re.search(r"required_chars\. \d+ vs (\d+)", str(error)):
                message = f"{self.size} pieces cannot hold the characters of the text"
                raise refusal(Code.INVALID_VALUE, message, ("size",), f"set `size` to over {needed[1]}") from None
            message = f"SentencePiece cannot be trained on this text: {error}"
            raise refusal(Code.INVALID_VALUE, message, help="try `tokenizer: characters`") from None
        return _from_sentencepiece(model.getvalue())


class ModelFile(Tokenizer):
    """A SentencePiece model that was trained elsewhere."""

    kind = "file"

    path: FilePath

    def fit(self, texts: Sequence[str]) -> Vocabulary:
        try:
            return _from_sentencepiece(read_bytes(self.path))
        except (RuntimeError, ValueError):
            help = "name the `.model` file that SentencePiece wrote"
            raise refusal(
                Code.UNREADABLE_FILE, "this is no SentencePiece model", Location.of(self.path), help
            ) from None

    def files_read(self) -> Sequence[Path]:
        return [self.path]


def _from_sentencepiece(model: bytes) -> Vocabulary:
    processor = sentencepiece.SentencePieceProcessor()
    processor.load_from_serialized_proto(model)
    tokens = processor.id_to_piece(list(range(processor.get_piece_size())))
    return Vocabulary(split="sentencepiece", tokens=tokens, unknown=processor.unk_id(), sentencepiece_model=model)


def _path_as_model_file(given: Any) -> Any:
    return {"type": ModelFile.kind, "path": given} if isinstance(given, str) and re.search(r"[./]", given) else given


AnyTokenizer = Annotated[
    Tokenizer,
    OneOf("tokenizer", [SentencePiece, Space, Characters, ModelFile], default=SentencePiece.kind),
    BeforeValidator(_path_as_model_file),
]
