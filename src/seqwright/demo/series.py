"""This demo predicts pendulums, swung hard enough that no linear rule does."""

import numpy as np

CONFIG = """\
# Predict where a pendulum will be a second from now. Paths are relative to this file.
data:
  train: train.csv
  dev: dev.csv            # picks the best model; without it, a tenth of train is set aside
  test: test.csv          # scored by `seqwright evaluate runs/series`
  group_by: swing         # rows with the same value here form one sequence

inputs:
  motion:                 # any name
    type: series
    columns: [angle, speed]
    layers:               # optional: there are defaults
      - conv: {channels: 32, kernel: 3, padding: causal}
      - relu
      - lstm: {size: 64}

output:
  type: values            # or classes, transcript, text
  columns: [angle_in_1s]
  per: step               # or sequence
  relative_to: [angle]    # learn the change, not the position

train:
  epochs: 25              # or steps, or minutes
  batch_size: 16
  learning_rate: 0.01
"""
NEW_DATA = "test.csv"

_ROWS_PER_SECOND = 10
_STEPS_PER_ROW = 10


def generate(random: np.random.Generator) -> dict[str, bytes]:
    """Return the content of each data file, by name."""
    return {
        f"{split}.csv": _swings(split, count, random) for split, count in (("train", 400), ("dev", 50), ("test", 50))
    }


def _swings(split: str, count: int, random: np.random.Generator) -> bytes:
    angle, speed = random.uniform(-2.8, 2.8, count), np.zeros(count)
    pull = 9.81 / random.uniform(0.5, 2.0, count)  # gravity over a length that the model has to infer
    lengths, interval = random.integers(30, 70, count), 1 / (_ROWS_PER_SECOND * _STEPS_PER_ROW)
    history = []
    for _ in range(lengths.max() + _ROWS_PER_SECOND):
        history.append((angle, speed))
        for _ in range(_STEPS_PER_ROW):
            speed = speed - interval * (pull * np.sin(angle) + 0.1 * speed)
            angle = angle + interval * speed
    states = np.array(history) + random.normal(0, 0.01, (len(history), 2, count))
    lines = ["swing,angle,speed,angle_in_1s"]
    for swing, length in enumerate(lengths):
        angles, speeds = states[:, :, swing].T
        lines += (
            f"{split}-{swing},{angles[row]:.3f},{speeds[row]:.3f},{angles[row + _ROWS_PER_SECOND]:.3f}"
            for row in range(length)
        )
    return "".join(f"{line}\n" for line in lines).encode()
