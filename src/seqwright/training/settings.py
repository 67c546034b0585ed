"""`Train` is the `train` section of a config."""

import math
from collections.abc import Mapping
from typing import Annotated, Any, Literal, Self

import torch
from pydantic import AfterValidator

from seqwright.data import OUTPUT, Split
from seqwright.findings import Code, counted, quoted, refusal
from seqwright.ops.devices import DEVICE_NAMES, chosen_device, has_device, is_device_name
from seqwright.settings import AnyPath, Count, Name, NonNegative, Positive, Role, Settings, Share, Whole, invalid
from seqwright.training.optimizers import AdamW, AnyOptimizer
from seqwright.training.schedule import AnyDecay, Clock, Halving, Linear

# With no batch size given, an epoch has about this many batches; small sets have fewer, down to the second number.
_BATCHES_PER_EPOCH = 40, 16
# With no budget given, a run aims at the first steps within the first epochs. Small sets get the second pair.
_BUDGETS = (3000, 50), (1000, 200)
_FEWEST_EPOCHS = 10
_STEPS_PER_BATCH = {"tokens": 2048, "frames": 4096}
_MOST_STEPS_BETWEEN_EVALUATIONS = 5000
_FEWEST_STEPS_BETWEEN = 50

_NUMBERS_PER_BATCH = 2**22  # of the inputs; very large examples come fewer at a time
_FEWEST_TO_SELECT = 100  # targets; on fewer, the best score is mostly luck

LAST = "last"  # as `select_by`: keep the last model, whatever its score


def _known_device(name: str) -> str:
    if not is_device_name(name):
        raise invalid(f"`device` cannot be {quoted(name)}", f"write {DEVICE_NAMES}")
    if not has_device(name):
        raise invalid(f"torch finds no device {quoted(name)} here", "set `device: cpu`, or remove it")
    return name


class OutputTraining(Settings):
    """These keys apply to the output's own weights: a decoder, a projection, or ASG's transitions."""

    optimizer: Annotated[AnyOptimizer | None, Role.OPTIMIZER] = None
    """By default, that of `train`."""
    learning_rate: Annotated[NonNegative | None, Role.TRAINING] = None
    """The peak of their rate, which follows the same schedule; 0 freezes them. By default, that of `train`."""
    weight_decay: Annotated[NonNegative | None, Role.TRAINING] = None
    """By default, that of `train`."""


class Limits(Settings):
    """A field's length can be limited: in seconds for audio, and otherwise in rows or tokens."""

    default_role = Role.TRAINING

    min: NonNegative = 0
    """Training leaves out the examples that are shorter."""
    max: Positive | None = None
    """Training leaves out the examples that are longer. By default there is no limit."""


class Penalty(Settings):
    """A cost on the size of the matrices is added to the mean loss. It spares biases and gains, and is not logged."""

    default_role = Role.TRAINING

    l1: NonNegative = 0.0
    """The factor on the sum of the weights' absolute values."""
    l2: NonNegative = 0.0
    """The factor on the sum of the weights' squares."""


