import numpy as np
import pytest
import soundfile
import soxr
import torch
from pydantic import TypeAdapter

from seqwright.data import Scaler, Sequences
from seqwright.data.audio import Recording, read_audio
from seqwright.inputs.audio.features import AnyFeatures, Mfcc, Mfsc, Pow, Raw
from seqwright.inputs.audio.segmentation import cut_at_pauses

KINDS = [
    {"type": "raw"},
    {"type": "pow", "window_ms": 4},
    {"type": "mfsc", "filters": 8, "low_hz": 100, "high_hz": 3000},
    {"type": "mfcc", "filters": 8, "coefficients": 5, "deltas": 2},
]
NORMALIZATIONS = [
    {"normalize": "training"},
    {"normalize": "utterance"},
    {"normalize": "bands"},
    {"normalize": "utterance", "context": [5, 0]},
    {"normalize": "bands", "context": [3, 4]},
]


def batch(*clips):
    return Sequences(torch.nn.utils.rnn.pad_sequence(clips, True), torch.tensor([len(clip) for clip in clips]))


def tone(hertz):
    return batch(0.1 * torch.sin(2 * np.pi * hertz * torch.arange(4000) / 16000))


def build(settings, rate=8000):
    width = settings.shape(rate).width
    each = {"mean": 9, "deviation": 2, "low": 0, "high": 20, "occupancy": 1}
    return settings.build(rate, Scaler(**{name: [value] * width for name, value in each.items()}))


def test_features_equal_wav2letters(shared):
    folder = shared / "formats/golden/mfcc"
    audio = batch(torch.tensor(np.concatenate([*read_audio(Recording(folder / "sa1.wav"), 16000)])))
    np.testing.assert_allclose(Mfsc().extractor(16000)(audio).values[0], np.load(folder / "sa1-mfsc40.npy"), atol=1e-3)
    [cepstra] = Mfcc(filters=20, deltas=2).extractor(16000)(audio).values.numpy()
    np.testing.assert_allclose(cepstra, np.load(folder / "sa1-mfcc39.npy"), atol=1e-3)
    # HTK puts the first coefficient of each block last.
    htk = np.roll(np.array((folder / "sa1-mfcc.htk").read_text().split(), float).reshape(-1, 3, 13), 1, 2)
    errors = np.abs(cepstra - htk.reshape(-1, 39))
    assert errors.max() < 0.33 and errors.mean() < 0.024


@pytest.mark.parametrize("hertz", [500, 2000, 6000])
@pytest.mark.parametrize(("low", "high"), [(0, 8000), (300, 7000)])
def test_a_tone_peaks_at_its_pitch(hertz, low, high):
    own, first, last = 2595 * np.log10(1 + np.array([hertz, low, high]) / 700)
    features = Mfsc(low_hz=low, high_hz=high).extractor(16000)(tone(hertz))
    assert features.values.mean(1).argmax() == round(41 * (own - first) / (last - first)) - 1
    spectrum = Pow().extractor(16000)(tone(hertz)).values
    assert spectrum.shape[2] == 257 and spectrum.mean(1).argmax() == hertz * 512 / 16000


def test_deltas_are_the_slope_of_the_frames():
    growth = 0.02  # of the logarithm, in each frame
    swelling = tone(1000).values[0] * torch.exp(growth * torch.arange(4000) / 160)
    [frames] = Mfsc(filters=4, deltas=2).extractor(16000)(batch(swelling)).values
    torch.testing.assert_close(frames[4:-4, 4:], torch.tensor([growth] * 4 + [0] * 4).expand(15, 8), atol=1e-3, rtol=0)


@pytest.mark.parametrize("normalization", NORMALIZATIONS, ids=str)
@pytest.mark.parametrize("kind", KINDS, ids=lambda kind: kind["type"])
def test_features_follow_their_shape_rule_in_any_batch(kind, normalization):
    torch.manual_seed(0)
    settings = TypeAdapter(AnyFeatures).validate_python(kind | normalization)
    clips, shape = [0.1 * torch.randn(samples) for samples in (479, 2000, 480)], settings.shape(8000)
    together = build(settings)(batch(*clips))
    assert not together.values[~together.real()].any()
    for row, clip in enumerate(clips):
        [alone] = build(settings)(batch(clip)).values
        assert alone.shape == (shape.lengths(len(clip)), shape.width) and together.lengths[row] == len(alone)
        torch.testing.assert_close(together.values[row, : len(alone)], alone, atol=1e-4, rtol=1e-4)
        if settings.normalize != "training" and not settings.context:
            assert (alone.mean(), alone.square().mean()) == pytest.approx((0, 1), abs=1e-4)


def test_a_local_context_takes_the_statistics_of_the_frames_around_each():
    torch.manual_seed(0)
    audio = batch(0.1 * torch.randn(2000))
    [plain] = Mfsc(filters=8).extractor(8000)(audio).values
    around = [plain[max(frame - 6, 0) : frame + 3] for frame in range(len(plain))]
    expected = torch.stack(
        [(row - each.mean()) / each.std(correction=0) for row, each in zip(plain, around, strict=True)]
    )
    [actual] = build(Mfsc(filters=8, normalize="utterance", context=(6, 2)))(audio).values
    torch.testing.assert_close(actual, expected, atol=1e-3, rtol=0)


@pytest.mark.parametrize("settings", [Raw(normalize="utterance"), Mfsc(normalize="bands")], ids=["raw", "mfsc"])
def test_normalised_features_ignore_loudness_and_bear_silence(settings):
    torch.manual_seed(0)
    clip, features = 0.1 * torch.randn(2000), build(settings)
    torch.testing.assert_close(features(batch(3 * clip)).values, features(batch(clip)).values, atol=1e-3, rtol=0)
    assert not features(batch(torch.zeros(2000))).values.any()


def test_a_recording_read_in_blocks_equals_one_resampled_whole(tmp_path):
    samples = np.random.default_rng(0).uniform(-0.5, 0.5, (1_200_000, 2)).astype(np.float32)
    soundfile.write(tmp_path / "long.wav", samples, 22050, "FLOAT")
    blocks = list(read_audio(Recording(tmp_path / "long.wav"), 16000))
    assert len(blocks) > 2
    np.testing.assert_allclose(np.concatenate(blocks), soxr.resample(samples.mean(1), 22050, 16000), atol=1e-5)


@pytest.mark.parametrize("noise", [0, 0.002])
def test_cuts_fall_in_pauses_and_lose_no_sound(noise):
    random, rate = np.random.default_rng(0), 1000
    loud = np.concatenate([np.r_[np.ones(random.integers(900, 3000)), np.zeros(500)] for _ in range(40)])
    pieces, _ = cut_at_pauses(random.normal(size=len(loud)) * np.maximum(0.2 * loud, noise), rate, longest=4 * rate)
    covered = np.zeros(len(loud))
    for piece in pieces:
        covered[piece] += 1
        assert piece.stop - piece.start <= 4 * rate
        assert not loud[max(piece.start - 10, 0) : piece.start].any() and not loud[piece.stop : piece.stop + 10].any()
    assert covered.max() == 1 and covered[loud > 0].all()
    assert pieces == sorted(pieces, key=lambda piece: piece.start)
    assert cut_at_pauses(np.zeros(50_000), rate, 4 * rate)[0] == []
