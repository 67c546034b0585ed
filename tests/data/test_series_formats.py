"""Series give the same numbers from every archive, workbook, array and layout of a table."""

import zipfile
from datetime import datetime
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import seqwright
from seqwright.findings import Findings, RefusedError
from tests.data.reading import drafted, matrix, opened, stamps
from tests.toys import write_lines

pytestmark = pytest.mark.usefixtures("here")

RANDOM = np.random.default_rng(0)
LABELS = [1 + n % 3 for n in range(12)]
CUBE = RANDOM.normal(size=(12, 20, 2)).cumsum(1).round(3)  # (examples, steps, channels)
SERIES = [rows[: 20 - n] for n, rows in enumerate(CUBE)]
SALES = pd.DataFrame(
    {"month": pd.date_range("2020-01-01", periods=40, freq="MS"), "sold": RANDOM.normal(50, 9, 40).round(1)}
)


def joined(values, mark=",", padding=None):
    return mark.join([*map(str, values), *[padding] * (20 - len(values) if padding else 0)])


def ts(channels):
    lines = [
        ":".join([*map(joined, rows.T[:channels]), str(label)]) for rows, label in zip(SERIES, LABELS, strict=True)
    ]
    return ["# about", "@problemName Toy", "@timeStamps false", "@classLabel true 1 2 3", "@data", *lines]


def arff(channels):
    steps = [f"@attribute att{n} numeric" for n in range(20)]
    steps = steps if channels == 1 else ["@attribute all relational", *steps, "@end all"]
    cells = ["\\n".join(joined(each, padding="?") for each in rows.T[:channels]) for rows in SERIES]
    quote = "'" * (channels > 1)
    lines = [f"{quote}{cell}{quote},{label}" for cell, label in zip(cells, LABELS, strict=True)]
    return ["% about", "@relation 'a toy'", *steps, "@ATTRIBUTE 'the class' {1,2,3}", "@DATA", *lines]


def ucr(mark, label_form):
    return [
        f"{label:{label_form}}{mark}{joined(rows[:, 0], mark, 'NaN')}"
        for rows, label in zip(SERIES, LABELS, strict=True)
    ]


def wide():
    rows = [f"{label},{joined(rows[:, 0], ',', ' ')}" for rows, label in zip(SERIES, LABELS, strict=True)]
    return ["label," + ",".join(f"step_{n}" for n in range(20)), *rows]


def examples(config):
    """Return the numbers and the class of each example, as a drafted config prepares them."""
    for section in config["inputs"].values():
        section["layers"] = ["relu"]
    report = seqwright.check(config | {"data": config["data"] | {"dev": config["data"]["train"]}})
    assert report.ok and config["output"]["type"] == "classes", list(report.findings)
    train, [name] = report.plan.train, config["inputs"]
    return [(train[name][n].tolist(), 1 + int(train["output"][n][0])) for n in range(len(train))]


def expected(series, channels):
    return [(rows[:, :channels].astype(np.float32).tolist(), label) for rows, label in zip(series, LABELS, strict=True)]


def refusal_of(path):
    with pytest.raises(RefusedError) as refused:
        opened(Path(path)).table  # noqa: B018
    return refused.value.findings[-1]


@pytest.mark.parametrize(
    ("name", "lines", "channels"),
    [
        ("a.ts", ts(1), 1),
        ("a.ts", ts(2), 2),
        ("a.arff", arff(1), 1),
        ("a.arff", arff(2), 2),
        ("Toy_TRAIN.tsv", ucr("\t", "d"), 1),
        ("Toy_TRAIN.txt", ucr("  ", ".7e"), 1),
        ("Toy_TEST.csv", ["Saved again", "", *(f"{line.replace('.', ',')};" for line in ucr(";", "d"))], 1),
        ("unnamed.csv", ucr(",", "d"), 1),
        ("wide.csv", wide(), 1),
    ],
)
def test_each_line_is_a_series_without_its_padding(name, lines, channels):
    assert examples(drafted(write_lines(Path(name), lines))) == expected(SERIES, channels)


