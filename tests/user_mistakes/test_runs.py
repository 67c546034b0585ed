"""What goes wrong in other tools during a run, in its scores and once the model is in use does not go wrong here."""

from pathlib import Path

import numpy as np
import pytest
import soundfile
import soxr
import torch

import seqwright
from seqwright.checks import memory
from seqwright.training.learner import Learner
from tests import toys
from tests.toys import write_lines
from tests.user_mistakes.setups import (
    WORDS,
    at,
    lines_of,
    long_series,
    numbered,
    opennmt,
    record,
    save,
    set_line,
    swap,
    translation,
    wav2letter,
    write,
)


def test_a_recipes_rate_with_an_eighth_of_its_batch_is_watched_for_divergence(cli):
    arguments = numbered(["linear: 8", "linear: 8"], "type: values; per: step; loss: mae", lengths=[2] * 80)
    for index in range(80):
        save(f"labels/{index}.csv", np.loadtxt(f"features/{index}.csv", delimiter=",").sum(1))
    settings = ("train.epochs=99", "train.steps=120", "train.optimizer=sgd", "train.decay=none", "train.warmup=0.5")
    options = [*arguments, *(f"--set={each}" for each in settings), "--set=train.evaluate_every=120", "--restart"]
    assert "diverging" not in cli("train", *options, "--set=train.batch_size=16", "--set=train.learning_rate=0.02")[2]
    said = cli("train", *options, "--set=train.batch_size=2", "--set=train.learning_rate=1")[2]
    assert "warning[diverging]" in said and "with a larger batch" in said


# The longest batch


def test_a_transcript_of_a_thousand_labels_among_short_ones_is_learnt_from():
    arguments = wav2letter()
    record("0.wav", 12)
    set_line("train.lst", 1, f"u0 0.wav 12000 {' '.join(WORDS * 63)}")
    report = seqwright.check(*arguments)
    assert report.ok and report.plan.train["output"].lengths[0] > 1000
    loss, _ = Learner(report.plan).network.loss(report.plan.train.take(np.array([0])).padded("cpu"))
    assert 0 < loss < torch.inf


def test_one_very_long_pair_under_a_small_memory_is_refused(check, monkeypatch):
    monkeypatch.setattr(memory, "free_memory", lambda _: 60 * 10**6)
    arguments = opennmt(train="max_step: 20; maximum_features_length: 4096")
    set_line("train.src", 50, "1 2 3 4 " * 1024)
    found = check(arguments)
    assert found.of("error") == [f"error out-of-memory {at('config.yml', 'batch_size')}"]
    assert "4,096 tokens, at train.src:50" in found.said and "leaves out 1 example" in found.said


