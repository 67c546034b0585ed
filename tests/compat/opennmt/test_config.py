"""OpenNMT-tf's YAML becomes native settings."""

import math
import re
from itertools import cycle
from pathlib import Path

import pytest
from ruamel.yaml import YAML

from seqwright.compat.detection import native_source
from seqwright.compat.opennmt.catalog import NAMES
from seqwright.compat.opennmt.schema import EXPORT_FORMATS, SECTIONS, known_keys
from seqwright.config import Config
from seqwright.findings import extras
from tests.compat.opennmt.setups import BASE, DATA, brief, converted, load


def test_no_default_of_ours_applies():
    config, findings = load(BASE)
    train, output = config.train, config.output
    assert findings == []
    assert (train.warmup, train.decay.kind, train.clip_norm, train.weight_decay) == (0, "none", 0, 0)
    assert (train.optimizer.kind, train.epochs, train.select_by, train.average_over) == (
        "adam",
        None,
        "last",
        "examples",
    )
    assert (output.label_smoothing, output.tie_projection, config.export) == (0, False, None)
    assert (output.search.beam, output.search.length_penalty) == (1, 0)
    assert (output.search.length_allowance, output.search.length_ratio) == (250, 0)


def test_later_files_win_and_the_optimizers_arguments_are_replaced_whole():
    first = "params: {optimizer_params: {beta_1: 0.5, beta_2: 0.6}, beam_width: 3}\ntrain: {train_steps: 7}"
    config = converted(BASE, first, "params: {optimizer_params: {beta_1: 0.7}}\ntrain:\n")
    assert (tuple(config.train.optimizer.betas), config.output.search.beam, config.train.steps) == ((0.7, 0.999), 3, 7)


@pytest.mark.parametrize("by_key", [False, True])
def test_auto_config_lies_under_the_files(by_key):
    own = "train: {batch_size: 1000, maximum_labels_length: null}\n" + "auto_config: yes" * by_key
    config = converted(DATA, own, auto=not by_key)
    train = config.train
    assert (train.batch_size, train.batch_unit, train.accumulate, train.steps) == (1000, "tokens", 25, 500_000)
    assert (train.warmup, train.learning_rate) == (8000, pytest.approx(2 / math.sqrt(64 * 8000)))
    assert {name: limits.max for name, limits in train.lengths.items()} == {"source": 100}
    assert (config.output.label_smoothing, config.output.search.length_penalty, train.average_last) == (0.1, 0, 8)


def test_v1_has_its_own_names_and_defaults():
    own = """\
params: {clip_gradients: 5, gradients_accum: 3, maximum_iterations: 30, regularization: {type: l2, scale: 1e-4}}
eval: {eval_delay: 600, external_evaluators: [BLEU, ROUGE], exporters: best}
"""
    config = converted(DATA.replace("_vocabulary", "_words_vocabulary"), own, model="NMTSmall", auto=True)
    train, search = config.train, config.output.search
    assert (train.clip_norm, train.clip_each, train.accumulate, train.penalty.l2) == (5, False, 3, 5e-5)
    assert (train.evaluate_minutes, train.select_by, config.export.when) == (10, "loss", "best")
    assert (search.length_penalty, search.length_allowance) == (0.6, 30)
    assert config.output.metrics == ["rouge_1", "rouge_2", "rouge_l"]


