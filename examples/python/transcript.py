"""Print the transcript of one example, by the best path: transcript.py MODEL.onnx EXAMPLE..."""

import sys
from itertools import groupby

import numpy as np
from inputs import run
from texts import Tokenizer

scores, about = run(sys.argv[1], sys.argv[2:])
path = scores.argmax(axis=1)
if about["transitions"]:  # ASG: the best path, by Viterbi
    transitions, best, origins = np.array(about["transitions"]), scores[0], []
    for frame in scores[1:]:
        origins.append((best + transitions).argmax(axis=1))
        best = (best + transitions).max(axis=1) + frame
    path[-1] = best.argmax()
    for time in reversed(range(len(origins))):
        path[time] = origins[time][path[time + 1]]

tokens, pieces, last = about["tokens"], [], []
for label, _ in groupby(path):
    if label < len(tokens):
        last = [tokens[label]]
        pieces += last
    elif label != about["blank"]:  # the nth repeat label stands for n more of the last token
        pieces += last * int(label - len(tokens) + 1)
        last = []
print(Tokenizer(sys.argv[1], about).text(pieces))
