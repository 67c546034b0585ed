"""A run can start from a trained model's fitted state and weights, or from pretrained word vectors."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self, cast

import torch
from torch import Tensor

from seqwright.data import OUTPUT
from seqwright.findings import Code, Findings, Key, Location, dotted, listed, log, refusal
from seqwright.inference.model import Model
from seqwright.layers.base import ByCharacter, BySymbol
from seqwright.layers.embedding import Embedding
from seqwright.model.architecture import Architecture, States, key_of
from seqwright.model.file import SavedModel, model_file, read_without_code
from seqwright.model.network import Network
from seqwright.model.pretrained_weights import published_weights
from seqwright.model.summary import named_layers
from seqwright.tokenizers import TextField, TextState
from seqwright.tokenizers.fixed_vocabulary import ListedTokenizer, read_vocabulary

_START_FROM: Key = ("train", "start_from")


@dataclass(frozen=True)
class WarmStart:
    """A `WarmStart` holds the model that `start_from` names. Its refusals point at that setting."""

    model: SavedModel

    @classmethod
    def read(cls, path: Path, architecture: Architecture) -> Self:
        model = read_without_code(model_file(path))  # only the modules that the config names are built
        old, new = ([*each.fields.items()] for each in (model.spec.architecture, architecture))
        if [(name, field.kind) for name, field in old] != [(name, field.kind) for name, field in new]:
            fields = listed(f"{name}: {field.kind}" for name, field in old)
            message, help = f"this model has other inputs or another output: {fields}", "give the config the same ones"
            raise refusal(Code.CHECKPOINT_MISMATCH, message, help=help)
        return cls(model)

    def states(self, architecture: Architecture) -> States:
        """Return the states that need no new fit. The weights are used to the old scaling and vocabulary."""
        old = self.model.spec
        return {
            name: field.state_type.model_validate(old.states[name].without_bookkeeping())  # that is of the old data
            for name, field in architecture.fields.items()
            if field.data_settings() == old.architecture.fields[name].data_settings() and not field.files_read()
        }

    def weights(self, architecture: Architecture, states: States, findings: Findings) -> Mapping[str, Tensor]:
        """Return the weights for the new network. Tokens or classes that both models have keep theirs."""
        with torch.device("meta"):
            network = Network(architecture, states)
        old, weights, shapes = self.model.spec, dict(self.model.weights), network.weights()
        for name, field in architecture.fields.items():
            weights |= self._character_table(network, name, field.characters(states[name]))
            before, after = old.architecture.fields[name].symbols(old.states[name]), field.symbols(states[name])
            if list(before) == list(after):
                continue
            scores = _scoring_axes(architecture, states, network) if name == OUTPUT else {}
            if not (axes := dict(_symbol_axes(network, name)) | scores):
                message = f"`{name}` has other columns or classes than in this model, and no weights of their own"
                raise refusal(Code.CHECKPOINT_MISMATCH, message, help=f"give `{name}` the settings that the model has")
            for key in axes.keys() & weights.keys():
                # From the model again, as two fields may share one embedding.
                weights[key] = _remapped(self.model.weights[key], axes[key], shapes[key].shape, before, after)
            _report_change(name, before, after, findings)
        if not network.accepts(weights):
            message = f"the weights of this model do not fit the network of the config: {_difference(weights, shapes)}"
            raise refusal(Code.CHECKPOINT_MISMATCH, message, help="use the layers that the model was trained with")
        # Layers that give the scores themselves change their size with the tokens.
        is_resized = any(weights[key].shape != self.model.weights[key].shape for key in weights)
        if (changed := old.network_changes(architecture)) and (architecture.projects or not is_resized):
            message = f"these weights were trained for another network; changed: {listed(map(dotted, changed), 5)}"
            findings.add("warning", Code.CHECKPOINT_MISMATCH, message, help="use the settings that the model has")
        return weights

    def _character_table(self, network: Network, field: str, after: Sequence[str]) -> dict[str, Tensor]:
        """Return the weights of a `spelling`'s characters in their new order."""
        before = self.model.spec.architecture.fields[field].characters(self.model.spec.states[field])
        if not (before and after):
            return {}
        [table] = (each.table for each in network.module_of(field).modules() if isinstance(each, ByCharacter))
        if (key := network.name_of(table)) not in self.model.weights:
            return {}
        return {key: _remapped(self.model.weights[key], (0,), table.shape, before, after)}


def first_weights(
    architecture: Architecture, states: States, start: WarmStart | None, findings: Findings
) -> Mapping[str, Tensor]:
    """Return those of the weights that are not drawn at random."""
    weights: dict[str, Tensor] = {}
    if start:
        with findings.scope(*_START_FROM):
            weights |= start.weights(architecture, states, findings)
        return weights
    with findings.scope():
        weights |= published_weights(architecture, states)
    for name, field in architecture.fields.items():
        if isinstance(field, TextField) and (file := field.vector_file()):
            with torch.device("meta"):
                network = Network(architecture, states)
            [embedding] = (each for each in network.module_of(name).modules() if isinstance(each, Embedding))
            with findings.scope(*key_of(name), "pretrained"):
                ids, rows = map(torch.as_tensor, file.vectors(cast(TextState, states[name]).vocabulary, findings))
                random = torch.randn(embedding.weight.shape, generator=torch.Generator().manual_seed(0))
                spread = rows.square().mean().sqrt() if len(rows) else 1  # of the tokens that the file lacks
                weights[network.name_of(embedding.weight)] = (random * spread).index_put((ids,), rows) / embedding.scale
    return weights


