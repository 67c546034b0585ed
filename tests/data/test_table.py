"""Tables as people save them."""

import gzip

import numpy as np
import pytest

from seqwright.data import DataFile, Layout
from seqwright.findings import Findings, RefusedError

CLEAN = "id,größe,b\nx,1.5,-2\nx,0.25,3e2\ny,7,8\n"
EXPECTED = {"x": [[1.5, -2], [0.25, 300]], "y": [[7, 8]]}


def read(tmp_path, content, columns=("größe", "b"), group_by="id"):
    path, findings = tmp_path / "any name.txt", Findings()
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    examples = DataFile(path, Layout(group_by=group_by), False).numbers(columns, findings)
    findings.raise_errors()
    return examples


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        "\ufeff" + CLEAN,
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.rstrip(),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", ";"),
        CLEAN.replace(",", ";").replace(".", ","),
        CLEAN.replace(",", " , "),
        CLEAN.replace("\n", ",\n"),
        CLEAN.replace("id", "ID").replace(",b", ",B"),
        CLEAN.replace("ö", "o\u0308"),
        "\n\n" + CLEAN.replace("\n", "\n\n,,\n  \n"),
        '"id","größe","b"\n"x","1.5","-2"\n"x","0.25","+300."\n"y","7","8"\n',
        'b,note,größe,id\n-2,,1.5,x\n8,"a, b\nc",7,y\n300,5" nail,.25,x\n',
        gzip.compress(CLEAN.encode(), mtime=0),
    ],
    ids=repr,
)
def test_a_saved_variant_reads_like_the_clean_file(tmp_path, content):
    examples = read(tmp_path, content)
    assert dict(zip(examples.ids, (rows.tolist() for rows in examples.items), strict=True)) == EXPECTED


def test_columns_without_a_header_are_numbered(tmp_path):
    examples = read(tmp_path, "x,1,2\nx,3,4\n", ["c2", "c1"], "c0")
    np.testing.assert_array_equal(examples.items, [[[2, 1], [4, 3]]])


def test_the_configs_names_settle_whether_there_is_a_header(tmp_path):
    for content, column, expected in (("a b\tyes\nc\tno\n", "c1", ["yes", "no"]), ("id,0,1\nx,5,6\n", "id", ["x"])):
        (tmp_path / "t").write_text(content)
        assert DataFile(tmp_path / "t", Layout(), False, [column]).texts(column, Findings()).items == expected


@pytest.mark.parametrize("texts", [['"open', "middle", 'shut"'], ['"Hello" she said', '5" nail']])
def test_quotes_in_tab_separated_text_are_the_texts_own(tmp_path, texts):
    (tmp_path / "t").write_text("text\tlabel\n" + "".join(f"{text}\tx\n" for text in texts))
    assert DataFile(tmp_path / "t", Layout(), False).texts("text", Findings()).items == texts


def test_a_blank_row_of_a_single_column_keeps_its_place(tmp_path):
    (tmp_path / "t").write_text("text\nfine\n\nok\n\n")
    assert DataFile(tmp_path / "t", Layout(), False).texts("text", Findings()).items == ["fine", "", "ok"]


def test_numbers_that_32_bits_would_blur_get_a_warning(tmp_path):
    (tmp_path / "t").write_text("t,x (m;s)\n" + "".join(f"{1700000000 + row},{1000.1 + row}\n" for row in range(40)))
    DataFile(tmp_path / "t", Layout(), False).numbers(["t", "x (m;s)"], findings := Findings())
    assert [(each.code, "`t`" in each.message) for each in findings] == [("lost-precision", True)]


def test_a_column_of_dressed_up_numbers_is_not_passed_over_as_text(tmp_path):
    (tmp_path / "t").write_text("day,iso,minus,spaced,share,word\n01.08.1980,1980-08-01,\u22123.5,1 009,12%,x1\n")
    assert DataFile(tmp_path / "t", Layout(), False).table.numeric_names() == ["minus", "spaced", "share"]


def test_lines_are_counted_through_blank_lines_and_quoted_breaks(tmp_path):
    content = '\nid,größe,b,note\n\nx,1,2,"two\nlines"\n\ny,1,2,\nz,1,BAD,\n'
    assert read(tmp_path, content.replace("BAD", "2")).places.lines.tolist() == [4, 7, 8]
    with pytest.raises(RefusedError, match=r"txt:8\n8 \| z,1,BAD"):
        read(tmp_path, content)


@pytest.mark.parametrize(
    ("content", "words"),
    [
        ("id;größe;b\nx;1,234;1\nx;12;1\n", "mark for thousands"),
        ("id;größe;b\nx;1.234,5;1\n", "not a finite number"),
        ("id;größe;b\nx;1.234;1,5\n", "not a finite number"),
        ('id,größe,b\nx,"1,5",1\n', "not a finite number"),
        ("id,größe,b,b\nx,1,2,3\n", "2 columns are called `b`"),
        ("id,größe,b\n,1,2\n", "`id` has no value"),
        ("A title\n" + CLEAN, "start the file with its header"),
        ("A title,,\n" + CLEAN, "looks like a title"),
        (CLEAN.encode("utf-16"), "UTF-8"),
    ],
)
def test_an_ambiguous_file_is_refused_with_its_cause(tmp_path, content, words):
    with pytest.raises(RefusedError, match=words):
        read(tmp_path, content)