class Train(Settings):
    """These keys say how to train. Of `epochs`, `steps` and `minutes`, the run ends at the first that it reaches."""

    epochs: Annotated[Count | None, Role.BUDGET] = None
    """Passes over the training data. With no budget at all, 10 to 50 for about 3,000 steps; for small sets, up to 200
    for about 1,000. A forecast with `scaling: window` takes 300 to 3,000 steps."""
    steps: Annotated[Count | None, Role.BUDGET] = None
    """Updates of the weights, counted from the run's first, also when it is resumed."""
    minutes: Annotated[Positive | None, Role.BUDGET] = None
    """Time by the clock. It includes evaluations, but not `check`."""
    patience: Annotated[Count | None, Role.BUDGET] = None
    """Stop after so many evaluations in a row in which `stop_by` does not gain. By default a run never stops early."""
    min_improvement: Annotated[NonNegative, Role.BUDGET] = 0.0
    """For `patience`: only a gain of more than this counts, in the metric's own unit."""
    stop_by: Annotated[str | None, Role.TRAINING] = None
    """The metric that `patience` watches, or `loss`. By default, the selecting metric."""

    batch_size: Annotated[Count | None, Role.TRAINING] = None
    """The most in a batch, in `batch_unit`, padding included, over all processes. By default 8 to 64 examples, by their
    number and size; or 2,048 tokens; or 4,096 frames."""
    batch_unit: Annotated[Literal["examples", "tokens", "frames"], Role.TRAINING] = "examples"
    """What `batch_size` counts. `tokens` are those of the longest text field, and `frames` those of the longest audio
    or series input."""
    accumulate: Annotated[Count, Role.TRAINING] = 1
    """Batches in one step. The effective batch size is their sum."""
    truncated_bptt: Annotated[Count | None, Role.TRAINING] = None
    """Cuts a batch into segments of so many rows, tokens or frames. The layers' state is carried from one to the next,
    but no gradient, and each segment that has targets updates the weights. A step is still a whole batch."""
    lengths: Annotated[dict[str, Limits], Role.TRAINING] = {}  # noqa: RUF012 (pydantic copies defaults)
    """`{FIELD: {min, max}}`, for an input's name or `output`: training leaves out the examples beyond these lengths."""

    optimizer: Annotated[AnyOptimizer, Role.OPTIMIZER] = AdamW()
    """A name, or a name with its keys, as in `{type: sgd, momentum: 0}`. The default is `muon` instead where a
    Transformer learns to translate, or a `transcript` is learnt from recordings, with no weights to start from."""
    learning_rate: Annotated[Positive | None, Role.TRAINING] = None
    """The rate at its peak. By default, the optimizer's usual one; or, if a base model learns, that of its family."""
    fresh_learning_rate: Annotated[Positive | None, Role.TRAINING] = None
    """Where a base model learns, the peak rate of all other weights. By default 20 times `learning_rate`, up to half
    the optimizer's usual one."""
    weight_decay: Annotated[NonNegative | None, Role.TRAINING] = None
    """On matrices only, and times the rate: `adam`, `sgd` and `novograd` add it to the gradient, and the others shrink
    the weights. By default 0.01 for `adamw`, 0.1 for `muon`, and otherwise 0."""
    warmup: Annotated[NonNegative, Role.TRAINING] = 0.1
    """How long the rate rises in a line to its peak: below 1, a share of the budget; from 1, a number of steps."""
    warmup_from: Annotated[NonNegative, Role.TRAINING] = 0.0
    """The rate at which the warm-up starts."""
    decay: Annotated[AnyDecay, Role.TRAINING] = Linear()
    """How the rate falls from its peak: a name, or a name with its keys, as in `{type: cosine, steps: 5000}`."""
    min_learning_rate: Annotated[NonNegative, Role.TRAINING] = 0.0
    """The rate never goes below this, not even in the warm-up."""
    clock: Annotated[Clock, Role.TRAINING] = Clock()
    """How warm-up and decay count steps."""
    halve: Annotated[Halving | None, Role.TRAINING] = None
    """Halves the rate in certain epochs, on top of `decay`."""
    clip_norm: Annotated[NonNegative, Role.TRAINING] = 1.0
    """A bound on the norm of the whole gradient. 0 turns it off."""
    clip_each: Annotated[bool, Role.TRAINING] = False
    """Let `clip_norm` bound the gradient of each tensor, instead of all together."""
    clip_value: Annotated[Positive | None, Role.TRAINING] = None
    """A bound on each number of the gradient, applied before `clip_norm`."""
    average_over: Annotated[Literal["targets", "examples"], Role.TRAINING] = "targets"
    """What divides the summed loss of a step: the number of its targets, or of its examples."""
    penalty: Annotated[Penalty, Role.TRAINING] = Penalty()
    """`{l1, l2}`: a cost on the size of the matrices, added to the loss."""
    output: Annotated[OutputTraining | None, Role.OPTIMIZER] = None
    """Another optimizer, rate or weight decay for the output's own weights."""
    start_from: Annotated[AnyPath | None, Role.TRAINING] = None
    """A model file or a run's folder, whose weights, scaling and vocabulary the run starts with. It needs the same
    layers, but not the same tokens."""
    freeze: Annotated[list[Name], Role.TRAINING] = []  # noqa: RUF012 (pydantic copies defaults)
    """Parts that do not learn: a row of `check`'s layer table, the start of one such as `output`, or a row followed by
    the path of a part inside it."""

    evaluate_every: Annotated[Count | None, Role.BOOKKEEPING] = None
    """Steps between evaluations on the dev data; the last step always has one. Without `evaluate_minutes`, by default
    an epoch, or 5,000 if that is fewer."""
    evaluate_minutes: Annotated[Positive | None, Role.BOOKKEEPING] = None
    """Minutes between evaluations, by the clock."""
    select_by: Annotated[str | None, Role.OBJECTIVE] = None
    """What picks the model: any metric of the output; `loss`, which also breaks ties; or `last`. By default the
    headline metric, but `perplexity` for `text`, `f1` with class weights, and `loss` for sets of classes and over a
    horizon unless `metrics` names one; or `last`, if the dev data that was set aside has under 100 targets, `decay` is
    `linear` and there is no `patience`."""
    track: Annotated[list[Name], Role.BOOKKEEPING] = []  # noqa: RUF012 (pydantic copies defaults)
    """More metrics to compute at each evaluation."""
    checkpoint_every: Annotated[Count | None, Role.BOOKKEEPING] = None
    """Steps between checkpoints, besides those at each evaluation and every 10 minutes. Snapshots are then taken at
    these steps, instead of at evaluations."""
    keep_snapshots: Annotated[Whole, Role.BOOKKEEPING] = 0
    """How many of the latest snapshots are kept, each a model file in `RUN_DIR/snapshots`."""
    average_last: Annotated[Whole, Role.BOOKKEEPING] = 0
    """Score the mean of the last so many snapshots at the end. It becomes the model if it is at least as good as the
    best, or if `select_by` is `last`."""
    moving_average: Annotated[Share, Role.TRAINING] = 0.0
    """The decay of a moving average of the weights, such as 0.999, which is scored and saved in their place. 0 turns it
    off."""
    refit: Annotated[NonNegative, Role.BOOKKEEPING] = 0.5
    """For a forecast with `scaling: window`, whose dev data follows its training data in time: the chosen model goes on
    learning from both, for this share of the run's steps, or of twice those up to the chosen one. 0 turns it off."""

    tensorboard: Annotated[bool, Role.BOOKKEEPING] = False
    """Also log to `RUN_DIR/tensorboard`. It needs the extra `tensorboard`."""
    seed: Annotated[Whole, Role.TRAINING] = 0
    """Decides the first weights, the order of batches, dropout and augmentation."""
    device: Annotated[str, AfterValidator(_known_device), Role.BOOKKEEPING] = "auto"
    """`cpu`, `cuda`, `cuda:N`, or `mps` for Apple's GPU; or `auto`, for a CUDA GPU if torch finds one. Several
    processes take the GPUs in order from there."""
    precision: Annotated[Literal["auto", "float32", "bfloat16"], Role.TRAINING] = "auto"
    """What training steps compute in; `auto` is `bfloat16` on a GPU of compute capability 8 and up, and for a base
    model on a processor that has it. Weights, losses and evaluations stay in `float32`."""

    def resuming(self, stored: Mapping[str, Any]) -> Self:
        """Let a run that began with `adamw` keep it, as if the config named it."""
        earlier = stored.get("optimizer")
        is_kept = isinstance(earlier, dict) and earlier.get("type") == AdamW.kind
        return self.model_copy(update={"optimizer": self.optimizer}) if is_kept else self

    def for_dev(self, dev: Split, must_select: bool) -> Self:
        """Default to the last model where a few examples that we set aside could not pick a better one."""
        too_few = not must_select and dev[OUTPUT].lengths.sum() < _FEWEST_TO_SELECT
        return self.with_defaults(select_by=LAST) if too_few and self.decay == Linear() and not self.patience else self

    def suggested(self, defaults: Mapping[str, Any]) -> Self:
        """Fill in an output's own `defaults`, but for those that do not go with what the config sets."""
        unfit = ["steps"] * bool(self.epochs or self.minutes) + ["batch_size"] * (self.batch_unit != "examples")
        unfit += ["learning_rate", "weight_decay"] * (self.optimizer.kind != "adamw")
        return self.with_defaults(**{key: value for key, value in defaults.items() if key not in unfit})

    def for_examples(self, examples: int, numbers: float, select_by: str) -> Self:
        """Fill in the defaults that follow from the number of examples, and the `numbers` in a typical one."""
        usual, fewest = _BATCHES_PER_EPOCH
        wanted = min(max(examples / usual, min(examples / fewest, 16)), _NUMBERS_PER_BATCH / numbers)
        batch_size = 2 ** round(math.log2(min(max(wanted, 8), 64)))
        filled = self.with_defaults(
            batch_size=_STEPS_PER_BATCH.get(self.batch_unit, batch_size),
            learning_rate=self.optimizer.usual_rate,
            weight_decay=self.optimizer.usual_weight_decay,
            select_by=select_by,
        )
        output = self.output and self.output.with_defaults(**dict(filled))
        return filled.model_copy(update={"output": output})

    def for_epoch(self, steps: int, evaluations: int | None = None) -> Self:
        """Fill in the defaults that follow from the `steps` of an epoch, or from a number of `evaluations` in all."""
        usual = max(_FEWEST_EPOCHS, *(min(math.ceil(aim / steps), most) for aim, most in _BUDGETS))
        epochs = None if self.steps or self.minutes else usual
        spacing = (
            max(math.ceil(self.steps / evaluations), _FEWEST_STEPS_BETWEEN) if evaluations and self.steps else steps
        )
        between = None if self.evaluate_minutes else min(spacing, _MOST_STEPS_BETWEEN_EVALUATIONS)
        return self.with_defaults(epochs=epochs, evaluate_every=between)

    def torch_device(self) -> torch.device:
        """Return this process's device. Under torchrun, that depends on its rank."""
        device = chosen_device(self.device)
        if device.type == "cuda" and device.index >= (count := torch.cuda.device_count()):
            message = f"this process would take `{device}`, but torch finds {counted(count, 'GPU')}"
            raise refusal(Code.INVALID_VALUE, message, ("train", "device"), "lower torchrun's `--nproc-per-node`")
        return device

    def in_bfloat16(self) -> bool:
        device = self.torch_device()
        has_it = device.type == "cuda" and torch.cuda.get_device_capability(device) >= (8, 0)
        return self.precision == "bfloat16" or (self.precision == "auto" and has_it)
