"""Whatever is done to a file, its reader gives a usable result or a finding that points into it."""

import ast
import gzip
import io
import re
import zipfile
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest
import torch

from seqwright.arch import compile_arch, is_arch
from seqwright.checks.arch_files import check_arch
from seqwright.compat.wav2letter.flag_table import FLAGS
from seqwright.config import Config
from seqwright.data.audio import AudioError, AudioReader
from seqwright.data.formats.tf_example import serialize_vectors
from seqwright.data.formats.tfrecord import framed
from seqwright.decoding.ngrams.arpa import parse_arpa
from seqwright.files import read_text
from seqwright.findings import Findings, RefusedError
from seqwright.layers import Shape, build_chain, chain_shapes
from seqwright.settings import validate
from tests.arch.samples import FEATURES, LABELS, SAMPLES
from tests.compat.opennmt import setups
from tests.compat.wav2letter import setups as loading
from tests.compat.wav2letter import test_config as test_conversion
from tests.data import speech_layouts, test_records, test_series_formats, test_text_formats
from tests.data.reading import opened
from tests.decoding.test_arpa import TEXT
from tests.fuzz.mutation import NUMBERS, fuzz, mutated_bytes, mutated_text, require_presentable, written
from tests.layers.cases import random_batch

pytestmark = pytest.mark.usefixtures("here")


def settle(findings):
    require_presentable(findings)
    if any(finding.severity == "error" for finding in findings):
        raise RefusedError(findings)


def test_an_arch_file_is_refused_at_a_line_or_runs():
    samples = ["".join(f"{line.strip()}\n" for line in text.split(";")) for text in SAMPLES.values()]
    start = Shape((FEATURES,))

    def trial(random):
        path = written("network.arch", mutated_text(random, samples, ["#", "E", "WN", "RES", "SKIPL", "nfeat", "-2"]))
        is_arch(path)
        report = check_arch(path, FEATURES, LABELS, ())
        assert all(each.help and (each.line or "no layers" in each.message) for each in report.findings)
        settle(report.findings)
        if b"1048576" not in path.read_bytes():  # such a network is valid, and large
            layers = compile_arch(path, start, LABELS, "CTC", Findings()).layers
            shape = chain_shapes(layers, start)[-1]
            with torch.no_grad():
                result = build_chain(layers, start)(random_batch([steps := shape.shortest() + 3], FEATURES))
            assert result.values.shape == (1, shape.lengths(steps), shape.width)

    fuzz(trial, 300)


def test_flags_give_a_config_or_findings():
    words = ["--", "no", "..", "~nobody", "[...]", "9" * 18, "run.cfg", "true", "a,b", "a:b", *FLAGS]

    def trial(random):
        flags = random.sample(list(FLAGS.values()), 3)
        more = "".join(f"\n--{flag.name}={test_conversion.other_value(flag)}" for flag in flags)
        content = mutated_text(random, [each + more for each in test_conversion.SETTINGS], words)
        decodes = random.random() < 0.2
        document, findings = loading.load(content, decode=decodes, must_exist=random.random() < 0.1)
        settle(findings)
        assert document
        if not decodes:
            validate(Config, document, check_paths=False)

    fuzz(trial, 300)


def test_an_arpa_file_gives_a_usable_model_or_findings():
    trigrams = "\\3-grams:\n-0.1\t<s> café 7\n-0.2\t7 7 </s>\n\n\\end"
    samples = [TEXT, TEXT.replace("2=3\n", "2=3\nngram 3=2\n").replace("\\end", trigrams)]

    def trial(random):
        content = mutated_text(random, samples, ["<s>", "</s>", "<UNK>", "\\end\\", "\\data\\", "e", "cafe\u0301"])
        packed = mutated_bytes(random, gzip.compress(content, mtime=0))
        findings = Findings()
        with findings.scope():
            model = parse_arpa(written("model.lm", packed if random.random() < 0.05 else content), findings)
        assert all(each.file == "model.lm" and (each.line or 1) <= len(content.splitlines()) + 1 for each in findings)
        settle(findings)
        model.validate()
        assert np.isfinite(model.scores([*model.words, "new"])).all()

    fuzz(trial, 400)


def test_records_give_finite_numbers_or_findings():
    arrays = test_records.vectors(3, 6)

    def trial(random):
        payloads = [serialize_vectors(rows, random.choice([1, 2])) for rows in arrays]
        is_inside = random.random() < 0.7  # under right checksums, so that the damage reaches the parser
        for index in random.choices(range(3), k=random.choice([1, 1, 3]) * is_inside):
            payloads[index] = mutated_bytes(random, payloads[index])
        content = random.choice([*test_records.PACKINGS.values()])(b"".join(map(framed, payloads)))
        found = test_records.examples(written("x", content if is_inside else mutated_bytes(random, content)))
        assert all(np.isfinite(rows).all() for rows in found)
        assert is_inside or test_records.bits(found) == test_records.bits(arrays)[: len(found)]

    assert fuzz(trial, 400).keys() <= {"ran", "bad-record", "no-examples"}


