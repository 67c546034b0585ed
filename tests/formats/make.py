"""Writes the fixtures of the present format version: `python -m tests.formats.make`.

It adds those that are missing, after a new version or a new config. What a release wrote is never made again.
"""

import json
import os
import shutil
import tempfile
from contextlib import chdir
from pathlib import Path
from unittest import mock

import numpy as np
import sentencepiece
import soundfile

import seqwright
from seqwright.inputs import Input
from seqwright.inputs.audio.input import Audio
from seqwright.model.file import FORMAT_VERSION
from tests.toys import write_lines, write_tracks

TRAIN = "run_dir: .\ntrain: {steps: 40, evaluate_every: 40, learning_rate: 0.02, moving_average: 0.9}\n"
CONFIGS = {
    "values": """\
data: {train: train.csv, group_by: id}
inputs:
  track: {type: series, columns: [a, b], categorical: [label], layers: [{lstm: 4}]}
output: {type: values, columns: [y], per: step, relative_to: [a]}
""",
    "classes": """\
data: {train: train.csv, group_by: id}
inputs:
  track: {type: series, columns: [a, b], layers: [{conv: 4}, batch_norm, relu]}
output: {type: classes, column: label, per: sequence}
""",
    "transcript": """\
data: {train: train.lst}
inputs:
  speech: {type: audio, features: {filters: 6}, layers: [{conv: 6}, relu]}
output: {type: transcript, criterion: asg, language_model: {order: 2}, search: {beam: 4}}
""",
    "text": """\
data:
  train: {words: train.src, output: train.tgt}
inputs:
  words: {type: text, tokenizer: space, layers: [{transformer: {size: 8, depth: 1, heads: 2}}]}
output: {type: text, decoder: {depth: 1, heads: 2}, share_embedding_with: [words]}
""",
    "text-glossary": """\
data:
  train: {words: train.src, output: train.tgt}
  clean: [copied, garbled]
inputs:
  words: {type: text, tokenizer: space, layers: [{transformer: {size: 4, depth: 1, heads: 1}}]}
output:
  type: text
  tokenizer: space
  decoder: {size: 4, depth: 1, heads: 1}
  search: {glossary: {a: [c, b]}, prefix: a, no_repeat_ngram: 3, keep_markup: true}
""",
    # The rest are for what those lack, as a renamed attribute renames a tensor.
    "values-convolutions": """\
data: {train: train.csv, group_by: id}
inputs:
  track:
    type: series
    columns: [a, b]
    layers:
      - conv: {channels: 4, weight_norm: true}
      - conv2d: {channels: 2, in_channels: 2}
      - residual: {layers: [{linear: 4}, prelu, layer_norm], shortcut: [{linear: 4}]}
      - skips: {layers: [{linear: 4}, tanh], skips: [{start: 0, end: 2, layers: [{linear: 4}]}]}
      - tds: {kernel: 3, in_channels: 2}
      - tcn: {channels: 6, kernel: 2, depth: 1}
      - inception: {channels: 2, kernels: [3, 1], bottleneck: 2, depth: 3}
output: {type: values, columns: [y], per: step}
""",
    "values-sequences": """\
data: {train: train.csv, group_by: id}
inputs:
  track:
    type: series
    columns: [a, b]
    layers:
      - lstm: {size: 2, depth: 2, bidirectional: true, biases: 1}
      - gru: 4
      - rnn: 4
      - learned_positions: {length: 10}
      - transformer: {size: 4, depth: 1, heads: 1, sinusoids: false, relative_distance: 2, norm: post}
      - relative_transformer: {heads: 1, context: 2}
      - conformer: {heads: 1, context: 2, kernel: 3}
output: {type: values, columns: [y], per: step}
""",
    "values-peepholes": """\
data: {train: train.csv, group_by: id}
inputs:
  track: {type: series, columns: [a, b], layers: [{lstm: {size: 3, peepholes: true}}]}
output: {type: values, columns: [y], per: step}
""",
    "values-forecast": """\
data: {train: train.csv, window: 4}
inputs:
  track: {type: series, columns: [a, b], layers: [{linear: 4}]}
output: {type: values, columns: [a], horizon: 2, own_past: {size: 2}, scaling: global}
""",
    "values-blend": """\
data: {train: train.csv, group_by: id, window: 4}
inputs:
  track: {type: series, columns: [a, b], static: [label], layers: [{linear: 4}]}
output: {type: values, columns: [a], horizon: 2, quantiles: [0.1, 0.9], own_past: {size: 2, members: 2}}
""",
    "classes-joined": """\
data: {train: train.csv, group_by: id}
inputs:
  first: {type: series, columns: [a], layers: [{linear: 4}, {pool: attention}]}
  second: {type: series, columns: [b], join: first}
output: {type: classes, column: label, separator: e, per: sequence}
""",
    "classes-module": """\
data: {train: train.csv, group_by: id}
inputs:
  track: {type: series, columns: [a, b], layers: [{module: "net.py:Net"}]}
output: {type: classes, column: label, per: sequence, pooling: attention}
""",
    "transcript-lexicon": """\
data: {train: train.lst}
inputs:
  speech: {type: audio, features: {type: mfcc, filters: 6, coefficients: 4}, layers: [{conv: 6}, relu]}
output: {type: transcript, criterion: ctc, lexicon: lexicon.txt, search: {beam: 4}}
""",
    "text-recurrent": """\
data:
  train: {words: train.src, listed: train.src, output: train.tgt}
inputs:
  words:
    type: text
    embedding: 4
    tokenizer: {type: vocabulary, path: pieces.txt, sentencepiece_model: pieces.model}
    layers: [{lstm: 4}]
  listed: {type: text, embedding: 4, tokenizer: {type: vocabulary, path: vocabulary.txt}, layers: [{lstm: 4}]}
output: {type: text, embedding: 4, tokenizer: space, decoder: {type: lstm, size: 4, depth: 1}}
""",
    "classes-tagger": """\
data:
  train: {words: train.src, again: train.src, output: train.tgt}
inputs:
  words: {type: text, embedding: 2, spelling: {size: 2, embedding: 2}, layers: [{gru: {size: 6, residual: true}}]}
  again: {type: text, join: words, spelling: {by: lstm, size: 2, embedding: 2, longest_word: 2, alone: true}}
output: {type: classes, per: step, crf: true}
""",
    "text-merged": """\
data:
  train: {words: train.src, again: train.src, output: train.tgt}
inputs:
  words: {type: text, embedding: 4, tokenizer: space, layers: [{gru: 4}]}
  again:
    type: text
    tokenizer: space
    layers: [{transformer: {size: 4, depth: 1, heads: 1, learned_positions: 3, first_position: 1}}]
output: {type: text, tokenizer: space, merge: time, decoder: {type: gru, size: 4, depth: 1, attention: additive}}
""",
    "text-monotonic": """\
data:
  train: {words: train.src, output: train.tgt}
inputs:
  words: {type: text, embedding: 4, tokenizer: space, layers: [{lstm: 4}]}
output: {type: text, tokenizer: space, decoder: {type: lstm, size: 4, attention: monotonic, attention_after: first}}
""",
    "text-alone": """\
data: {train: train.src}
output: {type: text, tokenizer: space, decoder: {size: 4, depth: 1, heads: 1}, search: {length_allowance: 4}}
""",
    # Each of these starts from a tiny random base model, in the folder of that name.
    "transcript-base": """\
data: {train: train.lst}
inputs:
  speech: {type: audio, base_model: wav2vec2, layers: [{linear: 4}]}
output: {type: transcript}
""",
    "text-base": """\
data:
  train: {words: train.src, output: train.tgt}
inputs:
  words: {type: text, base_model: {name: t5, learn: lora, lora_rank: 2}}
output: {type: text, search: {length_allowance: 4}}
""",
    "values-base": """\
data: {train: train.csv, group_by: id, window: 4}
inputs:
  track: {type: series, columns: [a], base_model: {name: bolt, learn: 1}}
output: {type: values, horizon: 2, quantiles: [0.1, 0.9]}
""",
}
BASES = {"transcript-base": "wav2vec2", "text-base": "t5", "values-base": "bolt"}
FILES = {
    "net.py": """\
import torch


class Net(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.linear = torch.nn.Linear(2, 4)

    def forward(self, values, lengths):
        return self.linear(values)
""",
    "lexicon.txt": "hi h i |\nlo l o |\n",
    "pieces.txt": "<blank>\n<s>\n</s>\n▁\na\nb\nc\n",
    "vocabulary.txt": "<blank>\n<s>\n</s>\na\nb\nc\n",
}


