"""A config chooses among these settings, each of which fits a `Tokenizer` to the training text."""

import re
from abc import abstractmethod
from collections import Counter
from collections.abc import Collection, Sequence
from contextlib import suppress
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, Discriminator, Field, GetPydanticSchema, Tag, ValidationInfo, model_validator

from seqwright.findings import Code, Findings, Location, RefusedError, listed, quoted, refusal
from seqwright.settings import (
    PREPARES_DATA,
    Choice,
    Count,
    FilePath,
    Name,
    NonNegative,
    OneOf,
    Role,
    ShortForm,
    invalid,
)
from seqwright.settings.types import FileName, is_file_name
from seqwright.tokenizers.base import (
    NO_TOKEN,
    UNKNOWN,
    CharacterTokenizer,
    OneCaseTokenizer,
    Sampling,
    SpaceTokenizer,
    Tokenizer,
)
from seqwright.tokenizers.fixed_vocabulary import (
    ListedCharacters,
    ListedSentencePiece,
    ListedTokenizer,
    ListedWords,
    read_vocabulary,
)
from seqwright.tokenizers.lexicon import LexiconTokenizer, read_lexicon, read_tokens
from seqwright.tokenizers.opennmt import OpenNmtOptions, OpenNmtTokenizer
from seqwright.tokenizers.pretrained import PretrainedTokenizer
from seqwright.tokenizers.sentencepiece import SentencePieceTokenizer, is_bpe, read_sentencepiece, train_model

# More lines than this cost SentencePiece time and memory, and no longer change its pieces.
_MOST_TRAINING_LINES = 500_000
_LARGEST_MODEL = 30_000_000  # bytes; other tools also name their files `.model`


def _one_token(name: str) -> str:
    if name.split() != [name]:
        raise invalid(f"{quoted(name)} is no token", "write one without spaces, or `null` for none")
    return name


Token = Annotated[Name, AfterValidator(_one_token)]


class TokenizerSettings(Choice):
    """`TokenizerSettings` are the `tokenizer` section of a field."""

    default_role = Role.DATA

    @abstractmethod
    def fit(self, texts: Sequence[str], findings: Findings) -> Tokenizer: ...

    def files_read(self) -> Sequence[Path]:
        return ()

    def data_settings(self) -> dict[str, Any]:
        """Return the settings on which the fitted tokenizer and the stored ids depend."""
        return self.values_with(PREPARES_DATA)

    @property
    def variation(self) -> Sampling:
        return Sampling()

    @property
    def samples(self) -> bool:
        """Return whether training splits each text anew, in a random way."""
        return bool(self.variation.rate)


class Space(TokenizerSettings):
    """Its tokens are whole words, parted at spaces."""

    kind = "space"

    size: Count | None = None
    """Keeps only so many of the commonest words. By default, all."""

    def fit(self, texts: Sequence[str], findings: Findings) -> Tokenizer:
        return _commonest(texts, SpaceTokenizer, self.size)


class Characters(TokenizerSettings):
    """Its tokens are single characters, the space among them."""

    kind = "characters"

    def fit(self, texts: Sequence[str], findings: Findings) -> Tokenizer:
        return _commonest(texts, CharacterTokenizer, None)


def _commonest(texts: Sequence[str], kind: type[SpaceTokenizer | CharacterTokenizer], size: int | None) -> Tokenizer:
    split = kind(tokens=[], unknown=NO_TOKEN).pieces
    counts = Counter(chain.from_iterable(map(split, texts)))
    del counts[UNKNOWN]
    tokens = [token for token, _ in counts.most_common(size)]
    return kind(tokens=[*tokens, UNKNOWN], unknown=len(tokens))


