"""This stage opens the base models, and chooses how each is used: what is kept of it, what learns, and its task.

The choices come before all other defaults, as the layers and the tokens depend on them.
"""

from collections.abc import Sequence
from functools import cache, partial
from typing import Any, cast

import torch

from seqwright.config import Config
from seqwright.data import OUTPUT, DataFile
from seqwright.data.lazy import evenly_spaced
from seqwright.data.settings import OpenPart, open_files
from seqwright.findings import Code, Findings, counted, listed, quoted, refusal
from seqwright.inference import Model
from seqwright.inference.predictor import Predictions, Predictor
from seqwright.inference.zero_shot import as_published
from seqwright.inputs import Input
from seqwright.inputs.pretrained import BaseContext, PretrainedInput
from seqwright.outputs import Output
from seqwright.outputs.capabilities import AlignsToFrames, StartsFromBase, TakesLanguage
from seqwright.pretrained import BaseModelSettings, backbone_type, opened
from seqwright.tokenizers import TextState

_AMPLE_MINUTES = 120  # of a CPU, from which an encoder of speech is worth fine-tuning
_TEXTS_FOR_TASK = 12
_FILES_FOR_LANGUAGE = 8
_CLEARLY_BETTER = 0.15  # nats a token


def with_base_choices(config: Config, train: Sequence[OpenPart], findings: Findings) -> Config:
    """Return the config with every `base_model` filled in, and with the layers and the output that follow from it."""
    inputs, files = dict(config.inputs), train[0]
    for name, input in config.inputs.items():
        if input.base_model:
            with findings.scope("inputs", name, "base_model"):
                inputs[name] = _with_opened_base(input)
    findings.raise_errors()
    config = config.model_copy(update={"inputs": inputs})
    if not config.bases:
        return config
    # An output says what it needs only once it has seen its file. The next stage reports what is wrong with that.
    seen = config.output
    with Findings().scope():
        seen = seen if seen.purpose == "attention" else seen.complete(files[OUTPUT], inputs, Findings())
    targets, dev_targets = cache(partial(_targets, seen, train)), cache(partial(_dev_targets, config, seen))
    has_compute = config.train.torch_device().type != "cpu" or (config.train.minutes or 0) >= _AMPLE_MINUTES
    output = config.output
    for name, input in config.inputs.items():
        if not isinstance(input, PretrainedInput):
            continue
        as_written = config.output.with_defaults(per=getattr(seen, "per", None))
        suits = (
            len(inputs) == 1 and isinstance(as_written, StartsFromBase) and as_written.takes_head(input.base, targets)
        )
        own_files = [part[name] for part in train]
        needs_head = suits and isinstance(as_written, StartsFromBase) and as_written.needs_head(targets, dev_targets)
        input = input.with_base_defaults(BaseContext(seen.purpose, suits, has_compute, needs_head), own_files)
        input = input.with_base(is_tuned=True)
        if isinstance(output, StartsFromBase):
            output = output.after_base(input.base, targets, dev_targets)
        if input.layers is None and not (input.join or input.share_layers_with):
            stride = output.usual_stride() if isinstance(output, AlignsToFrames) and len(inputs) == 1 else 1
            needs_none = (input.base.learns and not input.base.is_frozen) or input.base.keeps_head
            layers = [] if needs_none else input.layers_after_frozen_base(seen.purpose, stride)
            input = input.model_copy(update={"layers": layers})
        if input.base.gives == "memory":
            with Findings().scope():  # reading the data reports its faults
                input = _with_task(name, input, files, targets(), findings)
                output = _with_language(name, input, output, own_files, findings)
        inputs[name] = input
        _note_choices(name, input.base, findings)
    return config.model_copy(update={"inputs": inputs, OUTPUT: output})


def _with_opened_base(input: Input[Any, Any]) -> Input[Any, Any]:
    assert input.base_model
    base = opened(input.base_model)
    if (kind := backbone_type(base).input_kind) != input.kind:
        message = f"this base model reads `{kind}`, but the input is of type `{input.kind}`"
        raise refusal(Code.INVALID_VALUE, message, help=f"choose a base model for `{input.kind}`, or remove this")
    return input.model_copy(update={"base_model": base})


def _targets(output: Output[Any, Any], parts: Sequence[OpenPart]) -> list[Any]:
    with Findings().scope():  # reading the data reports its faults
        return [item for part in parts for item in output.read(part[OUTPUT], Findings()).items]
    return []


