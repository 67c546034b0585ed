"""This package uses a trained model: it predicts, scores and evaluates."""

from seqwright.inference.comparison import Comparison
from seqwright.inference.evaluation import Evaluation
from seqwright.inference.model import Model
from seqwright.inference.streams import Stream

__all__ = ["Comparison", "Evaluation", "Model", "Stream"]
