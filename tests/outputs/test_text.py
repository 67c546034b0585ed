"""The `text` output from config to prediction: its decoders, scores, searches and metrics."""

import json
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
import torch

import seqwright
from seqwright.data import Sequences
from seqwright.outputs import Prediction
from seqwright.outputs.metrics.text import SCORERS
from seqwright.outputs.text import Text
from seqwright.outputs.text.merging import Merge
from seqwright.outputs.text.noise import Noise
from seqwright.outputs.text.scheduled_sampling import ScheduledSampling
from seqwright.outputs.transcript import Transcript
from tests.layers.cases import random_batch
from tests.toys import write_lines

LSTM_ENCODER = [{"lstm": {"size": 16, "depth": 2, "bidirectional": True, "joins": "top"}}, {"dropout": 0.05}]


def configured(toy, run_dir, layers=None, steps=2, **output):
    config = toy.config("text", "text", run_dir, steps=steps)
    config["inputs"]["x"] |= {"layers": layers} if layers else {}
    config["output"] |= output
    return config


def faults(config):
    return [(each.code, each.file) for each in seqwright.check(config).findings if each.severity == "error"]


@pytest.mark.parametrize(
    "decoder", [{"type": "lstm", "size": 32, "dropout": 0.05}, {"depth": 1, "heads": 2, "dropout": 0}], ids=str
)
def test_a_task_that_needs_records_and_text_is_learnt(here, decoder):
    """Each output word names a symbol of the text and the one at the same place in the vectors."""
    random = np.random.default_rng(0)
    pairs = [random.integers(3, size=(random.integers(1, 4), 2)) for _ in range(300)]
    seqwright.write_records("vectors.gz", [np.eye(20, dtype=np.float32)[each[:, 0] * 7] for each in pairs])
    data = {
        "vectors": here / "vectors.gz",
        "words": write_lines(here / "words", [" ".join(f"w{word}" for _, word in each) for each in pairs]),
        "output": write_lines(here / "out", [" ".join(f"{vector}{word}" for vector, word in each) for each in pairs]),
    }
    config = {
        "data": {"train": data},
        "inputs": {
            "vectors": {"type": "series", "layers": [{"transformer": {"size": 32, "depth": 1, "dropout": 0}}]},
            "words": {"type": "text", "tokenizer": "space", "embedding": 24, "share_layers_with": "vectors"},
        },
        "output": {"type": "text", "tokenizer": "space", "decoder": decoder},
        "train": {"steps": 250, "batch_size": 32, "learning_rate": 0.01, "evaluate_every": 250},
    }
    # Either source alone leaves two words of three wrong.
    assert seqwright.train(config, quiet=True).evaluate(data).metrics["wer"] < 10


@pytest.mark.parametrize(
    ("layers", "size", "bridge"), [(LSTM_ENCODER, 32, "copy"), (LSTM_ENCODER, 20, "dense"), (["relu"], 32, "none")]
)
def test_an_lstm_decoder_starts_from_the_states_that_fit(toy, tmp_path, layers, size, bridge):
    decoder = {"type": "lstm", "size": size}
    model = seqwright.train(configured(toy, tmp_path, layers, decoder=decoder), quiet=True)
    assert model.spec.config["output"]["decoder"]["bridge"] == bridge
    refused = [("size-mismatch", "config['output']['decoder']['bridge']")]
    copying = configured(toy, tmp_path, layers, decoder=decoder | {"bridge": "copy"})
    assert faults(copying) == refused * (bridge != "copy")


def test_settings_that_cannot_work_are_refused(toy, tmp_path):
    tied = configured(toy, tmp_path, decoder={"size": 16}, embedding=8, tie_projection=True)
    assert faults(tied) == [("size-mismatch", "config['output']['tie_projection']")]
    strided = configured(toy, tmp_path, [{"max_pool": 2}], search={"replace_unknown": True})
    assert faults(strided) == [("invalid-value", "config['output']['search']['replace_unknown']")]
    cramped = configured(toy, tmp_path, search={"min_length": 9, "length_allowance": 8})
    assert faults(cramped) == [("invalid-value", "config['output']['search']['min_length']")]


@pytest.mark.parametrize("search", ["beam=3", "sampling={seed: 1}"])
def test_each_prediction_has_the_score_of_its_text(toy, trained, search):
    model = seqwright.load(trained("text", "text"), overrides=[f"output.search.{search}"])
    sources = toy.examples["test"]["text"][:6]
    found = [each for prediction in model.predict(sources, n_best=3) for each in prediction.alternatives]
    given = model.score(np.repeat(sources, 3).tolist(), [each.value for each in found])
    assert [each.score for each in found] == pytest.approx([each.score for each in given], abs=1e-4)


