import pytest

from seqwright.data import DataFile, Layout
from seqwright.findings import Findings, RefusedError
from tests.data.reading import stamps
from tests.toys import write_lines


def series(tmp_path, times, window=2):
    path = write_lines(tmp_path / "t.csv", ["t;v", *(f"{time};1" for time in times)])
    return DataFile(path, Layout(time="t", window=window))


def faults(file):
    file.check_sequences(findings := Findings())
    return [(each.severity, each.code, each.line) for each in findings]


@pytest.mark.parametrize(
    ("times", "following"),
    [
        (["8", "10", "12"], ["14", "16"]),
        (["0,25", "0,5", "0,75"], ["1", "1.25"]),
        (["1700000000", "1700000001"], ["1700000002", "1700000003"]),
        (["1700000007000000", "1700000008000000"], ["1700000009000000", "1700000010000000"]),
        (["1700000000000000001", "1700000000000000002"], ["1700000000000000003", "1700000000000000004"]),
        (["1700000000.000001", "1700000000.000002"], ["1700000000.000003", "1700000000.000004"]),
        (["2024-02-27", "2024-02-28"], ["2024-02-29", "2024-03-01"]),
        (["2018-06-26 22:00:00", "2018-06-26 23:00:00"], ["2018-06-27 00:00:00", "2018-06-27 01:00:00"]),
        (["2020-05-17T12:00Z", "2020-05-17T18:00Z"], ["2020-05-18T00:00Z", "2020-05-18T06:00Z"]),
        (["2023-11-30", "2023-12-31"], ["2024-01-31", "2024-02-29"]),
        (["2023-01", "2023-04", "2023-07"], ["2023-10", "2024-01"]),
        (["30/01/2024", "31/01/2024", "01/02/2024"], ["02/02/2024", "03/02/2024"]),
        (["1/30/2024 9:00", "1/30/2024 10:00"], ["01/30/2024 11:00", "01/30/2024 12:00"]),
        (["2019-01-01", "2019-04-01", "2019-07-01", "2019-10-01"], ["2020-01-01", "2020-04-01"]),
        (["2023-01-02", "2023-01-30", "2023-02-27"], ["2023-03-27", "2023-04-24"]),
        (["20240130", "20240131", "20240201"], ["20240202", "20240203"]),
        (["200011", "200012", "200101"], ["200102", "200103"]),
        (["09:59:58", "09:59:59"], ["10:00:00", "10:00:01"]),
        (["31.12.2023", "07.01.2024"], ["14.01.2024", "21.01.2024"]),
        (["31.01.24 23:00", "01.02.24"], ["01.02.24 01:00", "01.02.24 02:00"]),
        (["2024-01-31 23:00", "2024-02-01"], ["2024-02-01 01:00", "2024-02-01 02:00"]),
        (["1/31/2024 11:00 AM", "1/31/2024 12:00 PM"], ["01/31/2024 01:00 PM", "01/31/2024 02:00 PM"]),
        (["2024/03/31 01:00 +0100", "2024/03/31 03:00 +0200"], ["2024/03/31 04:00 +0200", "2024/03/31 05:00 +0200"]),
        (["2024-01-31 09:00 UTC", "2024-01-31 10:00 UTC"], ["2024-01-31 11:00 UTC", "2024-01-31 12:00 UTC"]),
        (["0:00:01.5", "0:00:02"], ["00:00:02.500000", "00:00:03.000000"]),
        (["2024013122", "2024013123", "2024020100"], ["2024020101", "2024020102"]),
        (["11.2023", "12.2023", "01.2024"], ["02.2024", "03.2024"]),
        (["Nov-23", "Dec-23"], ["Jan-24", "Feb-24"]),
        (["2023Q2", "2023Q3"], ["2023Q4", "2024Q1"]),
        (["Q3 2023", "Q4 2023"], ["Q1 2024", "Q2 2024"]),
        (["11/01/2024", "12/01/2024", "01/01/2025"], ["02/01/2025", "03/01/2025"]),
    ],
)
def test_times_go_on_as_they_were_written(tmp_path, times, following):
    file = series(tmp_path, times)
    assert (faults(file), *stamps(file, 2)) == ([], times, following)


def test_working_days_are_no_fault_and_skip_weekends(tmp_path):
    file = series(tmp_path, [f"2024-01-{day:02}" for day in range(1, 27) if day % 7 not in (6, 0)])
    assert (faults(file), stamps(file, 2)[1]) == ([("note", "time-gap", 7)], ["2024-01-29", "2024-01-30"])


@pytest.mark.parametrize(
    ("times", "expected"),
    [
        ([1, 2, 4, 3, 5], [("error", "time-order", 5)]),
        ([5, 4, 3], [("error", "time-order", 3)]),
        ([1, 2, 2, 3], [("error", "repeated-time", 4)]),
        ([*range(20), *range(23, 40)], [("warning", "time-gap", 22)]),
    ],
)
def test_order_repeats_and_gaps_are_found_at_their_row(tmp_path, times, expected):
    assert faults(series(tmp_path, times)) == expected


@pytest.mark.parametrize(
    ("times", "line", "words"),
    [
        (["2024-01-01", "2024-01-02", "2024-01-32"], 4, "holds no time"),
        (["2024-01-30", "2024-01-31", "01/02/2024"], 4, "all dates alike"),
        (["1", "", "3"], 3, "no value"),
        (["01/01/2024", "01/02/2024", "01/03/2024"], 3, "day or its month first"),
    ],
)
def test_what_is_no_time_or_ambiguous_is_refused(tmp_path, times, line, words):
    with pytest.raises(RefusedError, match=words) as refused:
        series(tmp_path, times).check_sequences(findings := Findings())
        findings.raise_errors()
    assert refused.value.findings[0].line == line