def test_a_model_of_a_table_scores_an_archive():
    rows = [f"{n},{x},{y},{LABELS[n]}" for n, own in enumerate(SERIES) for x, y in own]
    table = write_lines(Path("a.csv"), ["trial,x,y,class", *rows])
    model = seqwright.train(drafted(table) | {"train": {"steps": 1}}, quiet=True)
    assert model.evaluate(write_lines(Path("a.ts"), ts(2))) == model.evaluate(table)
    with pytest.raises(RefusedError, match="missing-column"):
        model.evaluate(write_lines(Path("a.ts"), ts(1)))


def test_init_takes_one_format_of_an_archives_folder():
    Path("Toy").mkdir()
    for split in ("TRAIN", "TEST"):
        for suffix, lines in {"ts": ts(1), "arff": arff(1), "txt": ucr(" ", "d")}.items():
            write_lines(Path(f"Toy/Toy_{split}.{suffix}"), lines)
    assert drafted("Toy")["data"] == {"train": "Toy/Toy_TRAIN.ts", "test": "Toy/Toy_TEST.ts", "group_by": "id"}


def test_a_suffix_tells_the_format_in_any_case():
    assert opened(write_lines(Path("Toy_TRAIN.TSV"), ucr("\t", "d"))).format.name == "ucr"


