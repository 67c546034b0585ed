"""This module converts optimizers and schedules to keys of `train`. Its findings point at keys of `params`."""

import math
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field
from typing import Any

from seqwright.findings import Code, Key, RefusedError, listed, quoted, refusal, suggestion


@dataclass(frozen=True)
class Converted:
    """A `Converted` holds native keys of `train`, and notes on them."""

    settings: dict[str, Any]
    notes: list[tuple[Key, str]] = field(default_factory=list)  # on what behaves differently here


class _Arguments:
    """These are the arguments of one of upstream's classes. As its constructor would, they refuse any unread one."""

    def __init__(self, owner: str, section: str, given: Mapping[str, Any], old_names: Mapping[str, str]) -> None:
        self._owner, self._section, self._old_names = owner, section, old_names
        self._given = {name: value for name, value in given.items() if value is not None}
        self._known: list[str] = []
        self.notes: list[tuple[Key, str]] = []

    def number(self, name: str, default: float | None = None, *, positive: bool = False, below: float = 2**31) -> float:
        return self._number(self._take(name, default), self.key(name), positive, below)

    def steps(self, name: str, default: int | None = None, *, positive: bool = True) -> int:
        return round(value) if (value := self.number(name, default, positive=positive)) >= 1 else math.ceil(value)

    def numbers(self, name: str) -> list[float]:
        if not isinstance(values := self._take(name, None), list):
            raise refusal(Code.INVALID_VALUE, f"`{name}` is no list", self.key(name), "write it as `[1, 2]`")
        return [self._number(value, (*self.key(name), index), False, 2**31) for index, value in enumerate(values)]

    def flag(self, name: str, default: bool = False) -> bool:
        return bool(self._take(name, default))

    def key(self, name: str) -> Key:
        return self._section, self._written(name)

    def note(self, at: Key, message: str) -> None:
        self.notes.append((at, message))

    def refuse_the_rest(self, harmless: Collection[str]) -> None:
        for name in self._given:
            if name not in (*self._known, *harmless):
                message = f"`{self._owner}` has no argument {quoted(name)} here"
                help = suggestion(str(name), list(dict.fromkeys(self._known)), "arguments")
                raise refusal(Code.UNKNOWN_KEY, message, (self._section, name), help)

    def _written(self, name: str) -> str:
        return old if (old := self._old_names.get(name)) in self._given and old else name

    def _take(self, name: str, default: Any) -> Any:
        self._known.append(written := self._written(name))
        if written not in self._given and default is None:
            message, help = f"`{self._owner}` needs `{name}`", f"add it to `{self._section}`"
            raise refusal(Code.MISSING_KEY, message, (self._section,), help)
        return self._given.get(written, default)

    @staticmethod
    def _number(value: Any, at: Key, positive: bool, below: float) -> float:
        try:
            number = float(value)  # YAML 1.1 reads `1e-4` as text
        except (TypeError, ValueError, OverflowError):
            number = math.nan
        if isinstance(value, bool) or not 0 <= number < below or (positive and not number):
            help = f"write a number {'above' if positive else 'from'} 0{' and below 1' * (below == 1)}"
            raise refusal(Code.INVALID_VALUE, f"this cannot be {quoted(value)}", at, help)
        return number


def _unknown(noun: str, name: str, known: Collection[str], key: str) -> RefusedError:
    help = suggestion(str(name), known, f"supported {noun}s")
    return refusal(Code.NOT_SUPPORTED, f"the {noun} {quoted(name)} is not supported", (key,), help)


