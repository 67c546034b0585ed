"""The models beyond translation, and the keys that shape the loss, train from upstream's files."""

import ast
import shutil
from pathlib import Path

import pytest
import torch
import torch.nn.functional as F

import seqwright
from seqwright import ops
from seqwright.compat.opennmt.run_config import ConfigFlags
from seqwright.compat.opennmt.train_config import config_loader
from seqwright.training.learner import Learner
from tests.compat.opennmt.setups import BASE, brief, converted, load, write_vocabulary
from tests.compat.opennmt.test_checkpoints import CHECKPOINTS


@pytest.fixture
def files(here):
    shutil.copytree(CHECKPOINTS, here, dirs_exist_ok=True, ignore=shutil.ignore_patterns("ckpt-*"))


@pytest.mark.parametrize(
    ("model", "metric", "least", "most"),
    [
        ("tagger", "accuracy", 0.99, 1),
        ("classifier", "accuracy", 0.95, 1),
        ("language-model", "perplexity", 1, 4.5),  # of 9 ids
        ("listen-attend-spell", "perplexity", 1, 2.5),
        ("gru-merged", "perplexity", 1, 2),
    ],
)
def test_a_model_learns_its_toy_task(files, cli, model, metric, least, most):
    Path("more.yml").write_text("train: {max_step: 100}\nparams: {dropout: 0}")
    command = ["onmt-main", "--config", f"{model}/config.yml", "more.yml"]
    assert cli(*command, "train")[0] == 0
    assert least <= ast.literal_eval(cli(*command, "eval")[1])[metric] <= most


def test_label_smoothing_gives_the_target_what_upstream_does():
    write_vocabulary("target.vocab", "ACGT")  # 8 classes, with the unknown one
    share = converted(BASE, "params: {label_smoothing: 0.1}").output.label_smoothing
    logits = torch.randn(1, 8, dtype=torch.float64)
    expected = F.cross_entropy(logits, torch.tensor([[0.9, *[0.1 / 7] * 7]], dtype=torch.float64))
    found = ops.linear_cross_entropy(logits, torch.eye(8, dtype=torch.float64), None, torch.tensor([0]), share)
    assert float(found) == pytest.approx(float(expected))


def test_the_keys_of_the_loss_and_the_noise_become_native_ones():
    more = """\
data: {example_weights: w.txt, train_alignments: a.txt}
params:
  guided_alignment_type: mse
  guided_alignment_weight: 3
  scheduled_sampling_type: linear
  scheduled_sampling_read_probability: 0.8
  scheduled_sampling_k: 0.01
  decoding_noise: [{dropout: 0.1}, {replacement: [0.2, "<blank>"]}, {permutation: 3}]
  decoding_subword_token: ▁
eval: {scorers: prf, early_stopping: {metric: fmeasure, steps: 2}}
"""
    config, findings = load(BASE, more)
    output, noise = config.output, config.output.search.noise
    assert findings == [] and [config.data.example_weights[0].name, config.data.alignments[0].name] == [
        "w.txt",
        "a.txt",
    ]
    assert (output.guided_alignment.cost, output.guided_alignment.weight) == ("squared_error", 3)
    assert (
        output.scheduled_sampling.true_share(10) == pytest.approx(0.7)
        and output.decoder.alignment_heads == "first_head"
    )
    assert [(each.drop, each.replace, each.shuffle) for each in noise.steps] == [(0.1, 0, 0), (0, 0.2, 0), (0, 0, 3)]
    assert (noise.steps[1].filler, noise.spacer, config.train.select_by) == ("<blank>", "▁", "token_f1")


@pytest.mark.parametrize(
    ("more", "expected"),
    [
        ("params: {scheduled_sampling_type: constant, scheduled_sampling_k: 0}", ("note", "no-effect")),
        ("params: {scheduled_sampling_type: exponential}", ("error", "missing-key")),
        ("params: {guided_alignment_type: ce}", ("note", "no-effect")),
        ("data: {train_alignments: a.txt}", ("note", "no-effect")),
        ("params: {decoding_noise: [{swap: 1}]}", ("error", "invalid-value")),
        ("params: {decoding_noise: [{dropout: 2}]}", ("error", "invalid-value")),
        ("params: {mask_loss_outliers: true}", ("error", "not-supported")),
        ("eval: {export_on_best: accuracy}", ("error", "invalid-value")),
    ],
)
def test_a_key_that_cannot_work_is_named_at_its_line(more, expected):
    assert brief(load(BASE, more)[1]) == [(*expected, "2.yml:1")]


@pytest.mark.parametrize(
    ("model", "patterns", "frozen"),
    [
        ("transformer", ["transformer/encoder/.*"], lambda name: name.startswith("branches")),
        (
            "transformer",
            [".*/w_embs", ".*/dense"],
            lambda name: "function" in name or name.startswith(("head.e", "head.p")),
        ),
        (
            "transformer",
            [r"transformer/decoder/layer_\d/multi_head/conv1d_1/"],
            lambda name: "sources.0.key_value" in name,
        ),
        ("lstm", ["seq2seq/encoder/bidirectional_rnn/bw"], lambda name: "stacks.1" in name),
        ("lstm", ["seq2seq/decoder/(decoder|memory)"], lambda name: name.startswith("head.decoder")),
        ("tagger", ["seqtagger/encoder"], lambda name: name.startswith("branches")),
    ],
)
def test_freeze_variables_takes_the_names_of_v1(files, model, patterns, frozen):
    Path("more.yml").write_text(
        f"params: {{freeze_variables: {patterns}}}\neval: {{exporters: []}}".replace("\\\\", "\\")
    )
    report = seqwright.check(config_loader(ConfigFlags([Path(model, "config.yml"), Path("more.yml")])))
    assert report.ok, report.findings
    weights = Learner(report.plan).network.weights()
    assert {name for name, each in weights.items() if not each.requires_grad} == set(filter(frozen, weights)) != set()


def test_a_pattern_that_freezes_nothing_is_a_warning():
    _, findings = load(BASE, "params: {freeze_variables: [encoder, '(']}\neval: {exporters: []}")
    assert [each[:2] for each in brief(findings)] == [("warning", "no-effect"), ("error", "invalid-value")]
