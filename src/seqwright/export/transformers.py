"""A model with a base goes back to `transformers` as a folder that `from_pretrained` and `pipeline` take."""

from pathlib import Path

import torch
from torch import Tensor, nn

from seqwright.data import OUTPUT, Batch
from seqwright.decoding import primed
from seqwright.export.dummy_inputs import dummy_batches
from seqwright.export.metadata import write_description
from seqwright.findings import Code, Findings, Key, RefusedError, refusal
from seqwright.inference.zero_shot import untrained_model
from seqwright.model import Architecture, ModelSpec, Network
from seqwright.outputs.capabilities import StartsFromBase, StartsFromHead
from seqwright.pretrained import Backbone, backbone_type
from seqwright.pretrained.hub import quietly, require_transformers
from seqwright.tokenizers import TextState
from seqwright.tokenizers.pretrained import PretrainedTokenizer

PACKAGES = ("transformers",)

_TOLERANCE = 2e-3  # of a log-probability or a score
_STEPS_COMPARED = 3


def require_possible(architecture: Architecture) -> None:
    """Refuse a model for which transformers has no class."""
    if len(architecture.inputs) != 1 or not architecture.bases:
        raise _unsupported("a model that is not one input with a `base_model`", ("inputs", *[*architecture.inputs][:1]))
    [(name, input)], [base], output = architecture.inputs.items(), architecture.bases.values(), architecture.output
    if input.layers:
        raise _unsupported("`layers` after the base model", ("inputs", name, "layers"))
    kind = output.published_kind() if isinstance(output, StartsFromBase) else None
    if not kind or not backbone_type(base).can_publish(base, kind):
        raise _unsupported(f"this `{output.kind}` output on a `{base.facts.config['model_type']}` model", (OUTPUT,))
    require_transformers()


def _unsupported(what: str, at: Key) -> RefusedError:
    help = "export to `onnx`; or train a base model with `learn: all`, no `layers` after it, and a head of its own kind"
    return refusal(Code.NOT_EXPORTABLE, f"transformers has no class for {what}", at, help)


def write(spec: ModelSpec, network: Network, folder: Path) -> None:
    """Fill `folder` with the export, and verify it."""
    save(spec, network, folder)
    _verify(spec, network, folder)
    write_description(spec, network, folder)


def save(spec: ModelSpec, network: Network, folder: Path) -> None:
    """Write what `save_pretrained` would. Adapters are merged into the weights of `network`."""
    [name], output, state = spec.architecture.inputs, spec.architecture.output, spec.states[OUTPUT]
    backbone = network.module_of(name)
    assert isinstance(backbone, Backbone) and isinstance(output, StartsFromBase)
    head, labels = None, list[str]()
    if isinstance(output, StartsFromHead):
        [head] = (each for each in network.head.modules() if isinstance(each, nn.Linear))
        labels = output.head_labels(state)
    own = (each.vocabulary for each in (spec.states[name], state) if isinstance(each, TextState))
    for tokenizer in (each for each in own if isinstance(each, PretrainedTokenizer)):
        tokenizer.save(folder)
    with quietly():
        backbone.save_pretrained(folder, head, labels, output.generation_settings(backbone.base, state))
    if licence := backbone.base.facts.licence:
        (folder / "README.md").write_text(f"---\nlicense: {licence}\n---\n", encoding="utf-8")


def _verify(spec: ModelSpec, network: Network, folder: Path) -> None:
    """Open the folder as any published model, and compare its scores on made-up examples."""
    assert isinstance(spec.architecture.output, StartsFromBase)
    other, reopened = untrained_model(folder, spec.architecture.output.overrides_for_base(), Findings())
    [name], [base] = other.architecture.inputs, spec.architecture.bases.values()
    backbone = reopened.module_of(name)
    assert isinstance(backbone, Backbone)
    backbone.base = backbone.base.model_copy(update={"is_tuned": base.is_tuned})  # Whisper's silence depends on it
    batch = dummy_batches(spec, network)[0]
    renamed = dict(zip(other.architecture.inputs, batch.values(), strict=True))
    expected, found = _scores(network, batch), _scores(reopened, renamed)
    if expected.shape != found.shape or not torch.allclose(found, expected, atol=_TOLERANCE, rtol=_TOLERANCE):
        message = "read back by transformers, the export gives other scores than the model"
        raise refusal(Code.EXPORT_DIFFERS, message, help="export to `onnx`, and please report this")


def _scores(network: Network, batch: Batch) -> Tensor:
    encoded, decoder = network(batch), network.head.stepper()
    if decoder is None:
        scores: Tensor = network.head(encoded).values
        return scores
    special = network.head.special
    state, tokens = (
        primed(decoder, encoded.sources, special),
        torch.full_like(encoded.sources[0].lengths, special.prompt[-1]),
    )
    steps = []
    for _ in range(_STEPS_COMPARED):
        scores, _, state = decoder.step(tokens, state)
        steps.append(scores.amax(1))
        tokens = scores.argmax(1)
    return torch.stack(steps)