_KINDS = {
    "SGD": "sgd",
    "Adam": "adam",
    "LazyAdam": "adam",
    "AdamW": "adam",
    "Adamax": "adamax",
    "Nadam": "nadam",
    "RMSprop": "rmsprop",
    "Adagrad": "adagrad",
    "Adadelta": "adadelta",
}
_V1_OPTIMIZERS = {
    "GradientDescentOptimizer": "SGD",
    "MomentumOptimizer": "SGD",
    "AdaMaxOptimizer": "Adamax",
    "RMSPropOptimizer": "RMSprop",
    **{f"{name}Optimizer": name for name in ("Adam", "LazyAdam", "AdamW", "Nadam", "Adagrad", "Adadelta")},
}
_V1_ARGUMENTS = {"beta_1": "beta1", "beta_2": "beta2", "nesterov": "use_nesterov"}


def native_optimizer(name: str, params: Mapping[str, Any], learning_rate: float) -> Converted:
    """Convert an optimizer. `learning_rate` is the peak that `native_schedule` gives."""
    if (kind := _KINDS.get(_V1_OPTIMIZERS.get(name, name))) is None:
        raise _unknown("optimizer", name, _KINDS, "optimizer")
    old_names = _V1_ARGUMENTS | ({"rho": "decay"} if name == "RMSPropOptimizer" else {})
    given = _Arguments(name, "optimizer_params", params, old_names)
    epsilon = 1e-10 if name == "RMSPropOptimizer" else 1e-8 if name in _V1_OPTIMIZERS else 1e-7
    optimizer = {"type": kind, **_optimizer_keys(kind, given, epsilon)}
    if name.startswith("Lazy"):
        given.note(("optimizer",), f"`{name}` runs as plain Adam, which also moves the embeddings of absent tokens")

    # Upstream takes this share off every weight at each step. Ours multiply it by the rate, and SGD's gains momentum.
    decay = given.number("weight_decay", None if name.startswith("AdamW") else 0) / learning_rate
    if decay:
        message = "this decay holds at the peak rate; here it follows the schedule, and spares biases and gains"
        given.note(given.key("weight_decay"), message)
        decay *= 1 - optimizer["momentum"] if kind == "sgd" else 1
        optimizer["type"] = "adamw" if kind == "adam" else kind
    settings = {"optimizer": optimizer, "weight_decay": decay, **_clipping(given)}
    given.refuse_the_rest(harmless=("name", "use_locking"))
    return Converted(settings, given.notes)


def _optimizer_keys(kind: str, given: _Arguments, epsilon: float) -> dict[str, Any]:
    if kind == "sgd":
        return {"momentum": given.number("momentum", 0, below=1), "nesterov": given.flag("nesterov")}
    keys: dict[str, Any] = {"epsilon": given.number("epsilon", epsilon, positive=True)}
    if kind == "adagrad":
        return keys | {"initial_sum": given.number("initial_accumulator_value", 0.1)}
    if kind == "adadelta":
        return keys | {"rho": given.number("rho", 0.95, below=1)}
    if kind == "rmsprop":
        keys |= {"rho": given.number("rho", 0.9, below=1), "momentum": given.number("momentum", 0, below=1)}
        return keys | {"centered": given.flag("centered")}
    keys["betas"] = [given.number("beta_1", 0.9, below=1), given.number("beta_2", 0.999, below=1)]
    return keys | ({"amsgrad": True} if kind == "adam" and given.flag("amsgrad") else {})


def _clipping(given: _Arguments) -> dict[str, Any]:
    each, together, value = (given.number(name, 0) for name in ("clipnorm", "global_clipnorm", "clipvalue"))
    if each and together:
        message = "`clipnorm` and `global_clipnorm` exclude each other"
        raise refusal(Code.INVALID_VALUE, message, given.key("global_clipnorm"), "remove one of the two")
    optional = {"clip_each": bool(each), "clip_value": value}
    return {"clip_norm": each or together} | {key: value for key, value in optional.items() if value}


def _curve(peak: float, decay: Any, warmup: float = 0, start: float = 0, offset: int = 0) -> dict[str, Any]:
    """Return a schedule's native keys. Upstream counts the first step of a warm-up as `offset`."""
    curve = {"learning_rate": peak, "warmup": warmup, "decay": decay}
    return (
        curve | ({"warmup_from": start} if warmup and start else {}) | {"clock": {"offset": offset} if warmup else {}}
    )


