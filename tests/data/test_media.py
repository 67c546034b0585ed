"""What phones and browsers record is read like any other recording, and a file that is cut short is reported."""

from pathlib import Path

import numpy as np
import pytest
import soundfile

import seqwright
from seqwright.data.audio import AudioError, AudioReader, Recording, read_audio
from tests.toys import write_lines

av = pytest.importorskip("av")
pytestmark = pytest.mark.usefixtures("here")

RATE = 48_000
TIMES = np.arange(8 * RATE) / RATE
GLIDE = (0.3 * np.sin(2 * np.pi * (100 * TIMES + 15 * TIMES**2))).astype(np.float32)
KINDS = {
    "memo.m4a": ("mp4", "aac", {"movflags": "faststart"}),
    "browser.webm": ("webm", "libopus", {"live": "1"}),  # states no duration
    "video.mkv": ("matroska", "aac", {}),
    "stream.aac": ("adts", "aac", {}),
}


def recorded(name):
    if name not in KINDS:
        soundfile.write(name, GLIDE, RATE)
        return Path(name)
    container, codec, options = KINDS[name]
    with av.open(name, "w", format=container, options=options) as file:
        stream = file.add_stream(codec, RATE, layout="mono")
        frame = av.AudioFrame.from_ndarray(GLIDE[None], "flt", "mono")
        frame.sample_rate, frame.pts = RATE, 0
        file.mux([*stream.encode(frame), *stream.encode(None)])
    return Path(name)


def lag(part, whole, expected):
    """Return by how many milliseconds `part` lies from the sample of `whole` at which it is `expected`."""
    first = max(expected - 800, 0)
    fits = np.correlate(whole[first : expected + len(part) + 800], part)
    assert fits.max() > 0.95 * part @ part
    return abs(first + int(fits.argmax()) - expected) / 16


@pytest.mark.parametrize("name", [*KINDS, "a.ogg", "a.mp3", "a.flac"])
def test_segments_in_any_order_are_those_of_the_whole(name):
    whole = np.concatenate([*read_audio(Recording(path := recorded(name)), 16_000)])
    assert lag(GLIDE[::3][8000:24_000], whole, 8000) < 25  # ADTS does not say how long the encoder's delay is
    with AudioReader() as reader:
        assert reader.info(Recording(path))[:3] == (RATE, 1, pytest.approx(8, abs=0.05))
        for offset in (6.5, 1, 1.75, 0, 7):
            part = np.concatenate([*reader.read(Recording(path, offset, 0.5), 16_000)])
            assert len(part) == 8000 and lag(part, whole, round(offset * 16_000)) <= 1.5


@pytest.mark.parametrize("name", ["memo.m4a", "video.mkv", "stream.aac", "a.wav", "a.aiff", "a.ogg", "a.mp3"])
def test_a_file_that_is_cut_short_gets_one_warning_and_a_whole_one_none(name):
    content = recorded(name).read_bytes()
    Path(f"cut-{name}").write_bytes(content[: len(content) * 3 // 4])
    rows = [f"u{n} {'cut-' * (n == 2)}{name} 8000 {'ab'[n % 2]}" for n in range(3)]
    config = {"data": {"train": write_lines(Path("a.lst"), rows)}, "output": {"type": "classes"}}
    report = seqwright.check(config | {"inputs": {"sound": {"type": "audio", "layers": ["relu"]}}})
    found = [(each.severity, each.line) for each in report.findings if each.code == "suspect-audio"]
    assert found == [("warning", 3)]


def test_a_segment_of_a_thin_mp3_starts_as_the_whole_has_it():
    noise = np.random.default_rng(0).normal(0, 0.1, 8000 * 30)
    soundfile.write(path := Path("thin.mp3"), noise, 8000, compression_level=0.99, bitrate_mode="CONSTANT")
    whole = np.concatenate([*read_audio(Recording(path), 8000)])
    with AudioReader() as reader:
        for offset in (20, 21, 23, 4):
            part = np.concatenate([*reader.read(Recording(path, offset, 1), 8000)])
            assert np.allclose(part, whole[8000 * offset :][:8000], atol=1e-4)


def test_a_playlist_is_not_followed():
    write_lines(Path("list.m4a"), ["ffconcat version 1.0", f"file {recorded('a.wav')}"])
    with pytest.raises(AudioError):
        list(read_audio(Recording(Path("list.m4a")), RATE))


def test_without_the_extra_the_finding_names_it(monkeypatch):
    path = recorded("memo.m4a")
    monkeypatch.setattr("seqwright.findings.extras.find_spec", lambda name: None)
    with pytest.raises(seqwright.RefusedError) as refused:
        list(read_audio(Recording(path), RATE))
    assert refused.value.findings[0].code == "missing-package" and "`av`" in refused.value.findings[0].message
