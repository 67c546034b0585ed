"""Print the class of one example, or of each of its steps: classes.py MODEL.onnx EXAMPLE..."""

import sys

import numpy as np
from inputs import run


def viterbi(scores, transitions):
    """The best class of each step, given the score of each `[previous][next]` pair of a CRF."""
    totals, origins = scores[0], []
    for step in scores[1:]:
        ways = totals[:, None] + transitions
        origins.append(ways.argmax(0))
        totals = ways.max(0) + step
    path = [totals.argmax()]
    for origin in reversed(origins):
        path.append(origin[path[-1]])
    return path[::-1]


output, about = run(sys.argv[1], sys.argv[2:])
if "transitions" in about:
    output = np.eye(len(about["classes"]))[viterbi(output, np.array(about["transitions"]))]
for scores in np.atleast_2d(output):
    chosen = np.flatnonzero(scores > 0.5) if about["sets"] else [scores.argmax()]
    print(*(about["classes"][index] for index in chosen), sep=",")
