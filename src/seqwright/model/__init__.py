"""Inputs and an output as one model: its network, its file, and its use."""

from seqwright.model.architecture import Architecture, States
from seqwright.model.blueprint import Blueprint
from seqwright.model.file import MODEL_FILE
from seqwright.model.inference import Evaluation
from seqwright.model.model import Model
from seqwright.model.network import Network
from seqwright.model.summary import LayerSummary

__all__ = ["MODEL_FILE", "Architecture", "Blueprint", "Evaluation", "LayerSummary", "Model", "Network", "States"]
