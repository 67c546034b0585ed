"""Print the text for one example, by a greedy search: text.py FOLDER EXAMPLE..."""

import json
import sys
from pathlib import Path

import numpy as np
import onnxruntime
from inputs import feed
from texts import Tokenizer


def call(session, tensors):
    return dict(zip((each.name for each in session.get_outputs()), session.run(None, tensors), strict=True))


folder = Path(sys.argv[1])
description = json.loads((folder / "export.json").read_bytes())
about = description["output"]
encoder, decoder = (onnxruntime.InferenceSession(folder / name) for name in ("encoder.onnx", "decoder.onnx"))

state = call(encoder, feed(folder, description, sys.argv[2:]))
limit = about["length_allowance"] + int(about["length_ratio"] * state.pop("encoded_lengths")[0])
token, pieces = about["boundary"], []
while len(pieces) < limit:
    result = call(decoder, {"tokens": np.array([token], np.int64), **state})
    state = {name: result.get(f"next_{name}", part) for name, part in state.items()}
    scores = result["output"][0]
    if len(pieces) < about["min_length"]:
        scores[about["boundary"]] = -np.inf
    if (token := scores.argmax()) == about["boundary"]:
        break
    pieces.append(about["tokens"][token])
print(Tokenizer(folder, about).text(pieces))
