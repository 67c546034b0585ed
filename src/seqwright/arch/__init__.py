"""This package compiles wav2letter's `.arch` files to native layers.

The parser turns each line into checked numbers. A rule for each token then follows the four axes by name, so that `V`
and `RO` vanish and what is left is native layers.
"""

from seqwright.arch.compiler import Compiled, compile_arch
from seqwright.arch.layer import Arch
from seqwright.arch.parser import is_arch, needs_of
from seqwright.layers import LAYERS

LAYERS.members.append(Arch)

__all__ = ["Arch", "Compiled", "compile_arch", "is_arch", "needs_of"]