@pytest.mark.parametrize(("examples", "texts"), [("a b", "one"), (["a", "b", "c"], "one"), ("a b", ["one"] * 3)])
def test_a_single_text_is_not_scored_letter_by_letter(trained, examples, texts):
    with pytest.raises(TypeError, match="in brackets"):
        seqwright.load(trained("text", "text")).score(examples, texts)


def test_scores_of_a_file_give_its_perplexity(toy, trained, cli):
    run_dir = trained("text", "text")
    status, out, _ = cli("score", run_dir, "--json", "--set", "output.search.details=true")
    records = list(map(json.loads, out.splitlines()))
    assert (status, [each["value"] for each in records]) == (0, toy.path("test", "text-out").read_text().splitlines())
    per_token = sum(each["score"] for each in records) / sum(len(each["token_scores"]) for each in records)
    assert np.exp(-per_token) == pytest.approx(seqwright.load(run_dir).evaluate().metrics["perplexity"], rel=1e-4)
    assert list(map(float, cli("score", run_dir)[1].split())) == pytest.approx([r["score"] for r in records], abs=1e-5)
    assert cli("score", trained("text", "classes"))[0] == 2


def test_an_empty_line_gives_an_empty_line(trained, here, cli):
    write_lines(here / "new", ["a b", "", "c d"])
    status, out, _ = cli("predict", trained("text", "text"), "new", "--n-best", 2)
    assert (status, [bool(line) for line in out.splitlines()]) == (0, [True, True, False, False, True, True])


def test_unknown_words_are_copied_from_the_source(here):
    random = np.random.default_rng(0)
    lines = [[random.choice(list("abc")) for _ in range(3)] for _ in range(300)]
    for number, line in enumerate(lines):
        line[random.integers(3)] = f"name{number}"
    words, file = {"type": "space", "size": 3}, write_lines(here / "lines", map(" ".join, lines))
    config = {
        "data": {"train": {"x": file, "output": file}},
        "inputs": {"x": {"type": "text", "tokenizer": words, "layers": [{"transformer": {"size": 32, "depth": 1}}]}},
        "output": {"type": "text", "tokenizer": words, "decoder": {"depth": 1}},
        "train": {"steps": 80, "learning_rate": 0.01, "evaluate_every": 80},
        "allow": ["unknown-tokens"],
    }
    new = [["a", "Zoë", "Oslo"], ["Ada", "b", "Lima"], ["Rio", "Bern", "Kyiv"]]
    seqwright.train(config | {"run_dir": "run"}, quiet=True)
    plain, copied = (
        seqwright.load("run", overrides=[f"output.search={{details: true, replace_unknown: {on}, {keeps}}}"]).predict(
            map(" ".join, new)
        )
        for on, keeps in ((False, "keep_markup: false"), (True, ""))
    )
    assert all("<unk>" in each.tokens for each in plain)
    for source, before, after in zip(new, plain, copied, strict=True):
        attended = zip(before.tokens, before.attention.argmax(1), strict=True)
        assert after.value.split() == [source[step] if token == "<unk>" else token for token, step in attended]


def test_rouge_counts_what_the_lines_share():
    hypotheses, references = ["a b c d", "x"], ["a c b c", "y z"]
    scores = {name: SCORERS[name](hypotheses, references) for name in ("rouge_1", "rouge_2", "rouge_l")}
    assert scores == pytest.approx({"rouge_1": 3 / 4 / 2, "rouge_2": 1 / 3 / 2, "rouge_l": 3 / 4 / 2})


def test_an_extra_metric_can_pick_the_model(toy, tmp_path):
    config = configured(toy, tmp_path, metrics=["chrf++", "rouge_l"])
    config["train"]["select_by"] = "rouge_l"
    assert {"chrf++", "rouge_l"} < seqwright.train(config, quiet=True).evaluate().metrics.keys()


@pytest.mark.parametrize("output", [Text(), Transcript()], ids=["text", "transcript"])
def test_references_in_another_case_are_named_as_the_cause(output):
    said = ["one two three", "four five six"]

    def advice(references):
        targets = SimpleNamespace(text_list=lambda: references, references=lambda: [references])
        return output.metric_set().advice(output.score(said, targets, None))

    assert advice([text.upper() for text in said]).endswith("in any case, the WER is 0")
    assert advice(["SEVEN EIGHT NINE"] * 2) is None
    assert advice(said) is None


def test_pieces_of_a_script_without_spaces_are_joined_without_one():
    pieces = [Prediction("你好。"), Prediction("再见。"), Prediction("Bye."), Prediction("Now.")]
    assert Text().joined(pieces, [0] * 4, 1).value == "你好。再见。 Bye. Now."


@pytest.mark.parametrize("per", ["step", "sequence"])
def test_subwords_are_advised_only_where_they_can_be_used(here, per):
    lines = [f"the old word{index} and word{index + 1000}" for index in range(100)]
    labels = ["a b a a b" if per == "step" else "ab"[index % 2] for index in range(100)]
    config = {
        "data": {"train": {"x": write_lines(here / "words", lines), "output": write_lines(here / "labels", labels)}},
        "inputs": {"x": {"type": "text", "tokenizer": "space", "layers": [{"linear": 4}]}},
        "output": {"type": "classes", "per": per},
    }
    [help] = [each.help for each in seqwright.check(config).findings if each.code == "unknown-tokens"]
    assert ("tokenizer: sentencepiece" in help) == (per == "sequence")


