"""Metrics on cases small enough to work out on paper, and the baselines on public data."""

import time
from collections import Counter

import numpy as np
import pytest
from sacrebleu import BLEU, TER
from sklearn import metrics as sklearn

import seqwright
from seqwright.data import Scaler
from seqwright.outputs.metrics.classification import are_entity_tags, classification_metrics, entities, label_metrics
from seqwright.outputs.metrics.regression import Errors, haversine_km
from seqwright.outputs.metrics.text import SCORERS, character_error_rate, joined_sentences, word_error_rate
from seqwright.outputs.text_base import in_style_of
from seqwright.outputs.values import LeastSquares


def regression_metrics(predicted, actual, columns, blocks=1):
    errors = Errors(len(columns))
    for pair in zip(np.array_split(predicted, blocks), np.array_split(actual, blocks), strict=True):
        errors.add(*pair)
    return errors.metrics(columns)


def test_regression_metrics_are_per_column_and_skip_what_is_undefined():
    actual, predicted = np.array([[0.0, 5], [2, 5], [4, 5]]), np.array([[1.0, 5], [2, 6], [3, 7]])
    metrics = regression_metrics(predicted, actual, ["moves", "flat"])
    expected = {"mse": 2 / 3, "mae": 2 / 3, "rmse": (2 / 3) ** 0.5, "rse": 0.25, "correlation": 1, "r2": 0.75}
    assert metrics["columns"]["moves"] == pytest.approx(expected)
    assert np.isnan(metrics["columns"]["flat"]["r2"])
    assert (metrics["mse"], metrics["r2"]) == pytest.approx((7 / 6, 0.75))


def test_regression_metrics_agree_with_scikit_learn_in_any_blocks():
    random = np.random.default_rng(0)
    actual = random.normal([1e7, 0, 5], [1, 10, 0.1], (200, 3))
    predicted = actual + random.normal(0.3, 1, (200, 3))
    expected = {
        "mse": sklearn.mean_squared_error(actual, predicted),
        "mae": sklearn.mean_absolute_error(actual, predicted),
        "rmse": sklearn.root_mean_squared_error(actual, predicted),
        "r2": sklearn.r2_score(actual, predicted),
        "correlation": np.corrcoef(actual.T, predicted.T).diagonal(3).mean(),
    }
    metrics = regression_metrics(predicted, actual, "abc", blocks=7)
    assert {name: metrics[name] for name in expected} == pytest.approx(expected)


@pytest.mark.parametrize(
    ("mse", "rse", "rmse", "r2"),
    [(0.228702, 1.0102771, 0.478228, -0.0102771), (0.0553713, 1.451098, 0.235311, -0.451098)],
)
def test_dl4js_regression_figures_follow_from_each_other(mse, rse, rmse, r2):
    actual = np.array([[1.0], [-1]]) * (mse / rse) ** 0.5
    metrics = regression_metrics(actual + mse**0.5, actual, ["y"])
    assert [metrics[name] for name in ("rse", "rmse", "r2")] == pytest.approx([rse, rmse, r2], abs=1e-6)


def test_haversine_measures_along_the_sphere():
    assert haversine_km(np.array([[0, 179.5]]), np.array([[0, -179.5]])) == pytest.approx(6371 * np.pi / 180)
    assert haversine_km(np.array([[90, 0]]), np.array([[0, 77]])) == pytest.approx(6371 * np.pi / 2)


def pairs(actual, predicted):
    return Counter(zip(actual, predicted, strict=True))


def four(metrics):
    return [metrics[name] for name in ("accuracy", "precision", "recall", "f1")]


def test_classification_metrics_count_unseen_and_absent_classes():
    metrics = classification_metrics(pairs([0, 1, 1, 1, 3], [0, 0, 1, 1, 1]), ["a", "b", "never", "x"], None)
    assert metrics["confusion"] == {"a": {"a": 1}, "b": {"a": 1, "b": 2}, "never": {}, "x": {"b": 1}}
    assert metrics["columns"]["never"] == {"precision": None, "recall": None, "f1": None, "examples": 0}
    assert four(metrics) == pytest.approx([3 / 5, (1 / 2 + 2 / 3) / 2, (1 + 2 / 3 + 0) / 3, (2 / 3 + 2 / 3 + 0) / 3])


