"""What is kept on disk: sparse rows, and texts that are read when they are needed."""

import gzip
import tracemalloc
import unicodedata
from pathlib import Path

import numpy as np
import pytest
import torch

from seqwright.data import DataFile, Examples, Layout, Scaler, Stored, memmap
from seqwright.data.lazy import Chained, Chosen, narrowed
from seqwright.data.scaler import Scaling
from seqwright.files import read_text
from seqwright.findings import Findings, RefusedError


def thinned(shares, width=64):
    random = np.random.default_rng(0)
    shapes = [(random.integers(40), width) for _ in shares]
    pairs = zip(shapes, shares, strict=True)
    return [
        np.where(random.random(shape) < share, random.normal(3, 2, shape), 0).astype("f4") for shape, share in pairs
    ]


def packed(arrays, path=None, texts=None):
    return Stored.pack(arrays, Examples.from_python(arrays), texts, path)


@pytest.mark.parametrize(
    ("shares", "is_small"), [([0.01] * 100, True), ([1] + [0.01] * 99, True), ([0.01] * 5 + [1] * 95, False)]
)
def test_rows_are_kept_sparse_where_that_pays_and_come_back_bit_for_bit(tmp_path, monkeypatch, shares, is_small):
    monkeypatch.setattr(memmap, "_BLOCK", 1000)
    monkeypatch.setattr(memmap, "_ENTRIES_ON_TRIAL", 5000)
    arrays = thinned(shares)
    arrays[1][0, :3] = -0.0, np.nan, 1e-45
    stored = packed(arrays, tmp_path / "x")
    assert [stored[index].tobytes() for index in range(100)] == [each.tobytes() for each in arrays]
    on_disk = sum(path.stat().st_size for path in tmp_path.iterdir()) / sum(each.nbytes for each in arrays)
    assert on_disk < 0.1 if is_small else 1 < on_disk < 1.02

    batch = stored.views(np.array([1, 0]), np.array([0, 2]), np.array([1, 3])).padded().values.numpy()
    assert (batch[0, :1].tobytes(), batch[1].tobytes()) == (arrays[1][:1].tobytes(), arrays[0][2:5].tobytes())
    assert not batch[0, 1:].any()


@pytest.mark.parametrize("share", [0.05, 1])
def test_a_store_reaches_another_process_by_name_if_it_has_one(tmp_path, share):
    arrays, texts = thinned([share] * 50), [f"text {index}" * 99 for index in range(50)]
    sizes = []
    for name, path in (("named", tmp_path / "x"), ("nameless", None)):
        (folder := tmp_path / name).mkdir()
        packed(arrays, path, texts).take(np.array([7, 3])).hand_over(folder / "view")
        stored = Stored.take_over(folder / "view")
        assert stored.text_list() == [texts[7], texts[3]] and np.array_equal(stored[1], arrays[3])
        sizes.append(sum(file.stat().st_size for file in folder.iterdir()))
    assert sizes[0] < sizes[1]


def test_the_statistics_of_sparse_rows_are_those_of_numpy_and_their_scaling_keeps_zeros():
    table = np.concatenate(thinned([0.02] * 200)).astype(float)
    table[::50, 0], table[:, 1], table[:, 2] = np.nan, 0, np.arange(len(table)) - 5
    table[:, 3] *= -1
    scaler = Scaler.fit([table], 64)
    np.testing.assert_allclose([scaler.mean, scaler.deviation], [np.nanmean(table, 0), np.nanstd(table, 0)])

    scaled = Scaling(scaler.sparing_zeros())(torch.tensor(table)).numpy()
    assert not scaled[:, 3:][table[:, 3:] == 0].any() and not scaled[:, 1].any()
    np.testing.assert_allclose((scaled[:, 3:] ** 2).sum(0), (table[:, 3:] != 0).sum(0), rtol=1e-5)
    assert (scaled[:, 2].mean(), scaled[:, 2].std()) == pytest.approx((0, 1), abs=1e-5)


def test_lazy_texts_act_as_a_list_does(tmp_path, monkeypatch):
    monkeypatch.setattr(memmap, "_READ_AHEAD", 64)
    random = np.random.default_rng(0)
    texts = [f"é{index}" * random.integers(4) for index in range(300)]
    lazy = Chained(
        [memmap.Texts.write(tmp_path / "a", texts[:100]), [], memmap.Texts.write(tmp_path / "b", texts[100:])]
    )
    order = random.integers(300, size=500)
    for own, plain in ((lazy, texts), (Chosen(lazy, narrowed(order)), [texts[index] for index in order])):
        assert list(own) == plain and own[-1] == plain[-1]
        for part in (slice(90, 130), slice(None, None, 7), slice(None, None, -3), slice(290, 999), slice(5, 5)):
            assert own[part] == plain[part]
        with pytest.raises(IndexError):
            own[len(plain)]


def cleaned(text):
    lines = unicodedata.normalize("NFC", text.replace("\r", " ")).removesuffix("\n").split("\n") if text else []
    return map(str.strip, lines)


def test_lines_and_their_faults_are_the_same_wherever_the_blocks_end(here, monkeypatch):
    monkeypatch.setattr("seqwright.data.content.BLOCK_BYTES", 5)
    random, path, faults = np.random.default_rng(0), Path("text"), 0
    pieces = [b"a", b" ", b"\n", b"\n", b"\r", b"\r\n", "\ufeff".encode(), "e\u0301".encode()]

    def outcome(read):
        try:
            return list(read())
        except RefusedError as refused:
            return refused.findings

    for trial in range(200):
        content = [pieces[index] for index in random.integers(len(pieces), size=random.integers(25))]
        content.insert(random.integers(len(content) + 1), [b"", b"", b"", b"\xff", b"\0"][trial % 5])
        path.write_bytes((gzip.compress if trial % 2 else bytes)(b"".join(content)))
        whole = outcome(lambda: cleaned(read_text(path)))
        assert outcome(lambda: DataFile(path, Layout()).texts(None, Findings()).items) == whole
        faults += any(not isinstance(each, str) for each in whole)
    assert faults == 80


def test_a_text_file_is_read_joined_and_stored_without_being_held(here, monkeypatch):
    monkeypatch.setattr("seqwright.data.content.BLOCK_BYTES", 2**14)
    monkeypatch.setattr("seqwright.data.tables.spool.MOST_IN_MEMORY", 2**16)
    monkeypatch.setattr(memmap, "_CHUNK", 100)
    Path("text").write_text(("word " * 400 + "\n") * 5000)
    tracemalloc.start()
    try:
        examples = Examples.joined([DataFile(Path("text"), Layout()).texts(None, Findings())] * 2)
        examples = examples.take(np.arange(0, 10_000, 2))
        stored = Stored.pack((np.zeros(0, np.int32) for _ in examples.items), examples, examples.items)
        assert sum(map(len, stored.take(np.arange(1, 5000)).texts)) == 4999 * 1999
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak < Path("text").stat().st_size / 4
