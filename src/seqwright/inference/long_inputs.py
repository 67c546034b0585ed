"""This module cuts inputs that are too long for a model: recordings at their pauses, and paragraphs into sentences.

The answers to the pieces are joined, which only an output that writes text can do, and only from a single input.
"""

import textwrap
from dataclasses import dataclass

import numpy as np

from seqwright.data import Examples, Split, Stored
from seqwright.data.sentences import split_sentences
from seqwright.findings import Code, Finding, Findings
from seqwright.model.spec import ModelSpec
from seqwright.outputs.capabilities import Autoregressive, WritesText

_PART = 48  # tokens, about, of the parts of a sentence that is longer than the search takes


@dataclass(frozen=True)
class Pieces:
    """`Pieces` are the parts of one long example, each as an example of its own."""

    inputs: Split
    offsets: list[float]  # where each starts, in seconds for a recording
    fits_whole: bool = False  # whether the network can still take the example at once, for its loss


def cut_long_inputs(spec: ModelSpec, split: Split) -> dict[int, Pieces]:
    """Return the pieces of each example that is to be answered in pieces, by its index."""
    (name, input), *others = spec.architecture.inputs.items()
    if others or not isinstance(spec.architecture.output, WritesText):
        return {}
    stored, found = split[name], {}
    for index in np.flatnonzero(stored.lengths > (input.longest_uncut(spec.states[name]) or np.inf)).tolist():
        spans, _ = input.cut(stored[index], spec.states[name])
        starts, stops = np.array([[span.start, span.stop] for span in spans], np.int64).reshape(-1, 2).T
        views = stored.views(np.full_like(starts, index), starts, stops - starts)
        found[index] = Pieces(Split({name: views}), (starts * input.step_duration()).tolist())
    if (most := _longest_source(spec)) and stored.texts is not None:
        usual = spec.profile.sources.tokens if spec.profile.sources else most
        for index in np.flatnonzero(stored.lengths > min(usual, most)).tolist():
            tokens = int(stored.lengths[index])
            if len(parts := _parts_of_text(spec, stored.texts[index], tokens, most)) > 1 or tokens > most:
                examples = Examples.from_python(parts)
                arrays = list(map(np.asarray, input.encode(examples, spec.states[name], Findings())))
                pieces = Split({name: Stored.in_memory(arrays, examples.places, parts)})
                found[index] = Pieces(pieces, [0] * len(parts), fits_whole=tokens <= most)
    return found


def _parts_of_text(spec: ModelSpec, text: str, tokens: int, most: int) -> list[str]:
    """Cut a text into as many sentences at a time as the model is used to. What is still too long is cut at words."""
    known = spec.profile.sources
    sentences = split_sentences(text, known.language) if known else split_sentences(text)
    count, per_token = known.sentences if known else 1, len(text) / tokens  # characters
    parts = []
    for start in range(0, len(sentences), count):
        part = "".join(sentences[start : start + count]).strip()
        if len(part) <= most * per_token - (len(part) == len(text) and tokens > most):
            parts.append(part)
        else:
            parts += textwrap.wrap(part, max(1, int(min(_PART, most) * per_token)), break_on_hyphens=False)
    return parts


def _longest_source(spec: ModelSpec) -> int | None:
    output = spec.architecture.output
    return output.longest_source() if isinstance(output, Autoregressive) else None


def overlong_texts(spec: ModelSpec, split: Split) -> dict[int, Finding]:
    """Find the texts that are longer than the search takes, by example.

    It is an error where there are several inputs, as nothing says where the others should be cut.
    """
    most, inputs, found = _longest_source(spec), spec.architecture.inputs, {}
    for name in (name for name, input in inputs.items() if most and input.unit == "tokens"):
        for index in np.flatnonzero(split[name].lengths > (most or 0)).tolist():
            message = f"this text has {split[name].lengths[index]:,} tokens, but the search takes {most:,}"
            message += ", so it is cut into sentences, whose answers are joined" * (len(inputs) == 1)
            help = "put each sentence on a line; for a model of longer texts, raise `output.search.longest_source`"
            at = split[name].places[index]
            found[index] = Finding("warning" if len(inputs) == 1 else "error", Code.INPUT_TOO_LONG, message, at, help)
    return found
