"""Tables as people save them."""

import gzip

import numpy as np
import pytest

from seqwright.data import DataFile, Layout
from seqwright.data.tables.numbers import numeric_names
from seqwright.findings import Findings, RefusedError
from tests.data.reading import matrix, opened
from tests.toys import write_lines

CLEAN = "id,größe,b\nx,1.5,-2\nx,0.25,3e2\ny,7,8\n"
EXPECTED = {"x": [[1.5, -2], [0.25, 300]], "y": [[7, 8]]}


def read(tmp_path, content, columns=("größe", "b"), group_by="id"):
    path, findings = tmp_path / "any name.txt", Findings()
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    examples = DataFile(path, Layout(group_by=group_by)).numbers(columns, findings)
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
        '"id", "größe" , "b"\n"x", 1.5, -2\n"x", "0.25", 300\n "y", 7, "8"\r\r\n',
        CLEAN.replace("-", "\u2212"),
        CLEAN.replace("1.5", '"1,5"').replace("0.25", '"0,25"'),
        "sep=;\n" + CLEAN.replace(",", ";"),
        "# " + CLEAN,
        gzip.compress(CLEAN.encode(), mtime=0),
    ],
    ids=repr,
)
def test_a_saved_variant_reads_like_the_clean_file(tmp_path, content):
    examples = read(tmp_path, content)
    assert dict(zip(examples.ids, (rows.tolist() for rows in examples.items), strict=True)) == EXPECTED


@pytest.mark.parametrize(
    ("delimiter", "cells", "beside", "expected", "is_noted"),
    [
        (";", ["1.234,5", "12"], "1", [1234.5, 12], True),
        (";", ["1\u00a0234,5", "\u22121\u202f000"], "1", [1234.5, -1000], True),
        (";", ["1'234.5", "12"], "1", [1234.5, 12], True),
        (",", ['"1,234.5"', '"2,000"'], "1", [1234.5, 2000], True),
        (",", ['"1,234,567"', '"2,000"'], "1", [1234567, 2000], True),
        (",", ['"1,009"', "998"], "0.5", [1009, 998], True),
        (";", ["1.009", "998"], "0,5", [1009, 998], True),
        (";", ["1,125", "998"], "0,5", [1.125, 998], False),
        (";", ["1,125", "0,125"], "1", [1.125, 0.125], False),
        (";", ["1.125", "2.5"], "0,5", [1.125, 2.5], False),
        (";", ["1.125", "2.250"], "1", [1.125, 2.25], True),
        (",", ["1.125", "998"], '"1,2"', [1.125, 998], False),
        ("\t", ["1.125", "998"], "1", [1.125, 998], False),
    ],
)
def test_a_columns_own_numbers_settle_its_marks_before_the_others_do(
    tmp_path, delimiter, cells, beside, expected, is_noted
):
    path = write_lines(tmp_path / "t", [f"a{delimiter}b", *(f"{cell}{delimiter}{beside}" for cell in cells)])
    values = matrix(opened(path), ["a"], findings := Findings())
    assert (values[:, 0].tolist(), [each.severity for each in findings]) == (expected, ["note"] * is_noted)


def test_a_single_column_of_decimal_commas_is_not_two(tmp_path):
    path = write_lines(tmp_path / "t", ["level", "1,5", "2,25"])
    assert matrix(opened(path, ["level"]), ["level"]).tolist() == [[1.5], [2.25]]


def test_names_match_loosely_unless_that_would_join_two(tmp_path):
    table = DataFile(write_lines(tmp_path / "t", ["Wind Speed,x,X,t-1", "1,2,3,4"]), Layout()).table
    assert [table.matches(name) for name in ("wind_speed", "x", "X", "t_1")] == [[0], [1], [2], []]


def test_columns_without_a_header_are_numbered(tmp_path):
    examples = read(tmp_path, "x,1,2\nx,3,4\n", ["c2", "c1"], "c0")
    np.testing.assert_array_equal(examples.items, [[[2, 1], [4, 3]]])


def test_the_configs_names_settle_whether_there_is_a_header(tmp_path):
    for content, column, expected in (("a b\tyes\nc\tno\n", "c1", ["yes", "no"]), ("id,0,1\nx,5,6\n", "id", ["x"])):
        (tmp_path / "t").write_text(content)
        assert opened(tmp_path / "t", [column]).texts(column, Findings()).items[:] == expected


@pytest.mark.parametrize("texts", [['"open', "middle", 'shut"'], ['"Hello" she said', '5" nail']])
def test_quotes_in_tab_separated_text_are_the_texts_own(tmp_path, texts):
    (tmp_path / "t").write_text("text\tlabel\n" + "".join(f"{text}\tx\n" for text in texts))
    assert DataFile(tmp_path / "t", Layout()).texts("text", Findings()).items[:] == texts


def test_a_blank_row_of_a_single_column_keeps_its_place(tmp_path):
    (tmp_path / "t").write_text("text\nfine\n\nok\n\n")
    assert DataFile(tmp_path / "t", Layout()).texts("text", Findings()).items[:] == ["fine", "", "ok"]


def test_numbers_that_32_bits_would_blur_get_a_warning(tmp_path):
    (tmp_path / "t").write_text("t,x (m;s)\n" + "".join(f"{1700000000 + row},{1000.1 + row}\n" for row in range(40)))
    DataFile(tmp_path / "t", Layout()).numbers(["t", "x (m;s)"], findings := Findings())
    assert [(each.code, "`t`" in each.message) for each in findings] == [("lost-precision", True)]