def test_a_wide_lstm_over_long_sequences_in_large_batches_under_a_gigabyte_is_refused(monkeypatch):
    monkeypatch.setattr(memory, "free_memory", lambda _: 10**9)
    random = np.random.default_rng(0)
    data = {
        split: {"x": list(random.normal(size=(count, steps, 1))), "output": ["a", "b"] * (count // 2)}
        for split, count, steps in (("train", 256, 1441), ("dev", 2, 9))
    }
    inputs = {"x": {"type": "series", "layers": [{"lstm": 512}]}}
    report = seqwright.check(
        {"data": data, "inputs": inputs, "output": {"type": "classes"}, "train": {"batch_size": 256}}
    )
    [finding] = (each for each in report.findings if each.severity != "note")
    assert (finding.code, finding.file) == ("out-of-memory", "config['train']['batch_size']")
    assert "a batch of 256 examples" in finding.message and "set `batch_size: " in finding.help


def test_ten_examples_in_batches_of_four_are_all_learnt_from():
    arguments = numbered(lengths=[8] * 12, train="epochs: 2; batch_size: 4")
    overrides = ["data.split=[10, 2]"]
    plan = seqwright.check(*arguments, overrides=overrides).plan
    batches = [batch for [batch] in plan.updates(0)]
    assert sorted(np.concatenate(batches)) == list(range(10)) and min(map(len, batches)) < 4
    assert len(seqwright.train(*arguments, overrides=overrides, quiet=True).predict([np.ones((8, 3))])) == 1


# Padding


def test_the_end_token_follows_each_sentence_and_not_its_padding():
    arguments = opennmt()
    swap("config.yml", "params:", "  source_sequence_controls: {end: true}\nparams:")
    assert seqwright.cli.main(["onmt-main", "--config", *arguments, "train"]) == 0
    model, texts = seqwright.load("run"), ["1 2 3", "4 5 6 7"]
    for together, [alone] in zip(model.predict(texts), (model.predict([text]) for text in texts), strict=True):
        assert (together.value, together.score) == (alone.value, pytest.approx(alone.score, abs=1e-4))


def test_a_series_that_lost_two_rows_has_the_same_loss_alone_and_in_a_batch():
    plan = seqwright.check(*numbered(["lstm: {size: 4, bidirectional: true}"], lengths=[8, 6] * 10)).plan
    network, lengths = Learner(plan).network.eval(), plan.train["x"].lengths
    pair = np.array([lengths.argmin(), lengths.argmax()])
    short, long, both = (network.loss(plan.train.take(each).padded("cpu")) for each in (pair[:1], pair[1:], pair))
    torch.testing.assert_close(both[0], short[0] + long[0])
    assert both[1] == 6 + 8


def test_the_last_step_is_each_sequences_own():
    arguments = numbered(["tcn: {channels: 4, depth: 2}"], "type: values; pooling: last", lengths=range(10, 500, 25))
    model, random = seqwright.train(*arguments, quiet=True), np.random.default_rng(0)
    short, long = random.normal(size=(10, 3)), random.normal(size=(500, 3))
    np.testing.assert_allclose(model.predict([short, long])[0].value, model.predict([short])[0].value, atol=1e-5)


@pytest.mark.parametrize("side", [0, 1])
def test_sequences_that_the_user_has_filled_up_with_zeros_are_reported(check, side):
    arguments = numbered(output="type: classes; pooling: last", lengths=[5 + n for n in range(19)] + [50])
    for file in Path("features").iterdir():
        rows = np.loadtxt(file, delimiter=",")
        save(file, np.pad(rows, (np.roll([50 - len(rows), 0], side), (0, 0))))
    [fault] = check(arguments).faults
    assert fault.startswith("warning padded-data features/")


def test_sentences_that_the_user_has_filled_up_with_a_token_are_reported(check):
    arguments = translation()
    lines = (line.split()[: 1 + number % 4] + ["PAD"] * 8 for number, line in enumerate(lines_of("train.src")))
    write_lines(Path("train.src"), (" ".join(tokens[:8]) for tokens in lines))
    found = check(arguments)
    assert found.faults == ["warning padded-data train.src:1"] and "ends with 7 tokens of one value" in found.said


def test_rare_events_among_zeros_are_no_padding(check):
    arguments, random = numbered(output="type: classes", lengths=[30] * 20), np.random.default_rng(0)
    for file in sorted(Path("features").iterdir()):
        save(file, random.normal(size=(30, 3)) * (random.random((30, 1)) < 0.08))
    assert "padded-data" not in str(check(arguments).findings)


# Scores


def test_a_perfect_transcript_of_words_outside_the_lexicon_has_no_errors():
    arguments = wav2letter()
    write("lexicon.txt", "bad b a d |\n")
    plan = seqwright.check(*arguments).plan
    output, state, targets = plan.spec.architecture.output, plan.spec.states["output"], plan.train["output"]
    perfect = [state.vocabulary.decode(targets[index].tolist()) for index in range(len(targets))]
    scores = output.score(perfect, targets, state)
    assert "cab" in perfect[1] and not any(scores.pop("confusions").values())
    assert scores == dict.fromkeys(["wer", "cer", "normalized_wer", "substitutions", "deletions", "insertions"], 0)


def test_a_forecast_of_a_random_walk_stands_beside_repeating_the_last_value(cli):
    walk = np.random.default_rng(1).normal(size=600).cumsum().round(3)
    arguments = long_series(walk, data="split: [300, 150, 150]")
    assert cli("train", *arguments)[0] == 0
    scores = seqwright.load("runs/run").evaluate("series.csv")
    assert scores.metrics["mse"] == pytest.approx(scores.baselines["last_value"]["mse"], rel=0.1)
    assert "last_value" in cli("evaluate", "runs/run")[1]


# Using the model


def test_a_recording_at_48_khz_in_stereo_is_converted(cli, trained, toy):
    original, run = toy.examples["train"]["audio"][0], trained("audio", "transcript")
    samples = soxr.resample(soundfile.read(original)[0], toys.RATE, 48_000)
    soundfile.write("new.wav", np.c_[samples, samples], 48_000)
    status, out, said = cli("predict", run, "new.wav")
    assert (status, out) == (0, cli("predict", run, original)[1]) and out.strip()
    assert "48,000 Hz in 2 channels" in said


def test_the_model_splits_text_with_its_own_tokenizer():
    arguments = translation(tokenizer="{type: sentencepiece, size: 30}")
    write_lines(Path("train.src"), (f"{line.replace(' ', ', ', 1)}!" for line in lines_of("train.src")))
    learnt = seqwright.check(*arguments).plan.train["x"][0].tolist()
    seqwright.train(*arguments, quiet=True)
    line = lines_of("train.src")[0]
    for file in Path().glob("*.*"):
        file.unlink()
    assert seqwright.load("runs/run").spec.states["x"].vocabulary.encode([line]) == [learnt]
    with pytest.raises(seqwright.RefusedError, match="cannot change in a trained model"):
        seqwright.load("runs/run", overrides=["inputs.x.tokenizer=space"])


def test_an_exported_transformer_takes_any_length(cli):
    onnxruntime = pytest.importorskip("onnxruntime")
    arguments = numbered(["transformer: {size: 8, depth: 1}"], "type: values; per: step", lengths=[20] * 20)
    model = seqwright.train(*arguments, quiet=True)
    assert cli("export", "runs/run", "--to", "onnx", "--output", "model.onnx")[0] == 0
    rows = np.random.default_rng(0).normal(size=(1, 13, 3)).astype(np.float32)
    [exported] = onnxruntime.InferenceSession("model.onnx").run(["output"], {"x": rows, "x_lengths": np.array([13])})
    np.testing.assert_allclose(exported[0], model.predict(list(rows))[0].value, atol=1e-4)
