"""This module converts the flags of a training run to a whole native config: data, network, optimizers and schedule."""

import math

from seqwright.compat.wav2letter.config_builder import ConfigBuilder
from seqwright.compat.wav2letter.flag_table import SEQ2SEQ
from seqwright.compat.wav2letter.flag_values import Flags
from seqwright.compat.wav2letter.paths import paths, run_folder
from seqwright.compat.wav2letter.processes import read_processes
from seqwright.compat.wav2letter.sound_effects import convert_sound_effects
from seqwright.files import read_bytes
from seqwright.findings import Code, Severity, counted, listed, refusal
from seqwright.settings import Document, read_assignment

_BUDGET = {("train", "epochs"), ("train", "steps"), ("train", "minutes")}
# These subtract `weightdecay` times the weight, where ours also multiply by the rate.
_DECAY_WITHOUT_RATE = ("amsgrad", "adadelta", "rmsprop")

INPUT = "speech"
_FEATURES = f"inputs.{INPUT}.features"
_LAYERS = f"inputs.{INPUT}.layers"
_SWITCHES = ("mfsc", "mfcc", "pow")
_FILTERS = {"old": 40, "new": 80}
# Upstream's Transformer criterion has no flags for these.
_HEADS = 4
_FEED_FORWARD_FACTOR = 4
# Up to these, a value looks like a number of epochs. Upstream's own recipes go up to `iter=900`.
_LIKE_EPOCHS = {"iter": 1000, "stepsize": 1000, "linseg": 10}


def is_for_decoding(flags: Flags) -> bool:
    """Tell whether the flags only use a trained model."""
    return not flags.peek("train") and not flags.peek("arch") and any(name in flags for name in ("am", "test", "lm"))


def convert_training(flags: Flags, must_exist: bool = True) -> Document:
    """Return the native config, or raise the errors so far: the native checks would only repeat them."""
    flags.findings.raise_errors()
    if is_for_decoding(flags):
        message, help = "these flags decode, and train nothing", "pass them to `seqwright wav2letter decode`"
        raise refusal(Code.MISSING_KEY, message, flags.at("am", "test", "lm"), help)
    builder = ConfigBuilder(flags, must_exist)
    builder.put("run_dir", str(run_folder(flags)), "rundir", "runname")
    _convert_data(builder)
    features = _convert_input(builder)
    _convert_output(builder)
    processes = read_processes(flags).size
    _convert_batches(builder, features, processes)
    _convert_optimizers(builder)
    _convert_schedule(builder, processes)
    _convert_lengths(builder)
    builder.copy("train", seed="seed")
    builder.put("train.select_by", "wer")
    flags.report_unread()
    flags.findings.raise_errors()
    return _with_assignments(builder)


def _convert_data(builder: ConfigBuilder) -> None:
    flags = builder.flags
    if flags.require("train", "the lists of training recordings"):
        builder.put_paths("data.train", "train")
    builder.put_paths("data.dev", "valid")
    builder.put_paths("data.test", "test")
    if not flags["valid"].strip():
        message = "with no `valid`, a tenth of `train` is set aside to choose the best model"
        flags.report("note", Code.DIFFERENT_BEHAVIOUR, message, ["valid", "train"], "name a list in `--valid`")
    elif len(paths(flags, "valid", must_exist=False)) > 1:
        message = "the `valid` lists are scored as one, so there is one best model and not one for each"
        help = "`seqwright wav2letter test` scores a single list"
        flags.report("note", Code.DIFFERENT_BEHAVIOUR, message, ["valid"], help)


