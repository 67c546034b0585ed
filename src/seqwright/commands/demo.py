"""`demo` writes generated data and a config, and runs the other commands on them."""

from itertools import islice
from pathlib import Path

from seqwright.commands import terminal
from seqwright.commands.evaluate import evaluate
from seqwright.commands.model_and_data_arguments import load_model
from seqwright.commands.predict import Wanted, prediction_lines
from seqwright.commands.train import train
from seqwright.demo import write_demo
from seqwright.inference.predictor import Predictor

_PREDICTIONS_SHOWN = 5


def demo(kind: str, folder: Path) -> int:
    """Train, evaluate and predict in `folder`, showing each command as the user would type it."""
    config, new_data = write_demo(kind, folder)
    run_dir = folder / "runs" / config.stem
    terminal.say(f"$ seqwright train {config}")
    if status := train(config):
        return status
    terminal.say(f"\n$ seqwright evaluate {run_dir}")
    evaluate(run_dir)
    terminal.say(f"$ seqwright predict {run_dir} {new_data} | head -{_PREDICTIONS_SHOWN}")
    model = load_model(run_dir)
    lines = prediction_lines(model, Wanted(), Predictor(model.network, model.spec).for_data([new_data]))
    terminal.print_lines(islice(lines, _PREDICTIONS_SHOWN))
    terminal.say(f"\nTo train on your own data, copy {config} and change its paths.")
    return 0
