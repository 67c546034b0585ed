"""The ways to split text, each of which fits a vocabulary on the training data."""

import io
import re
from abc import abstractmethod
from collections import Counter
from collections.abc import Collection, Sequence
from functools import partial
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal

import sentencepiece
from pydantic import AfterValidator, BeforeValidator, Field, GetPydanticSchema

from seqwright.files import read_bytes
from seqwright.findings import Code, Findings, Location, quoted, refusal
from seqwright.settings import Choice, Count, FilePath, Name, NonNegative, OneOf, invalid
from seqwright.tokens.lexicon import read_lexicon, read_tokens
from seqwright.tokens.spelled import Spelled
from seqwright.tokens.vocabulary import NO_TOKEN, UNKNOWN, Letters, Subwords, Vocabulary, Words

# More lines than this cost SentencePiece time and memory, and no longer change its pieces.
_MOST_TRAINING_LINES = 500_000


def _one_token(name: str) -> str:
    if name.split() != [name]:
        raise invalid(f"{quoted(name)} is no token", "write one without spaces, or `null` for none")
    return name


Token = Annotated[Name, AfterValidator(_one_token)]


class Tokenizer(Choice):
    @abstractmethod
    def fit(self, texts: Sequence[str], findings: Findings) -> Vocabulary: ...

    def files_read(self) -> Sequence[Path]:
        return ()

    @property
    def sampling_rate(self) -> float:
        """The share of words that training splits in a random way."""
        return 0.0


class Space(Tokenizer):
    """Whole words."""

    kind = "space"

    size: Count | None = None  # keep only the commonest

    def fit(self, texts: Sequence[str], findings: Findings) -> Vocabulary:
        return _commonest(texts, Words, self.size)


class Characters(Tokenizer):
    kind = "characters"

    def fit(self, texts: Sequence[str], findings: Findings) -> Vocabulary:
        return _commonest(texts, Letters, None)


def _commonest(texts: Sequence[str], kind: type[Words | Letters], size: int | None) -> Vocabulary:
    split = kind(tokens=[], unknown=NO_TOKEN).pieces
    counts = Counter(piece for text in texts for piece in split(text) if piece != UNKNOWN)
    tokens = [token for token, _ in counts.most_common(size)]
    return kind(tokens=[*tokens, UNKNOWN], unknown=len(tokens))


class Lexicon(Tokenizer):
    """Each word as a lexicon spells it, or else by its letters."""

    kind = "lexicon"

    tokens: FilePath | None = None  # those that the lexicon and the training text need
    lexicon: FilePath | None = None
    separator: Token | None = "|"
    word_pieces: bool = False  # the separator starts a word, as part of its first token; else it follows the word
    surround: Token | None = None  # stands at both ends of every text
    sampling: Annotated[NonNegative, Field(le=1)] = 0

    def fit(self, texts: Sequence[str], findings: Findings) -> Vocabulary:
        classes = read_tokens(self.tokens) if self.tokens else []
        names = {name: index for index, entries in enumerate(classes) for name in entries}
        if names:
            self._require_marks(names)
        entries = read_lexicon(self.lexicon, findings, names or None) if self.lexicon else {}
        spelled = partial(
            Spelled,
            aliases={name: names[name] for _, *aliases in classes for name in aliases},
            lexicon={word: [" ".join(way) for way in entry.spellings] for word, entry in entries.items()},
            word_mark=self.separator,
            marks_start=self.word_pieces,
            surround=self.surround,
        )
        if classes:
            return spelled(tokens=[name for name, *_ in classes])
        split = spelled(tokens=[]).pieces
        needed = {
            piece for word in {*entries, *(word for text in texts for word in text.split())} for piece in split(word)
        }
        needed |= {piece for entry in entries.values() for way in entry.spellings for piece in way}
        return spelled(tokens=sorted(needed))

    def _require_marks(self, names: Collection[str]) -> None:
        assert self.tokens
        file, separator = Location.of(self.tokens), self.separator
        if separator and separator not in names and not any(separator in name for name in names):
            message = f"the word separator {quoted(separator)} is not in `{file}`, so nothing would part the words"
            help = "add it to that file, name the separator that the file uses, or unset it if each token is a word"
            raise refusal(Code.INVALID_VALUE, message, ("separator",), help)
        if self.surround and self.surround not in names:
            message = f"{quoted(self.surround)} is to surround each text, but is not in `{file}`"
            raise refusal(Code.INVALID_VALUE, message, ("surround",), "add it to that file, or unset `surround`")

    def files_read(self) -> Sequence[Path]:
        return [path for path in (self.tokens, self.lexicon) if path]

    @property
    def sampling_rate(self) -> float:
        return self.sampling


class SentencePiece(Tokenizer):
    """Subwords, trained here. Small data may give fewer than `size`."""

    kind = "sentencepiece"
    reserved: ClassVar[Collection[str]] = ("sampling",)

    size: Count = 8000
    algorithm: Literal["bpe", "unigram"] = "bpe"

    def fit(self, texts: Sequence[str], findings: Findings) -> Vocabulary:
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

    def fit(self, texts: Sequence[str], findings: Findings) -> Vocabulary:
        try:
            return _from_sentencepiece(read_bytes(self.path))
        except (RuntimeError, ValueError):
            help = "name the `.model` file that SentencePiece wrote; for a list, write `{type: lexicon, tokens: FILE}`"
            raise refusal(
                Code.UNREADABLE_FILE, "this is no SentencePiece model", Location.of(self.path), help
            ) from None

    def files_read(self) -> Sequence[Path]:
        return [self.path]


def _from_sentencepiece(model: bytes) -> Vocabulary:
    processor = sentencepiece.SentencePieceProcessor()
    processor.load_from_serialized_proto(model)
    tokens = processor.id_to_piece(list(range(processor.get_piece_size())))
    return Subwords(tokens=tokens, unknown=processor.unk_id(), sentencepiece_model=model)


def _path_as_model_file(given: Any) -> Any:
    return {"type": ModelFile.kind, "path": given} if isinstance(given, str) and re.search(r"[./]", given) else given


AnyTokenizer = Annotated[
    Tokenizer,
    OneOf("tokenizer", [SentencePiece, Space, Characters, Lexicon, ModelFile], default=SentencePiece.kind),
    BeforeValidator(_path_as_model_file),
]

_Vocabularies = Annotated[Words | Letters | Subwords | Spelled, Field(discriminator="split")]
AnyVocabulary = Annotated[Vocabulary, GetPydanticSchema(lambda _, schema_of: schema_of(_Vocabularies))]