@pytest.mark.parametrize(
    ("text", "expected", "words"),
    [
        ("train:\n  beam_width: 4", ("warning", "unknown-key", "2.yml:2"), "move it under `params`"),
        ("train:\n  model_dir: x", ("warning", "unknown-key", "2.yml:2"), "to the top level"),
        ("max_step: 4", ("warning", "unknown-key", "2.yml:1"), "move it under `train`"),
        ("train:\n  max_steps: 4", ("warning", "unknown-key", "2.yml:2"), "did you mean `max_step`?"),
        ("data:\n  source_tokenizer: x", ("warning", "unknown-key", "2.yml:2"), "`source_tokenization`"),
        ("train:\n  max_step: 4\n  max_step: 5", ("warning", "repeated-key", "2.yml:3"), "line 2"),
        ("train:\n  sample_buffer_size: 5\n  save_summary_steps: 1", ("note", "no-effect", "2.yml:2"), "summary"),
        ("params:\n  start_decay_steps: 5", ("note", "no-effect", "2.yml:2"), "without `decay_type`"),
        ("params:\n  max_margin_eta: 5", ("note", "no-effect", "2.yml:2"), "without `contrastive_learning`"),
        ("data:\n  vocabulary: both.vocab", ("note", "no-effect", "2.yml:2"), "this model"),
        ("train:\n  batch_size: 0", ("note", "inferred-setting", "2.yml:2"), "64 examples"),
        ("train:\n  max_step: null", ("note", "inferred-setting", "2.yml:2"), "500,000 steps"),
        ("data: {eval_features_file: , eval_labels_file: }", ("note", "different-behaviour", "1.yml:2"), "set aside"),
        ("infer:\n  n_best: 2", ("warning", "invalid-value", "2.yml:2"), "`params.beam_width`"),
        ("params:\n  contrastive_learning: true", ("error", "not-supported", "2.yml:2"), "remove"),
        ("params:\n  beam_width: wide", ("error", "invalid-value", "2.yml:2"), "`beam_width`"),
        ("params:\n  optimizer: Adan", ("error", "not-supported", "2.yml:2"), "`Adam`"),
        ("params:\n  optimizer_params:\n    beta_3: 1", ("error", "unknown-key", "2.yml:3"), "beta_"),
        ("params:\n  learning_rate:", ("error", "missing-key", "1.yml:9"), "--auto_config"),
        ("params:\n  freeze_layers: [encoder/x]", ("error", "not-supported", "2.yml:2"), "encoder/layers/N"),
        ("eval:\n  scorers: [blue]", ("error", "invalid-value", "2.yml:2"), "`bleu`"),
        ("eval:\n  early_stopping: {metric: bleu}", ("error", "missing-key", "2.yml:2"), "`steps`"),
        ("data:\n  target_vocabulary:", ("error", "missing-key", "1.yml:2"), "`target_vocabulary`"),
        ("data:\n  source_vocabulary: [a, b]", ("error", "invalid-value", "2.yml:2"), "one path"),
        ("data:\n  tokenization: gone.yml", ("error", "missing-file", "2.yml:2"), "gone.yml"),
        ("data:\n  tokenization:\n    mode: agressive", ("error", "invalid-value", "2.yml:3"), "`aggressive`"),
        ("data:\n  eval_features_file: [a, b]", ("error", "invalid-value", "2.yml:2"), "ParallelInputter"),
        ("output: {}\ninputs: {}", ("error", "invalid-value", "2.yml:2"), "native config"),
        ("train: 5", ("error", "invalid-value", "2.yml:1"), "section"),
        ("- train", ("error", "invalid-yaml", "2.yml:1"), "sections"),
    ],
)
def test_one_cause_gives_one_finding_at_its_line(text, expected, words):
    config, findings = load(BASE, text)
    assert brief(findings) == [expected]
    assert words in f"{findings[0].message} {findings[0].help}"
    assert (config is None) == (expected[0] == "error")


def test_an_odd_value_of_any_key_converts_or_is_a_located_finding():
    values = cycle(["[[1], {a: b}]", "{a: [1]}", "-1", "true"])
    for section in ("data", *SECTIONS):
        for key in known_keys(section):
            _, findings = load(BASE, f"{section}: {{{key}: {next(values)}}}")
            assert all(finding.line for finding in findings)


def test_an_optimizer_that_rejects_auto_configs_arguments_says_how_to_drop_them():
    _, [finding] = load(DATA, "params: {optimizer: SGD}", auto=True)
    assert (finding.file, finding.line) == ("2.yml", 1) and "optimizer_params" in finding.help and "{}" in finding.help
    assert converted(DATA, "params: {optimizer: SGD, optimizer_params: {}}", auto=True).train.optimizer.kind == "sgd"


