"""The smallest published models give the answers of their own libraries. These tests download them."""

import os

import numpy as np
import pytest
import soundfile
import torch

import seqwright
from seqwright.pretrained.hub import locate, quietly

pytestmark = pytest.mark.skipif(not os.environ.get("SEQWRIGHT_TEST_DOWNLOADS"), reason="it downloads base models")


def downloaded(name):
    try:
        return locate(name)
    except seqwright.RefusedError as refused:
        pytest.skip(refused.findings[0].message)


def test_whisper_writes_what_transformers_does_and_nothing_in_a_quiet_room(shared, here):
    import transformers

    folder, path = downloaded(name := "hf:openai/whisper-tiny"), shared / "data/an4/audio/test/an407-fcaw-b.flac"
    samples, rate = soundfile.read(path, dtype="float32")
    with quietly():
        features = transformers.AutoFeatureExtractor.from_pretrained(folder)(
            samples, sampling_rate=rate, return_tensors="pt"
        )
        ids = transformers.WhisperForConditionalGeneration.from_pretrained(folder).generate(**features)
        expected = transformers.AutoTokenizer.from_pretrained(folder).decode(ids[0], skip_special_tokens=True)
    soundfile.write("room.wav", np.tile(samples[: rate // 5], 15), rate)  # before the first word
    said, room = seqwright.load(name).predict([path, "room.wav"])
    assert (said.value, said.language, room.value) == (expected.strip(), "en", "")
    assert 0.1 < said.words[0].start < said.words[-1].end < len(samples) / rate


def test_chronos_forecasts_what_its_package_does():
    import chronos

    folder = downloaded(name := "hf:amazon/chronos-bolt-tiny")
    rows = (100 + np.arange(70) + 20 * np.sin(np.arange(70) * np.pi / 6)).astype(np.float32)
    with quietly():
        expected = chronos.ChronosBoltPipeline.from_pretrained(folder).predict(torch.tensor(rows), 12)[0]
    model = seqwright.load(name)
    [found] = model.predict([rows[:, None]])
    np.testing.assert_allclose(np.hstack([found.quantiles[0.1], found.value]).T, expected[[0, 4]], rtol=1e-4)
    published = model.spec.architecture.bases["history"].facts
    assert (published.licence, published.revision) == ("apache-2.0", folder.name)
