"""Feed a streaming export piece by piece, and print its output as it comes: stream.py MODEL.onnx EXAMPLE"""

import json
import sys

import numpy as np
import onnxruntime
from inputs import read_audio, read_series

session = onnxruntime.InferenceSession(sys.argv[1])
[(name, about)] = json.loads(session.get_modelmeta().custom_metadata_map["inputs"]).items()
is_audio = about["type"] == "audio"
steps, size = (
    (read_audio if is_audio else read_series)(sys.argv[2], about),
    about["sample_rate"] // 10 if is_audio else 1,
)

# The state is all that follows the piece, its length and `is_last`. It starts as zeros.
state = {
    each.name: np.zeros([1, *each.shape[1:]], np.int64 if "int64" in each.type else np.float32)
    for each in session.get_inputs()[3:]
}
for start in range(0, len(steps), size):
    piece, is_last = steps[start : start + size], start + size >= len(steps)
    given = {name: piece[None], f"{name}_lengths": np.array([len(piece)], np.int64), "is_last": np.array([is_last])}
    output, lengths, *following = session.run(None, given | state)
    state = dict(zip(state, following, strict=True))
    for row in np.atleast_2d(output[0])[: lengths[0]]:
        print(*row, sep=",")
