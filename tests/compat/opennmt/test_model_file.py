"""The catalog's models and model files become native networks."""

from pathlib import Path

import numpy as np
import pytest

import seqwright
from seqwright.data.settings import open_files
from seqwright.findings import Findings
from seqwright.model.architecture import Expanded
from seqwright.model.summary import summarize
from tests.compat.opennmt.setups import BASE, DATA, brief, converted, load, write_vocabulary

IMPORT = "import opennmt as onmt\n"


def parameters(config):
    findings = Findings()
    files = open_files(config.data.train, config.fields, config.data)[0]
    config = config.complete(files, lambda key, layers, shape: Expanded(list(layers), False), findings)
    examples = {name: field.read(files[name], findings) for name, field in config.fields.items()}
    return sum(layer.parameters for layer in summarize(config, config.fit(examples, {}, findings)))


# As OpenNMT-tf 2.32 counts its trainable variables, with one vocabulary of so many lines for both sides.
@pytest.mark.parametrize(
    ("name", "lines", "expected"),
    [
        ("TransformerTiny", 100, 154_149),
        ("TransformerBase", 100, 44_295_781),
        ("TransformerBaseSharedEmbeddings", 100, 44_192_357),
        ("TransformerBaseRelative", 100, 44_358_757),
        ("TransformerBig", 100, 176_671_845),
        ("ScalingNmtEnDe", 100, 176_460_800),
        ("NMTMediumV1", 100, 15_113_829),
        ("NMTBigV1", 100, 55_814_245),
        ("LuongAttention", 100, 67_332_525),
        ("LstmCnnCrfTagger", 100, 1_805_160),
        ("ListenAttendSpell", 100, 13_098_528),
        ("GPT2Small", 100, 85_920_869),
        ("NMTSmallV1", 20_000, 40_973_345),
    ],
)
def test_a_preset_has_upstreams_parameters(name, lines, expected):
    write_vocabulary("source.vocab", (f"w{number}" for number in range(lines - 3)))
    for file in ("train.src", "train.tgt"):
        Path(file).write_text("w1 w2\n")
    if name == "ListenAttendSpell":
        seqwright.write_records("train.src", [np.ones((8, 40))])
    files = BASE.replace("target.vocab", "source.vocab")
    files = files.replace("target_vocabulary", "vocabulary") if name == "GPT2Small" else files
    assert parameters(converted(files, model=name)) == expected


@pytest.mark.parametrize(
    ("name", "code", "words"),
    [
        ("TransfomerBig", "invalid-value", "did you mean `TransformerBig`?"),
        ("TransformerAAN", "not-supported", "`Transformer`"),
        (None, "missing-key", "--model_type"),
    ],
)
def test_a_model_that_is_not_here_is_named(name, code, words):
    _, [finding] = load(BASE, model=name)
    assert finding.code == code and words in finding.help


SMALL = (
    "def model():\n  return onmt.models.Transformer(num_layers=(2, 1), num_units=32, num_heads=4, ffn_inner_dim=128)"
)


@pytest.mark.parametrize(
    "text",
    [
        """\
'''A docstring.'''
import opennmt.models
from opennmt.inputters import WordEmbedder as Words
UNITS: int = 2**5
def words(size=UNITS):
    return Words(size)
def model():
    heads, deep = UNITS // 8, [2, 1]
    sizes = dict(num_units=UNITS, ffn_inner_dim=int(4.0 * UNITS))
    return opennmt.models.Transformer(words(), words(size=32), deep, num_heads=heads, **sizes)
if __name__ == "__main__":
    run()
""",
        """\
from opennmt import models
class Base(models.TransformerBig):
    def __init__(self, units, **more):
        super(Base, self).__init__(num_units=units, ffn_inner_dim=units * 4, **more)
class Own(Base):
    def __init__(self):
        super().__init__(32, num_heads=4, num_layers=[2, 1])
model = Own
""",
        """\
import functools, tensorflow as tf
from opennmt.models import *
SIZES = {"num_layers": (2, 1), "num_units": 32}
model = functools.partial(TransformerBase, ffn_inner_dim=SIZES["num_units"] + 96, num_heads=4, **SIZES,
                          ffn_activation=tf.nn.relu, share_embeddings=EmbeddingsSharingLevel.NONE)
""",
        """\
import opennmt as onmt
both = lambda: onmt.inputters.WordEmbedder(embedding_size=32)
sizes = dict(num_units=32, num_heads=4, ffn_inner_dim=128)
model = lambda: onmt.models.SequenceToSequence(
    both(), both(), onmt.encoders.SelfAttentionEncoder(2, **sizes), onmt.decoders.SelfAttentionDecoder(1, 32, 4, 128))
""",
        "\ufeff" + (IMPORT + SMALL).replace("\n", "\r\n"),
    ],
)
def test_the_ways_of_writing_one_model_agree(text):
    config = converted(BASE, model=text)
    assert config == converted(BASE, model=IMPORT + SMALL)
    assert (config.inputs["source"].layers[0].depth, config.output.decoder.depth) == (2, 1)


