"""This package finds the pairs of a parallel corpus that would teach a model the wrong thing."""

from seqwright.model.cleaning.corpus import REASONS, Survey, reasons_of, survey
from seqwright.model.cleaning.splits import cleaned, text_inputs

__all__ = ["REASONS", "Survey", "cleaned", "reasons_of", "survey", "text_inputs"]
