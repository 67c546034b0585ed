"""A `Graph` is converted to the content of an ONNX file, which is shown in ONNX Runtime to agree with it."""

import gc
import io
import logging
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, redirect_stderr, redirect_stdout
from importlib.metadata import version
from typing import TYPE_CHECKING

import torch
from torch import Tensor

from seqwright.export.metadata import PRODUCER
from seqwright.export.onnx.graphs import Graph, Tensors
from seqwright.export.onnx.quantization import store_as_int8
from seqwright.findings import Code, Key, RefusedError, refusal

if TYPE_CHECKING:
    from onnxscript import ir

_OPSET = 20
_OF_SPREAD = 1e-3  # the difference allowed, as a share of a result's spread
_OF_SIZE = 1e-5  # and of its size, for values far from zero
_ROUNDING = 1e-6  # of a float32 sum, as a share of its terms
_ROUNDING_MARGIN = 10
_FATAL_ONLY = 4  # onnxruntime's level of logging

_HELP_FOR_OWN_MODULES = {
    Code.NOT_EXPORTABLE: "a module must do without packed sequences, `.item()`, and branches or loops on its input",
    Code.EXPORT_DIFFERS: "a module must do without fixed sizes, branches on shapes, and random numbers in evaluation",
}
_HELP = "upgrade `torch`, `onnxscript` and `onnxruntime`; if that changes nothing, report it as a bug of seqwright"


class ExportError(Exception):
    """An `ExportError` says what is wrong, in a sentence that lacks only its subject."""

    def __init__(self, code: Code, predicate: str) -> None:
        super().__init__(predicate)
        self.code = code

    def refusal(self, subject: str, at: Key = (), is_users: bool = False) -> RefusedError:
        return refusal(self.code, f"{subject} {self}", at, _HELP_FOR_OWN_MODULES[self.code] if is_users else _HELP)


def convert(graph: Graph, metadata: Mapping[str, str], int8: bool = False) -> bytes:
    """Trace `graph` on its first trial, and return the content of an ONNX file."""
    # Unlike a named dimension, `DYNAMIC` makes it an error if the code fixes the size.
    shapes = tuple(dict.fromkeys(axes, torch.export.Dim.DYNAMIC) for axes in _free_axes(graph.trials))
    with _failing_as("cannot be written as ONNX"), _quiet_and_quick(), _free_recurrent_time():
        from onnxscript import optimizer

        # The full optimizer is slow on a deep network, and ONNX Runtime does the same work as it loads one.
        program = torch.onnx.export(
            graph.module, (graph.trials[0],), dynamic_shapes=(shapes,), opset_version=_OPSET, optimize=False
        )
        assert program
        optimizer.inline(model := program.model)
        _name_cast_types(model.graph)
        optimizer.remove_unused_nodes(model)
        if int8:
            store_as_int8(model.graph)
        _own_results(model.graph)
        _strip(model, avoid=[*graph.argument_names, *graph.result_names])
        _declare(model.graph.inputs, graph.argument_names, graph.trials)
        _declare(model.graph.outputs, graph.result_names, graph.results)
        model.producer_name, model.producer_version = PRODUCER, version("seqwright")
        model.metadata_props.update(metadata)
        return bytes(program.model_proto.SerializeToString())


def verify(graph: Graph, content: bytes) -> None:
    """Raise `ExportError` unless ONNX Runtime gives the results of `graph` for each of its trials."""
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.log_severity_level, options.intra_op_num_threads = _FATAL_ONLY, torch.get_num_threads()
    with _failing_as("cannot be loaded by ONNX Runtime"):
        session = onnxruntime.InferenceSession(content, options, ["CPUExecutionProvider"])
    for trial, expected in zip(graph.trials, graph.results, strict=True):
        given = f"for a batch of shape {tuple(trial[0].shape)}"
        with _failing_as(f"fails in ONNX Runtime {given}"):
            found = session.run(
                None, {name: each.numpy() for name, each in zip(graph.argument_names, trial, strict=True)}
            )
        for index, (name, array) in enumerate(zip(graph.result_names, found, strict=True)):
            if array.shape != expected[index].shape:
                message = f"gives `{name}` the shape {array.shape} in ONNX Runtime, not {tuple(expected[index].shape)}"
                raise ExportError(Code.EXPORT_DIFFERS, f"{message}, {given}")
            error = _difference(torch.from_numpy(array), expected[index])
            if error > _allowed(expected[index]) and error > _ROUNDING_MARGIN * _own_noise(graph, trial, index):
                raise ExportError(Code.EXPORT_DIFFERS, f"is off by {error:.3g} in ONNX Runtime's `{name}`, {given}")


def _difference(found: Tensor, expected: Tensor) -> float:
    """Return the largest difference. Where the model itself overflows, there is nothing to agree with."""
    errors = (found.double() - expected.double())[expected.isfinite()].abs().nan_to_num(torch.inf, torch.inf)
    return float(errors.max()) if len(errors) else 0.0