def read_as_init_does(path):
    """Read every cell, and require a place for every row."""
    file = opened(path)
    table = file.table
    require_presentable(file.remarks)
    assert all(len(list(column)) == len(table) for column in table.columns)
    assert sum(file.groups.lengths) == len(table) and all(table.places[row].file for row in range(len(table)))


def test_an_archive_of_series_gives_a_table_or_findings():
    archives = test_series_formats
    monash = (
        "@attribute series_name string\n@attribute start_timestamp date\n@frequency 10_minutes\n@horizon 2\n@data\n"
    )
    samples = [
        *("\n".join(lines[:-9]) for lines in (archives.ts(2), archives.arff(1), archives.arff(2), archives.wide())),
        "\n".join(archives.ucr("\t", "d")[:3]),
        "@timeStamps true\n@targetLabel true\n@data\n(1,2.5),(2,3):(1,4),(2,?):0.5\n",
        monash + "T1:2020-01-31 00-00-00:1,2,?\nT2:2020-01-31 00-00-00:4,5\n",
        "@relation r\n@attribute 'a b' real\n@attribute c {x,y}\n@data\n1.5,'x'\n?,y\n",
        '"x" "y"\n' + '"a" 1.5 2\n' * 6,
        "Price,Close,High\nTicker,A,A\nDate,,\n" + "2020-01-01,1,2\n" * 6,
    ]
    words = ["@data", "@end", "relational", "true", "monthly", "yearly", "9999", "?", ":", "'", "NaN", "id", "time"]

    def trial(random):
        read_as_init_does(written("Toy_TRAIN.txt", mutated_text(random, [random.choice(samples)], words)))

    fuzz(trial, 400)


def test_a_file_of_texts_gives_a_table_or_findings():
    texts = test_text_formats
    samples = [texts.FILES[name].decode() for name in ("tmx", "xliff 1", "xliff 2", "json", "json of arrays", "tsv")]
    samples += ["\n".join(texts.conll(" ")), "\n".join(texts.conllu())]
    words = ["tu", "seg", "source", "&e;", "<![CDATA[", "UTF-16", "[" * 5000, "\\ud800", "null", "#", "-DOCSTART-"]

    def trial(random):
        name = random.choice(["file", "file.conll"])
        read_as_init_does(written(name, mutated_text(random, [random.choice(samples)], words)))

    fuzz(trial, 300)


def test_a_speech_corpus_gives_recordings_or_findings():
    layouts = {
        speech_layouts.kaldi: ("data/train", "data/train/*"),
        speech_layouts.librispeech: (".", "**/*.trans.txt"),
        speech_layouts.lhotse: ("toy_supervisions_train.jsonl.gz", "*.gz"),
        speech_layouts.lhotse_cuts: ("cuts_train.jsonl.gz", "*.gz"),
        speech_layouts.audio_folder: (".", "**/*.csv"),
        speech_layouts.subrip: (".", "**/*.srt"),
        speech_layouts.webvtt: (".", "**/*.vtt"),
    }
    files = []
    for layout, (source, pattern) in layouts.items():
        layout(root := Path(layout.__name__), "train", speech_layouts.made_up(3))
        files += [(root / source, path, read_text(path)) for path in sorted(root.glob(pattern))]

    def trial(random):
        source, path, text = random.choice(files)
        try:
            written(path, mutated_text(random, [text], ["-->", "|", "null", "[]", "{}", "-1", "<v", "\\ud800"]))
            file, findings = opened(source, reads_recordings=True), Findings()
            recordings = file.recordings(None if file.is_corpus else "file_name", findings)
            settle([*findings, *file.remarks])
            with AudioReader() as reader, suppress(AudioError):
                assert all(reader.info(each).seconds >= 0 for each in recordings.items)
        finally:
            written(path, text.encode())

    fuzz(trial, 300)


