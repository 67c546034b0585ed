"""This module declares the commands and their flags. Each imports its work when called, so help answers at once."""

import errno
import itertools
import os
import sys
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Annotated, Literal

from cyclopts import App, CycloptsError, Parameter, validators

from seqwright.commands import terminal
from seqwright.commands.explain import explanation, overview
from seqwright.commands.startup import importing
from seqwright.files import protecting_inputs
from seqwright.findings import (
    Code,
    Finding,
    Findings,
    Location,
    RefusedError,
    certain_match,
    quoted,
    safe_console,
    suggestion,
)
from seqwright.serving.limits import Limits

_WIDEST_ERROR = 120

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
Ensemble = Annotated[
    Sequence[Path], Parameter(help="Answer together with this model too. Repeatable.", show_default=False)
]
Json = Annotated[bool, Parameter(help="Print JSON.", show_default=False)]
TrustCode = Annotated[bool, Parameter(help="Let the model import the modules that it names.", show_default=False)]
Device = Annotated[str, Parameter(help="auto, cpu, cuda, cuda:N or mps.")]
Precision = Annotated[Literal["float32", "int8"], Parameter(help="int8 is quicker, and runs on the CPU.")]
Flag = Annotated[bool, Parameter(show_default=False)]
Count = Annotated[int, Parameter(validator=validators.Number(gte=1, lte=1000))]
Size = Annotated[int | None, Parameter(validator=validators.Number(gte=1, lt=2**31))]
Most = Annotated[int, Parameter(validator=validators.Number(gte=1, lt=2**31))]
ModelType = Annotated[str | None, Parameter(help="For OpenNMT-tf's files, a model of its catalog.")]
ModelFile = Annotated[Path | None, Parameter(name="--model", help="For OpenNMT-tf's files, the model's Python file.")]
AutoConfig = Annotated[
    bool, Parameter(help="For OpenNMT-tf's files, add the model's own settings.", show_default=False)
]
Subtitles = Annotated[Literal["srt", "vtt"] | None, Parameter(help="Write subtitles. `--output NAME.srt` implies it.")]

Rows = Annotated[int | None, Parameter(validator=validators.Number(gte=0, lt=2**31))]
Paths = Annotated[Sequence[Path], Parameter(consume_multiple=True, show_default=False)]

_DEMOS = ("series", "speech", "translation")
_places = itertools.count()


def command(function: Callable[..., int]) -> Callable[..., int]:
    """Declare a command. Help lists them in the order in which they stand here."""
    return app.command(function, sort_key=next(_places))


@command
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
    with importing():
        from seqwright.commands.demo import demo

    return demo(kind, folder or Path("demo", kind))


@command
def init(
    *data: Path,
    output: Path = Path("config.yaml"),
    dev: Paths = (),
    test: Paths = (),
    target: Annotated[Sequence[str], Parameter(consume_multiple=True, show_default=False)] = (),
    type: Literal["values", "classes", "transcript", "text"] | None = None,
    group_by: str | None = None,
    time: str | None = None,
    horizon: Rows = None,
    window: Size = None,
    known_ahead: Annotated[Sequence[str], Parameter(consume_multiple=True, show_default=False)] = (),
    absent: Literal["zero", "unknown"] | None = None,
    streaming: Flag = False,
    base_model: str | None = None,
) -> int:
    """Look at your data, write a first config, and check it. It asks only what the files cannot tell.

    Without a terminal it takes the likely answer and says so; where there is none, it names the flag to pass.

    Args:
        data: Files or folders. Those with dev, val or test in their names are taken as such.
        output: Where to write the config.
        dev: The dev data, if its names do not tell.
        test: The test data, if its names do not tell.
        target: The columns to predict; or, of several files, the one that holds the targets.
        type: What the targets are.
        group_by: The column that tells a table's sequences apart, several as `store,item`, or `none`.
        time: The column of times, several as `date,hour`, or `none`.
        horizon: Forecast so many rows ahead; 0 predicts a column from the others.
        window: Cut the series into examples of so many rows.
        known_ahead: For a forecast, the columns whose future is known.
        absent: For a forecast, what the targets are at a time that has no row.
        streaming: For recordings, write a network that answers live with little delay.
        base_model: A pretrained model to start from, as hf:ORG/NAME or a folder; or `none`.
    """
    if not data:
        raise terminal.UsageError("name the files or folders that hold your data")
    if os.path.lexists(output):
        raise terminal.UsageError(f"`{output}` exists; remove it, or pass `--output` with another name")
    with importing():
        from seqwright.commands import init
        from seqwright.init import Questions

    questions = Questions(
        init.ask, target, type, group_by, time, horizon, window, tuple(known_ahead), absent, base_model, streaming
    )
    return init.init(data, dev, test, questions, output)


