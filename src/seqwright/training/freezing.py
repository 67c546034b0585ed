"""`train.freeze` names parts of a network, which are looked up here."""

from collections.abc import Iterable, Sequence
from itertools import chain

from torch import nn

from seqwright.findings import Code, Findings, listed, nearest, quoted
from seqwright.model.summary import NamedLayer


class NamedParts:
    """`NamedParts` knows each part by its layer and torch's path inside that layer. A shared one has several names."""

    def __init__(self, layers: Iterable[NamedLayer]) -> None:
        self._modules: dict[str, nn.Module] = {}
        self._parameters: dict[str, nn.Parameter] = {}
        for layer in layers:
            self._modules.update(layer.module.named_modules(prefix=layer.name, remove_duplicate=False))
            self._parameters.update(layer.module.named_parameters(prefix=layer.name, remove_duplicate=False))

    def parameters(self, names: Sequence[str]) -> set[nn.Parameter]:
        return {parameter for path, parameter in self._parameters.items() if _is_under(path, names)}

    def with_statistics(self, names: Sequence[str]) -> list[nn.Module]:
        """Return the modules, such as batch norm, that would go on changing in training without any gradient."""
        return [
            module
            for path, module in self._modules.items()
            if _is_under(path, names)
            and any(name in module.state_dict() for name, _ in module.named_buffers("", False))
        ]

    def check(self, names: Sequence[str], findings: Findings) -> None:
        """Report the `names` that freeze nothing, or everything. The findings point into that list."""
        known = dict.fromkeys(prefix for path in chain(self._modules, self._parameters) for prefix in _prefixes(path))
        for index, name in enumerate(names):
            if name not in known:
                message = f"the network has no part {quoted(name)}"
                findings.add("error", Code.INVALID_VALUE, message, (index,), _advice(name, list(known)))
            elif not self.parameters([name]):
                findings.add("note", Code.NO_EFFECT, f"`{name}` has no weights to freeze", (index,), "remove it")
        frozen = self.parameters(names)
        if names and all(each in frozen or not each.requires_grad for each in self._parameters.values()):
            message = "every weight is frozen, so nothing can be learnt"
            findings.add("error", Code.INVALID_VALUE, message, (), "leave some layer out, such as `output`")


def _is_under(path: str, names: Sequence[str]) -> bool:
    return any(f"{path}.".startswith(f"{name}.") for name in names)


def _prefixes(path: str) -> list[str]:
    parts = path.split(".")
    return [".".join(parts[: end + 1]) for end in range(len(parts))]


def _advice(name: str, known: Sequence[str]) -> str:
    """Follow `name` as far as it is right. From there, suggest the nearest next word, or list them all."""
    right = max((f"{prefix}." for prefix in _prefixes(name) if prefix in known), key=len, default="")
    words = [path.removeprefix(right) for path in known if path.startswith(right) and "." not in path[len(right) :]]
    wrong, dot, rest = name.removeprefix(right).partition(".")
    if near := nearest(wrong, words):
        return f"did you mean `{right}{near}{dot}{rest}`?"
    if not words:
        return f"did you mean `{right[:-1]}`? It has no parts"
    return f"the parts there are {listed(right + word for word in words)}"
