"""Noise, reverberation and gain vary the training recordings."""

from pathlib import Path

import numpy as np
import pytest
import soundfile

import seqwright
from seqwright.inputs.audio.effects import Clip, Gain, Noise, NormalizePeak, Reverb
from seqwright.training.learner import Learner
from tests.toys import RATE, write_lines
from tests.training.runs import assert_same_run

SPEECH = np.float32(0.2 * np.sin(0.05 * np.arange(RATE)))
SPEECH.flags.writeable = False


def applied(effect, samples=SPEECH, seed=0):
    result = effect.apply(samples, RATE, np.random.default_rng(seed))
    assert (result.shape, result.dtype) == (samples.shape, np.float32)
    return result


@pytest.fixture
def hums(here):
    """Write a long hum of 1,000 Hz at another rate and a short one of 2,000 Hz, and list them."""
    Path("noise/inner").mkdir(parents=True)
    for name, hertz, rate, seconds in (("long.flac", 1000, 22050, 5), ("inner/short.wav", 2000, RATE, 0.1)):
        soundfile.write(f"noise/{name}", 0.5 * np.sin(2 * np.pi * hertz * np.arange(rate * seconds) / rate), rate)
    write_lines(Path("noise/all.txt"), ["long.flac", "", "noise/inner/short.wav"])


@pytest.mark.usefixtures("hums")
@pytest.mark.parametrize(
    ("source", "hertz"), [("noise", {1000, 2000}), ("noise/all.txt", {1000, 2000}), ("noise/long.flac", {1000})]
)
def test_noise_comes_from_its_recordings_at_the_ratio_asked_for(source, hertz):
    added = [applied(Noise(source=source, snr=12), seed=seed) - SPEECH for seed in range(8)]
    assert [20 * np.log10(SPEECH.std() / each.std()) for each in added] == pytest.approx([12] * 8, abs=0.01)
    assert {round(int(np.abs(np.fft.rfft(each)).argmax()), -1) for each in added} == hertz


def test_noise_covers_its_share_of_its_share_of_the_recordings():
    shares = [np.mean(applied(Noise(share=0.25, probability=0.5), seed=seed) != SPEECH) for seed in range(60)]
    assert {round(share, 2) for share in shares} == {0, 0.25} and 20 < np.count_nonzero(shares) < 40


def test_echoes_follow_a_click_and_fall_by_60_db_in_their_time():
    click = np.float32(np.arange(RATE) == 100)
    response = applied(Reverb(rt60=0.505, strength=0.5, delay=0.01, trains=1, jitter=0), click)
    expected, echoes = click.copy(), np.arange(51)
    expected[180 + 80 * echoes] = 0.5 * 1e-3 ** (0.01 * echoes / 0.505)
    np.testing.assert_allclose(response, expected, atol=1e-6)


def test_levels():
    loud = applied(Gain(factor=10))
    np.testing.assert_allclose(loud, 10 * SPEECH)
    np.testing.assert_array_equal(applied(Clip(), loud), loud.clip(-1, 1))
    peaks = [applied(NormalizePeak(only_down=down), each).max() for down in (True, False) for each in (loud, SPEECH)]
    assert peaks == pytest.approx([1, 0.2, 1, 1], abs=1e-4)


@pytest.mark.parametrize("effect", [Noise(), Reverb(), Reverb(trains=0), Gain(), NormalizePeak(only_down=False)])
@pytest.mark.parametrize("length", [1, 500])
def test_silence_stays_silent(effect, length):
    assert not applied(effect, np.zeros(length, np.float32)).any()


def config(toy, run_dir, effects, start=0, **train):
    settings = toy.config("audio", "classes", run_dir, decay="none", warmup=0, evaluate_every=2, **train)
    settings["inputs"]["x"] |= {"effects": effects, "effects_start_step": start}
    return settings


@pytest.mark.usefixtures("hums")
def test_effects_start_at_their_step_resume_exactly_and_are_no_need_of_the_model(toy):
    effects = [{"noise": "noise"}, "reverb", "gain"]
    varied, plain = (Learner(seqwright.check(config(toy, "run", each, 2)).plan) for each in (effects, []))
    losses = [[each.update([np.arange(8)], step, 0.0).loss for step in (1, 2, 3)] for each in (varied, plain)]
    assert losses[0][0] == losses[1][0] and len({*losses[0]}) == 3 and len({*losses[1]}) == 1

    for run_dir, steps in (("parts", 2), ("parts", 4), ("whole", 4)):
        seqwright.train(config(toy, run_dir, effects, 1, steps=steps), quiet=True)
    assert_same_run("parts", "whole")
    Path("noise").rename("gone")
    assert seqwright.load("whole").predict(toy.examples["test"]["audio"][:1])[0].value


@pytest.mark.usefixtures("hums")
def test_faulty_noise_is_found_before_training(toy):
    write_lines(Path("noise/all.txt"), ["long.flac", "lost.wav", "all.txt"])
    Path("empty").mkdir()
    report = seqwright.check(config(toy, "run", [{"noise": each} for each in ("noise/all.txt", "empty", "nowhere")]))
    errors = [(each.code, each.line) for each in report.findings if each.severity == "error"]
    assert errors == [("missing-file", 2), ("unreadable-audio", 3), ("no-examples", None), ("missing-file", None)]
