"""`onmt-main` works from end to end."""

import ast
import gzip
import json
import random
import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import sentencepiece
import torch
from ruamel.yaml import YAML

import seqwright
from seqwright.cli import main
from tests.compat.opennmt.setups import DATA, write_vocabulary

WORDS = ["one", "two", "three", "four", "five", "six"]
CONFIG = f"""\
{DATA}\
params: {{optimizer: Adam, learning_rate: 0.01, beam_width: 2, maximum_decoding_length: 6, dropout: 0}}
train: {{batch_size: 32, max_step: 80, save_checkpoints_steps: 20, keep_checkpoint_max: 3}}
eval: {{steps: 40, scorers: chrf}}
"""
MODEL = """\
import opennmt
model = lambda: opennmt.models.Transformer(num_layers=1, num_units=32, num_heads=2, ffn_inner_dim=32)
"""


def sentences(count, words=WORDS, longest=3):
    draw = random.Random(count)
    return [" ".join(draw.sample(words, draw.randint(1, longest))) for _ in range(count)]


def write_lines(path, lines):
    Path(path).write_text("".join(f"{line}\n" for line in lines), encoding="utf-8")


def write_files(folder):
    for split, count in (("train", 200), ("dev", 10)):
        write_lines(folder / f"{split}.src", sentences(count))
        write_lines(folder / f"{split}.tgt", map(str.upper, sentences(count)))
    write_vocabulary(folder / "source.vocab", WORDS)
    write_vocabulary(folder / "target.vocab", map(str.upper, WORDS))
    (folder / "config.yml").write_text(CONFIG)
    (folder / "model.py").write_text(MODEL)


@pytest.fixture(scope="module")
def first_run(tmp_path_factory):
    write_files(folder := tmp_path_factory.mktemp("opennmt"))
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        assert main(["onmt-main", "--model", "model.py", "--config", "config.yml", "train", "--with_eval"]) == 0
    return folder


@pytest.fixture
def onmt(first_run, here, cli):
    """Run `onmt-main` on a copy of the trained run, with `more` settings on top."""
    shutil.copytree(first_run, here, dirs_exist_ok=True)

    def run(arguments, more=""):
        Path("more.yml").write_text(more)
        return cli("onmt-main", "--config", "config.yml", "more.yml", *arguments.split())

    return run


def weights(path):
    return seqwright.load(path).network.weights()


def test_infer_needs_no_model_flag_and_no_training_files(onmt, cli):
    for file in ("train.src", "source.vocab", "model.py"):
        Path(file).unlink()
    assert onmt("infer --features_file dev.src --predictions_file out/hyp")[:2] == (0, "")
    pairs = zip(Path("out/hyp").read_text().splitlines(), Path("dev.tgt").read_text().splitlines(), strict=True)
    assert sum(found == wanted for found, wanted in pairs) >= 8
    status, out, err = cli("onmt-main", "infer", "--config=config.yml", "--features_file", "dev.src", "--num_gpus", 2)
    assert (status, out) == (0, Path("out/hyp").read_text()) and "`--num_gpus` has no effect" in err


def test_infer_and_score_print_upstreams_formats_and_agree(onmt):
    write_lines("new.src", ["two one", "", "six"])
    _, out, _ = onmt("infer --features_file new.src", "infer: {n_best: 2, with_scores: true, with_alignments: hard}")
    lines = out.splitlines()
    assert len(lines) == 6 and lines[2:4] == ["", ""]
    assert re.fullmatch(r"-\d\.\d{6} \|\|\| TWO ONE \|\|\| [01]-0 [01]-1", lines[0])

    write_lines("new.tgt", ["TWO ONE", "ONE", "SEVEN"])
    more = "score: {with_token_level: true, with_alignments: soft}"
    _, out, _ = onmt("score --features_file new.src --predictions_file new.tgt", more)
    first, empty, unknown = (line.split(" ||| ") for line in out.splitlines())
    assert float(first[0]) == pytest.approx(-float(lines[0].split()[0]), abs=1e-4)
    assert (first[1], len(first[2].split()), empty, unknown[1]) == ("TWO ONE", 2, [""], "SEVEN")
    assert [sum(map(float, row.split())) for row in first[3].split(" ; ")] == pytest.approx([1, 1], abs=1e-4)


