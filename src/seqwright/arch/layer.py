"""A config names an `.arch` file through the layer `arch`."""

from typing import NoReturn

from seqwright.findings import Code, refusal
from seqwright.layers import Layer, Shape
from seqwright.settings import FilePath


class Arch(Layer):
    """This layer stands for those of a wav2letter `.arch` file. It cannot lie inside another layer.

    The model puts the compiled layers in its place, so no saved model holds one.
    """

    kind = "arch"

    path: FilePath
    """The `.arch` file."""

    def shape(self, before: Shape) -> NoReturn:
        message = "an `.arch` file cannot lie inside another layer"
        raise refusal(Code.NOT_SUPPORTED, message, help="list it directly under an input's `layers`")

    def build(self, before: Shape) -> NoReturn:
        self.shape(before)
