"""These examples have faults in tables and other files of numbers."""

import shutil
from functools import partial
from itertools import groupby
from pathlib import Path

import numpy as np

from tests.findings.actions import evaluate, predict, train
from tests.findings.edits import both, column, content, line, lines, swap
from tests.findings.example import Example
from tests.findings.setups import (
    classes,
    labelled,
    learning,
    records,
    series,
    tracks,
)
from tests.toys import write_lines, write_tracks


def write_dev(step):
    """Write dev data of the next year, with a row every so many days."""
    days = np.datetime64("2025-01-01") + step * np.arange(30)
    loads = np.random.default_rng(1).integers(100, size=30)
    write_lines(Path("dev.csv"), ["day,load", *(f"{day},{load}" for day, load in zip(days, loads, strict=True))])


def next_row_as_target():
    ahead = [row.split(",")[2] for row in Path("train.csv").read_text().splitlines()[2:]]
    column("train.csv", "y", lambda _: [*ahead, 0])()


def padded(rows):
    yield rows[0]
    for name, own in groupby(rows[1:], lambda row: row.split(",")[0]):
        yield from [*own, *[f"{name},0,0,0,even"] * 12][:12]


EXAMPLES = {
    "horizon": Example(tracks, swap("per: step", "horizon: 9"), ["error input-too-short train.csv:2"]),
    "stride under step targets": Example(tracks, swap("kernel: 3", "stride: 2"), ["error length-mismatch run.yaml:9"]),
    "misspelt column": Example(tracks, swap("[y]", "[yy]"), ["error missing-column run.yaml:13"]),
    "misspelt group": Example(tracks, swap("by: id", "by: idd"), ["error missing-column run.yaml:3"]),
    "column lost in dev": Example(classes, swap("a,b", "a,c", "dev.csv"), ["error missing-column dev.csv:1"]),
    "target as input": Example(tracks, swap("[a, b]", "[a, y]"), ["error target-in-input run.yaml:7"]),
    "text cell": Example(tracks, line("train.csv", 9, "t1,0.1,high,2,odd"), ["error not-a-number train.csv:9"]),
    "text cell in an inferred column": Example(
        tracks,
        both(swap("    columns: [a, b]\n", ""), line("train.csv", 2, "t0,oops,1,2,even")),
        ["note inferred-setting run.yaml:5", "error not-a-number train.csv:2"],
    ),
    "overflow": Example(tracks, line("train.csv", 3, "t0,1e99,1,2,even"), ["error not-a-number train.csv:3"]),
    "many empty cells": Example(
        tracks,
        both(*(line("train.csv", number, "t0,,1,2,even") for number in (4, 5, 6))),
        ["error missing-value train.csv:4"],
    ),
    "faults in two splits": Example(
        classes,
        both(line("train.csv", 2, "t0,x,1,2,even"), line("dev.csv", 3, "t0,1,NaN,2,even")),
        ["error not-a-number train.csv:2", "error missing-value dev.csv:3"],
    ),
    "short row": Example(tracks, line("train.csv", 7, "t0,1"), ["error malformed-line train.csv:7"]),
    "open quote": Example(tracks, line("train.csv", 7, 't0,1,2,3,"even'), ["error malformed-line train.csv:7"]),
    "header only": Example(tracks, content("train.csv", b"id,a,b,y\n"), ["error no-examples train.csv"]),
    "one sequence": Example(tracks, content("train.csv", b"id,a,b,y\nt,1,2,3\n"), ["error no-examples train.csv"]),
    "label changes": Example(classes, line("train.csv", 3, "t0,1,2,3,odd"), ["error varying-target train.csv:3"]),
    "one class": Example(
        classes,
        both(swap("odd", "even", "train.csv"), swap("odd", "even", "dev.csv")),
        ["error unlearnable-target train.csv"],
    ),
    "new class": Example(classes, line("dev.csv", 2, "t9,1,2,3,oddd"), ["warning unseen-class dev.csv:2"]),
    "stray quote": Example(tracks, line("train.csv", 4, 't0,1,2,3,"so" even'), ["error malformed-line train.csv:4"]),
    "id used twice": Example(tracks, line("train.csv", 40, "t0,1,2,3,even"), ["note scattered-rows train.csv:40"]),
    "target in other case": Example(tracks, swap("[a, b]", "[a, Y]"), ["error target-in-input run.yaml:7"]),
    "cut record": Example(
        records,
        lambda: content("train.records", Path("train.records").read_bytes()[:-9])(),
        ["error bad-record train.records[19]"],
    ),
    "timestamps": Example(
        tracks,
        column("train.csv", "a", lambda cells: 1_700_000_000 + np.arange(len(cells))),
        ["warning lost-precision train.csv:2"],
        repair=column("train.csv", "a", lambda cells: [int(cell) - 1_700_000_000 for cell in cells]),
    ),
    "no date": Example(series, line("train.csv", 9, "Monday,3"), ["error invalid-time train.csv:9"]),
    "newest first": Example(
        series,
        both(swap("time: day, ", ""), lines("train.csv", lambda rows: [rows[0], *rows[:0:-1]])),
        ["error time-order train.csv:3"],
    ),
    "row copied": Example(
        series, lines("train.csv", lambda rows: rows[:9] + rows[8:]), ["error repeated-time train.csv:10"]
    ),
    "weeks for days": Example(
        series,
        both(partial(write_dev, 7), swap("time: day", "dev: dev.csv, time: day")),
        ["error other-frequency dev.csv:2"],
        repair=partial(write_dev, 1),
    ),
    "sorted since training": Example(
        tracks,
        both(
            swap("group_by: id", "group_by: id\n  split: [0.6, 0.2, 0.2]"),
            train,
            lines("train.csv", lambda rows: [rows[0], *sorted(rows[1:], key=lambda row: row.split(",")[0])]),
        ),
        ["error changed-data train.csv"],
        evaluate,
        repair=lambda: write_tracks(Path("train.csv")),
        then=lambda: [each for each in evaluate() if each.severity != "note"],
    ),
    "week missing": Example(
        series,
        both(swap("horizon: 2", "horizon: 2, scaling: global"), lines("train.csv", lambda rows: rows[:9] + rows[16:])),
        ["warning time-gap train.csv:10"],
    ),
    "labels in another order": Example(
        labelled, lines("labels.csv", lambda rows: [rows[0], *sorted(rows[1:])]), ["error mismatched-ids labels.csv:4"]
    ),
    "constant column": Example(
        tracks,
        column("train.csv", "b", lambda cells: [1] * len(cells)),
        ["note constant-column train.csv"],
        repair=swap("[a, b]", "[a]"),
    ),
    "target from the next row": Example(
        tracks,
        both(next_row_as_target, swap("causal", "same")),
        ["error future-leak run.yaml:9"],
        repair=swap("same", "causal"),
    ),
    "training data as dev data": Example(
        classes, lambda: shutil.copy("train.csv", "dev.csv"), ["warning repeated-examples dev.csv:2"]
    ),
    "dev data in another unit": Example(
        classes,
        column("dev.csv", "b", lambda cells: [float(cell) * 1000 for cell in cells]),
        ["note unlike-training dev.csv"],
    ),
    "columns left open": Example(tracks, swap("    columns: [a, b]\n", ""), ["note inferred-setting run.yaml:5"]),
    "array too wide": Example(
        learning, train, ["error invalid-example examples[0]"], partial(predict, width=3), then=predict
    ),
    "title": Example(tracks, lines("train.csv", lambda rows: ["My report", *rows]), ["note skipped-lines train.csv:1"]),
    "large numbers unscaled": Example(
        tracks,
        both(
            column("train.csv", "a", lambda cells: [1000 * float(cell) + 50_000 for cell in cells]),
            swap("series", "series\n    scaling: none"),
        ),
        ["warning unscaled-input run.yaml:7"],
        repair=swap("none", "standard"),
    ),
    "rows of zeros": Example(tracks, lines("train.csv", padded), ["warning padded-data train.csv:158"]),
    "label in capitals": Example(
        classes,
        lines("train.csv", lambda rows: [row.replace("odd", "ODD") if row.startswith("t1,") else row for row in rows]),
        ["note similar-labels train.csv:10"],
    ),
}
