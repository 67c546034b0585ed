"""Truncated backpropagation through time takes a batch in segments, through the code by which a network streams."""

from collections import deque
from collections.abc import Iterator, Sequence
from itertools import islice

import numpy as np
import torch
from torch import Tensor

from seqwright.data import OUTPUT, Sequences, Split
from seqwright.data.examples import Indices
from seqwright.data.prepared_examples import WEIGHTS
from seqwright.model import Network
from seqwright.model.streaming import Observer, StreamingNetwork
from seqwright.outputs import Encoded
from seqwright.training.plan import Plan


class Truncation:
    """A `Truncation` gives the loss of one segment after another, so that the weights may change in between."""

    def __init__(self, plan: Plan, network: Network, steps: int) -> None:
        self._network, self._streaming = network, StreamingNetwork(plan.spec.architecture, network)
        self._steps = steps * self._streaming.input.shape().stride  # as stored: samples, for frames of audio
        self._lengths = plan.train[self._streaming.name].lengths

    def updates(self, batches: Sequence[Indices]) -> int:
        """Return the most `losses` that any of these batches has."""
        return 1 if self._streaming.pools else self._segments(self._lengths[np.concatenate(batches)])

    def losses(self, examples: Split, see: Observer | None = None) -> Iterator[tuple[Tensor, Tensor]]:
        """Yield the summed loss of each segment, and its weight. A target for the whole has only the last segment."""
        inputs, targets, device = examples[self._streaming.name], examples[OUTPUT], self._network.device
        count = self._segments(inputs.lengths)
        segments = self._streaming.in_segments(inputs, self._steps, count, device, see)
        if self._streaming.pools:
            with torch.no_grad():
                deque(islice(segments, count - 1), 0)
        done = np.zeros(len(examples), np.int64)
        for encoded in segments:
            # A layer that looks ahead gives its last steps with the next segment.
            [source] = encoded.sources
            given = source.lengths.cpu().numpy()
            if not len(rows := np.flatnonzero(given)):
                yield torch.zeros((), device=device), torch.zeros((), device=device)
                continue
            own = targets.views(rows, done[rows], given[rows]).padded().to(device)
            taken, most = torch.from_numpy(rows).to(device), int(given.max())
            read = {name: _part(each, taken, most) for name, each in encoded.inputs.items()}
            done += given
            part, weights = Encoded([_part(source, taken, most)], read), targets.annotations.get(WEIGHTS)
            yield self._network.head_loss(
                part, own, None if weights is None else weights.take(rows).padded().to(device)
            )

    def _segments(self, lengths: Indices) -> int:
        return -(-int(lengths.max()) // self._steps)


def _part(sequences: Sequences, rows: Tensor, steps: int) -> Sequences:
    return Sequences(sequences.values[rows, :steps], sequences.lengths[rows])
