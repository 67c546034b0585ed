"""Prepared examples. Each is a view, (start, length), into one flat array per field."""

import hashlib
import io
import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

import numpy as np
import pyarrow as pa
import pyarrow.ipc
import torch
from numpy.typing import NDArray

from seqwright.data.examples import Examples, Indices, Places
from seqwright.data.sequences import Sequences

Array = NDArray[Any]

# Padded sequences by field name.
Batch = Mapping[str, Sequences]


@dataclass(frozen=True)
class Stored:
    """One field of a split."""

    values: Array  # (steps of all examples, *features)
    starts: Indices
    lengths: Indices
    places: Places
    ids: pa.ChunkedArray | None
    texts: pa.ChunkedArray | None
    digest: str  # of all that was stored, whichever examples are in view

    @classmethod
    def pack(
        cls, arrays: Iterable[Array], examples: Examples[Any], texts: Sequence[str] | None, path: Path | None = None
    ) -> Self:
        """Join the encoded `examples`, in memory or, one at a time, in files at `path` that are then mapped."""
        lengths, last, digest = [], np.zeros(0, np.float32), hashlib.sha256()
        with path.with_suffix(".values").open("wb") if path else io.BytesIO() as sink:
            for last in arrays:
                sink.write(content := last.tobytes())
                digest.update(len(content).to_bytes(8) + content)
                lengths.append(len(last))
            content = sink.getvalue() if isinstance(sink, io.BytesIO) else b""
        columns = {"lengths": np.array(lengths, np.int64), "lines": examples.places.lines}
        strings = {"ids": examples.ids, "texts": texts}
        layout = {"dtype": last.dtype.str, "features": last.shape[1:], "file": examples.places.file}
        layout["digest"] = digest.hexdigest()
        index = pa.table(
            columns
            | {name: pa.array(items, pa.large_string()) for name, items in strings.items() if items is not None},
            metadata={"layout": json.dumps(layout)},
        )
        if path is None:
            return cls._from_index(index, content)
        with pyarrow.ipc.new_file(str(path.with_suffix(".index")), index.schema) as writer:
            writer.write_table(index)
        return cls.open(path)

    @classmethod
    def open(cls, path: Path) -> Self:
        index = pyarrow.ipc.open_file(pa.memory_map(str(path.with_suffix(".index")))).read_all()
        return cls._from_index(index, pa.memory_map(str(path.with_suffix(".values"))).read_buffer())

    @classmethod
    def _from_index(cls, index: pa.Table, content: bytes) -> Self:
        layout = json.loads(index.schema.metadata[b"layout"])
        lengths = index["lengths"].to_numpy()
        values = np.frombuffer(content, layout["dtype"]).reshape(lengths.sum(), *layout["features"])
        ids, texts = (index[name] if name in index.column_names else None for name in ("ids", "texts"))
        places = Places(layout["file"], index["lines"].to_numpy())
        return cls(values, np.cumsum(lengths) - lengths, lengths, places, ids, texts, layout["digest"])

    def __len__(self) -> int:
        return len(self.lengths)

    def __getitem__(self, index: int) -> Array:
        start = self.starts[index]
        return self.values[start : start + self.lengths[index]]

    def rows(self) -> Array:
        """The steps of all examples, one after another."""
        return np.concatenate([self.values[:0], *(self[index] for index in range(len(self)))])

    def text_list(self) -> list[str]:
        assert self.texts is not None
        return list(self.texts.to_pylist())

    def take(self, indices: Indices) -> Self:
        ids, texts = (None if strings is None else strings.take(indices) for strings in (self.ids, self.texts))
        starts, lengths, places = self.starts[indices], self.lengths[indices], self.places.take(indices)
        return replace(self, starts=starts, lengths=lengths, places=places, ids=ids, texts=texts)

    def padded(self, indices: Indices) -> Sequences:
        starts, lengths = self.starts[indices], self.lengths[indices]
        dtype = np.float32 if self.values.dtype.kind == "f" else np.int64
        values = np.zeros((len(indices), lengths.max(), *self.values.shape[1:]), dtype)
        for row, (start, length) in enumerate(zip(starts.tolist(), lengths.tolist(), strict=True)):
            values[row, :length] = self.values[start : start + length]
        return Sequences(torch.from_numpy(values), torch.from_numpy(lengths))


@dataclass(frozen=True)
class Split:
    """Examples with all their fields, aligned by index."""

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
        return {name: field.digest for name, field in self.fields.items()}

    @property
    def ids(self) -> list[str] | None:
        return next((field.ids.to_pylist() for field in self.fields.values() if field.ids is not None), None)

    def take(self, indices: Indices) -> Self:
        return type(self)({name: field.take(indices) for name, field in self.fields.items()})

    def batch(self, indices: Indices, device: torch.device) -> Batch:
        return {name: field.padded(indices).to(device) for name, field in self.fields.items()}
