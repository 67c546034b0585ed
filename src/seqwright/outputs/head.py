"""The output's part of the network: its last projection, its loss and its predictions."""

from abc import abstractmethod
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from typing import Any

from torch import Tensor, nn

from seqwright.data import Array, Batch, Sequences
from seqwright.decoding import Decoder
from seqwright.outputs.prediction import Prediction

# Arrays that only prediction needs, such as a language model's, by the setting that they come from and by name.
Tables = Mapping[str, Mapping[str, Array]]


@dataclass(frozen=True)
class Encoded:
    sources: list[Sequences]  # one for each encoder
    inputs: Batch  # as stored: not scaled
    typed_tokens: Callable[[], Sequence[Sequence[str]]] = list  # of each example of the first source, if that is text


class Head(nn.Module):
    """Unless it has a `stepper`, its `forward` takes `Encoded` and gives what an exported graph gives."""

    @abstractmethod
    def loss(self, encoded: Encoded, targets: Sequences) -> tuple[Tensor, Tensor]:
        """The summed loss and the weight of that sum, so that batches can be added up before dividing."""

    @abstractmethod
    def predict(self, encoded: Encoded, n_best: int) -> list[Prediction]: ...

    def score_targets(self, encoded: Encoded, targets: Sequences) -> list[Prediction]:
        """The `targets` as if they had been predicted, for an output that `scores_targets`."""
        raise NotImplementedError

    def with_details(self) -> AbstractContextManager[None]:
        """Within this, predictions hold all that pictures are made from."""
        return nullcontext()

    def stepper(self) -> Decoder | None:
        """The decoder, if predictions are made a token at a time."""
        return None

    def export_metadata(self) -> dict[str, Any]:
        """What has been learnt, and is needed outside an exported graph."""
        return {}

    def tied_front_end(self) -> nn.Module:
        """What each of `Output.tied_inputs` uses in place of a front end of its own."""
        raise NotImplementedError

    def use_tables(self, tables: Tables) -> None:
        """Until this is called, as during training, predictions do without them."""