def _convert_batches(builder: ConfigBuilder, features: str, processes: int) -> None:
    """Upstream's batch is that of one process, and ours that of all."""
    flags = builder.flags
    strategy = flags["batching_strategy"]
    if strategy.startswith("rand"):
        message = f"`{strategy}` mixes all lengths in a batch, but ours hold recordings of like length"
        flags.report("note", Code.DIFFERENT_BEHAVIOUR, message, ["batching_strategy"], None)
    if not strategy.endswith("dynamic") and processes > 1:
        builder.put("train.batch_size", flags["batchsize"] * processes, "batchsize")
    elif not strategy.endswith("dynamic"):
        builder.copy("train", batch_size="batchsize")
    elif flags.require("batching_max_duration", "the milliseconds of audio in a batch"):
        # Upstream counts in the unit of the lists' third column, by convention milliseconds.
        per_second = flags["samplerate"] if features == "raw" else 1000 / max(1, flags["framestridems"])
        frames = round(flags["batching_max_duration"] / 1000 * per_second)
        builder.put("train.batch_size", frames * processes, "batching_max_duration")
        builder.put("train.batch_unit", "frames", "batching_strategy")


def _convert_optimizers(builder: ConfigBuilder) -> None:
    flags = builder.flags
    kind = _convert_optimizer(builder, "train.optimizer", "netoptim")
    builder.copy("train", learning_rate="lr")
    if kind == "adagrad":  # upstream does not hand it the decay
        builder.put("train.weight_decay", 0.0)
    elif kind in _DECAY_WITHOUT_RATE and flags["weightdecay"] > 0 and flags["lr"] > 0:
        builder.put("train.weight_decay", flags["weightdecay"] / flags["lr"], "weightdecay")
    else:
        builder.copy("train", weight_decay="weightdecay")
    builder.copy("train", clip_norm="maxgradnorm")

    if flags["criterion"] == "ctc":  # it has no weights
        return
    if flags["criterion"] in SEQ2SEQ and "lrcrit" not in flags:
        message = "without `lrcrit` wav2letter's decoder never learns; ours does, with `netoptim` and `lr`"
        flags.report("note", Code.DIFFERENT_BEHAVIOUR, message, ["criterion"], "set `--lrcrit` for a rate of its own")
        return
    _convert_optimizer(builder, "train.output.optimizer", "critoptim")
    builder.copy("train.output", learning_rate="lrcrit")
    builder.put("train.output.weight_decay", 0.0)
    if flags["lrcrit"] == 0:
        weights = "ASG's transitions" if flags["criterion"] == "asg" else "the decoder's weights"
        message = f"`lrcrit` is 0{'' if 'lrcrit' in flags else ' by default'}, so {weights} never learn"
        help = "set `--lrcrit` above 0; upstream's recipes have between a hundredth of `lr` and `lr` itself"
        flags.report("warning", Code.LEARNING_RATE, message, ["lrcrit", "criterion", "lr"], help)


def _convert_optimizer(builder: ConfigBuilder, key: str, name: str) -> str:
    kind: str = builder.flags[name]
    builder.put(f"{key}.type", "adamw" if kind in ("adam", "amsgrad") else kind, name)
    if kind == "sgd" and name == "netoptim":
        builder.copy(key, momentum="momentum")
    elif kind == "sgd":
        builder.put(f"{key}.momentum", 0.0)
    else:
        builder.copy(key, epsilon="optimepsilon")
    if kind in ("rmsprop", "adadelta"):
        builder.copy(key, rho="optimrho")
    if kind in ("adam", "amsgrad", "novograd"):
        builder.put(f"{key}.betas", [], "adambeta1", "adambeta2")
        builder.copy(f"{key}.betas", **{"0": "adambeta1", "1": "adambeta2"})
    if kind == "amsgrad":
        builder.put(f"{key}.amsgrad", True, name)
    return kind


def _convert_lengths(builder: ConfigBuilder) -> None:
    flags = builder.flags
    for field, lowest, highest in ((INPUT, "minisz", "maxisz"), ("output", "mintsz", "maxtsz")):
        for bound, name in (("min", lowest), ("max", highest)):
            value = flags[name]
            if value > 0 if bound == "min" else flags.is_limited(name):
                builder.put(f"train.lengths.{field}.{bound}", value / 1000 if field == INPUT else value, name)


