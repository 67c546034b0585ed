"""Lines, lists and recordings."""

import numpy as np
import pytest
import soundfile

from seqwright.data import DataFile, Examples, Layout
from seqwright.data.audio import Recording, read_audio
from seqwright.data.examples import ending_together
from seqwright.data.formats.base import ReadOptions
from seqwright.findings import Findings
from tests.toys import write_lines


def opened(tmp_path, content):
    (tmp_path / "data").write_bytes(content.encode())
    return DataFile(tmp_path / "data", Layout())


def test_only_a_line_feed_ends_a_line_so_parallel_files_stay_aligned(tmp_path):
    examples = opened(tmp_path, "\ufeffa\rb\r\nc\u2028d\x85e\x0cf\n\n cafe\u0301 ").texts(None, Findings())
    assert list(examples.items) == ["a b", "c\u2028d\x85e\x0cf", "", "café"]
    assert examples.places[3].line == 4


def test_a_list_gives_recordings_beside_it_and_transcripts(tmp_path):
    file = opened(tmp_path, "\nu1\tmy clips/a 1.wav  1000.5 one  2 three\r\n\nu2 /abs/b 7\n")
    recordings, texts = file.recordings(None, Findings()), file.texts(None, Findings())
    assert [str(each.path) for each in recordings.items] == [str(tmp_path / "my clips/a 1.wav"), "/abs/b"]
    assert (texts.items[:], texts.ids[:], texts.places.lines.tolist()) == (["one 2 three", ""], ["u1", "u2"], [2, 4])


@pytest.mark.parametrize("typed", ['"my clips/café"', "'my clips/café'", '"my clips\\cafe\u0301"'])
@pytest.mark.parametrize("stored", ["café", "cafe\u0301"])
def test_a_listed_path_is_found_however_its_system_wrote_it(tmp_path, typed, stored):
    (tmp_path / "my clips").mkdir()
    (path := tmp_path / "my clips" / stored).touch()
    file = opened(tmp_path, f"u1 {typed} 1000,5 one\n")
    assert (file.recordings(None, Findings()).items[0].path, file.texts(None, Findings()).items[:]) == (path, ["one"])


def test_a_list_is_known_below_a_header_and_joined_lines_are_noticed(tmp_path):
    assert opened(tmp_path, "id path size text\nu1 a.wav 1 yes\nu2 b.wav 1 no\n").is_listing
    file = opened(tmp_path, "u1 a.wav 1 yes\nu2 b.wav 1 nou3 c.wav 1 yes\n")
    file.texts(None, Findings())
    assert [(each.severity, each.line) for each in file.remarks] == [("warning", 2)]


def test_joined_files_lose_each_byte_order_mark(tmp_path):
    assert opened(tmp_path, "\ufeffa\r\n\ufeffb\r\n").texts(None, Findings()).items[:] == ["a", "b"]


@pytest.mark.parametrize(
    ("source", "target", "answers_each_line", "expected"),
    [
        ("ab  ", "cd", False, [2, 2]),
        ("ab ", "cd  ", False, [2, 2]),
        ("ab  ", "c   ", False, [2, 2]),
        ("ab  ", "c ", False, [2, 2]),
        ("ab", "c  ", False, [2, 1]),
        ("a b", "cd", False, [3, 2]),
        ("ab ", "cd ", True, [3, 3]),
        ("ab ", "cd", True, [2, 2]),
    ],
)
def test_blank_lines_at_the_end_are_no_examples_and_hide_no_lost_line(source, target, answers_each_line, expected):
    fields = {text: Examples.from_python([line.strip() for line in text]) for text in (source, target)}
    assert list(map(len, ending_together(fields, answers_each_line).values())) == expected


@pytest.mark.parametrize("gains", [(1, -1), (-0.8, 1), (1, 1, -1, -1)])
def test_channels_of_opposite_sign_do_not_cancel(tmp_path, gains):
    tone = 0.2 * np.sin(np.arange(4000) / 5)
    soundfile.write(tmp_path / "clip.wav", tone[:, None] * gains, 8000)
    samples = np.concatenate([*read_audio(Recording(tmp_path / "clip.wav"), 8000)])
    np.testing.assert_allclose(samples, tone * np.abs(gains).mean() * np.sign(gains[0]), atol=1e-3)


def test_the_config_settles_a_format_that_the_content_cannot(tmp_path):
    path = write_lines(tmp_path / "data", ["u1 a.wav 1 yes", "u2 b.wav 1 no"])
    texts = [DataFile(path, Layout(), ReadOptions(format=name)).texts(None, Findings()) for name in (None, "lines")]
    assert [each.items[0] for each in texts] == ["yes", "u1 a.wav 1 yes"]


@pytest.mark.parametrize("sentence", ["See example.org 3 times", "Please play intro.mp3 3 times today"])
def test_a_sentence_with_a_number_is_no_list(tmp_path, sentence):
    assert opened(tmp_path, sentence + "\n").texts(None, Findings()).items[:] == [sentence]


@pytest.mark.parametrize(("rate", "channels", "format"), [(16000, 1, "WAV"), (48000, 2, "FLAC"), (8000, 3, "AIFF")])
def test_audio_is_mixed_down_and_resampled_whatever_its_suffix(tmp_path, rate, channels, format):
    def tone(rate):
        return 0.2 * np.sin(2 * np.pi * 440 * np.arange(rate) / rate)

    gains = np.linspace(0.5, 1.5, channels) if channels > 1 else np.ones(1)
    soundfile.write(tmp_path / "clip.raw", tone(rate)[:, None] * gains, rate, format=format)
    samples = np.concatenate([*read_audio(Recording(tmp_path / "clip.raw"), 16000)])
    np.testing.assert_allclose(samples[200:-200], tone(16000)[200:-200], atol=1e-3)
