"""The mistakes that users of other tools report in data files and vocabularies are found, or do no harm."""

import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import soundfile

import seqwright
from tests.toys import write_lines
from tests.user_mistakes.setups import (
    RATE,
    WORDS,
    at,
    lines_of,
    long_series,
    numbered,
    opennmt,
    record,
    save,
    set_line,
    speech,
    swap,
    translation,
    wav2letter,
    wave,
    write,
    write_arpa,
)

# Malformed files


@pytest.mark.parametrize("setup", [wav2letter, speech])
def test_text_saved_under_the_name_of_the_last_recording_is_refused(check, setup):
    arguments = setup()
    write("19.wav", "to do: record this one\n")
    found = check(arguments)
    assert found.faults == ["error unreadable-audio train.lst:20"] and "19.wav" in found.said


def test_a_recording_cut_off_behind_a_sound_header_gets_a_warning(check):
    arguments = wav2letter()
    record("7.wav", 3)
    swap("train.lst", "7.wav 370 cad cab", "7.wav 3000 cad cab")
    Path("7.wav").write_bytes(Path("7.wav").read_bytes()[:8044])
    found = check(arguments)
    assert found.faults == ["warning suspect-audio train.lst:8"] and "is cut short" in found.said
    record("7.wav", 0.5)  # a whole file, so that only the list tells
    found = check(arguments)
    assert found.faults == ["warning suspect-audio train.lst:8"] and "0.5 s, but the list says 3 s" in found.said


