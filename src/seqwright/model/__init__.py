"""Inputs and an output as one model: its network, its file, and its use."""

from seqwright.model.architecture import Architecture, States
from seqwright.model.network import Network
from seqwright.model.run_files import MODEL_FILE
from seqwright.model.spec import ModelSpec
from seqwright.model.summary import LayerSummary

__all__ = ["MODEL_FILE", "Architecture", "LayerSummary", "ModelSpec", "Network", "States"]
