"""The commands and their flags. Each imports its work only when called, so that help answers at once."""

import os
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

from cyclopts import App, CycloptsError, Parameter, validators

from seqwright.cli import terminal
from seqwright.findings import Code, RefusedError, certain_match, quoted, refusal, suggestion

app = App(
    name="seqwright",
    help="Train, evaluate and export sequence models: speech to text, translation, time series.",
    default_parameter=Parameter(negative=()),
    help_format="plaintext",
    suppress_keyboard_interrupt=False,
    result_action="return_value",
)

Overrides = Annotated[
    Sequence[str], Parameter(name="--set", help="Override a setting, as KEY=VALUE. Repeatable.", show_default=False)
]
Allow = Annotated[
    Sequence[str], Parameter(help="Overrule the findings with this code. Repeatable.", show_default=False)
]
Json = Annotated[bool, Parameter(help="Print JSON.", show_default=False)]
TrustCode = Annotated[bool, Parameter(help="Let the model import the modules that it names.", show_default=False)]
Flag = Annotated[bool, Parameter(show_default=False)]
Count = Annotated[int, Parameter(validator=validators.Number(gte=1, lte=1000))]
Size = Annotated[int | None, Parameter(validator=validators.Number(gte=1, lt=2**31))]

_DEMOS = ("series", "speech", "translation")
# What the interface reserves for features still to come.
_RESERVED_COMMANDS = ("export", "report", "onmt-main", "onmt-build-vocab")
_RESERVED_FLAGS = ("--model-type", "--model", "--auto-config")


@app.command(sort_key=0)
def demo(kind: str = "series", folder: Path | None = None, /) -> int:
    """Write generated data and a config, then check, train, evaluate and predict.

    Args:
        kind: series, speech or translation.
        folder: Where to leave the files, as a template for your own. By default, demo/KIND.
    """
    if kind not in _DEMOS:
        if folder or certain_match(kind, _DEMOS):
            raise terminal.UsageError(f"there is no demo {quoted(kind)}; {suggestion(kind, _DEMOS, 'demos')}")
        kind, folder = _DEMOS[0], Path(kind)
    from seqwright.cli import commands

    return commands.demo(kind, folder or Path("demo", kind))


@app.command(sort_key=1)
def check(
    file: Path,
    /,
    *,
    json: Json = False,
    fix: Flag = False,
    features: Size = None,
    labels: Size = None,
    overrides: Overrides = (),
    allow: Allow = (),
) -> int:
    """Find out in seconds whether a run can work.

    Args:
        file: A config, a wav2letter flags file, or a bare .arch file.
        fix: Apply the edits that are certain, keeping the original as FILE.orig.
        features: For a bare .arch file, its NFEAT.
        labels: For a bare .arch file, its NLABEL, the blank included.
    """
    codes = terminal.codes(allow)
    from seqwright.cli import commands

    return commands.check(file, overrides, codes, as_json=json, fix=fix, features=features, labels=labels)


@app.command(sort_key=2)
def train(
    config: Path,
    /,
    *,
    resume: Flag = False,
    restart: Flag = False,
    devices: Annotated[Count, Parameter(show=False)] = 1,
    overrides: Overrides = (),
    allow: Allow = (),
) -> int:
    """Check, then train or resume. The best model is RUN_DIR/model.safetensors.

    Args:
        config: The config.
        resume: Go on from the checkpoint even though settings other than the budget have changed.
        restart: Move an earlier run aside and start again.
    """
    if resume and restart:
        raise terminal.UsageError("pass `--resume` or `--restart`, not both")
    if devices > 1:
        raise refusal(Code.NOT_SUPPORTED, "`--devices` is not supported yet", help="train in one process")
    codes = terminal.codes(allow)
    from seqwright.cli import commands

    return commands.train(config, overrides, codes, "resume" if resume else "restart" if restart else "ask")


@app.command(sort_key=3)
def evaluate(
    model: Path, /, *data: str, json: Json = False, trust_code: TrustCode = False, overrides: Overrides = ()
) -> int:
    """Score a model in the data's own units, beside the trivial baselines.

    Args:
        model: A model file, or the folder of a run.
        data: One file, or NAME=PATH for each input and for `output`. By default, the config's test data.
    """
    from seqwright.cli import commands

    return commands.evaluate(model, data, overrides, as_json=json, trust_code=trust_code)


@app.command(sort_key=4)
def predict(
    model: Path,
    /,
    *inputs: str,
    output: Path | None = None,
    json: Json = False,
    n_best: Count = 1,
    probabilities: Flag = False,
    words: Flag = False,
    trust_code: TrustCode = False,
    overrides: Overrides = (),
) -> int:
    """Predict, in input order: text as lines, values and classes as CSV.

    Args:
        model: A model file, or the folder of a run.
        inputs: Files of examples or recordings; or NAME=PATH for each input.
        output: Write to this file instead of standard output.
        n_best: Give this many texts for each example, best first.
        probabilities: Add the probability of each class.
        words: Give each word of a transcript with its start, end and confidence.
    """
    if not inputs:
        raise terminal.UsageError("name the file to predict for, after the model")
    from seqwright.cli import commands

    return commands.predict(
        model,
        inputs,
        output,
        overrides,
        as_json=json,
        n_best=n_best,
        probabilities=probabilities,
        words=words,
        trust_code=trust_code,
    )


@app.command(sort_key=5)
def convert(file: Path, /, *, overrides: Overrides = (), allow: Allow = ()) -> int:
    """Print the native config for another tool's.

    Args:
        file: A wav2letter flags file.
    """
    codes = terminal.codes(allow)
    from seqwright.cli.convert import convert

    return convert(file, overrides, codes)


@app.command(sort_key=6)
def wav2letter(*arguments: str) -> int:
    """Run wav2letter's train, continue, fork, test or decode, with its own flags."""
    from seqwright.cli.wav2letter import main

    return main(arguments)


def main(arguments: Sequence[str] | None = None) -> int:
    """The exit status: 0 done, 1 a fault in the user's files or a failed run, 2 a wrong call."""
    arguments = sys.argv[1:] if arguments is None else arguments
    # OpenMP's workers spin for milliseconds between operators. Beside any other busy process, that takes the core
    # from the very thread that they wait for, and training slows tenfold. It is read when torch is first imported.
    if "OMP_WAIT_POLICY" not in os.environ:
        os.environ.setdefault("GOMP_SPINCOUNT", "3000")
    try:
        if arguments and arguments[0] in _RESERVED_COMMANDS:
            raise refusal(Code.NOT_SUPPORTED, f"`seqwright {arguments[0]}` is not supported yet")
        for flag in _RESERVED_FLAGS:
            if "check" in arguments[:1] and any(argument.partition("=")[0] == flag for argument in arguments):
                raise refusal(Code.NOT_SUPPORTED, f"`{flag}`, for other tools' files, is not supported yet")
        with terminal.showing_messages():
            if arguments and arguments[0] == wav2letter.__name__:
                return wav2letter(*arguments[1:])  # its flags follow rules of their own
            return int(app(arguments, exit_on_error=False) or 0)
    except CycloptsError:
        return 2  # it has said why
    except terminal.UsageError as error:
        terminal.say(f"error: {error}")
        return 2
    except RefusedError as refused:
        terminal.show_findings(refused.findings)
    except KeyboardInterrupt:
        terminal.say("interrupted; a run goes on from its last checkpoint when started again")
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # as with `| head`; Python would flush again
    return 1
