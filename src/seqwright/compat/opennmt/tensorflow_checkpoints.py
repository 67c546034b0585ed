"""A checkpoint that OpenNMT-tf 2 wrote becomes a model file, or the checkpoint of a run that goes on from it.

It is known by its stem, `FOLDER/ckpt-STEP`. It holds only numbers: what they mean comes from the model's description,
and from the vocabularies and tokenizers that the YAML files name.
"""

import os
import re
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from seqwright.cache import Manifest, cached
from seqwright.compat.opennmt.data import setting
from seqwright.compat.opennmt.described_network import Described, require_same_results
from seqwright.compat.opennmt.inputters import Inputters
from seqwright.compat.opennmt.run_config import RunConfig
from seqwright.compat.opennmt.tensorflow_variables import Variables
from seqwright.compat.opennmt.weight_mapping import derivations
from seqwright.data.formats.in_memory import IN_MEMORY
from seqwright.findings import Findings, Location
from seqwright.model import MODEL_FILE, Architecture, ModelSpec, Network, States
from seqwright.model.file import SavedModel, write_model_file
from seqwright.model.run_file_names import CHECKPOINT
from seqwright.ops.torch_state import forked_random_state
from seqwright.settings import paths_in
from seqwright.tokenizers.base import UNKNOWN
from seqwright.tokenizers.fixed_vocabulary import read_vocabulary
from seqwright.training import Plan
from seqwright.training.state import TrainerState

HOW_TO_UPGRADE = (
    "OpenNMT-tf 2 upgrades it: run its own `onmt-main ... infer` once on that folder, and use what it saves"
)

_STEM = re.compile(r"ckpt-(\d{1,15})")
_SLOTS = {"m": "exp_avg", "v": "exp_avg_sq"}


def in_folder(folder: Path) -> list[Path]:
    """Return the checkpoints in a folder, the latest last."""
    stems = (file.with_suffix("") for file in folder.glob("ckpt-*.index"))
    return sorted((stem for stem in stems if _STEM.fullmatch(stem.name)), key=_step)


def is_one(path: Path) -> bool:
    return bool(_STEM.fullmatch(path.name)) and os.path.isfile(f"{path}.index")  # noqa: PTH113 (never raises)


def holds_v1(folder: Path) -> bool:
    return any(folder.glob("model.ckpt-*.index"))


def _step(stem: Path) -> int:
    return int(stem.name.removeprefix("ckpt-"))


def converted(stem: Path, config: RunConfig) -> Path:
    """Return the model file for a checkpoint. It lies in the cache, so that TensorFlow is started only once for it."""
    config = replace(
        config, for_checkpoint=True, findings=(own := Findings()), paths=replace(config.paths, findings=own)
    )
    inputters = Inputters.of(config.named_model())
    described, states = Described.of(config, inputters)
    require_same_results(config, inputters, described, states)
    settings: dict[str, Any] = described.model_dump(mode="json") | {
        "run_dir": str(config.paths.model_dir),
        "export": None,
    }
    settings["data"]["train"] = IN_MEMORY
    architecture = Architecture.model_construct(inputs=described.inputs, output=described.output)

    def write(folder: Path) -> Manifest:
        variables = Variables(stem)
        with forked_random_state():
            network = Network(architecture, states)
        found = list(derivations(config.named_model(), inputters, network, variables.has))
        rows = _rows(config, inputters, states)
        arranged = {each.weight: variables.arranged(each, rows) for each in found}
        variables.require_all_used(found)
        weights = {name: arranged[own] for name, own in network.weights().items()}
        write_model_file(
            folder / MODEL_FILE, SavedModel(ModelSpec(architecture, states, settings, {}), weights, {}), relative=False
        )
        return Manifest([*stem.parent.glob(f"{stem.name}.*"), *paths_in(architecture)], [])

    def read(folder: Path, _: Manifest) -> Path:
        return (folder / MODEL_FILE).resolve(strict=True)

    return cached("opennmt", [str(stem.absolute()), settings], write, read)


def _rows(config: RunConfig, inputters: Inputters, states: States) -> dict[str, Tensor]:
    """Return upstream's row for each token, where a vocabulary lists `<unk>` and upstream still adds a row for it."""
    rows = {}
    for inputter in (each for each in inputters.texts if each.has_words):
        tokens = read_vocabulary(Path(config.paths.file(setting(config, inputter, "vocabulary")).value), Findings())
        if UNKNOWN in tokens:
            rows[inputter.name] = torch.tensor(
                [len(tokens) if own == UNKNOWN else row for row, own in enumerate(tokens)]
            )
    return rows


def take_over(stem: Path, config: RunConfig, plan: Plan) -> str:
    """Write the checkpoint with which the run of a `plan` goes on from upstream's step, and say what it has kept."""
    inputters, tensors = Inputters.of(config.named_model()), dict[str, Tensor]()
    if plan.settings.optimizer.kind in ("adam", "adamw") and not getattr(plan.settings.optimizer, "amsgrad", False):
        variables, rows = Variables(stem, list(_SLOTS)), _rows(config, inputters, plan.spec.states)
        with torch.device("meta"):
            network = Network(plan.spec.architecture, plan.spec.states)
        for each in derivations(config.named_model(), inputters, network, variables.has):
            if all(variables.has(path, slot) for path in each.paths for slot in _SLOTS):  # a frozen one has none
                name, state = (
                    network.name_of(each.weight),
                    {_SLOTS[slot]: variables.arranged(each, rows, slot) for slot in _SLOTS},
                )
                if state["exp_avg_sq"].any():  # nor has an average of checkpoints
                    tensors |= {
                        f"{name}/{key}": own
                        for key, own in (state | {"step": torch.tensor(float(_step(stem)))}).items()
                    }
    position = TrainerState(digests=plan.digests, step=_step(stem)).model_dump_json()
    write_model_file(plan.run_dir / CHECKPOINT, SavedModel(plan.spec, plan.first_weights, tensors, position))
    return f"going on from OpenNMT-tf's `{Location.of(stem)}`, with {'its' if tensors else 'a fresh'} optimizer state"
