"""OpenNMT's tokenizer works through the package `pyonmttok`."""

import tempfile
import threading
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal, Self

import numpy as np
from pydantic import Field, ValidationInfo, model_validator

from seqwright.files import read_text
from seqwright.findings import Code, Location, RefusedError, refusal, require_extra
from seqwright.settings import FilePath, Name, NonNegative, Role, Settings, Whole, invalid
from seqwright.tokenizers.base import Sampling, looked_up
from seqwright.tokenizers.fixed_vocabulary import ListedTokenizer
from seqwright.tokenizers.sentencepiece import read_sentencepiece

_FILES = ("bpe_model_path", "bpe_vocab_path", "vocabulary_path", "sp_model_path")
_SEEDING = threading.Lock()


class OpenNmtOptions(Settings):
    """These are the options of OpenNMT's tokenizer, with the names and defaults of `pyonmttok.Tokenizer`."""

    default_role = Role.DATA
    reserved: ClassVar[tuple[str, ...]] = ("case_feature: True",)

    mode: Literal["conservative", "aggressive", "char", "space", "none"] = "conservative"
    """Where text is cut before any subword model: `conservative` leaves numbers and hyphenated words whole,
    `aggressive` also parts letters from digits and signs, `char` cuts everywhere, `space` at spaces, and `none`
    nowhere.
    """
    lang: Name | None = None
    """The language's ISO code, for its rules of upper and lower case."""
    bpe_model_path: Annotated[FilePath | None, Role.FILE] = None
    """A file of BPE merges."""
    bpe_vocab_path: Annotated[FilePath | None, Role.FILE] = None
    """An older name of `vocabulary_path`."""
    bpe_vocab_threshold: Whole = 50
    """An older name of `vocabulary_threshold`, which goes with `bpe_vocab_path`."""
    bpe_dropout: Annotated[NonNegative, Field(le=1)] = 0
    """In training, the chance that a merge is dropped."""
    vocabulary: list[Name] | None = None
    """The only subwords that may be given; others are split further."""
    vocabulary_path: Annotated[FilePath | None, Role.FILE] = None
    """As `vocabulary`, from a file with a token and maybe its count on each line."""
    vocabulary_threshold: Whole = 0
    """Tokens of `vocabulary_path` with a lower count are left out."""
    sp_model_path: Annotated[FilePath | None, Role.FILE] = None
    """A SentencePiece model."""
    sp_nbest_size: Annotated[int, Field(ge=-1, le=512)] = 0
    """In training, SentencePiece draws from so many of the best splits: -1 is all, and 0 turns it off."""
    sp_alpha: NonNegative = 0.1
    """The smoothing of those draws."""
    joiner: Annotated[Name, Field(min_length=1)] = "￭"
    """The mark of a cut where the text had no space."""
    joiner_annotate: bool = False
    """Marks such cuts with the `joiner`."""
    joiner_new: bool = False
    """Makes each joiner a token of its own."""
    spacer_annotate: bool = False
    """Marks the spaces with `▁` instead."""
    spacer_new: bool = False
    """Makes each `▁` a token of its own."""
    case_feature: Literal[False] = False
    """Not supported: use `case_markup`."""
    case_markup: bool = False
    """Writes tokens in lower case, and adds tokens that tell their case."""
    soft_case_regions: bool = False
    """With `case_markup`, a run of capitals goes on across tokens that have no case."""
    no_substitution: bool = False
    """Leaves the characters that the tokenizer uses as marks as they are in the text."""
    with_separators: bool = False
    """Keeps spaces as tokens."""
    allow_isolated_marks: bool = False
    """Lets a combining mark stand apart from a space before it."""
    preserve_placeholders: bool = False
    """Attaches no joiner or spacer to a `｟placeholder｠`."""
    preserve_segmented_tokens: bool = False
    """Attaches no joiner or spacer to tokens that a `segment_` option has cut."""
    segment_case: bool = False
    """Cuts where the case changes, as in `WiFi`."""
    segment_numbers: bool = False
    """Cuts numbers into digits."""
    segment_alphabet_change: bool = False
    """Cuts where the script changes."""
    support_prior_joiners: bool = False
    """Takes joiners that the text already has for marks."""
    segment_alphabet: list[Name] | None = None
    """Scripts that are cut into single characters, such as `Han`."""

    @model_validator(mode="after")
    def _pyonmttok_accepts_them(self, info: ValidationInfo) -> Self:
        if self.bpe_model_path and self.sp_model_path:
            message = "there is both a BPE and a SentencePiece model"
            raise invalid(message, "keep one of `bpe_model_path` and `sp_model_path`", key=("sp_model_path",))
        if info.context and info.context["check_paths"]:
            try:
                OpenNmtTokenizer(options=self._switches, files={}).pieces("")
            except RefusedError as refused:
                [finding] = refused.findings
                raise invalid(finding.message, finding.help, code=finding.code) from None
        return self

    @property
    def paths(self) -> dict[str, Path]:
        return {key: path for key in _FILES if (path := getattr(self, key))}

    @property
    def samples(self) -> bool:
        return bool(self.bpe_dropout if self.bpe_model_path else self.sp_model_path and self.sp_nbest_size)

    def tokenizer(self) -> "OpenNmtTokenizer":
        readers = {"sp_model_path": read_sentencepiece, "bpe_model_path": _read_merges}
        files = {key: readers.get(key, _read_lines)(path) for key, path in self.paths.items()}
        return OpenNmtTokenizer(options=self._switches, files=files)

    @property
    def _switches(self) -> dict[str, Any]:
        return self.model_dump(exclude=set(_FILES))