def test_infer_keeps_the_place_of_a_line_that_is_no_text(onmt):
    Path("new.src").write_bytes(b"two one\n\xff\ntwo one\n")
    status, out, err = onmt("infer --features_file new.src")
    assert (status, out) == (1, "TWO ONE\n\nTWO ONE\n") and "new.src:2" in err


@pytest.mark.parametrize("run", ["infer", "score --predictions_file new.tgt", "eval --labels_file new.tgt"])
def test_allow_reaches_the_findings_on_the_data(onmt, run):
    write_lines("new.src", [f"unknown{number} words{number}" for number in range(100)])
    write_lines("new.tgt", ["ONE"] * 100)
    assert "warning[unknown-tokens]" in onmt(f"{run} --features_file new.src")[2]
    assert "note[unknown-tokens]" in onmt(f"--allow unknown-tokens {run} --features_file new.src")[2]


def test_the_search_is_that_of_this_call(onmt):
    _, out, _ = onmt("infer --features_file dev.src", "params: {minimum_decoding_length: 5}")
    assert min(len(line.split()) for line in out.splitlines()) >= 5
    _, out, _ = onmt("--set output.search.length_allowance=1 --set train.steps=5 infer --features_file dev.src")
    assert max(len(line.split()) for line in out.splitlines()) == 1
    _, _, err = onmt("infer --features_file dev.src", "data: {source_tokenization: {type: CharacterTokenizer}}")
    assert "warning[no-effect]" in err and "more.yml:1" in err


def test_eval_prints_the_scorers_of_any_kept_checkpoint(onmt):
    last = ast.literal_eval(onmt("eval", "eval: {scorers: [chrf, rouge]}")[1])
    assert list(last) == ["loss", "perplexity", "chrf", "rouge-1", "rouge-2", "rouge-l"]
    early = ast.literal_eval(
        onmt("--checkpoint_path run/ckpt-40 eval --features_file dev.src --labels_file dev.tgt")[1]
    )
    assert early["loss"] != last["loss"]
    logged = [json.loads(line) for line in Path("run/metrics.jsonl").read_text().splitlines()]
    assert [each["dev"]["chrf"] for each in logged if "dev" in each] == pytest.approx([early["chrf"], last["chrf"]])


@pytest.mark.parametrize(
    ("arguments", "status", "words"),
    [
        ("--model_dir empty infer --features_file dev.src", 1, "there is no model at `empty`"),
        ("--checkpoint_path run/ckpt-20 eval", 1, "`40`, `60`, `80`"),
        ("--model_dir theirs eval", 1, "OpenNMT-tf 1 cannot"),
        ("infer --features_file dev.src dev.src", 1, "reads 1 features file"),
        ("infer --features_file gone.src", 1, "does not exist"),
        ("average_checkpoints --output_dir run", 1, "holds a run"),
        ("--checkpoint_path run/ckpt-40 train", 1, "its own folder"),
        ("train --horovod", 1, "torchrun"),
        ("infer --features_file dev.src --predictions_file dev.src", 2, "overwrite"),
        ("infer", 2, "needs `--features_file`"),
        ("infer --features_file dev.src --with_eval", 2, "does not apply"),
        ("train --with_evall", 2, "`--with_eval`"),
        ("trian", 2, "did you mean `train`?"),
        ("train --num_gpus many", 2, "whole number"),
        ("export --format onnz", 2, "saved_model"),
    ],
)
def test_a_call_that_cannot_work_says_why(onmt, arguments, status, words):
    Path("theirs").mkdir()
    Path("theirs/model.ckpt-5000.index").touch()
    result = onmt(arguments)
    assert result[:2] == (status, "") and words in result[2]


def test_train_resumes_but_not_an_attempt_with_other_settings(onmt, first_run):
    train = f"--data_dir {first_run} train"
    status, out, err = onmt(train, "train: {max_step: 82}\nparams: {beam_width: 3}")
    assert (status, out) == (0, "run/model.safetensors\n") and "after step 80" in err
    other = "train: {max_step: 84}\nparams: {learning_rate: 0.001}"
    status, _, err = onmt(train, other)
    assert status == 1 and "more.yml:2" in err and "`--resume`" in err and "`--restart`" in err
    assert "after step 82" in onmt(f"{train} --resume", other)[2]

    status, _, err = onmt("--model_type TransformerTiny train")
    assert status == 1 and "`model_dir`" in err and Path("run/model_description.py").read_text() == MODEL
    assert onmt("--model_type TransformerTiny --set train.steps=1 train --restart")[0] == 0
    assert "TransformerTiny" in Path("run/model_description.py").read_text()


