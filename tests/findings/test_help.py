"""A user who does what a finding's help says, word for word, is rid of the finding and gets no other.

`test_examples` applies each edit of `--fix` and undoes each fault. This follows the settings and names that help gives.
"""

import re
from pathlib import Path

import pytest

import seqwright
from tests.findings import actions
from tests.findings.edits import append, both, lines, swap
from tests.findings.examples import EXAMPLES
from tests.findings.test_examples import SNAPSHOTS

pytestmark = pytest.mark.usefixtures("here")

SETTING = re.compile(r"`(\w+: [^`]+)`")
HELPS = {file.stem: re.findall(r"^help: (.*)", file.read_text("utf-8"), re.MULTILINE) for file in SNAPSHOTS.iterdir()}
TRACK, LAYER = "inputs.track", "inputs.track.layers"


def with_an_empty_week():
    lines("train.csv", lambda rows: [*rows[:9], *(f"2024-01-{day:02}," for day in range(9, 16)), *rows[9:]])()


# By example: a pattern in its help, and what the user then does. That is a `--set`, which may use the pattern's
# groups, or an edit.
ADVICE = {
    "budget-spent.budget-meant-as-more": {r"`steps: (\d+)`": [r"train.steps=\1"]},
    "constant-column.constant-column": {"leave it out of `columns`": [f"{TRACK}.columns=[a]"]},
    "diverging.rate-far-too-high": {r"`learning_rate: ([\d.]+)`": [r"train.learning_rate=\1", "run_dir=new"]},
    "epochs-or-updates.few-updates": {
        f"`--schedule_unit={unit}`": [append(f"--schedule_unit={unit}\n", "run.cfg")] for unit in ("epochs", "updates")
    },
    "future-leak.target-from-the-next-row": {
        "`padding: causal`, `causal: true`": [f"{LAYER}.0.conv.padding=causal"],
    },
    "input-too-long.too-few-positions": {r"length to (\d+)": [rf"{LAYER}.1.learned_positions.length=\1"]},
    "input-too-short.horizon": {"lower `window` or `horizon`": ["output.horizon=2", f"{TRACK}.columns=[y]"]},
    "invalid-value.no-tokens-to-count": {r"`(\w+)`$": [r"train.batch_unit=\1"]},
    "invalid-value.too-few-pieces": {r"`size` to over (\d+)": [r"inputs.source.tokenizer.size=\g<1>0"]},
    "invalid-value.unknown-metric": {f"`{name}`": [f"train.select_by={name}"] for name in ("r2", "loss", "last")},
    "learning-rate.huge-rate": {r"start from ([\d.]+)": [r"train.learning_rate=\1"]},
    "length-mismatch.stride-under-step-targets": {"stride 1": [f"{LAYER}.0.conv.stride=1"]},
    "long-budget.steps-of-a-large-corpus": {r"(\d+) steps": [r"train.steps=\1"]},
    "merged-tokens.asg-on-words": {
        "`ctc`": ["output.criterion=ctc"],
        "the `lexicon` tokenizer": ["output.tokenizer=lexicon"],
    },
    "merged-tokens.doubled-letter": {r"`repeat_labels: (\d)`": [r"output.repeat_labels=\1"]},
    "missing-key.no-groups": {"`group_by`": ["data.group_by=id"], "add `window`": ["data.window=4"]},
    "missing-value.faults-in-two-splits": {
        "`missing: previous`": [f"{TRACK}.missing=previous", swap("t0,x", "t0,0", "train.csv")]
    },
    "missing-value.many-empty-cells": {"`missing: previous`": [f"{TRACK}.missing=previous"]},
    "no-effect.weight-without-a-model": {"`language_model: train`": ["output.language_model=train"]},
    "no-order.attention-without-positions": {
        "`sinusoids`": ["inputs.source.layers.0.transformer.sinusoids=true"],
        "`sinusoidal_positions`": [swap("[{transformer", "[sinusoidal_positions, {transformer")],
        "a `conv`": [swap("[{transformer", "[{conv: 8}, {transformer")],
    },
    "no-time-axis.pooled-too-early": {
        "`per: sequence`": ["output={type: classes, column: label, per: sequence}"],
    },
    "out-of-memory.batch-too-large": {
        r"`batch_size: (\d+)`, and `accumulate: (\d+)`": [r"train.batch_size=\1", r"train.accumulate=\2"]
    },
    "short-budget.only-warm-up": {r"`warmup: ([\d.]+)`": [r"train.warmup=\1"]},
    "size-mismatch.arch-of-other-labels": {
        "`NLABEL`": [swap("30", "NLABEL", "net.arch")],
        "`projection: true`": ["output.projection=true"],
    },
    "size-mismatch.heads": {
        r"`heads: (\d+)`": [r"output.decoder.heads=\1"],
        r"`size: (\d+)`": [r"output.decoder.size=\1"],
    },
    "slow-run.slow-evaluations": {r"`evaluate_every: (\d+)`": [r"train.evaluate_every=\1", "run_dir=new"]},
    "target-too-long.arch-for-raw-audio": {"`raw` features": ["inputs.speech.features=raw"]},
    "target-too-long.stride-too-great": {
        r"from \d+ to (\d+)": [r"inputs.speech.layers.0.conv={channels: 8, kernel: \1, stride: \1}"],
        "longer tokens such as words": ["output.tokenizer=space"],
    },
    "time-gap.week-missing": {
        "empty cells, and `missing: previous`": [with_an_empty_week, "inputs.history.missing=previous"]
    },
    "unbounded-state.unbounded-lstm": {
        r"`cell_clip: (\d+)`": [rf"{LAYER}.1.lstm.cell_clip=\1"],
        "`tanh`": [swap("softplus", "tanh")],
    },
    "unknown-tokens.letter-that-is-no-token": {
        "these to the tokens": [append("é\n", "tokens.txt")],
        "add its words to the lexicon": [append("noé n o |\n", "lexicon.txt"), "output.language_model=train"],
    },
    "unknown-tokens.other-case-in-dev": {"in lower case": [lines("dev.src", lambda texts: map(str.lower, texts))]},
    "unscaled-input.large-numbers-unscaled": {r"`scaling: (\w+)`": [rf"{TRACK}.scaling=\1"]},
    "varying-target.label-changes": {"`per: step`": ["output.per=step"]},
}
GUESSED_NAMES = [
    name for name, helps in HELPS.items() if len(helps) == 1 and re.fullmatch(r"did you mean `.*`\?", helps[0])
]


