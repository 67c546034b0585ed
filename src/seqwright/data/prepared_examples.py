"""This module stores prepared examples. Each is a view, a start and a length, into one flat array per field."""

import hashlib
import json
import math
from array import array
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import chain, repeat
from pathlib import Path
from typing import Any, Self

import numpy as np
import pyarrow as pa
import pyarrow.ipc
import safetensors.numpy
import torch
from numpy.typing import NDArray

from seqwright.data.examples import Examples, Indices, Places
from seqwright.data.lazy import Chosen, narrowed
from seqwright.data.memmap import (
    Array,
    ArrayHeader,
    Arrays,
    Dense,
    Rows,
    Texts,
    measured,
    open_rows,
    scratch_path,
    write_rows,
)
from seqwright.data.padded_sequences import Sequences

__all__ = ["Array", "Batch", "Split", "Stored"]

# Padded sequences by field name.
Batch = Mapping[str, Sequences]

# Where a training batch holds what `model/annotations.py` has read. No field can have these names.
WEIGHTS = "\0weights"  # one step for each example
ALIGNMENTS = "\0alignments"  # a step for each link: the index of a source's step, and that of a target's token

_COPIED_AT_ONCE = 2**20  # numbers


def features_key(name: str) -> str:
    """Return where a batch holds the cached features of an input. No field can have that name."""
    return f"{name}\0features"


@dataclass(frozen=True)
class _Metadata:
    """This is what is known of all stored examples. Views share it, and look into it only when asked."""

    places: Places
    ids: pa.ChunkedArray | None
    texts: Sequence[str] | None
    digest: str
    starts: Array  # of the examples as they were stored
    leads: Array | None = None  # as in `Examples`
    path: Path | None = None  # the stem of the files that it was opened from
    other_texts: Sequence[Sequence[str]] = ()  # further references, each like `texts`