def test_a_run_that_normalized_its_text_goes_on_doing_so_until_it_is_restarted(here):
    lines = write_lines(here / "lines", [f"{size} m\u00b2 of land" for size in range(30)])
    config = {
        "data": {"train": {"x": lines, "output": write_lines(here / "out", [f"{size} m\u00b2" for size in range(30)])}},
        "inputs": {"x": {"type": "text", "tokenizer": "space", "layers": [{"linear": 8}]}},
        "output": {"type": "text", "decoder": {"size": 8, "depth": 1, "heads": 1}, "search": {"length_allowance": 2}},
        "train": {"steps": 1},
    }
    seqwright.train(config, overrides=["output.tokenizer.normalize=true"], quiet=True)
    resumed = seqwright.train(config, overrides=["train.steps=2"], quiet=True)
    restarted = seqwright.train(config, restart=True, quiet=True)
    assert [each.spec.architecture.output.tokenizer.normalize for each in (resumed, restarted)] == [True, False]


@pytest.mark.parametrize("by", ["time", "concat", "sum"])
def test_merged_sources_are_those_of_each_example_alone(by):
    first, second = (replace(random_batch(own), state=(torch.randn(3, 2),)) for own in ([4, 1, 2], [2, 5, 2]))
    merged = Merge(by=by, states="sum").sequences([first, second])
    for row, values in enumerate(merged.values):
        own = [each.values[row, : each.lengths[row]] for each in (first, second)]
        padded = torch.nn.utils.rnn.pad_sequence(own)
        expected = {"time": torch.cat(own), "concat": padded.flatten(1), "sum": padded.sum(1)}[by]
        assert merged.lengths[row] == len(expected) and not values[len(expected) :].any()
        torch.testing.assert_close(values[: len(expected)], expected)
    torch.testing.assert_close(merged.state, (first.state[0] + second.state[0],))


def test_scheduled_sampling_reads_the_decoders_own_tokens_as_often_as_it_says():
    class Counting:
        def start(self, sources):
            return ()

        def step(self, tokens, state):
            return torch.nn.functional.one_hot(tokens + 1, 99).float().log(), None, state

    torch.manual_seed(0)
    targets = Sequences(torch.full((500, 4), 50), torch.full((500,), 4))
    sampling = ScheduledSampling(teacher_forcing=1, decay="linear", k=0.1)
    assert sampling.mixed(Counting(), 0, [], targets, step=10).values.unique(dim=0).tolist() == [[1, 2, 3, 4]]
    mixed = sampling.mixed(Counting(), 0, [], targets, step=3).values
    assert (mixed == 50).float().mean() == pytest.approx(0.7, abs=0.03)
    assert ((mixed[:, 1:] == 50) | (mixed[:, 1:] == mixed[:, :-1] + 1)).all()


def test_noise_keeps_words_whole_and_near_their_place():
    words = [f"w{number}" for number in range(2000)]
    text = " ".join(f"{word}￭ x" for word in words)
    dropped = Noise(steps=[{"drop": 0.25}], joiner="￭").applied(text, [0]).split()
    assert set(dropped[1::2]) == {"x"} and len(dropped) / 4000 == pytest.approx(0.75, abs=0.03)
    moved = Noise(steps=[{"shuffle": 3}]).applied(" ".join(words), [0]).split()
    assert max(abs(int(word[1:]) - place) for place, word in enumerate(moved)) in (2, 3) and set(moved) == set(words)
    assert Noise(steps=[{"replace": 1, "filler": "_"}], spacer="▁").applied("▁a b ▁c", [0]) == "_ _"
    assert Noise(steps=[{"drop": 1}]).applied("a b c", [0]) in ("a", "b", "c")


def test_noise_depends_on_no_batch_and_spoils_no_evaluation(trained, toy):
    run, texts = trained("text", "text"), toy.examples["test"]["text"]
    plain, noisy = seqwright.load(run), seqwright.load(run, overrides=["output.search.noise={steps: [{replace: 0.5}]}"])
    found = [each.value for each in noisy.predict(texts)]
    assert found == [noisy.predict([text])[0].value for text in texts] != [each.value for each in plain.predict(texts)]
    assert noisy.evaluate().metrics == plain.evaluate().metrics


def test_tags_are_scored_place_by_place():
    said, wanted = ["A O B X", "A"], ["A B O C", "A B"]
    assert [SCORERS[f"token_{name}"](said, wanted) for name in ("precision", "recall", "f1")] == [2 / 3, 2 / 5, 0.5]
