"""Fields that are out of line, shuffled against each other or swapped are found, and correct ones are left in peace."""

from pathlib import Path

import numpy as np
import pytest
import soundfile

from tests.checks.test_splits import PAIRS, found, pairs, places, write_pairs
from tests.toys import write_lines

pytestmark = pytest.mark.usefixtures("here")

SHARED = PAIRS | {
    "inputs": {"x": {"type": "text", "layers": [{"conv": 4}]}},
    "output": PAIRS["output"] | {"share_embedding_with": ["x"]},
}
TWO_CORPORA = "data.train={x: [train.src, more.src], output: [train.tgt, more.tgt]}"


def translations(count, seed):
    """Return texts, and their translations word for word into other letters."""
    sources, _ = pairs(count, seed)
    return sources, [text.translate(str.maketrans("w0123456789", "vabcdefghij")) for text in sources]


def summaries(count, seed):
    """Return texts, and targets that translate a few of their words, so that the lengths are unrelated."""
    sources, targets = translations(count, seed)
    sizes = np.random.default_rng(seed + 9).integers(3, 12, count)
    return sources, [" ".join((text.split()[:3] * 4)[:size]) for text, size in zip(targets, sizes, strict=True)]


def shuffled(texts):
    return np.random.default_rng(5).permutation(texts).tolist()


@pytest.mark.parametrize(("lost", "offset"), [(1, "1 line earlier"), (7, "7 lines earlier"), (60, "no longer match")])
def test_lines_lost_in_one_file_and_made_up_for_later_get_a_warning(lost, offset):
    sources, targets = pairs(700, 0)
    write_pairs("train", sources, targets[:250] + targets[250 + lost :] + targets[250 : 250 + lost])
    write_pairs("dev", *pairs(30, 1))
    [finding] = found(PAIRS)
    assert (finding.severity, finding.code, finding.file) == ("warning", "slipped-lines", "train.src")
    assert offset in finding.message and abs(finding.line - 251) <= (40 if lost == 60 else 4)


def test_a_short_stretch_out_of_line_gets_a_note():
    sources, targets = pairs(700, 0)
    write_pairs("train", sources, [*targets[:240], *targets[241:320], targets[240], *targets[320:]])
    write_pairs("dev", *pairs(30, 1))
    assert [(each.severity, each.code) for each in found(PAIRS)] == [("note", "slipped-lines")]


@pytest.mark.parametrize("kind", ["in line", "unrelated lengths", "sorted"])
def test_correct_parallel_files_get_no_finding(kind):
    make = summaries if kind == "unrelated lengths" else pairs
    sources, targets = make(3000, 0)
    if kind == "sorted":
        sources, targets = zip(*sorted(zip(sources, targets, strict=True), key=lambda p: p[0].count(" ")), strict=True)
    write_pairs("train", sources, targets)
    write_pairs("dev", *make(30, 1))
    assert found(PAIRS) == []


def test_a_corpus_of_another_kind_beside_translations_gets_no_finding():
    write_pairs("train", *translations(300, 0))
    write_pairs("more", *summaries(300, 2))
    write_pairs("dev", *translations(30, 1))
    assert [each for each in found(PAIRS, TWO_CORPORA) if each.severity != "note"] == []


@pytest.mark.parametrize("faulty", [["train"], ["more"], ["dev"], ["train", "more"]], ids=" and ".join)
def test_targets_shuffled_in_any_corpus_get_a_warning_there(faulty):
    for seed, (name, count) in enumerate({"train": 300, "more": 250, "dev": 40}.items()):
        sources, targets = translations(count, seed)
        write_pairs(name, sources, shuffled(targets) if name in faulty else targets)
    assert places(found(PAIRS, TWO_CORPORA)) == [f"warning unrelated-fields {name}.tgt:None" for name in faulty]


def test_shuffled_texts_get_a_warning_with_nothing_to_compare_them_with():
    sources, targets = translations(300, 0)
    write_pairs("train", sources, shuffled(targets))
    assert places(found(PAIRS, "data.dev=null")) == ["warning unrelated-fields train.tgt:None"]


@pytest.mark.parametrize(("kind", "is_fault"), [("paired", False), ("shuffled", True), ("single words", False)])
def test_recordings_get_a_warning_only_if_they_do_not_grow_with_their_sentences(kind, is_fault):
    random = np.random.default_rng(0)
    counts = random.integers(1, 7, 80)
    texts = [" ".join(random.choice(["no", "yes", "maybe", "certainly"], count)) for count in counts]
    texts = {"paired": texts, "shuffled": shuffled(texts), "single words": [text.split()[0] for text in texts]}[kind]
    for index, count in enumerate(counts):
        soundfile.write(f"{index}.wav", random.normal(0, 0.1, 4500 + 1000 * count), 8000)
    lines = (f"u{index} {index}.wav {(4500 + 1000 * counts[index]) / 8} {text}" for index, text in enumerate(texts))
    write_lines(Path("train.lst"), lines)
    config = {"data": {"train": "train.lst"}, "inputs": {"x": {"type": "audio", "layers": []}}}
    findings = found(config | {"output": {"type": "transcript"}})
    assert places(findings) == ["warning unrelated-fields train.lst:None"] * is_fault


@pytest.mark.parametrize(("faulty", "severity"), [("more", "warning"), ("dev", "error")])
def test_texts_swapped_in_one_corpus_or_split_are_named(faulty, severity):
    for seed, (name, count) in enumerate({"train": 300, "more": 100, "dev": 30}.items()):
        write_pairs(name, *translations(count, seed)[:: -1 if name == faulty else 1])
    assert places(found(SHARED, TWO_CORPORA)) == [f"{severity} swapped-fields {faulty}.src:None"]


@pytest.mark.parametrize("way", ["the same files", "a tag"])
def test_learning_both_directions_is_no_swap(way):
    write_pairs("train", *translations(300, 0))
    targets, sources = translations(200, 2)
    write_pairs("more", [f"<2w> {text}" for text in sources], targets)
    write_pairs("dev", *translations(30, 1)[::-1])
    both_ways = "data.train={x: [train.src, train.tgt], output: [train.tgt, train.src]}"
    findings = found(SHARED, TWO_CORPORA if way == "a tag" else both_ways)
    assert [each for each in findings if each.severity != "note"] == []


@pytest.mark.parametrize("is_swapped", [False, True])
def test_two_columns_swapped_in_one_corpus_get_a_warning(is_swapped):
    for seed, (name, count) in enumerate({"train": 200, "more": 100}.items()):
        rows = np.random.default_rng(seed).normal([20, 1000, 0], [3, 10, 1], (count, 3))
        header = "id,pressure,heat,y" if is_swapped and name == "more" else "id,heat,pressure,y"
        write_lines(Path(f"{name}.csv"), [header, *(f"{name}{n // 5},{a},{b},{y}" for n, (a, b, y) in enumerate(rows))])
    config = {
        "data": {"train": ["train.csv", "more.csv"], "group_by": "id"},
        "inputs": {"x": {"type": "series", "layers": []}},
        "output": {"type": "values", "columns": ["y"], "per": "step"},
    }
    findings = found(config)
    assert places(findings) == ["warning swapped-fields more.csv:None"] * is_swapped
    assert all("`heat` and `pressure`" in each.message for each in findings)
