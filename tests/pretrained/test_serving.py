"""A base model is served and streamed as any other."""

import io

import numpy as np
import soundfile

import seqwright
from tests.inference.test_streams import fed, pieces
from tests.pretrained.test_zero_shot import speech
from tests.serving.running import serving

SHORT = ["output.search.length_allowance=6", "output.search.length_ratio=0"]


def test_each_request_may_name_whisper_s_language(base):
    soundfile.write(file := io.BytesIO(), speech(1.3), 16000, format="WAV")
    with serving({"whisper": seqwright.load(base("whisper"), overrides=SHORT)}) as client:

        def ask(language):
            form = {"language": language, "response_format": "verbose_json", "timestamp_granularities[]": "word"}
            return client.post("/v1/audio/transcriptions", data=form, files={"file": file.getvalue()}).json()

        for language in ("de", "en"):
            model = seqwright.load(base("whisper"), overrides=[*SHORT, f"output.search.language={language}"])
            found, [expected] = ask(language), model.predict([file.getvalue()])
            assert (found["language"], found["text"], len(found["words"])) == (
                language,
                expected.value,
                len(expected.words),
            )
        assert ask("klingon")["error"]["param"] == "language"


def test_whisper_follows_a_recording_that_is_longer_than_its_window(base):
    model, samples = seqwright.load(base("whisper"), overrides=SHORT), speech(9)
    so_far, whole = fed(model, pieces(samples, 0, 16000))
    [expected] = model.predict([samples])
    assert (whole.value, [each.start for each in whole.words]) == (
        expected.value,
        [each.start for each in expected.words],
    )
    assert so_far[len(so_far) // 2].value


def test_a_published_forecaster_answers_a_list_of_numbers(base):
    model, history = seqwright.load(base("bolt"), overrides=["output.horizon=4"]), np.sin(np.arange(40.0))
    with serving({"chronos": model}) as client:
        [found] = client.post("/v1/predict", json={"examples": [history.tolist()]}).json()["predictions"]
    np.testing.assert_allclose(found["value"], model.predict([history])[0].value, atol=1e-5)