def test_a_long_series_with_a_class_in_front_is_not_taken_for_ucr():
    steps = np.c_[np.arange(200) // 50, RANDOM.normal(size=(200, 20)).cumsum(0)]
    np.savetxt("steps.tsv", steps, "%.4g", "\t")
    assert opened(Path("steps.tsv")).format.name == "csv"


@pytest.mark.parametrize(("old", "new"), [(":1", ":7"), (":1", ""), (",", ":")])
def test_a_faulty_series_is_reported_at_its_line(old, new):
    lines = ts(2)
    lines[8] = new.join(lines[8].rsplit(old, 1))
    assert refusal_of(write_lines(Path("a.ts"), lines)).line == 9


@pytest.mark.parametrize(
    ("frequency", "times"),
    [
        ("monthly", ["2020-01-31", "2020-02-29", "2020-03-31"]),
        ("weekly", ["2020-01-31", "2020-02-07", "2020-02-14"]),
        ("10_minutes", ["2020-01-31T00:00:00", "2020-01-31T00:10:00", "2020-01-31T00:20:00"]),
    ],
)
def test_monashs_series_get_their_times_and_their_horizon(frequency, times):
    header = ["# Bergmeir, Müller", "@relation toy", "@attribute series_name string", "@attribute start_timestamp date"]
    lines = [f"T{n}:2020-01-31 00-00-00:{joined(rows[:, 0])}" for n, rows in enumerate(SERIES)]
    Path("a.tsf").write_bytes(
        "\n".join([*header, f"@frequency {frequency}", "@horizon 2", "@data", *lines]).encode("cp1252")
    )
    config = drafted("a.tsf")
    assert (config["data"]["group_by"], config["data"]["time"], config["output"]["horizon"]) == ("id", "time", 2)
    file = opened(Path("a.tsf"), layout={"time": "time"})
    assert stamps(file, 0)[0][:3] == times and file.groups.ids[1] == "T1"
    assert np.allclose(matrix(file, ["value"]), np.concatenate(SERIES)[:, :1])


def test_an_arff_file_of_plain_rows_is_a_table():
    lines = [
        "@relation r",
        "@attribute 'wind speed' real",
        "@attribute sky string",
        "@data",
        "1.5,'dry, it\\'s'",
        "?,wet",
    ]
    table = opened(write_lines(Path("a.arff"), lines)).table
    assert (list(table.column("wind speed")), list(table.column("sky"))) == (["1.5", ""], ["dry, it's", "wet"])


@pytest.mark.parametrize(
    "names", [[f"2020-{n + 1:02}" for n in range(12)], list(range(2001, 2013)), [f"d_{n + 1}" for n in range(12)]]
)
def test_a_series_on_each_row_is_turned(names):
    frame = pd.DataFrame(CUBE[:, :12, 0], pd.Index([f"sku{n}" for n in range(12)], name="sku"), names)
    frame.iloc[0, :2] = np.nan  # it came on sale later
    frame.to_csv("a.csv")
    config = drafted("a.csv", horizon=2)
    assert (config["data"]["group_by"], config["data"]["time"], config["output"]["columns"]) == (
        "sku",
        "time",
        ["value"],
    )
    file = opened(Path("a.csv"), ["value"], {"group_by": "sku", "time": "time"})
    assert np.allclose(matrix(file, ["value"])[:, 0], CUBE[:, :12, 0].ravel()[2:])
    assert stamps(file, 0)[0] == [str(name).removeprefix("d_") for name in names[2:]]


def test_sensors_that_are_numbered_are_not_taken_for_steps():
    pd.DataFrame(CUBE[:, :, 0], columns=[f"t{n}" for n in range(20)]).to_csv("a.csv", index=False)
    assert len(opened(Path("a.csv")).table) == 12


@pytest.mark.parametrize(
    ("levels", "names"),
    [
        ([["Close", "High"], ["ACME"]], ["Close", "High"]),
        ([["ACME"], ["Close", "High"]], ["Close", "High"]),
        ([["Close"], ["ACME", "BETA"]], ["ACME", "BETA"]),
        ([["Close", "High"], ["A", "B"]], ["Close.A", "Close.B", "High.A", "High.B"]),
    ],
)
@pytest.mark.parametrize("suffix", ["csv", "xlsx"])
def test_a_header_of_several_rows_gives_one_name_for_each_column(levels, names, suffix):
    values, columns = CUBE[:, : len(names), 0], pd.MultiIndex.from_product(levels, names=["Price", "Ticker"])
    frame = pd.DataFrame(values, pd.date_range("2024-01-01", periods=12, name="Date"), columns)
    (frame.to_csv if suffix == "csv" else frame.to_excel)(path := Path(f"a.{suffix}"))
    for wanted in ([], [*names, "Date"], [names[0], "Date"]):
        file = opened(path, wanted)
        assert file.table.names == ["Date", *names] and np.allclose(matrix(file, names), values)


@pytest.mark.parametrize("suffix", ["xlsx", "ods"])
def test_a_workbook_is_read_like_its_csv_with_the_rows_of_its_sheet(suffix):
    with pd.ExcelWriter(path := Path(f"a.{suffix}")) as writer:
        pd.DataFrame({"about": ["Sales, by month"]}).to_excel(writer, sheet_name="Notes", index=False)
        SALES.to_excel(writer, sheet_name="Sales", index=False, startrow=2, startcol=1)
    assert drafted(path, horizon=2)["data"]["time"] == "month"
    file = opened(path, ["sold"], {"time": "month", "window": 2})
    assert np.allclose(matrix(file, ["sold"])[:, 0], SALES["sold"]) and file.table.places[0].line == 4
    assert [datetime.fromisoformat(each) for each in stamps(file, 0)[0]] == list(SALES["month"])
    assert "leaving out `Notes`" in next(iter(file.remarks)).message
    assert opened(path, ["about"]).table.names == ["about"]


@pytest.mark.parametrize(
    ("suffix", "old", "new", "words"),
    [
        ("xlsx", b'r="B41"', b'r="XFD1048576"', "cells"),
        ("ods", b"<table:table-row>", b'<table:table-row table:number-rows-repeated="99999999">', "cells"),
        ("xlsx", b"<worksheet", b'<!DOCTYPE w [<!ENTITY e "x">]><worksheet', "entities"),
    ],
)
def test_a_workbook_beyond_the_limits_is_refused_before_it_is_loaded(suffix, old, new, words):
    SALES.to_excel(f"a.{suffix}", index=False)
    with zipfile.ZipFile(f"a.{suffix}") as sound, zipfile.ZipFile("changed", "w") as changed:
        for name in sound.namelist():
            changed.writestr(name, sound.read(name).replace(old, new))
    assert words in refusal_of("changed").message


@pytest.mark.parametrize(
    ("write", "names"),
    [
        (lambda rows: np.savetxt("a", rows), ["c0", "c1"]),
        (lambda rows: np.savetxt("a", rows, "%9.3f", header="measured here\nleft right"), ["left", "right"]),
        (lambda rows: Path("a").write_text(pd.DataFrame(rows, columns=["x", "y"]).to_string()), ["x", "y"]),
        (
            lambda rows: write_lines(Path("a"), ['"x 1" "y"', *(f'"{n}" {x} {y}' for n, (x, y) in enumerate(rows))]),
            ["x 1", "y"],
        ),
        (
            lambda rows: write_lines(
                Path("a"), ["time x y", *(f"2024-01-01 10:{n:02} {x} {y}" for n, (x, y) in enumerate(rows))]
            ),
            ["x", "y"],
        ),
    ],
)
def test_a_table_may_be_parted_by_spaces(write, names):
    write(CUBE[0])
    for wanted in ([], names):
        assert np.allclose(matrix(opened(Path("a"), wanted), names), CUBE[0])


def test_arrays_are_examples_steps_and_channels():
    np.savez_compressed("both.npz", X=np.asfortranarray(CUBE), label=LABELS)
    np.savez("rows.npz", X=CUBE[:, :, 0].astype(">f8"), y=LABELS)
    np.save("X.npy", CUBE)
    np.save("y.npy", LABELS)
    assert examples(drafted("both.npz")) == examples(drafted("X.npy", "y.npy")) == expected(CUBE, 2)
    assert examples(drafted("rows.npz")) == expected(CUBE, 1)
    np.save("steps.npy", CUBE[0])
    assert np.allclose(matrix(opened(Path("steps.npy")), ["c0", "c1"]), CUBE[0])


def test_an_array_is_neither_unpickled_nor_given_the_memory_that_it_claims():
    np.save("objects.npy", np.array(SERIES, object), allow_pickle=True)
    assert "never opened" in refusal_of("objects.npy").message
    np.save("a.npy", CUBE)
    Path("a.npy").write_bytes(
        Path("a.npy").read_bytes().replace(b"(12, 20, 2), }" + b" " * 9, b"(12000000000, 20, 2), }")
    )
    assert "cut short" in refusal_of("a.npy").message


@pytest.mark.parametrize(
    "times",
    [
        ["2023 Nov", "2023 Dec", "2024 Jan", "2024 Feb"],
        ["2023-M11", "2023-M12", "2024-M01", "2024-M02"],
        ["2023M12D30", "2023M12D31", "2024M01D01", "2024M01D02"],
        ["2023年11月", "2023年12月", "2024年01月", "2024年02月"],
        ["2023 Q2", "2023 Q3", "2023 Q4", "2024 Q1"],
        ["2023K2", "2023K3", "2023K4", "2024K1"],
        ["2Q2023", "3Q2023", "4Q2023", "1Q2024"],
        ["2022-S2", "2023-S1", "2023-S2", "2024-S1"],
        ["2020 W51", "2020 W52", "2020 W53", "2021 W01"],
        ["2020-W51", "2020-W52", "2020-W53", "2021-W01"],
    ],
)
def test_periods_go_on_as_they_are_written(times):
    file = opened(
        write_lines(Path("a.csv"), ["when,x", *(f"{time},1" for time in times[:-1])]),
        layout={"time": "when", "window": 1},
    )
    file.check_sequences(findings := Findings())
    assert stamps(file, 1) == (times[:-1], times[-1:]) and not list(findings)
