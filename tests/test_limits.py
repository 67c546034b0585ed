"""Each limit of docs/reference/limits.md refuses quickly, with little memory."""

import gzip
import json
import struct
import time
import zlib
from pathlib import Path
from random import Random

import psutil
import pytest

import seqwright
from seqwright.checks.arch_files import check_arch
from seqwright.compat.opennmt.model_file import read_model
from seqwright.compat.wav2letter.loading import flags_of_file
from seqwright.data.content import Content
from seqwright.data.formats.tf_example import _record_type
from seqwright.data.formats.tfrecord import _checksum, framed
from seqwright.decoding import read_ngrams
from seqwright.files import read_bytes
from seqwright.findings import Findings
from seqwright.settings import read_yaml
from seqwright.tokenizers import vocabulary_building
from seqwright.tokenizers.fixed_vocabulary import read_vocabulary
from seqwright.tokenizers.lexicon import read_lexicon
from tests.data.test_records import examples
from tests.fuzz.mutation import memory_capped

MIB = 2**20
ROOM = 2**30  # beside the 0.7 GB or so that torch and the rest take

READERS = {
    "yaml": read_yaml,
    "arch": lambda path, findings: findings.extend(check_arch(path, 4, 4).findings),
    "flags": flags_of_file,
    "python": lambda path, findings: read_model(path),
    "vocabulary": read_vocabulary,
    "lexicon": read_lexicon,
    "table": lambda path, findings: read_bytes(path),
    "corpus": lambda path, findings: read_corpus(path),
    "counted corpus": lambda path, findings: list(vocabulary_building.text_blocks([path])),
    "arpa": read_ngrams,
    "records": lambda path, findings: examples(path),
    "model": lambda path, findings: seqwright.load(path),
}


def read_corpus(path):
    return list(Content(path).text_blocks())


def refusal(reader, path=Path("file")):
    findings, started = Findings(), time.process_time()
    with memory_capped(psutil.Process().memory_info().data + ROOM), findings.scope():
        READERS[reader](path, findings)
    assert time.process_time() - started < 10
    [finding] = (each for each in findings if each.severity == "error")
    assert finding.file
    return finding


def doubling(first, step):
    return first + "".join(step.format(old=index, new=index + 1) for index in range(60))


def claiming(length):
    return struct.pack("<Q", length) + _checksum(struct.pack("<Q", length)) + b"\x12"


def empty_steps(count):
    record = _record_type()()
    record.lists.entries.add(key=b"values").value.MergeFromString(b"\x0a\x00" * count)
    return zlib.compress(framed(record.SerializeToString()))


def too_wide():
    record, width = _record_type()(), MIB + 1
    record.lists.entries.add(key=b"values").value.steps.add().floats.packed.append(bytes(4 * width))
    return framed(record.SerializeToString())


def header(tensors):
    text = json.dumps(tensors).encode()
    return struct.pack("<Q", len(text)) + text


