"""A first config, drafted from a look at the user's files."""

from seqwright.init.draft import draft_config
from seqwright.init.questions import OutputType, Question, Questions

__all__ = ["OutputType", "Question", "Questions", "draft_config"]