def _with_assignments(builder: ConfigBuilder) -> Document:
    """Apply each `--set`. One that was saved with a run gives way to a flag that is given now."""
    flags, document = builder.flags, builder.document()
    for given in list(flags.assignments):
        key, value = read_assignment(str(given.value), flags.findings)
        rivals = _BUDGET if key in _BUDGET else {key}
        if not flags.is_fresh(given) and any(map(builder.is_fresh, rivals)):
            flags.assignments.remove(given)
        else:
            document = document.overridden(key, value)
    return document


def _convert_input(builder: ConfigBuilder) -> str:
    """Convert the features and the layers, and return the type of the features."""
    builder.put(f"inputs.{INPUT}.type", "audio", "train")
    builder.copy(f"inputs.{INPUT}", sample_rate="samplerate")
    builder.put(f"inputs.{INPUT}.paths_from", "working_directory")
    convert_sound_effects(builder, f"inputs.{INPUT}")
    kind = _convert_features(builder)
    _convert_layers(builder, kind)
    return kind


def _convert_features(builder: ConfigBuilder) -> str:
    flags = builder.flags
    kind = _feature_type(flags)
    builder.put(f"{_FEATURES}.type", kind, "features_type", *filter(flags.peek, _SWITCHES), *_SWITCHES)
    if kind in ("mfsc", "mfcc"):
        if "filterbanks" in flags:
            builder.copy(_FEATURES, filters="filterbanks")
        else:
            generation = "new" if "features_type" in flags else "old" if flags.peek(kind) else flags.generation[0]
            builder.put(f"{_FEATURES}.filters", _FILTERS[generation])
        builder.copy(_FEATURES, low_hz="lowfreqfilterbank", deltas="devwin")
        if flags["highfreqfilterbank"] > 0:
            builder.copy(_FEATURES, high_hz="highfreqfilterbank")
    if kind == "mfcc":
        builder.copy(_FEATURES, coefficients="mfcccoeffs")
    if kind != "raw":
        builder.copy(_FEATURES, window_ms="framesizems", hop_ms="framestridems")
    builder.put(f"{_FEATURES}.normalize", "utterance")
    context = {name: flags[name] for name in ("localnrmlleftctx", "localnrmlrightctx")}
    if any(context.values()):
        builder.put(f"{_FEATURES}.context", [], *context)
        for index, (name, frames) in enumerate(context.items()):
            builder.put(f"{_FEATURES}.context.{index}", frames, name)
    return kind


def _feature_type(flags: Flags) -> str:
    asked = {name: name for name in _SWITCHES if flags[name]}
    if "features_type" in flags:
        asked["features_type"] = flags["features_type"]
    if len(set(asked.values())) > 1:
        names = [name for name in reversed(flags.given) if name in asked]
        flags.report("error", Code.INVALID_VALUE, f"{listed(asked)} ask for different features", names, "keep one")
    if asked or any(name in flags for name in _SWITCHES):
        return next(iter(asked.values()), "raw")

    generation, sign = flags.generation
    if generation == "old":
        kind, message = (
            "raw",
            f"the network gets raw samples: `{sign}` is a flag of wav2letter v0.2, whose default that is",
        )
        help = "add `--mfsc` for filter banks, or `--features_type=raw` to confirm"
    else:
        kind, message = (
            "mfsc",
            "the network gets mfsc features, flashlight's default; in wav2letter v0.2 it was raw audio",
        )
        help = "add `--features_type=raw` for a network on samples, or `--features_type=mfsc` to confirm"
    flags.report("note", Code.INFERRED_SETTING, f"no flag names the features, so {message}", [sign or "arch"], help)
    return kind


