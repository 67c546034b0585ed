"""A file gives the same examples and findings whatever the size of its blocks, and whether or not it fits in memory."""

import json
import tracemalloc

import numpy as np
import pytest

import seqwright
from seqwright.data import content
from seqwright.data.faults import FaultLog
from seqwright.findings import Findings, RefusedError
from tests.data.reading import opened
from tests.toys import write_lines


def shrink(monkeypatch, size):
    monkeypatch.setattr(content, "BLOCK_BYTES", size)
    monkeypatch.setattr("seqwright.data.formats.csv.FEWEST_LINES", 12)
    monkeypatch.setattr("seqwright.data.tables.spool.MOST_IN_MEMORY", size)


def messy_table(random):
    """Return the bytes of a table with some of what people put in and around one, and perhaps some faults."""
    delimiter, mark = random.choice([",.", ";,", "\t.", "|."])
    rows = [[f"s{row // 7}", str(row), f"{random.normal():.2f}".replace(".", mark), "fine"] for row in range(90)]
    if random.random() < 0.3:
        rows.sort(key=lambda cells: int(cells[1]) % 7)
    for row in random.integers(90, size=6) if delimiter != "\t" else ():
        rows[row][3] = random.choice([f'"a{delimiter} b"', '"two\nlines"', '"say ""hi"""', "café"])
    for row in random.integers(90, size=random.integers(3)):
        rows[row][random.integers(4)] = random.choice(["", "x", '"open', f"1{delimiter}2", "\udce9"])
    header = delimiter.join(["id", "t", "v", "note"])
    lines = [header, *map(delimiter.join, rows)]
    for row in random.integers(2, 90, size=2):
        lines.insert(row, random.choice(["", delimiter * 3, header]))
    lines = [*["Report", ""] * random.integers(2), *lines, *["", "Source: ours"] * random.integers(2)]
    return random.choice(["\n", "\r\n"]).join(lines).encode(errors="surrogateescape")


def outcome(path, keep_going):
    file = opened(path, ["v", "note"], {"group_by": "id", "time": "t"}, keep_going=keep_going)
    findings = FaultLog() if keep_going else Findings()
    try:
        file.check_sequences(findings)
        numbers, notes = file.numbers(["v"], findings), file.labels("note", findings, may_be_empty=True)
    except RefusedError as refused:
        return [(each.code, each.line) for each in refused.findings if each.severity == "error"]
    faults = [(each.examples.tolist(), each.describe(0)) for each in getattr(findings, "faults", ())]
    read = list(numbers.ids), [rows.tolist() for rows in numbers.items], list(notes.items)
    return read, numbers.places.lines.tolist(), faults, list(findings), sorted(map(repr, file.remarks))


@pytest.mark.parametrize("keep_going", [False, True])
def test_blocks_change_nothing(tmp_path, monkeypatch, keep_going):
    paths = [tmp_path / str(seed) for seed in range(60)]
    for seed, path in enumerate(paths):
        path.write_bytes(messy_table(np.random.default_rng(seed)))
    whole = [outcome(path, keep_going) for path in paths]
    assert sum(isinstance(each, tuple) for each in whole) > 20
    for size in (64, 333):
        shrink(monkeypatch, size)
        assert [outcome(path, keep_going) for path in paths] == whole


def test_a_key_that_first_occurs_in_a_later_block_is_a_column(tmp_path, monkeypatch):
    shrink(monkeypatch, 64)
    path = write_lines(
        tmp_path / "t", [json.dumps({"a": row} | ({"b": "x"} if row == 40 else {})) for row in range(50)]
    )
    assert opened(path).texts("b", Findings()).items[:] == [""] * 40 + ["x"] + [""] * 9


def test_a_table_need_not_fit_in_memory(tmp_path, monkeypatch):
    shrink(monkeypatch, 2**15)
    cells = ",".join(["1.2345678"] * 20)
    path = write_lines(
        tmp_path / "t", ["id," + ",".join(f"v{n}" for n in range(20)), *(f"s{n // 9},{cells}" for n in range(20_000))]
    )
    tracemalloc.start()
    try:
        examples = opened(path, layout={"group_by": "id"}).numbers([f"v{n}" for n in range(20)], Findings())
        assert examples.items[-1].shape == (2, 20) and tracemalloc.get_traced_memory()[1] < path.stat().st_size / 3
    finally:
        tracemalloc.stop()


def test_a_file_with_many_bad_cells_is_opened_no_more_often_than_a_clean_one(trained, here, monkeypatch):
    model, opening, counts = seqwright.load(trained("series", "classes")), content.Content.open, []
    monkeypatch.setattr(content.Content, "open", lambda self: counts.append(self) or opening(self))

    def opens(cell):
        counts.clear()
        write_lines(here / "new", ["id,p,q,r,s", *(f"e{n},{cell if n % 2 else 1},1,1,1" for n in range(200))])
        errors = sum(each.error is not None for each in model.predict_file("new", keep_going=True))
        return errors, len(counts)

    (none, clean), (half, faulty) = opens("1"), opens("bad")
    assert (none, half, faulty) == (0, 100, clean)


def test_a_cell_may_be_as_long_as_a_line(tmp_path):
    text = 'word, "quoted"\n' * 10_000 + "end"
    path = write_lines(tmp_path / "t", ["text,label", '"' + text.replace('"', '""') + '",a', "short,b"])
    assert opened(path, ["text"]).texts("text", Findings()).items[:] == [text, "short"]
