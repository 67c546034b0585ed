"""`evaluate` says where a model errs and how sure its score is, and `compare` whether another is better."""

import csv
import json
from pathlib import Path
from xml.etree import ElementTree

import jiwer
import numpy as np
import pytest
import sacrebleu
from sacrebleu.significance import PairedTest

import seqwright
from seqwright.inference.bootstrap import interval_of, paired_test, resampled
from seqwright.inference.data_loading import read_labelled
from seqwright.inference.example_results import Results
from seqwright.outputs.example_metrics import Tally, ratio
from seqwright.outputs.forecast.anomalies import anomaly_scores
from seqwright.outputs.metrics import text
from tests import toys
from tests.toys import write_lines

FORMATS = Path(__file__).parents[1] / "formats" / "version-2"
OF_EVERY_OUTPUT = ("classes", "classes-joined", "text", "transcript", "values", "values-blend", "values-forecast")


def sentences(random, count):
    return [" ".join(f"w{word}" for word in random.integers(30, size=random.integers(5, 15))) for _ in range(count)]


def spoilt(random, texts, rate):
    def word(own):
        return own if random.random() > rate else random.choice(["", "w1", f"{own} w2"])

    return [" ".join(" ".join(map(word, each.split())).split()) for each in texts]


def rows_of(path, delimiter=","):
    with Path(path).open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file, delimiter=delimiter))


def test_wer_and_its_counts_are_those_of_jiwer():
    random = np.random.default_rng(0)
    references = [*sentences(random, 300), "", "w1"]
    hypotheses = [*spoilt(random, references[:-2], 0.4), "w3 w4", ""]
    theirs, ours = jiwer.process_words(references, hypotheses), text.word_errors(hypotheses, references)
    assert text.word_error_rate(hypotheses, references) == pytest.approx(100 * theirs.wer)
    for kind in ("substitutions", "deletions", "insertions"):
        assert ours[kind] == getattr(theirs, kind) > 0
    assert next(iter(ours["confusions"]["insertions"])) == "w2"
    assert all(pair.endswith(("→ w1", "→ w2")) for pair in ours["confusions"]["substitutions"])


@pytest.mark.parametrize("name", ["bleu", "chrf", "ter"])
def test_several_references_and_the_signature_are_those_of_sacrebleu(name):
    random = np.random.default_rng(1)
    first = sentences(random, 30)
    second, hypotheses = spoilt(random, first, 0.5), spoilt(random, first, 0.3)
    scorer = getattr(sacrebleu, name.upper())()
    assert text.SCORERS[name](hypotheses, first, second) == pytest.approx(
        scorer.corpus_score(hypotheses, [first, second]).score
    )
    assert text.signatures([first, second], False)[name] == str(scorer.get_signature())


def test_the_paired_test_agrees_with_those_of_sacrebleu():
    random = np.random.default_rng(2)
    references = sentences(random, 150)
    systems = [(str(rate), spoilt(random, references, rate)) for rate in (0.3, 0.31, 0.33, 0.36)]
    tally = text.sacrebleu_tallies([references])["bleu"]
    theirs = {
        kind: PairedTest(systems, {"BLEU": sacrebleu.BLEU()}, [references], kind, n_samples=1000)()[1]["BLEU"]
        for kind in ("bs", "ar")
    }
    counts = [np.array([tally.count(*pair) for pair in enumerate(texts)], float) for _, texts in systems]
    samples = resampled([(tally, own) for own in counts], np.arange(len(references)))
    assert np.ptp(interval_of(samples[0])) / 2 == pytest.approx(theirs["bs"][0].ci, rel=0.02)
    for index in range(1, len(systems)):
        difference = tally.score(counts[index].sum(0)) - tally.score(counts[0].sum(0))
        ours = paired_test(difference, samples[index] - samples[0])
        assert ours.sacrebleu_p_value == pytest.approx(theirs["bs"][index].p_value, abs=0.002)
        assert ours.p_value == pytest.approx(theirs["ar"][index].p_value, abs=0.06)


def test_equally_good_models_seldom_differ_significantly():
    random, tally = np.random.default_rng(3), Tally(None, ratio)
    words = random.integers(5, 30, 200)
    counts = [np.c_[random.binomial(words, 0.2), words].astype(float) for _ in range(600)]
    samples = resampled([(tally, own) for own in counts], np.arange(len(words)))
    scores = [ratio(own.sum(0)) for own in counts]
    tests = [paired_test(scores[at + 1] - scores[at], samples[at + 1] - samples[at]) for at in range(0, 600, 2)]
    assert 0.02 < np.mean([each.p_value < 0.05 for each in tests]) < 0.08
    assert 0.92 < np.mean([low < 0.2 < high for low, high in map(interval_of, samples)]) < 0.98


