"""Each route gives what `predict` gives, in the form that its clients expect."""

import json
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pysubs2
import pytest
import soundfile

from tests.inference.test_streams import PER_STEP, pieces, readings, table_model
from tests.serving.running import as_sent, open_socket, serving
from tests.toys import OUTPUTS, PAIRINGS, RATE


def assert_alike(found, expected):
    assert found.keys() - {"id"} == expected.keys() - {"id"}
    for key in found.keys() - {"id"}:
        is_numeric = key in ("score", "value") and isinstance(found[key], float | list)
        assert found[key] == (pytest.approx(expected[key], rel=1e-4, abs=1e-3) if is_numeric else expected[key])


def plain(prediction):
    return prediction.keeping(probabilities=False, words=False).to_json()


@pytest.mark.parametrize(("input_type", "output_type"), PAIRINGS)
def test_requests_at_once_get_what_predict_prints(client, cli, trained, toy, input_type, output_type):
    def ask(examples):
        content = {"model": f"{input_type}-{output_type}", "examples": list(map(as_sent, examples))}
        return client.post("/v1/predict", json=content).raise_for_status().json()["predictions"]

    printed = cli("predict", trained(input_type, output_type), toy.path("test", f"{input_type}-in"), "--json")[1]
    with ThreadPoolExecutor(8) as threads:
        answers = list(threads.map(ask, pieces(toy.examples["test"][input_type], 0, 4)))
    assert [each["id"] for each in max(answers, key=len)] == ["1", "2", "3"]
    for found, line in zip((each for own in answers for each in own), printed.splitlines(), strict=True):
        assert_alike(found, json.loads(line))


