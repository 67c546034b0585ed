"""`evaluate`, `predict` and Python give the same answer for the same rows, however messy, and from any thread."""

import builtins
import io
import json
import os
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import soundfile
import torch

import seqwright
from tests.toys import write_lines

DAYS = pd.date_range("2024-01-01", periods=40)


def panel(seed, gaps=0.15):
    """Return five series with a category and empty cells, interleaved by their times."""
    random = np.random.default_rng(seed)
    frame = pd.DataFrame([(f"s{series}", day) for day in DAYS for series in range(5)], columns=["id", "day"])
    frame = frame.assign(v=random.normal(50, 9, 200).round(2), kind=random.choice(["a", "b", "c"], 200))
    return frame.assign(y=frame.v + 1, v=frame.v.mask(random.random(200) < gaps))


def train(data, input, output, **settings):
    inputs = {"x": {"layers": [{"conv": {"channels": 4, "padding": "causal"}}], **input}}
    config = {"data": data, "inputs": inputs, "output": output, "run_dir": "run", "train": {"steps": 3}}
    return seqwright.train(config | settings, quiet=True)


@pytest.mark.parametrize("missing", ["previous", "mean", "zero", "mask"])
@pytest.mark.parametrize("window", [None, 4])
def test_a_messy_table_gets_one_answer_from_every_door(here, cli, missing, window):
    panel(0).to_csv("train.csv", index=False)
    series = {"type": "series", "columns": ["v"], "categorical": ["kind"], "missing": missing}
    data = {"train": "train.csv", "group_by": "id", "time": "day", "window": window}
    model = train(data, series, {"type": "values", "columns": ["y"]})
    new = panel(1)
    table = new.rename(columns=str.upper).to_csv(sep=";", decimal=",", index=False, date_format="%d.%m.%Y")
    Path("new.csv").write_text(f"Sales\n\n{table}\nSource: ours\n", newline="\r\n")

    status, out, _ = cli("predict", "run", "new.csv", "--json")
    written = np.concatenate([np.ravel(json.loads(line)["value"]) for line in out.splitlines()])
    frames = [frame for _, frame in new.groupby("id")]
    truth = np.concatenate([frame.y[(window or 1) - 1 :] for frame in frames])
    assert status == 0
    assert model.evaluate("new.csv").metrics["mae"] == pytest.approx(np.abs(written - truth).mean(), rel=1e-4)
    from_frame = np.concatenate([np.ravel(each.value) for each in model.predict_file(new)])
    np.testing.assert_allclose(from_frame, written, rtol=1e-4)
    last_rows = [np.ravel(each.value)[-1] for each in model.predict(frames)]
    np.testing.assert_allclose(last_rows, written.reshape(5, -1)[:, -1], rtol=1e-4)


@pytest.fixture(scope="module")
def forecaster(tmp_path_factory):
    folder = tmp_path_factory.mktemp("forecaster")
    panel(0).to_csv(folder / "train.csv", index=False)
    data = {"train": folder / "train.csv", "group_by": "id", "time": "day", "window": 6}
    series = {"type": "series", "columns": ["v"], "missing": "previous"}
    return train(data, series, {"type": "values", "horizon": 2}, run_dir=folder / "run")


@pytest.mark.parametrize(
    ("spoil", "code"),
    [
        (lambda frame: pd.concat([frame, frame[-1:]]), "repeated-time"),
        (lambda frame: frame[::-1].rename(columns={"day": "date"}), "time-order"),
        (lambda frame: frame[::7], "other-frequency"),
        (lambda frame: pd.concat([frame, frame.assign(id="other")]), "invalid-example"),
        (lambda frame: frame.drop(columns="v"), "invalid-example"),
    ],
)
def test_a_frame_is_checked_as_its_rows_would_be_in_a_file(forecaster, spoil, code):
    frame = panel(1).query("id == 's0'")
    sound, faulty, again = forecaster.predict([frame, spoil(frame), frame], keep_going=True)
    assert (faulty.error.code, faulty.error.file) == (code, "examples[1]")
    assert sound.times == ["2024-02-10 00:00:00", "2024-02-11 00:00:00"]
    np.testing.assert_allclose(again.value, sound.value, rtol=1e-5)


def test_what_a_mask_hides_is_missing_and_a_tensor_is_its_values(forecaster):
    rows, hidden = np.arange(40.0, 50)[:, None], np.arange(10)[:, None] > 7
    examples = [np.where(hidden, np.nan, rows), np.ma.masked_array(rows, hidden)]
    examples += [torch.tensor(examples[0], requires_grad=True), torch.tensor(examples[0]).bfloat16()]
    expected, *others = (each.value for each in forecaster.predict(examples))
    np.testing.assert_allclose(others, [expected] * 3, rtol=1e-5)
    assert not np.allclose(forecaster.predict([rows])[0].value, expected)