def test_two_classes_are_scored_as_in_dl4j():
    actual, predicted = np.repeat([[0, 0, 1, 1], [0, 1, 0, 1]], [12, 29, 4, 51], axis=1)
    assert four(classification_metrics(pairs(actual, predicted), "01", 1)) == pytest.approx(
        [0.6562, 0.6375, 0.9273, 0.7556], abs=1e-4
    )


@pytest.mark.parametrize("kind", ["binary", "several", "sets"])
def test_classification_metrics_agree_with_scikit_learn(kind):
    random = np.random.default_rng(0)
    if kind == "sets":
        actual, predicted = random.random((2, 80, 3)) < [[[0.5, 0.2, 0.3]], [[0.5, 0.2, 0]]]
        metrics = label_metrics(predicted, actual, "abc")
    else:
        classes = 2 if kind == "binary" else 5
        actual, predicted = random.integers(classes, size=80), random.integers(min(classes, 4), size=80)
        metrics = classification_metrics(pairs(actual, predicted), "abcde"[:classes], 1 if kind == "binary" else None)
    average = "binary" if kind == "binary" else "macro"
    scores = sklearn.precision_recall_fscore_support(actual, predicted, average=average, zero_division=np.nan)[:3]
    assert four(metrics) == pytest.approx([sklearn.accuracy_score(actual, predicted), *scores])


def test_error_rates_pool_their_edits():
    assert word_error_rate(["a  x c d", ""], ["a b c", "e"]) == 75
    assert character_error_rate(["ab  c"], ["ab cd"]) == 20
    assert word_error_rate(["a"], [""]) is None


@pytest.mark.parametrize(
    ("tags", "expected"),
    [
        ("B-PER I-PER O B-LOC B-LOC", {("PER", 0, 2), ("LOC", 3, 4), ("LOC", 4, 5)}),
        ("I-PER I-PER I-LOC O I-LOC", {("PER", 0, 2), ("LOC", 2, 3), ("LOC", 4, 5)}),
        ("B-A E-A I-A S-A U-B B-B L-B", {("A", 0, 2), ("A", 2, 3), ("A", 3, 4), ("B", 4, 5), ("B", 5, 7)}),
        ("PER-B PER-I O LOC-B", {("PER", 0, 2), ("LOC", 3, 4)}),
        ("b-per i-per o b-loc", {("per", 0, 2), ("loc", 3, 4)}),
        ("[CLS] B-PER I-PER O X", {("PER", 1, 3)}),
        ("B M E S", {("entity", 0, 3), ("entity", 3, 4)}),
        ("O B I B", {("entity", 1, 3), ("entity", 3, 4)}),
    ],
)
def test_entities_are_read_as_by_conlls_scorer(tags, expected):
    assert are_entity_tags(sorted(set(tags.split())))
    assert entities(tags.split()) == expected


@pytest.mark.parametrize("classes", ["A B O", "B O", "NOUN B-X O", "S-M L-XL", "O", "type_B type_I", "b_cell m_cell"])
def test_other_classes_are_not_taken_for_entity_tags(classes):
    assert not are_entity_tags(classes.split())


@pytest.mark.parametrize("letters", ["山水火木金土日月", "山水のはをカナー", "กขคงจฉชซ"], ids=["zh", "ja", "th"])
def test_a_script_without_spaces_is_scored_by_its_characters(letters):
    random = np.random.default_rng(0)
    references = ["".join(random.choice(list(letters), 20)) for _ in range(10)]
    hypotheses = [text[:-1] + "马" for text in references]
    spaced = [list(map(" ".join, texts)) for texts in (hypotheses, references)]
    assert SCORERS["bleu"](references, references) == pytest.approx(100)
    assert SCORERS["bleu"](hypotheses, references) == pytest.approx(BLEU().corpus_score(spaced[0], spaced[1:]).score)
    assert (SCORERS["wer"](hypotheses, references), SCORERS["ter"](hypotheses, references)) == (5, 5)
    assert SCORERS["rouge_1"](hypotheses, references) == pytest.approx(0.95)


