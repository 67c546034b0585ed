"""A stream in pieces of any size ends with what `predict` gives, whether or not the network carries its state."""

import io
import json
import os
import threading
import tracemalloc
from itertools import pairwise
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import soundfile

import seqwright
from seqwright.model.streaming import Latency
from tests.export.models import untrained
from tests.test_tutorials import speech_files
from tests.toys import OUTPUTS, RATE

STREAMING = [{"conv": {"channels": 8, "kernel": 4, "stride": 2}}, {"residual": [{"conv": 8}, "tanh"]}, {"gru": 8}]


def pieces(example, seed, largest):
    ends = np.cumsum(np.random.default_rng(seed).integers(0, largest, len(example) + 9))
    ends = [0, *ends[ends < len(example)], len(example)]
    return [example[start:stop] for start, stop in pairwise(ends)]


def assert_alike(found, expected):
    if isinstance(expected.value, np.ndarray):
        np.testing.assert_allclose(found.value, expected.value, rtol=1e-4, atol=1e-4)
    else:
        assert found.value == expected.value and found.score == pytest.approx(expected.score, abs=1e-3, rel=1e-4)
    assert found.times == expected.times
    assert [(each.word, each.start, each.end) for each in found.words] == [
        (e.word, e.start, e.end) for e in expected.words
    ]


def fed(model, parts, **options):
    stream = model.stream(**options)
    return [stream.feed(part) for part in parts], stream.finish()


def latency(model):
    return Latency.of(model.spec.architecture, model.spec.states, model.spec.data.window)


def streaming(toy, folder, input_type, output_type, features=(), **output):
    config = toy.config(input_type, output_type, folder)
    config["inputs"]["x"] |= {"layers": STREAMING} | (
        {"features": {"filters": 8, **dict(features)}} if input_type == "audio" else {}
    )
    config["output"] |= output
    return untrained(config)


def examples_of(toy, input_type):
    examples = toy.examples["test"][input_type][:2]
    return [soundfile.read(each, dtype="float32")[0] for each in examples] if input_type == "audio" else examples


@pytest.mark.parametrize("output_type", OUTPUTS)
@pytest.mark.parametrize("input_type", ["audio", "series"])
def test_every_pairing_ends_as_predict_does(toy, trained, tmp_path, input_type, output_type):
    whole, online = seqwright.load(trained(input_type, output_type)), streaming(toy, tmp_path, input_type, output_type)
    assert latency(whole).blocked_by.endswith(".gru")
    assert latency(online).blocked_by == ("output.text" if output_type == "text" else None)
    for model in (whole, online):
        for seed, example in enumerate(examples_of(toy, input_type)):
            parts = pieces(example, seed, 900 if input_type == "audio" else 9)
            assert_alike(fed(model, parts)[1], model.predict([example])[0])


@pytest.mark.parametrize(
    ("features", "output"),
    [
        ({"deltas": 2, "normalize": "bands", "context": [9, 2]}, {"language_model": "train"}),
        ({"type": "mfcc", "coefficients": 4}, {"criterion": "asg", "lexicon": "train"}),
        ({}, {"criterion": "asg"}),
    ],
)
def test_the_search_goes_on_from_piece_to_piece(toy, tmp_path, features, output):
    model = streaming(toy, tmp_path, "audio", "transcript", features, **output)
    example = np.concatenate(examples_of(toy, "audio") * 2)
    so_far, whole = fed(model, pieces(example, 0, 1600))
    assert_alike(whole, model.predict([example])[0])
    assert whole.value and so_far[-2].value
    other_rate = io.BytesIO()
    soundfile.write(other_rate, example, 11025, "FLOAT", format="WAV")
    assert_alike(fed(model, pieces(example, 1, 1600), sample_rate=11025)[1], model.predict([other_rate.getvalue()])[0])


def long_recording(toy, count):
    random, clips = np.random.default_rng(0), [soundfile.read(each)[0] for each in toy.examples["test"]["audio"]]
    gaps = (random.normal(0, random.choice([0, 0.002]), random.integers(3000, 12000)) for _ in range(count))
    return np.concatenate([np.r_[clips[index % len(clips)], gap] for index, gap in enumerate(gaps)], dtype=np.float32)


