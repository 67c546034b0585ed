"""This module holds the variables of a TensorFlow checkpoint, and reports those that do not fit a model."""

import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path

import safetensors
from torch import Tensor

from seqwright.compat.opennmt.weight_mapping import Derivation
from seqwright.findings import Code, Location, RefusedError, counted, quoted, refusal, require_extra

_SAME_MODEL = "name the model and the vocabularies that it was trained with; `train --restart` trains afresh"


class Variables:
    """`Variables` are those of one checkpoint, by their paths from its model. Any `slots` are read too."""

    def __init__(self, stem: Path, slots: Sequence[str] = ()) -> None:
        require_extra("tensorflow", "a checkpoint that OpenNMT-tf wrote", "tensorflow")
        self.at = Location.of(f"{stem}.index")
        with tempfile.TemporaryDirectory() as folder:
            file, program = Path(folder, "variables"), Path(__file__).with_name("tensorflow_reader.py")
            quiet = os.environ | {"TF_CPP_MIN_LOG_LEVEL": "3", "CUDA_VISIBLE_DEVICES": ""}
            command = [sys.executable, "-P", str(program), str(stem.absolute()), str(file), *slots]
            done = subprocess.run(command, env=quiet, stdin=subprocess.DEVNULL, capture_output=True, check=False)
            if done.returncode:
                said = done.stderr.decode(errors="replace").strip().rpartition("\n")[2] or "it has crashed"
                help = f"copy it again, with its `{stem.name}.data-*` files"
                raise refusal(Code.BAD_MODEL_FILE, f"TensorFlow cannot read this: {quoted(said, 300)}", self.at, help)
            with safetensors.safe_open(file, "pt") as opened:
                self._graph, self._keys = (json.loads(opened.metadata()[name]) for name in ("graph", "keys"))
                self._tensors = {name: opened.get_tensor(name).clone() for name in self._keys}

    def _node(self, path: str) -> str | None:
        node: int | None = 0
        for name in ("model", *path.split("/")):
            node = None if node is None else self._graph[node].get(name)
        return str(node) if str(node) in self._tensors else None

    def has(self, path: str, slot: str = "") -> bool:
        return f"{self._node(path)}{slot and '/'}{slot}" in self._tensors

    def arranged(self, derivation: Derivation, rows: Mapping[str, Tensor], slot: str = "") -> Tensor:
        """Return one of our weights, or that `slot` of it. `rows` are those that the tokens of some fields have."""
        if lacking := next((path for path in derivation.paths if not self.has(path, slot)), None):
            raise self.mismatch(f"it lacks `{lacking}`")
        given = [self._tensors[f"{self._node(path)}{slot and '/'}{slot}"] for path in derivation.paths]
        wanted, chosen = list(derivation.weight.shape), rows.get(derivation.tokens_of or "")
        wanted[0] += chosen is not None
        try:
            found = derivation.arranged(*given)
        except (RuntimeError, IndexError):  # its sizes are far off
            found = given[0]
        if list(found.shape) != wanted:
            fault = f"its `{derivation.paths[0]}` has the shape {tuple(given[0].shape)}"
            if derivation.tokens_of and list(found.shape[1:]) == wanted[1:]:
                fault = f"it has {counted(len(found), 'token')} for `{derivation.tokens_of}`, not {wanted[0]:,}"
            raise self.mismatch(fault)
        if not found.isfinite().all():
            message = f"`{derivation.paths[0]}` holds values that are not finite, so that run had diverged"
            raise refusal(Code.BAD_MODEL_FILE, message, self.at, "name an earlier checkpoint")
        return (found if chosen is None else found[chosen]).contiguous()

    def require_all_used(self, used: Sequence[Derivation]) -> None:
        nodes = {self._node(path) for each in used for path in each.paths}
        if left := next((key for node, key in self._keys.items() if node.isdecimal() and node not in nodes), None):
            raise self.mismatch(f"it also has `{left.removeprefix('model/').partition('/.ATTRIBUTES')[0]}`")

    def mismatch(self, fault: str) -> RefusedError:
        return refusal(
            Code.CHECKPOINT_MISMATCH, f"this checkpoint does not fit the model: {fault}", self.at, _SAME_MODEL
        )