def test_words_that_spaces_have_parted_stay_whole():
    assert word_error_rate(["我们 喜欢 北平 天气"], ["我们 喜欢 北京 天气"]) == 25
    assert word_error_rate(["我今天很喜欢用 java 写程序"], ["我今天很喜欢用 python 写程序"]) == pytest.approx(100 / 11)
    english = ["the city of 北京 is large"] + ["there is nothing foreign in this line"] * 5
    assert word_error_rate(["the city of 北平 is large", *english[1:]], english) == pytest.approx(100 / 41)


def test_exact_answers_of_a_few_words_have_a_full_bleu():
    assert SCORERS["bleu"](["yes", "not now"], ["yes", "not now"]) == pytest.approx(100)


def garbled(words, random):
    """With a phrase moved in every twenty words, and a tenth of them replaced."""
    words = list(words)
    for start in range(0, len(words) - 10, 20):
        words[start : start + 10] = words[start + 3 : start + 10] + words[start : start + 3]
    return " ".join("other" if random.random() < 0.1 else word for word in words)


@pytest.mark.parametrize(("length", "tolerance"), [(15, 1e-9), (70, 1.5)])
def test_ter_is_sacrebleus_for_sentences_and_near_it_for_paragraphs(length, tolerance):
    random = np.random.default_rng(0)
    references = [" ".join(f"w{word}" for word in random.integers(200, size=length)) for _ in range(3)]
    hypotheses = [garbled(text.split(), random) for text in references]
    expected = TER().corpus_score(hypotheses, [references]).score
    assert expected < word_error_rate(hypotheses, references) - 10  # the shifts matter
    assert SCORERS["ter"](hypotheses, references) == pytest.approx(expected, abs=tolerance)


def test_ter_of_long_unrelated_lines_is_quick():
    lines = [" ".join(map(str, row)) for row in np.random.default_rng(0).integers(60, size=(6, 1000))]
    started = time.process_time()
    assert 80 < SCORERS["ter"](lines[:3], lines[3:]) <= word_error_rate(lines[:3], lines[3:])
    assert time.process_time() - started < 3


def test_least_squares_recovers_a_rule_on_earlier_rows():
    inputs = [rows + 1000 for rows in np.random.default_rng(0).normal(size=(200, 9, 2))]
    targets = [(3 * rows[:, 0] - np.r_[rows[0, 1], rows[:-1, 1]])[:, None] for rows in inputs]
    np.testing.assert_allclose(
        LeastSquares.fit({"x": inputs}, targets, Scaler.fit(targets, 1), True).predict([inputs]), targets, atol=0.02
    )


def test_the_storm_baselines_are_those_computed_with_the_data(shared, here):
    data = {split: shared / "data/hurdat2" / f"{split}.csv" for split in ("train", "dev", "test")}
    output = {"type": "values", "columns": ["lat_24h", "lon_24h"], "relative_to": ["lat", "lon"]}
    config = {"data": data | {"group_by": "id"}, "inputs": {"track": {"type": "series"}}, "train": {"steps": 1}}
    model = seqwright.train(config | {"output": output | {"metrics": ["haversine_km"]}}, quiet=True)
    kilometres = {name: scores["haversine_km"] for name, scores in model.evaluate().baselines.items()}
    assert kilometres == pytest.approx({"mean": 2169.2, "last_value": 497.6, "least_squares": 202.2}, abs=0.06)


@pytest.mark.parametrize(
    ("texts", "joint"),
    [
        (["他说：“好。”", "2024年很好。"], ""),  # noqa: RUF001
        (["今日は", "晴れです"], ""),
        (["你好 世界", "今天 很 好"], " "),
        (["วันนี้อากาศดี", "ไปเที่ยวกัน"], " "),
        (["“Go.”", "He went."], " "),
    ],
)
def test_sentences_are_joined_as_their_script_does(texts, joint):
    assert joined_sentences(["", *texts]) == joint.join(texts)


def test_a_base_model_that_knows_one_case_is_scored_in_that_of_the_references():
    assert in_style_of(["GOOD DAY"], ["Good day.", "Yes", "no"]) == ["Good day"]
    assert in_style_of(["GOOD DAY"], ["good day, Ann", "yes"]) == ["good day"]
    assert in_style_of(["Good day, Ann."], ["Good day, Ann.", "Yes"]) == ["Good day, Ann."]
    assert in_style_of(["Good day, Ann."], ["GOOD DAY"]) == ["GOOD DAY ANN"]
