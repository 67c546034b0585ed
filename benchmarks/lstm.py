"""Recurrent layers on examples of unequal lengths, forward and backward, beside what plain PyTorch offers.

That is torch's layer on a packed batch or, for an LSTM with softplus, a Python loop over the steps.
"""

from collections.abc import Callable

import harness
import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.nn.utils.rnn import pack_padded_sequence, pad_packed_sequence

from seqwright import ops
from seqwright.ops.allocator import keep_freed_memory


def packed(layer: nn.RNNBase, x: Tensor, lengths: Tensor) -> Tensor:
    outputs, _ = layer(pack_padded_sequence(x, lengths, batch_first=True, enforce_sorted=False))
    return pad_packed_sequence(outputs, batch_first=True)[0]


def softplus_loop(layer: nn.RNNBase, x: Tensor, lengths: Tensor) -> Tensor:
    """As lean as a loop gets: the inputs are projected at once, and the padding is masked only at the end."""
    h = c = x.new_zeros(len(x), layer.hidden_size)
    outputs = []
    for projected in F.linear(x, layer.weight_ih_l0, layer.bias_ih_l0 + layer.bias_hh_l0).unbind(1):
        i, f, g, o = torch.addmm(projected, h, layer.weight_hh_l0.T).chunk(4, 1)
        c = f.sigmoid() * c + i.sigmoid() * F.softplus(g)
        h = o.sigmoid() * F.softplus(c)
        outputs.append(h)
    return torch.stack(outputs, 1) * (torch.arange(x.shape[1]) < lengths[:, None])[..., None]


def case(
    name: str, layer: ops.LSTM | ops.GRU, batch: int, time: int, run_peer: Callable[..., Tensor] = packed
) -> harness.Case:
    sizes = layer.input_size, layer.hidden_size
    peer = (nn.GRU if isinstance(layer, ops.GRU) else nn.LSTM)(*sizes, bidirectional=layer.bidirectional)
    nn.utils.vector_to_parameters(nn.utils.parameters_to_vector(layer.parameters()), peer.parameters())
    x = torch.randn(batch, time, layer.input_size, requires_grad=True)
    lengths = torch.linspace(time, time // 2, batch).long()[torch.randperm(batch)]
    grad = torch.randn(batch, time, len(layer.directions) * layer.hidden_size)
    torch.testing.assert_close(layer(x, lengths)[0], run_peer(peer, x, lengths), rtol=1e-3, atol=1e-4)
    return harness.Case(
        f"{name}, {batch} x {time} steps, {sizes[0]} to {sizes[1]}",
        lambda: torch.autograd.grad(layer(x, lengths)[0], [x, *layer.parameters()], grad),
        lambda: torch.autograd.grad(run_peer(peer, x, lengths), [x, *peer.parameters()], grad),
    )


if __name__ == "__main__":
    args = harness.parser(__doc__).parse_args()
    torch.manual_seed(0)
    keep_freed_memory()
    cases = [
        case("LSTM", ops.LSTM(6, 64), 32, 60),
        case("LSTM with softplus", ops.LSTM(6, 64, False, "softplus", "softplus"), 32, 60, softplus_loop),
        case("Bidirectional LSTM", ops.LSTM(40, 128, bidirectional=True), 8, 200),
        case("LSTM", ops.LSTM(512, 512), 64, 30),
        case("LSTM", ops.LSTM(256, 256), 1, 100),
        case("GRU", ops.GRU(6, 64), 32, 60),
    ]
    harness.report(cases, args.threads)
