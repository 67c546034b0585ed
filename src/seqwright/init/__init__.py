"""This package writes a first config from a look at the user's files, for `seqwright init`."""

from seqwright.init.config_drafting import draft_config
from seqwright.init.questions import OutputType, Question, Questions

__all__ = ["OutputType", "Question", "Questions", "draft_config"]
