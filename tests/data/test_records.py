"""TFRecords of vectors: reading, writing, their faults, and their way through a model."""

import gzip
import struct
import zlib
from pathlib import Path

import numpy as np
import pytest

import seqwright
from seqwright.data import DataFile, Layout
from seqwright.data.content import Content
from seqwright.data.formats.base import ReadOptions
from seqwright.data.formats.tf_example import serialize_vectors
from seqwright.data.formats.tfrecord import TfRecord, _checksum, framed, holds_records, read_payloads
from seqwright.findings import Findings, RefusedError
from tests.toys import write_lines

PACKINGS = {"plain": bytes, "gzip": gzip.compress, "zlib": zlib.compress}
LABELS = ["low", "high"] * 10


def read(path):
    assert holds_records(Path(path))
    return examples(path)


def examples(path):
    file, findings = DataFile(TfRecord(Content(Path(path)), ReadOptions()), Layout()), Findings()
    found = file.vectors(len(file.table.names), findings)
    findings.raise_errors()
    return list(found.items)


def bits(arrays):
    return [(len(rows), np.asarray(rows, np.float32).tobytes()) for rows in arrays]


def vectors(count=20, width=24, seed=0):
    """Mostly zeros. Even examples set a column of the first half, and odd ones one of the second."""
    random = np.random.default_rng(seed)
    columns = (random.integers(3, size=random.integers(2, 7)) + index % 2 * (width // 2) for index in range(count))
    return [np.eye(width, dtype=np.float32)[own] * random.uniform(50, 90) for own in columns]


def frames(arrays, version=2):
    return [framed(serialize_vectors(np.asarray(rows, np.float32), version)) for rows in arrays]


def config(output=None, dev="", **series):
    """`dev` comes before the names of the dev records."""
    write_lines(Path("labels"), LABELS)
    files = {"x": "x.records", "output": "targets.records" if output else "labels"}
    return {
        "data": {"train": files, "dev": {name: dev * path.endswith(".records") + path for name, path in files.items()}},
        "inputs": {"x": {"type": "series", "layers": [{"linear": 8}], **series}},
        "output": output or {"type": "classes"},
        "train": {"steps": 30, "learning_rate": 0.03, "evaluate_every": 30},
    }


def brief(report):
    return [f"{each.severity} {each.code} {each.at}" for each in report.findings]


def test_what_tensorflow_wrote_is_read_and_written_again_bit_for_bit(shared, tmp_path):
    paths = sorted((shared / "formats/tfrecord").glob("*.records*"))
    assert len(paths) == 14
    for path in paths:
        name, layout, *_ = path.name.split(".")
        arrays = list(np.load(path.with_name(f"{name}.npz")).values())
        assert bits(read(path)) == bits(arrays), path.name
        if layout == "v2":  # in v1, the order of the two features is open
            seqwright.write_records(tmp_path / "own", arrays)
            assert list(read_payloads(tmp_path / "own")) == list(read_payloads(path))


@pytest.mark.parametrize("version", [1, 2])
@pytest.mark.parametrize("packing", PACKINGS)
@pytest.mark.parametrize("width", [3, 40])
def test_every_layout_and_compression_keeps_every_bit_and_every_place(here, version, packing, width):
    arrays = [np.zeros((steps, width), np.float32) for steps in (0, 3, 0, 0, 1, 9, 0)]
    arrays[1][0, :3] = -0.0, 1e-45, np.finfo(np.float32).max
    seqwright.write_records("x", iter(arrays), version=version)
    Path("x").write_bytes(PACKINGS[packing](Path("x").read_bytes()))
    assert bits(read("x")) == bits(arrays)


def test_a_gz_name_compresses_and_such_files_can_be_concatenated(here):
    seqwright.write_records("x.gz", [[[1, 2]], []])
    assert gzip.decompress(Path("x.gz").read_bytes()) == b"".join(frames([[[1, 2]], []]))
    Path("twice").write_bytes(2 * Path("x.gz").read_bytes())
    assert [rows.tolist() for rows in read("twice")] == [[[1, 2]], []] * 2


@pytest.mark.parametrize("length", [0x8B1F, 0x9C78])
def test_a_plain_file_may_start_like_a_compressed_one(here, length):
    Path("x").write_bytes(framed(bytes(length)))
    assert list(read_payloads(Path("x"))) == [bytes(length)]


@pytest.mark.parametrize("faulty", [np.zeros(4), np.zeros((2, 5)), np.zeros((2, 4, 1))])
def test_a_wrong_array_is_named_and_leaves_the_old_file(here, faulty):
    Path("x").write_text("old")
    with pytest.raises(ValueError, match="example 1 has the shape"):
        seqwright.write_records("x", [np.zeros((2, 4)), faulty])
    assert [path.read_text() for path in here.iterdir()] == ["old"]


def flipped(content, place):
    return content[:place] + bytes([content[place] ^ 4]) + content[place:][1:]


GOOD = frames(vectors())
HUGE = struct.pack("<Q", 2**60)
FAULTS = {
    "fails its checksum": flipped(GOOD[0], 30),
    "length that fails": flipped(GOOD[0], 6),
    "claims 1,152,921": HUGE + _checksum(HUGE) + b"\x12",
    "NaN in `c0` of step 0": frames([np.full((1, 24), np.nan)])[0],
    "infinite": frames([np.full((1, 24), np.inf)], 1)[0],
    "neither an `Example`": framed(b"\x12\xff"),
    "holds `image`": framed(b"\x0a\x09\x0a\x07\x0a\x05image"),
    "holds 48 numbers": framed(serialize_vectors(np.ones((2, 24), np.float32), 1).replace(b"\x02\x18", b"\x03\x18")),
}


@pytest.mark.parametrize("index", [0, 7])
@pytest.mark.parametrize("fault", FAULTS)
def test_a_bad_record_is_one_finding_with_its_index(here, fault, index):
    Path("x.records").write_bytes(b"".join([*GOOD[:index], FAULTS[fault], *GOOD[index + 1 :]]))
    [finding] = [each.to_json() for each in seqwright.check(config()).findings]
    assert finding["message"].startswith(f"record {index} ") and fault in finding["message"]
    assert [finding[key] for key in ("code", "file", "line", "record")] == ["bad-record", "x.records", None, index]


@pytest.mark.parametrize("packing", PACKINGS)
def test_a_file_that_is_cut_off_names_its_last_record(here, packing):
    Path("x").write_bytes(PACKINGS[packing](b"".join([*GOOD, *frames([np.arange(2400).reshape(-1, 24)])]))[:-100])
    with pytest.raises(RefusedError, match="record 20 is cut off"):
        read("x")


def test_widths_are_checked_against_the_first_record_and_the_setting(here):
    seqwright.write_records("x.records", vectors())
    [finding] = seqwright.check(config(width=25)).findings
    assert finding.code == "size-mismatch" and "is 25" in finding.message and "24 numbers" in finding.message
    Path("x.records").write_bytes(b"".join([*GOOD[:18], *frames(vectors(2, 23))]))
    report = seqwright.check(config())
    assert brief(report) == ["error bad-record x.records[18]"] and "1 more" in report.findings[0].message


def test_records_train_evaluate_and_predict_with_no_remarks(here, cli):
    arrays = vectors()
    seqwright.write_records("x.records", arrays)
    seqwright.write_records("dev.x.records", vectors(seed=2))
    report = seqwright.check(settings := config(dev="dev."))
    assert report.findings == [] and report.plan.spec.config["inputs"]["x"]["width"] == 24
    model = seqwright.train(settings, quiet=True)
    assert model.evaluate(settings["data"]["dev"]).metrics["accuracy"] == 1
    assert [each.value for each in model.predict(arrays)] == LABELS
    model.save("model")
    seqwright.write_records("new.gz", vectors(4, seed=1), version=1)
    status, out, _ = cli("predict", "model", "new.gz")
    assert status == 0 and [line.split(",")[-1] for line in out.splitlines()[1:]] == LABELS[:4]
    seqwright.write_records("new.gz", vectors(4, 20))
    status, _, err = cli("predict", "model", "new.gz")
    assert status == 1 and "new.gz[0]" in err and "the input takes 24" in err


@pytest.mark.parametrize("per", ["step", "sequence"])
def test_values_come_from_records_and_an_empty_one_is_left_out_by_its_index(here, per):
    arrays = vectors()
    arrays[5] = arrays[5][:0]
    for prefix, own in (("", arrays), ("dev.", [rows + 0.5 for rows in vectors(seed=2)])):
        seqwright.write_records(f"{prefix}x.records", own)
        targets = (rows[:, :2] if per == "step" else rows[:, :2].sum(0, keepdims=True) for rows in own)
        seqwright.write_records(f"{prefix}targets.records", targets)
    report = seqwright.check(config({"type": "values"}, "dev.", columns=["c1", "c0"]))
    assert {line for line in brief(report) if "note" not in line} == {"warning input-too-short x.records[5]"}
    assert report.plan.spec.architecture.output.per == per
    np.testing.assert_array_equal(report.plan.train["x"][5], arrays[6][:, [1, 0]])


def test_records_beside_text_must_match_it_and_are_no_text(here):
    seqwright.write_records("x.records", vectors(21))
    assert brief(seqwright.check(config())) == ["error unequal-counts x.records[20]"]
    [finding] = seqwright.check(config(type="text")).findings
    assert "holds TFRecords" in finding.message and "`series`" in finding.help