@pytest.mark.parametrize(
    ("text", "code", "line"),
    [
        ("import os\nos.mkdir('ran')\n" + SMALL, "not-supported", 3),
        ("open('ran', 'w')\n" + SMALL, "not-supported", 2),
        ("for size in (1, 2):\n  pass\n" + SMALL, "not-supported", 2),
        ("import os\nsize = os.environ['SIZE']\n" + SMALL, "not-supported", 3),
        ("size = onmt.Other()[0]\n" + SMALL, "not-supported", 2),
        ("size = 1 // 0\n" + SMALL, "not-supported", 2),
        ("size = 9 ** 9 ** 9\n" + SMALL, "not-supported", 2),
        ("def model():\n  return model()", "not-supported", 1),
        ("def model(:\n", "malformed-line", 2),
        ("def other():\n  pass", "missing-key", 1),
        ("def model(size):\n  pass", "invalid-value", 2),
        ("def model():\n  onmt.models.Transformer()", "not-supported", 2),
        ("model = lambda: onmt.models.Model(None)", "not-supported", 2),
        ("class model(onmt.models.Transformer):\n  def call(self): pass", "not-supported", 3),
        ("model = lambda: onmt.models.Transformer(\n  num_unit=8)", "unknown-key", 3),
        ("DEPTH = 0\nmodel = lambda: onmt.models.Transformer(num_layers=DEPTH)", "invalid-value", 2),
        ("model = lambda: onmt.models.Transformer(num_units=64,\n  num_heads=5)", "size-mismatch", 3),
        ("model = lambda: onmt.models.Transformer(\n  onmt.inputters.Inputter(1, 2))", "not-supported", 3),
        (
            "model = lambda: onmt.models.Transformer(\n  position_encoder_class=onmt.PositionEncoder)",
            "not-supported",
            3,
        ),
    ],
)
def test_what_cannot_be_read_is_a_finding_at_its_line(text, code, line):
    _, findings = load(BASE, model=IMPORT + text)
    assert {(each.severity, each.code, each.file, each.line) for each in findings} == {
        ("error", code, "model.py", line)
    }
    assert not Path("ran").exists()


def test_a_models_own_auto_config_lies_over_that_of_its_base():
    text = """\
class model(onmt.models.TransformerTiny):
    def auto_config(self, num_replicas=1):
        config = super().auto_config(num_replicas=num_replicas)
        config["train"]["max_step"] = 50
        return onmt.merge_config(config, {"params": {"beam_width": 2, "beam_size": 3}})
"""
    config, findings = load(DATA, model=IMPORT + text, auto=True)
    assert (config.train.steps, config.output.search.beam, config.train.warmup) == (50, 2, 8000)
    assert ("warning", "unknown-key", "model.py:6") in brief(findings)


