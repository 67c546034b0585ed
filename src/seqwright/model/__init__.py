"""This package joins inputs and an output into one model: its settings, its network, its data and its file."""

from seqwright.model.architecture import Architecture, States
from seqwright.model.network import Network
from seqwright.model.run_file_names import MODEL_FILE
from seqwright.model.spec import ModelSpec
from seqwright.model.summary import LayerSummary

__all__ = ["MODEL_FILE", "Architecture", "LayerSummary", "ModelSpec", "Network", "States"]