@pytest.mark.parametrize("name", OF_EVERY_OUTPUT)
def test_every_output_adds_up_by_example_and_writes_its_details_and_its_page(name, cli, here):
    folder = FORMATS / name
    model = seqwright.load(folder)
    written = seqwright.config.read_document(folder / "run.yaml", (), None).values["data"]["train"]
    data = {name: folder / path for name, path in written.items()} if isinstance(written, dict) else folder / written
    results = Results.of(model.network, model.spec, read_labelled(model.spec, data), all_tallies=True)
    assert all(map(results.adds_up, results.tallied))

    arguments = [f"{name}={path}" for name, path in data.items()] if isinstance(data, dict) else [data]
    flags = ["--details", "d.jsonl", "--report", "r.html", "--by", "length", "--json"]
    status, out, _ = cli("evaluate", folder, *arguments, *flags)
    evaluation, details = json.loads(out), list(map(json.loads, Path("d.jsonl").read_text("utf-8").splitlines()))
    assert status == 0
    assert len(details) == evaluation["examples"] == sum(own["examples"] for own in evaluation["by"]["length"].values())
    page = ElementTree.fromstring(Path("r.html").read_text("utf-8").partition("\n")[2])
    shown = [each.text.split()[1] for each in page.iterfind(".//section[@id='worst']//strong")]
    ranks = [results.sign(results.metric) * float(each.replace(",", "")) for each in shown if each != "-"]
    assert ranks and ranks == sorted(ranks)


@pytest.fixture
def labelled(toy, here):
    """Give a table of the toy's test texts, of which the last four have wrong targets."""
    sources, targets = (toy.path("test", role).read_text().splitlines() for role in ("text-in", "text-out"))
    targets[-4:] = ['=<script>alert("x")</script>'] * 4
    return write_lines(here / "in", sources), write_lines(here / "out", targets)


def test_details_and_the_page_keep_texts_as_text(trained, labelled, cli):
    data = [f"x={labelled[0]}", f"output={labelled[1]}"]
    status, out, _ = cli("evaluate", trained("text", "text"), *data, "--details", "d.tsv", "--report", "r.html")
    assert status == 0 and "confidence interval" in out and "nrefs:1|case:mixed" in out
    rows = rows_of("d.tsv", "\t")
    assert list(rows[0]) == ["id", "source", "target", "prediction", "chrf"]
    assert rows[-1]["target"].startswith("'=<script>")
    predictions = seqwright.load(trained("text", "text")).predict_file(labelled[0])
    assert [row["prediction"] for row in rows] == [each.value for each in predictions]
    assert float(rows[-1]["chrf"]) == pytest.approx(
        sacrebleu.sentence_chrf(rows[-1]["prediction"], [rows[-1]["target"][1:]]).score
    )
    assert "<script" not in Path("r.html").read_text("utf-8")
    assert cli("evaluate", trained("text", "text"), *data, "--details", "d.txt")[0] == 2


def test_a_further_reference_counts_and_must_match_in_lines(trained, toy, labelled, cli):
    data = [f"x={labelled[0]}", f"output={labelled[1]}"]
    run, right = trained("text", "text"), toy.path("test", "text-out")
    one, two = (json.loads(cli("evaluate", run, *data, *more, "--json")[1]) for more in ([], [f"output={right}"]))
    assert two["metrics"]["chrf"] > one["metrics"]["chrf"] + 10
    assert two["signatures"]["bleu"].startswith("nrefs:2|")
    status, _, err = cli("evaluate", run, *data, f"output={write_lines(Path('short'), ['a'])}")
    assert status == 1 and "unequal-counts" in err


@pytest.mark.parametrize("is_part", [False, True])
def test_by_scores_each_value_as_its_examples_alone(tracks, cli, is_part):
    overrides = ["data.split=[10, 5, 15]"] if is_part else []
    model = seqwright.train("run.yaml", overrides=overrides, quiet=True)
    header, *lines = Path("train.csv").read_text().splitlines()
    evaluation = model.evaluate(None if is_part else "train.csv", by=["label"], details=True)
    odd = [line for line in lines if line.endswith("odd") and int(line[1:].partition(",")[0]) >= 15 * is_part]
    alone = model.evaluate(write_lines(Path("odd.csv"), [header, *odd]))
    assert evaluation.by["label"]["odd"]["rmse"] == pytest.approx(alone.metrics["rmse"])
    assert [each["label"] for each in evaluation.details[-2:]] == ["even", "odd"]
    assert evaluation.interval.low < evaluation.metrics["rmse"] < evaluation.interval.high
    for column, code in (("lable", "missing-column"), ("a", "varying-target")):
        status, _, err = cli("evaluate", "runs/run", "train.csv", "--by", column)
        assert status == 1 and code in err


