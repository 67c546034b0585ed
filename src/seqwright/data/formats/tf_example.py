"""This module codes a sequence of vectors as OpenNMT-tf 1 (`tf.train.Example`) and 2 (`SequenceExample`) do."""

from functools import cache
from typing import Any

import numpy as np
from google.protobuf.message import DecodeError

from seqwright.data.memmap import Array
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


class RecordError(Exception):
    """A `RecordError` says why a record cannot be used."""

    def __init__(self, fault: str, help: str = "the file is damaged: copy or write it again") -> None:
        super().__init__(fault)
        self.help = help


@cache
def _record_type() -> Any:
    from google.protobuf import descriptor_pb2, descriptor_pool, message_factory  # slow to import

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
    """Return a (steps, width) matrix, or (0, 0) for an empty sequence. Raises `RecordError`."""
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


def serialize_vectors(matrix: Array, version: int) -> bytes:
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