def kept_base_weights(architecture: Architecture, states: States, run_dir: Path | None) -> Mapping[str, Tensor]:
    """Return the frozen weights of base models as a run's own model has them, which `start_from` may have changed."""
    if run_dir is None or not model_file(run_dir).is_file():
        return {}
    with torch.device("meta"):
        fixed = Network(architecture, states).fixed_weights()
    kept = read_without_code(model_file(run_dir)).weights
    return {name: kept[name] for name, own in fixed.items() if name in kept and kept[name].shape == own.shape}


def with_vocabularies(model: Model, files: Mapping[str, Path]) -> Model:
    """Return `model` with other vocabulary files for these fields, and for those that share an embedding with them."""
    old, findings = model.spec, Findings()
    tied = [*old.architecture.tied_inputs, OUTPUT]
    if len(shared := {files[name] for name in tied if name in files}) > 1:
        message = "this model's source and target share one embedding, and so one vocabulary"
        raise refusal(Code.INVALID_VALUE, message, Location.of(files[OUTPUT]), "name the same file for both")
    fields, states = old.architecture.fields, dict(old.states)
    for name, path in ({**files} | {name: path for name in tied for path in shared}).items():
        state, field = states[name], fields[name]
        if not (
            isinstance(state, TextState)
            and isinstance(state.vocabulary, ListedTokenizer)
            and isinstance(field, TextField)
        ):
            help = "to change its tokenizer, train with `start_from`"
            raise refusal(Code.INVALID_VALUE, f"`{name}` reads no vocabulary file", Location.of(path), help)
        vocabulary = state.vocabulary.with_tokens(read_vocabulary(path, findings))
        vocabulary = vocabulary.with_boundaries() if field.needs_boundaries() else vocabulary
        states[name] = state.model_copy(update={"vocabulary": vocabulary})
        tokenizer = field.tokenizer and field.tokenizer.model_copy(update={"path": path.absolute()})
        fields[name] = field.model_copy(update={"tokenizer": tokenizer})
    architecture = old.architecture.model_copy(update={"output": fields.pop(OUTPUT), "inputs": fields})
    weights = WarmStart(SavedModel(old, model.network.weights(), {})).weights(architecture, states, findings)
    findings.raise_errors()
    log(findings)
    network = Network(architecture, states)
    network.load_weights(weights)
    config = {**old.config, **architecture.model_dump(mode="json", include={"inputs", OUTPUT})}
    return Model(replace(old, architecture=architecture, states=states, config=config), network.eval())


def _symbol_axes(network: Network, field: str) -> Iterator[tuple[str, tuple[int, ...]]]:
    for module in network.module_of(field).modules():
        if isinstance(module, BySymbol):
            for name, parameter in module.named_parameters():
                if name in module.symbol_axes:
                    yield network.name_of(parameter), module.symbol_axes[name]


def _scoring_axes(architecture: Architecture, states: States, network: Network) -> dict[str, tuple[int, ...]]:
    """Find the weights with a row for each class, where the layers give the scores, as in an `.arch` file."""
    if architecture.projects or len(architecture.encoded) > 1:
        return {}
    *layers, _ = named_layers(architecture, states, network)
    last = next((layer.module for layer in reversed(layers) if list(layer.module.parameters())), None)
    weights, width = list(last.parameters()) if last else [], architecture.output_width(states)
    return (
        {network.name_of(each): (0,) for each in weights} if all(each.shape[:1] == (width,) for each in weights) else {}
    )


def _remapped(
    weight: Tensor, axes: Sequence[int], shape: Sequence[int], before: Sequence[str], after: Sequence[str]
) -> Tensor:
    """Reorder rows for new symbols. A new one starts as the mean, which leaves the others' scores much as they were."""
    old_rows = {symbol: row for row, symbol in enumerate(before)}
    for axis in axes:
        mean = weight.shape[axis]
        # What follows the symbols, such as a blank or the end of a text, keeps its order.
        others = (min(len(before) + extra, mean) for extra in range(shape[axis] - len(after)))
        rows = torch.tensor([*(old_rows.get(symbol, mean) for symbol in after), *others])
        weight = torch.cat([weight, weight.mean(axis, keepdim=True)], axis).index_select(axis, rows)
    return weight


def _difference(old: Mapping[str, Tensor], new: Mapping[str, Tensor]) -> str:
    sizes = ({key: str(tuple(tensor.shape)) for key, tensor in weights.items()} for weights in (old, new))
    before, after = sizes
    first, *others = (key for key in after | before if before.get(key) != after.get(key))
    here, there = after.get(first, "absent"), before.get(first, "absent")
    return f"`{first}` is {there} there and {here} here" + f", and {len(others):,} more differ" * bool(others)


def _report_change(field: str, before: Sequence[str], after: Sequence[str], findings: Findings) -> None:
    old, new = set(before), set(after)
    kept, added, lost = len(old & new), [s for s in after if s not in old], [s for s in before if s not in new]
    message = (
        f"`{field}` gets other tokens or classes than the model has: {kept:,} keep their weights, "
        f"{len(added):,} are new, and {len(lost):,} are gone"
    )
    message += "".join(f"; {verb}: {listed(own, 3)}" for verb, own in (("new", added), ("gone", lost)) if own)
    help = "to keep the model's own, give this field the settings and files that the model has"
    few = kept < min(len(before), len(after)) / 2
    findings.add("warning" if few else "note", Code.CHANGED_VOCABULARY, message, help=help)