def test_data_dir_finds_the_files_and_only_with_eval_needs_the_eval_files(onmt):
    Path("corpus").mkdir()
    for name in ("train.src", "train.tgt"):
        Path(name).rename(f"corpus/{name}")
    Path("dev.src").unlink()
    arguments, more = "--model model.py --data_dir corpus --model_dir train train", "train: {max_step: 1}"
    status, _, err = onmt(f"{arguments} --with_eval", more)
    assert status == 1 and err.count("error[") == 1 and "`corpus/dev.src` does not exist" in err
    status, out, err = onmt(arguments, more)
    assert (status, out) == (0, "train/model.safetensors\n") and "set aside" in err


def test_checkpoint_path_gives_the_weights_or_the_whole_state(onmt):
    tuning = "train: {max_step: 2}\nparams: {freeze_layers: [encoder, features_inputter]}"
    assert onmt("--model model.py --run_dir all --checkpoint_path run train", tuning)[0] == 0
    old, new = weights("run"), weights("all/run")
    assert {name.split(".")[0] for name in old if not torch.equal(old[name], new[name])} == {"head"}
    assert "after step 2" in onmt("--run_dir all --set train.steps=3 train", tuning)[2]
    arguments = "--model model.py --model_dir on --checkpoint_path run train --continue_from_checkpoint"
    assert "after step 80" in onmt(arguments, "train: {max_step: 81}")[2]


def test_an_average_is_a_model_dir_to_use_and_to_train_on(onmt):
    assert onmt("average_checkpoints --output_dir run/avg --max_count 2")[:2] == (0, "run/avg/model.safetensors\n")
    mean, parts = weights("run/avg"), [weights(f"run/snapshots/step-{step}.safetensors") for step in (60, 80)]
    assert all(torch.allclose(mean[name], (parts[0][name] + parts[1][name]) / 2) for name in mean)
    before = ast.literal_eval(onmt("--model_dir run/avg eval")[1])["loss"]
    assert onmt("--model_dir run/avg train", "train: {max_step: 1}\nparams: {learning_rate: 1e-6}")[0] == 0
    assert ast.literal_eval(onmt("--model_dir run/avg eval")[1])["loss"] == pytest.approx(before, abs=0.01)


def test_update_vocab_keeps_what_was_learnt(onmt):
    write_vocabulary("new.vocab", ["seven", *reversed(WORDS)])
    assert onmt("update_vocab --output_dir new --src_vocab new.vocab")[0] == 0
    more = "model_dir: new\ndata: {source_vocabulary: new.vocab}\ntrain: {max_step: 1}\nparams: {learning_rate: 1e-6}"
    expected = onmt("infer --features_file dev.src")[1]
    assert onmt("infer --features_file dev.src", more)[1] == expected
    assert onmt("train", more)[0] == 0
    assert onmt("infer --features_file dev.src", more)[1] == expected


def test_export_gives_ctranslate2_what_infer_prints(onmt):
    ctranslate2 = pytest.importorskip("ctranslate2")
    assert onmt("export --export_dir out --export_format ctranslate2")[:2] == (0, "out\n")
    [result] = ctranslate2.Translator("out").translate_batch([["two", "one"]], beam_size=1)
    assert result.hypotheses == [["TWO", "ONE"]]


def test_help_needs_no_torch():
    program = "import sys; from seqwright.cli import main; main(['onmt-main', '-h']); sys.exit('torch' in sys.modules)"
    assert (
        "train_and_eval"
        in subprocess.run([sys.executable, "-c", program], check=True, capture_output=True).stdout.decode()
    )


def write_pieces(prefix, lines, size):
    """Write a SentencePiece model and its vocabulary, as `onmt-build-vocab --sentencepiece` leaves them."""
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(lines), model_prefix=prefix, vocab_size=size, model_type="bpe", minloglevel=2
    )
    listed = Path(f"{prefix}.vocab").read_text(encoding="utf-8").splitlines()
    write_vocabulary(f"{prefix}.vocab", [line.split("\t")[0] for line in listed[3:]])


