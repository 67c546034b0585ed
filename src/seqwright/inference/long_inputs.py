"""This module cuts inputs that are too long for a model: recordings at their pauses, and paragraphs into sentences.

The answers to the pieces are joined, which only an output that writes text can do, and only from a single input. A text
with markup is answered in the same way, as the pieces that remain without that.
"""

import re
import textwrap
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from seqwright.data import Examples, Split, Stored
from seqwright.data.sentences import split_sentences
from seqwright.findings import Code, Finding, Findings
from seqwright.inference.markup_protection import Marked, take_out
from seqwright.model.spec import ModelSpec
from seqwright.outputs.capabilities import Autoregressive, WritesText
from seqwright.tokenizers import TextField

_INNER_STOP = re.compile(r"[.!?…]\W*\s\W*\w|[。\uff01\uff1f।؟]\W*\w")  # without one, a text is one sentence
_PART = 48  # tokens, about, of the parts of a sentence that is longer than the search takes


@dataclass(frozen=True)
class Pieces:
    """`Pieces` are the parts of one long example, each as an example of its own."""

    inputs: Split
    offsets: list[float]  # where each starts: in seconds for a recording, or in characters
    fits_whole: bool = False  # whether the network can still take the example at once, for its loss
    marked: Marked | None = None  # what was taken out of the text


def cut_long_inputs(spec: ModelSpec, split: Split, protects: bool = True) -> dict[int, Pieces]:
    """Return the pieces of each example that is to be answered in pieces, by its index."""
    if len(spec.architecture.inputs) != 1 or not isinstance(spec.architecture.output, WritesText):
        return {}
    [(name, input)] = spec.architecture.inputs.items()
    stored, found = split[name], {}
    for index in np.flatnonzero(stored.lengths > (input.longest_uncut(spec.states[name]) or np.inf)).tolist():
        spans, _ = input.cut(stored[index], spec.states[name])
        starts, stops = np.array([[span.start, span.stop] for span in spans], np.int64).reshape(-1, 2).T
        views = stored.views(np.full_like(starts, index), starts, stops - starts)
        found[index] = Pieces(Split({name: views}), (starts * input.step_duration()).tolist())
    if not (most := _longest_source(spec)) or not isinstance(input, TextField):
        return found
    state, usual = spec.states[name], min(spec.profile.sources.tokens if spec.profile.sources else most, most)
    assert isinstance(spec.architecture.output, Autoregressive)
    left_in = spec.architecture.output.markup_to_read(spec.profile.markup.dropped) if protects else None

    def cut(text: str, tokens: int) -> list[str]:
        has_several = spec.profile.sources and _INNER_STOP.search(text)
        return _parts_of_text(spec, text, tokens, most) if tokens > usual or has_several else [text]

    for index, (text, tokens) in enumerate(zip(stored.text_list(), stored.lengths.tolist(), strict=True)):
        if left_in is not None and (marked := take_out(text, state.vocabulary, left_in)):
            blocks = [marked.plain[start:stop].strip() for start, stop in pairwise([*marked.blocks, None])]
            parts = [part for own in filter(None, blocks) for part in cut(own, len(state.vocabulary.encode([own])[0]))]
        elif len(parts := cut(text, tokens)) > 1 or tokens > most:
            marked = None
        else:
            continue
        examples, starts = Examples.from_python(parts), [0]
        arrays = list(map(np.asarray, input.encode(examples, state, Findings()))) or [np.zeros(0, np.int32)]
        for earlier, part in pairwise(["", *parts]):
            starts.append((marked.plain if marked else text).find(part[:1], starts[-1] + len(earlier)))
        pieces = Split({name: Stored.in_memory(arrays, examples.places, parts).take(np.arange(len(parts)))})
        found[index] = Pieces(pieces, list(starts[1:]), tokens <= most, marked)
    return found


def _parts_of_text(spec: ModelSpec, text: str, tokens: int, most: int) -> list[str]:
    """Cut a text into as many sentences at a time as the model is used to. What is still too long is cut at words."""
    known = spec.profile.sources
    sentences = split_sentences(text, known.language) if known else split_sentences(text)
    if known and tokens > known.tokens:
        sentences = [part for each in sentences for part in known.cut_at_openers(each)]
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
    for name in (name for name, own in spec.architecture.given_fields.items() if most and own.unit == "tokens"):
        for index in np.flatnonzero(split[name].lengths > (most or 0)).tolist():
            message = f"this text has {split[name].lengths[index]:,} tokens, but the search takes {most:,}"
            message += ", so it is cut into sentences, whose answers are joined" * (len(inputs) == 1)
            help = "put each sentence on a line; for a model of longer texts, raise `output.search.longest_source`"
            at = split[name].places[index]
            found[index] = Finding("warning" if len(inputs) == 1 else "error", Code.INPUT_TOO_LONG, message, at, help)
    return found
