"""KenLM's binary files are searched as they are: probing hash tables, or a trie that may be quantized and compressed.

A file of format version 5 has a header, an index of its words' hashes, the n-grams by order, and last its words. The
kernels check no index, so `KenlmModel.scan` must pass before any look-up.
"""

import math
import struct
import unicodedata
from collections.abc import Iterator, Mapping
from functools import cached_property
from itertools import pairwise
from pathlib import Path
from typing import Self

import numpy as np

from seqwright.decoding.cpu_kernels.flat_arrays import LEVEL, LINK, Array, Kenlm, Row, frozen
from seqwright.decoding.ngrams.model import END, HUGE, MOST_NGRAMS, START, UNKNOWN, NgramModel
from seqwright.files import reading
from seqwright.findings import Code, Location, quoted, refusal

MAGIC = b"mmap lm "
CONTENT = "kenlm"  # the array that holds the whole file

_VERSION = b"mmap lm http://kheafield.com/code format version 5\n"
_INCOMPLETE = b"mmap lm http://kheafield.com/code incomplete"
# Known values follow the version, by which another byte order or word size shows.
_START = struct.pack("<56s3f3IQ", _VERSION, 0, 1, -0.5, 1, 2**32 - 1, 0, 1)
_PARAMETERS = "<B3xfI?3xI"  # order, buckets for each entry, structure, whether it has the words, structure's version
_PROBING_WITH_REST, _TRIE, _LAST_STRUCTURE = 1, 2, 5
_QUANTIZED, _COMPRESSED = 1, 2  # what a trie's options add to its structure
_CHUNK = 2**17  # entries that are checked at a time; a multiple of 8


class _UnsupportedError(ValueError):
    """The file may be whole, but is of a kind that is not read."""


def read_kenlm(path: Path) -> "KenlmModel":
    """Read a file into memory, and check all of it. It is not mapped, as it may be built anew during a long run."""
    content = bytearray()
    with reading(path) as file:
        while block := file.read(2**20):
            content += block
    try:
        model = KenlmModel(np.frombuffer(content, np.uint8), math.inf)
        model.ceiling = model.scan()
    except _UnsupportedError as error:
        help = "build it again from the ARPA file, with a current `build_binary` and without `-v`; or give that file"
        raise refusal(Code.NOT_SUPPORTED, f"this KenLM file {error}", Location.of(path), help) from None
    except ValueError as error:
        help = "copy it again, or build it again with `build_binary`"
        raise refusal(Code.UNREADABLE_FILE, f"this KenLM file is damaged: {error}", Location.of(path), help) from None
    return model