def _convert_layers(builder: ConfigBuilder, features: str) -> None:
    flags, index = builder.flags, 0
    builder.put(_LAYERS, [], "arch")
    if flags["saug_start_update"] >= 0:
        if features == "raw":
            message = "`saug_start_update` on raw audio is not supported: samples have no bands to mask"
            help = "remove it, or train on mfsc"
            flags.report("error", Code.NOT_SUPPORTED, message, ["saug_start_update"], help)
        builder.put(f"{_LAYERS}.0", {}, "saug_start_update")
        builder.copy(
            f"{_LAYERS}.0.spec_augment",
            frequency_masks="saug_fmaskn",
            frequency_width="saug_fmaskf",
            time_masks="saug_tmaskn",
            time_width="saug_tmaskt",
            time_share="saug_tmaskp",
            start_step="saug_start_update",
        )
        index = 1
    if flags["arch"].endswith(".so"):
        message = "a `.so` plugin is not supported: it is machine code that calls flashlight"
        flags.report("error", Code.NOT_SUPPORTED, message, ["arch"], "write its layers as an `.arch` file")
    elif flags.require("arch", "the file that lists the layers"):
        builder.put(f"{_LAYERS}.{index}", {}, "arch")
        builder.put_paths(f"{_LAYERS}.{index}.arch", "arch")


def _convert_output(builder: ConfigBuilder) -> None:
    """Convert the criterion or the decoder, and the tokens."""
    flags = builder.flags
    is_seq2seq = flags["criterion"] in SEQ2SEQ
    builder.put("output.type", "text" if is_seq2seq else "transcript", "criterion")
    if is_seq2seq:
        _convert_decoder(builder)
    else:
        _convert_criterion(builder)

    builder.put("output.tokenizer.type", "lexicon", "tokens", "tokensdir")
    if flags.require("tokens", "the file that lists the tokens"):
        builder.put_paths("output.tokenizer.tokens", "tokens")
    builder.put_paths("output.tokenizer.lexicon", "lexicon")
    builder.put("output.tokenizer.separator", flags["wordseparator"] or None, "wordseparator")
    builder.put("output.tokenizer.surround", flags["surround"] or None, "surround")
    builder.copy("output.tokenizer", word_pieces="usewordpiece", sampling="sampletarget")


def _convert_criterion(builder: ConfigBuilder) -> None:
    flags = builder.flags
    builder.put("output.criterion.type", flags["criterion"], "criterion")
    if flags["criterion"] == "asg":
        builder.copy("output.criterion", self_transition="transdiag")
    builder.put("output.projection", False, "arch")
    builder.copy("output", repeat_labels="replabel")
    root = "sqrt_" if flags["onorm"] != "none" and flags["sqnorm"] else ""
    builder.put("output.loss_scale", root + flags["onorm"], "onorm")


def _convert_decoder(builder: ConfigBuilder) -> None:
    flags = builder.flags
    is_transformer = flags["criterion"].endswith("transformer")
    if size := flags["encoderdim"]:
        builder.copy("output.decoder", size="encoderdim")
        builder.put("output.decoder.heads", 1 if size % _HEADS else _HEADS)
        builder.put("output.decoder.feed_forward", _FEED_FORWARD_FACTOR * size, "encoderdim")
    if is_transformer:
        builder.copy("output.decoder", depth="am_decoder_tr_layers", dropout="am_decoder_tr_dropout")
    else:
        builder.copy("output.decoder", depth="decoderrnnlayer", dropout="decoderdropout")
    builder.copy("output", label_smoothing="labelsmooth")
    builder.put("output.search.beam", 1)  # upstream scores dev greedily

    upstream = "attends to the audio once, after its last block" if is_transformer else "is recurrent"
    message = (
        f"`{flags['criterion']}` becomes our Transformer decoder, which attends to the audio in every block, whereas "
        f"upstream's {upstream}; there is no attention window or sampling of targets, and the loss is per token"
    )
    help = "expect other learning curves, and tune `lr` and `lrcrit` again"
    flags.report("note", Code.DIFFERENT_BEHAVIOUR, message, ["criterion"], help)


