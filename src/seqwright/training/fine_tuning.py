"""A run with a base model has defaults of its own: a low rate, few epochs, and few of its costly checkpoints."""

import math

import torch

from seqwright.data import OUTPUT
from seqwright.model import Architecture, States
from seqwright.pretrained import backbone_type
from seqwright.training.settings import Train

_ADAPTER_GAIN = 10  # on the rate: adapters start from zero, and have few weights
_HIGHEST_RATE = 1e-3
_FRESH_GAIN = 20
_STEPS_OF_A_HEAD = 2000
_FEWEST_EPOCHS, _MOST_EPOCHS = 2, 30


def has_fast_bfloat16() -> bool:
    """Tell whether this processor multiplies in bfloat16 by itself, which then takes under half the time."""
    capabilities = torch.cpu.get_capabilities()
    return bool(capabilities.get("avx512_bf16") or capabilities.get("amx_bf16"))


def picks_cpu_bfloat16(settings: Train) -> bool:
    """Tell whether `precision: auto` means bfloat16 for a base model on this machine's processor."""
    return settings.precision == "auto" and settings.torch_device().type == "cpu" and has_fast_bfloat16()


def usual_rate(architecture: Architecture) -> float | None:
    """Return AdamW's rate for the base models that learn, if any does."""
    rates = [
        min(backbone_type(base).rate_for(base) * (_ADAPTER_GAIN if base.learn == "lora" else 1), _HIGHEST_RATE)
        for base in architecture.bases.values()
        if base.learns
    ]
    return min(rates, default=None)


def with_base_defaults(settings: Train, architecture: Architecture, states: States, examples: int) -> Train:
    """Fill in what suits fine-tuning on so many `examples`, and leave the rest to the usual defaults."""
    if not architecture.bases:
        return settings
    metrics = architecture.output.metric_set()
    if metrics.select_by == next(iter(metrics.signs)):
        settings = settings.with_defaults(select_by=architecture.output.headline(states[OUTPUT])[0])
    if not (rate := usual_rate(architecture)):
        return settings
    usual = settings.for_examples(examples, 1, metrics.select_by).batch_size or 0
    learning, is_cpu = (
        (base for base in architecture.bases.values() if base.learns),
        settings.torch_device().type == "cpu",
    )
    largest = min(backbone_type(base).largest_batch_for(is_cpu) for base in learning)
    settings = settings.suggested({"batch_size": min(usual, largest)})
    if architecture.window_forecast:  # its windows overlap, so an epoch is no useful measure
        settings = settings.suggested({"steps": usual_steps(architecture, 1, math.inf)})
    if settings.optimizer.takes_adam_rates:
        settings = settings.with_defaults(learning_rate=rate)
    own = settings.learning_rate or settings.optimizer.usual_rate
    settings = settings.with_defaults(
        fresh_learning_rate=max(own, min(_FRESH_GAIN * own, settings.optimizer.usual_rate / 2))
    )
    return settings.model_copy(update={"precision": "bfloat16"}) if picks_cpu_bfloat16(settings) else settings


def usual_evaluations(architecture: Architecture) -> int:
    """Return few where each runs the whole base model, and fewest where it does so for thousands of windows."""
    return 3 if architecture.window_forecast else 5 if usual_rate(architecture) else 10


def usual_steps(architecture: Architecture, steps_per_epoch: int, most_epochs: float = _MOST_EPOCHS) -> int:
    """Return the default budget, in whole epochs."""
    aims = [
        backbone_type(base).steps_for(base) if base.learns else _STEPS_OF_A_HEAD for base in architecture.bases.values()
    ]
    most = most_epochs * (1 if usual_rate(architecture) else 3)
    return int(steps_per_epoch * min(max(math.ceil(max(aims) / steps_per_epoch), _FEWEST_EPOCHS), most))
