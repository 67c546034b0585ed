"""An output builds its own tables, but for its rescorer: that is a network, and may be a whole model of ours."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch.nn.utils.rnn import pad_sequence

from seqwright.data import OUTPUT, Array, Sequences, Stored
from seqwright.files import read_bytes
from seqwright.findings import Code, Findings, Location, refusal
from seqwright.model.file import SavedModel, blaming, model_file, model_from_bytes, read_without_code, restored_network
from seqwright.outputs import Tables
from seqwright.outputs.capabilities import RESCORER, Autoregressive, Rescores, TextScorer, UsesTables
from seqwright.pretrained.causal import CausalModel, read_causal_model
from seqwright.pretrained.hub import is_base_model
from seqwright.tokenizers import TextState

_FILE = "file"  # the one array of a rescorer of ours: the bytes of its model file
_NAME = Path(f"{OUTPUT}.{RESCORER}")  # in findings on one that lies in a model file


def build_tables(output: UsesTables, state: Any, train: Stored | None, kept: Tables, findings: Findings) -> Tables:
    """Do as `UsesTables.tables`, and read the rescorer unless it is among those `kept`."""
    if isinstance(output, Rescores) and (name := output.rescorer_name()) and RESCORER not in kept:
        with findings.scope(RESCORER):
            kept = {**kept, RESCORER: _read_rescorer(name)}
    return output.tables(state, train, kept, findings)


def _read_rescorer(name: str | Path) -> Mapping[str, Array]:
    if isinstance(name, str) or is_base_model(name):
        return read_causal_model(name)
    saved = read_without_code(path := model_file(name))
    if saved.spec.architecture.inputs:
        message = f"`{Location.of(path)}` is no language model, as it has an input"
        raise refusal(Code.INVALID_VALUE, message, help="name a model that has a `text` output and no `inputs`")
    return {_FILE: np.frombuffer(read_bytes(path), np.uint8)}


def open_rescorer(arrays: Mapping[str, Array]) -> TextScorer:
    """Build the scorer that a table holds, on the CPU."""
    if _FILE in arrays:
        return _OwnScorer(model_from_bytes(arrays[_FILE].tobytes(), _NAME))
    with blaming(_NAME):
        return CausalModel(arrays)


class _OwnScorer:
    def __init__(self, saved: SavedModel) -> None:
        state, output = saved.spec.states[OUTPUT], saved.spec.architecture.output
        with blaming(_NAME):
            if saved.spec.architecture.inputs or not (
                isinstance(state, TextState) and isinstance(output, Autoregressive)
            ):
                raise ValueError("it is no language model")
        self._network = restored_network(saved.spec, saved.weights, _NAME)
        self._output, self._state = output, state

    @torch.no_grad()
    def log_probabilities(self, texts: Sequence[str]) -> list[float]:
        """Score each text as it is, or in the case that leaves the fewest unknown tokens."""
        vocabulary = self._state.vocabulary
        cased = (vocabulary.encode([text, text.lower(), text.upper()]) for text in texts)
        rows = [min(ways, key=lambda ids: ids.count(vocabulary.unknown)) for ways in cased]
        values = pad_sequence([torch.tensor([*ids, 0]) for ids in rows], batch_first=True)  # an empty text needs a step
        targets = Sequences(values, torch.tensor(list(map(len, rows))))
        scored = self._output.score_targets(self._network.head, self._network({OUTPUT: targets}), self._state)
        return [each.score or 0.0 for each in scored]
