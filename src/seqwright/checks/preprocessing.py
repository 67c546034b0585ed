"""These checks find what another tool has done to the data that misleads a model or flatters its scores."""

from collections import Counter

import numpy as np

from seqwright.config import Config
from seqwright.data import Array, Split, Stored
from seqwright.findings import Code, Findings, Severity

_MOST_EXAMPLES, _MOST_NUMBERS = 200, 2**23
_FEWEST_EXAMPLES = 8
_NOTABLE_SHARE, _WORRYING_SHARE = 0.2, 0.4
_RARE = 0.02  # of the other steps; what is as common there is a value of the data, such as a day without sales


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