@command
def check(
    file: Path,
    /,
    *more: Path,
    json: Json = False,
    fix: Flag = False,
    features: Size = None,
    labels: Size = None,
    model_type: ModelType = None,
    model_file: ModelFile = None,
    auto_config: AutoConfig = False,
    overrides: Overrides = (),
    allow: Allow = (),
) -> int:
    """Find out in seconds whether a run can work.

    Args:
        file: A config, a wav2letter flags file, an OpenNMT-tf YAML file, or a bare .arch file.
        more: Further OpenNMT-tf files, merged from left to right.
        fix: Apply the edits that are certain, keeping the original as FILE.orig.
        features: For a bare .arch file, its NFEAT.
        labels: For a bare .arch file, its NLABEL, the blank included.
    """
    codes = terminal.codes(allow)
    with importing():
        from seqwright import api
        from seqwright.arch import is_arch
        from seqwright.commands.check import check
        from seqwright.compat.detection import source_of_arguments
        from seqwright.compat.opennmt.run_config import ConfigFlags

    source = source_of_arguments(ConfigFlags([file, *more], model_type, model_file, auto_config))
    if (features or labels) and not (source == file and (is_arch(file) or not file.is_file())):
        raise terminal.UsageError("`--features` and `--labels` are for a bare `.arch` file; a config decides both")
    make_report = partial(api.check, source, overrides=overrides, allow=codes, features=features, labels=labels)
    return check(make_report, as_json=json, fix=fix)


@command
def train(
    config: Path,
    /,
    *,
    resume: Flag = False,
    restart: Flag = False,
    devices: Count = 1,
    overrides: Overrides = (),
    allow: Allow = (),
) -> int:
    """Check, then train or resume. The best model is RUN_DIR/model.safetensors.

    Args:
        config: The config.
        resume: Continue from the checkpoint even though settings other than the budget have changed.
        restart: Move an earlier run aside and start again.
        devices: Train in so many processes, one for each GPU or share of the cores.
    """
    on_change, codes = terminal.on_change(resume, restart), terminal.codes(allow)
    with importing():
        from seqwright.commands.train import train
        from seqwright.compat.detection import native_source

    return train(native_source(config), overrides, codes, on_change, devices)


@command
def evaluate(
    model: Path,
    /,
    *data: str,
    json: Json = False,
    by: Annotated[Sequence[str], Parameter(show_default=False)] = (),
    details: Path | None = None,
    report: Path | None = None,
    ensemble: Ensemble = (),
    device: Device = "auto",
    precision: Precision = "float32",
    trust_code: TrustCode = False,
    overrides: Overrides = (),
    allow: Allow = (),
) -> int:
    """Score a model in the data's own units, beside the trivial baselines.

    Args:
        model: A model file, the folder of a run, or a base model such as hf:ORG/NAME.
        data: One file, or NAME=PATH for each input and for `output`, which further references repeat. By default, the
            config's test data.
        by: Also score the examples of each value of this column, or of each `length`. Repeatable.
        details: Write each example with its answer and its score to this .csv, .tsv or .jsonl file.
        report: Write a page with the worst examples first to this .html file.
    """
    codes = terminal.codes(allow)
    with importing():
        from seqwright.commands.evaluate import evaluate

    return evaluate(
        model,
        data,
        overrides,
        codes,
        as_json=json,
        by=by,
        details=details,
        report=report,
        device=device,
        precision=precision,
        ensemble=ensemble,
        trust_code=trust_code,
    )


@command
def compare(
    a: Path,
    b: Path,
    /,
    *data: str,
    json: Json = False,
    trust_code: TrustCode = False,
    overrides: Overrides = (),
    set_b: Annotated[Sequence[str], Parameter(show_default=False)] = (),
    allow: Allow = (),
) -> int:
    """Score two models on the same data, and test whether they differ by more than chance.

    Args:
        a: A model file, or the folder of a run.
        b: Another.
        data: As for `evaluate`.
        set_b: As --set, but for B alone, to compare two searches with one model. Repeatable.
    """
    codes = terminal.codes(allow)
    with importing():
        from seqwright.commands.evaluate import compare

    return compare((a, b), data, (overrides, [*overrides, *set_b]), codes, as_json=json, trust_code=trust_code)


