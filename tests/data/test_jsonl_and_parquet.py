"""Tables whose columns have types: JSONL and Parquet."""

import json

import pandas as pd
import pyarrow as pa
import pytest

from seqwright.data import DataFile, Layout
from seqwright.data.formats.in_memory import frame_as_text
from seqwright.data.tables.cast_to_text import as_text
from seqwright.data.tables.numbers import numeric_names
from seqwright.findings import Findings, RefusedError
from tests.data.reading import matrix, opened, stamps
from tests.toys import write_lines


def manifest(tmp_path, lines):
    return opened(write_lines(tmp_path / "manifest.txt", lines), holds_several_fields=True)


def test_a_manifest_is_a_table_of_its_keys(tmp_path):
    first = {"audio": {"path": "a b.wav"}, "text": "café", "day": "2024-01-31", "seconds": 1, "words": ["café"]}
    first["times"] = [0, 0.5]
    file = manifest(tmp_path, ["", json.dumps(first), "  ", '{"seconds": 2.5, "audio": {"path": "c.wav"}}'])
    recordings = file.recordings("audio.path", Findings())
    assert ([each.path for each in recordings.items], list(recordings.places.lines)) == (
        [tmp_path / "a b.wav", tmp_path / "c.wav"],
        [2, 4],
    )
    assert [file.texts(name, Findings()).items[:] for name in ("text", "day")] == [["café", ""], ["2024-01-31", ""]]
    assert matrix(file, ["seconds"]).tolist() == [[1], [2.5]]
    assert file.texts("words", Findings()).items[:] == ["café", ""]
    with pytest.raises(RefusedError, match="`times` is of the type `list"):
        file.texts("times", Findings())
    with pytest.raises(RefusedError, match=r"`column` must say.*\n*.*`audio\.path`"):
        file.recordings(None, Findings())


@pytest.mark.parametrize(
    "line",
    [
        '{"a": 1',
        '{"a": 1,}',
        '{"a": "\\ud800"}',
        '{"a": 1, "a": 2}',
        '{"a": 1} {"a": 2}',
        "[1]",
        '{"b": ' + "[" * 10**5 + "]" * 10**5 + "}",
    ],
    ids=lambda line: line[:20],
)
def test_a_faulty_line_of_json_is_located(tmp_path, line):
    with pytest.raises(RefusedError) as refused:
        manifest(tmp_path, ['{"a": 1}', "", '{"a": 2}', line, '{"a": 3}']).texts("a", Findings())
    assert [(each.code, each.line) for each in refused.value.findings] == [("malformed-line", 4)]


def test_a_key_may_hold_a_number_on_one_line_and_a_text_on_the_next(tmp_path):
    file = manifest(tmp_path, ['{"a": 1.50}', '{"a": "one"}', '{"a": true}', '{"a": null}'])
    assert file.texts("a", Findings()).items[:] == ["1.50", "one", "1", ""]


@pytest.mark.parametrize("frequency", ["Y", "Q", "M", "W", "W-TUE", "D", "h", "15min", "s"])
def test_periods_are_the_times_that_pandas_means(tmp_path, frequency):
    periods = pd.period_range("1969-12-30", periods=6, freq=frequency, name="t")
    frame = pd.DataFrame({"v": range(4)}, periods[:4])
    frame.to_parquet(tmp_path / "t")
    file = DataFile(tmp_path / "t", Layout(time="t", window=2))
    typed, following = stamps(file, 2)
    assert [pd.Period(text, frequency) for text in typed + following] == list(periods)
    assert numeric_names(file.table) == ["v"]

    # As Arrow reads them where pandas is absent.
    metadata = {"ARROW:extension:name": "pandas.period", "ARROW:extension:metadata": json.dumps({"freq": frequency})}
    bare = pa.table([periods.asi8[:4]], schema=pa.schema([pa.field("t", pa.int64(), metadata=metadata)]))
    assert as_text(bare)["t"].to_pylist() == frame_as_text(frame)["t"].to_pylist() == typed
