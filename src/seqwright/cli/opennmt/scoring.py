"""`infer`, `score` and `eval`, in the forms that scripts around OpenNMT-tf read."""

import time
from collections.abc import Sequence
from pathlib import Path

from seqwright.cli import terminal
from seqwright.cli.opennmt.calls import Call
from seqwright.cli.opennmt.runs import find_model, reading_setup
from seqwright.cli.predicting import write_answers
from seqwright.compat.opennmt import Setup
from seqwright.compat.opennmt.evaluation import extra_metrics, scored_metrics
from seqwright.compat.opennmt.prediction import report_other_tokenization, search_override
from seqwright.compat.opennmt.schema import METRICS
from seqwright.compat.opennmt.search import check_n_best
from seqwright.data import OUTPUT
from seqwright.findings import Code, Location, counted, refusal
from seqwright.inference import Model
from seqwright.inference.evaluation import score_split
from seqwright.inference.predictor import Predictor
from seqwright.inference.reading import read_split
from seqwright.outputs import Prediction
from seqwright.tokenizers import TextState
from seqwright.training import Train


def load(call: Call, setup: Setup, details: bool = False) -> Model:
    """With the search that the files ask for now, as upstream."""
    # Scripts pass the same flags to every run.
    for_training = [each for each in call.overrides if each.startswith("train.")]
    for each in for_training:
        setup.findings.add("note", Code.NO_EFFECT, f"this has no effect on `{call.run}`", Location(f"--set {each}"))
    overrides = [search_override(setup, details), *(each for each in call.overrides if each not in for_training)]
    model = Model.load(find_model(call, setup), overrides)
    report_other_tokenization(setup, model.spec)
    return model.to(Train().torch_device())


def infer(call: Call) -> int:
    with reading_setup(call, ("infer",)) as setup:
        check_n_best(setup, "error")
        n_best, alignments = setup["infer.n_best"].value, setup["infer.with_alignments"].value
        model = load(call, setup, details=bool(alignments))
    _refuse_overwriting(call.predictions_file, call.features_file)
    answers = Predictor(model.network, model.spec, n_best=n_best, keep_going=True, allow=call.allow)
    started, with_scores = time.monotonic(), setup["infer.with_scores"].value
    lines = (
        _line([each.score] * with_scores, each.value, [], each, alignments) if each and each.score is not None else ""
        for _, prediction in answers.for_data([_by_input(model, call.features_file)])
        for each in _exactly(n_best, prediction.alternatives or [prediction])
    )
    write_answers(answers, lines, call.predictions_file)
    if call.log_prediction_time:
        seconds = time.monotonic() - started
        terminal.say(f"Total prediction time (s): {seconds:f}")
        terminal.say(f"Average prediction time (s): {seconds / max(len(answers), 1):f}")
    return 0


def score(call: Call) -> int:
    assert call.predictions_file
    with reading_setup(call, ("score",)) as setup:
        model = load(call, setup, details=True)
    _refuse_overwriting(call.output_file, [*call.features_file, call.predictions_file])
    by_token, alignments = setup["score.with_token_level"].value, setup["score.with_alignments"].value
    state = model.spec.states[OUTPUT]
    assert isinstance(state, TextState)

    def line(pair: Prediction) -> str:
        if pair.score is None or pair.token_scores is None:
            return ""
        losses = [" ".join(f"{-each:f}" for each in pair.token_scores[:-1])] * by_token
        return _line([-pair.score], " ".join(state.vocabulary.pieces(pair.value)), losses, pair, alignments)

    answers = Predictor(model.network, model.spec, keep_going=True, allow=call.allow)
    paths = _by_input(model, call.features_file) | {OUTPUT: call.predictions_file}
    pairs = answers.for_data([paths], with_targets=True)
    write_answers(answers, (line(pair) for _, pair in pairs), call.output_file)
    return 0


def evaluate(call: Call) -> int:
    if bool(call.features_file) != bool(call.labels_file):
        raise terminal.UsageError("pass both `--features_file` and `--labels_file`, or neither")
    with reading_setup(call, ("eval",)) as setup:
        model = load(call, setup)
        features = call.features_file or _configured(setup, "eval_features_file")
        labels = call.labels_file or _configured(setup, "eval_labels_file")[0]
    output = model.spec.architecture.output.model_copy(update={"metrics": extra_metrics(setup)})
    split, scored = (
        read_split(model.spec, _by_input(model, features) | {OUTPUT: labels}, call.allow),
        scored_metrics(setup),
    )
    only = None if len(scored) > 1 else next(iter(scored), "loss")
    metrics = score_split(model.network, model.spec.with_output(output), split, only)
    wanted = ("loss", "perplexity", *scored)
    terminal.print_lines([str({theirs: metrics[ours] for theirs, ours in METRICS.items() if ours in wanted})])
    return 0


def _configured(setup: Setup, key: str) -> list[Path]:
    if not (given := setup[f"data.{key}"]).leaves:
        help = "add it under `data`, or pass `--features_file` and `--labels_file`"
        raise refusal(Code.MISSING_KEY, f"`{key}` is missing", given.at, help)
    return [Path(setup.paths.file(each).value) for each in given.leaves]


def _by_input(model: Model, files: Sequence[Path]) -> dict[str, Path]:
    names = model.spec.architecture.inputs
    if len(files) != len(names):
        message = f"the model reads {counted(len(names), 'features file')}, but is given {len(files)}"
        raise refusal(Code.INVALID_VALUE, message, Location.of(files[0]), "name one for each inputter, in their order")
    return dict(zip(names, files, strict=True))


def _exactly(count: int, found: Sequence[Prediction]) -> list[Prediction | None]:
    """Lines are told apart by their position alone, so none may be missing."""
    return [*found, *[None] * (count - len(found))]


def _line(scores: Sequence[float], text: str, more: Sequence[str], whole: Prediction, alignments: str | None) -> str:
    fields = [*(f"{each:f}" for each in scores), text, *more]
    if alignments and whole.attention is not None:
        hard = " ".join(f"{row.argmax()}-{target}" for target, row in enumerate(whole.attention))
        soft = " ; ".join(" ".join(f"{weight:f}" for weight in row) for row in whole.attention)
        fields.append(hard if alignments == "hard" else soft)
    return " ||| ".join(fields)


def _refuse_overwriting(path: Path | None, read: Sequence[Path]) -> None:
    if path and path.resolve() in {file.resolve() for file in read}:
        raise terminal.UsageError(f"this would overwrite `{path}`, which the run reads")