@command
def backtest(
    config: Path,
    /,
    *,
    origins: Annotated[int, Parameter(validator=validators.Number(gte=1, lt=2**20))] = 3,
    json: Json = False,
    resume: Flag = False,
    restart: Flag = False,
    overrides: Overrides = (),
    allow: Allow = (),
) -> int:
    """Train a forecast on the rows before the first of several origins, and score it from each one.

    Args:
        config: The config of a forecast. The run goes to its RUN_DIR-backtest-N, for N origins.
        origins: How many. They lie a horizon apart, and the last horizon ends with the data.
        resume: Go on from an earlier backtest's checkpoint even though settings have changed.
        restart: Move an earlier backtest aside and start again.
    """
    on_change, codes = terminal.on_change(resume, restart), terminal.codes(allow)
    with importing():
        from seqwright.commands.backtest import backtest

    return backtest(config, origins, overrides, codes, on_change, as_json=json)


@command
def predict(
    model: Path,
    /,
    *inputs: str,
    output: Path | None = None,
    json: Json = False,
    n_best: Count = 1,
    probabilities: Flag = False,
    words: Flag = False,
    format: Subtitles = None,
    plot: Path | None = None,
    stream: Flag = False,
    pseudo_labels: float | None = None,
    ensemble: Ensemble = (),
    device: Device = "auto",
    precision: Precision = "float32",
    trust_code: TrustCode = False,
    overrides: Overrides = (),
    allow: Allow = (),
) -> int:
    """Predict, in input order: text as lines, values and classes as CSV.

    Args:
        model: A model file, the folder of a run, or a base model such as hf:ORG/NAME.
        inputs: Files or folders of examples or recordings, or - for standard input; or NAME=PATH for each input.
        output: Write to this file instead of standard output.
        n_best: Give this many texts for each example, best first.
        probabilities: Add the probability of each class.
        words: Give each word of a transcript with its start, end and confidence.
        plot: Also draw each forecast with its history and its band, in this .html or .svg file.
        stream: Follow a pipe of WAV or CSV, and answer while it is open.
        pseudo_labels: Write a list to train on, of the recordings whose transcripts have at least this confidence.
    """
    if not inputs:
        raise terminal.UsageError("name the file to predict for, after the model")
    codes = terminal.codes(allow)
    if pseudo_labels is not None:
        if json or n_best > 1 or probabilities or words or format or plot or stream:
            raise terminal.UsageError("`--pseudo-labels` writes a list of recordings, so ask for no other form")
        if not 0 <= pseudo_labels <= 1:
            raise terminal.UsageError("`--pseudo-labels` takes a confidence from 0 to 1")
        with importing():
            from seqwright.commands.pseudo_labels import write_pseudo_labels

        return write_pseudo_labels(
            model, inputs, pseudo_labels, output, overrides, codes, ensemble, trust_code, device, precision
        )
    if stream:
        if len(inputs) > 1 or output or format or plot or ensemble or n_best > 1:
            raise terminal.UsageError(
                "`--stream` takes one input, and no `--output`, `--format`, `--plot`, `--ensemble` or `--n-best`"
            )
        with importing():
            from seqwright.commands.model_and_data_arguments import load_model
            from seqwright.commands.predict import Wanted
            from seqwright.commands.predict_stream import follow

        loaded = load_model(model, overrides, trust_code, (), device, precision)
        return follow(loaded, inputs[0], Wanted(json, 1, probabilities, words), codes)
    with importing():
        from seqwright.commands.predict import predict

    return predict(
        model,
        inputs,
        output,
        overrides,
        codes,
        as_json=json,
        n_best=n_best,
        probabilities=probabilities,
        words=words,
        format=format,
        plot=plot,
        device=device,
        precision=precision,
        ensemble=ensemble,
        trust_code=trust_code,
    )


@command
def align(
    model: Path,
    audio: Path,
    text: Path,
    /,
    *,
    output: Path | None = None,
    format: Subtitles = None,
    json: Json = False,
    trust_code: TrustCode = False,
) -> int:
    """Find when each word of a known transcript was spoken.

    Args:
        model: A model file, or the folder of a run.
        audio: A recording of any length.
        text: A file with what is said in it.
        output: Write to this file instead of standard output.
    """
    with importing():
        from seqwright.commands.align import align

    return align(model, audio, text, output, format, as_json=json, trust_code=trust_code)


