"""The layer `module` has its settings here, with the wrapper that fits the user's module into a chain."""

import re
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Self

import torch
import torch.nn.functional as F
from pydantic import (
    AfterValidator,
    Field,
    JsonValue,
    ModelWrapValidatorHandler,
    PrivateAttr,
    create_model,
    model_validator,
)
from torch import Tensor, nn

from seqwright.data import Sequences
from seqwright.findings import Code, Finding, Findings, RefusedError, quoted, refusal
from seqwright.layers.base import Bounds, Layer, Lengths
from seqwright.layers.shape import Shape
from seqwright.layers.user_module import source
from seqwright.layers.user_module.calling import awakened, call, experiment, failure, forward_of, random_batch
from seqwright.layers.user_module.checks import bounds_of, check_conduct, takes_time_for_channels
from seqwright.layers.user_module.probe import Rule, count_parameters, find_rule
from seqwright.layers.user_module.source import Given
from seqwright.ops.dispatch import is_autocasting
from seqwright.ops.lengths import zero_padding
from seqwright.settings import AnyPath, Count, Role, invalid


def _import_path(path: str) -> str:
    if not re.fullmatch(r"(.+\.py|\w+(\.\w+)*):\w+(\.\w+)*", path):
        raise invalid(f"{quoted(path)} is no import path", "write `FILE.py:CLASS` or `MODULE:CLASS`, as `mynet.py:Net`")
    return path


_ImportPath = Annotated[str, AfterValidator(_import_path)]
_IMPORT = Field(
    description="Its class, or a function that makes it: `FILE.py:NAME` or `MODULE:NAME`, beside the config or on "
    "`sys.path`. Null for an object from Python that no other process could make again."
)

if TYPE_CHECKING:
    _Importing = Layer
else:  # a class body cannot declare a field that is named like a keyword
    _Importing = create_model("_Importing", __base__=Layer, **{"import": (_ImportPath | None, _IMPORT)})


