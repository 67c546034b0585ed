"""The mistakes that users of other tools report in keys, paths, budgets, rates and resuming are found."""

from pathlib import Path

import pytest
import torch

import seqwright
from seqwright.checks import stages
from tests.toys import write_lines
from tests.user_mistakes.setups import ARCH, at, numbered, opennmt, set_line, speech, swap, translation, wav2letter

# Keys and paths


def test_a_folder_for_the_tokens_beside_their_absolute_path(check):
    Path("am").mkdir()
    assert not check(wav2letter(tokensdir=Path("am").absolute(), tokens=Path("tokens.txt").absolute())).faults
    found = check(wav2letter(tokensdir="am"))
    assert found.faults == [f"error missing-file {at('train.cfg', '--tokens=')}"] and "am/tokens.txt" in found.said


def test_numbered_vocabularies_for_a_model_with_one_source_are_refused(check):
    arguments = opennmt()
    swap("config.yml", "source_vocabulary: source.vocab", "source_1_vocabulary: source.vocab\n  source_2_vocabulary: b")
    found = check(arguments)
    assert found.faults == [f"error missing-key {at('config.yml', 'source_1')}"] and "`ParallelInputter`" in found.said


def test_a_wrong_path_that_only_a_late_evaluation_would_open_is_refused(check):
    arguments = opennmt(train="max_step: 9000")
    swap("config.yml", "dev.src", "valid.src")
    set_line("config.yml", 99, "eval: {steps: 5000}")
    assert check(arguments).faults == [f"error missing-file {at('config.yml', 'valid.src')}"]


@pytest.mark.parametrize(
    "wrong",
    [
        "data.test=none.lst",
        "output.lexicon=none.txt",
        "output.language_model=none.arpa",
        "output.tokenizer={type: lexicon, tokens: none.txt}",
        "train.start_from=none.safetensors",
        "train.start_from=tokens.txt",
        "train.select_by=bleu",
        "train.track=[wre]",
        "train.freeze=[encoder.0]",
        "train.lengths.audio.max=3",
        "run_dir=tokens.txt/run",
    ],
)
def test_a_wrong_setting_is_found_before_any_data_is_opened(monkeypatch, wrong):
    monkeypatch.setattr(stages, "open_training_files", lambda *_: pytest.fail("the data was opened"))
    assert not seqwright.check(*speech(), overrides=[wrong]).ok


@pytest.mark.parametrize(
    ("overrides", "is_idle"),
    [
        (["output.search.lm_weight=2"], True),
        (["output.search.beam=50"], True),
        (["output.lexicon=words.txt", "output.search.lm_weight=2"], True),
        (["output.lexicon=words.txt", "output.search.word_score=2"], False),
    ],
)
def test_a_weight_for_a_search_that_the_model_does_not_make_gets_a_warning(trained, caplog, overrides, is_idle):
    run = trained("audio", "transcript")
    write_lines(Path("words.txt"), ["one", "two"])
    caplog.clear()
    caplog.set_level("INFO", "seqwright")
    seqwright.load(run, overrides=overrides)
    assert ("no-effect" in caplog.text) == is_idle


# Budgets


@pytest.mark.parametrize(
    ("setup", "file", "text"),
    [
        (lambda: wav2letter(count=100, batchsize=1, iter=25), "train.cfg", "--iter"),
        (lambda: opennmt(train="max_step: 25", count=800), "config.yml", "max_step"),
        (lambda: translation(train="steps: 30; batch_size: 1"), "run.yaml", "steps"),
    ],
)
def test_a_budget_that_covers_a_part_of_one_epoch_gets_a_warning(check, setup, file, text):
    found = check(setup())
    assert found.faults == [f"warning short-budget {at(file, text)}"]
    assert "0.25 of one epoch" in found.said and "for 10 epochs set 1," in found.said


def test_a_trial_of_a_few_steps_gets_a_note(check):
    found = check(translation(train="steps: 6; batch_size: 1"))
    assert not found.faults and f"note short-budget {at('run.yaml', 'steps')}" in found.notes


def test_the_budget_of_a_large_corpus_on_a_small_one_gets_a_note(check):
    found = check(opennmt(train="max_step: 300000"))
    assert not found.faults and f"note long-budget {at('config.yml', 'max_step')}" in found.notes
    assert "20,000 epochs" in found.said


def test_a_batch_size_meant_in_examples_that_counts_tokens_gets_a_note(check):
    found = check(opennmt(train="max_step: 200; batch_type: tokens"))
    assert not found.faults and f"note slow-run {at('config.yml', 'batch_size')}" in found.notes


