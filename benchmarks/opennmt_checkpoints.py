"""This script trains a Transformer and an LSTM model with OpenNMT-tf itself, and reads their checkpoints here.

    python benchmarks/opennmt_checkpoints.py MULTI30K PEER_PYTHON

PEER_PYTHON has OpenNMT-tf 2.32, and this Python the extra `tensorflow`. Both translate test 2016 greedily and score its
references. A text that runs into the length limit has no end upstream, so its score is left out.
"""

import argparse
import ast
import gzip
import json
import os
import subprocess
import sys
import tempfile
from contextlib import chdir
from pathlib import Path

import sacrebleu
import sentencepiece

LONGEST = 80  # tokens
PEER = "import pyonmttok, runpy; runpy.run_module('opennmt.bin.{}', run_name='__main__')"  # the first must come first
MODELS = {
    "transformer": (
        "models.Transformer(num_layers=2, num_units=128, num_heads=4, ffn_inner_dim=256, share_embeddings=3)",
        {"learning_rate": 1.0, "decay_params": {"model_dim": 128, "warmup_steps": 400}},
        {"batch_size": 1024, "effective_batch_size": None, "average_last_checkpoints": 0, "max_step": 1500},
    ),
    "lstm": (
        "models.SequenceToSequence(inputters.WordEmbedder(96), inputters.WordEmbedder(96), encoders.RNNEncoder(1, 64, "
        "bidirectional=True, dropout=0.1), "
        "decoders.AttentionalRNNDecoder(1, 128, bridge_class=layers.CopyBridge, dropout=0.1))",
        {"optimizer": "Adam", "learning_rate": 0.006},
        {"batch_size": 48, "length_bucket_width": 2, "max_step": 1200},
    ),
}


def run(*command):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, check=False)
    if done.returncode:
        sys.exit(done.stderr)
    return done.stdout


def fields(path):
    return [(float(line.split(" ||| ")[0]), line.split(" ||| ")[1].strip()) for line in path.read_text().splitlines()]


def compare(name, folder, peer):
    expression, params, train = MODELS[name]
    pieces = {"type": "OpenNMTTokenizer", "params": {"mode": "none", "sp_model_path": "pieces.model"}}
    data = {"train_features_file": "train.en", "train_labels_file": "train.de"}
    data |= {"eval_features_file": str(folder / "val.en"), "eval_labels_file": str(folder / "val.de")}
    data |= {
        f"{side}_{key}": own
        for side in ("source", "target")
        for key, own in (("vocabulary", "pieces.vocab"), ("tokenization", pieces))
    }
    params = params | {"beam_width": 1, "maximum_decoding_length": LONGEST}
    config = {"model_dir": name, "data": data, "params": params, "train": train, "infer": {"with_scores": True}}
    Path("config.yml").write_text(json.dumps(config))
    Path("model.py").write_text(
        f"from opennmt import decoders, encoders, inputters, layers, models\nmodel = lambda: {expression}\n"
    )
    flags = ["--config", "config.yml", "--auto_config"]
    source, target = (folder / f"test_2016_flickr.{each}" for each in ("en", "de"))
    programs = {
        "theirs": [peer, "-I", "-c", PEER.format("main")],
        "ours": [sys.executable, "-m", "seqwright", "onmt-main"],
    }
    run(*programs["theirs"], "--model", "model.py", *flags, "train")
    said, scored, losses = {}, {}, {}
    for side, program in programs.items():
        run(*program, *flags, "infer", "--features_file", source, "--predictions_file", "said")
        pairs = ["--features_file", source, "--predictions_file", target]
        run(*program, *flags, "score", *pairs, "--output_file", "scored")
        said[side], scored[side] = fields(Path("said")), fields(Path("scored"))
        losses[side] = ast.literal_eval(run(*program, *flags, "eval").splitlines()[-1])["loss"]
    run(*programs["ours"], *flags, "train", "--with_eval")  # no step is left, so it only evaluates where it starts
    start = next(
        each for each in map(json.loads, Path(name, "metrics.jsonl").read_text().splitlines()) if "dev" in each
    )

    tokens = sentencepiece.SentencePieceProcessor("pieces.model").encode
    same = [(ours, theirs) for ours, theirs in zip(said["ours"], said["theirs"], strict=True) if ours[1] == theirs[1]]
    gaps = [abs(ours[0] - theirs[0]) for ours, theirs in same if len(tokens(theirs[1])) < LONGEST - 5]
    forced = [abs(ours[0] - theirs[0]) for ours, theirs in zip(scored["ours"], scored["theirs"], strict=True)]
    bleu = sacrebleu.corpus_bleu([text for _, text in said["theirs"]], [target.read_text().splitlines()]).score
    print(f"{name}: BLEU {bleu:.1f}, {len(same):,} of {len(forced):,} translations equal")
    print(
        f"  largest gap in a score: {max(gaps):.1e} in {len(gaps):,} translations, {max(forced):.1e} in the references"
    )
    print(f"  dev loss: {losses['theirs']:.5f} upstream, {losses['ours']:.5f} here")
    print(f"  training goes on from step {start['step']:,}, at {start['dev']['loss']:.5f}", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("peer", type=Path)
    arguments = parser.parse_args()
    folder, peer = arguments.folder.absolute(), arguments.peer.absolute()
    with tempfile.TemporaryDirectory() as work, chdir(work):
        os.environ["SEQWRIGHT_CACHE"] = str(Path(work, "cache"))
        for name in ("train.en", "train.de"):
            Path(name).write_bytes(gzip.decompress((folder / f"{name}.gz").read_bytes()))
        options = ["--sentencepiece", "character_coverage=1", "--size", 3000, "--save_vocab", "pieces"]
        run(peer, "-I", "-c", PEER.format("build_vocab"), *options, "train.en", "train.de")
        for name in MODELS:
            compare(name, folder, peer)


if __name__ == "__main__":
    main()
