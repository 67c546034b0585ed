"""Seqwright's side of `translation.py`. Takes a config file and a number of threads."""

import sys
from pathlib import Path

from translation_rounds import Rounds


def train(config: str, threads: int) -> None:
    rounds = Rounds(threads)  # before torch starts any thread

    import torch

    import seqwright
    from seqwright.compat.opennmt.run_config import ConfigFlags, is_config
    from seqwright.compat.opennmt.train_config import config_loader
    from seqwright.training.health_warnings import Monitor

    report = Monitor.on_step_end

    def report_and_count(monitor, trainer, step):
        report(monitor, trainer, step)
        rounds.after_step(round(step.update.weight))

    Monitor.on_step_end = report_and_count
    torch.set_num_threads(threads)
    is_foreign = is_config(Path(config))
    source = config_loader(ConfigFlags([Path(config)], "NMTSmallV1")) if is_foreign else config
    seqwright.train(source, restart=True, quiet=True)


if __name__ == "__main__":
    train(sys.argv[1], int(sys.argv[2]))
