"""These tuned operators have gradients, and are usable in any PyTorch code.

Each has a fast path for float32 on a CPU. On other devices, in other dtypes and while a model is exported or
compiled, it takes torch's own operator or a plain version made of them. A loss that a GPU has no operator for is
computed on the CPU. Lengths and targets on a GPU are not checked for their range.
"""

from seqwright.ops.asg import asg_loss
from seqwright.ops.conv import conv1d
from seqwright.ops.cross_entropy import linear_cross_entropy
from seqwright.ops.ctc import ctc_loss
from seqwright.ops.dropout import dropout
from seqwright.ops.rnn import GRU, LSTM, RNN

__all__ = [
    "GRU",
    "LSTM",
    "RNN",
    "asg_loss",
    "conv1d",
    "ctc_loss",
    "dropout",
    "linear_cross_entropy",
]
