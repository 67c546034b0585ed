"""`Config` is the top level of a config, and holds the rules that span its sections."""

import os
from collections.abc import Mapping
from typing import Annotated, Any, Self

from seqwright.data import OUTPUT, Data
from seqwright.data.field import Augments
from seqwright.export import Export
from seqwright.findings import Code, Findings, Key, Location, listed, nearest, quoted, suggestion
from seqwright.inputs import Input
from seqwright.model import Architecture
from seqwright.outputs.capabilities import Autoregressive, Forecasts
from seqwright.settings import AnyPath, Role
from seqwright.training import Train
from seqwright.training.optimizers import Muon, Optimizer
from seqwright.training.settings import LAST

_NEEDS = {"min_improvement": "patience", "stop_by": "patience", "clip_each": "clip_norm", "warmup_from": "warmup"}


class Config(Architecture):
    """A config describes a run: its data, the model, and how to train it."""

    data: Annotated[Data, Role.DATA]
    """The files, and how their rows make up examples."""
    train: Annotated[Train, Role.TRAINING] = Train()
    """The budget, the batches, the optimizer and the schedule."""
    export: Annotated[Export | None, Role.BOOKKEEPING] = None
    """Also write the model for another runtime. `check` tries it in a dry run."""
    run_dir: Annotated[AnyPath | None, Role.BOOKKEEPING] = None
    """Where the model, the checkpoint and the log go. By default `runs/NAME`, beside `NAME.yaml`."""
    allow: Annotated[list[Code], Role.BOOKKEEPING] = []  # noqa: RUF012 (pydantic copies defaults)
    """The codes of findings to overrule."""

    def continuing(self, stored: Mapping[str, Any]) -> Self:
        data = self.data.continuing(stored["data"])
        if self.horizon and stored[OUTPUT].get("horizon") and "window" not in data.model_fields_set:
            data = data.model_copy(update={"window": stored["data"]["window"]})
        inputs = {name: each.continuing(stored["inputs"].get(name, {})) for name, each in self.inputs.items()}
        inputs = {name: _with_continued_layers(each, stored["inputs"].get(name, {})) for name, each in inputs.items()}
        return self.model_copy(update={"data": data, "inputs": inputs, OUTPUT: self.output.continuing(stored[OUTPUT])})

    def resuming(self, stored: Mapping[str, Any]) -> Self:
        inputs = {name: each.resuming(stored["inputs"].get(name, {})) for name, each in self.inputs.items()}
        train = self.train.resuming(earlier) if isinstance(earlier := stored.get("train"), dict) else self.train
        return self.model_copy(update={"data": self.data.resuming(stored["data"]), "inputs": inputs, "train": train})

    def with_usual_optimizer(self) -> Self:
        """Default to Muon for the kinds of model on which it was measured to learn sooner than AdamW."""
        kinds = {input.kind for input in self.inputs.values()}
        translates = kinds == {"text"} and self.decoder_blocks is not None
        transcribes = kinds == {"audio"} and self.output.purpose == "alignment"
        is_open = "optimizer" not in self.train.model_fields_set and not (self.bases or self.train.start_from)
        if not (is_open and (translates or transcribes)):
            return self
        return self.model_copy(update={"train": self.train.model_copy(update={"optimizer": Muon()})})

    def check_sections_agree(self, findings: Findings) -> None:
        self._check_files_match_fields(findings)
        self._check_windows(findings)
        self._check_annotations(findings)
        self._check_metrics(findings)
        self._check_training(findings)
        self._check_rates(findings)
        self._check_run_dir(findings)
        if (self.data.dev or self.data.split) and self.data.dev_share != Data.model_fields["dev_share"].default:
            message = f"`dev_share` has no effect: `{'dev' if self.data.dev else 'split'}` says what the dev data is"
            findings.add("warning", Code.NO_EFFECT, message, ("data", "dev_share"), "remove one of the two")

    def _check_files_match_fields(self, findings: Findings) -> None:
        fields = list(self.fields)
        for split, (files, *_) in self.data.splits.items():
            if not isinstance(files, dict):
                continue
            unknown = [name for name in files if name not in fields]
            missing = [name for name in fields if name not in files]
            for name in unknown:
                message = f"{quoted(name)} is neither an input nor `{OUTPUT}`"
                findings.add(
                    "error", Code.UNKNOWN_KEY, message, ("data", split, name), suggestion(name, fields, "fields")
                )
            if len(missing) > len(unknown):
                missing = [name for name in missing if not nearest(name, unknown)]
                message, help = (
                    f"`{split}` has no file for {listed(missing)}",
                    f"name a file for each of {listed(fields)}",
                )
                findings.add("error", Code.MISSING_KEY, message, ("data", split), help)

    def _check_windows(self, findings: Findings) -> None:
        data = self.data
        has_window = data.window or (self.horizon and "window" not in data.model_fields_set)
        for name in ("window_step", "test_rows", *["split_by"] * (data.split_by == "time")):
            if getattr(data, name) and not has_window:
                message = f"`{name}` needs a `window`"
                findings.add("error", Code.INVALID_VALUE, message, ("data", name), "add one, or remove this")
        is_blend = isinstance(self.output, Forecasts) and self.output.with_scaling().scales_windows()
        for name, is_met in (("absent", data.time), ("test_rows", data.split_by != "groups")):
            if getattr(data, name) and not (is_blend and is_met):
                needed = "`data.time`" if name == "absent" else "a split by time"
                message = f"`{name}` is for a forecast with `scaling: window` and {needed}"
                findings.add("error", Code.INVALID_VALUE, message, ("data", name), "remove it")
        key = ("data", "window") if self.data.window else (OUTPUT, "horizon") if self.horizon else None
        for name, field in self.fields.items() if key else ():
            if not field.by_rows:
                message = f"rows are cut into windows, but `{name}` is of type `{field.kind}`, which has none"
                help = "use `series` inputs with a `values` or `classes` output"
                findings.add("error", Code.INVALID_VALUE, message, key or (), help)

    def _check_annotations(self, findings: Findings) -> None:
        data, learns = self.data, isinstance(self.output, Autoregressive) and self.output.learns_alignments()
        if data.example_weights and (data.window or self.horizon):
            message = "a weight belongs to a whole example, but these rows are cut into windows"
            help = "remove it; to weigh whole files, list them under `train` and set `weights`"
            findings.add("error", Code.INVALID_VALUE, message, ("data", "example_weights"), help)
        if learns and not data.alignments:
            message, help = "`guided_alignment` needs links to learn", "name their file in `data.alignments`"
            findings.add("error", Code.MISSING_KEY, message, (OUTPUT, "guided_alignment"), help)
        elif data.alignments and not (learns and self.inputs):
            message = "nothing learns these alignments"
            help = "add `guided_alignment: {}` to a `text` output that has an input, or remove this"
            findings.add("error", Code.INVALID_VALUE, message, ("data", "alignments"), help)
        elif data.alignments and any(isinstance(each, Augments) and each.varies() for each in self.fields.values()):
            message = "links count tokens or frames, which here are drawn anew for each batch"
            help = "remove the sampling or perturbation, or the alignments"
            findings.add("error", Code.INVALID_VALUE, message, ("data", "alignments"), help)

    def _check_metrics(self, findings: Findings) -> None:
        train, metrics = self.train, [*self.output.metric_set().signs, "loss"]
        named: dict[Key, str | None] = {("select_by",): train.select_by, ("stop_by",): train.stop_by}
        for path, name in (named | {("track", index): name for index, name in enumerate(train.track)}).items():
            known = [*metrics, LAST] if path == ("select_by",) else metrics
            if name is not None and name not in known:
                message = f"a `{self.output.kind}` output has no metric {quoted(name)}"
                findings.add("error", Code.INVALID_VALUE, message, ("train", *path), suggestion(name, known, "metrics"))

    def _check_training(self, findings: Findings) -> None:
        train = self.train
        for key, needed in _NEEDS.items():
            if getattr(train, key) and not getattr(train, needed):
                message = f"`{key}` has no effect without `{needed}`"
                findings.add("warning", Code.NO_EFFECT, message, ("train", key), f"set `{needed}`, or remove `{key}`")
        units = sorted({"examples", *(field.unit for field in self.fields.values() if field.unit)})
        if train.batch_unit not in units:
            message = f"no input or output of this model has {train.batch_unit} to count"
            findings.add("error", Code.INVALID_VALUE, message, ("train", "batch_unit"), f"use one of {listed(units)}")
        for name in train.lengths.keys() - self.fields.keys():
            message, help = (
                f"{quoted(name)} is neither an input nor `{OUTPUT}`",
                suggestion(name, self.fields, "fields"),
            )
            findings.add("error", Code.UNKNOWN_KEY, message, ("train", "lengths", name), help)
        for index, name in enumerate(train.freeze):  # the rest of each name is checked once there is a network
            field, dot, rest = name.partition(".")
            if field not in self.fields:
                near = nearest(field, self.fields)
                help = f"did you mean `{near}{dot}{rest}`?" if near else f"start with one of {listed(self.fields)}"
                message = f"the network has no part {quoted(name)}"
                findings.add("error", Code.INVALID_VALUE, message, ("train", "freeze", index), help)

    def _check_rates(self, findings: Findings) -> None:
        train, output = self.train, self.train.output
        rates: dict[Key, tuple[Optimizer, float | None]] = {
            (key,): (train.optimizer, getattr(train, key))
            for key in ("learning_rate", "warmup_from", "min_learning_rate")
        }
        if output:
            rates[OUTPUT, "learning_rate"] = output.optimizer or train.optimizer, output.learning_rate
        for key, (optimizer, rate) in rates.items():
            if rate and rate > optimizer.highest_sane_rate:
                message = f"`{optimizer.kind}` will very likely diverge at a rate of {rate:g}"
                help = f"start from {optimizer.usual_rate:g}; this is the peak rate itself, not a factor"
                findings.add("warning", Code.LEARNING_RATE, message, ("train", *key), help)
                return

    def _check_run_dir(self, findings: Findings) -> None:
        assert self.run_dir
        existing = next(path for path in (self.run_dir, *self.run_dir.parents) if os.path.lexists(path))
        if not existing.is_dir() or not os.access(existing, os.W_OK):
            message = f"the run cannot be saved: `{Location.of(existing)}` is no folder that can be written to"
            findings.add("error", Code.UNWRITABLE_PATH, message, ("run_dir",), "set another `run_dir`")


def _with_continued_layers(input: Input[Any, Any], stored: Mapping[str, Any]) -> Input[Any, Any]:
    earlier = stored.get("layers")
    if not (input.layers and isinstance(earlier, list) and len(earlier) == len(input.layers)):
        return input
    sections = (
        own.get(layer.kind) if isinstance(own, dict) else None for layer, own in zip(input.layers, earlier, strict=True)
    )
    layers = [
        layer.continuing(own) if isinstance(own, dict) else layer
        for layer, own in zip(input.layers, sections, strict=True)
    ]
    return input.model_copy(update={"layers": layers})