class KenlmModel(NgramModel):
    """A `KenlmModel` keeps two arrays in a model file: `kenlm`, the bytes of KenLM's file, and `ceiling` (1,)."""

    def __init__(self, content: Array, ceiling: float) -> None:
        self._content, self.ceiling = frozen(content, np.uint8), ceiling
        self._layout = layout = _Layout(self._content)
        self._vocabulary = self._content[layout.end :].tobytes()
        if self._vocabulary.count(0) != layout.words or not self._vocabulary.endswith(b"\0"):
            raise ValueError(f"it does not end with its {layout.words:,} words; most likely it was cut off")
        if not self._vocabulary.startswith(f"{UNKNOWN}\0".encode()):
            raise ValueError("its words are not where its header says")
        self.counts = [layout.words, *layout.counts[1:]]
        self.start, self.end, self.unknown = self._id(START), self._id(END), 0
        links = np.zeros(layout.levels[-1]["first"], LINK)  # takes memory only as it is written
        links["word"][1 : 1 + layout.words] = np.arange(layout.words)
        self.ngrams = Kenlm(self._content, frozen(layout.levels, LEVEL), links, layout.is_trie)

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, Array]) -> Self:
        if arrays[CONTENT].dtype != np.uint8 or arrays[CONTENT].ndim != 1:
            raise ValueError("the n-gram model's content is no sequence of bytes")
        return cls(arrays[CONTENT], float(arrays["ceiling"].item()))

    def arrays(self) -> dict[str, Array]:
        return {CONTENT: self._content, "ceiling": np.array([self.ceiling])}

    def validate(self) -> None:
        if self.scan() != self.ceiling:
            raise ValueError("the n-gram model's ceiling does not fit its scores")

    @cached_property
    def words(self) -> list[str]:
        return unicodedata.normalize("NFC", self._vocabulary[:-1].decode()).split("\0")

    def scan(self) -> float:
        """Raise `ValueError` unless each entry is sound. Return a bound on all scores."""
        try:
            self._vocabulary.decode()
        except UnicodeDecodeError as error:
            word = self._vocabulary[: error.end].rpartition(b"\0")[2].decode(errors="replace")
            raise ValueError(f"the word that begins with {quoted(word)} is not UTF-8") from None
        if self._layout.is_trie:
            self._check_trie()
        else:
            self._check_tables()
        levels = self._layout.levels
        for level in levels:
            self._highest(level, "probability")
        return sum(max(self._highest(level, "backoff"), 0.0) for level in levels[:-1])

    def _id(self, mark: str) -> int:
        """Return the id of a mark. As in KenLM, that of `<unk>` stands in for one that is absent."""
        return self._vocabulary.count(0, 0, self._vocabulary.find(f"\0{mark}\0".encode()) + 1)

    def _check_tables(self) -> None:
        """A middle order may hold more than its count: the suffixes that were pruned away."""
        for level, count in zip(self._layout.levels[1:], self._layout.counts[1:], strict=True):
            keys = np.ndarray(level["count"], "<u8", self._content, level["start"] // 8, [level["stride"] // 8])
            if not count <= np.count_nonzero(keys) < level["count"]:
                raise ValueError("a hash table does not hold the n-grams that the header counts")

    def _check_trie(self) -> None:
        for level, below in pairwise(self._layout.levels):
            bounds = np.ndarray(level["bound_count"], "<i8", self._content, level["bounds"]).copy()
            is_first = np.zeros(below["count"] + 1, bool)  # among its siblings
            last = 0
            for start, pointers in self._fields(level, level["pointer"], level["pointer_bits"], level["count"] + 1):
                if len(bounds):
                    highs = bounds[1:].searchsorted(np.arange(start, start + len(pointers)), "right")
                    pointers |= highs << level["pointer_bits"]
                if (np.diff(pointers, prepend=last) < 0).any() or (last := pointers[-1]) > below["count"]:
                    raise ValueError("the pointers of its trie are out of order")
                is_first[pointers] = True
            if not (is_first[0] and is_first[-1]) or (bounds[1:] < bounds[:-1]).any():
                raise ValueError("the pointers of its trie do not cover its n-grams")
            for start, words in self._fields(below, 0, below["word_bits"], below["count"]):
                is_sorted = (np.diff(words, prepend=last) > 0) | is_first[start : start + len(words)]
                if not is_sorted.all() or words.max() >= self._layout.words:
                    raise ValueError("the words of its trie are out of order")
                last = words[-1]

    def _highest(self, level: Row, name: str) -> float:
        """Return the highest of a level's probabilities or back-off weights, which must all be sound."""
        bins, bits = level[f"{name}_bins"], level[f"{name}_bits"]
        sign = 2**31 if name == "probability" else 0  # where KenLM keeps a flag, or nothing
        fields = self._fields(level, level[name], bits, level["count"])
        parts = ((each | sign).astype(np.uint32).view(np.float32) for _, each in fields)
        highest = -math.inf
        for values in [np.ndarray(2**bits, "<f4", self._content, bins)] if bins else parts:
            # KenLM writes -inf for what never occurs, and into a bin that nothing uses.
            if not ((values <= (0 if sign else HUGE)) & ((values >= -HUGE) | (values == -np.inf))).all():
                raise ValueError("some of its scores are no log10 probabilities")
            highest = max(highest, float(values.max()))
        return highest

    def _fields(self, level: Row, offset: int, bits: int, count: int) -> Iterator[tuple[int, Array]]:
        """Yield one field of a level's first `count` entries, in parts, each with the index of its first."""
        stride = int(level["stride"])
        phases = 8 // math.gcd(stride, 8)  # entries that lie so far apart begin at the same bit of a byte
        for start in range(0, count, _CHUNK):
            values = np.empty(min(_CHUNK, count - start), np.int64)
            for phase in range(min(phases, len(values))):
                first, shift = divmod(int(level["start"] + offset) + (start + phase) * stride, 8)
                own = values[phase::phases]
                np.right_shift(np.ndarray(len(own), "<i8", self._content, first, [stride * phases // 8]), shift, own)
            values &= (1 << int(bits)) - 1
            yield start, values


class _Layout:
    """A `_Layout` says where each part of a file lies, which follows from its header by KenLM's rules."""

    def __init__(self, content: Array) -> None:
        self._content, self.end = content, 0  # of what has been laid out, in bytes
        if content[: len(_INCOMPLETE)].tobytes() == _INCOMPLETE:
            raise ValueError("`build_binary` did not finish writing it")
        [start] = self._read(f"{len(_START)}s", self._take(len(_START)))
        if not start.startswith(_VERSION):
            raise _UnsupportedError("is of another format version than 5, which KenLM has written since 2011")
        if start != _START:
            raise _UnsupportedError("was built on a big-endian machine or an old 32-bit one")
        parameters = self._read(_PARAMETERS, self._take(struct.calcsize(_PARAMETERS)))
        order, multiplier, structure, has_words, version = parameters
        self.is_trie = structure >= _TRIE
        if structure > _LAST_STRUCTURE or version != self.is_trie:
            raise _UnsupportedError("has a data structure of an unknown kind or version")
        if not has_words:
            raise _UnsupportedError("was built with `-v`, so it lacks its words, which are matched with the lexicon's")
        self.counts: list[int] = list(self._read(f"<{order}Q", self._take(8 * order)))
        self._take(-self.end % 8)
        if order < 2 or not 1 <= multiplier < 2**20 or max(self.counts) > 8 * len(content):
            raise ValueError("its header counts more n-grams than it can hold; perhaps it was cut off")
        self.levels = np.zeros(order, LEVEL)
        if self.is_trie:
            self.words = self._lay_out_trie(structure - _TRIE)
        else:
            self.words = self._lay_out_tables(multiplier, has_rest=structure == _PROBING_WITH_REST)
        if not 0 < self.words <= self.levels[0]["count"]:
            raise ValueError("it has more words than unigrams")
        self.levels["first"] = 1 + self.levels["count"].cumsum() - self.levels["count"]
        if self.levels[-1]["first"] > MOST_NGRAMS:
            raise _UnsupportedError(f"has room for over {MOST_NGRAMS:,} n-grams below its highest order")
        self._read("8x", self.end)  # the kernels load 8 bytes at a time

    def _lay_out_tables(self, multiplier: float, has_rest: bool) -> int:
        """Lay out hash tables, and return the number of words. A rest cost serves only translation."""

        def buckets(entries: int) -> int:
            return max(entries + 1, int(np.float32(multiplier) * np.float32(entries)))

        _, words = self._read("<II", self._take(8 + 12 * buckets(self.counts[0])))
        weights = 96 if has_rest else 64  # bits
        for index, count in enumerate(self.counts):
            key = 64 if index else 0
            stride = key + (weights if index + 1 < len(self.counts) else 32)
            count = buckets(count) if index else count + 1  # one more unigram, for an `<unk>` that the model lacked
            self._set(index, count=count, stride=stride, start=8 * self._take(count * stride // 8))
            self._set(index, probability=key, probability_bits=31, backoff=key + 32, backoff_bits=32)
        return int(words)

    def _lay_out_trie(self, options: int) -> int:
        """Lay out a trie, and return the number of words."""
        counts, word_bits = self.counts, self.counts[0].bit_length()
        [words_but_unknown] = self._read("<Q", self._take(8 + 8 * counts[0]))
        probability_bits, backoff_bits = self._lay_out_bins() if options & _QUANTIZED else (31, 32)
        self._set(0, count=counts[0], stride=128, start=8 * self._take(16 * (counts[0] + 2)))
        self._set(0, probability_bits=31, backoff=32, backoff_bits=32, pointer=64, pointer_bits=56)
        for index, count in enumerate(counts[1:], 1):
            is_middle = index + 1 < len(counts)
            own_bits, pointer_bits = (backoff_bits, counts[index + 1].bit_length()) if is_middle else (0, 0)
            if is_middle and options & _COMPRESSED:
                pointer_bits = self._lay_out_bounds(index)
            pointer = word_bits + probability_bits + own_bits
            start = 8 * self._take(((count + 1) * (pointer + pointer_bits) + 7) // 8 + 8)
            self._set(index, count=count, stride=pointer + pointer_bits, start=start, word_bits=word_bits)
            self._set(index, probability_bits=probability_bits, backoff_bits=own_bits)
            self._set(index, pointer=pointer, pointer_bits=pointer_bits)
            if options & _QUANTIZED:
                self._set(index, backoff=word_bits, probability=word_bits + own_bits)
            else:
                self._set(index, probability=word_bits, backoff=word_bits + probability_bits)
        return int(words_but_unknown) + 1

    def _lay_out_bins(self) -> tuple[int, int]:
        """Lay out the values that quantized scores stand for, and return the bits of a probability and a weight."""
        version, probability_bits, backoff_bits = self._read("3B", self._take(8))
        if version != 2:
            raise _UnsupportedError("has a quantization of an unknown version")
        if not (1 <= probability_bits <= 25 and 1 <= backoff_bits <= 25):
            raise ValueError("its scores have an impossible number of bits")
        for index in range(1, len(self.counts)):
            self._set(index, probability_bins=self._take(4 << probability_bits))
            if index + 1 < len(self.counts):
                self._set(index, backoff_bins=self._take(4 << backoff_bits))
        return probability_bits, backoff_bits

    def _lay_out_bounds(self, index: int) -> int:
        """Lay out the array that stands for the high bits of a level's pointers, and return how many low bits stay."""
        version, most = self._read("2B", self.end)
        if version != 0:
            raise _UnsupportedError("has a compression of an unknown version")
        pointers, highest = self.counts[index] + 1, self.counts[index + 1]
        choices = range(highest.bit_length(), max(highest.bit_length() - most, 0) - 1, -1)
        bits = min(choices, key=lambda bits: 64 * (highest >> bits) + pointers * bits)  # the smallest in all
        count = (highest >> bits) + 1
        start = self._take(8 + 8 * count + 7)
        self._set(index, bounds=start + -start % 8 + 8, bound_count=count)
        return bits

    def _set(self, index: int, **fields: int) -> None:
        for name, value in fields.items():
            self.levels[name][index] = value

    def _take(self, size: int) -> int:
        """Return where the next part begins, which has `size` bytes."""
        self.end += size
        self._read("0x", self.end)
        return self.end - size

    def _read(self, form: str, start: int) -> tuple[Row, ...]:
        if start + struct.calcsize(form) > len(self._content):
            raise ValueError(f"it ends after {len(self._content):,} bytes, before its n-grams do")
        return struct.unpack_from(form, self._content.data, start)
