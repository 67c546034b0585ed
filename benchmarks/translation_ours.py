"""Seqwright's side of `translation.py`. Takes a config file and a number of threads."""

import sys

from translation_rounds import Rounds


def train(config: str, threads: int) -> None:
    rounds = Rounds(threads)  # before torch starts any thread

    import torch

    import seqwright
    from seqwright.training.trainer import Trainer

    report = Trainer._report

    def report_and_count(trainer, update, *args, **kwargs):
        report(trainer, update, *args, **kwargs)
        rounds.after_step(round(update.weight))

    Trainer._report = report_and_count
    torch.set_num_threads(threads)
    seqwright.train(config, restart=True, quiet=True)


if __name__ == "__main__":
    train(sys.argv[1], int(sys.argv[2]))