def test_sources_are_nested_as_their_inputters_and_keys_fall_back_to_shorter_prefixes():
    text = """\
from opennmt.inputters import *
from opennmt import layers, models
def model():
    features = ParallelInputter([WordEmbedder(24), WordEmbedder(24)], reducer=layers.SumReducer())
    sources = ParallelInputter([SequenceRecordInputter(input_depth=5), features, WordEmbedder(32, dropout=0.2)])
    return models.Transformer(sources, num_units=32, share_encoders=True)
"""
    own = """\
data:
  train_features_file: [a, [b, c], d]
  eval_features_file: [e, f, g, h]
  source_2_vocabulary: second.vocab
  source_2_2_vocabulary: tags.vocab
train: {maximum_features_length: [null, 9]}
"""
    config = converted(BASE, own, model=text)
    vectors, words, tags, last = config.inputs.values()
    assert list(config.inputs) == ["source_1", "source_2_1", "source_2_2", "source_3"]
    assert [config.data.train[0][name].name + config.data.dev[0][name].name for name in config.inputs] == [
        *("ae", "bf", "cg", "dh")
    ]
    assert [each.tokenizer.path.stem for each in (words, tags, last)] == ["second", "tags", "source"]
    assert (vectors.width, vectors.scaling, tags.join, tags.join_by) == (5, "none", "source_2_1", "sum")
    assert vectors.share_layers_with == words.share_layers_with == "source_3" and list(config.train.lengths) == [
        "source_2_1"
    ]
    assert brief(load(BASE, model=text)[1])[0] == ("error", "invalid-value", "1.yml:3")


def test_v1_embedders_name_their_keys_and_its_recurrent_classes_differ():
    text = """\
import tensorflow as tf
def model():
  return onmt.models.SequenceToSequence(
    source_inputter=onmt.inputters.WordEmbedder("english", None, embedding_file_key="glove", trainable=False),
    target_inputter=onmt.inputters.WordEmbedder(vocabulary_file_key="german", embedding_size=16, dtype=tf.float32),
    encoder=onmt.encoders.BidirectionalRNNEncoder(2, 32, reducer=onmt.layers.ConcatReducer(),
                                                  cell_class=tf.contrib.rnn.LSTMCell),
    decoder=onmt.decoders.AttentionalRNNDecoder(2, 32, bridge=onmt.layers.DenseBridge()))
"""
    files = BASE.replace("source_vocabulary", "glove: g.txt\n  english").replace("target_vocabulary", "german")
    config, findings = load(files, "eval: {exporters: null}", model=IMPORT + text)
    source, decoder = config.inputs["source"], config.output.decoder
    assert (source.layers[0].size, source.layers[0].joins, source.pretrained.path.name) == (16, "top", "g.txt")
    assert (decoder.bridge, decoder.attention_activation, config.train.freeze) == ("dense", "none", ["source.text"])
    assert findings == []


def test_a_parallel_encoder_gives_each_source_its_own_or_one_for_all():
    text = """\
def model():
  words = onmt.inputters.WordEmbedder(8)
  lstm = onmt.encoders.LSTMEncoder(2, 8, bidirectional=True)
  encoder = onmt.encoders.ParallelEncoder(ENCODERS)
  return onmt.models.SequenceToSequence(
    onmt.inputters.ParallelInputter([words, words]), words, encoder, onmt.decoders.SelfAttentionDecoder(1))
"""
    files = "data: {train_features_file: [a, b], eval_features_file: [c, d]}"
    first, second = converted(BASE, files, model=IMPORT + text.replace("ENCODERS", "lstm")).inputs.values()
    assert (first.layers[0].joins, second.share_layers_with) == ("each", "source_1")
    own = text.replace("ENCODERS", "[lstm, onmt.encoders.SelfAttentionEncoder(1)]")
    assert converted(BASE, files, model=IMPORT + own).inputs["source_2"].layers[0].kind == "transformer"


def test_one_embedding_needs_one_vocabulary():
    write_vocabulary("source.vocab", "ab")
    write_vocabulary("target.vocab", "ab")
    config = converted(BASE, model="TransformerBaseSharedEmbeddings")
    assert config.output.share_embedding_with == ["source"] and config.output.tie_projection
    assert config.inputs["source"].tokenizer == config.output.tokenizer
    assert converted(BASE, model="ScalingNmtEnDe").output.share_embedding_with is None
    write_vocabulary("target.vocab", "abc")
    assert brief(load(BASE, model="TransformerBaseSharedEmbeddings")[1]) == [("error", "invalid-value", "1.yml:7")]