def _noam(rate: float, given: _Arguments) -> dict[str, Any]:
    width, warmup = given.number("model_dim", positive=True), given.steps("warmup_steps")
    return _curve(rate / math.sqrt(width * warmup), "inverse_sqrt", warmup, offset=1)


def _rsqrt(rate: float, given: _Arguments) -> dict[str, Any]:
    warmup = given.steps("warmup_steps")
    return _curve(peak := rate / math.sqrt(warmup), "inverse_sqrt", warmup, start=peak)


def _inverse_sqrt(rate: float, given: _Arguments) -> dict[str, Any]:
    return _curve(rate, "inverse_sqrt", given.steps("warmup_steps"), given.number("initial_learning_rate", 0), offset=1)


def _cosine_annealing(rate: float, given: _Arguments) -> dict[str, Any]:
    decay = {"type": "cosine", "steps": given.steps("max_step", 10**6), "floor": given.number("eta_min", 0) / rate}
    return _curve(rate, decay | {"rebounds": True}, given.steps("warmup_steps", 0, positive=False))


def _rnmt_plus(rate: float, given: _Arguments) -> dict[str, Any]:
    replicas, warmup = given.steps("num_replicas"), given.steps("warmup_steps", 500)
    start, end = given.number("start_step", 600_000), given.number("end_step", 1_200_000)
    if end <= start:
        raise refusal(Code.INVALID_VALUE, "the decay ends before it starts", given.key("end_step"), "raise `end_step`")
    if replicas > 1 and start / replicas < replicas * warmup:
        message = "the decay starts within the warm-up; there we multiply the two, and OpenNMT-tf takes the lower"
        given.note(given.key("start_step"), message)
    decay = {"type": "exponential", "every": (end - start) / replicas, "factor": 1 / (2 * replicas)}
    return _curve(rate * replicas, decay | {"after": start / replicas + 1}, replicas * warmup * (replicas > 1), rate)


def _exponential(rate: float, given: _Arguments) -> dict[str, Any]:
    keys = {"every": given.steps("decay_steps"), "factor": given.number("decay_rate", positive=True), "after": 1}
    return _curve(rate, {"type": "exponential", **keys, "staircase": given.flag("staircase")})


def _natural_exponential(rate: float, given: _Arguments) -> dict[str, Any]:
    curve = _exponential(rate, given)
    return curve | {"decay": curve["decay"] | {"factor": math.exp(-curve["decay"]["factor"])}}


def _inverse_time(rate: float, given: _Arguments) -> dict[str, Any]:
    keys = {"every": given.steps("decay_steps"), "growth": given.number("decay_rate")}
    return _curve(rate, {"type": "inverse_time", **keys, "staircase": given.flag("staircase")})


def _polynomial(rate: float, given: _Arguments) -> dict[str, Any]:
    keys = {"steps": given.steps("decay_steps"), "power": given.number("power", 1, positive=True)}
    floor = given.number("end_learning_rate", 1e-4) / rate
    return _curve(rate, {"type": "polynomial", **keys, "floor": floor, "cycles": given.flag("cycle")})


def _cosine(rate: float, given: _Arguments) -> dict[str, Any]:
    target, warmup = given.number("warmup_target", 0), given.steps("warmup_steps", 0, positive=False)
    decay = {"type": "cosine", "steps": given.steps("decay_steps"), "floor": given.number("alpha", 0)}
    return _curve(target, decay | {"after": warmup}, warmup, rate) if target else _curve(rate, decay)


