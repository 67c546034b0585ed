"""Each function here returns another, which changes the files of a set-up."""

from pathlib import Path

import soundfile

from tests.toys import write_lines


def swap(old, new, file="run.yaml"):
    def edit():
        content = Path(file).read_bytes()
        before, after = (each if isinstance(each, bytes) else each.encode() for each in (old, new))
        assert before in content
        Path(file).write_bytes(content.replace(before, after))

    return edit


def line(file, number, new):
    def edit():
        lines = Path(file).read_bytes().split(b"\n")
        lines[number - 1] = new if isinstance(new, bytes) else new.encode()
        Path(file).write_bytes(b"\n".join(lines))

    return edit


def content(file, new):
    return lambda: Path(file).write_bytes(new)


def audio(file, samples, rate=8000):
    return lambda: soundfile.write(file, samples, rate, subtype="FLOAT")


def append(text, file="run.yaml"):
    return lambda: Path(file).write_text(Path(file).read_text() + text)


def lines(file, change):
    """`change` takes the list of the file's lines, and gives another."""
    return lambda: write_lines(Path(file), change(Path(file).read_text().splitlines()))


def column(file, name, change):
    """`change` takes the list of the column's cells, and gives another."""

    def edit(old):
        header, *rows = (each.split(",") for each in old)
        at = header.index(name)
        cells = zip(rows, change([row[at] for row in rows]), strict=True)
        return map(",".join, [header, *([*row[:at], str(cell), *row[at + 1 :]] for row, cell in cells)])

    return lines(file, edit)


def both(*edits):
    return lambda: [edit() for edit in edits]
