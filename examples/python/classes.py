"""Print the class of one example, or of each of its steps: classes.py MODEL.onnx EXAMPLE..."""

import sys

import numpy as np
from inputs import run

output, about = run(sys.argv[1], sys.argv[2:])
for scores in np.atleast_2d(output):
    chosen = np.flatnonzero(scores > 0.5) if about["sets"] else [scores.argmax()]
    print(*(about["classes"][index] for index in chosen), sep=",")
