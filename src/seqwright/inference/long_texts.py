"""Texts far longer than a sentence. A decoder's work grows with the square of their length, so they are cut."""

import re
import textwrap

import numpy as np

from seqwright.data import Examples, Split, Stored
from seqwright.findings import Code, Finding, Findings
from seqwright.inference.evaluation import predict_split
from seqwright.model.network import Network
from seqwright.model.spec import ModelSpec
from seqwright.outputs import Prediction
from seqwright.outputs.capabilities import Autoregressive, WritesText

_PART = 48  # tokens, about; a longer sentence is cut between words
_SENTENCE_END = re.compile(r"(?<=[.!?])\s+|(?<=[\u3002\uff01\uff1f])")


def long_texts(spec: ModelSpec, split: Split) -> dict[int, Finding]:
    """By example. It is an error where there are several inputs, as nothing says where the others should be cut."""
    output, inputs = spec.architecture.output, spec.architecture.inputs
    most = output.longest_source() if isinstance(output, Autoregressive) else None
    found = {}
    for name in (name for name, input in inputs.items() if most and input.unit == "tokens"):
        for index in np.flatnonzero(split[name].lengths > (most or 0)).tolist():
            message = f"this text has {split[name].lengths[index]:,} tokens, but the search takes {most:,}"
            message += ", so it is cut into sentences, whose answers are joined" * (len(inputs) == 1)
            help = "put each sentence on a line; for a model of longer texts, raise `output.search.longest_source`"
            at = split[name].places[index]
            found[index] = Finding("warning" if len(inputs) == 1 else "error", Code.INPUT_TOO_LONG, message, at, help)
    return found


def predict_by_sentence(network: Network, spec: ModelSpec, example: Split, n_best: int) -> Prediction:
    architecture = spec.architecture
    assert isinstance(architecture.output, Autoregressive) and isinstance(architecture.output, WritesText)
    [(name, stored)] = example.fields.items()
    [text], tokens = stored.text_list(), min(_PART, architecture.output.longest_source())
    width = max(1, len(text) * tokens // int(stored.lengths[0]))
    parts = [part for each in _SENTENCE_END.split(text) for part in textwrap.wrap(each, width, break_on_hyphens=False)]
    examples = Examples.from_python(parts)
    arrays = architecture.inputs[name].encode(examples, spec.states[name], Findings())
    split = Split({name: Stored.in_memory(list(map(np.asarray, arrays)), examples.places, parts)})
    return architecture.output.joined(predict_split(network, spec, split, n_best), [0] * len(parts), n_best)