def _allowed(expected: Tensor) -> float:
    values = expected[expected.isfinite() & (expected != 0)]  # padding is zero
    if not expected.is_floating_point() or not len(values):
        return 0.0
    return float(_OF_SPREAD * (values.max() - values.min()) + _OF_SIZE * values.abs().max())


def _own_noise(graph: Graph, trial: Tensors, index: int) -> float:
    """Measure how far rounding alone moves a result. A recurrent layer with unbounded functions can blow it up."""
    random = torch.Generator().manual_seed(0)

    def nudged(tensor: Tensor) -> Tensor:
        return (
            tensor * (1 + _ROUNDING * torch.randn(tensor.shape, generator=random))
            if tensor.is_floating_point()
            else tensor
        )

    weights = {name: nudged(weight) for name, weight in graph.module.named_parameters()}
    with torch.random.fork_rng(devices=[]):  # the same draws in both, so that they do not pass for rounding
        exact = graph.function(trial)[index]
    moved = torch.func.functional_call(graph.module, weights, (tuple(map(nudged, trial)),))[index]
    return _difference(moved, exact)


def _free_axes(trials: Sequence[Tensors]) -> list[list[int]]:
    return [
        [axis for axis in range(same[0].ndim) if len({tensor.shape[axis] for tensor in same}) > 1]
        for same in zip(*trials, strict=True)
    ]


@contextmanager
def _free_recurrent_time() -> Iterator[None]:
    """Keep the time axis free in a user's `nn.LSTM` or `nn.GRU`, whose usual trace fixes the number of steps."""
    for name in ("lstm", "gru", "rnn_tanh", "rnn_relu"):  # torch remembers that trace from an earlier export
        getattr(torch.ops.aten, name).input._dispatch_cache.clear()
    with ExitStack() as loops:
        if torch.__version__ < "2.13":  # from then on the exporter does this itself
            from torch.export import _patches

            loops.enter_context(_patches.register_lstm_while_loop_decomposition())
            loops.enter_context(_patches.register_gru_while_loop_decomposition())
        yield


def _name_cast_types(graph: "ir.Graph") -> None:
    """Turn each `CastLike` of a known type into `Cast`. ONNX Runtime warns of some as it loads a model."""
    from onnxscript import ir

    for node in ir.traversal.RecursiveGraphIterator(graph):
        if node.op_type == "CastLike" and (like := node.inputs[1]):
            constant = ir.convenience.get_const_tensor(like)
            if (dtype := like.dtype if constant is None else constant.dtype) is not None:
                node.op_type = "Cast"
                node.resize_inputs(1)
                node.attributes["to"] = ir.AttrInt64("to", dtype)


def _own_results(graph: "ir.Graph") -> None:
    """Give each result a name of its own, as it may be an argument or another result."""
    from onnxscript import ir

    for index, value in enumerate(list(graph.outputs)):
        graph.append(node := ir.node("Identity", [value], outputs=[ir.Value(name=f"result {index}", type=value.type)]))
        graph.outputs[index] = node.outputs[0]


def _strip(model: "ir.Model", avoid: Sequence[str]) -> None:
    """Drop the exporter's notes, which hold source code and paths, and its formulas for sizes, which can be wrong."""
    from onnxscript import ir

    nodes = list(ir.traversal.RecursiveGraphIterator(model.graph))
    for node in nodes:
        node.metadata_props.clear()
        for value in node.outputs:
            if value.shape is not None:
                value.shape = ir.Shape([size if isinstance(size, int) else None for size in value.shape])
    graphs = [model.graph, *model.graph.subgraphs()]
    values = [value for node in nodes for value in node.outputs]
    values += [value for graph in graphs for value in (*graph.inputs, *graph.initializers.values())]
    for graph in graphs:
        graph.metadata_props.clear()
    for value in values:
        value.metadata_props.clear()
        while value.name in avoid:
            value.name = f"{value.name}'"


def _declare(values: Sequence["ir.Value"], names: Sequence[str], trials: Sequence[Tensors]) -> None:
    from onnxscript import ir

    for value, name, tensor, free in zip(values, names, trials[0], _free_axes(trials), strict=True):
        sizes = [f"{name}_steps" if axis in free else size for axis, size in enumerate(tensor.shape)]
        value.name, value.shape = name, ir.Shape(["batch", *sizes[1:]])


@contextmanager
def _failing_as(predicate: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # the exporter and the user's modules raise all kinds
        cause: BaseException = error
        while cause.__cause__:
            cause = cause.__cause__
        first_line = next(iter(str(cause).strip().splitlines()), type(cause).__name__)
        raise ExportError(Code.NOT_EXPORTABLE, f"{predicate}: {first_line}") from error


@contextmanager
def _quiet_and_quick() -> Iterator[None]:
    """Silence the exporter, and stop the garbage collector, which would take a third of its time."""
    level, collects, unseen = logging.root.manager.disable, gc.isenabled(), io.StringIO()
    logging.disable()
    gc.disable()
    try:
        with warnings.catch_warnings(action="ignore"), redirect_stdout(unseen), redirect_stderr(unseen):
            yield
    finally:
        logging.disable(level)
        if collects:
            gc.enable()
