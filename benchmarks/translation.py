"""Training a small Transformer and NMTSmallV1 on Multi30k, beside OpenNMT-tf: target tokens a second.

Each side runs its own trainer in its own process, on the same pieces and cores, and they take turns. Memory is each
process's peak resident size. The peer needs an environment of its own:

    pip install OpenNMT-tf==2.32.0 tensorflow==2.13.1 grpcio==1.59.3 'typeguard<3'
"""

import json
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import harness

import seqwright
from seqwright.data import OUTPUT

MODELS = ("transformer", "lstm")
SIZE, DEPTH, HEADS, FEED_FORWARD = 128, 4, 4, 256
DROPOUT, SMOOTHING = 0.3, 0.1
PIECES, BATCH_TOKENS = 8000, 2048
STEPS = 10_000  # never reached: the trainers are stopped after the last round


def write_our_config(data: Path, folder: Path) -> Path:
    blocks = {"size": SIZE, "depth": DEPTH, "heads": HEADS, "feed_forward": FEED_FORWARD, "dropout": DROPOUT}
    tokenizer = {"type": "sentencepiece", "size": PIECES}
    config = {
        "data": {
            "train": {"english": str(data / "train.en.gz"), OUTPUT: str(data / "train.de.gz")},
            "dev": {"english": str(data / "val.en"), OUTPUT: str(data / "val.de")},
        },
        "inputs": {"english": {"type": "text", "tokenizer": tokenizer, "layers": [{"transformer": blocks}]}},
        OUTPUT: {"type": "text", "decoder": blocks, "share_embedding_with": ["english"], "label_smoothing": SMOOTHING},
        "train": {"steps": STEPS, "batch_size": BATCH_TOKENS, "batch_unit": "tokens", "device": "cpu"}
        | {"optimizer": "adam"},  # as the peer has, so that a step is the same work
    }
    return _write(folder / "ours.yaml", json.dumps(config))


def write_pieces(ours: Path, folder: Path) -> dict[str, str]:
    """The `data` section of an OpenNMT-tf config, with the text already cut into our pieces."""
    report = seqwright.check(ours)
    if not report.ok:
        raise seqwright.RefusedError(report.findings)
    vocabulary = report.plan.spec.states[OUTPUT].vocabulary
    pieces = [piece for index, piece in enumerate(vocabulary.tokens) if index != vocabulary.unknown]
    listed = _write(folder / "vocabulary", "<blank>", "<s>", "</s>", *pieces)
    data = {"source_vocabulary": str(listed), "target_vocabulary": str(listed)}
    for prefix, split in ("train", report.plan.train), ("eval", report.plan.dev):
        for side, name in ("features", "english"), ("labels", OUTPUT):
            lines = (" ".join(vocabulary.pieces(text)) for text in split[name].text_list())
            data[f"{prefix}_{side}_file"] = str(_write(folder / f"{prefix}.{name}", *lines))
    return data


def write_configs(data: Path, folder: Path) -> dict[str, tuple[str, Path, Path]]:
    """By model: its description, our config and the peer's. For NMTSmallV1, both sides read the same file."""
    ours = write_our_config(data, folder)
    common = {"model_dir": str(folder / "run"), "auto_config": True, "data": write_pieces(ours, folder)}
    transformer = common | {
        "model": {"num_units": SIZE, "num_layers": DEPTH, "num_heads": HEADS, "ffn_inner_dim": FEED_FORWARD}
        | {"dropout": DROPOUT, "attention_dropout": 0, "ffn_dropout": 0},
        "params": {"label_smoothing": SMOOTHING},
        "train": {"max_step": STEPS, "batch_size": BATCH_TOKENS, "effective_batch_size": None},
    }
    lstm = _write(folder / "lstm.json", json.dumps(common | {"train": {"max_step": STEPS}}))
    peer = _write(folder / "peer.json", json.dumps(transformer))
    return {
        "transformer": (f"Transformer, {DEPTH}+{DEPTH} layers of {SIZE}", ours, peer),
        "lstm": ("NMTSmallV1", lstm, lstm),
    }


def _write(path: Path, *lines: str) -> Path:
    path.write_text("".join(f"{line}\n" for line in lines), encoding="utf-8")
    return path


@contextmanager
def trainer(python: str, script: str, config: Path, threads: int) -> Iterator[Iterator[dict[str, float]]]:
    """Start a trainer and wait until it is warm. Each item of the iterator makes it run one round."""
    command = [python, Path(__file__).with_name(script), config, str(threads)]
    with (
        tempfile.TemporaryFile("w+") as log,
        subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=log, text=True) as process,
    ):

        def figures() -> dict[str, float]:
            if line := process.stdout.readline():
                return json.loads(line)
            log.seek(0)
            sys.exit(f"{log.read()}\n{script} stopped early")

        def run_round() -> dict[str, float]:
            print(file=process.stdin, flush=True)
            return figures()

        figures()
        yield iter(run_round, None)


def measure(our_config: Path, peer_config: Path, peer_python: str, threads: int) -> list[str]:
    with (
        trainer(sys.executable, "translation_ours.py", our_config, threads) as ours,
        trainer(peer_python, "translation_peer.py", peer_config, threads) as peer,
    ):
        rounds = [(next(ours), next(peer)) for _ in range(harness.ROUNDS)]
    speeds = [statistics.median(each["tokens_per_second"] for each in side) for side in zip(*rounds, strict=True)]
    megabytes = [f"{last['peak_bytes'] / 1e6:.0f}" for last in rounds[-1]]
    return [*(f"{speed:.0f}" for speed in speeds), f"{speeds[0] / speeds[1]:.2f}x", *megabytes]


def main() -> None:
    parser = harness.parser(__doc__)
    parser.add_argument("data", type=Path, help="the folder with train.en.gz, train.de.gz, val.en and val.de")
    parser.add_argument("peer_python", help="a Python that has OpenNMT-tf")
    parser.add_argument("--models", nargs="+", choices=MODELS, default=MODELS)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        configs = write_configs(args.data.resolve(), Path(folder))
        print(f"\n{harness.hardware()}\n")
        print(harness.row("Work", "Threads", "Ours, tokens/s", "Peer, tokens/s", "Speed-up", "Ours, MB", "Peer, MB"))
        print(harness.row("---", *["---:"] * 6))
        for name, our_config, peer_config in map(configs.get, args.models):
            for threads in args.threads:
                cells = measure(our_config, peer_config, args.peer_python, threads)
                print(harness.row(name, str(threads), *cells), flush=True)


if __name__ == "__main__":
    main()
