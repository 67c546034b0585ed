"""These functions build OpenNMT vocabularies from files of text, which are never in memory as a whole."""

import io
import re
import tempfile
import unicodedata
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import chain, count
from pathlib import Path
from typing import Any

import sentencepiece

from seqwright.files import decode, line_blocks, reading, writing
from seqwright.findings import Code, Location, refusal
from seqwright.tokenizers.fixed_vocabulary import ListedTokenizer

_BLOCK = 2**20  # bytes read at a time


class UnreachableSizeError(Exception):
    """SentencePiece cannot make that many pieces of this text, or that few."""

    def __init__(self, nearest: int) -> None:
        self.nearest = nearest


def text_blocks(paths: Sequence[Path]) -> Iterator[list[str]]:
    """Yield lines as training reads them, some thousands at a time."""
    for path in paths:
        before, has_text = 0, False
        with reading(path) as file:
            for block in line_blocks(file, path, _BLOCK):
                text = unicodedata.normalize("NFC", decode(block, path, before).replace("\r", " "))
                lines = [line for line in map(str.strip, text.split("\n")) if line]
                before, has_text = before + block.count(b"\n"), has_text or bool(lines)
                yield lines
        if not has_text:
            raise refusal(Code.NO_EXAMPLES, "this file holds no text", Location.of(path), "check its path")


def count_pieces(blocks: Iterable[list[str]], tokenizer: ListedTokenizer, listed: Iterable[str] = ()) -> Counter[str]:
    """Count the pieces in the order of their first appearance. Those already `listed` start from one."""
    counts = Counter(listed)
    for lines in blocks:
        counts.update(chain.from_iterable(tokenizer.pieces_of_each(lines)))
    return counts


def commonest(counts: Counter[str], specials: Sequence[str], size: int = 0, fewest: int = 1) -> list[str]:
    """Return the `specials`, then the tokens that occur `fewest` times or more, in at most `size` lines unless that is
    0.
    """
    tokens = [token for token, times in counts.most_common() if times >= fewest and token not in specials]
    return [*specials, *tokens][: size or None]


def padded(lines: Sequence[str], multiple: int) -> list[str]:
    """Return the lines with fillers, so that the lines and `<unk>` are a `multiple` in number."""
    taken = set(lines)
    fillers = (name for index in count() if (name := f"averyunlikelytoken{index}") not in taken)
    return [*lines, *(next(fillers) for _ in range(-(len(lines) + 1) % multiple))]


def train_sentencepiece(blocks: Iterable[list[str]], size: int, options: Mapping[str, str]) -> bytes:
    """Train a model with SentencePiece's own defaults under `options`. It raises `ValueError` for those that it
    refuses.
    """
    model = io.BytesIO()
    settings: dict[str, Any] = {"minloglevel": 2, **options, "vocab_size": size}
    # Through a file, because the trainer would swallow a finding on the text.
    with writing(Path(tempfile.gettempdir())), tempfile.TemporaryFile() as text:
        text.writelines("".join(f"{line}\n" for line in lines).encode() for lines in blocks)
        text.seek(0)
        try:
            sentencepiece.SentencePieceTrainer.train(
                sentence_iterator=(line[:-1].decode() for line in text),
                model_writer=model,
                **settings,
            )
        except (RuntimeError, OSError, ValueError) as error:
            if nearest := re.search(r"(?:value <= |required_chars\. \d+ vs )(\d+)", str(error)):
                raise UnreachableSizeError(int(nearest[1])) from None
            raise ValueError(re.sub(r"^.*?\.cc\(\d+\) ", "", str(error)).strip()) from None
    return model.getvalue()