class Module(_Importing):
    """This layer is your own `torch.nn.Module`, whose `forward` takes `(values, lengths)`.

    Reading these settings imports nothing. `shape` does so only without a `rule`; `build` and `check` always.
    """

    kind = "module"

    arguments: dict[str, JsonValue] = {}  # noqa: RUF012 (pydantic copies defaults)
    """For its constructor. The input's width goes to a parameter named `in_channels`, `in_features` or `input_size`,
    unless it is set here.
    """
    steps: Count | None = None
    """The only length that it takes, for when `check` cannot find that out. By default, any length."""
    folder: Annotated[AnyPath | None, Role.FILE] = None
    """Where the import is looked for first. Filled in for you: the config's folder."""
    name: Annotated[str | None, Role.BOOKKEEPING] = None
    """What messages call it. Filled in for you: the class's name."""
    rule: Rule | None = None
    """Its width, lengths, context and parameters. Filled in for you, by running it on random values."""

    _given: Given | None = PrivateAttr(None)
    _refusal: Sequence[Finding] = PrivateAttr(())
    _probed: dict[tuple[int, bool], Rule] = PrivateAttr(default_factory=dict)

    @model_validator(mode="wrap")
    @classmethod
    def _take_objects(cls, keys: Any, handler: ModelWrapValidatorHandler[Self]) -> Self:
        named = keys.get("import") if isinstance(keys, dict) else None
        if isinstance(named, str):
            found = {"folder": getattr(named, "folder", Path.cwd()), "name": named.rpartition(":")[2]}
            return handler(found | keys)
        if not callable(named):
            return handler(keys)
        arguments = keys.get("arguments") or {}
        if not isinstance(arguments, dict) or (arguments and isinstance(named, nn.Module)):
            help = "give a class a dict of `arguments`, and an instance none"
            raise invalid(f"`{source.name_of(named)}` cannot take these `arguments`", help, key=("arguments",))
        if isinstance(named, partial) and not named.args:
            arguments, named = named.keywords | arguments, named.func
        if not source.survives_json(arguments):
            named, arguments = partial(named, **arguments), {}
        path, folder = source.import_path(named) or (None, None)
        layer = handler(
            keys | {"import": path, "arguments": arguments, "folder": folder, "name": source.name_of(named)}
        )
        return layer.given(named)

    @property
    def import_path(self) -> str | None:
        path: str | None = getattr(self, "import")
        return path

    @property
    def python_object(self) -> Given | None:
        return self._given

    def code(self) -> Given:
        """Return what the module is made from, which may take an import."""
        if self._refusal:
            raise RefusedError(self._refusal)
        if self._given is not None:
            return self._given
        if self.import_path is None:
            help = "name its class as `mynet.py:Net`, or put the module itself in `layers`"
            raise refusal(Code.MISSING_KEY, "this layer names no module", ("import",), help)
        return source.imported(self.import_path, self.folder or Path.cwd())

    def given(self, given: Given) -> Self:
        """Return the same layer, made from `given` instead of by import."""
        layer = self.model_copy()
        layer._given, layer._refusal, layer._probed = given, (), self._probed if given is self._given else {}
        return layer

    def withheld(self, refused: RefusedError) -> Self:
        """Return the same layer, which raises `refused` when its code is needed."""
        layer = self.model_copy()
        layer._given, layer._refusal = None, refused.findings
        return layer

    def completed(self, before: Shape) -> Self:
        # Holding on to the code keeps an edit of its file from reaching a run that has begun.
        return self.given(self.code()).model_copy(update={"rule": self._probe(before)})

    def shape(self, before: Shape) -> Shape:
        rule = self._rule(before)
        return rule.shape(before if rule.window is None else before.require_time(f"`{self.name}`"))

    def build(self, before: Shape) -> nn.Module:
        rule = self._rule(before)
        # The user's code may not work on the meta device. There the caller expects no random numbers to be drawn.
        with torch.random.fork_rng([], enabled=torch.get_default_device().type == "meta"), torch.device("cpu"):
            return _Fitted(self._ready(rule), rule)

    def check(self, before: Shape, lengths: Lengths, findings: Findings) -> None:
        rule = self._rule(before)
        with experiment():
            module = awakened(self._ready(rule))
            others = lengths[lengths != rule.steps]
            if takes_time_for_channels(module, rule):
                message = (
                    f"`{self.name}` takes any number of channels but only {rule.steps:,} steps, as many as it gets "
                    "channels: it seems to read (batch, channels, time), and is given (batch, time, channels)"
                )
                help = "use `values.transpose(1, 2)` before a convolution, and go back after it"
                findings.add("error" if len(others) else "warning", Code.AXIS_LAYOUT, message, forward_of(module), help)
                return
            if rule.only_these_steps and len(others):
                message = f"`{self.name}` works on {rule.steps:,} steps only, but it gets {others[0]:,} in training"
                help = f"take the length from `values.shape[1]`; if all examples are as long, set `steps: {others[0]}`"
                raise refusal(Code.LENGTH_MISMATCH, message, forward_of(module), help)
            check_conduct(module, rule, findings, data_has_padding=lengths.min() < lengths.max())

    def bounds(self, before: Shape) -> Bounds | None:
        with experiment():
            return bounds_of(awakened(self._ready(rule := self._rule(before))), rule)

    def knows_order(self, before: Shape) -> bool:
        return True

    def _rule(self, before: Shape) -> Rule:
        return self.rule if self.rule and self.rule.input_width == before.width else self._probe(before)

    def _probe(self, before: Shape) -> Rule:
        if (key := (before.width, before.has_time)) not in self._probed:
            with experiment():
                steps = self.steps if before.has_time else 1
                self._probed[key] = find_rule(partial(self._make, before.width), before.width, steps)
        return self._probed[key]

    def _make(self, width: int) -> nn.Module:
        return source.instantiate(self.code(), self.arguments, width)

    def _ready(self, rule: Rule) -> nn.Module:
        """Return a module whose lazy parts have their sizes."""
        module = self._make(rule.input_width)
        if any(map(nn.parameter.is_lazy, [*module.parameters(), *module.buffers()])):
            with torch.no_grad():
                call(module.eval(), random_batch([rule.steps], rule.input_width))
        if (found := count_parameters(module)) != rule.parameters:
            message = (
                f"this `{type(module).__name__}` has {found:,} parameters, but the model's has {rule.parameters:,}"
            )
            raise failure(message, forward_of(module), "use the code and the arguments that the model was trained with")
        return module.train()


class _Fitted(nn.Module):
    """This module fits the user's into a chain.

    Lengths come from the rule, as for every layer, and the padding is set to zero whatever the module left there.
    """

    def __init__(self, module: nn.Module, rule: Rule) -> None:
        super().__init__()
        self.module = module
        self.rule = rule
        self.is_recurrent = any(isinstance(part, nn.RNNBase) for part in module.modules())

    def forward(self, sequences: Sequences) -> Sequences:
        values, window = self._result(sequences), self.rule.window
        if window is None:
            return Sequences(values if values.ndim == 3 else values[:, None], torch.ones_like(sequences.lengths))
        lengths = window.lengths(sequences.lengths)
        # Unpacking, for one, drops the steps past the longest example.
        if not torch.compiler.is_compiling() and (
            missing := window.lengths(sequences.values.shape[1]) - values.shape[1]
        ):
            values = F.pad(values, (0, 0, 0, missing))
        return Sequences(zero_padding(values, lengths), lengths)

    def _result(self, sequences: Sequences) -> Tensor:
        if not (self.is_recurrent and is_autocasting(sequences.values)):
            return call(self.module, sequences)[0]
        # Torch's recurrent layers fail under autocast as ours would: see `ops.rnn_base.without_autocast`.
        with torch.autocast(sequences.values.device.type, enabled=False):
            return call(self.module, sequences.with_values(sequences.values.float()))[0]
