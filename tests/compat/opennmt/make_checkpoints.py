"""Trains the tiny models in `checkpoints/` with OpenNMT-tf 2.32 itself, and notes what it answers with them.

Run it with a Python that has OpenNMT-tf. It adds the models that are missing; then run ruff on them. Their
data is made up here.
"""

import json
import os
import random
import shutil
import tempfile
from contextlib import chdir
from functools import partial
from pathlib import Path

import numpy as np
import pyonmttok  # noqa: F401 (it crashes if it is imported after TensorFlow)
import yaml

import opennmt  # isort: skip

FOLDER = Path(__file__).with_name("checkpoints")
WORDS = ["an", "bee", "cat", "door", "eagle", "fig"]
IMPORTS = """\
# ruff: noqa: F403, F405
import tensorflow as tf
import tensorflow_addons as tfa
from opennmt import layers
from opennmt.decoders import *
from opennmt.encoders import *
from opennmt.inputters import *
from opennmt.models import *
"""
SMALL = "num_units=8, num_heads=2, ffn_inner_dim=6"
TWO = {"train_features_file": ["words.txt", "tags.txt"], "source_2_vocabulary": "tags.vocab"}
TAGS = {"train_labels_file": "tags.txt", "target_vocabulary": "tags.vocab"}
# Each model's expression, and where its `data` differs.
MODELS = {
    "transformer": (f"Transformer(num_layers=2, {SMALL})", {"source_vocabulary": "unknown.vocab"}),
    "shared-relative": (
        f"Transformer(num_layers=1, {SMALL}, share_embeddings=EmbeddingsSharingLevel.ALL, pre_norm=False, "
        "position_encoder_class=None, maximum_relative_position=2, mha_bias=False, ffn_activation=layers.gelu, "
        "attention_reduction=layers.MultiHeadAttentionReduction.AVERAGE_ALL_LAYERS)",
        {"source_sequence_controls": {"start": True, "end": True}},
    ),
    "two-sources": (
        "Transformer(ParallelInputter([ParallelInputter([WordEmbedder(6), WordEmbedder(2)], layers.ConcatReducer()), "
        f"SequenceRecordInputter(8)]), num_layers=1, {SMALL}, output_layer_bias=False, "
        "position_encoder_class=lambda: layers.PositionEmbedder(maximum_position=3))",
        {"train_features_file": [["words.txt", "tags.txt"], "vectors.records"], "source_1_2_vocabulary": "tags.vocab"},
    ),
    "lstm": (
        "SequenceToSequence(WordEmbedder(6), WordEmbedder(6), RNNEncoder(2, 3, bidirectional=True), "
        "AttentionalRNNDecoder(2, 6, bridge_class=layers.CopyBridge), share_embeddings=EmbeddingsSharingLevel.TARGET)",
        {},
    ),
    "gru-merged": (
        "SequenceToSequence(ParallelInputter([WordEmbedder(4), WordEmbedder(3)]), WordEmbedder(5), ParallelEncoder(["
        "RNNEncoder(2, 4, cell_class=tf.keras.layers.GRUCell, residual_connections=True), LSTMEncoder(2, 2, "
        "bidirectional=True, residual_connections=True)], outputs_reducer=layers.ConcatReducer(axis=1)), "
        "AttentionalRNNDecoder(2, 5, bridge_class=layers.DenseBridge, cell_class=tf.keras.layers.GRUCell, "
        "residual_connections=True, attention_mechanism_class=tfa.seq2seq.BahdanauAttention, dropout=0))",
        TWO,
    ),
    "listen-attend-spell": (
        "SequenceToSequence(SequenceRecordInputter(8), WordEmbedder(4), PyramidalRNNEncoder(2, 6), "
        "AttentionalRNNDecoder(2, 6, attention_mechanism_class=tfa.seq2seq.LuongMonotonicAttention, "
        "first_layer_attention=True))",
        {"train_features_file": "vectors.records"},
    ),
    "tagger": (
        "SequenceTagger(MixedInputter([WordEmbedder(4), CharRNNEmbedder(3, 4)]), RNNEncoder(1, 4, bidirectional=True, "
        "reducer=layers.SumReducer()), crf_decoding=True)",
        {**TAGS, "source_2_vocabulary": "letters.vocab"},
    ),
    "classifier": (
        "SequenceClassifier(CharConvEmbedder(4, 5, kernel_size=3, stride=1), LSTMEncoder(1, 4, bidirectional=True))",
        {
            **TAGS,
            "source_vocabulary": "letters.vocab",
            "train_features_file": "long.txt",
            "train_labels_file": "classes.txt",
        },
    ),
    "language-model": (
        f"LanguageModel(SelfAttentionDecoder(2, {SMALL}, ffn_activation=layers.gelu, num_sources=0, "
        "position_encoder_class=lambda: layers.PositionEmbedder(maximum_position=16)), embedding_size=8)",
        {"vocabulary": "words.vocab", "sequence_controls": {"start": True, "end": True}},
    ),
}