@pytest.mark.parametrize(
    ("data", "model"),
    [
        ("\n  # The pieces.\n  vocabulary: pieces/both.vocab  # for both\n  {}", "ALL"),
        (" {{source_words_vocabulary: pieces/both.vocab, target_vocabulary: pieces/both.vocab, {}}}", "NONE"),
    ],
)
def test_fix_adds_a_tokenization_that_upstream_reads_too(here, cli, data, model):
    write_files(here)
    Path("pieces").mkdir()
    write_pieces("pieces/both", [*sentences(200), *map(str.upper, sentences(200))], 50)
    files = ("\n  " if model == "ALL" else ", ").join(line.strip() for line in DATA.splitlines()[2:6])
    Path("data.yml").write_text(before := f"data:{data.format(files)}\n")
    Path("config.yml").write_text(
        CONFIG.replace(DATA, "model_dir: run\n").replace(
            "eval: {", "eval: {exporters: [], " if model == "NONE" else "eval: {"
        )
    )
    Path("model.py").write_text(MODEL.replace("(num", f"(share_embeddings=opennmt.EmbeddingsSharingLevel.{model}, num"))
    check = ("check", "config.yml", "data.yml", "--model", "model.py")
    status, _, err = cli(*check)
    assert status == 1 and "data.yml:" in err and "`target_tokenization`" in err and "`pieces/both.model`" in err
    assert cli(*check, "--fix")[0] == 0

    after = Path("data.yml").read_text()
    options = {"mode": "none", "sp_model_path": "pieces/both.model"}
    expected = {"type": "OpenNMTTokenizer", "params": options} if model == "ALL" else options
    added = dict.fromkeys(("source_tokenization", "target_tokenization"), expected)
    assert YAML(typ="safe").load(after)["data"] == YAML(typ="safe").load(before)["data"] | added
    assert re.findall("#.*", after) == re.findall("#.*", before)


def test_pieces_in_the_vocabulary_and_unsplit_text_are_refused_until_fixed(here, cli, shared):
    shutil.copyfile(shared / "cases" / "d-config.yml", "config.yml")
    words = [first + second for first in WORDS for second in WORDS]
    for language, side, change in (("en", "source", str.lower), ("fr", "target", str.upper)):
        write_lines(f"train.{language}", lines := list(map(change, sentences(40, words))))
        write_lines(f"val.{language}", (f"{line} {line}" for line in lines[:4]))
        write_pieces(side, lines, 40)
    check = ("check", "config.yml", "--model-type", "NMTSmallV1", "--auto-config", "--json")
    errors = [each for each in json.loads(cli(*check)[1])["findings"] if each["severity"] == "error"]
    assert [(each["code"], each["line"]) for each in errors] == [("unknown-tokens", 7), ("unknown-tokens", 8)]

    report = json.loads(cli(*check, "--fix", "--set", "output.search.length_allowance=3")[1])
    [warning] = (each for each in report["findings"] if each["severity"] != "note")
    assert report["ok"] and warning["code"] == "learning-rate"
    assert Path("config.yml").read_text().splitlines()[warning["line"] - 1] == "  learning_rate: 0.0003"


@pytest.mark.parametrize("embedding", [400, 512])
def test_vectors_and_text_through_one_encoder_train_from_v1_files(here, cli, shared, embedding):
    model = (shared / "cases" / "e-model.py").read_text()
    write_files(here)
    Path("model.py").write_text(model.replace("embedding_size=400", f"embedding_size={embedding}"))
    for split, own in (("train", "train"), ("valid", "dev")):
        lines = Path(f"{own}.src").read_text().splitlines()[:8]
        write_lines(f"{split}.source", lines)
        write_lines(f"{split}.target", map(str.upper, lines))
        seqwright.write_records("plain", (np.eye(400)[: len(line) % 4 + 1] for line in lines), version=1)
        Path(f"{split}.records").write_bytes(gzip.compress(Path("plain").read_bytes()))
    limits = "train: {train_steps: 2, batch_size: 16, effective_batch_size: null}\nparams: {maximum_iterations: 3}\n"
    Path("small.yml").write_text(limits + "eval: {exporters: null}")
    configs = ("--config", shared / "cases" / "e-config.yml", "small.yml", "--auto_config")
    status, out, err = cli("onmt-main", "train_and_eval", "--model", "model.py", *configs)
    assert (status, out) == (0, "run/model.safetensors\n") and "move it under `eval`" in err
    status, out, _ = cli("onmt-main", "infer", *configs, "--features_file", "valid.records", "valid.source")
    assert (status, out.count("\n")) == (0, 8)
