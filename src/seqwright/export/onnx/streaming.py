"""A streaming graph takes a piece and a state, and gives the results that have become final and the next state."""

from collections.abc import Sequence

import torch
from torch.nn.utils.rnn import pad_sequence

from seqwright.data import OUTPUT, Batch, Sequences
from seqwright.export.onnx.graphs import Graph, Tensors
from seqwright.findings import Code, refusal
from seqwright.layers.streaming import Carry
from seqwright.model import ModelSpec, Network
from seqwright.model.streaming import Latency, StreamingNetwork


def streaming_graph(spec: ModelSpec, network: Network, batches: Sequence[Batch]) -> Graph:
    """Return the graph, with trials from the start, the middle and the end of streams."""
    latency = Latency.of(spec.architecture, spec.states, spec.data.window, network)
    if latency is None or latency.blocked_by:
        reason = f"`{latency.blocked_by}` needs the whole input" if latency else "it reads no recording and no series"
        help = "export it without `streaming`; `seqwright init --streaming` writes a speech network that streams"
        raise refusal(Code.NOT_EXPORTABLE, f"this model cannot carry a state: {reason}", help=help)
    streaming = StreamingNetwork(spec.architecture, network)
    name, input = streaming.name, streaming.input
    entry = input.export_entry(spec.states[name])

    def function(arguments: Tensors) -> Tensors:
        values, lengths, is_last, *state = arguments
        carry = Carry(state, is_last)
        piece = Sequences(entry(input.carried_over_gaps(Sequences(values, lengths), carry).values), lengths)
        encoded = streaming(piece.with_values(piece.values.masked_fill(~piece.mask(), 0)), carry)
        scores = network.head(streaming.scored(encoded)).values
        return scores[:, 0] if streaming.pools else scores, encoded.sources[0].lengths, *carry.kept

    trials: list[Tensors] = []
    for number, whole in enumerate(batch[name] for batch in batches):
        # Each batch is cut in two at other places. The first half is the trial in one, and the second in the others.
        cuts = whole.lengths * (1 + number) // 5
        rows = list(zip(whole.values, cuts.tolist(), whole.lengths.tolist(), strict=True))
        first, second = ([row[:cut] for row, cut, _ in rows], [row[cut:length] for row, cut, length in rows])
        ends = torch.arange(len(cuts)) % 2 == 0
        start = (_padded(first), cuts, torch.zeros_like(ends))
        state = function(start)[2:]
        trials.append((_padded(second), whole.lengths - cuts, ends, *(part.contiguous().clone() for part in state)))
        trials += [(*start, *map(torch.zeros_like, state))] * (number == 1)
    states = [f"state_{index}" for index in range(len(trials[0]) - 3)]
    results = [OUTPUT, f"{OUTPUT}_lengths", *(f"next_{each}" for each in states)]
    return Graph(function, [network, entry], [name, f"{name}_lengths", "is_last", *states], results, trials)


def _padded(pieces: list[torch.Tensor]) -> torch.Tensor:
    """A piece may be empty, but not its tensor."""
    return pad_sequence([*pieces, pieces[0].new_zeros(1, *pieces[0].shape[1:])], batch_first=True)[:-1].contiguous()
