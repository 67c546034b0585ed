"""A sequence of vectors as one record, in the layouts of OpenNMT-tf 1 (`Example`) and 2 (`SequenceExample`)."""

import os
import zlib
from collections.abc import Iterable, Iterator
from functools import cache
from pathlib import Path
from typing import Any, Literal

import numpy as np
from google.protobuf import descriptor_pb2, descriptor_pool, message_factory
from google.protobuf.message import DecodeError
from numpy.typing import ArrayLike

from seqwright.data.formats.tfrecord import RecordError, framed
from seqwright.data.memmap import Array
from seqwright.files import write_atomically
from seqwright.findings import counted, listed

_WIDEST = 2**20  # numbers a step
_MOST_STEPS = 2**22  # where each is a message of its own
_FOREIGN_HELP = "write each (steps, width) array with `seqwright.write_records` or OpenNMT-tf's `write_sequence_record`"

# TensorFlow's messages as they are on the wire: each field's name, number and type, with * if it repeats. One record
# serves for both layouts, and packed floats are taken as their bytes, which keeps every bit and makes no Python floats.
_MESSAGES = {
    "Floats": [("packed", 1, "*bytes")],
    "Integers": [("value", 1, "*int64")],
    "Feature": [("floats", 2, "Floats"), ("integers", 3, "Integers")],
    "FeatureEntry": [("key", 1, "bytes"), ("value", 2, "Feature")],
    "Features": [("entries", 1, "*FeatureEntry")],
    "Steps": [("steps", 1, "*Feature")],
    "StepsEntry": [("key", 1, "bytes"), ("value", 2, "Steps")],
    "Lists": [("entries", 1, "*StepsEntry")],
    "Record": [("features", 1, "Features"), ("lists", 2, "Lists")],
}


@cache
def _record_type() -> Any:
    field = descriptor_pb2.FieldDescriptorProto
    plain = {"bytes": field.TYPE_BYTES, "int64": field.TYPE_INT64}
    file = descriptor_pb2.FileDescriptorProto(name="records.proto", syntax="proto3")
    for message, fields in _MESSAGES.items():
        described = file.message_type.add(name=message)
        for name, number, written in fields:
            kind, label = written.lstrip("*"), field.LABEL_REPEATED if "*" in written else field.LABEL_OPTIONAL
            type_name = None if kind in plain else f".{kind}"
            described.field.add(
                name=name, number=number, label=label, type=plain.get(kind, field.TYPE_MESSAGE), type_name=type_name
            )
    pool = descriptor_pool.DescriptorPool()
    pool.Add(file)
    return message_factory.GetMessageClass(pool.FindMessageTypeByName("Record"))


def parse_vectors(payload: bytes) -> Array:
    """(steps, width), or (0, 0) for an empty sequence. Raises `RecordError`."""
    try:
        record = _record_type().FromString(payload)
    except DecodeError:
        raise RecordError("is neither an `Example` nor a `SequenceExample`", _FOREIGN_HELP) from None
    features, lists = ({entry.key: entry.value for entry in part.entries} for part in (record.features, record.lists))
    if b"values" in lists:
        if (count := len(lists[b"values"].steps)) > _MOST_STEPS:
            raise RecordError(f"has {count:,} steps, but {_MOST_STEPS:,} is the most", "cut it into shorter sequences")
        steps = [b"".join(step.floats.packed) for step in lists[b"values"].steps]
        if len(sizes := set(map(len, steps))) > 1:
            fault = f"has steps of {min(sizes) // 4:,} and of {counted(max(sizes) // 4, 'number')}"
            raise RecordError(fault, "give every step the same width")
        return _matrix(b"".join(steps), [len(steps), max(sizes, default=0) // 4])
    if {b"shape", b"values"} <= features.keys():
        return _matrix(b"".join(features[b"values"].floats.packed), list(features[b"shape"].integers.value))
    names = sorted(key.decode(errors="replace") for key in (*features, *lists))
    wanted = "a feature list `values`, or the features `shape` and `values`"
    raise RecordError(f"holds {listed(names, 5) or 'no features'}, and not {wanted}", _FOREIGN_HELP)


def _matrix(content: bytes, shape: list[int]) -> Array:
    if len(shape) != 2 or min(shape) < 0:
        raise RecordError(f"has the shape {shape[:8]}, and not [steps, width]", _FOREIGN_HELP)
    steps, width = shape
    if steps and not content:
        raise RecordError("has steps that hold no 32-bit floats", _FOREIGN_HELP)
    if len(content) != 4 * steps * width:
        raise RecordError(f"has the shape {shape}, but holds {counted(len(content) // 4, 'number')}", _FOREIGN_HELP)
    if steps and width > _WIDEST:
        raise RecordError(f"has {width:,} numbers a step, but {_WIDEST:,} is the most", "put the steps first")
    return np.frombuffer(content, "<f4").reshape(steps, width if steps else 0)


def write_records(path: str | os.PathLike[str], arrays: Iterable[ArrayLike], *, version: Literal[1, 2] = 2) -> None:
    """Write sequences of vectors as a TFRecord file, which a `series` input, TensorFlow and OpenNMT-tf read.

    Args:
        path: compressed with GZIP if it ends in `.gz`. The file appears whole or not at all.
        arrays: a (steps, width) array for each example, all of one width. They are taken one at a time, as float32.
        version: of OpenNMT-tf, whose layout to use.
    """
    if version not in (1, 2):
        raise ValueError(f"`version` is 1 or 2, not {version!r}")
    records = (framed(_serialized(matrix, version)) for matrix in _matrices(arrays))
    write_atomically(Path(path), _gzipped(records) if Path(path).suffix.lower() == ".gz" else records)


def _gzipped(chunks: Iterable[bytes]) -> Iterator[bytes]:
    compressor = zlib.compressobj(wbits=16 + zlib.MAX_WBITS)  # with gzip's header
    yield from map(compressor.compress, chunks)
    yield compressor.flush()


def _matrices(arrays: Iterable[ArrayLike]) -> Iterator[Array]:
    width = 0
    for index, given in enumerate(arrays):
        matrix = np.asarray(given, "<f4")
        matrix = matrix.reshape(0, width) if matrix.shape == (0,) else matrix
        if matrix.ndim == 2 and len(matrix):
            width = width or matrix.shape[1]
        if matrix.ndim != 2 or (len(matrix) and (not width or matrix.shape[1] != width)):
            raise ValueError(f"example {index} has the shape {matrix.shape}, and not (steps, {width or 'width'})")
        yield matrix


def _serialized(matrix: Array, version: int) -> bytes:
    record = _record_type()()
    if version == 1:
        record.features.entries.add(key=b"shape").value.integers.value.extend(matrix.shape)
        record.features.entries.add(key=b"values").value.floats.packed.append(matrix.tobytes())
    else:
        values = record.lists.entries.add(key=b"values").value
        values.SetInParent()
        for step in matrix:
            values.steps.add().floats.packed.append(step.tobytes())
    return bytes(record.SerializeToString())