def write_data(kind):
    """Gives the file to predict for."""
    random = np.random.default_rng(0)
    if kind == "transcript":
        for word, hertz in (("hi", 1500), ("lo", 400)):
            tone = 0.3 * np.sin(2 * np.pi * hertz * np.arange(800) / 4000)
            soundfile.write(f"{word}.wav", tone + random.normal(0, 0.02, 800), 4000)
        write_lines(
            Path("train.lst"), [f"u{index} {word}.wav 200 {word}" for index, word in enumerate(["hi", "lo"] * 5)]
        )
        return "train.lst"
    if kind == "text":
        texts = [random.choice(list("abc"), random.integers(1, 4)).tolist() for _ in range(12)]
        write_lines(Path("train.tgt"), [" ".join(words[::-1]) for words in texts])
        return write_lines(Path("train.src"), map(" ".join, texts)).name
    return write_tracks(Path("train.csv"), 10).name


def write_pieces(text):
    """Without the usual table for normalising, which takes 240 KB."""
    with Path("pieces.model").open("wb") as model:
        options = {"model_type": "char", "normalization_rule_name": "identity", "minloglevel": 2}
        sentencepiece.SentencePieceTrainer.train(input=text, model_writer=model, **options)


def predictions(model, file):
    """Words keep the times of their tokens, which are the model's. Widening them to the sound is no part of a file."""
    with mock.patch.object(Audio, "word_spans", Input.word_spans):
        return [each.to_json() for each in model.predict_file(file)]


def main():
    version = Path(__file__).with_name(f"version-{FORMAT_VERSION}")
    for kind, config in CONFIGS.items():
        if (version / kind).exists():
            continue
        with tempfile.TemporaryDirectory() as folder, chdir(folder):
            Path("run.yaml").write_text(config + TRAIN)
            for name in (name for name in FILES if name in config):
                Path(name).write_text(FILES[name], encoding="utf-8")
            if kind in BASES:
                from tests.pretrained import tiny  # it imports transformers, which takes seconds

                tiny.save(BASES[kind], Path(BASES[kind]))
            file = write_data("text" if "train.src" in config else kind.partition("-")[0])
            file = {"words": file, "again": file} if "again" in config else file
            if kind == "text-recurrent":
                write_pieces(file)
                file = {"words": file, "listed": file}
            expected = {"file": file, "predictions": predictions(seqwright.train("run.yaml", quiet=True), file)}
            Path("expected.json").write_text(json.dumps(expected) + os.linesep)
            idle = shutil.ignore_patterns("report.*", "selected.*", "*.previous.*", ".lock", "__pycache__")
            shutil.copytree(folder, version / kind, ignore=idle)


if __name__ == "__main__":
    main()