def test_tags_of_words_are_scored_by_entities_and_listed_word_by_word(here, cli):
    write_lines(here / "in", ["Ada Byron met us", "we met Bob", "we met"] * 6)
    write_lines(here / "out", ["B-PER I-PER O O", "O O B-PER", "O O"] * 6)
    config = {
        "data": {"train": {"x": "in", "output": "out"}},
        "inputs": {"x": {"type": "text", "embedding": 4, "layers": ["relu"]}},
        "output": {"type": "classes", "per": "step"},
        "train": {"steps": 1},
        "run_dir": "run",
    }
    seqwright.train(config, quiet=True)
    status, out, _ = cli("evaluate", "run", "x=in", "output=out", "--details", "d.csv", "--report", "r.html", "--json")
    assert status == 0 and json.loads(out)["interval"]["metric"] == "f1"
    assert [(row["word"], row["true_class"]) for row in rows_of("d.csv")[:2]] == [("Ada", "B-PER"), ("Byron", "I-PER")]


def test_a_spike_has_the_highest_anomaly_score_at_its_own_time(here, cli):
    random, days = np.random.default_rng(0), np.arange("2020-01-01", "2021-05-01", dtype="datetime64[D]")
    values = 50 + 10 * np.sin(np.arange(len(days)) * 2 * np.pi / 7) + random.normal(0, 1, len(days))
    values[-40] += 12  # at a low point of the week, so it is no outlier among the values
    rows = [f"{day},{value:.2f},{str(day)[:7]}" for day, value in zip(days, values, strict=True)]
    write_lines(here / "past.csv", ["day,y,month", *rows[:-120]])
    write_lines(here / "new.csv", ["day,y,month", *rows[-120:]])
    config = {
        "data": {"train": "past.csv", "time": "day"},
        "inputs": {"history": {"type": "series", "columns": ["y"]}},
        "output": {"type": "values", "horizon": 2, "quantiles": [0.1, 0.5, 0.9]},
        "train": {"steps": 20},
        "run_dir": "run",
    }
    seqwright.train(config, quiet=True)
    write_lines(here / "all.csv", ["day,y,month", *rows])
    for data in ("new.csv", "all.csv"):
        assert cli("evaluate", "run", data, "--details", "d.csv", "--by", "month")[0] == 0
        found = [row for row in rows_of("d.csv") if row["rows_ahead"] == "1"]
        worst = max(found, key=lambda row: abs(float(row["anomaly_y"])))
        assert worst["time"] == str(days[-40]) and float(worst["anomaly_y"]) > 5
        assert all(f"{row['time']},{float(row['true_y']):.2f},{row['month']}" in rows[-120:] for row in found)


@pytest.mark.parametrize("quantiles", [(), (0.1, 0.9), (0.9,)])
def test_anomaly_scores_count_standard_deviations(quantiles):
    random, deviations = np.random.default_rng(0), np.array([1.0, 3.0])[:, None]  # by the rows ahead
    errors = random.normal(size=(4000, 2, 1))
    bands = [np.broadcast_to(1.2816 * np.sign(level - 0.5) * deviations, errors.shape) for level in quantiles]
    predicted = np.concatenate([np.zeros_like(errors), *bands], 2)
    scores = anomaly_scores(predicted, errors * deviations, np.ones((4000, 1)), quantiles)
    np.testing.assert_allclose(scores, errors, rtol=0.06)


def test_compare_finds_the_better_model_and_no_difference_from_itself(trained, toy, cli):
    run, data = trained("text", "text"), [f"{name}={path}" for name, path in toy.files("test", "text", "text").items()]
    same = json.loads(cli("compare", run, run, *data, "--json")[1])
    assert (same["p_value"], same["significant"], same["largest_differences"]) == (1, False, [])
    worse = ["--set-b", "output.search.min_length=8"]
    found = json.loads(cli("compare", run, run, *worse, "--json")[1])
    assert found["a"] == seqwright.load(run).evaluate().metrics["chrf"]
    assert found["better"] == "a" and found["significant"] and found["low"] < found["difference"] < found["high"] < 0
    gaps = [abs(pair["a"]["chrf"] - pair["b"]["chrf"]) for pair in found["largest_differences"]]
    assert gaps and gaps == sorted(gaps, reverse=True)
    assert "By chrf, A is better" in cli("compare", run, run, *worse)[1]
    status, _, err = cli("compare", run, trained("text", "classes"))
    assert status == 1 and "no metric in common" in err


def test_compare_refuses_models_of_other_targets(tracks):
    Path("other.yaml").write_text(toys.TRACKS_CONFIG.replace("[a, b]", "[a]").replace("[y]", "[b]"))
    first, second = (seqwright.train(name, quiet=True) for name in ("run.yaml", "other.yaml"))
    with pytest.raises(seqwright.RefusedError, match="same targets"):
        first.compare(second, "train.csv")
