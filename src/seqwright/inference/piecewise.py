"""This module answers the pieces that inputs were cut into, joins the answers, and puts any markup back."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from seqwright.data import OUTPUT, Examples, Split, Stored
from seqwright.inference.long_inputs import Pieces
from seqwright.inference.markup_placement import AlignedPart, put_back
from seqwright.model.spec import ModelSpec
from seqwright.outputs import OutputDecoder, Prediction
from seqwright.outputs.capabilities import WritesText
from seqwright.tokenizers import TextField, TextState

Decode = Callable[[Split, OutputDecoder[Any]], list[Prediction]]


def join_pieces(spec: ModelSpec, long: Mapping[int, Pieces], decode: Decode, n_best: int) -> dict[int, Prediction]:
    """Return the answer to each of the `long` examples."""
    output, found = spec.architecture.output, {}
    for is_marked in (False, True):
        if not (own := {index: pieces for index, pieces in long.items() if bool(pieces.marked) == is_marked}):
            continue
        assert isinstance(output, WritesText)
        decoder = spec.decoder.detailed() if is_marked else spec.decoder  # with the attention
        inputs = [pieces.inputs for pieces in own.values()]
        for (index, pieces), parts in zip(own.items(), _answers(inputs, decoder, decode), strict=True):
            joined = output.joined(parts, pieces.offsets, n_best)
            if len(parts) == 1 and decoder == spec.decoder:
                joined = parts[0]  # with any details that were asked for
            found[index] = _with_markup(spec, pieces, parts, joined) if is_marked else joined
    return found


def _answers(inputs: Sequence[Split], decoder: OutputDecoder[Any], decode: Decode) -> list[list[Prediction]]:
    """Answer the pieces of each of the `inputs`. Only its first piece starts as the search says."""
    if (later := decoder.going_on()) is not decoder:
        firsts = _answers_alike([each.take(np.arange(len(each))[:1]) for each in inputs], decoder, decode)
        rests = _answers_alike([each.take(np.arange(1, len(each))) for each in inputs], later, decode)
        return [first + rest for first, rest in zip(firsts, rests, strict=True)]
    return _answers_alike(inputs, decoder, decode)


def _answers_alike(inputs: Sequence[Split], decoder: OutputDecoder[Any], decode: Decode) -> list[list[Prediction]]:
    """The sentences of all texts share batches. Those of a recording fill batches by themselves, and need no copy."""
    [(name, first)] = inputs[0].fields.items()
    if first.texts is None or not any(map(len, inputs)):
        return [decode(each, decoder) if len(each) else [] for each in inputs]
    texts = Examples.from_python([text for each in inputs for text in each[name].text_list()])
    arrays = [each[name][index] for each in inputs for index in range(len(each))]
    answers = iter(decode(Split({name: Stored.in_memory(arrays, texts.places, texts.items)}), decoder))
    return [[next(answers) for _ in range(len(each))] for each in inputs]


def _with_markup(spec: ModelSpec, pieces: Pieces, parts: Sequence[Prediction], joined: Prediction) -> Prediction:
    """Put the items back into the `joined` answer and its alternatives."""
    [(name, input)], state = spec.architecture.inputs.items(), spec.states[OUTPUT]
    assert pieces.marked and isinstance(input, TextField) and isinstance(state, TextState)
    marked, texts = pieces.marked, pieces.inputs[name].text_list()
    ends = [np.append(0, input.token_ends(text, spec.states[name])) for text in texts]

    def restored(answer: Prediction) -> Prediction:
        aligned, rest = [], answer.value
        for part, own, start in zip(parts, ends, pieces.offsets, strict=True):
            fitting = [each for each in part.alternatives or [part] if each.value and rest.startswith(each.value)]
            if chosen := max(fitting, key=lambda each: len(each.value), default=None):
                assert chosen.tokens is not None and chosen.attention is not None
                # Layers may have changed the number of steps.
                steps = np.interp(np.linspace(0, len(own) - 1, chosen.attention.shape[1] + 1), range(len(own)), own)
                token_ends = state.vocabulary.token_ends(chosen.tokens, chosen.value)
                aligned.append(AlignedPart(chosen.value, token_ends, start + steps, chosen.attention))
                rest = rest.removeprefix(chosen.value).lstrip(" ")
        return replace(answer, value=put_back(marked, answer.value, aligned), alternatives=[])

    return replace(restored(joined), alternatives=list(map(restored, joined.alternatives)))
