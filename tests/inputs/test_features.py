import numpy as np
import pytest
import torch

from seqwright.data import Scaler, Sequences
from seqwright.data.audio import read_audio
from seqwright.inputs.audio.features import Features, LogMel, Mfsc


def batch(*clips):
    return Sequences(torch.nn.utils.rnn.pad_sequence(clips, True), torch.tensor([len(clip) for clip in clips]))


def test_log_mel_equals_wav2letters(shared):
    folder = shared / "formats/golden/mfcc"
    features = LogMel(Mfsc(), 16000)(batch(torch.tensor(read_audio(folder / "sa1.wav", 16000))))
    np.testing.assert_allclose(features.values[0], np.load(folder / "sa1-mfsc40.npy"), atol=1e-3)


@pytest.mark.parametrize("hertz", [500, 2000, 6000])
def test_a_tone_peaks_in_the_filter_at_its_pitch(hertz):
    mels = 2595 * np.log10(1 + np.array([hertz, 8000]) / 700)
    features = LogMel(Mfsc(), 16000)(batch(0.1 * torch.sin(2 * np.pi * hertz * torch.arange(4000) / 16000)))
    assert features.values.mean(1).argmax() == round(41 * mels[0] / mels[1]) - 1


@pytest.mark.parametrize("normalize", ["training", "utterance", "bands"])
def test_features_follow_their_shape_rule_in_any_batch(normalize):
    torch.manual_seed(0)
    settings, clips = Mfsc(filters=8, normalize=normalize), [0.1 * torch.randn(samples) for samples in (479, 2000, 480)]
    features = Features(settings, 8000, Scaler(mean=[9] * 8, deviation=[2] * 8))
    together = features(batch(*clips))
    for row, clip in enumerate(clips):
        [alone] = features(batch(clip)).values
        assert alone.shape == (settings.shape(8000).lengths(len(clip)), 8)
        torch.testing.assert_close(together.values[row, : len(alone)], alone, atol=1e-4, rtol=0)
        if normalize != "training":
            torch.testing.assert_close(features(batch(3 * clip)).values[0], alone, atol=1e-4, rtol=0)
            assert (alone.mean(), alone.square().mean()) == pytest.approx((0, 1), abs=1e-4)