def commit_the_fault(example):
    """Return the findings that the example is about."""
    actions.install(example.set_up)
    example.fault()
    with example.during():
        return [finding for finding in example.call() if finding.code == example.code]


def what_is_left(example, overrides=()):
    with example.during():
        if example.call is actions.check:
            findings = seqwright.check(actions.config_file(), overrides=overrides).findings
        else:
            findings = example.call(overrides=overrides)
    # A toy's few steps need not beat a baseline.
    faults = (each for each in findings if each.severity != "note" or each.code == example.code)
    return [f"{each.code}: {each.message}" for each in faults if each.code != "worse-than-baseline"]


def test_every_setting_that_a_help_spells_out_is_followed():
    for name, helps in HELPS.items():
        followed = " ".join(
            match[0] for pattern in ADVICE.get(name, ()) if (match := re.search(pattern, " ".join(helps)))
        )
        for setting in SETTING.findall(" ".join(helps)):
            assert setting in followed or "key: value" in setting, f"add what `{setting}` leads to under {name}"


@pytest.mark.parametrize(("name", "pattern"), [(name, pattern) for name in ADVICE for pattern in ADVICE[name]])
def test_following_the_help_removes_the_finding(name, pattern):
    example = EXAMPLES[name]
    match = re.search(pattern, " ".join(finding.help for finding in commit_the_fault(example)))
    assert match
    steps = ADVICE[name][pattern]
    both(*filter(callable, steps))()
    assert what_is_left(example, [match.expand(step) for step in steps if isinstance(step, str)]) == []


@pytest.mark.parametrize("name", GUESSED_NAMES)
def test_taking_the_name_that_is_suggested_removes_the_finding(name):
    [finding] = commit_the_fault(EXAMPLES[name])
    typed, meant = re.findall("`(.*?)`", finding.message)[-1], re.findall("`(.*?)`", finding.help)[0]
    if typed not in Path(finding.file).read_text() or typed == "output":
        typed = re.findall("`(.*?)`", finding.message)[0]
    swap(typed, meant, finding.file)()
    assert what_is_left(EXAMPLES[name]) == []