def test_one_column_of_rows_is_not_taken_for_many_examples(forecaster):
    with pytest.raises(TypeError, match=r"\[array\]"):
        forecaster.predict(np.ones((30, 1)))


def test_a_blank_row_keeps_its_number_and_a_sentence_its_commas(here):
    write_lines(here / "train.tsv", [f"{word}, indeed\t{word}" for word in ["good", "bad"] * 10])
    text = {"type": "text", "column": "c0", "tokenizer": "space"}
    model = train({"train": "train.tsv"}, text, {"type": "classes", "column": "c1"})
    sentences = ["good, bad, indeed", "bad, good, indeed", "Please play intro.mp3 3 times today"]
    for lines in (sentences[:2], sentences[2:], [f"{each}\tx" for each in sentences]):
        found = model.predict_file(write_lines(here / "new", lines))
        expected = model.predict([line.removesuffix("\tx") for line in lines])
        assert [each.probabilities for each in found] == [pytest.approx(each.probabilities) for each in expected]
    found = model.predict_file(write_lines(here / "new", ["good\tx", "\t", "bad\tx", "\t"]), keep_going=True)
    assert [each.error and each.error.line for each in found] == [None, 2, None]


def test_a_segment_is_the_clip_that_it_names(here, toy):
    clips = [soundfile.read(path)[0] for path in toy.examples["test"]["audio"]]
    soundfile.write("long.wav", np.concatenate(clips), 8000)
    ends = np.cumsum(list(map(len, clips))) / 8000
    frame = pd.DataFrame({"audio_filepath": "long.wav", "duration": np.diff(ends, prepend=0), "label": ["a", "b"] * 12})
    frame = frame.assign(offset=ends - frame.duration)
    frame.to_json("train.json", orient="records", lines=True)
    audio = {"type": "audio", "column": "audio_filepath"}
    model = train({"train": "train.json"}, audio, {"type": "classes", "column": "label"})
    expected = [pytest.approx(each.probabilities, abs=1e-4) for each in model.predict(toy.examples["test"]["audio"])]
    by_ends = frame.assign(start=frame.offset, end=ends).drop(columns=["offset", "duration"])
    already_cut = frame.assign(audio_filepath=list(map(str, toy.examples["test"]["audio"])))
    for manifest in ("train.json", by_ends, already_cut):
        assert [each.probabilities for each in model.predict_file(manifest)] == expected
    in_milliseconds = model.predict_file(frame.assign(offset=1000 * frame.offset), keep_going=True)
    assert [each.error and each.error.code for each in in_milliseconds[:2]] == [None, "invalid-value"]


def test_a_paragraph_is_answered_sentence_by_sentence_at_every_door(here):
    sentences = [f"Dr. {who} sees {what}." for who in "ABCDE" for what in ("it", "him", "her", "us")]
    data = {"train": {"x": write_lines(here / "s", sentences), "output": write_lines(here / "t", sentences)}}
    text = {"type": "text", "tokenizer": "space", "layers": [{"transformer": {"size": 16, "depth": 1, "heads": 2}}]}
    output = {"type": "text", "tokenizer": "space", "decoder": {"depth": 1}, "search": {"beam": 1}}
    model = train(data, text, output, train={"steps": 60, "learning_rate": 0.01})
    paragraph, expected = " ".join(sentences[:8]), " ".join(each.value for each in model.predict(sentences[:8]))
    assert len(expected.split()) > 16 and model.predict([paragraph])[0].value == expected
    files = {"x": write_lines(here / "new", [paragraph]), "output": write_lines(here / "own", [expected])}
    assert model.evaluate(files).metrics["chrf"] == pytest.approx(100)


def test_python_hears_of_a_baseline_that_is_as_good(trained, toy, here, caplog):
    model = seqwright.load(trained("text", "classes"))
    state = model.spec.states["output"]
    labels = write_lines(here / "labels", [state.classes[np.argmax(state.counts)]] * 24)
    model.evaluate(toy.files("test", "text", "classes") | {"output": labels})
    assert "worse-than-baseline" in [record.finding.code for record in caplog.records if hasattr(record, "finding")]


