"""`predict` and `evaluate` give the same for a file as people save it as for the clean one."""

import json

import pytest


def as_report(lines):
    """Save a table as a German spreadsheet does, with a title and totals."""
    rows = [line.split(",") for line in lines]
    sums = [f"{sum(map(float, column)):.2f}" for column in list(zip(*rows[1:], strict=True))[1:]]
    rows = [["Messwerte"], [], [f" {name.upper()}" for name in rows[0]], *rows[1:], ["Summe", *sums]]
    return "\ufeff" + "".join(";".join(row).replace(".", ",") + "\r\n" for row in rows)


def as_joined(lines):
    return "\n".join([*lines[:9], lines[0], *lines[9:], "", "Exported by the lab", ""])


def as_jsonl(lines):
    names, *rows = (line.split(",") for line in lines)
    objects = (dict(zip(names, [name, *map(float, cells)], strict=True)) for name, *cells in rows)
    return "".join(json.dumps(each, sort_keys=True) + "\n" for each in objects)


@pytest.mark.parametrize("save", [as_report, as_joined, as_jsonl])
def test_a_saved_table_gives_what_the_clean_one_does(here, cli, toy, trained, save):
    model, clean = trained("series", "values"), toy.files("test", "series", "values")
    saved = {name: here / f"my {name}.csv" for name in clean}
    for name, path in saved.items():
        path.write_bytes(save(clean[name].read_text().splitlines()).encode())

    def results(files):
        named = (f"{name}={path}" for name, path in files.items())
        return cli("predict", model, files["x"]), cli("evaluate", model, *named, "--json")

    for (status, out, err), (_, expected, _) in zip(results(saved), results(clean), strict=True):
        assert (status, out) == (0, expected)
        assert ("note[skipped-lines]" in err) == (save is not as_jsonl)


@pytest.mark.parametrize("padded", [["x"], ["output"], ["x", "output"]])
def test_blank_lines_at_the_end_are_not_scored(here, cli, toy, trained, padded):
    model, files = trained("text", "classes"), toy.files("test", "text", "classes")
    expected = cli("evaluate", model, "--json")[1]
    for name in padded:
        (here / name).write_text(files[name].read_text() + "\n \n")
        files[name] = here / name
    assert cli("evaluate", model, *(f"{name}={path}" for name, path in files.items()), "--json")[:2] == (0, expected)