def test_resuming_with_a_limit_below_the_checkpoint_is_reported(cli):
    arguments = numbered(["linear: 2"], train="steps: 20")
    assert cli("train", *arguments)[0] == 0
    swap("run.yaml", "steps: 20", "steps: 10")
    status, _, said = cli("train", *arguments)
    assert status == 0 and "warning[budget-spent]" in said and at("run.yaml", "steps") in said and "`steps: 30`" in said


def test_resuming_an_opennmt_run_with_a_limit_below_the_checkpoint_is_reported(cli, check):
    arguments = opennmt(train="max_step: 4")
    assert cli("onmt-main", "--config", *arguments, "train")[0] == 0
    swap("config.yml", "max_step: 4", "max_step: 2")
    said = cli("onmt-main", "--config", *arguments, "train")[2]
    assert "warning[budget-spent]" in said and at("config.yml", "max_step") in said


# Rates


@pytest.mark.parametrize(
    ("setup", "file", "text"),
    [
        (lambda: opennmt("learning_rate: 2"), "config.yml", "learning_rate"),
        (lambda: translation(train="learning_rate: 2"), "run.yaml", "learning_rate"),
        (lambda: wav2letter(lr=2), "train.cfg", "--lr="),
        (lambda: translation(train="learning_rate: 0.05"), "run.yaml", "learning_rate"),
        (lambda: wav2letter(netoptim="sgd", momentum=0.9, lr=1), "train.cfg", "--lr="),
        (lambda: wav2letter(gamma=10, stepsize=2), "train.cfg", "--gamma"),
        (lambda: wav2letter(gamma=0.5, stepsize=2, iter=2000), "train.cfg", "--gamma"),
        (lambda: numbered(train="min_learning_rate: 1"), "run.yaml", "min_learning_rate"),
    ],
)
def test_a_rate_that_the_optimizer_cannot_work_with_gets_a_warning(check, setup, file, text):
    found = check(setup())
    assert found.faults == [f"warning learning-rate {at(file, text)}"]


@pytest.mark.parametrize(("warmup", "is_fault"), [(4000, False), (10, True)])
def test_a_factor_of_two_is_judged_by_the_peak_of_noams_schedule(check, warmup, is_fault):
    params = f"learning_rate: 2; decay_type: NoamDecay; decay_params: {{model_dim: 512, warmup_steps: {warmup}}}"
    found = check(opennmt(params, "max_step: 9000"))
    assert found.faults == [f"warning learning-rate {at('config.yml', 'learning_rate')}"] * is_fault


# Checkpoints


@pytest.mark.parametrize(("criterion", "last"), [("ctc", "L 8 NLABEL"), ("asg", "WN 0 L 8 NLABEL")])
def test_fine_tuning_with_fewer_tokens_keeps_the_rows_that_remain(cli, criterion, last):
    arguments = wav2letter([*ARCH[:4], last], iter=2, criterion=criterion)
    write_lines(Path("tokens.txt"), "-'.zyxwvutsrqponmlkjihgfe|abcd")
    assert cli("wav2letter", "train", "--flagsfile", *arguments)[0] == 0
    write_lines(Path("tokens.txt"), "|abcdefghijklmnopqrs")

    status, _, said = cli("wav2letter", "continue", "out", "--iter=4")
    assert status == 1 and "error[checkpoint-mismatch]" in said and "10 lost" in said
    status, _, said = cli("wav2letter", "fork", "out/model.safetensors", "--rundir=tuned", "--lr=1e-9")
    assert status == 0 and "20 keep their weights, 0 are new, and 10 are gone" in said
    old, new = (seqwright.load(run).network.branches[0].layers[-1].function.weight for run in ("out", "tuned"))
    torch.testing.assert_close(new[:5], old[25:30])


def test_fine_tuning_on_data_with_a_new_class_learns_it(cli):
    assert cli("train", *numbered(["linear: 2"]))[0] == 0
    set_line("labels/0.csv", 1, "7")
    set_line("labels/1.csv", 1, "7")
    set_line("labels/2.csv", 1, "7")
    status, _, said = cli("train", "run.yaml", "--set=train.start_from=runs/run", "--set=run_dir=tuned")
    assert status == 0 and "4 keep their weights, 1 are new" in said and "unseen-class" not in said
    assert "7" in seqwright.load("tuned").spec.states["output"].classes


def test_starting_from_a_model_with_other_sizes_names_the_first_weight(check, cli):
    assert cli("train", *numbered(["linear: 2"]))[0] == 0
    found = check(numbered(["linear: 5"], train="start_from: runs/run"), "--set", "run_dir=tuned")
    assert found.faults == [f"error checkpoint-mismatch {at('run.yaml', 'start_from')}"]
    assert "is (2, 3) there and (5, 3) here" in found.said