@pytest.mark.parametrize(
    ("input_type", "output_type"),
    [("audio", "transcript"), ("text", "text"), ("series", "values"), ("series", "classes")],
)
def test_eight_threads_get_the_answers_of_one_and_write_no_file(trained, toy, monkeypatch, input_type, output_type):
    model, examples = seqwright.load(trained(input_type, output_type)), toy.examples["test"][input_type]
    shares = [examples[start : start + 4] for start in range(16)]

    def answers(share):
        return [each.to_json() for each in model.predict(share)]

    expected, written = list(map(answers, shares)), []

    def watching(original, writes):
        return lambda *given, **named: (
            written.extend(given[:1] if writes(*given, **named) else ()) or original(*given, **named)
        )

    for module in (builtins, io):
        monkeypatch.setattr(
            module, "open", watching(module.open, lambda _, mode="r", *__, **___: set(mode) & set("wax+"))
        )
    monkeypatch.setattr(os, "open", watching(os.open, lambda _, flags, *__, **___: flags & (os.O_WRONLY | os.O_RDWR)))
    monkeypatch.setattr(os, "mkdir", watching(os.mkdir, lambda *_, **__: True))
    with ThreadPoolExecutor(8) as threads:
        assert list(threads.map(answers, shares)) == expected
    assert written == []


@pytest.fixture(scope="module")
def regressor(tmp_path_factory):
    folder = tmp_path_factory.mktemp("regressor")
    data = {"train": panel(0, gaps=0), "group_by": "id", "time": "day"}
    return train(data, {"type": "series", "columns": ["v"]}, {"type": "values", "columns": ["y"]}, run_dir=folder)


def test_columns_that_are_not_read_may_hold_anything(regressor):
    frame = panel(1, gaps=0).query("id == 's0'")
    odd = [[2**70] * 40, [pd.NA, 1, "a", None] * 10, [np.ones(2), "a"] * 20, [{"k": 1, "j": 2}] * 40, [{"k": 1}] * 40]
    frames = [frame.assign(other=cells) for cells in odd]
    frames += [pd.concat([frame, frame.y], axis=1), frame.set_index("day", drop=False).set_index("id", append=True)]
    frames += [pa.RecordBatch.from_pandas(frame), list(torch.tensor(frame[["v"]].to_numpy(), requires_grad=True))]
    expected, *others = regressor.predict([frame, *frames])
    for other in others:
        np.testing.assert_allclose(other.value, expected.value, rtol=1e-5)


def test_the_text_of_one_frame_does_not_change_the_numbers_of_another(regressor):
    frame = panel(1).query("id == 's0'").assign(v=1.234)
    [alone], [beside, _] = regressor.predict([frame]), regressor.predict([frame, frame.assign(v="1,5")])
    np.testing.assert_allclose(beside.value, alone.value, rtol=1e-5)


@pytest.mark.parametrize("index", ["day", "date", None])
@pytest.mark.parametrize("columns", ["v", ["v"]])
def test_an_index_of_dates_is_checked_as_the_time(regressor, index, columns):
    rows = panel(1, gaps=0).query("id == 's0'").set_index("day").rename_axis(index)[columns]
    sound, periods, *faulty = regressor.predict([rows, rows.to_period(), rows[::-1], rows[::7]], keep_going=True)
    assert (sound.times[0], periods.times[0]) == ("2024-01-01 00:00:00", "2024-01-01")
    assert [each.error.code for each in faulty] == ["time-order", "other-frequency"]


def test_the_rows_of_one_example_are_not_taken_for_examples(regressor):
    with pytest.raises(TypeError, match=r"\(3, 1\), write `\[array\]`"):
        regressor.predict([[50.0], [51.0], [52.0]])
    assert regressor.predict([np.full(3, 50 + 1j)], keep_going=True)[0].error.code == "invalid-example"


def test_an_error_of_all_examples_together_is_raised(here):
    lines = write_lines(Path("train.txt"), [f"w{index} w{index % 7}" for index in range(40)])
    text = {"type": "text", "tokenizer": "space"}
    output = text | {"decoder": {"depth": 1, "heads": 2}}
    model = train({"train": {"x": lines, "output": lines}}, text | {"embedding": 4}, output)
    with pytest.raises(seqwright.RefusedError, match="empty"):
        model.score(["w1"], [""])


def test_the_dates_of_one_frame_do_not_spoil_those_of_another(regressor):
    frame = panel(1, gaps=0).query("id == 's0'")
    frames = [frame.assign(day=frame.day.dt.strftime(form)) for form in ("%Y-%m-%d", "%d/%m/%Y", "%d.%m.%Y")]
    frames.insert(1, frames[1][:5])  # its days could be months
    first, doubtful, _, last = regressor.predict([*frames[:2], frame, frames[3]], keep_going=True)
    assert (doubtful.error.code, doubtful.error.file) == ("invalid-time", "examples[1]")
    assert [each.times[0] for each in regressor.predict(frames[::2])] == ["2024-01-01", "01/01/2024"]
    np.testing.assert_allclose(last.value, first.value, rtol=1e-5)
    american = frame.assign(day=frame.day.dt.strftime("%m/%d/%Y"))
    for make in (pd.DataFrame, pa.Table.from_pandas):
        both = regressor.predict([make(frames[2]), make(american)])
        assert [each.times[-1] for each in both] == ["09/02/2024", "02/09/2024"]