@pytest.mark.parametrize(
    ("tokenization", "key", "expected"),
    [
        ("{type: CharacterTokenizer}", "characters", True),
        ("{type: SpaceTokenizer}", "opennmt", None),
        ("{type: SentencePieceTokenizer, params: {model: m, nbest_size: -1, alpha: 0.2}}", "sampling", 0.2),
        ("{type: OpenNMTTokenizer, params: {mode: none, sp_model_path: m}}", "sentencepiece_model", "{}/m"),
        ("""'{"mode": "none", "sp_model_path": "m"}'""", "sentencepiece_model", "{}/m"),
        ("tokenizer.yml", "opennmt", {"mode": "aggressive", "bpe_model_path": "{}/merges"}),
    ],
)
def test_a_tokenization_without_a_prefix_reaches_both_sides(here, tokenization, key, expected):
    Path("tokenizer.yml").write_text("mode: aggressive\nbpe_model_path: merges\nsp_model_path: ''\n")
    config = converted(BASE, f"data:\n  tokenization: {tokenization}")
    for field in config.fields.values():
        written = field.tokenizer.model_dump(mode="json", exclude_unset=True).get(key)
        assert str(written).replace(str(here), "{}") == str(expected)


def test_early_stopping_and_exports_choose_the_model():
    stopping = "eval: {early_stopping: {metric: bleu, min_improvement: 0.2, steps: 4}}"
    train = converted(BASE, stopping).train
    assert (train.select_by, train.patience, train.min_improvement) == ("bleu", 4, 0.2)
    config = converted(BASE, stopping, "eval: {export_on_best: chrf++, export_format: ctranslate2_int8}")
    assert (config.train.select_by, config.train.stop_by, config.output.metrics) == ("chrf++", "bleu", ["chrf++"])
    wanted = {"to": "ctranslate2", "when": "best", "quantization": "int8", "streaming": False}
    assert config.export.model_dump() == wanted
    config, findings = load(BASE, "eval: {export_on_best: loss,\n  export_format: tflite}")
    assert (config.export.to, brief(findings)) == ("onnx", [("note", "different-behaviour", "2.yml:2")])


def test_v1_ends_with_an_export_unless_onnx_is_missing_and_none_was_asked_for(monkeypatch):
    monkeypatch.setattr(extras, "find_spec", lambda name: name)
    export = converted(BASE, "eval: {eval_delay: 60}").export
    assert (export.to, export.when) == ("onnx", "end")
    monkeypatch.setattr(extras, "find_spec", lambda name: None)
    config, findings = load(BASE, "eval: {eval_delay: 60}")
    assert (config.export, brief(findings)) == (None, [("note", "missing-package", "2.yml:1")])
    assert converted(BASE, "eval: {exporters: last}").export.to == "onnx"
    assert load(BASE, "eval: {exporters: null}")[1] == []


def test_corpora_embeddings_and_frozen_layers_are_converted():
    own = """\
data:
  train_features_file: [a.src, b.src]
  train_labels_file: [a.tgt, b.tgt]
  train_files_weights: [1, 3]
  source_embedding: {path: glove.txt, with_header: False, trainable: False}
  source_sequence_controls: {end: true}
params: {freeze_layers: [encoder/layers/1, decoder/output_layer], dropout: 0.25, sampling_topk: 0}
"""
    config = converted(BASE, own)
    source = config.inputs["source"]
    assert [part["output"].name for part in config.data.train] == ["a.tgt", "b.tgt"] and config.data.weights == [1, 3]
    assert (source.pretrained.header, source.embedding, source.start_token, source.end_token) == (
        False,
        None,
        False,
        True,
    )
    assert config.train.freeze == ["source.text", "source.0.transformer.blocks.1", "output.text.projection"]
    assert source.layers[0].attention_dropout == config.output.decoder.dropout == 0.25
    assert config.output.search.sampling.top_k is None


def test_paths_start_from_the_working_directory_and_only_then_from_the_config(here, cli):
    for name in ("configs/train.src", "train.src", "configs/train.tgt", "run/source.vocab", "source.vocab"):
        (here / name).parent.mkdir(exist_ok=True)
        (here / name).touch()
    (here / "configs/a.yml").write_text(BASE)
    status, out, err = cli("convert", "configs/a.yml", "--model-type", "TransformerTiny")
    native = YAML(typ="safe").load(out.replace(f"{here}/", ""))
    assert native["data"]["train"] == {"source": "train.src", "output": "configs/train.tgt"}
    assert (native["run_dir"], native["inputs"]["source"]["tokenizer"]["path"]) == ("run", "run/source.vocab")
    assert status == 0 and "`train.tgt` is not in the working directory" in err and "configs/a.yml:4" in err