@pytest.mark.parametrize("output_type", OUTPUTS)
@pytest.mark.parametrize("input_type", ["audio", "series"])
def test_a_socket_ends_with_what_predict_gives(client, models, toy, input_type, output_type):
    name, example = f"{input_type}-{output_type}", toy.examples["test"][input_type][0]
    steps = soundfile.read(example, dtype="int16")[0] if input_type == "audio" else example
    with open_socket(client, f"model={name}") as socket:
        for piece in pieces(steps, 0, len(steps) // 3):
            socket.send(piece.tobytes() if input_type == "audio" else json.dumps({"rows": piece.tolist()}))
            assert json.loads(socket.recv()).keys() >= {"settled", "provisional"}
            for faulty in (b"odd", '{"rows": "text"}', "[")[: len(piece) % 4]:
                socket.send(faulty)
                assert json.loads(socket.recv())["error"]["help"]
        socket.send('{"finish": true}')
        assert_alike(json.loads(socket.recv())["prediction"], plain(models[name].predict([example])[0]))


def test_one_bad_example_fails_alone(client, models, toy):
    rows = toy.examples["test"]["series"][0]
    by_name = [dict(zip("pqrs", row, strict=True)) for row in rows.tolist()]
    examples = [by_name, [[1, 2]], {key: [row[key] for row in by_name] for key in "srqp"}, "x", [{"p": "\ud800"}], []]
    response = client.post("/v1/predict", content=json.dumps({"model": "series-classes", "examples": examples}))
    found, expected = response.json(), models["series-classes"].predict([rows])[0].value
    assert response.status_code == 422 and found["error"]["file"] == "examples[1]"
    assert [each["value"] for each in found["predictions"]] == [expected, None, expected, None, None, None]
    assert all(each["error"]["help"] for each in found["predictions"] if each["value"] is None)


def test_a_table_is_read_as_its_file_is(cli, here):
    forecast = {"type": "values", "columns": ["a"], "horizon": 3, "quantiles": [0.1, 0.9]}
    served = {"steps": table_model([{"gru": 4}], PER_STEP), "forecast": table_model([{"gru": 4}], forecast, window=8)}
    readings(20, 3).to_csv("rows.csv", sep=";", decimal=",", index=False)
    with serving(served) as client:
        for name, model in served.items():
            model.save(name)
            found = client.post("/v1/predict", json={"model": name, "table": (here / "rows.csv").read_text()}).json()
            assert found["predictions"] == list(
                map(json.loads, cli("predict", name, "rows.csv", "--json")[1].splitlines())
            )
        faulty = (here / "rows.csv").read_text().replace("2024-01-03", "soon", 1)
        error = client.post("/v1/predict", json={"model": "steps", "table": faulty}).json()["error"]
        assert (error["file"], error["line"]) == ("table", 4)


def as_m4a(source, path):
    av = pytest.importorskip("av")
    with av.open(str(source)) as reading, av.open(str(path), "w", "mp4") as writing:
        track = writing.add_stream("aac", rate=2 * RATE, layout="mono", bit_rate=64_000)
        for frame in [*reading.decode(audio=0), None]:
            writing.mux(track.encode(frame))
    return path


@pytest.mark.parametrize("suffix", ["wav", "m4a"])
def test_the_official_client_transcribes_in_every_form(models, toy, tmp_path, suffix):
    openai = pytest.importorskip("openai")
    model, path = models["audio-transcript"], toy.examples["test"]["audio"][0]
    path = as_m4a(path, tmp_path / "talk.m4a") if suffix == "m4a" else path
    [expected] = model.predict([path])
    with serving({"talk": model}, key="secret") as client:
        url = f"{client.base_url}/v1"
        official = openai.OpenAI(base_url=url, api_key="secret", max_retries=0, _strict_response_validation=True)

        def transcribe(file=path, **options):
            return official.audio.transcriptions.create(model="whisper-1", file=file, **options)

        assert transcribe(language="en", prompt="x", temperature=0, keywords=["one"]).text == expected.value != ""
        assert transcribe(response_format="text") == f"{expected.value}\n"
        for format in ("srt", "vtt"):
            [cue] = pysubs2.SSAFile.from_string(transcribe(response_format=format), format)
            assert (cue.plaintext, cue.start) == (expected.value, round(1000 * expected.words[0].start))
        verbose = transcribe(response_format="verbose_json", timestamp_granularities=["word", "segment"])
        assert [(w.word, w.start, w.end) for w in verbose.words] == [(w.word, w.start, w.end) for w in expected.words]
        assert [each.text for each in verbose.segments] == [expected.value] and verbose.duration >= verbose.words[
            -1
        ].end
        assert list(transcribe(stream=True))[-1].text == expected.value
        assert [each.id for each in official.models.list()] == [official.models.retrieve("talk").id] == ["talk"]
        with pytest.raises(openai.BadRequestError) as refused:
            transcribe(file=b"no sound")
        assert (refused.value.code, refused.value.param, refused.value.type) == (
            "unreadable-audio",
            "file",
            "invalid_request_error",
        )
        with pytest.raises(openai.AuthenticationError):
            official.with_options(api_key="wrong").models.list()


def test_tensorflow_serving_s_clients_get_opennmt_s_signature(client, models, toy):
    def ask(content, name="text-text"):
        return client.post(f"/v1/models/{name}:predict", content=json.dumps(content))  # as `curl -d` sends it

    texts, expected = ["a b", "d c b a"], models["text-text"].predict(["a b", "d c b a"])
    tensors = {"tokens": [["a", "b", "", ""], ["d", "c", "b", "a"]], "length": [2, 4]}
    outputs = ask({"inputs": tensors}).json()["outputs"]
    assert np.shape(outputs["tokens"])[:2] == np.shape(outputs["length"]) == (2, 1)
    assert [own[0][: length[0]] for own, length in zip(outputs["tokens"], outputs["length"], strict=True)] == [
        each.value.split() for each in expected
    ]
    np.testing.assert_allclose(outputs["log_probs"], [[each.score] for each in expected], atol=1e-4)
    rows = ask(
        {"signature_name": "serving_default", "instances": [{"tokens": ["a", "b", "c"], "length": 2}]},
        "text-text/versions/1",
    )
    assert rows.json()["predictions"][0]["tokens"] == [expected[0].value.split()]
    for content in ({"instances": texts}, {"instances": [{"text": text} for text in texts]}):
        assert [each["text"] for each in ask(content).json()["predictions"]] == [[each.value] for each in expected]
    series = toy.examples["test"]["series"][0]
    found = ask({"inputs": {"tensor": [series.tolist()], "length": [len(series)]}}, "series-classes").json()
    assert found == {"outputs": [models["series-classes"].predict([series])[0].value]}
    assert client.get("/v1/models/text-text").json()["model_version_status"][0]["state"] == "AVAILABLE"
    for response, status in (
        (ask({"inputs": tensors}, "gone"), 404),
        (ask({"inputs": {"tokens": [[1]]}}), 400),
        (ask({}), 400),
    ):
        assert response.status_code == status and isinstance(response.json()["error"], str)