@dataclass(frozen=True)
class Stored:
    """`Stored` is one field of a split."""

    values: Rows  # (steps of all examples, *features)
    starts: Array  # narrowed
    lengths: Indices
    metadata: _Metadata
    owners: Array | None = None  # narrowed; each example's entry in the catalogue, unless all are in view
    features: "Stored | None" = None  # what a frozen base model has made of the same examples
    annotations: Mapping[str, "Stored"] = field(default_factory=dict)  # of training targets: `WEIGHTS`, `ALIGNMENTS`

    @classmethod
    def pack(
        cls,
        arrays: Iterable[Array | Iterator[Array]],
        examples: Examples[Any],
        texts: Sequence[str] | None,
        path: Path | None = None,
    ) -> Self:
        """Join the encoded `examples` in files at `path`, or in temporary ones, which are then opened."""
        if path is None:
            with scratch_path() as scratch:
                return cls.pack(arrays, examples, texts, scratch)
        counted = array("q")
        form = write_rows(path, measured(arrays, counted))
        lengths, places = np.frombuffer(counted, np.int64), examples.places
        digest = hashlib.sha256(form.digest.encode())
        digest.update(counted)
        columns = {
            "starts": narrowed(np.cumsum(lengths) - lengths),
            "lengths": narrowed(lengths),
            "parts": narrowed(places.parts),
            "lines": narrowed(places.lines),
        }
        if examples.ids is not None:
            columns["ids"] = pa.array(iter(examples.ids), pa.large_string(), size=len(examples))
        if examples.leads is not None:
            columns["leads"] = narrowed(examples.leads)
            digest.update(examples.leads.tobytes())
        if texts is not None:
            columns["text_ends"] = Texts.write(path, texts).ends
        layout = {
            "form": form.model_dump(),
            "digest": digest.hexdigest(),
            "places": {"name": places.name, "files": places.files, "sources": places.sources},
        }
        index = pa.table(columns, metadata={"layout": json.dumps(layout)})
        with pyarrow.ipc.new_file(str(path.with_suffix(".index")), index.schema) as writer:
            writer.write_table(index)
        return cls.open(path)

    @classmethod
    def in_memory(cls, arrays: Sequence[Array], places: Places, texts: Sequence[str] | None = None) -> Self:
        """Join a few encoded examples, and touch no disk."""
        lengths = np.array([len(array) for array in arrays], np.int64)
        values = Dense(arrays[0] if len(arrays) == 1 else np.concatenate(arrays))
        starts = np.cumsum(lengths) - lengths
        return cls(values, starts, lengths, _Metadata(places, None, texts, "", starts))

    @classmethod
    def open(cls, path: Path) -> Self:
        index = pyarrow.ipc.open_file(pa.memory_map(str(path.with_suffix(".index")))).read_all()
        layout = json.loads(index.schema.metadata[b"layout"])
        columns = {name: index[name].to_numpy() for name in index.column_names if name != "ids"}
        metadata = _Metadata(
            Places(parts=columns["parts"], lines=columns["lines"], **layout["places"]),
            index["ids"] if "ids" in index.column_names else None,
            Texts(path, columns["text_ends"]) if "text_ends" in columns else None,
            layout["digest"],
            columns["starts"],
            columns.get("leads"),
            path.absolute(),
        )
        values = open_rows(path, ArrayHeader.model_validate(layout["form"]))
        return cls(values, columns["starts"], columns["lengths"].astype(np.int64), metadata)

    def hand_over(self, path: Path) -> None:
        """Write, at the stem `path`, what another process needs to `take_over` these examples without a copy."""
        source = self.metadata.path
        if not source or not _holds(source, self.digest):  # the cache has not kept them
            source, rows, count = path, self.values, len(self.metadata.places.lines)
            step = max(1, _COPIED_AT_ONCE // max(1, math.prod(rows.shape[1:])))
            blocks = (rows.read(start, start + step) for start in range(0, len(rows) or 1, step))
            # All rows go with the first example, as the views below say where each one lies.
            arrays = chain[Array | Iterator[Array]]([blocks], repeat(rows.read(0, 0), count - 1))
            self.pack(arrays, Examples(range(count), self.metadata.places), self.metadata.texts, path)
        views = {"starts": self.starts, "lengths": self.lengths, "owners": self.owners}
        present = {name: np.ascontiguousarray(array) for name, array in views.items() if array is not None}
        path.with_suffix(".views").write_bytes(safetensors.numpy.save(present))
        handed = {"source": str(source), "digest": self.digest, "annotations": list(self.annotations)}
        path.with_suffix(".json").write_text(json.dumps(handed))
        if self.features is not None:
            self.features.hand_over(_beside(path))
        for index, annotation in enumerate(self.annotations.values()):
            annotation.hand_over(_beside(path, index))

    @classmethod
    def take_over(cls, path: Path) -> Self:
        """Open the examples that another process has handed over."""
        handed = json.loads(path.with_suffix(".json").read_bytes())
        views = safetensors.numpy.load(path.with_suffix(".views").read_bytes())
        whole = cls.open(Path(handed["source"]))
        metadata = replace(whole.metadata, digest=handed["digest"]) if handed["source"] == str(path) else whole.metadata
        features = cls.take_over(_beside(path)) if _beside(path).with_suffix(".json").exists() else None
        annotations = {name: cls.take_over(_beside(path, index)) for index, name in enumerate(handed["annotations"])}
        starts, lengths = views["starts"], views["lengths"]
        return cls(whole.values, starts, lengths, metadata, views.get("owners"), features, annotations)

    def __len__(self) -> int:
        return len(self.lengths)

    def __getitem__(self, index: int) -> Array:
        start = int(self.starts[index])
        return self.values.view(start, start + int(self.lengths[index]))

    def __iter__(self) -> Iterator[Array]:
        """Read copies, so that a pass over a large file does not end with all of it in memory."""
        return map(self.values.read, map(int, self.starts), map(int, self.starts + self.lengths))

    @property
    def digest(self) -> str:
        """Return the checksum of all that was stored, whichever examples are in view."""
        return self.metadata.digest

    @cached_property
    def places(self) -> Places:
        return self.metadata.places if self.owners is None else self.metadata.places.take(self.owners)

    @property
    def ids(self) -> list[str] | None:
        ids = self.metadata.ids
        return None if ids is None else list((ids if self.owners is None else ids.take(self.owners)).to_pylist())

    @property
    def texts(self) -> Sequence[str] | None:
        texts = self.metadata.texts
        return texts if texts is None or self.owners is None else Chosen(texts, self.owners)

    @property
    def sequences(self) -> Indices:
        """Return the number of the stored example that each is a view of."""
        return np.arange(len(self)) if self.owners is None else self.owners.astype(np.int64)

    @property
    def offsets(self) -> Indices:
        """Count the rows of its stored example that lie before each view."""
        return np.asarray(self.starts.astype(np.int64) - self.metadata.starts[self.sequences])

    @property
    def leads(self) -> Indices:
        """Count the rows at the start of each stored example that are only history."""
        leads = self.metadata.leads
        return np.zeros(len(self), np.int64) if leads is None else leads[self.sequences].astype(np.int64)

    def text_list(self) -> list[str]:
        assert self.texts is not None
        return list(self.texts)

    def with_references(self, others: Sequence[Sequence[str]]) -> Self:
        """Return the same targets with further right answers. Each of the `others` has one for each stored example."""
        return replace(self, metadata=replace(self.metadata, other_texts=others))

    def references(self) -> list[list[str]]:
        """Return the texts, and after them any further right answers."""
        return [self.text_list(), *(list(Chosen(own, self.sequences)) for own in self.metadata.other_texts)]

    def rows(self) -> Array:
        """Return the steps of all examples, one after another."""
        return np.concatenate([self.values.view(0, 0), *(self[index] for index in range(len(self)))])

    def pick(self, indices: Indices) -> Iterator[Array]:
        """Read many examples in rising order, with few reads and no pages left in memory. Views cannot do this."""
        return Arrays(self.values, self.starts + self.lengths).pick(indices)

    def take(self, indices: Indices) -> Self:
        owners = narrowed(indices) if self.owners is None else self.owners[indices]
        features = None if self.features is None else self.features.take(indices)
        annotations = {name: each.take(indices) for name, each in self.annotations.items()}
        starts, lengths = self.starts[indices], self.lengths[indices]
        return replace(self, starts=starts, lengths=lengths, owners=owners, features=features, annotations=annotations)

    def views(self, owners: Indices, offsets: Indices, lengths: Indices) -> Self:
        """Return parts of the examples `owners`, each as an example."""
        entries = narrowed(owners) if self.owners is None else self.owners[owners]
        starts = narrowed(self.starts[owners] + offsets)
        return replace(self, starts=starts, lengths=lengths, owners=entries, features=None, annotations={})

    def with_arrays(self, arrays: Sequence[Array]) -> Self:
        """Return the same examples with other values."""
        lengths = np.array([len(array) for array in arrays], np.int64)
        values, starts = Dense(np.concatenate(arrays)), np.cumsum(lengths) - lengths
        return replace(self, values=values, starts=starts, lengths=lengths, features=None)

    def padded(self) -> Sequences:
        starts, lengths = self.starts, self.lengths
        dtype = np.float32 if self.values.dtype.kind == "f" else np.int64
        values = np.zeros((len(self), lengths.max(), *self.values.shape[1:]), dtype)
        for row, (start, length) in enumerate(zip(starts.tolist(), lengths.tolist(), strict=True)):
            values[row, :length] = self.values.read(start, start + length)
        return Sequences(torch.from_numpy(values), torch.tensor(lengths))


def _beside(path: Path, part: str | int = "features") -> Path:
    return path.with_name(f"{path.name}-{part}")


def _holds(path: Path, digest: str) -> bool:
    with suppress(OSError, ValueError):
        return Stored.open(path).digest == digest
    return False


@dataclass(frozen=True)
class Split:
    """A `Split` is a set of examples with all their fields, aligned by index."""

    fields: Mapping[str, Stored]

    def __len__(self) -> int:
        return len(next(iter(self.fields.values())))

    def __getitem__(self, name: str) -> Stored:
        return self.fields[name]

    @property
    def places(self) -> Places:
        return next(iter(self.fields.values())).places

    @property
    def digests(self) -> dict[str, str]:
        return {name: each.digest for name, each in {**self.fields, **self.annotations}.items()}

    @property
    def annotations(self) -> dict[str, Stored]:
        return {name: own for each in self.fields.values() for name, own in each.annotations.items()}

    @property
    def ids(self) -> list[str] | None:
        return next((each.ids for each in self.fields.values() if each.metadata.ids is not None), None)

    def take(self, indices: Indices) -> Self:
        return type(self)({name: each.take(indices) for name, each in self.fields.items()})

    def where(self, kept: NDArray[np.bool_]) -> Self:
        return self if kept.all() else self.take(np.flatnonzero(kept))

    def with_arrays(self, arrays: Mapping[str, Sequence[Array]]) -> Self:
        """Return the same examples, with other values in the fields that `arrays` names."""
        return type(self)({**self.fields, **{name: self[name].with_arrays(own) for name, own in arrays.items()}})

    def padded(self, device: torch.device) -> Batch:
        cached = {features_key(name): each.features for name, each in self.fields.items() if each.features is not None}
        return {name: each.padded().to(device) for name, each in {**self.fields, **cached, **self.annotations}.items()}