def test_a_column_of_dressed_up_numbers_is_not_passed_over_as_text(tmp_path):
    (tmp_path / "t").write_text("day,iso,minus,spaced,share,word\n01.08.1980,1980-08-01,\u22123.5,1 009,12%,x1\n")
    assert numeric_names(opened(tmp_path / "t").table) == ["minus", "spaced", "share"]


def test_lines_are_counted_through_blank_lines_and_quoted_breaks(tmp_path):
    content = '\nid,größe,b,note\n\nx,1,2,"two\nlines"\n\ny,1,2,\nz,1,BAD,\n'
    assert read(tmp_path, content.replace("BAD", "2")).places.lines.tolist() == [4, 7, 8]
    with pytest.raises(RefusedError, match=r"txt:8\n8 \| z,1,BAD"):
        read(tmp_path, content)


@pytest.mark.parametrize(
    ("content", "words"),
    [
        ("id;größe;b\nx;1,234;1\nx;12;1\n", "a decimal mark or a mark for thousands"),
        ("id;größe;b\nx;1.234;1\nx;12;1\n", "a decimal mark or a mark for thousands"),
        ('id,größe,b\nx,"1,234",1\n', "a decimal mark or a mark for thousands"),
        ("id;größe;b\nx;1,234;1.5\nx;2,345;2,5\n", "`b` is not a finite number: `2,5`"),
        ("id;größe;b\nx;1,5;1\nx;2,5;1\nx;3.5;1\n", "not a finite number: `3.5`"),
        ("id;größe;b\nx;12,34,5;1\n", "not a finite number"),
        ("id,größe,b\nx,(5),1\n", "not a finite number"),
        ("id,größe,b,b\nx,1,2,3\n", "2 columns are called `b`"),
        ("id,größe,b\n,1,2\n", "`id` has no value"),
        ("A title\nx,1,2\nx,3,4\n", "if the first line is a title"),
        ("A title,,\nx,1,2\nx,3,4\n", "looks like a title"),
        (CLEAN + "b,größe,id\n1,2,z\n", "in another order"),
        ("sep=;\n", "is empty"),
        (CLEAN + "z,1", "has 2 cells"),
        (CLEAN + "\nz", "has 1 cell"),
        (CLEAN.encode("utf-16"), "UTF-8"),
    ],
)
def test_an_ambiguous_file_is_refused_with_its_cause(tmp_path, content, words):
    with pytest.raises(RefusedError, match=words):
        read(tmp_path, content)


@pytest.mark.parametrize(
    ("first", "names", "is_noted"),
    [
        ("1.89,O.41,1", ["c0", "c1", "c2"], False),
        ("7,x,7", ["c0", "c1", "c2"], False),
        ("NA,NA,NA", ["c0", "c1", "c2"], False),
        ("id,0,1", ["id", "0", "1"], True),
        ("x,y,2.5", ["x", "y", "2.5"], True),
        ("RI,Na,Mg", ["RI", "Na", "Mg"], False),
    ],
)
def test_a_row_with_numbers_is_never_the_header_in_silence(tmp_path, first, names, is_noted):
    file = DataFile(write_lines(tmp_path / "t", [first, "1.5,2.5,3", "4,5,6"]), Layout())
    assert file.table.names == names
    assert [(each.severity, each.line) for each in file.remarks] == [("note", 1)] * is_noted


def test_a_faulty_cell_in_the_first_row_is_reported_as_in_any_other(tmp_path):
    file = opened(write_lines(tmp_path / "t", ["1.89,O.41", "1.5,2.5", "4,5"]))
    file.numbers(numeric_names(file.table), findings := Findings())
    assert [(each.code, each.line) for each in findings] == [("not-a-number", 1)]


USUAL = [round(20 + 7 * np.sin(row), 1) for row in range(40)]


@pytest.mark.parametrize(
    ("usual", "odd", "is_noted"),
    [
        (USUAL, [-9999, -9999], True),
        (USUAL, [999.9, "", 999.9], True),
        (USUAL, [-9999, 9999, -9999, 9999], True),
        (USUAL, [-32768, -32768], True),
        ([1, 2, 3, 4, 5] * 8, [99, 99], True),
        (USUAL, [-9999], False),
        (USUAL, [120, 120], False),
        ([row + 1000 for row in USUAL], [0, 0], False),
        (list(range(60, 99)), [99, 99], False),
        ([0, 1, 2, 3] * 20, [80, 80], False),
    ],
)
def test_a_value_that_repeats_far_outside_the_rest_gets_a_note(tmp_path, usual, odd, is_noted):
    path = write_lines(tmp_path / "t", ["id,v", *(f"x,{cell}" for cell in [*usual, *odd])])
    DataFile(path, Layout()).numbers(["v"], findings := Findings(), keep_missing=True)
    expected = [("note", "missing-value", len(usual) + 2)] * is_noted
    assert [(each.severity, each.code, each.line) for each in findings] == expected


def test_the_numbers_of_public_tables_get_no_finding(shared):
    paths, findings = sorted(shared.glob("data/*/*.csv")), Findings()
    for file in map(opened, paths):
        file.numbers(numeric_names(file.table), findings)
    assert paths and list(findings) == []