def test_arrays_and_workbooks_give_a_table_or_findings():
    np.savez("a.npz", X=test_series_formats.CUBE[:3, :4], y=["a", "b", "a"])
    for suffix in ("xlsx", "ods"):
        test_series_formats.SALES[:4].to_excel(f"a.{suffix}")

    def trial(random):
        path, packed = Path(random.choice(["a.npz", "a.xlsx", "a.ods"])), io.BytesIO()
        with zipfile.ZipFile(path) as sound, zipfile.ZipFile(packed, "w") as damaged:
            chosen = random.choice([name for name in sound.namelist() if re.search("npy|sheet1|content|book", name)])
            for name in sound.namelist():
                content = sound.read(name)
                if name == chosen:  # under a right checksum, so that the damage reaches the parser
                    is_text = path.suffix != ".npz" and random.random() < 0.8
                    content = mutated_text(random, [content.decode()]) if is_text else mutated_bytes(random, content)
                damaged.writestr(name, content)
        is_inside = random.random() < 0.8
        read_as_init_does(written("file", packed.getvalue() if is_inside else mutated_bytes(random, path.read_bytes())))

    fuzz(trial, 200)


MODEL_FILES = [
    """\
import functools, opennmt as onmt
SIZES = {"num_layers": (2, 1), "num_units": 2**5}
def words(size=32, *more, **keys):
    return onmt.inputters.WordEmbedder(size, dropout=0.1, **keys)
heads, inner = SIZES["num_units"] // 8, int(4.0 * 32)
model = functools.partial(onmt.models.Transformer, words(), words(32), num_heads=heads, ffn_inner_dim=inner, **SIZES)
""",
    """\
import opennmt as onmt
class model(onmt.models.TransformerTiny):
    def __init__(self):
        super().__init__(share_embeddings=onmt.models.EmbeddingsSharingLevel.NONE, maximum_relative_position=8)
    def auto_config(self, num_replicas=1):
        config = super().auto_config(num_replicas=num_replicas)
        config["train"]["max_step"] = 50
        return onmt.merge_config(config, {"params": {"beam_width": 2}, "train": dict(batch_size=8)})
""",
    """\
import opennmt as onmt
words = lambda: onmt.inputters.WordEmbedder(embedding_size=16)
def model():
    encoder = onmt.encoders.LSTMEncoder(2, 16, bidirectional=True, reducer=onmt.layers.SumReducer())
    decoder = onmt.decoders.AttentionalRNNDecoder(2, 16, bridge_class=onmt.layers.DenseBridge)
    return onmt.models.SequenceToSequence(words(), words(), encoder, decoder, share_embeddings=0)
""",
    """\
from opennmt.inputters import *
from opennmt import encoders, decoders, layers, models
def model():
    sources = ParallelInputter([WordEmbedder(8), SequenceRecordInputter(5)], reducer=None)
    both = encoders.ParallelEncoder([encoders.SelfAttentionEncoder(1, 8), encoders.RNNEncoder(1, 8)])
    return models.SequenceToSequence(sources, WordEmbedder(8), both, decoders.SelfAttentionDecoder(1, 8, 2))
""",
]
EXPRESSIONS = [
    *(
        "None",
        "True",
        "[]",
        "{}",
        "[[1], {}]",
        "'x'",
        "'\\ud800'",
        "b'x'",
        "1j",
        "...",
        "*[1, 2]",
        "**{1: 2}",
        "(-8)**0.5",
    ),
    *("model", "model()", "self", "super()", "(lambda: 0)", "dict", "print()", "0x" + "f" * 5000, "onmt.Other()"),
    *("onmt.models.TransformerTiny()", "onmt.inputters.ParallelInputter([words()])", "onmt.layers.ConcatReducer()"),
]


def with_other_expression(random, text):
    """Most changes to words are no Python at all."""

    def some(source):
        return random.choice([node for node in ast.walk(ast.parse(source)) if isinstance(node, ast.expr)])

    borrowed = ast.unparse(some(random.choice([text, *MODEL_FILES])))
    new = random.choice([borrowed, random.choice(EXPRESSIONS), str(random.choice(NUMBERS))])
    old, lines = some(text), text.splitlines(keepends=True)
    line = lines[old.lineno - 1]
    lines[old.lineno - 1] = line[: old.col_offset] + new + line[old.end_col_offset :]
    return "".join(lines)


def test_an_opennmt_model_file_gives_a_config_or_findings():
    two_sources = "data: {train_features_file: [a, b], eval_features_file: [c, d]}"

    def trial(random):
        text = mutated_text(random, MODEL_FILES, EXPRESSIONS).decode(errors="replace") + "\n"
        text = with_other_expression(random, random.choice(MODEL_FILES)) if random.random() < 0.7 else text
        files = [setups.BASE, *[two_sources] * ("sources" in text)]
        config, findings = setups.load(*files, model=text, auto=random.random() < 0.5)
        settle(findings)
        assert config

    fuzz(trial, 100)
