"""This program copies the variables of a TensorFlow checkpoint to a safetensors file: `STEM FILE [SLOT...]`.

It runs in a process of its own, as TensorFlow's native libraries clash with others', and end the process on some
damaged files. A checkpoint is a graph of objects. Each tensor is named by its node's number, and with `/SLOT` if it is
the optimizer's. The metadata `graph` lists each node's children.
"""

import json
import sys

import numpy as np
import safetensors.numpy
import tensorflow as tf
from tensorflow.core.protobuf.trackable_object_graph_pb2 import TrackableObjectGraph


def main(stem: str, file: str, *slots: str) -> None:
    reader = tf.train.load_checkpoint(stem)
    nodes = TrackableObjectGraph.FromString(reader.get_tensor("_CHECKPOINTABLE_OBJECT_GRAPH")).nodes
    types = reader.get_variable_to_dtype_map()
    keys = {
        number: each.checkpoint_key
        for number, node in enumerate(nodes)
        for each in node.attributes
        if each.name == "VARIABLE_VALUE" and types[each.checkpoint_key].is_floating
    }
    wanted = {
        str(number): key for number, key in keys.items() if key.startswith("model/") and ".OPTIMIZER_SLOT" not in key
    }
    for slot in (slot for node in nodes for slot in node.slot_variables if slot.slot_name in slots):
        wanted[f"{slot.original_variable_node_id}/{slot.slot_name}"] = keys[slot.slot_variable_node_id]
    graph = [{child.local_name: child.node_id for child in node.children} for node in nodes]
    tensors = {name: np.atleast_1d(reader.get_tensor(key)).astype(np.float32) for name, key in wanted.items()}
    safetensors.numpy.save_file(tensors, file, {"graph": json.dumps(graph), "keys": json.dumps(wanted)})


if __name__ == "__main__":
    try:
        main(*sys.argv[1:])
    except Exception as error:  # TensorFlow raises many kinds
        sys.exit(str(error).partition("\n")[0] or repr(error))
