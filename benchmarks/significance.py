"""This script counts how often the paired test calls two equally good systems different, beside sacreBLEU's tests.

Both systems are Multi30k's test references with words changed at random, at the same rate.

python benchmarks/significance.py FOLDER [--trials 500]
"""

import argparse
from pathlib import Path

import numpy as np
import sacrebleu
from sacrebleu.significance import PairedTest
from spoiling import read_lines

from seqwright.inference.bootstrap import paired_test, resampled
from seqwright.outputs.metrics.text import error_tally, sacrebleu_tallies

VERSIONS = 20  # of each line, from which each system takes one


def tested(tally, first, second):
    samples = resampled([(tally, first), (tally, second)], np.arange(len(first)))
    return paired_test(tally.score(second.sum(0)) - tally.score(first.sum(0)), samples[1] - samples[0])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--trials", type=int, default=500)
    parser.add_argument("--lines", type=int, default=300)
    arguments, random = parser.parse_args(), np.random.default_rng(0)
    references = read_lines(arguments.folder / "test_2016_flickr.de")[: arguments.lines]
    versions = np.array(
        [
            [" ".join(word if random.random() > 0.3 else "und" for word in each.split()) for each in references]
            for _ in range(VERSIONS)
        ]
    )
    lines = np.arange(len(references))
    for name, tally in (("WER", error_tally([references])), ("BLEU", sacrebleu_tallies([references])["bleu"])):
        counts = np.array([[tally.count(*pair) for pair in enumerate(own)] for own in versions], float)
        choices = random.integers(VERSIONS, size=(arguments.trials, 2, len(lines)))
        tests = [tested(tally, *counts[own, lines]) for own in choices]
        ours, theirs = np.mean([[each.p_value < 0.05, each.sacrebleu_p_value < 0.05] for each in tests], 0)
        print(f"{name}: {ours:.1%} of {len(tests)} trials are significant; {theirs:.1%} by sacrebleu_p_value")
    gaps = []
    for own, test in zip(choices[:10], tests, strict=False):
        systems = [(str(index), list(map(str, texts))) for index, texts in enumerate(versions[own, lines])]
        runs = (PairedTest(systems, {"BLEU": sacrebleu.BLEU()}, [references], kind, 1000)() for kind in ("bs", "ar"))
        bootstrap, randomized = (scores["BLEU"][1].p_value for _, scores in runs)
        gaps.append([abs(test.sacrebleu_p_value - bootstrap), abs(test.p_value - randomized)])
    print(
        "largest gap in 10 trials to --paired-bs and to --paired-ar:",
        np.max(gaps, 0).round(3),
        "mean:",
        np.mean(gaps, 0).round(3),
    )


if __name__ == "__main__":
    main()
