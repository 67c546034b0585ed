"""The flags of a training run as a whole native config."""

from seqwright.compat.wav2letter.draft import Draft
from seqwright.compat.wav2letter.flags import Flags
from seqwright.compat.wav2letter.network import INPUT, convert_input, convert_output
from seqwright.compat.wav2letter.paths import paths, run_folder
from seqwright.compat.wav2letter.schedule import convert_schedule
from seqwright.findings import Code, refusal
from seqwright.settings import Document, read_assignment

_BUDGET = {("train", "epochs"), ("train", "steps"), ("train", "minutes")}
# These subtract `weightdecay` times the weight, where ours also multiply by the rate.
_DECAY_WITHOUT_RATE = ("amsgrad", "adadelta", "rmsprop")


def is_for_decoding(flags: Flags) -> bool:
    return not flags.peek("train") and not flags.peek("arch") and any(name in flags for name in ("am", "test", "lm"))


def convert_training(flags: Flags, must_exist: bool = True) -> Document:
    """Raises the errors among `flags.findings`: on faulty flags, the native checks would only repeat them."""
    flags.findings.raise_errors()
    if is_for_decoding(flags):
        message, help = "these flags decode, and train nothing", "pass them to `seqwright wav2letter decode`"
        raise refusal(Code.MISSING_KEY, message, flags.at("am", "test", "lm"), help)
    draft = Draft(flags, must_exist)
    draft.put("run_dir", str(run_folder(flags)), "rundir", "runname")
    _convert_data(draft)
    features = convert_input(draft)
    convert_output(draft)
    _convert_batches(draft, features)
    _convert_optimizers(draft)
    convert_schedule(draft)
    _convert_lengths(draft)
    draft.copy("train", seed="seed")
    draft.put("train.select_by", "wer")
    flags.report_unread()
    flags.findings.raise_errors()
    return _with_assignments(draft)


def _convert_data(draft: Draft) -> None:
    flags = draft.flags
    if flags.require("train", "the lists of training recordings"):
        draft.put_paths("data.train", "train")
    draft.put_paths("data.dev", "valid")
    draft.put_paths("data.test", "test")
    if not flags["valid"].strip():
        message = "with no `valid`, a tenth of `train` is set aside to choose the best model"
        flags.report("note", Code.DIFFERENT_BEHAVIOUR, message, ["valid", "train"], "name a list in `--valid`")
    elif len(paths(flags, "valid", must_exist=False)) > 1:
        message = "the `valid` lists are scored as one, so there is one best model and not one for each"
        help = "`seqwright wav2letter test` scores a single list"
        flags.report("note", Code.DIFFERENT_BEHAVIOUR, message, ["valid"], help)


def _convert_batches(draft: Draft, features: str) -> None:
    flags = draft.flags
    strategy = flags["batching_strategy"]
    if strategy.startswith("rand"):
        message = f"`{strategy}` mixes all lengths in a batch, but ours hold recordings of like length"
        flags.report("note", Code.DIFFERENT_BEHAVIOUR, message, ["batching_strategy"], None)
    if not strategy.endswith("dynamic"):
        draft.copy("train", batch_size="batchsize")
    elif flags.require("batching_max_duration", "the milliseconds of audio in a batch"):
        # Upstream counts in the unit of the lists' third column, by convention milliseconds.
        per_second = flags["samplerate"] if features == "raw" else 1000 / max(1, flags["framestridems"])
        frames = round(flags["batching_max_duration"] / 1000 * per_second)
        draft.put("train.batch_size", frames, "batching_max_duration")
        draft.put("train.batch_unit", "frames", "batching_strategy")


def _convert_optimizers(draft: Draft) -> None:
    flags = draft.flags
    kind = _convert_optimizer(draft, "train.optimizer", "netoptim")
    draft.copy("train", learning_rate="lr")
    if kind == "adagrad":  # upstream does not hand it the decay
        draft.put("train.weight_decay", 0.0)
    elif kind in _DECAY_WITHOUT_RATE and flags["weightdecay"] > 0 and flags["lr"] > 0:
        draft.put("train.weight_decay", flags["weightdecay"] / flags["lr"], "weightdecay")
    else:
        draft.copy("train", weight_decay="weightdecay")
    draft.copy("train", clip_norm="maxgradnorm")

    if flags["criterion"] == "ctc":  # it has no weights
        return
    _convert_optimizer(draft, "train.output.optimizer", "critoptim")
    draft.copy("train.output", learning_rate="lrcrit")
    draft.put("train.output.weight_decay", 0.0)
    if flags["lrcrit"] == 0:
        weights = "ASG's transitions" if flags["criterion"] == "asg" else "the decoder's weights"
        message = f"`lrcrit` is 0{'' if 'lrcrit' in flags else ' by default'}, so {weights} never learn"
        help = "set `--lrcrit` above 0; upstream's recipes have between a hundredth of `lr` and `lr` itself"
        flags.report("warning", Code.LEARNING_RATE, message, ["lrcrit", "criterion", "lr"], help)


def _convert_optimizer(draft: Draft, key: str, name: str) -> str:
    kind: str = draft.flags[name]
    draft.put(f"{key}.type", "adamw" if kind in ("adam", "amsgrad") else kind, name)
    if kind == "sgd" and name == "netoptim":
        draft.copy(key, momentum="momentum")
    elif kind == "sgd":
        draft.put(f"{key}.momentum", 0.0)
    else:
        draft.copy(key, epsilon="optimepsilon")
    if kind in ("rmsprop", "adadelta"):
        draft.copy(key, rho="optimrho")
    if kind in ("adam", "amsgrad", "novograd"):
        draft.put(f"{key}.betas", [], "adambeta1", "adambeta2")
        draft.copy(f"{key}.betas", **{"0": "adambeta1", "1": "adambeta2"})
    if kind == "amsgrad":
        draft.put(f"{key}.amsgrad", True, name)
    return kind


def _convert_lengths(draft: Draft) -> None:
    flags = draft.flags
    for field, lowest, highest in ((INPUT, "minisz", "maxisz"), ("output", "mintsz", "maxtsz")):
        for bound, name in (("min", lowest), ("max", highest)):
            value = flags[name]
            if value > 0 if bound == "min" else flags.is_limited(name):
                draft.put(f"train.lengths.{field}.{bound}", value / 1000 if field == INPUT else value, name)


def _with_assignments(draft: Draft) -> Document:
    """Apply each `--set`. One that was saved with a run gives way to a flag that is given now."""
    flags, document = draft.flags, draft.document()
    for given in list(flags.assignments):
        key, value = read_assignment(str(given.value), flags.findings)
        rivals = _BUDGET if key in _BUDGET else {key}
        if not flags.is_fresh(given) and any(map(draft.is_fresh, rivals)):
            flags.assignments.remove(given)
        else:
            document = document.overridden(key, value)
    return document
