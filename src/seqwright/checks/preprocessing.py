"""These checks find what another tool has done to the data that misleads a model or flatters its scores."""

import re
from collections import Counter
from collections.abc import Mapping
from typing import cast

import numpy as np

from seqwright.config import Config
from seqwright.data import OUTPUT, Array, Split, Stored
from seqwright.data.lazy import evenly_spaced
from seqwright.data.overlap import find_continuations
from seqwright.findings import Code, Findings, Severity, counted
from seqwright.model import States
from seqwright.tokenizers import TextField, TextState

_MOST_EXAMPLES, _MOST_NUMBERS = 200, 2**23
_FEWEST_EXAMPLES = 8
_NOTABLE_SHARE, _WORRYING_SHARE = 0.2, 0.4
_RARE = 0.02  # of the other steps; what is as common there is a value of the data, such as a day without sales
_WORRYING_OVERLAP = 0.25  # of a split's examples
_SAMPLED_TEXTS = 100
_MARKED_SHARE = 1 / 3  # of the texts
_SUBWORD_MARKS = {
    "▁": re.compile(r"(?<!\S)▁[^\W_]"),  # SentencePiece
    "@@": re.compile(r"[^\s@]@@(?!\S)"),  # subword-nmt and fastBPE
    "￭": re.compile("￭"),  # OpenNMT
    "##": re.compile(r"[^\s#] ##[^\W_]"),  # WordPiece
    "Ġ": re.compile(r"(?<!\S)Ġ\S+ Ġ\S+ Ġ"),  # byte-level BPE; three in a row, as it is also a Maltese letter
    "</w>": re.compile(r"[^\s>]</w>(?!\S)"),  # the first BPE, and CLIP's
}


def check_overlap(config: Config, train: Split, name: str, other: Split, findings: Findings) -> None:
    """Report examples of the split `other`, called `name`, that end within a training example."""
    for field in config.inputs:
        if train[field].texts is not None or not (found := find_continuations(other[field], train[field])):
            continue
        leaked = np.flatnonzero(found.successors >= 0)
        first, share = int(leaked[0]), len(leaked) / len(other)
        message = (
            f"the end of this example also lies within the one at {train[field].places[found.successors[first]]}; "
            f"{len(leaked):,} of {counted(len(other), f'{name} example')} ({share:.0%}) overlap training ones, as "
            f"windows of one series do, so the {name} scores will look better than they are"
        )
        help = "divide the series by time before cutting it, or give it whole and let `window` and `split` do both"
        severity: Severity = "warning" if share >= _WORRYING_OVERLAP else "note"
        findings.add(severity, Code.REPEATED_EXAMPLES, message, other[field].places[first], help)
        return


def check_pretokenized(config: Config, states: States, splits: Mapping[str, Split], findings: Findings) -> None:
    """Report text that is already cut into subwords, unless it is so throughout and the tokenizer keeps them."""
    for name, field in config.fields.items():
        if not isinstance(field, TextField):
            continue
        samples = {part: _sample_texts(split[name]) for part, split in splits.items() if part in config.data.splits}
        shares = {
            (part, mark): np.mean([bool(pattern.search(text)) for text in sample.text_list()])
            for part, sample in samples.items()
            for mark, pattern in _SUBWORD_MARKS.items()
        }
        part, mark = max(shares, key=lambda key: (shares[key] > _MARKED_SHARE, key[0] == "train", shares[key]))
        if shares[part, mark] <= _MARKED_SHARE:
            continue
        sample, state = samples[part], cast(TextState, states[name])
        pairs = zip(sample.text_list(), field.pieces(sample, state), strict=True)
        is_kept = np.mean([set(text.split()) <= set(pieces) for text, pieces in pairs]) > 1 / 2
        # So many plain lines would be no chance where the others are marked so often.
        plain = [each for each, own in samples.items() if not shares[each, mark] and len(own) >= _FEWEST_EXAMPLES]
        subject, at = f"this text is already cut into subwords, marked by `{mark}`", sample.places.whole
        undo = "give the text as it was before it was cut"
        if plain:
            message = f"{subject}, but that of `{samples[plain[0]].places.whole}` is not"
            findings.add("warning", Code.PRETOKENIZED_TEXT, message, at, f"{undo}, or cut all files alike")
        elif not is_kept:
            effect = "predictions will hold these marks, and scores will count subwords as words"
            message = f"{subject}, and is cut again: {effect if name == OUTPUT else 'plain text will look unfamiliar'}"
            findings.add("warning", Code.PRETOKENIZED_TEXT, message, at, f"{undo}: the model does that itself")
        elif name == OUTPUT and any(
            mark in state.vocabulary.decode(sample[index].tolist()) for index in range(len(sample))
        ):
            message = f"{subject}: predictions will be too, and scores that count words will count subwords"
            findings.add("note", Code.PRETOKENIZED_TEXT, message, at, f"for scores that compare with others, {undo}")


def _sample_texts(field: Stored) -> Stored:
    return field.take(evenly_spaced(len(field), _SAMPLED_TEXTS))


def check_padding(config: Config, train: Split, findings: Findings) -> None:
    """Report examples that were padded to one length, so that the network takes the padding for data."""
    for name, input in config.inputs.items():
        lengths = train[name].lengths
        if config.data.window or len(lengths) < _FEWEST_EXAMPLES or lengths.min() != lengths.max():
            continue
        chosen, examples = _sample(train[name])
        for side, verb in ((examples[:, ::-1], "ends"), (examples, "starts")):
            if (runs := _padding_lengths(side)) is not None:
                share, most = runs.mean() / lengths[0], int(runs.argmax())
                message = (
                    f"every example has {input.describe_length(int(lengths[0]))}, and this one {verb} with "
                    f"{input.describe_length(int(runs[most]))} of one value: {share:.0%} of `{name}` looks like "
                    "padding, which the model will take for data"
                )
                help = "give each example at its own length: batches are padded and masked for you"
                severity: Severity = "warning" if share > _WORRYING_SHARE else "note"
                findings.add(severity, Code.PADDED_DATA, message, train[name].places[int(chosen[most])], help)
                break


def _sample(field: Stored) -> tuple[Array, Array]:
    """Return the indices of some examples, and their values as (examples, steps, features)."""
    count = max(1, min(_MOST_EXAMPLES, _MOST_NUMBERS // field[0].size))
    chosen = np.sort(np.random.default_rng(0).permutation(len(field))[:count])
    return chosen, np.stack([field[index].reshape(len(field[0]), -1) for index in chosen])


def _padding_lengths(examples: Array) -> Array | None:
    """Return how many steps of padding each example starts with, or None if they are no padding."""
    firsts = [example[0].tobytes() for example in examples]
    filler = examples[firsts.index(Counter(firsts).most_common(1)[0][0]), 0]
    is_filler = (examples == filler).all(2)
    runs = np.logical_and.accumulate(is_filler, 1).sum(1)
    elsewhere = (is_filler.sum() - runs.sum()) / max(is_filler.size - runs.sum(), 1)
    is_padding = runs.sum() > _NOTABLE_SHARE * is_filler.size and runs.min() < runs.max() and elsewhere < _RARE
    return runs if is_padding else None
