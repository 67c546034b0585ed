"""Read examples as an export takes them."""

import csv
import json
from pathlib import Path

import numpy as np
import onnxruntime
from texts import Tokenizer


def read_audio(path, about):
    import soundfile

    samples, rate = soundfile.read(path, dtype="float32", always_2d=True)
    assert rate == about["sample_rate"], "resample it first"
    return samples.mean(axis=1)


def read_series(path, about):
    with Path(path).open(newline="", encoding="utf-8-sig") as file:
        rows = list(csv.DictReader(file))
    numbers = [[float(row[name] or "nan") for row in rows] for name in about["columns"]]
    flags = [[row[name] == each for row in rows] for name, values in about["categories"].items() for each in values]
    return np.array(numbers + flags, np.float32).T


def read_text(text, export, about):
    tokenizer = Tokenizer(export, about)
    ids = about["before"] + tokenizer.ids(text) + about["after"]
    if "spelling" not in about:
        return np.array(ids, np.int64)
    characters, width = about["spelling"]["characters"], about["spelling"]["longest_word"]
    rows = np.zeros((len(ids), 1 + width), np.int64)
    rows[:, 0] = ids
    for row, word in zip(rows[len(about["before"]) :], tokenizer.pieces(text), strict=False):
        for place, character in enumerate(word[:width], 1):
            row[place] = characters.index(character) if character in characters else len(characters)
    return rows


def feed(export, description, examples):
    """A batch of one."""
    tensors = {}
    for (name, about), example in zip(description["inputs"].items(), examples, strict=True):
        if about["type"] == "text":
            values = read_text(example, export, about)
        else:
            values = read_audio(example, about) if about["type"] == "audio" else read_series(example, about)
        if description["window"] and description["output"]["per"] != "step":
            values = values[-description["window"] :]
        tensors |= {name: values[None], f"{name}_lengths": np.array([len(values)], np.int64)}
    return tensors


def run(file, examples):
    """The `output` for one example, and what the metadata says of it."""
    session = onnxruntime.InferenceSession(file)
    description = {key: json.loads(text) for key, text in session.get_modelmeta().custom_metadata_map.items()}
    return session.run(["output"], feed(Path(file), description, examples))[0][0], description["output"]
