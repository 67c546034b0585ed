"""A `transcript` is text in the order of the input, learnt with CTC or ASG."""

from seqwright.outputs.transcript.output import Transcript

__all__ = ["Transcript"]