class Lexicon(TokenizerSettings):
    """It gives each word as a lexicon spells it, or else by its letters, as wav2letter does."""

    kind = "lexicon"

    tokens: Annotated[FilePath | None, Role.FILE] = None
    """A file with one class a line; further entries on a line are other names for it. By default, all that the lexicon
    and the training text need.
    """
    lexicon: Annotated[FilePath | None, Role.FILE] = None
    """A file with `word token token ...` on each line; a word's first spelling is the usual one. By default, a
    transcript's own `lexicon`, if that is a file.
    """
    separator: Token | None = "|"
    """The token that parts words, which is added to a spelling that has none. With `null`, each token is a word."""
    word_pieces: bool = False
    """The separator starts a word, and may be part of its first token. Otherwise it follows the word."""
    surround: Token | None = None
    """A token that stands at both ends of each text."""
    sampling: Annotated[NonNegative, Field(le=1), Role.TRAINING] = 0
    """In training, this share of the words take a random one of their spellings."""

    def fit(self, texts: Sequence[str], findings: Findings) -> Tokenizer:
        classes = read_tokens(self.tokens) if self.tokens else []
        names = {name: index for index, entries in enumerate(classes) for name in entries}
        if names:
            self._require_marks(names)
        entries = read_lexicon(self.lexicon, findings, names or None) if self.lexicon else {}
        spelled = partial(
            LexiconTokenizer,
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
    def variation(self) -> Sampling:
        return Sampling(self.sampling)


class _Sampled(TokenizerSettings):
    """Such a tokenizer has a SentencePiece model, whose splitting training can vary."""

    sampling: Annotated[NonNegative, Role.TRAINING] = 0
    """Above 0, the SentencePiece model splits the training text anew in each batch. It is the smoothing of a unigram
    model (alpha), or the chance that a BPE model drops a merge.
    """
    sampling_best: Annotated[Annotated[Count, Field(le=512)] | None, Role.TRAINING] = None
    """A unigram model draws from so many of a text's best splits. By default, from all."""

    @model_validator(mode="after")
    def _keeps_some_merges(self, info: ValidationInfo) -> Self:
        if self.sampling >= 1 and info.context and info.context["check_paths"]:
            with suppress(RefusedError):  # fitting reports a file that is no model
                if self._is_bpe():
                    message = "with BPE, `sampling` is the chance that a merge is dropped, so none would be left"
                    raise invalid(message, "set it below 1; 0.1 is usual", key=("sampling",))
        return self

    @property
    def variation(self) -> Sampling:
        return Sampling(self.sampling, self.sampling_best)

    @abstractmethod
    def _is_bpe(self) -> bool: ...


class SentencePiece(_Sampled):
    """Its tokens are subwords, trained on the training text."""

    kind = "sentencepiece"

    size: Count = 8000
    """The most pieces, besides those for bytes. Small data may give fewer."""
    algorithm: Literal["bpe", "unigram"] = "bpe"
    """How SentencePiece finds the pieces."""
    normalize: bool = False
    """Rewrites the training text by Unicode's NFKC too, as SentencePiece itself does: `m²` becomes `m2`, and cannot be
    written. Without it, only characters that the training text lacks are rewritten.
    """
    byte_fallback: bool = True
    """Spells a character that the training text lacks by its UTF-8 bytes, so that none is unknown. A `transcript` does
    without unless this is set.
    """

    def fit(self, texts: Sequence[str], findings: Findings) -> Tokenizer:
        for_bytes = 256 * self.byte_fallback
        try:
            model = train_model(
                texts[:: 1 + len(texts) // _MOST_TRAINING_LINES],
                keep_characters=not self.normalize,
                model_type=self.algorithm,
                vocab_size=min(self.size, 2**20) + for_bytes,
                byte_fallback=self.byte_fallback,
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
                help = f"set `size` to over {int(needed[1]) - for_bytes}"
                raise refusal(Code.INVALID_VALUE, message, ("size",), help) from None
            message = f"SentencePiece cannot be trained on this text: {error}"
            raise refusal(Code.INVALID_VALUE, message, help="try `tokenizer: characters`") from None
        return SentencePieceTokenizer.from_model(model)

    def _is_bpe(self) -> bool:
        return self.algorithm == "bpe"


class ModelFile(_Sampled):
    """It uses a SentencePiece model that was trained elsewhere."""

    kind = "file"

    path: Annotated[FilePath, Role.FILE]
    """The `.model` file that SentencePiece wrote."""

    def fit(self, texts: Sequence[str], findings: Findings) -> Tokenizer:
        return SentencePieceTokenizer.from_model(read_sentencepiece(self.path))

    def files_read(self) -> Sequence[Path]:
        return [self.path]

    def _is_bpe(self) -> bool:
        return is_bpe(read_sentencepiece(self.path))


class VocabularyFile(_Sampled):
    """It uses an OpenNMT vocabulary. Text is split at spaces, which also suits text that is in pieces already, unless
    one of `characters`, `sentencepiece_model` and `opennmt` says otherwise.
    """

    kind = "vocabulary"

    path: Annotated[FilePath, Role.FILE]
    """A file with one token a line."""
    characters: bool = False
    """Splits text into characters, with `▁` for a space."""
    sentencepiece_model: Annotated[FilePath | None, Role.FILE] = None
    """Splits text with this SentencePiece model."""
    opennmt: OpenNmtOptions | None = None
    """Splits text with OpenNMT's tokenizer, which needs the extra `opennmt`."""

    @model_validator(mode="after")
    def _splits_in_one_way(self) -> Self:
        if len(ways := self._ways) > 1:
            raise invalid(f"{listed(ways)} each say how to split the text", "keep one of them", key=(ways[-1],))
        if self.sampling and not self.sentencepiece_model:
            help = "add that key; under `opennmt`, use `sp_nbest_size` or `bpe_dropout`"
            raise invalid("`sampling` needs `sentencepiece_model`", help, key=("sampling",))
        return self

    def fit(self, texts: Sequence[str], findings: Findings) -> ListedTokenizer:
        tokens = read_vocabulary(self.path, findings)
        return self.without_tokens().with_tokens(tokens)

    def files_read(self) -> Sequence[Path]:
        models = self.opennmt.paths.values() if self.opennmt else filter(None, [self.sentencepiece_model])
        return [self.path, *models, *self.models_beside()]

    def models_beside(self) -> list[Path]:
        """Return the SentencePiece models that the user may have forgotten to name, the vocabulary's namesake first."""
        found = [] if self._ways else [path for path in self.path.parent.glob("*.model") if path.is_file()]
        small = [path for path in found if path.stat().st_size < _LARGEST_MODEL]
        return sorted(small, key=lambda path: (path.stem not in (self.path.stem, self.path.name), path))

    def data_settings(self) -> dict[str, Any]:
        # A finding on the training text names such a model, and is cached with the prepared data.
        return super().data_settings() | {"models_beside": [path.name for path in self.models_beside()]}

    @property
    def samples(self) -> bool:
        return self.opennmt.samples if self.opennmt else super().samples

    @property
    def _ways(self) -> list[str]:
        return [key for key in ("characters", "sentencepiece_model", "opennmt") if getattr(self, key)]

    def without_tokens(self) -> ListedTokenizer:
        """Return a tokenizer that splits text as these settings say, and has no ids yet."""
        if self.sentencepiece_model:
            return ListedSentencePiece(sentencepiece_model=read_sentencepiece(self.sentencepiece_model))
        return self.opennmt.tokenizer() if self.opennmt else ListedCharacters() if self.characters else ListedWords()

    def _is_bpe(self) -> bool:
        return bool(self.sentencepiece_model and is_bpe(read_sentencepiece(self.sentencepiece_model)))


def _path_as_model_file(given: Any) -> Any:
    return {"type": ModelFile.kind, "path": given} if is_file_name(given) else given


AnyTokenizerSettings = Annotated[
    TokenizerSettings,
    OneOf(
        "tokenizer", [SentencePiece, Space, Characters, Lexicon, ModelFile, VocabularyFile], default=SentencePiece.kind
    ),
    ShortForm(FileName, _path_as_model_file),
]


def _stored_kind(stored: Any) -> str:
    """Return the tag of a tokenizer, or of its JSON in a model file."""
    if isinstance(stored, Tokenizer):
        split, by = getattr(stored, "split", None), getattr(stored, "by", None)
    else:
        keys = stored if isinstance(stored, dict) else {}
        splitter = keys.get("splitter")
        split, by = keys.get("split"), splitter.get("by") if isinstance(splitter, dict) else None
    return f"{split}/{by}" if by else str(split)


_Stored = Annotated[
    Annotated[SpaceTokenizer, Tag("space")]
    | Annotated[CharacterTokenizer, Tag("characters")]
    | Annotated[OneCaseTokenizer, Tag("one_case")]
    | Annotated[PretrainedTokenizer, Tag("pretrained")]
    | Annotated[SentencePieceTokenizer, Tag("sentencepiece")]
    | Annotated[LexiconTokenizer, Tag("lexicon")]
    | Annotated[ListedWords, Tag("vocabulary/space")]
    | Annotated[ListedCharacters, Tag("vocabulary/characters")]
    | Annotated[ListedSentencePiece, Tag("vocabulary/sentencepiece")]
    | Annotated[OpenNmtTokenizer, Tag("vocabulary/opennmt")],
    Discriminator(_stored_kind),
]
AnyTokenizer = Annotated[Tokenizer, GetPydanticSchema(lambda _, schema_of: schema_of(_Stored))]