def write_lines(name, lines):
    Path(name).write_text("".join(f"{line}\n" for line in lines), encoding="utf-8")


def write_data():
    """The last word is in no vocabulary."""
    draw, specials = random.Random(0), ["<blank>", "<s>", "</s>"]
    texts = [draw.choices(WORDS, k=draw.randint(1, 4)) for _ in range(24)]
    write_lines("words.txt", map(" ".join, texts))
    # Upstream pads characters to the longest word of a batch. With this one that is as far as we do.
    write_lines("long.txt", map(" ".join, [*texts[:-1], [*texts[-1], "door" * 8]]))
    write_lines("reversed.txt", (" ".join(words[::-1]) for words in texts))
    write_lines("tags.txt", (" ".join("B-x" if len(word) == 3 else "O" for word in words) for words in texts))
    write_lines("classes.txt", ("B-x" if len(words[0]) == 3 else "O" for words in texts))
    write_lines("words.vocab", [*specials, *WORDS[:-1]])
    write_lines("unknown.vocab", [*specials, "<unk>", *WORDS[:-1]])
    write_lines("tags.vocab", ["O", "B-x", "I-x"])
    write_lines("letters.vocab", [*specials, *"abcdeor"])
    vectors = [np.eye(8, dtype=np.float32)[[WORDS.index(word) for word in words for _ in range(2)]] for words in texts]
    opennmt.inputters.create_sequence_records(vectors, "vectors.records")


def saveable(builder):
    """With `first_layer_attention`, upstream changes a list in a way that keeps TensorFlow from saving it."""
    model = builder()
    if getattr(getattr(model, "decoder", None), "first_layer_attention", False):
        model.decoder.cell.cells = list(model.decoder.cell.cells)
    return model


def make(name, expression, own):
    data = {"train_features_file": "words.txt", "train_labels_file": "reversed.txt"}
    data |= {"source_vocabulary": "words.vocab", "target_vocabulary": "words.vocab"} | own
    if "vocabulary" in own:
        data = {"train_features_file": "words.txt"} | own
    data |= {key.replace("train", "eval"): files for key, files in data.items() if key.startswith("train")}
    writes = not expression.startswith(("SequenceTagger", "SequenceClassifier"))
    config = {
        "model_dir": name,
        "data": data,
        "params": {"optimizer": "Adam", "learning_rate": 0.03, "maximum_decoding_length": 12},
        "train": {"batch_size": 24, "max_step": 60, "length_bucket_width": None, "keep_checkpoint_max": 1},
    }
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "model.py").write_text(f"{IMPORTS}def model():\n    return {expression}\n")
        model = partial(saveable, opennmt.load_model(folder, model_file=f"{folder}/model.py", as_builder=True))
        has_attention = "LanguageModel" not in expression and writes
        answering = {"infer": {"with_scores": has_attention, "batch_size": 24 if has_attention or not writes else 1}}
        answering["score"] = {"with_alignments": "soft" if has_attention else None}
        runner = opennmt.Runner(model, config | answering | {"model_dir": folder}, seed=1)
        runner.train()
        features, labels = data["train_features_file"], data.get("train_labels_file")
        runner.infer(features, f"{folder}/infer")
        if writes:
            runner.score(features, labels, output_file=f"{folder}/score")
        expected = {each: Path(folder, each).read_text().splitlines() for each in ("infer", "score")[: 1 + writes]}
        expected["eval"] = {key: float(value) for key, value in runner.evaluate().items()}
        Path(name).mkdir()
        for file in [*Path(folder).glob("ckpt-60.*"), Path(folder, "model_description.py")]:
            shutil.copy(file, name)
    Path(name, "config.yml").write_text(yaml.safe_dump(config | answering))
    Path(name, "expected.json").write_text(json.dumps(expected, indent=0) + os.linesep)


if __name__ == "__main__":
    with chdir(FOLDER):
        write_data()
        for name in (name for name in MODELS if not Path(name).exists()):
            make(name, *MODELS[name])