def test_every_missing_file_is_reported_at_once():
    Path("train.scr").touch()
    _, findings = load(BASE, must_exist=True)
    assert sorted(brief(findings)) == [("error", "missing-file", f"1.yml:{line}") for line in range(3, 9)]
    assert findings[0].help == "did you mean `train.scr`?"


def test_a_file_is_known_by_its_content():
    native = "data: {train: a.csv}\ninputs: {x: {type: series}}\noutput: {type: values}\neval: 1"
    for text, is_foreign in ((BASE, True), ("data: {vocabulary: v}", True), (native, False), ("a: [", False)):
        Path("settings.txt").write_text(text)
        assert callable(native_source(Path("settings.txt"))) == is_foreign


def test_yes_and_no_are_booleans_as_upstream_reads_them():
    own = "params: {optimizer_params: {amsgrad: no}, contrastive_learning: Off, replace_unknown_target: yes}"
    config = converted(BASE, own)
    assert not config.train.optimizer.amsgrad and config.output.search.replace_unknown


def test_a_file_as_windows_saves_it_reads_the_same():
    assert load("\ufeff" + BASE.replace("\n", "  \r\n") + "\r\n") == load(BASE)


NOAM = "inverse_sqrt", 8000, 2 / math.sqrt(512 * 8000)


@pytest.mark.parametrize(
    ("names", "model", "optimizer", "schedule", "batch"),
    [
        ("v2_upstream_wmt_ende", "Transformer", "adam", NOAM, (3072, "tokens", 9)),
        ("v1_upstream_wmt_ende", "Transformer", "adam", NOAM, (3072, "tokens", 9)),
        ("v2_softcatala_master", "TransformerBaseRelative", "adam", NOAM, (3072, "tokens", 9)),
        ("v2_argos_train", "Transformer", "adam", NOAM, (500, "tokens", 50)),
        ("v1_upstream_toy_ende", "NMTSmall", "adam", ("none", 0, 0.0002), (64, "examples", 1)),
        ("v1_upstream_defaults v1_upstream_toy_ende", "NMTSmall", "sgd", ("exponential", 0, 1), (64, "examples", 1)),
        (
            "v1_upstream_transformer_1gpu v1_upstream_toy_ende",
            "Transformer",
            "adam",
            ("inverse_sqrt", 4000, 2 / math.sqrt(512 * 4000)),
            (3072, "tokens", 1),
        ),
    ],
)
def test_public_configs_convert(cli, shared, names, model, optimizer, schedule, batch):
    folder = shared / "formats" / "opennmt-configs"
    Path("own.yml").write_text(f"data: {{tokenization: {folder / 'tokenizer_upstream_aggressive.yml'}}}")
    files = [folder / f"{name}.yml" for name in names.split()]
    status, out, err = cli("convert", *files, "own.yml", "--model-type", model, *["--auto-config"] * (len(files) == 1))
    assert status == 0 and "warning[" not in err
    config = Config.model_validate(YAML(typ="safe").load(out))
    train = config.train
    assert (train.optimizer.kind, train.decay.kind, train.warmup) == (optimizer, *schedule[:2])
    assert (train.learning_rate, train.batch_size, train.batch_unit, train.accumulate) == (
        pytest.approx(schedule[2]),
        *batch,
    )
    assert config.output.tokenizer.opennmt.joiner_annotate


def test_the_page_names_every_key_model_and_format():
    page = (Path(__file__).parents[3] / "docs/migrating/opennmt.md").read_text(encoding="utf-8")
    keys = [
        re.sub("^(source|target)_(?!words)", "", key) for name in ("", "data", *SECTIONS) for key in known_keys(name)
    ]
    assert [name for name in (*keys, *NAMES, *EXPORT_FORMATS) if f"`{name}`" not in page] == []
