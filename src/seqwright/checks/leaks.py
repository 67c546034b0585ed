"""This check finds a target of each step that stands in a later input, where the network can simply read it."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from seqwright.config import Config
from seqwright.data import OUTPUT, Array, Split, Stored
from seqwright.findings import Code, Findings, Key, counted, quoted
from seqwright.model import States

_MOST_ROWS = 3000
_LONGEST_EXAMPLE = 1000  # rows
_MOST_COLUMNS = 96
_MOST_SYMBOLS = 12
_FARTHEST = 100  # steps
_FEWEST_PAIRS = 40
_UNEXPLAINED = 1e-3  # of a target's variance: no more than rounding leaves


@dataclass(frozen=True)
class _Columns:
    """A `_Columns` holds the rows of some examples. Tokens and classes become a flag for each of the commonest."""

    names: Sequence[str]
    values: Array  # (rows, columns)
    known: Array  # (rows,), false where a value or a label is missing
    are_flags: bool

    @classmethod
    def of(cls, field: Stored, symbols: Sequence[str]) -> "_Columns":
        rows = field.rows()
        if rows.ndim == 2:
            return cls(symbols, rows[:, :_MOST_COLUMNS].astype(np.float64), np.asarray(~np.isnan(rows).any(1)), False)
        counts = np.bincount(rows[(rows >= 0) & (rows < len(symbols))], minlength=1)
        ids = np.argsort(-counts, kind="stable")[: min(_MOST_SYMBOLS, np.count_nonzero(counts))]
        return cls([symbols[each] for each in ids], (rows[:, None] == ids).astype(np.float64), rows >= 0, True)


def check_future_leak(config: Config, states: States, train: Split, findings: Findings) -> None:
    """Refuse layers that look far enough ahead to copy the target from an input."""
    if config.output.purpose != "steps":
        return
    sample = _sample(train)
    for name, input in config.inputs.items():
        shapes = config.shapes(input.join or name)
        if shapes[-1].right < 1 or shapes[-1].stride > 1 or (sample[name].lengths != sample[OUTPUT].lengths).any():
            continue
        inputs = _Columns.of(sample[name], input.symbols(states[name]))
        targets = _Columns.of(sample[OUTPUT], config.output.symbols(states[OUTPUT]))
        if leak := _find_leak(inputs, targets, sample[name].lengths, int(min(shapes[-1].right, _FARTHEST))):
            ahead, relation = leak
            index = next(index for index, shape in enumerate(shapes[1:]) if shape.right >= ahead)
            at: Key = ("inputs", config.owner(name), "layers", index, config.layers(name)[index].kind)
            message = f"{relation} {counted(ahead, 'step')} later, and this layer looks that far ahead"
            help = (
                "make every layer causal (`padding: causal`, `causal: true`, no `bidirectional`): "
                "the model would score well by copying, and fail where the future is not known"
            )
            findings.add("error", Code.FUTURE_LEAK, message, at, help)


def _sample(train: Split) -> Split:
    order = np.random.default_rng(0).permutation(len(train))[:_MOST_ROWS]
    order = order[
        : 1 + np.searchsorted(np.minimum(train[OUTPUT].lengths[order], _LONGEST_EXAMPLE).cumsum(), _MOST_ROWS)
    ]
    return Split(
        {
            name: field.views(order, np.zeros_like(order), np.minimum(field.lengths[order], _LONGEST_EXAMPLE))
            for name, field in train.fields.items()
        }
    )


def _find_leak(inputs: _Columns, targets: _Columns, lengths: Array, farthest: int) -> tuple[int, str] | None:
    """Return how far ahead the target stands, and what it equals there."""
    steps_left = np.repeat(lengths.cumsum(), lengths) - np.arange(lengths.sum()) - 1
    if (known := targets.known).sum() < _FEWEST_PAIRS:
        return None
    # What the present step gives away is no leak, however well a later one shows it too.
    by_present = _unexplained(inputs.values[known], targets.values[known]).min(0, initial=1)
    for ahead in range(1, farthest + 1):
        if len(rows := np.flatnonzero(known & (steps_left >= ahead))) < _FEWEST_PAIRS:
            break
        now, later = inputs.values[rows], inputs.values[rows + ahead]
        forms = (
            {"": later} if inputs.are_flags else {"": later, "the change in ": later - now, "a rise in ": later > now}
        )
        for form, values in forms.items():
            unexplained = _unexplained(values.astype(np.float64), targets.values[rows])
            leaked = unexplained.min(0, initial=1) < np.minimum(_UNEXPLAINED, by_present / 100 - 1e-9)
            # One label, such as "before a comma", may rightly follow from the next token.
            if leaked.any() and (not targets.are_flags or leaked.mean() > 0.5):
                target = int(leaked.argmax())
                source = inputs.names[int(unexplained[:, target].argmin())]
                return ahead, f"the target {quoted(targets.names[target])} can be read from {form}{quoted(source)}"
    return None


def _unexplained(inputs: Array, targets: Array) -> Array:
    """Return the share of each target's variance that a line through each input leaves, as (inputs, targets)."""

    def standard(columns: Array) -> Array:
        centred = columns - columns.mean(0)
        # A handful of rows that stand out may coincide by chance.
        varies = (columns != np.median(columns, 0)).sum(0) >= 5
        return np.asarray(centred / np.where(varies, np.linalg.norm(centred, axis=0), np.inf))

    return np.asarray(1 - np.square(standard(inputs).T @ standard(targets)))