@command
def score(
    model: Path,
    /,
    *data: str,
    json: Json = False,
    trust_code: TrustCode = False,
    overrides: Overrides = (),
    allow: Allow = (),
) -> int:
    """Give the log-probability of each target text, a line each.

    Args:
        model: A model file, the folder of a run, or a base model such as hf:ORG/NAME.
        data: One file, or NAME=PATH for each input and for `output`. By default, the config's test data.
    """
    codes = terminal.codes(allow)
    with importing():
        from seqwright.commands.predict import score

    return score(model, data, overrides, codes, as_json=json, trust_code=trust_code)


@command
def serve(
    *models: str,
    host: str = "127.0.0.1",
    port: Annotated[int, Parameter(validator=validators.Number(gte=0, lt=2**16))] = 8000,
    no_key: Flag = False,
    max_megabytes: Most = Limits.megabytes,
    max_seconds: Most = Limits.seconds,
    max_examples: Most = Limits.examples,
    max_rows: Most = Limits.rows,
    max_characters: Most = Limits.characters,
    max_queue: Count = Limits.queue,
    max_streams: Count = Limits.streams,
    device: Device = "auto",
    precision: Precision = "float32",
    trust_code: TrustCode = False,
    overrides: Overrides = (),
) -> int:
    """Answer over HTTP, also as OpenAI and TensorFlow Serving do, with a page to try the model.

    Args:
        models: Model files or folders of runs, each perhaps as NAME=MODEL.
        host: The address to listen on. Any but loopback needs a key in SEQWRIGHT_API_KEY.
        port: The port; 0 takes any free one.
        no_key: Answer whoever can reach the address.
        max_megabytes: The largest request, in MiB.
        max_seconds: The most audio in a request or a stream.
        max_examples: The most examples in a request.
        max_rows: The most rows in a request or a stream.
        max_characters: The most text in a request.
        max_queue: The most requests under way; further ones get status 503.
        max_streams: The most open streams.
    """
    if not models:
        raise terminal.UsageError("name the model to serve")
    with importing():
        from seqwright.commands.serve import serve

    limits = Limits(max_megabytes, max_seconds, max_examples, max_rows, max_characters, max_queue, max_streams)
    return serve(
        models, host, port, limits, overrides, no_key=no_key, trust_code=trust_code, device=device, precision=precision
    )


@command
def export(
    model: Path,
    /,
    *,
    output: Path,
    to: Literal["onnx", "ctranslate2", "transformers"] = "onnx",
    quantization: Literal["float32", "int8"] = "float32",
    streaming: Flag = False,
    trust_code: TrustCode = False,
) -> int:
    """Write a model for another runtime, and verify that it gives the same results.

    Args:
        model: A model file, the folder of a run, or a base model such as hf:ORG/NAME.
        output: A file; for a `text` output or for transformers, a folder.
        to: The format.
        quantization: The type in which the weights are stored.
        streaming: Write an ONNX graph that takes a piece at a time, with its state.
    """
    with importing():
        from seqwright.commands.export import export
        from seqwright.inference import Model

    return export(Model.load(model, trust_code=trust_code), model, to, output, quantization, streaming)


@command
def inspect(model: Path, /, *, json: Json = False, trust_code: TrustCode = False) -> int:
    """Show what a model file holds, and what it expects.

    Args:
        model: A model file, a checkpoint, the folder of a run, or a base model such as hf:ORG/NAME.
    """
    with importing():
        from seqwright.commands.inspect import inspect

    return inspect(model, as_json=json, trust_code=trust_code)


@command
def report(run_dir: Path, /) -> int:
    """Write a run's curves, findings and pictures of predictions to RUN_DIR/report.html.

    Args:
        run_dir: The folder of a run, finished or not.
    """
    with importing():
        from seqwright.report import write_report

    terminal.print_lines([str(write_report(run_dir))])
    return 0


@command
def convert(
    file: Path,
    /,
    *more: Path,
    model_type: ModelType = None,
    model_file: ModelFile = None,
    auto_config: AutoConfig = False,
    output: Path | None = None,
    checkpoint_path: Path | None = None,
    overrides: Overrides = (),
    allow: Allow = (),
) -> int:
    """Print the native config for another tool's, or make a model file of what OpenNMT-tf has trained.

    Args:
        file: A wav2letter flags file, or an OpenNMT-tf YAML file.
        more: Further OpenNMT-tf files, merged from left to right.
        output: Write the model of `model_dir` to this file, in place of printing the config.
        checkpoint_path: With `--output`, another checkpoint or folder.
    """
    if checkpoint_path and not output:
        raise terminal.UsageError("`--checkpoint-path` needs `--output FILE`")
    findings = Findings(terminal.codes(allow))
    with importing():
        from seqwright.compat.detection import convert, convert_model
        from seqwright.compat.opennmt.run_config import ConfigFlags
        from seqwright.settings.yaml import as_yaml

    flags = ConfigFlags([file, *more], model_type, model_file, auto_config)
    with findings.scope():
        if output:
            convert_model(flags, checkpoint_path, output, overrides, findings)
        text = str(output) if output else as_yaml(convert(flags, overrides, findings))
    findings.raise_errors()
    terminal.show_findings(findings)
    terminal.print_lines(text.splitlines())
    return 0


