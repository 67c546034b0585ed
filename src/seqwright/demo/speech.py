"""This demo transcribes sung notes: each word is a vowel with its own two formants, in a voice of any pitch."""

import io

import numpy as np
import soundfile
from numpy.typing import NDArray

CONFIG = """\
# Transcribe sung syllables. Paths are relative to this file.
data:
  train: train.lst        # a line for each recording: id, path, milliseconds, transcript
  dev: dev.lst            # picks the best model; without it, a tenth of train is set aside
  test: test.lst          # scored by `seqwright evaluate runs/speech`

inputs:
  speech:                 # any name
    type: audio           # any sample rate, mono or not
    features: {type: mfsc, filters: 40}
    layers:               # optional: there are defaults
      - conv: {channels: 64, kernel: 5, stride: 2}
      - batch_norm
      - relu
      - conv: {channels: 64, kernel: 5, stride: 2}
      - batch_norm
      - relu
      - residual:
          - conv: {channels: 64, kernel: 5}
          - batch_norm
          - relu
          - dropout: 0.1

output:
  type: transcript        # learnt with CTC
  tokenizer: space        # whole words suit a small vocabulary; or characters, sentencepiece

train:
  epochs: 12              # or steps, or minutes
  batch_size: 8
  learning_rate: 0.005
"""
NEW_DATA = "test.lst"

_RATE = 8000  # Hz
_FORMANTS = {
    "do": (450, 800),
    "re": (480, 2000),
    "mi": (280, 2400),
    "fa": (800, 1250),
    "su": (300, 950),
    "la": (700, 1750),
    "ti": (380, 2900),
}


def generate(random: np.random.Generator) -> dict[str, bytes]:
    """Return the content of each list and recording, by name."""
    files = {}
    for split, count in (("train", 300), ("dev", 40), ("test", 40)):
        listing = ""
        for index in range(count):
            words, name = random.choice(list(_FORMANTS), random.integers(2, 7)).tolist(), f"{split}-{index}"
            samples, wav = _sing(words, random), io.BytesIO()
            soundfile.write(wav, samples, _RATE, format="WAV")
            files[f"audio/{name}.wav"] = wav.getvalue()
            listing += f"{name} audio/{name}.wav {1000 * len(samples) / _RATE:.0f} {' '.join(words)}\n"
        files[f"{split}.lst"] = listing.encode()
    return files


def _sing(words: list[str], random: np.random.Generator) -> NDArray[np.float64]:
    pitch, loudness = random.uniform(100, 200), random.uniform(0.03, 0.1)
    parts = [np.zeros(_RATE // 10)]
    for word in words:
        time = np.arange(int(_RATE * random.uniform(0.15, 0.3))) / _RATE
        harmonics = np.arange(1, 18) * pitch * random.uniform(0.9, 1.1)
        formants = np.array(_FORMANTS[word]) * random.uniform(0.96, 1.04)
        gains = (1 / (1 + ((harmonics[:, None] - formants) / 100) ** 2)).sum(1)
        parts.append(loudness * np.hanning(len(time)) ** 0.5 * (np.sin(2 * np.pi * np.outer(time, harmonics)) @ gains))
        parts.append(np.zeros(int(_RATE * random.uniform(0.03, 0.12))))
    samples = np.concatenate(parts)
    return samples + random.normal(0, 0.003, len(samples))
