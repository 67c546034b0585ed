"""wav2letter's `.arch` files, compiled to native layers.

The reader turns each line into checked numbers. A rule for each token then follows the four axes by name, so that `V`
and `RO` vanish and what is left is native layers.
"""

from seqwright.arch.compiler import Compiled, compile_arch
from seqwright.arch.layer import Arch
from seqwright.arch.needs import needs_of
from seqwright.arch.reader import is_arch
from seqwright.layers import LAYERS

LAYERS.members.append(Arch)

__all__ = ["Arch", "Compiled", "compile_arch", "is_arch", "needs_of"]
