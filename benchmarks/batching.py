"""The share of a training step that goes to reading and batching, for each config given."""

import time

import harness
import torch

import seqwright
from seqwright.training.learner import Learner

STEPS = 14


def measure(config: str) -> tuple[float, float]:
    """Seconds for one step's batches, its share of the epoch's shuffle included, and for the whole step."""
    plan = seqwright.check(config).plan
    if plan is None:
        raise SystemExit(f"{config} does not pass `seqwright check`")
    learner, started = Learner(plan), time.perf_counter()
    epoch = plan.updates(0)
    shuffle = (time.perf_counter() - started) / len(epoch)
    updates = epoch[:STEPS]
    reading, stepping = harness.median_seconds(
        lambda: [plan.train.take(indices).padded(learner.device) for batches in updates for indices in batches],
        lambda: [learner.update(batches, step, 1e-5) for step, batches in enumerate(updates)],
        rounds=3,
    )
    return shuffle + reading / len(updates), shuffle + stepping / len(updates)


def main() -> None:
    parser = harness.parser(__doc__)
    parser.add_argument("configs", nargs="+")
    args = parser.parse_args()
    print(f"\n{harness.hardware()}\n")
    print(harness.row("Config", "Threads", "Batch, ms", "Step, ms", "Share"))
    print(harness.row("---", *["---:"] * 4))
    for config in args.configs:
        for threads in args.threads:
            torch.set_num_threads(threads)
            batch, step = measure(config)
            print(harness.row(config, str(threads), f"{batch * 1e3:.2f}", f"{step * 1e3:.1f}", f"{batch / step:.1%}"))


if __name__ == "__main__":
    main()