def _dev_targets(config: Config, output: Output[Any, Any]) -> list[Any]:
    with Findings().scope():
        return _targets(output, open_files(config.data.dev, config.fields, config.data) if config.data.dev else ())
    return []


def _answers(model: Model, examples: Sequence[Any], texts: Sequence[str] | None = None) -> Predictions:
    """Ask a model, and leave unsaid what it has to say of the examples."""
    return Predictor(model.network, model.spec, keep_going=True).for_examples(examples, texts)


def _with_task(
    name: str, input: PretrainedInput[Any, Any], files: OpenPart, targets: Sequence[str], findings: Findings
) -> PretrainedInput[Any, Any]:
    """Choose the published task under which some training targets are likeliest, or compare the user's with that."""
    written, tasks = input.base.task, input.backbone_type.published_tasks(input.base)
    if not tasks or (written and written.strip() not in tasks):
        return input
    sources = input.read(files[name], Findings()).items
    chosen = evenly_spaced(min(len(sources), len(targets)), _TEXTS_FOR_TASK).tolist()
    pairs = [(sources[index], targets[index]) for index in chosen]
    pairs = [(source[:500], target[:500]) for source, target in pairs if source and target]
    if not pairs or all(":" in source[:50] for source, _ in pairs):  # the texts have their own
        return input
    model = Model(*as_published(input.base.model_copy(update={"task": ""}), name))
    texts = [target for _, target in pairs]
    tokens = sum(len(ids) + 1 for ids in cast(TextState, model.spec.states[OUTPUT]).vocabulary.encode(texts))
    losses = {
        task: -sum(each.score or 0 for each in _answers(model, [f"{task} {own}" for own, _ in pairs], texts)) / tokens
        for task in tasks
    }
    best = min(losses, key=losses.__getitem__)
    if written is None:
        return input.with_base(task=best)
    if written.strip() in losses and losses[best] < losses[written.strip()] - _CLEARLY_BETTER:
        message = (
            f"the training targets do not suit this task: their loss is {losses[written.strip()]:.2f} a token, and "
            f"{losses[best]:.2f} under {quoted(best)}"
        )
        findings.add("warning", Code.BASE_MODEL, message, ("inputs", name, "base_model", "task"), "write that one")
    return input


def _with_language(
    name: str, input: PretrainedInput[Any, Any], output: Output[Any, Any], files: Sequence[DataFile], findings: Findings
) -> Output[Any, Any]:
    """Take the language that the base model hears in some training examples, if it hears the same in all."""
    if not isinstance(output, TakesLanguage):
        return output
    with torch.no_grad():
        front_end = as_published(input.base, name)[1].module_of(name)
        tried = (files[index] for index in evenly_spaced(len(files), _FILES_FOR_LANGUAGE).tolist())
        heard = [language for file in tried for language in input.languages_heard(front_end, file)]
    language = heard[0] if len(heard) > 1 and len(set(heard)) == 1 else None
    with findings.scope(OUTPUT):
        return output.with_language(input.base, language, findings)
    return output


def _note_choices(name: str, base: BaseModelSettings, findings: Findings) -> None:
    """Say in one note what becomes of a base model, as a head that is fresh is easily overlooked."""
    facts = base.facts
    size = f"all {facts.depth} layers" if base.is_whole else f"the first {base.depth} of the {facts.depth} layers"
    learning = {
        0: "its encoder is frozen" + ", and run once" * base.is_cached,
        "all": "all of them learn",
        "lora": f"adapters of rank {base.lora_rank} learn",
    }.get(base.learn or 0, f"the upper {base.learn} learn")
    head = "the output starts from its own head" if base.keeps_head else "the output gets a fresh head"
    if facts.head and not base.keeps_head:
        head += ", not its own"
    extras = [f"its task is {quoted(base.task)}"] * bool(base.task)
    extras += [f"it hears {counted(base.seconds or 0, 'second')} at a time"] * bool(base.seconds)
    licence = f"licence {facts.licence}" if facts.licence else "no licence stated"
    message = f"`{name}` takes {size} of this base model ({licence}): {'; '.join([learning, head, *extras])}"
    keys = ["layers", "learn", *["task"] * bool(base.task), *["seconds"] * bool(base.seconds)]
    help = f"to choose otherwise, write `base_model` as a section with its `name` and any of {listed(keys)}"
    findings.add("note", Code.BASE_MODEL, message, ("inputs", name, "base_model"), help)
