"""This module fetches the published weights of a model's base models, and names them as its network does."""

from collections.abc import Mapping

import torch
from torch import Tensor, nn

from seqwright.data import OUTPUT
from seqwright.findings import under
from seqwright.model.architecture import Architecture, States
from seqwright.model.network import Network
from seqwright.outputs.capabilities import StartsFromHead
from seqwright.pretrained import backbone_type


def published_weights(architecture: Architecture, states: States) -> dict[str, Tensor]:
    """Return the weights that the base models bring, with those of a head that is kept."""
    if not architecture.bases:
        return {}
    with torch.device("meta"):
        network = Network(architecture, states)
    weights: dict[str, Tensor] = {}
    paths = {module: path for path, module in network.named_modules()}
    for name, base in architecture.bases.items():
        with under("inputs", name, "base_model"):
            own, head = backbone_type(base).published_weights(base)
        weights |= {f"{paths[network.module_of(name)]}.model.{key}": tensor for key, tensor in own.items()}
        if base.keeps_head and head and isinstance(architecture.output, StartsFromHead):
            [projection] = (each for each in network.head.modules() if isinstance(each, nn.Linear))
            rows = architecture.output.rows_of_head(base.facts.labels, states[OUTPUT])
            weights |= {f"{paths[projection]}.{key}": tensor for key, tensor in _chosen_rows(head, rows).items()}
    return weights


def _chosen_rows(head: nn.Linear, rows: list[int | None]) -> Mapping[str, Tensor]:
    """A label that the head lacks starts as the mean, which leaves the others' scores much as they were."""
    chosen = [head.out_features if row is None else row for row in rows]
    return {
        key: torch.cat([each, each.mean(0, keepdim=True)])[chosen].detach() for key, each in head.named_parameters()
    }