def test_recordings_that_a_conversion_left_silent_get_a_warning(check):
    arguments = speech()
    for number in range(4, 12):
        soundfile.write(f"{number}.wav", np.zeros(RATE // 3), RATE)
    found = check(arguments)
    assert found.faults == ["warning suspect-audio train.lst:5"] and "8 of 20 recordings" in found.said


@pytest.mark.parametrize("setup", [opennmt, translation])
def test_a_nul_byte_within_a_sentence_is_refused(check, setup):
    arguments = setup()
    set_line("train.src", 31, "1 2\0 3 4")
    found = check(arguments)
    assert found.faults == ["error not-utf8 train.src:31"] and "NUL" in found.said


def test_a_blank_line_among_those_to_translate_keeps_its_place(cli, trained):
    write("three.txt", "a b c\n\nc b a\n")
    write("two.txt", "a b c\nc b a\n")
    status, out, said = cli("predict", trained("text", "text"), "three.txt")
    first, last = cli("predict", trained("text", "text"), "two.txt")[1].splitlines()
    assert (status, out.splitlines()) == (0, [first, "", last]) and first and "three.txt:2" in said


def test_a_vocabulary_built_under_an_ascii_locale_is_utf8():
    write("corpus.txt", "größe 東京 größe\n")
    environment = os.environ | {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    command = [sys.executable, "-m", "seqwright", "onmt-build-vocab", "--save_vocab", "built.vocab", "corpus.txt"]
    subprocess.run(command, env=environment, check=True, capture_output=True)
    assert lines_of("built.vocab")[3:] == ["größe", "東京"]


def test_a_vocabulary_saved_in_a_windows_code_page_is_refused(check):
    arguments = opennmt()
    Path("source.vocab").write_bytes(Path("source.vocab").read_bytes() + "größe\n".encode("cp1252"))
    assert check(arguments).faults == ["error not-utf8 source.vocab:14"]


def test_an_empty_cell_in_one_of_the_numbered_files_is_refused(check):
    arguments = numbered()
    set_line("features/12.csv", 7, "0.5,,0.25")
    found = check(arguments)
    assert found.faults == ["error missing-value features/12.csv:7"] and "`c1`" in found.said


def test_a_row_that_lacks_a_column_is_refused(check):
    arguments = numbered()
    set_line("features/3.csv", 5, "0.5,0.25")
    assert check(arguments).faults == ["error malformed-line features/3.csv:5"]


# Vocabularies that miss the data


@pytest.mark.parametrize(
    "setup", [wav2letter, lambda: speech(output="tokenizer: {type: lexicon, tokens: tokens.txt, lexicon: lexicon.txt}")]
)
def test_a_lexicon_that_spells_a_word_with_a_digit_is_refused(check, setup):
    arguments = setup()
    set_line("lexicon.txt", 5, "b2b b 2 b |")
    found = check(arguments)
    assert found.faults == ["error unknown-tokens lexicon.txt:5"] and "`2`" in found.said


def test_a_language_model_in_upper_case_scores_a_lower_case_lexicon_all_the_same(trained, toy):
    words = ("one", "two", "three", "four")
    write_lines(Path("lexicon.txt"), words)

    def scores(model_words):
        write_arpa("lm.arpa", model_words)
        overrides = ["output.lexicon=lexicon.txt", "output.language_model=lm.arpa"]
        model = seqwright.load(trained("audio", "transcript"), overrides=overrides)
        return [(each.value, each.score) for each in model.predict(toy.examples["dev"]["audio"][:4])]

    assert scores(map(str.upper, words)) == scores(words)
    with pytest.raises(seqwright.RefusedError, match="lacks 4 of 4 words"):
        scores(["eins", "zwei"])


def test_a_lexicon_that_lacks_half_the_words_gets_a_warning(check):
    arguments = speech(output="lexicon: lexicon.txt")
    write_lines(Path("lexicon.txt"), WORDS[:2])
    found = check(arguments)
    assert found.faults == [f"warning unknown-words {at('run.yaml', 'lexicon')}"] and "18 of 40 words" in found.said


def test_decoding_with_a_lexicon_that_lacks_half_the_words_gets_a_warning(check, trained, toy):
    pairs = zip(toy.examples["dev"]["audio"], lines_of(toy.path("dev", "transcript-out")), strict=True)
    write_lines(Path("dev.lst"), (f"{path.stem} {path} 0 {text}" for path, text in pairs))
    write("words.txt", "one\ntwo\n")
    write("decode.cfg", f"--am={trained('audio', 'transcript')}\n--test=dev.lst\n--lexicon=words.txt\n")
    assert "warning unknown-words decode.cfg:3" in check(["decode.cfg"]).faults


def test_transcripts_in_another_case_than_the_tokens_are_reported(check):
    arguments = wav2letter()
    for word in WORDS:
        swap("train.lst", word, word.upper())
    found = check(arguments)
    assert len(found.faults) == 1 and "unknown-tokens train.lst:1" in found.faults[0]
    assert "in lower case, which leaves 0.0% unknown" in found.said


def test_a_letter_that_only_looks_like_a_token_gets_a_warning(check):
    arguments = wav2letter()
    set_line("train.lst", 3, "u2 2.wav 320 d\u0430b")
    found = check(arguments)
    assert found.faults == ["warning unknown-tokens train.lst:3"] and "(U+0430)" in found.said


def test_the_two_vocabularies_in_each_others_place_are_one_fault(check):
    arguments = opennmt()
    write_lines(Path("kept"), lines_of("source.vocab"))
    Path("target.vocab").replace("source.vocab")
    Path("kept").replace("target.vocab")
    found = check(arguments)
    assert found.faults == [f"error unknown-tokens {at('config.yml', 'target_vocabulary')}"] and "swapped" in found.said


def test_a_blank_listed_among_the_tokens_gets_a_note(check):
    arguments = wav2letter()
    set_line("tokens.txt", 6, "<blank>")
    found = check(arguments)
    assert f"note different-behaviour {at('train.cfg', '--tokens')}" in found.notes and not found.faults


# Numbers that are missing or out of scale


def trading_days():
    days = np.busday_offset("2024-01-01", np.arange(120))
    return days, np.isin(np.arange(120), [40, 77])


def test_holidays_left_out_of_trading_days_bring_in_no_missing_values(check):
    days, holidays = trading_days()
    found = check(long_series(wave()[~holidays], times=days[~holidays]))
    assert not found.faults and "note time-gap series.csv:7" in found.notes


def test_holidays_put_back_as_empty_rows_are_refused(check):
    days, holidays = trading_days()
    values = np.where(holidays, np.nan, wave())
    found = check(long_series(values, times=days))
    assert [each for each in found.faults if "error" in each] == ["error missing-value series.csv:42"]
    assert "1 more" in found.said
    assert not check(long_series(values, times=days, input="missing: previous")).faults


def test_a_series_around_fifty_thousand_with_scaling_off_gets_a_warning(check):
    found = check(long_series(50_000 + 1000 * wave(), input="scaling: none"))
    assert found.faults == [f"warning unscaled-input {at('run.yaml', 'scaling')}"] and "from 49,000" in found.said
    assert not check(["run.yaml"], "--set", "inputs.x.scaling=standard").faults


@pytest.mark.parametrize(("factors", "is_fault"), [((1, 20, 0.1), False), ((30, 1, 1e-4), True), ((1e-5,) * 3, True)])
def test_unscaled_columns_of_very_different_or_tiny_sizes_get_a_warning(check, factors, is_fault):
    arguments = numbered(input="scaling: none")
    for file in Path("features").iterdir():
        save(file, np.loadtxt(file, delimiter=",") * factors)
    assert check(arguments).faults == [f"warning unscaled-input {at('run.yaml', 'scaling')}"] * is_fault


# Examples that are filtered out


@pytest.mark.parametrize(
    ("flags", "named"), [({"minisz": 2000, "maxisz": 33000}, "minisz"), ({"maxtsz": 3, "mintsz": 2}, "maxtsz")]
)
def test_limits_copied_from_another_recipe_that_no_recording_meets_are_refused(check, flags, named):
    found = check(wav2letter(**flags))
    assert found.faults == [f"error left-out {at('train.cfg', named)}"] and "20 of 20" in found.said


def test_a_limit_in_milliseconds_where_seconds_are_meant_is_reported(check):
    found = check(speech(train="lengths: {x: {min: 200}}"))
    assert found.faults == [f"error left-out {at('run.yaml', 'lengths')}"]
    assert "from 0.3 to 0.49 s" in found.said and "factor of 1,000" in found.said


@pytest.mark.parametrize(("longest", "severity"), [(475, "note"), (455, "warning")])
def test_a_limit_that_drops_over_a_tenth_is_reported(check, longest, severity):
    found = check(wav2letter(maxisz=longest))
    assert f"{severity} left-out {at('train.cfg', 'maxisz')}" in found.of(severity)


def test_a_list_with_durations_in_seconds_loses_nothing_to_limits(check):
    arguments = wav2letter(minisz=200)
    write("train.lst", re.sub(r"wav (\d+)", r"wav 0.\1", Path("train.lst").read_text()))
    found = check(arguments)
    assert not found.faults and "left-out" not in str(found.notes)
    assert "note suspect-audio train.lst:1" in found.notes and "factor of about 1,000" in found.said


# Labels and ids


def test_an_id_past_the_end_of_the_vocabulary_has_a_row_all_the_same():
    arguments = translation(tokenizer="{type: vocabulary, path: source.vocab}")
    set_line("train.src", 1, "7 8 9 10")
    plan = seqwright.check(*arguments).plan
    vocabulary = plan.spec.states["x"].vocabulary
    assert plan.train["x"][0][-1] == vocabulary.unknown and plan.train["x"].rows().max() < vocabulary.size


def test_classes_need_not_count_from_zero():
    arguments = numbered(output="type: classes")
    for index in range(20):
        save(f"labels/{index}.csv", [(-1, 1, 10)[index % 3]])
    plan = seqwright.check(*arguments).plan
    assert sorted(plan.spec.states["output"].classes) == ["-1", "1", "10"]
    assert set(plan.train["output"].rows()) == {0, 1, 2}


def test_measurements_given_as_classes_get_a_warning(check):
    arguments, random = numbered(), np.random.default_rng(0)
    for file in sorted(Path("labels").iterdir()):
        save(file, random.integers(30, size=8) / 10 + 0.05)
    found = check(arguments)
    assert found.faults[0] == "warning unlearnable-target labels/0.csv:1" and "`type: values`" in found.said


def test_a_column_of_ids_read_as_a_quantity_gets_a_note(check):
    arguments = numbered()
    for index, file in enumerate(Path("features").iterdir()):
        save(file, np.c_[np.loadtxt(file, delimiter=",")[:, :2], np.full(8, index)], "a,b,store_id")
    found = check(arguments)
    assert not found.faults and "`store_id` is read as a quantity" in found.said


# Targets too long for CTC


@pytest.mark.parametrize(
    "setup",
    [
        lambda: wav2letter(["V -1 1 NFEAT 0", "C NFEAT 8 9 8 -1", "RO 2 0 3 1", "L 8 NLABEL"]),
        lambda: speech(["conv: {channels: 8, kernel: 9, stride: 8}"]),
    ],
)
def test_forty_letters_in_a_second_at_a_stride_of_eight_are_refused(check, setup):
    arguments = setup()
    for number in range(20):
        record(f"{number}.wav", 1, number)
    write_lines(Path("train.lst"), (f"u{n} {n}.wav 1000 {' '.join((WORDS * 4)[n % 4 :][:10])}" for n in range(20)))
    found = check(arguments)
    assert found.of("error") == ["error target-too-long train.lst:1"]
    assert "gives 13 at a stride of 8; 20 of 20" in found.said and "from 8 to 2" in found.said