def _convert_schedule(builder: ConfigBuilder, processes: int) -> None:
    """Convert the flags that count: the budget, and the course of the learning rate."""
    flags = builder.flags
    is_cosine = flags.is_limited("iter") and flags["lrcosine"]
    in_effect = {
        "iter": flags.is_limited("iter"),
        "stepsize": not is_cosine and flags.peek("gamma") != 1 and flags.is_limited("stepsize"),
        "linseg": flags.peek("criterion") == "asg" and flags["linseg"] != 0,
    }
    in_epochs = flags["schedule_unit"] == "epochs"
    if "schedule_unit" not in flags:
        _report_likely_epochs(flags, [name for name, applies in in_effect.items() if applies])
    needs_epoch = in_epochs and (in_effect["stepsize"] or in_effect["linseg"])
    updates = _updates_per_epoch(flags, processes) if needs_epoch else 1

    if in_effect["iter"]:
        builder.copy("train", **{"epochs" if in_epochs else "steps": "iter"})
    elif not any(
        str(each.value).startswith(("train.epochs", "train.steps", "train.minutes")) for each in flags.assignments
    ):
        message = "with no limit in `iter` wav2letter never stops; we stop after 10 to 200 epochs, fewer on more data"
        flags.report("note", Code.INFERRED_SETTING, message, ["iter"], "set `--iter` to a number of updates")
    if in_effect["linseg"]:
        builder.put("output.criterion.linear_steps", flags["linseg"] * updates, "linseg")

    # Upstream's first update is number 1, so its default of 1 is no warm-up either.
    builder.put("train.warmup", 0 if flags["warmup"] == 1 else flags["warmup"], "warmup")
    builder.reword("train.warmup", "warmup", {Code.SHORT_BUDGET: "raise `--iter`, or lower `--warmup`"})
    if in_effect["stepsize"]:
        builder.put("train.decay.type", "exponential", "gamma")
        builder.copy("train.decay", factor="gamma")
        builder.put("train.decay.every", flags["stepsize"] * updates, "stepsize")
    else:
        builder.put("train.decay", "quarter_cosine" if is_cosine else "none", "lrcosine")
    if flags.is_limited("lr_decay"):
        builder.copy("train.halve", from_epoch="lr_decay")
        if flags.is_limited("lr_decay_step"):
            builder.copy("train.halve", every="lr_decay_step")
    if flags["reportiters"]:
        builder.copy("train", evaluate_every="reportiters")


def _report_likely_epochs(flags: Flags, in_effect: list[str]) -> None:
    """Report counts that look like epochs. We count updates: a short run costs seconds, and a long one days."""
    names = [name for name in in_effect if 0 < flags.peek(name) <= _LIKE_EPOCHS[name]]
    if not any(flags.is_fresh(flags.given[name]) for name in names):
        return
    # Only a file of the old generation can date from before the change, and too short a `linseg` does little harm.
    suspects = [name for name in names if name != "linseg" and flags.at(name).line and flags.generation[0] == "old"]
    severity: Severity = "warning" if suspects else "note"
    message = (
        f"{listed(f'{name}={flags.peek(name)}' for name in names)} {'counts' if len(names) == 1 else 'count'} updates, "
        "as in wav2letter since March 2020, but many recipes still mean epochs"
    )
    if "iter" in names:
        message += f"; this run ends after {counted(flags.peek('iter'), 'update')}"
    help = "add `--schedule_unit=epochs` to count epochs, or `--schedule_unit=updates` to confirm"
    flags.report(severity, Code.EPOCHS_OR_UPDATES, message, suspects or names, help)


def _updates_per_epoch(flags: Flags, processes: int) -> int:
    if flags.peek("batching_strategy").endswith("dynamic"):
        message = "with dynamic batches, `stepsize` and `linseg` cannot count epochs"
        flags.report("error", Code.INVALID_VALUE, message, ["schedule_unit"], "give them and `iter` in updates")
    lists = paths(flags, "train", must_exist=True)
    examples = sum(bool(line.strip()) for path in lists for line in read_bytes(path).splitlines())
    return max(1, math.ceil(examples / max(1, flags["batchsize"] * processes)))