@command
def explain(code: str | None = None, /) -> int:
    """Say what causes a finding, and what to do about it.

    Args:
        code: As in `error[CODE]`. Without one, all codes are listed.
    """
    terminal.print_lines(overview() if code is None else explanation(*terminal.codes([code])))
    return 0


@command
def schema() -> int:
    """Print the config's JSON Schema, with which an editor completes and explains its keys."""
    from seqwright.config.json_schema import json_schema_text

    terminal.print_lines([json_schema_text()])
    return 0


@command
def wav2letter(*arguments: str) -> int:
    """Run wav2letter's train, continue, fork, test, decode or align, with its own flags."""
    from seqwright.compat.wav2letter.command_line import parse

    if (parsed := parse(arguments)) is None:
        return 0
    with importing():
        from seqwright.compat.wav2letter.commands import run

    return run(parsed)


@command
def onmt_main(*arguments: str) -> int:
    """Run OpenNMT-tf's train, eval, infer, score, export and the rest, with its own flags."""
    from seqwright.compat.opennmt.command_line import parse

    if (parsed := parse(arguments)) is None:
        return 0
    with importing():
        from seqwright.compat.opennmt.commands import run

    return run(parsed)


@command
def onmt_build_vocab(*arguments: str) -> int:
    """Build a vocabulary as OpenNMT-tf does, with its own flags."""
    from seqwright.compat.opennmt.build_vocab import build_vocab

    return build_vocab(arguments)


# Their flags follow rules of their own.
_FOREIGN_COMMANDS = {"wav2letter": wav2letter, "onmt-main": onmt_main, "onmt-build-vocab": onmt_build_vocab}


def main(arguments: Sequence[str] | None = None) -> int:
    """Run a command, and return its exit status: 0 done, 1 a fault in the files or a failed run, 2 a wrong call."""
    arguments = sys.argv[1:] if arguments is None else arguments
    # OpenMP's workers spin for milliseconds between operators. Beside any other busy process, that takes the core
    # from the very thread that they wait for, and training slows tenfold. It is read when torch is first imported.
    if "OMP_WAIT_POLICY" not in os.environ:
        os.environ.setdefault("GOMP_SPINCOUNT", "3000")
    with terminal.guarding_streams(), terminal.showing_messages(), protecting_inputs():
        return _run(arguments)


def _run(arguments: Sequence[str]) -> int:
    try:
        if arguments and arguments[0] in _FOREIGN_COMMANDS:
            return _FOREIGN_COMMANDS[arguments[0]](*arguments[1:])
        errors = safe_console(stderr=True)
        errors.width = min(errors.width, _WIDEST_ERROR)  # a wrong call is shown in a box as wide as the console
        return int(app(arguments, exit_on_error=False, error_console=errors) or 0)
    except CycloptsError:
        return 2  # it has said why
    except terminal.UsageError as error:
        terminal.say(f"error: {error}")
        return 2
    except RefusedError as refused:
        terminal.show_findings(refused.findings)
    except (MemoryError, RuntimeError) as error:
        from seqwright.ops.devices import is_out_of_memory

        if not is_out_of_memory(error):
            raise
        message = f"memory has run out: {str(error).partition('. ')[0]}".removesuffix(": ")
        help = "see what else uses it; to do without a GPU, set CUDA_VISIBLE_DEVICES to nothing"
        terminal.show_findings([Finding("error", Code.OUT_OF_MEMORY, message, help=help)])
    except KeyboardInterrupt:
        terminal.say("interrupted; if it was training, the same command goes on from the last checkpoint")
    except BrokenPipeError:
        pass  # as with `| head`, whose reader has all that it wants
    except OSError as error:  # even `Path.exists` raises these two, wherever a path is looked at
        if error.errno not in (errno.EACCES, errno.ENAMETOOLONG) or not error.filename:
            raise
        message, at = f"this path cannot be used: {error.strerror}", Location(str(error.filename))
        terminal.show_findings([Finding("error", Code.UNREADABLE_FILE, message, at, "name a file that you may open")])
    return 1
