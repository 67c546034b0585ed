"""A base model brings its own tokenizer. Its files are kept as data, and run by libraries that load no code."""

import json
import tempfile
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Any, Literal, Self

import sentencepiece

from seqwright.tokenizers.base import NO_TOKEN, SPACE_MARK, Tokenizer, looked_up

_FAST_FILE, _CONFIG_FILE = "tokenizer.json", "tokenizer_config.json"
_BYTE_SPACE = "Ġ"  # the space, among tokens of bytes
_UNSAFE_KEYS = ("auto_map", "name_or_path")


class PretrainedTokenizer(Tokenizer):
    """A `PretrainedTokenizer` gives a text's own ids. The marks that go `before` and `after` it are left to the field.

    Marian's has two SentencePiece models, and every other one file for the library `tokenizers`.
    """

    split: Literal["pretrained"] = "pretrained"

    files: dict[str, bytes]  # as `save_pretrained` writes them
    before: list[int]
    after: list[int]
    is_target: bool = False
    starts_with_space: bool = False  # so that the first word is split like any other
    start: int = 0  # the id that a decoder's search begins with
    suppressed: list[int] = []  # noqa: RUF012 (pydantic copies defaults); the ids that a search never takes

    @classmethod
    def from_transformers(cls, tokenizer: Any, size: int, is_target: bool = False) -> Self:
        """Take over a tokenizer for a network whose embedding has `size` rows, which may be more than its tokens."""
        with tempfile.TemporaryDirectory() as folder:
            tokenizer.save_pretrained(folder)
            files = {path.name: path.read_bytes() for path in sorted(Path(folder).iterdir()) if path.is_file()}
        config = json.loads(files[_CONFIG_FILE])
        kept = {
            key: own for key, own in config.items() if key not in _UNSAFE_KEYS and not key.endswith(("_file", "_spm"))
        }
        files[_CONFIG_FILE] = json.dumps(kept).encode()
        if not {_FAST_FILE, "source.spm"} & files.keys():
            raise ValueError(f"its `{type(tokenizer).__name__}` cannot be saved as `{_FAST_FILE}`")
        vocabulary = tokenizer.get_vocab()
        if is_target and "target_vocab.json" in files:
            vocabulary = json.loads(files["target_vocab.json"])
        if len(vocabulary) < size / 2:  # without its files, transformers makes a tokenizer of special tokens alone
            raise ValueError(f"its tokenizer has {len(vocabulary):,} tokens, but its network {size:,}")
        named = {own: token for token, own in vocabulary.items()}
        marked = tokenizer("a", return_special_tokens_mask=True)
        ids, is_mark = marked["input_ids"], marked["special_tokens_mask"]
        first, after = is_mark.index(0), len(ids) - is_mark[::-1].index(0)
        return cls(
            tokens=[named.get(own, f"<unused {own}>") for own in range(size)],
            unknown=NO_TOKEN if _BYTE_SPACE in vocabulary or tokenizer.unk_token_id is None else tokenizer.unk_token_id,
            files=files,
            before=ids[:first],
            after=ids[after:],
            is_target=is_target,
        )

    @property
    def end_id(self) -> int:
        return self.after[-1]

    @property
    def decoder_start_id(self) -> int:
        return self.start

    @property
    def forced_prefix(self) -> tuple[int, ...]:
        return tuple(self.before)

    @property
    def size(self) -> int:
        return len(self.tokens)

    def is_whole(self) -> bool:
        own = {*self.before, *self.after, self.start, *self.suppressed, *self.encode(["a"])[0]}
        return bool(self.after) and own <= set(range(self.size)) and NO_TOKEN <= self.unknown < self.size

    def encode(self, texts: Sequence[str]) -> list[list[int]]:
        if self._fast is None:
            return looked_up(map(self.pieces, texts), self.ids, self.unknown)
        return [each.ids for each in self._fast.encode_batch_fast(list(map(self._spaced, texts)), False, False)]

    def pieces(self, text: str) -> list[str]:
        if self._fast is None:
            code, _, rest = text.partition(" ")  # a model of several languages takes one such as `>>fra<<` first
            has_code = code.startswith(">>") and code in self.ids
            return [code] * has_code + list(self._sentencepiece.encode(rest if has_code else text, out_type=str))
        found = self._fast.encode(text := self._spaced(text), add_special_tokens=False)
        parts = zip(found.ids, found.tokens, found.offsets, strict=True)
        return [text[start:stop] if own == self.unknown else token for own, token, (start, stop) in parts]

    def surface(self, token: int) -> str:
        if self._fast is None or self.tokens[token].startswith(SPACE_MARK):
            return "" if token in (*self.after, self.start) else self.tokens[token].replace(SPACE_MARK, " ")
        return str(self._fast.decode([token]))

    def decode(self, ids: Sequence[int]) -> str:
        # A character may take several tokens of bytes, so their surfaces cannot just be joined.
        return super().decode(ids) if self._fast is None else " ".join(self._fast.decode(list(ids)).split())

    def joined(self, pieces: Sequence[str]) -> str:
        return (
            self.decode([self.ids[each] for each in pieces]) if self.ids.keys() >= {*pieces} else super().joined(pieces)
        )

    @property
    def is_by_bytes(self) -> bool:
        return _BYTE_SPACE in self.ids

    def export_metadata(self) -> dict[str, Any]:
        """Return what a program needs to do the same: `tokenizer.json`, or Marian's SentencePiece model."""
        own = self.model_dump(include={"split", "tokens", "before", "after", "starts_with_space"})
        if _FAST_FILE in self.files:
            return own | {"tokenizer_json": self.files[_FAST_FILE]}
        return own | {"sentencepiece_model": self.files["target.spm" if self.is_target else "source.spm"]}

    def save(self, folder: Path) -> None:
        """Write its files, from which transformers makes the same tokenizer."""
        config = json.loads(self.files[_CONFIG_FILE])
        config |= {"add_prefix_space": True} if self.starts_with_space and not self.is_target else {}
        for name, content in (self.files | {_CONFIG_FILE: json.dumps(config).encode()}).items():
            (folder / Path(name).name).write_bytes(content)

    def ignores_case(self) -> bool:
        return self.encode(["The"]) == self.encode(["the"])

    def _spaced(self, text: str) -> str:
        return f" {text}" if text and self.starts_with_space else text

    @cached_property
    def _fast(self) -> Any:
        if _FAST_FILE not in self.files:
            return None
        from tokenizers import Tokenizer as FastTokenizer

        fast = FastTokenizer.from_buffer(self.files[_FAST_FILE])
        fast.no_truncation()
        fast.no_padding()
        return fast

    @cached_property
    def _sentencepiece(self) -> Any:
        model = self.files["target.spm" if self.is_target else "source.spm"]
        return sentencepiece.SentencePieceProcessor(model_proto=model)