class OpenNmtTokenizer(ListedTokenizer):
    """An `OpenNmtTokenizer` splits text by `pyonmttok`, and holds the files that its options name."""

    by: Literal["opennmt"] = "opennmt"
    options: dict[str, Any]
    files: dict[str, bytes]  # by the option that names each

    def pieces(self, text: str) -> list[str]:
        return self._split(text, training=False)

    def _detokenized(self, pieces: list[str]) -> str:
        return str(self._tokenizer.detokenize(pieces)).strip()

    def words(self, text: str) -> list[str]:
        """Return what a subword model is given: the pieces without their marks, and no placeholders."""
        tokens = self._tokenizer.tokenize(text, as_token_objects=True, training=False)
        return [token.surface for token in tokens if token.surface and not token.is_placeholder()]

    @property
    def reads_joiners(self) -> bool:
        return bool(self.options["support_prior_joiners"])

    def sample(self, texts: Sequence[str], sampling: Sampling, random: np.random.Generator) -> list[list[int]]:
        """Draw as the options say. Only training does so, as `pyonmttok` has one seed for the whole process."""
        import pyonmttok

        with _SEEDING, ThreadPoolExecutor(1) as thread:  # a thread reads the seed only once
            pyonmttok.set_random_seed(int(random.integers(2**31)))
            pieces = thread.submit(lambda: [self._split(text, training=True) for text in texts]).result()
        return looked_up(pieces, self.ids, self.unknown)

    def _split(self, text: str, training: bool) -> list[str]:
        # In mode `space` this bar would start a word's features. The other modes replace it in the same way.
        text = text.replace("\uffe8", "\u2502") if self.options["mode"] == "space" else text
        return list(self._tokenizer.tokenize(text, training=training)[0])

    @cached_property
    def _tokenizer(self) -> Any:
        require_extra("opennmt", "OpenNMT's tokenizer", "pyonmttok")
        import pyonmttok

        with tempfile.TemporaryDirectory() as folder:  # it reads models from files only
            for key, content in self.files.items():
                Path(folder, key).write_bytes(content)
            try:
                return pyonmttok.Tokenizer(**self.options, **{key: str(Path(folder, key)) for key in self.files})
            except (ValueError, RuntimeError) as error:
                message = f"OpenNMT's tokenizer refuses these options: {error}"
                raise refusal(Code.INVALID_VALUE, message, help="correct or remove the option that it names") from None


def _read_lines(path: Path) -> bytes:
    return read_text(path).encode()


def _read_merges(path: Path) -> bytes:
    """Read and check a file of BPE merges.

    `pyonmttok` takes any file for a BPE model, and then splits every word into letters.
    """
    help = "name the file of merges that BPE training wrote; a SentencePiece model goes in `sp_model_path`"
    try:
        lines = [line.strip(" \t") for line in read_text(path).rstrip("\n").split("\n")]
    except RefusedError as refused:
        if refused.findings[0].code != Code.NOT_UTF8:
            raise
        raise refusal(Code.UNREADABLE_FILE, "this is no BPE model: it is not text", Location.of(path), help) from None
    for number, line in enumerate(lines, 1):
        if line.count(" ") != 1 and not (number == 1 and line.startswith("v3;")) and not line.startswith("#"):
            message = "this line is no BPE merge, which is two pieces with a space between them"
            raise refusal(Code.MALFORMED_LINE, message, Location.of(path, number), help)
    return "".join(f"{line}\n" for line in lines).encode()
