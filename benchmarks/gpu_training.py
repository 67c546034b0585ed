"""A short real run of each kind on a GPU, on the demos' data, from `check` to the saved model.

A run passes if its training loss falls, and if its model has the same test loss on the GPU as on the CPU. The base
model is downloaded. To try the script without a GPU: `--device cpu --steps 40 --base-model none`.
"""

import argparse
import json
import math
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import harness
import numpy as np

import seqwright
from seqwright.demo import write_demo
from seqwright.ops.devices import chosen_device, device_name

TOLERANCE = 0.02  # cuDNN rounds to TF32


def waves(count: int, random: np.random.Generator) -> dict[str, list]:
    """Noisy waves of unequal lengths, whose class is their period."""
    periods, lengths = random.choice([6, 9, 14], count), random.integers(40, 80, count)
    series = [
        np.sin(np.arange(length) * 2 * np.pi / period + random.uniform(0, 7)) + random.normal(0, 0.5, length)
        for period, length in zip(periods, lengths, strict=True)
    ]
    return {"x": [each[:, None] for each in series], "output": [f"period {each}" for each in periods]}


def runs(folder: Path, base_model: str) -> Iterator[tuple[str, Path | dict, list[str], dict | None]]:
    """Yield each run's name, config and overrides, and its test data unless the config names it."""
    series, speech, translation = (write_demo(kind, folder / kind)[0] for kind in ("series", "speech", "translation"))
    random = np.random.default_rng(0)
    classes = {
        "data": {"train": waves(600, random)},
        "inputs": {"x": {"type": "series"}},
        "output": {"type": "classes"},
    }
    forecast = ["output={type: values, columns: [angle], horizon: 5, quantiles: [0.1, 0.9]}", "data.window=20"]
    yield "series to values", series, [], None
    yield "series to classes", classes, [], waves(100, random)
    yield "forecast", series, [*forecast, "inputs.motion={type: series, columns: [angle]}"], None
    yield "speech, CTC", speech, [], None
    yield "speech, ASG", speech, ["output.criterion=asg", "output.tokenizer=characters"], None
    yield "translation, Transformer", translation, [], None
    recurrent = ["inputs.english.layers=[{lstm: 64}]", "output={type: text, decoder: {type: lstm, size: 64}}"]
    yield "translation, LSTM", translation, [*recurrent, "output.search.length_allowance=4"], None
    if base_model != "none":
        base = {"type": "audio", "base_model": {"name": base_model, "learn": "all"}}
        fine_tuning = [f"inputs.speech={json.dumps(base)}", "output={type: transcript}", "train.learning_rate=5e-5"]
        yield "speech, from a base model", speech, fine_tuning, None


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--device", default="cuda")
    parser.add_argument("--steps", type=int, default=200, help="of each run")
    parser.add_argument("--base-model", default="hf:facebook/wav2vec2-base-960h", help="for speech; or `none`")
    args = parser.parse_args()
    budget = [f"train.steps={args.steps}", "train.epochs=null", f"train.evaluate_every={math.ceil(args.steps / 2)}"]
    print(f"\n{device_name(chosen_device(args.device))}, {harness.hardware()}\n")
    print(harness.row("Run", "Seconds", "Loss, first half", "Second half", "Test loss", "On the CPU", "Passes"))
    print(harness.row("---", *["---:"] * 6))
    failed = False
    with tempfile.TemporaryDirectory() as folder:
        for index, (name, config, overrides, test) in enumerate(runs(Path(folder), args.base_model)):
            run_dir, started = Path(folder, str(index)), time.perf_counter()
            overrides = [*overrides, *budget, f"train.device={args.device}", f"run_dir={json.dumps(str(run_dir))}"]
            model = seqwright.train(config, overrides=overrides, quiet=True)
            seconds = time.perf_counter() - started
            records = map(json.loads, (run_dir / "metrics.jsonl").read_text().splitlines())
            first, *_, last = (record["train"]["loss"] for record in records if "train" in record)
            here, on_cpu = (
                each.evaluate(test, allow=["worse-than-baseline"]).metrics["loss"]
                for each in (model, seqwright.load(run_dir))
            )
            passes = last < first and math.isclose(here, on_cpu, rel_tol=TOLERANCE, abs_tol=1e-4)
            losses = (f"{each:.4g}" for each in (first, last, here, on_cpu))
            print(harness.row(name, f"{seconds:.1f}", *losses, "yes" if passes else "NO"), flush=True)
            failed |= not passes
    return failed


if __name__ == "__main__":
    sys.exit(main())
