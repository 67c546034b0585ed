"""Prepared examples. Each is a view, (start, length), into one flat array per field."""

import hashlib
import json
import mmap
import tempfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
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
        cls,
        arrays: Iterable[Array | Iterator[Array]],
        examples: Examples[Any],
        texts: Sequence[str] | None,
        path: Path | None = None,
    ) -> Self:
        """Join the encoded `examples` in files at `path`, or in temporary ones, which are then mapped."""
        lengths, last, digest = [], np.zeros(0, np.float32), hashlib.sha256()
        with path.with_suffix(".values").open("w+b") if path else tempfile.TemporaryFile() as sink:
            for example in arrays:
                lengths.append(0)
                for last in [example] if isinstance(example, np.ndarray) else example:
                    sink.write(content := last.tobytes())
                    digest.update(content)
                    lengths[-1] += len(last)
            sink.flush()
            values = mmap.mmap(sink.fileno(), 0, access=mmap.ACCESS_READ) if sink.tell() else b""
        columns = {
            "lengths": np.array(lengths, np.int64),
            "parts": examples.places.parts,
            "lines": examples.places.lines,
        }
        digest.update(np.array(lengths, np.int64).tobytes())
        strings = {"ids": examples.ids, "texts": texts}
        layout = {
            "dtype": last.dtype.str,
            "features": last.shape[1:],
            "name": examples.places.name,
            "files": examples.places.files,
        }
        layout["digest"] = digest.hexdigest()
        index = pa.table(
            columns
            | {name: pa.array(items, pa.large_string()) for name, items in strings.items() if items is not None},
            metadata={"layout": json.dumps(layout)},
        )
        if path:
            with pyarrow.ipc.new_file(str(path.with_suffix(".index")), index.schema) as writer:
                writer.write_table(index)
        return cls.open(path) if path else cls._from_index(index, values)

    @classmethod
    def open(cls, path: Path) -> Self:
        index = pyarrow.ipc.open_file(pa.memory_map(str(path.with_suffix(".index")))).read_all()
        return cls._from_index(index, pa.memory_map(str(path.with_suffix(".values"))).read_buffer())

    @classmethod
    def _from_index(cls, index: pa.Table, content: bytes | mmap.mmap) -> Self:
        layout = json.loads(index.schema.metadata[b"layout"])
        lengths = index["lengths"].to_numpy()
        values = np.frombuffer(content, layout["dtype"]).reshape(lengths.sum(), *layout["features"])
        ids, texts = (index[name] if name in index.column_names else None for name in ("ids", "texts"))
        places = Places(layout["name"], layout["files"], index["parts"].to_numpy(), index["lines"].to_numpy())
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

    def views(self, owners: Indices, offsets: Indices, lengths: Indices) -> Self:
        """Parts of the examples `owners`, each as an example."""
        return replace(self.take(owners), starts=self.starts[owners] + offsets, lengths=lengths)

    def with_arrays(self, arrays: Sequence[Array]) -> Self:
        """The same examples with other values."""
        lengths = np.array([len(array) for array in arrays], np.int64)
        return replace(self, values=np.concatenate(arrays), starts=np.cumsum(lengths) - lengths, lengths=lengths)

    def padded(self) -> Sequences:
        starts, lengths = self.starts, self.lengths
        dtype = np.float32 if self.values.dtype.kind == "f" else np.int64
        values = np.zeros((len(self), lengths.max(), *self.values.shape[1:]), dtype)
        for row, (start, length) in enumerate(zip(starts.tolist(), lengths.tolist(), strict=True)):
            values[row, :length] = self.values[start : start + length]
        return Sequences(torch.from_numpy(values), torch.tensor(lengths))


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

    def with_arrays(self, arrays: Mapping[str, Sequence[Array]]) -> Self:
        """The same examples, with other values in the fields that `arrays` names."""
        return type(self)({**self.fields, **{name: self[name].with_arrays(own) for name, own in arrays.items()}})

    def padded(self, device: torch.device) -> Batch:
        return {name: field.padded().to(device) for name, field in self.fields.items()}