def _piecewise(rate: float, given: _Arguments) -> dict[str, Any]:
    boundaries, values = given.numbers("boundaries"), given.numbers("values")
    if len(values) != len(boundaries) + 1 or not any(values):
        message = f"expected {len(boundaries) + 1} rates, not all 0, but found {listed(values) or 'none'}"
        raise refusal(Code.INVALID_VALUE, message, given.key("values"), "give one more than there are `boundaries`")
    after, peak = [int(step) + 1 for step in boundaries], max(values)
    return _curve(peak, {"type": "piecewise", "after": after, "factors": [value / peak for value in values]})


# With the name of each one's first argument, which is `learning_rate` unless `decay_params` holds it.
_SCHEDULES: dict[str, tuple[str, Callable[[float, _Arguments], dict[str, Any]]]] = {
    "NoamDecay": ("scale", _noam),
    "RsqrtDecay": ("scale", _rsqrt),
    "InvSqrtDecay": ("learning_rate", _inverse_sqrt),
    "CosineAnnealing": ("eta_max", _cosine_annealing),
    "RNMTPlusDecay": ("scale", _rnmt_plus),
    "ExponentialDecay": ("initial_learning_rate", _exponential),
    "InverseTimeDecay": ("initial_learning_rate", _inverse_time),
    "PolynomialDecay": ("initial_learning_rate", _polynomial),
    "CosineDecay": ("initial_learning_rate", _cosine),
    "PiecewiseConstantDecay": ("initial_learning_rate", _piecewise),
}
_V1_SCHEDULES: dict[str, Callable[[float, _Arguments], dict[str, Any]]] = {
    "noam_decay": _noam,
    "noam_decay_v2": _noam,
    "rsqrt_decay": _rsqrt,
    "rsqrt_decay_v2": _rsqrt,
    "cosine_annealing": _cosine_annealing,
    "rnmtplus_decay": _rnmt_plus,
    "exponential_decay": _exponential,
    "natural_exp_decay": _natural_exponential,
    "inverse_time_decay": _inverse_time,
    "polynomial_decay": _polynomial,
    "cosine_decay": _cosine,
    "piecewise_constant": _piecewise,
}
_V1_FLAT_KEYS = {"model_dim": "decay_rate", "warmup_steps": "decay_steps"}


def native_schedule(
    learning_rate: float,
    decay_type: str | None,
    decay_params: Mapping[str, Any],
    start_decay_steps: int = 0,
    decay_step_duration: int = 1,
    minimum_learning_rate: float = 0,
) -> Converted:
    """Convert a schedule. Without a `decay_type` the rate is constant, and the later arguments do nothing."""
    if decay_type is None:
        return Converted({"learning_rate": learning_rate, "warmup": 0, "decay": "none"})
    if decay_type in _V1_SCHEDULES:
        first, convert = "learning_rate", _V1_SCHEDULES[decay_type]
        old_names = _V1_FLAT_KEYS if convert in (_noam, _rsqrt) else {}
        given = _Arguments(decay_type, "decay_params", {"staircase": True, **decay_params}, old_names)
        harmless = ["name", "staircase", *_V1_FLAT_KEYS.values()]
    elif decay_type in _SCHEDULES:
        first, convert = _SCHEDULES[decay_type]
        given, harmless = _Arguments(decay_type, "decay_params", decay_params, {}), ["name"]
    else:
        raise _unknown("schedule", decay_type, _SCHEDULES, "decay_type")
    if not learning_rate > 0 and first not in decay_params:
        raise refusal(Code.INVALID_VALUE, "at this rate nothing is learnt", ("learning_rate",), "set it above 0")
    settings = convert(given.number(first, learning_rate, positive=True), given)
    given.refuse_the_rest(harmless)

    clock = settings.pop("clock") | ({"delay": start_decay_steps} if start_decay_steps else {})
    clock |= {"every": decay_step_duration} if decay_step_duration != 1 else {}
    optional = {"clock": clock, "min_learning_rate": minimum_learning_rate}
    return Converted(settings | {key: value for key, value in optional.items() if value}, given.notes)
