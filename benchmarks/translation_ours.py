"""Seqwright's side of `translation.py`. Takes a config file and a number of threads."""

import sys
from pathlib import Path

from translation_rounds import Rounds


def train(config: str, threads: int) -> None:
    rounds = Rounds(threads)  # before torch starts any thread

    import torch

    import seqwright
    from seqwright.compat import opennmt
    from seqwright.training.metrics_log import MetricsLogger

    report = MetricsLogger.step

    def report_and_count(journal, update, *args, **kwargs):
        report(journal, update, *args, **kwargs)
        rounds.after_step(round(update.weight))

    MetricsLogger.step = report_and_count
    torch.set_num_threads(threads)
    is_foreign = opennmt.is_config(Path(config))
    seqwright.train(opennmt.loader([Path(config)], "NMTSmallV1") if is_foreign else config, restart=True, quiet=True)


if __name__ == "__main__":
    train(sys.argv[1], int(sys.argv[2]))