def test_a_long_recording_is_cut_alike_and_forgotten(toy, trained, tmp_path):
    example = long_recording(toy, 60)
    assert len(example) > 60 * RATE
    for model in (streaming(toy, tmp_path, "audio", "transcript"), seqwright.load(trained("audio", "transcript"))):
        so_far, whole = fed(model, pieces(example, 0, 6000))
        assert_alike(whole, model.predict([example])[0])
        assert so_far[-1].value.startswith(whole.value[: len(whole.value) // 2]) and len(whole.words) > 50
        assert len({each.value for each in so_far[: 10 * RATE // 3000]}) > 3  # it has answered all along

    stream, sizes = model.stream(), []
    tracemalloc.start()
    for _ in range(3):
        for part in np.array_split(example, 5):
            stream.advance(part)
        sizes.append(sum(each.size for each in tracemalloc.take_snapshot().traces if each.size > 2**16))
    tracemalloc.stop()
    assert sizes[2] < sizes[0] + example.nbytes / 2


def readings(rows=60, groups=8):
    random = np.random.default_rng(0)
    frame = pd.DataFrame(random.normal(size=(rows * groups, 2)).round(2), columns=["a", "b"])
    days = pd.date_range("2024-01-01", periods=rows).strftime("%Y-%m-%d").tolist() * groups
    frame = frame.assign(id=np.arange(len(frame)) // rows, day=days, y=frame.a.shift(fill_value=0) + frame.b)
    return frame.assign(b=frame.b.mask(random.random(len(frame)) < 0.4), sky=random.choice(["sun", "rain"], len(frame)))


def table_model(layers, output, **data):
    input = {"type": "series", "columns": ["a", "b"], "categorical": ["sky"], "missing": "previous", "layers": layers}
    data = {"train": readings(), "group_by": "id", "time": "day", **data}
    return untrained({"data": data, "inputs": {"x": input}, "output": output})


PER_STEP = {"type": "values", "columns": ["y"], "per": "step", "relative_to": ["a"]}


@pytest.mark.parametrize(("layers", "ahead"), [([{"lstm": 4}], 0), ([{"conv": {"channels": 4, "kernel": 5}}], 2)])
def test_each_row_is_answered_once_as_soon_as_it_can_be(layers, ahead):
    model, frame = table_model(layers, PER_STEP), readings()[:60]
    assert (latency(model).ahead, latency(model).unit) == (ahead, "rows")
    answers, whole = fed(model, pieces(frame, 0, 4))
    assert_alike(whole, model.predict([frame])[0])
    given = [each for each in answers if each.value is not None]
    np.testing.assert_array_equal(np.concatenate([each.value for each in given]), whole.value[: 60 - ahead])
    assert [time for each in given for time in each.times] == frame.day[: 60 - ahead].tolist()


@pytest.mark.parametrize(
    ("layers", "output", "data"),
    [
        ([{"gru": {"size": 4, "bidirectional": True}}], PER_STEP, {}),
        ([{"gru": 4}], {"type": "values", "columns": ["a"], "horizon": 3, "quantiles": [0.1, 0.9]}, {"window": 8}),
        ([{"gru": 4}], {"type": "values", "columns": ["y"]}, {"window": 3}),
    ],
)
def test_a_network_without_state_answers_from_the_rows_so_far(layers, output, data):
    model, frame = table_model(layers, output, **data), readings()[:60]
    answers, whole = fed(model, [frame[:20], *pieces(frame[20:57], 0, 9), frame[57:]])
    assert_alike(whole, model.predict([frame])[0])
    assert_alike(answers[0], model.predict([frame[:20]])[0]) if output is not PER_STEP else None
    np.testing.assert_array_equal(answers[-1].value, whole.value[-3:])


def test_a_faulty_piece_is_left_out_and_a_finished_stream_takes_no_more(trained):
    model, frame = table_model([{"lstm": 4}], PER_STEP), readings()[:9]
    (stream := model.stream()).feed(frame[:5])
    for faulty in (frame[2:3], frame[5:6].assign(a="x"), frame[5:6][["a"]], "rows"):
        with pytest.raises(seqwright.RefusedError):
            stream.feed(faulty)
    stream.feed(frame[5:])
    assert_alike(stream.finish(), model.predict([frame])[0])
    with pytest.raises(ValueError, match="finished"):
        stream.feed(frame)
    with pytest.raises(seqwright.RefusedError, match="input-too-short"):
        model.stream().finish()
    with pytest.raises(ValueError, match="one recording, or of series"):
        seqwright.load(trained("text", "text")).stream()


def test_a_pipe_is_answered_while_it_is_open(toy, here, cli, monkeypatch):
    (model := streaming(toy, here, "audio", "transcript")).save("model.safetensors")
    soundfile.write("talk.wav", long_recording(toy, 3), RATE)
    content, answered, (reading, writing) = Path("talk.wav").read_bytes(), threading.Event(), os.pipe()
    printed, in_time = [], []
    monkeypatch.setattr(
        "seqwright.commands.terminal.print_lines", lambda lines: (printed.extend(lines), answered.set())
    )

    def speak():
        with os.fdopen(writing, "wb", buffering=0) as pipe:
            pipe.write(content[: len(content) // 2])
            in_time.append(answered.wait(60))
            pipe.write(content[len(content) // 2 :])

    (speaker := threading.Thread(target=speak)).start()
    with os.fdopen(reading) as pipe:
        monkeypatch.setattr("sys.stdin", pipe)
        assert cli("predict", "model.safetensors", "-", "--stream")[0] == 0
    speaker.join()
    assert in_time == [True] and printed[-1] == model.predict(["talk.wav"])[0].value


def test_rows_of_several_series_may_come_in_turn(here, cli):
    table_model([{"conv": 4}], PER_STEP).save("model.safetensors")
    (frame := readings(6, 2).assign(a=1234)).to_csv("rows.csv", index=False)
    lines = frame.sort_values("day").to_csv(index=False, sep=";", decimal=",").replace("1234", " 1.234").splitlines()
    Path("live.csv").write_text("\n".join([*lines[:4], "1;2", "  ", *lines[4:]]))
    status, out, err = cli("predict", "model.safetensors", "live.csv", "--stream")
    assert status == 1 and "live.csv:5" in err
    expected = pd.read_csv(io.StringIO(cli("predict", "model.safetensors", "rows.csv")[1]))
    found = pd.read_csv(io.StringIO(out)).sort_values(["id", "day"], ignore_index=True)
    pd.testing.assert_frame_equal(found, expected, atol=1e-4)


@pytest.mark.parametrize(("code", "rows"), [("repeated-time", [0, 1, 1, 2, 3]), ("time-order", [0, 2, 1, 3, 4])])
@pytest.mark.parametrize("layer", [{"lstm": 4}, {"lstm": {"size": 4, "bidirectional": True}}])
def test_allow_overrules_a_finding_on_the_rows_of_a_stream(layer, code, rows, here, cli):
    table_model([layer], PER_STEP).save("model.safetensors")
    readings(6, 1).iloc[rows].to_csv("rows.csv", index=False)
    arguments = ["predict", "model.safetensors", "rows.csv"]
    assert cli(*arguments, "--stream")[0] == 1
    (status, out, _), whole = cli(*arguments, "--stream", "--allow", code), cli(*arguments, "--allow", code)[1]
    found, expected = (pd.read_csv(io.StringIO(each)) for each in (out, whole))
    assert status == 0 and found.day.tolist() == expected.day.tolist()
    assert found.y.iloc[-1] == pytest.approx(expected.y.iloc[-1], abs=1e-4)  # the others may have been provisional


def test_init_writes_a_network_that_streams_and_check_gives_its_latency(toy, here, cli, trained):
    speech_files(toy)
    status, _, err = cli("init", "train.lst", "--streaming")
    assert status == 0 and "streams with a latency of 145 ms" in err, err
    assert "`x.2.gru` needs the whole input" in cli("inspect", trained("audio", "classes"))[1]
    assert json.loads(cli("inspect", trained("text", "classes"), "--json")[1])["latency"] is None
    assert cli("init", *toy.files("train", "text", "text").values(), "--streaming", "--output", "b.yaml")[0] == 1