NESTED_INPUTTERS = (
    "from opennmt.inputters import *\na0 = WordEmbedder(1)\n",
    "a{new} = ParallelInputter([a{old}, a{old}])\n",
)
CASES = {
    "deep brackets": ("yaml", "a: " + "[" * 100 + "]" * 100, "deeper than 64"),
    "endless brackets": ("yaml", "[\n" * 100_000, "deep"),
    "aliases that double": ("yaml", doubling("a0: &a0 [x]\n", "a{new}: &a{new} [*a{old}, *a{old}]\n"), "20,000 values"),
    "an alias in itself": ("yaml", "a: &a [*a]", "deeper than 64"),
    "many values": ("yaml", "a: [" + "x," * 500_000 + "]", "20,000 values"),
    "many layers": ("arch", "R\n" * 2001, "2,000 layers"),
    "a long layer": ("arch", "R" + " 1" * 500, "1,000 characters"),
    "repeats": ("arch", "RES 1 0 1048576\nR", "past 2,000 layers"),
    "levels": ("arch", "RO 1 3 0 2\n" + "GRU 4 4 100\n" * 21, "past 2,000 layers"),
    "blocks in blocks": ("arch", "RES 1 0 1000\nRES 1 0 1\nR", "announces 1 layer"),
    "a huge size": ("arch", "RO 1 0 3 2\nL 4 " + "9" * 900, "cannot be"),
    "many features": ("arch", "PD 0 0 0 1048576 0 100 0", "features here"),
    "many weights": ("arch", "V -1 1 4 0\nC 4 1048576 1048576 1", "weights"),
    "strides": ("arch", "M 1 1 1048576 1\n" * 2, "billions of inputs"),
    "many flags": ("flags", "--lr=1\n" * 2001, "2,000 flags"),
    "a long flag": ("flags", "--train=" + "a," * 25_000, "50,000 characters"),
    "lists that double": ("python", doubling("a0 = 0\n", "a{new} = [a{old}, a{old}]\n"), "50,000 steps"),
    "inputters that double": ("python", doubling(*NESTED_INPUTTERS), "50,000 steps"),
    "calls that double": (
        "python",
        doubling("f0 = lambda: 0\n", "f{new} = lambda: f{old}() + f{old}()\n") + "f30()",
        "50,000 steps",
    ),
    "arguments that double": ("python", "def f(*a):\n  return f(*a, *a)\nf(0)", "50,000 steps"),
    "a dict in itself": ("python", "a = {}\na['a'] = a\nmodel = a", "deeper than 32"),
    "endless signs": ("python", "a = " + "-" * 100_000 + "1", "too deeply"),
    "a huge number": ("python", "model = 0x" + "f" * 5000, "64 bits"),
    "too many n-grams": ("arpa", "\\data\\\nngram 1=2147483647\n", "2,147,483,646 n-grams"),
    "a false count": ("arpa", "\\data\\\nngram 1=2000000000\n\\1-grams:\n-1 a\n\\end\\\n", "the file has 1"),
    "orders": ("arpa", "\\data\\\n" + "".join(f"ngram {order}=0\n" for order in range(1, 102)), "100 orders"),
    "a false length": ("records", claiming(128 * MIB), "cut off"),
    "a huge record": ("records", gzip.compress(claiming(4 * 2**30)), "134,217,728 is the most"),
    "many steps": ("records", lambda: empty_steps(4 * MIB + 1), "4,194,304 is the most"),
    "wide steps": ("records", too_wide, "1,048,576 is the most"),
    "a huge header": ("model", struct.pack("<Q", 2**40) + b"{}", "not a whole model file"),
    "a huge tensor": (
        "model",
        header({"w": {"dtype": "F32", "shape": [2**38], "data_offsets": [0, 2**40]}}),
        "not a whole model file",
    ),
}


@pytest.mark.parametrize("case", CASES)
def test_a_file_beyond_a_limit_is_refused(here, case):
    reader, content, words = CASES[case]
    Path("file").write_bytes(
        content.encode() if isinstance(content, str) else content() if callable(content) else content
    )
    assert words in refusal(reader).message


@pytest.mark.parametrize(
    ("reader", "words"),
    [
        *((reader, "over 1 MiB") for reader in ("yaml", "arch", "flags", "python")),
        *((reader, "over 256 MiB") for reader in ("vocabulary", "lexicon")),
        *((reader, "longer than 16 MiB") for reader in ("corpus", "counted corpus", "arpa")),
    ],
)
def test_a_huge_file_of_one_line_is_refused(here, reader, words):
    with Path("file").open("wb") as file:
        file.truncate(8 * 2**30)  # it takes no room on the disk
    assert words in refusal(reader).message


@pytest.mark.parametrize("reader", ["vocabulary", "table", "corpus", "arpa"])
def test_a_gzip_bomb_is_refused(here, reader):
    Path("file").write_bytes(gzip.compress((b"a" * 9999 + b"\n") * 400) * 1000)
    assert "over 500 times its size" in refusal(reader).message


def test_a_large_gzip_file_of_mostly_zeros_is_read(here):
    places = Random(0).choices(range(500), k=4000)
    rows = b"".join(b"0," * place + b"1" + b",0" * (499 - place) + b"\n" for place in places)
    Path("file").write_bytes(gzip.compress(rows) * 5)
    assert read_bytes(Path("file")) == rows * 5


def test_flags_files_are_read_once_and_a_hundred_at_most(here):
    for index in range(101):
        Path(str(index)).write_text(f"--flagsfile={index + 1}\n--flagfile={index}\n--flagfile=0\n")
    assert "more than 100" in refusal("flags", Path("0")).message
