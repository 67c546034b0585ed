"""`data.clean` leaves faulty pairs out of the training data, and out of any dev data that is set aside from it."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import numpy as np

from seqwright.data import OUTPUT, Data, Examples, Split, Stored
from seqwright.data.splitting import ReadFields
from seqwright.findings import Code, refusal
from seqwright.model.architecture import Architecture
from seqwright.model.cleaning.corpus import REASONS, reasons_of
from seqwright.outputs.capabilities import Autoregressive
from seqwright.tokenizers import TextField

_REASON = "\0reason"  # passes through the splitting beside the fields


def text_inputs(architecture: Architecture) -> list[str]:
    """Return the inputs whose texts the output turns into other texts. Those that join another are its features."""
    names = architecture.encoded if isinstance(architecture.output, Autoregressive) else ()
    return [name for name in names if isinstance(architecture.inputs[name], TextField)]


def cleaned(
    architecture: Architecture,
    data: Data,
    fields: ReadFields,
    divide: Callable[[ReadFields], dict[str, ReadFields]],
    path_of: Callable[[int], Path],
) -> tuple[dict[str, ReadFields], Split | None]:
    """Return the splits without the faulty pairs, and the texts of those, whose one value is the code of a reason.

    The examples are divided first, so that a test part is what it would be without cleaning.
    """
    if not (names := text_inputs(architecture)):
        message = "`clean` is for pairs of texts, but this model has no `text` input with a `text` output"
        raise refusal(Code.INVALID_VALUE, message, ("data", "clean"), "remove it")
    targets = fields[OUTPUT]
    sizes = targets.places.corpus_sizes().tolist() if targets.places.files else [len(targets)]
    codes = np.zeros(len(targets), np.int8)
    for name in names:
        codes = np.where(codes, codes, reasons_of(fields[name].items, targets.items, sizes, _wanted(data)))
    parts, gone = divide({**fields, _REASON: replace(targets, items=range(len(targets)))}), []
    for split, part in parts.items():
        indices = np.fromiter(part[_REASON].items, np.int64)
        is_faulty = (codes[indices] > 0) & (split != "test")
        if is_faulty.all():
            message, help = f"`clean` leaves no pair of the {split} data", "remove it, and see what `check` then says"
            raise refusal(Code.NO_EXAMPLES, message, ("data", "clean"), help)
        parts[split] = {name: part[name].take(np.flatnonzero(~is_faulty)) for name in fields}
        gone.append(indices[is_faulty])
    if not len(indices := np.sort(np.concatenate(gone))):
        return parts, None
    left_out: dict[str, Examples[str]] = {name: fields[name].take(indices) for name in (*names, OUTPUT)}
    stored = {
        name: Stored.pack(codes[indices, None], own, own.items, path_of(number))
        for number, (name, own) in enumerate(left_out.items())
    }
    return parts, Split(stored)


def _wanted(data: Data) -> list[str]:
    return list(data.clean if isinstance(data.clean, list) else REASONS)
