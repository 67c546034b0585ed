"""Guided alignment teaches a decoder's attention the links that a word aligner has found (Chen et al., 2016)."""

from typing import Literal

import torch
from torch import Tensor

from seqwright.data import Sequences
from seqwright.ops.lengths import within
from seqwright.settings import NonNegative, Role, Settings

_LEAST_SHARE = 1e-7  # keeps the logarithm finite


class GuidedAlignment(Settings):
    """This section adds to the training loss how far the decoder's attention is from the links in `data.alignments`."""

    default_role = Role.TRAINING

    cost: Literal["cross_entropy", "squared_error"] = "cross_entropy"
    """Of one target token: summed over its links, or the mean over the source's steps."""
    weight: NonNegative = 1.0
    """Multiplies that cost."""
    reduction: Literal["sum", "mean"] = "sum"
    """With `sum`, each token's cost is added to its loss. With `mean`, as in OpenNMT-tf 2, their mean is added to the
    batch's summed loss, and so counts for far less.
    """

    def loss(self, attention: Tensor, links: Sequences, lengths: Tensor, weights: Tensor | None) -> Tensor:
        """Return the cost of `attention` (batch, tokens and end, source steps), for targets of these `lengths`."""
        attention = attention.float()
        places = links.values[:, :, 1] * attention.shape[2] + links.values[:, :, 0]
        wanted = torch.zeros_like(attention).flatten(1).scatter_add(1, places, links.real().float())
        wanted = wanted.view_as(attention).clamp(max=1)
        if self.cost == "cross_entropy":
            shares = attention / attention.sum(2, keepdim=True).clamp(min=_LEAST_SHARE)  # dropout has changed the sum
            costs = -(wanted * shares.clamp(min=_LEAST_SHARE).log()).sum(2)
        else:
            # Padding has no attention, and neither counts nor divides.
            costs = (attention - wanted).square().sum(2) / (attention > 0).any(1).sum(1, keepdim=True).clamp(min=1)
        totals = (costs * within(lengths, costs)).sum(1)
        total = self.weight * (totals if weights is None else totals * weights).sum()
        return total if self.reduction == "sum" else total / lengths.sum().clamp(min=1)
