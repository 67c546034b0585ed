"""What stands around a table is left out with a note, and what could be data never is."""

import pytest

from seqwright.data import DataFile, Layout
from seqwright.findings import Findings, RefusedError
from tests.data.reading import opened
from tests.toys import write_lines

HEADER = "id,a,b"
ROWS = ["x,1.5,10", "x,2.5,20", "y,3,30", "y,4,45", "y,5,55"]


def read(tmp_path, lines, wanted=()):
    file = opened(write_lines(tmp_path / "t", lines), wanted)
    rows = list(map(",".join, zip(*file.table.columns, strict=True)))
    return ",".join(file.table.names), rows, [(each.severity, each.line) for each in file.remarks]


@pytest.mark.parametrize("delimiter", [",", ";", "\t"])
@pytest.mark.parametrize("wanted", [(), ("a", "id")])
@pytest.mark.parametrize(
    ("lines", "noted"),
    [
        (["Storms of 2020", HEADER, *ROWS], [1]),
        (["Storms,,", ",,", HEADER, *ROWS], [1]),
        (["", 'The 5" gauge', "Station,7", "", HEADER, *ROWS], [2]),
        (["ID,,", HEADER, *ROWS], [1]),
        (["# from,to,by", "# Source: us", HEADER, *ROWS], [1]),
        (["lat,lon,height,zone", "52.5,13.4,38,GMT", "", HEADER, *ROWS], [1]),
        (["```csv", HEADER, *ROWS, "```"], [1, 8]),
        ([HEADER, ",kg,m/s", *ROWS], [2]),
        ([HEADER, ",-,-", *ROWS], [2]),
        ([HEADER, *ROWS[:2], "\ufeff" + HEADER.upper(), *ROWS[2:], HEADER], [4]),
        ([HEADER, *ROWS, "Total,16,160"], [7]),
        ([HEADER, *ROWS, ",,", "Average:,3.2,"], [8]),
        ([HEADER, *ROWS, ",16,160"], [7]),
        ([HEADER, *ROWS, "Source: the harbour office"], [7]),
        ([HEADER, *ROWS, "Total,16,160", ",,", "All rights reserved,,", "2020,,"], [9, 7]),
    ],
    ids=str,
)
def test_the_table_is_found_within(tmp_path, lines, noted, wanted, delimiter):
    lines = [line.replace(",", delimiter) for line in lines]
    assert read(tmp_path, lines, wanted) == (HEADER, ROWS, [("note", line) for line in noted])


@pytest.mark.parametrize(
    "lines",
    [
        [HEADER, *ROWS, "z,16,160"],
        [HEADER, "total,1,1", "x,1,1", "total,2,2"],
        [HEADER, *ROWS, "Storm Allen,,"],
        [HEADER, "x,NA,NA", *ROWS],
        [",a,b", "x,oops,oops", *ROWS],
        ["#,a,b", *ROWS],
        ["a,b", "1,0", "0,0", "0,1", "0,0", "0,0", "1,1"],
        ["a,b", "#happy day,1", "a,2", "Sources of joy,"],
        ["a", "x", "a", "# y"],
    ],
    ids=str,
)
@pytest.mark.parametrize("wanted", [(), ("a",)])
def test_what_could_be_data_stays(tmp_path, lines, wanted):
    assert read(tmp_path, lines, wanted) == (lines[0], lines[1:], [])


@pytest.mark.parametrize("delimiter", [",", ";", "\t"])
def test_a_header_may_omit_the_row_names_of_r(tmp_path, delimiter):
    lines = ['"id","a","b"', *(f'"{number}",{row}' for number, row in enumerate(ROWS, 140))]
    file = opened(write_lines(tmp_path / "t", [line.replace(",", delimiter) for line in lines]))
    assert list(map(",".join, zip(*map(file.table.column, HEADER.split(",")), strict=True))) == ROWS
    assert [(each.severity, each.line) for each in file.remarks] == [("note", 1)]


@pytest.mark.parametrize("row", ["1,3,5", '"x",3,5', '"1",3,'])
def test_another_cell_too_many_in_each_row_shifts_no_column(tmp_path, row):
    with pytest.raises(RefusedError, match="3 cells, but the first has 2"):
        read(tmp_path, ['"id","a"', row, row])


def test_a_total_that_is_no_sum_stays_with_a_warning(tmp_path):
    assert read(tmp_path, [HEADER, *ROWS, "Total,1,2"]) == (HEADER, [*ROWS, "Total,1,2"], [("warning", 7)])


def test_the_configs_columns_tell_a_header_from_the_names_of_groups_above_it(tmp_path):
    assert read(tmp_path, ["name,left,right", HEADER, *ROWS], ["a", "b"]) == (HEADER, ROWS, [("note", 1)])


def test_comments_are_left_out_above_a_table_without_a_header(tmp_path):
    assert read(tmp_path, ["# made today", *ROWS], ["c1"]) == ("c0,c1,c2", ROWS, [("note", 1)])


def test_each_numbered_file_may_have_its_own_title(tmp_path):
    for index in range(3):
        write_lines(tmp_path / f"{index}.csv", [*[f"Run {index}", ""] * index, "a;B ", f"{index},5;1", "2;3"])
    files = DataFile(tmp_path / "%d.csv", Layout())
    examples = files.numbers(["a", "b"], Findings())
    assert [rows.tolist() for rows in examples.items] == [[[index + 0.5, 1], [2, 3]] for index in range(3)]
    assert examples.places.lines.tolist() == [2, 4, 6]
    assert [each.message for each in files.remarks] == ["leaving out 1 line above the table (and 1 more like it)"]
