"""From recordings of a language of tones to words: both criteria, the search, word times and long recordings."""

import csv
import functools
import io
import json
import re
import shlex
import shutil
from pathlib import Path

import numpy as np
import pysubs2
import pytest
import soundfile
import torch

import seqwright
from seqwright.decoding import estimate_ngrams
from seqwright.outputs.metrics.text import word_error_rate
from seqwright.outputs.transcript.search import Search, tune
from seqwright.training.learner import Learner
from tests.toys import RATE, write_lines

WORDS = ("ab", "baa", "cab", "ca", "bc", "acb", "cb", "b")
SET_UPS = {
    "ctc": {"language_model": "train"},
    "asg": {"criterion": {"type": "asg", "linear_steps": 10}, "lexicon": "train", "language_model": {"unit": "token"}},
}
STEPS = {"ctc": 500, "asg": 200}


def speak(words, random):
    """The samples, and each word's start and end in seconds. Each letter is a tone that swells and fades."""
    parts, spans = [np.zeros(RATE // 5)], []
    for word in words:
        start = sum(map(len, parts))
        for letter in word:
            time = np.arange(random.integers(600, 800)) / RATE
            parts.append(0.3 * np.sin(2 * np.pi * (500 + 1000 * "abc".index(letter)) * time) * np.hanning(len(time)))
        spans.append((start / RATE, sum(map(len, parts)) / RATE))
        parts.append(np.zeros(RATE // 8))
    samples = np.concatenate(parts)
    return samples + random.normal(0, 0.005, len(samples)), spans


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder, random = tmp_path_factory.mktemp("tones"), np.random.default_rng(0)
    for split, count in (("train", 200), ("dev", 12)):
        texts = [random.choice(WORDS, random.integers(1, 4)) for _ in range(count)]
        for index, words in enumerate(texts):
            soundfile.write(folder / f"{split}{index}.wav", speak(words, random)[0], RATE)
        write_lines(
            folder / f"{split}.lst", [f"u{n} {split}{n}.wav 0 {' '.join(words)}" for n, words in enumerate(texts)]
        )
    return folder


def config(folder, run_dir, output, speed=0.0, **train):
    layers = [
        {"conv": {"channels": 32, "kernel": 5, "stride": 3}},
        "batch_norm",
        "relu",
        {"conv": {"channels": 32, "kernel": 5}},
        "relu",
    ]
    return {
        "run_dir": run_dir,
        "data": {"train": folder / "train.lst", "dev": folder / "dev.lst"},
        "inputs": {
            "x": {
                "type": "audio",
                "features": {"filters": 8, "normalize": "utterance"},
                "speed_perturbation": speed,
                "layers": layers,
            }
        },
        "output": {"type": "transcript", **output},
        "train": {"steps": 200, "batch_size": 8, "learning_rate": 0.01, "evaluate_every": 100, **train},
    }


@pytest.fixture(scope="module")
def run(folder):
    @functools.cache
    def train(name):
        seqwright.train(config(folder, folder / name, SET_UPS[name], steps=STEPS[name]), quiet=True)
        return folder / name

    return train


def record(path, words, seed=1):
    samples, spans = speak(words, np.random.default_rng(seed))
    soundfile.write(path, samples, RATE)
    return spans


GREEDY = ["output.lexicon=null", "output.language_model=null"]


@pytest.mark.parametrize("name", SET_UPS)
@pytest.mark.parametrize("overrides", [[], GREEDY], ids=["beam", "greedy"])
def test_words_are_found_at_their_times(run, folder, tmp_path, name, overrides):
    model, said = seqwright.load(run(name), overrides=overrides), ["cab", "baa", "ab"]
    assert model.evaluate(folder / "dev.lst").metrics["wer"] < 10
    spans = record(tmp_path / "new.wav", said)
    [prediction] = model.predict([tmp_path / "new.wav"])
    assert prediction.value.split() == [word.word for word in prediction.words] == said
    for word, (start, end) in zip(prediction.words, spans, strict=True):
        assert (word.start, word.end) == pytest.approx((start, end), abs=0.05) and 0.3 < word.confidence <= 1


@pytest.mark.parametrize("name", ["ctc", "asg"])
def test_a_lexicon_allows_only_its_words(run, tmp_path, name):
    record(tmp_path / "new.wav", ["bcab", "ab"])
    [greedy] = seqwright.load(run(name), overrides=GREEDY).predict([tmp_path / "new.wav"])
    [searched] = seqwright.load(run(name), overrides=["output.search.threshold=500"]).predict(
        [tmp_path / "new.wav"], n_best=3
    )
    assert set(greedy.value.split()) - set(WORDS)
    assert all(set(each.value.split()) <= set(WORDS) for each in searched.alternatives)
    scores = [each.score for each in searched.alternatives]
    assert len({each.value for each in searched.alternatives}) == 3 and scores == sorted(scores, reverse=True)


def test_the_model_file_holds_its_lexicon_and_language_model(run, folder, here):
    """Two words are spelled alike, so only the language model, here in capitals, can tell them apart."""
    write_lines(Path("lexicon.txt"), [f"{word} {' '.join(word)} |" for word in WORDS] + ["abbey a b |"])
    estimate_ngrams([["CAB", "ABBEY"], ["AB", "BAA", "CA", "BC", "ACB", "CB", "B"]] * 5, 2).write_arpa(Path("lm.arpa"))
    output = {"criterion": "asg", "lexicon": "lexicon.txt", "language_model": "lm.arpa", "search": {"lm_weight": 2}}
    live = seqwright.train(config(folder, "run", output), quiet=True)
    assert (live.spec.architecture.output.search.lm_weight, live.spec.tables.keys()) == (
        2,
        {"lexicon", "language_model"},
    )
    record(Path("new.wav"), ["cab", "ab"])
    Path("lexicon.txt").unlink()
    Path("lm.arpa").unlink()
    assert seqwright.load("run").predict(["new.wav"])[0].value == "cab abbey"

    estimate_ngrams([["cab", "ab"], ["abbey", "baa", "ca"]] * 5, 2).write_arpa(Path("other.arpa"))
    assert (
        seqwright.load("run", overrides=["output.language_model=other.arpa"]).predict(["new.wav"])[0].value == "cab ab"
    )
    for override, code in (("gone.arpa", "missing-file"), ("train", "invalid-value"), ("new.wav", "not-supported")):
        with pytest.raises(seqwright.RefusedError) as refused:
            seqwright.load("run", overrides=[f"output.language_model={override}"])
        assert [finding.code for finding in refused.value.findings] == [code]


def test_a_language_model_of_ours_is_tuned_to_tell_words_that_sound_alike(folder, cli, here):
    """After `cab`, the sounds of `ab` are `abbey`. Only the rescorer, here in capitals, can know that."""
    random = np.random.default_rng(0)
    said = [[random.choice(["cab", "baa"]), random.choice(WORDS), "ab"] for _ in range(212)]
    texts = [" ".join([*words[:2], "abbey" if words[0] == "cab" else "ab"]) for words in said]
    write_lines(Path("text.txt"), [text.upper() for text in texts[12:]])
    decoder = {"type": "gru", "size": 16, "depth": 1}
    language_model = {"data": {"train": "text.txt"}, "train": {"steps": 100, "learning_rate": 0.02}, "run_dir": "lm"}
    seqwright.train(language_model | {"output": {"type": "text", "tokenizer": "space", "decoder": decoder}}, quiet=True)
    for index, words in enumerate(said[:12]):
        record(Path(f"{index}.wav"), words, index)
    write_lines(Path("dev.lst"), [f"u{index} {index}.wav 0 {text}" for index, text in enumerate(texts[:12])])
    write_lines(Path("lexicon.txt"), [f"{word} {' '.join(word)} |" for word in WORDS] + ["abbey a b |"])

    search = {"rescore_weight": 0, "tune": True}
    settings = config(folder, "run", {"criterion": "asg", "lexicon": "lexicon.txt", "rescorer": "lm", "search": search})
    settings["data"]["dev"] = "dev.lst"
    weights = seqwright.train(settings, quiet=True).spec.architecture.output.search
    scores = [each.score for each in seqwright.load("lm").score([texts[0].upper(), ""])]
    flags = ["--am=run", "--test=dev.lst", "--beamsize=50", "--lmtype=convlm", "--lm=lm", "--lmweight=1"]
    assert "WER: 0%" in cli("wav2letter", "decode", *flags)[1]

    shutil.rmtree("lm")
    model, plain = seqwright.load("run"), seqwright.load("run", overrides=["output.rescorer=null"])
    assert weights.rescore_weight > 0 and model.evaluate("dev.lst").metrics["wer"] == 0
    assert plain.evaluate("dev.lst").metrics["wer"] > 10
    assert model.spec.decoder.scorer.log_probabilities([texts[0], ""]) == pytest.approx(scores, abs=1e-4)
    both = json.loads(cli("evaluate", "run", "dev.lst", "--ensemble", "run", "--json")[1])
    assert both["metrics"]["wer"] == 0


def test_whole_words_as_tokens_take_a_language_model(toy, trained, here):
    run, test = trained("audio", "transcript"), toy.files("test", "audio", "transcript")
    estimate_ngrams(map(str.split, toy.path("train", "transcript-out").read_text().splitlines()), 2).write_arpa(
        Path("lm.arpa")
    )
    greedy = seqwright.load(run).evaluate(test).metrics["wer"]
    assert seqwright.load(run, overrides=["output.language_model=lm.arpa"]).evaluate(test).metrics["wer"] <= greedy < 10


def test_tuning_finds_the_bottom_of_a_slanted_valley():
    def errors(search):
        return 4 * (search.word_score - 2 * search.lm_weight + 3) ** 2 + (search.lm_weight - 3.25) ** 2

    best = tune(Search(), ["lm_weight", "word_score"], errors)
    assert (best.lm_weight, best.word_score) == (3.25, 3.5)
    assert tune(Search(), ["word_score"], errors) == Search(word_score=-1.0)


def test_tuned_weights_reach_the_model_file_and_beat_the_first_ones(folder, here):
    settings = config(
        folder,
        "run",
        {"criterion": "asg", "language_model": "train", "search": {"word_score": -60, "tune": True}},
        steps=60,
    )
    tuned = seqwright.train(settings, quiet=True).evaluate(folder / "dev.lst")
    assert seqwright.load("run").evaluate(folder / "dev.lst") == tuned
    first = seqwright.load("run", overrides=["output.search.word_score=-60", "output.search.lm_weight=1"])
    assert tuned.metrics["wer"] < first.evaluate(folder / "dev.lst").metrics["wer"]


def test_a_long_recording_is_transcribed_in_pieces(run, cli, here):
    said = np.random.default_rng(0).choice(WORDS, 120).tolist()
    spans = record(Path("long.wav"), said)
    assert spans[-1][1] > 35
    model = seqwright.load(run("asg"))
    [prediction] = model.predict(["long.wav"], n_best=2)
    assert word_error_rate([prediction.value], [" ".join(said)]) < 5
    assert prediction.alternatives[1].value != prediction.value and prediction.alternatives[1].score <= prediction.score
    timed = [
        [word for word, (start, end) in zip(said, spans, strict=True) if start - 0.06 < each.start < end + 0.06]
        for each in prediction.words
    ]
    assert np.mean([each.word in there for each, there in zip(prediction.words, timed, strict=True)]) > 0.95

    write_lines(Path("long.lst"), [f"long long.wav 0 {' '.join(said)}"])
    assert model.evaluate("long.lst").metrics["wer"] == word_error_rate([prediction.value], [" ".join(said)])
    rows = list(csv.DictReader(io.StringIO(cli("predict", run("asg"), "long.wav", "--words")[1])))
    assert [(row["id"], row["word"], float(row["start"])) for row in rows] == [
        ("long.wav", each.word, each.start) for each in prediction.words
    ]
    assert "words" not in json.loads(cli("predict", run("asg"), "long.wav", "--json")[1])
    assert len(json.loads(cli("predict", run("asg"), "long.wav", "--json", "--words")[1])["words"]) == len(rows)


def test_variation_is_drawn_for_each_step_and_resumes_exactly(folder, here):
    write_lines(Path("lexicon.txt"), [f"{word} {spelling}" for word in WORDS for spelling in (word, " ".join(word))])
    output = {"tokenizer": {"type": "lexicon", "lexicon": "lexicon.txt", "sampling": 0.5}}
    plan = seqwright.check(config(folder, "run", output, speed=0.1)).plan
    plain = plan.train.take(np.arange(64))
    varied = Learner(plan)._augmenter(plain, np.random.default_rng(0))
    ratios = varied["x"].lengths / plain["x"].lengths
    assert 0.9 < ratios.min() < 0.95 and 1.05 < ratios.max() < 1.12
    vocabulary = plan.spec.states["output"].vocabulary
    assert [vocabulary.decode(varied["output"][index]) for index in range(64)] == plain["output"].text_list()
    assert (varied["output"].lengths > plain["output"].lengths).any()

    def train(run_dir, steps):
        seqwright.train(config(folder, run_dir, output, 0.1, steps=steps, decay="none", warmup=0), quiet=True)
        return seqwright.load(f"{run_dir}/checkpoint.safetensors").network.weights()

    train("parts", 3)
    torch.testing.assert_close(train("parts", 6), train("whole", 6), atol=0, rtol=0)


def test_a_recording_is_not_sped_up_past_what_the_network_needs(folder, here):
    settings = config(folder, "run", {"tokenizer": "space"}, speed=0.5)
    settings["inputs"]["x"]["layers"] = [{"conv": {"channels": 4, "kernel": 45, "padding": "valid"}}]
    plan = seqwright.check(settings).plan
    varied = Learner(plan)._augmenter(plan.train, np.random.default_rng(0))
    frames = plan.spec.architecture.shapes("x")[-1].lengths(varied["x"].lengths)
    assert (frames >= varied["output"].lengths).all() and (varied["x"].lengths < plan.train["x"].lengths).any()


def test_a_folder_gives_all_its_recordings_and_names_the_rest(run, cli, here):
    Path("new").mkdir()
    for name in ("take12.wav", "take7.wav", "other.flac"):
        record(Path("new", name), ["ab"])
        write_lines(Path("new", f"{name}.txt"), ["notes"])
    _, out, err = cli("predict", run("asg"), "new", "--json")
    assert [json.loads(line)["id"] for line in out.splitlines()] == ["other", "take7", "take12"]
    assert "leaving out `other.flac.txt`" in err


def test_a_recording_may_be_its_path_its_bytes_or_its_samples(run, here):
    record(path := Path("new.wav"), ["cab", "ab"])
    forms = [path, path.read_bytes(), soundfile.read(path)[0], soundfile.read(path, dtype="int16", always_2d=True)[0]]
    faulty = [b"no sound", np.full(900, 3000), np.zeros((900, 2)), 7]
    found = seqwright.load(run("ctc")).predict(forms + faulty, keep_going=True)
    assert found[0].value == "cab ab" and all(each.words == found[0].words for each in found[:4])
    assert [each.error.code for each in found[4:]] == ["unreadable-audio", *["invalid-example"] * 3]


@pytest.mark.parametrize("name", SET_UPS)
def test_a_hot_word_is_found_although_no_table_has_it(run, cli, here, name):
    record(Path("new.wav"), ["ab", "bcab", "ca"])
    assert "bcab" not in cli("predict", run(name), "new.wav")[1]
    status, out, err = cli("predict", run(name), "new.wav", "--set", "output.search.hot_words=[BCAB, xyz]")
    assert (status, out) == (0, "ab bcab ca\n") and "cannot spell `xyz`" in err


def test_subtitles_follow_from_the_name_of_the_output(run, cli, here):
    said = np.random.default_rng(0).choice(WORDS, 60).tolist()
    spans = record(Path("talk.wav"), said)
    assert cli("predict", run("ctc"), "talk.wav", "--output", "talk.srt")[0] == 0
    cues = pysubs2.load("talk.srt")
    assert " ".join(cue.plaintext for cue in cues).split() == cli("predict", run("ctc"), "talk.wav")[1].split()
    assert len(cues) > 2 and (cues[0].start, cues[-1].end) == pytest.approx((200, 1000 * spans[-1][1]), abs=60)
    assert cli("predict", run("ctc"), "talk.wav", "--format", "vtt")[1].startswith("WEBVTT\n\n00:00:00.")
    assert cli("predict", run("ctc"), "talk.wav", "talk.wav", "--format", "vtt")[0] == 2


@pytest.mark.parametrize("name", SET_UPS)
def test_a_long_text_is_aligned_as_it_was_typed(run, cli, here, name):
    said = np.random.default_rng(0).choice(WORDS, 150).tolist()
    spans = record(Path("long.wav"), said)
    typed = [f"\u201c{said[0].title()},", f"{said[1]} \u2013", "1999", *said[3:]]
    write_lines(Path("long.txt"), [" ".join(typed[start : start + 10]) for start in range(0, 150, 10)])
    status, out, err = cli("align", run(name), "long.wav", "long.txt")
    rows = list(csv.DictReader(io.StringIO(out)))
    assert (status, [row["word"] for row in rows]) == (0, typed) and "warning" not in err
    errors = np.abs(np.array([(row["start"], row["end"]) for row in rows], float) - spans).max(1)
    assert np.mean(errors < 0.05) > 0.97


def test_alignment_says_where_text_and_audio_part_and_times_the_rest(run, cli, here):
    random = np.random.default_rng(1)
    said = random.choice(WORDS, 150).tolist()
    spans = record(Path("long.wav"), said)
    write_lines(Path("long.txt"), map(" ".join, [said[:40], ["abcba"] * 30, said[40:80], said[110:]]))
    _, out, err = cli("align", run("ctc"), "long.wav", "long.txt", "--json")
    assert err.count("warning[unaligned-text]") == 2 and "are not heard" in err and "the text lacks" in err
    assert "long.txt:2" in err
    starts = np.array([word["start"] for word in json.loads(out)["words"]])
    assert (np.diff(starts) >= 0).all()
    errors = np.r_[starts[:40], starts[70:]] - np.array(spans)[np.r_[:80, 110:150], 0]
    assert np.mean(np.abs(errors) < 0.05) > 0.95


def test_the_documented_loop_of_pseudo_labels_keeps_the_better_transcripts_and_learns_from_them(folder, cli, here):
    """The true transcripts are few, and a third of the other recordings drown in noise."""
    Path("unlabelled").mkdir()
    random, truths = np.random.default_rng(3), {}
    for index in range(90):
        samples, _ = speak(words := random.choice(WORDS, 3), random)
        soundfile.write(
            f"unlabelled/take {index}.wav", samples + random.normal(0, 0.3 * (index % 3 == 0), len(samples)), RATE
        )
        truths[f"take_{index}"] = " ".join(words)
    for split, count in (("train", 24), ("dev", 12)):
        lines = (folder / f"{split}.lst").read_text().splitlines()[:count]
        write_lines(Path(f"{split}.lst"), [line.replace(" ", f" {folder}/", 1) for line in lines])
    page = (Path(__file__).parents[2] / "docs/guides/pseudo-labelling.md").read_text(encoding="utf-8")
    settings, commands = (re.search(rf"```{kind}\n(.*?)```", page, re.DOTALL)[1] for kind in ("yaml", "sh"))
    Path("speech.yaml").write_text(settings)
    small = config(folder, "", {}, steps=200, evaluate_every=200)
    smaller = [f"inputs.speech.{key}={json.dumps(small['inputs']['x'][key])}" for key in ("features", "layers")]
    smaller += [f"train={json.dumps(small['train'])}", "output.criterion=asg", "output.search.tune=false"]
    for _, *arguments in map(shlex.split, commands.splitlines()):
        status, _, err = cli(*arguments, *(f"--set={each}" for each in smaller if arguments[0] == "train"))
        assert status == 0, err

    def labels(listed):
        rows = list(map(shlex.split, listed.splitlines()))
        return len(rows), word_error_rate([" ".join(row[3:]) for row in rows], [truths[row[0]] for row in rows])

    kept, kept_errors = labels(Path("round1.lst").read_text())
    everything, all_errors = labels(cli("predict", "runs/0", "unlabelled", "--pseudo-labels=0")[1])
    assert 20 < kept < everything and kept_errors < all_errors / 2
    assert seqwright.load("runs/1").evaluate("dev.lst").metrics["wer"] < 10
    assert "warning[left-out]" in cli("predict", "runs/0", "unlabelled/take 0.wav", "--pseudo-labels=1")[2]
