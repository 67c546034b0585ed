"""Print the numbers for one example: values.py MODEL.onnx EXAMPLE..."""

import sys

import numpy as np
from inputs import run

output, about = run(sys.argv[1], sys.argv[2:])
print(*about["columns"], sep=",")
for row in np.atleast_2d(output):
    print(*row, sep=",")
