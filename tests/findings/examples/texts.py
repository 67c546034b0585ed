"""These examples have faults in texts and recordings."""

import numpy as np

from tests.findings.actions import align, train, translate
from tests.findings.edits import append, audio, both, content, line, lines, swap
from tests.findings.example import Example
from tests.findings.setups import (
    arch,
    pairs,
    pairs_of_one_vocabulary,
    speech,
    spelled,
    text,
)

EXAMPLES = {
    "tokens of another case": Example(
        spelled, content("lexicon.txt", b"yes Y E S |"), ["error unknown-tokens lexicon.txt:1"]
    ),
    "letter that is no token": Example(
        spelled, line("train.lst", 3, "u2 2.wav 500 no no no noé"), ["warning unknown-tokens train.lst:3"]
    ),
    "doubled letter": Example(
        spelled,
        both(
            swap("asg", "asg\n  repeat_labels: 0"),
            append("see s e e |\n", "lexicon.txt"),
            swap("1=4", "1=5", "lm.arpa"),
            swap("-1 no", "-1 no\n-1 see", "lm.arpa"),
            line("train.lst", 3, "u2 2.wav 500 see"),
        ),
        ["warning merged-tokens train.lst:3"],
        repair=swap("labels: 0", "labels: 1"),
    ),
    "asg on words": Example(
        spelled,
        swap('{type: lexicon, tokens: tokens.txt, surround: "|"}', "space"),
        ["warning merged-tokens run.yaml:9"],
    ),
    "model of other words": Example(
        spelled, swap("yes\n-1 no", "ja\n-1 nein", "lm.arpa"), ["error unknown-words run.yaml:12"]
    ),
    "arch for raw audio": Example(
        arch, swap("3 2 -1", "250 160 -1", "net.arch"), ["error target-too-long train.lst:1"]
    ),
    "limit on everything": Example(
        speech, swap("output:", "train: {lengths: {speech: {max: 0.4}}}\noutput:"), ["error left-out run.yaml:7"]
    ),
    "extra line": Example(text, line("train.tgt", 3, "v1\nv2"), ["error unequal-counts train.tgt:121"]),
    "empty source": Example(text, line("train.src", 8, ""), ["warning input-too-short train.src:8"]),
    "empty target": Example(text, line("train.tgt", 9, " "), ["note missing-value train.tgt:9"]),
    "no targets in dev": Example(text, content("dev.tgt", b"\n" * 110), ["error missing-value dev.tgt:1"]),
    "other case in dev": Example(text, swap("w", "W", "dev.src"), ["error unknown-tokens dev.src:1"]),
    "undecodable audio": Example(
        speech, content("3.wav", b"RIFFjunk"), ["error unreadable-audio train.lst:4"], varying=r"(?<=decoded: ).*"
    ),
    "not finite audio": Example(speech, audio("4.wav", np.full(900, np.nan)), ["error unreadable-audio train.lst:5"]),
    "stereo": Example(
        speech,
        audio("2.wav", np.random.default_rng(0).normal(0, 0.1, (24000, 2)), 48000),
        ["note converted-audio train.lst:3"],
    ),
    "no duration": Example(speech, line("train.lst", 2, "u1 1.wav yes"), ["error malformed-line train.lst:2"]),
    "tiny clip": Example(speech, audio("0.wav", np.zeros(80)), ["warning input-too-short train.lst:1"]),
    "one long transcript": Example(
        speech, line("train.lst", 1, "u 0.wav 1 " + "no " * 30), ["warning target-too-long train.lst:1"]
    ),
    "stride too great": Example(speech, swap("stride: 2", "stride: 40"), ["error target-too-long train.lst:2"]),
    "line lost and one gained": Example(
        pairs,
        lines("train.tgt", lambda texts: [*texts[:80], *texts[81:], "v1"]),
        ["warning slipped-lines train.src:81"],
    ),
    "targets sorted alone": Example(pairs, lines("train.tgt", sorted), ["warning unrelated-fields train.tgt"]),
    "dev files swapped": Example(
        pairs_of_one_vocabulary,
        swap("source: dev.src, output: dev.tgt", "source: dev.tgt, output: dev.src"),
        ["error swapped-fields dev.tgt"],
    ),
    "subwords of another tool": Example(
        pairs_of_one_vocabulary,
        both(*(swap(" v", "@@ v", file) for file in ("train.tgt", "dev.tgt"))),
        ["note pretokenized-text train.tgt"],
    ),
    "text of another recording": Example(
        speech,
        content("said.txt", b"no yes " * 40),
        ["warning unaligned-text <text>:1"],
        call=align,
        varying=r"\d+ words.*",
    ),
    "damaged lines": Example(
        pairs,
        lines(
            "train.tgt", lambda texts: [f"{text}\ufffd" if index % 9 == 4 else text for index, text in enumerate(texts)]
        ),
        ["warning noisy-pairs train.tgt:5"],
    ),
    "number that is never written": Example(
        text,
        both(append("train: {steps: 1}\n"), train, content("new.src", b"w1 w2\n" * 20 + b"w1 250 w2\n")),
        ["warning lost-number new.src:21"],
        translate,
        repair=content("new.src", b"w1 w2\n"),
        varying=r"(?<=`250`).*",
    ),
    "silent clip": Example(speech, audio("3.wav", np.zeros(4000)), ["note suspect-audio train.lst:4"]),
}
