"""`check` counts faulty pairs, `data.clean` leaves them out and lists them, and `init` switches that on."""

import csv
from collections import Counter
from pathlib import Path

import numpy as np
import pytest

import seqwright
from benchmarks.spoiling import FURTHER_WAYS, WAYS, spoilt_pairs
from seqwright.demo import translation
from seqwright.model.cleaning import REASONS, reasons_of, survey
from tests.toys import write_lines

SPOILERS = {
    "copied": lambda source, target: source,
    "wrong-language": lambda source, target: f"Le petit chien {len(source)} regarde les oiseaux.",
    "cut-off": lambda source, target: target.split()[0],
    "garbled": lambda source, target: f"{target} Grüße".encode().decode("latin-1"),
    "markup": lambda source, target: f"<td>{target}</td>",
    "looping": lambda source, target: f"{target.split()[1]} " * 3 + target,
}


@pytest.fixture(scope="module")
def pairs():
    files = translation.generate(np.random.default_rng(0))
    return list(zip(*(files[name].decode().splitlines()[:300] for name in ("train.en", "train.de")), strict=True))


@pytest.fixture
def noisy(pairs, here):
    """Write a corpus and its config, and give the reason for each line that is to go."""
    reasons = dict(zip(range(5, 300, 5), list(SPOILERS) * 10, strict=False))
    targets = [SPOILERS[reasons[line]](*pair) if line in reasons else pair[1] for line, pair in enumerate(pairs, 1)]
    write_lines(here / "train.en", [source for source, _ in [*pairs, pairs[0]]])
    write_lines(here / "train.de", [*targets, targets[0]])
    layers = "layers: [{transformer: {size: 8, depth: 1, heads: 2}}]"
    Path("run.yaml").write_text(
        f"data: {{train: {{en: train.en, output: train.de}}}}\ninputs: {{en: {{type: text, {layers}}}}}\n"
        "output: {type: text, decoder: {depth: 1}, search: {beam: 1, length_allowance: 1}}\ntrain: {steps: 1}\n"
    )
    return reasons | {301: "repeated"}


def test_check_counts_each_kind_and_clean_lists_what_it_leaves_out(noisy):
    [finding] = [each for each in seqwright.check("run.yaml").findings if each.code == "noisy-pairs"]
    assert finding.severity == "warning" and all(REASONS[reason] in finding.message for reason in SPOILERS)

    model = seqwright.train("run.yaml", overrides=["data.clean=true"], quiet=True)
    with Path("runs/run/left_out.csv").open(encoding="utf-8") as file:
        rows = list(csv.DictReader(file))
    assert {int(row["line"]): row["reason"] for row in rows} == noisy
    assert [row["output"] for row in rows] == [Path("train.de").read_text("utf-8").split("\n")[at - 1] for at in noisy]
    assert not any("Ã" in token for token in model.spec.states["output"].vocabulary.tokens)

    plan = seqwright.check("run.yaml", overrides=["data.clean=[copied, repeated]"]).plan
    assert len(plan.train) + len(plan.dev) == 301 - 11


def test_a_test_part_is_never_cleaned(noisy):
    model = seqwright.train("run.yaml", overrides=["data.clean=true", "data.split=[250, 31, 20]"], quiet=True)
    assert model.evaluate().examples == 20


def test_init_cleans_only_a_noisy_corpus(noisy, pairs, cli):
    assert cli("init", "train.en", "train.de", "--target", "train.de")[0] == 0
    assert "clean: true" in Path("config.yaml").read_text()
    write_lines(Path("train.de"), [target for _, target in [*pairs, pairs[0]]])
    _, _, err = cli("init", "train.en", "train.de", "--target", "train.de", "--output", "sound.yaml")
    assert "clean" not in Path("sound.yaml").read_text() and "noisy" not in err


def test_clean_needs_pairs_of_texts(tracks):
    [finding] = [
        each for each in seqwright.check("run.yaml", overrides=["data.clean=true"]).findings if each.severity == "error"
    ]
    assert "pairs of texts" in finding.message


def test_what_a_whole_corpus_does_is_no_fault(pairs):
    english, german = map(list, zip(*pairs, strict=True))
    corpora = {
        "translation": (english, german),
        "correction": (
            english,
            [each if index % 2 else each.replace(" the ", " a ") for index, each in enumerate(english)],
        ),
        "summaries": (
            [f"{one} {other}" for one, other in zip(english, english[::-1], strict=True)],
            [each.split()[1] for each in german],
        ),
        "tags on both sides": ([f"<b>{each}</b>" for each in english], [f"<b>{each}</b>" for each in german]),
        "a tag for the language": (
            [f">>{'de' if index % 4 else 'fr'}<< {each}" for index, each in enumerate(english)],
            [each if index % 4 else f"Le chien regarde les {each[12:]}" for index, each in enumerate(german)],
        ),
    }
    assert {name: found.counts for name, sides in corpora.items() if (found := survey(*sides)).has_many} == {}


def test_most_spoilt_pairs_of_multi30k_are_found_and_few_sound_ones(shared):
    pairs, truth = (each[:6000] for each in spoilt_pairs(shared / "data" / "multi30k", WAYS + FURTHER_WAYS[:1]))
    codes = reasons_of(*zip(*pairs, strict=True), [len(pairs)])
    found, total = Counter(way for way, code in zip(truth, codes, strict=True) if code), Counter(truth)
    assert found.pop("") < 0.01 * total.pop("")
    assert all(found[way] > 0.75 * total[way] for way in total), found
