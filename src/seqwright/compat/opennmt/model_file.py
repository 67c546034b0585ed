"""This module reads a `--model` file as a syntax tree. Nothing in it is imported or run."""

import ast
import operator
import re
import warnings
from collections import ChainMap
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from seqwright.compat.opennmt.catalog import BASE_CLASSES, MODEL_CLASSES, from_catalog, model_call
from seqwright.compat.opennmt.located_values import Node
from seqwright.compat.opennmt.model_classes import ClassCall, Symbol, bound
from seqwright.files import LARGEST_SETTINGS, read_text
from seqwright.findings import Code, Location, RefusedError, listed, quoted, refusal, suggestion
from seqwright.settings.document import Origin

Scope = ChainMap[str, Node]

_MOST_STEPS = 50_000
_DEEPEST = 32
_NOT_TEXT = re.compile(r"[\x00\ud800-\udfff]")

_ARITHMETIC: dict[type[ast.operator], Callable[[Any, Any], Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.FloorDiv: operator.floordiv,
    ast.Mod: operator.mod,
    ast.Pow: lambda base, power: base**power if abs(power) <= 64 else float(base) ** power,
}
_LIBRARIES = ("opennmt", "tensorflow", "tensorflow_addons", "keras")
_BUILTINS = ("dict", "int", "print")
_HELP = "a model file is read and never run: keep to imports, constants, arithmetic and OpenNMT-tf's classes"


@dataclass(frozen=True)
class Function:
    """A `Function` is one that the file defines, with the scope around it."""

    node: ast.FunctionDef | ast.Lambda
    scope: Scope

    def __repr__(self) -> str:
        return getattr(self.node, "name", "lambda")


@dataclass(frozen=True)
class Class:
    """A `Class` is one that the file derives from another."""

    name: str
    base: Node
    methods: Mapping[str, Function]

    def __repr__(self) -> str:
        return self.name


@dataclass(frozen=True)
class Partial:
    """A `Partial` is what `functools.partial` would give."""

    function: Node
    positional: Sequence[Node]
    keywords: Mapping[str, Node]

    def __repr__(self) -> str:
        return f"partial({self.function.plain})"


@dataclass
class Instance:
    """An `Instance` stands for `self`, which `super().__init__` turns into a call of the base class."""

    base: Node
    built: ClassCall | None = None

    def __repr__(self) -> str:
        return "self"


class Budget:
    """A `Budget` stops functions that call each other without end, and values that double or contain themselves."""

    def __init__(self, file: str) -> None:
        self._file, self._left = file, _MOST_STEPS

    def read(self, code: ast.AST) -> None:
        """Take a step for each part of `code`."""
        line = 1
        for node in ast.walk(code):
            self._spend(1, line := getattr(node, "lineno", line))
            if isinstance(node, ast.Constant) and not _can_be_shown(node.value):
                message = "this constant is no UTF-8 text, or no number of 64 bits"
                raise refusal(Code.INVALID_VALUE, message, Location(self._file, line), "correct it")

    def weigh(self, given: Node, line: int | None, depth: int = 0) -> Node:
        """Take a step for each value in `given`, as often as it occurs there."""
        if depth > _DEEPEST:
            raise self._exceeded(line)
        value = given.value
        self._spend(1 + len(value.dotted) // 100 if isinstance(value, Symbol) else 1, line)
        for part in _parts(value):
            self.weigh(part, line, depth + 1)
        return given

    def _spend(self, steps: int, line: int | None) -> None:
        self._left -= steps
        if self._left < 0:
            raise self._exceeded(line)

    def _exceeded(self, line: int | None) -> RefusedError:
        message = f"this file takes over {_MOST_STEPS:,} steps to read, or nests values deeper than {_DEEPEST} levels"
        help = "look for a function that calls itself, or a value that contains itself"
        return refusal(Code.NOT_SUPPORTED, message, Location(self._file, line or 1), help)


def _can_be_shown(value: object) -> bool:
    if isinstance(value, str):
        return not _NOT_TEXT.search(value)
    return not isinstance(value, int) or value < 2**64


def _parts(value: Any) -> Iterable[Node]:
    match value:
        case list():
            return value
        case dict():
            return value.values()
        case ClassCall():
            return filter(None, [value.arguments, value.auto_config])
        case Partial():
            return [value.function, *value.positional, *value.keywords.values()]
    return ()


def read_model(path: Path) -> ClassCall:
    """Return the model that a file's `model` gives."""
    text, reader = read_text(path, LARGEST_SETTINGS), _Reader(Location.of(path).file)
    try:
        with warnings.catch_warnings(action="ignore"):
            return reader.model(ast.parse(text))
    except SyntaxError as error:
        at = Location.of(path, error.lineno or 1)
        raise refusal(Code.MALFORMED_LINE, f"this is not Python: {error.msg}", at, "correct this line") from None
    except (RecursionError, MemoryError):  # the second is how Python's parser says it
        raise refusal(Code.NOT_SUPPORTED, "this file nests too deeply", Location.of(path, 1), _HELP) from None


class _Reader:
    def __init__(self, file: str) -> None:
        self.file, self.budget = file, Budget(file)
        self.imports_all: list[str] = []  # the modules of `from ... import *`

    def model(self, module: ast.Module) -> ClassCall:
        scope: Scope = ChainMap()
        self.budget.read(module)
        self._run(module.body, scope)
        if "model" not in scope:
            help = "add `def model():`, which returns the model, or `model = MyModel`"
            raise refusal(Code.MISSING_KEY, "this file defines no `model`", Location(self.file, 1), help)
        entry = scope["model"]
        model = entry if isinstance(entry.value, ClassCall) else self._apply(entry, [], {}, entry.origin)
        self.budget.weigh(model, model.at.line)
        if not isinstance(model.value, ClassCall) or model.value.auto_config is None:
            help = f"let `model` return one of {listed(BASE_CLASSES)}, or a model of the catalog"
            raise refusal(Code.NOT_SUPPORTED, f"{quoted(model.plain)} is not supported as a model", model.at, help)
        return model.value

    def _origin(self, node: ast.stmt | ast.expr | ast.keyword) -> Origin:
        span = (node.col_offset, node.end_col_offset or 0) if node.lineno == node.end_lineno else None
        return Origin(Location(self.file, node.lineno, span))

    def _unreadable(self, node: ast.stmt | ast.expr) -> RefusedError:
        shown = quoted(ast.unparse(node).partition("\n")[0])
        return refusal(Code.NOT_SUPPORTED, f"{shown} cannot be read", self._origin(node).location, _HELP)

    def _run(self, body: Sequence[ast.stmt], scope: Scope) -> Node | None:
        for statement in body:
            if isinstance(statement, ast.Return):
                return self._value(statement.value, scope) if statement.value else None
            self._statement(statement, scope)
        return None

    def _statement(self, node: ast.stmt, scope: Scope) -> None:
        origin = self._origin(node)
        match node:
            case ast.Import(names):
                for alias in names:
                    module = alias.name if alias.asname else alias.name.partition(".")[0]
                    scope[alias.asname or module] = Node(Symbol(module), origin)
            case ast.ImportFrom(str(module), [ast.alias("*")], 0):
                self.imports_all.append(module)
            case ast.ImportFrom(module, names):
                for alias in names:
                    scope[alias.asname or alias.name] = Node(Symbol(f"{module}.{alias.name}"), origin)
            case ast.Assign(targets, value):
                given = self._value(value, scope)
                for target in targets:
                    self._assign(target, given, scope)
            case ast.AnnAssign(target, _, ast.expr() as value):
                self._assign(target, self._value(value, scope), scope)
            case ast.FunctionDef(decorator_list=[]):
                scope[node.name] = Node(Function(node, scope), origin)
            case ast.ClassDef(bases=[base], decorator_list=[]):
                own = Class(node.name, self._value(base, scope), self._methods(node, scope))
                scope[node.name] = Node(own, origin)
            case ast.Expr(value):
                self._value(value, scope)
            case ast.Pass() | ast.If(ast.Compare(ast.Name("__name__"), [ast.Eq()], [ast.Constant("__main__")]), _, []):
                pass
            case _:
                raise self._unreadable(node)

    def _assign(self, target: ast.expr, given: Node, scope: Scope) -> None:
        match target:
            case ast.Name(name):
                scope[name] = given
            case ast.Tuple(targets) if isinstance(given.value, list) and len(given.value) == len(targets):
                for each, item in zip(targets, given.value, strict=True):
                    self._assign(each, item, scope)
            case ast.Subscript(owner, ast.Constant(str(key))) if isinstance(
                section := self._value(owner, scope).value, dict
            ):
                section[key] = given
            case _:
                raise self._unreadable(target)

    def _methods(self, node: ast.ClassDef, scope: Scope) -> dict[str, Function]:
        methods = {}
        for member in node.body:
            match member:
                case ast.FunctionDef(name="__init__" | "auto_config", decorator_list=[]):
                    methods[member.name] = Function(member, scope)
                case ast.Pass() | ast.Expr(ast.Constant()):
                    pass
                case _:
                    raise self._unreadable(member)
        return methods

    def _value(self, node: ast.expr, scope: Scope) -> Node:
        return self.budget.weigh(self._evaluated(node, scope), node.lineno)

    def _evaluated(self, node: ast.expr, scope: Scope) -> Node:
        """Evaluate an expression. A named constant keeps the place of its definition, where it can be changed."""
        origin = self._origin(node)
        match node:
            case ast.Constant(value):
                return Node(value, origin)
            case ast.Name(name):
                return scope[name] if name in scope else self._undefined(name, scope, origin)
            case ast.List(items) | ast.Tuple(items):
                return Node([self._value(item, scope) for item in items], origin)
            case ast.Dict(keys, items) if all(keys):
                names = [str(self._value(key, scope).value) for key in keys if key]
                return Node({name: self._value(item, scope) for name, item in zip(names, items, strict=True)}, origin)
            case ast.Attribute(owner, name) if isinstance(symbol := self._value(owner, scope).value, Symbol):
                return Node(Symbol(f"{symbol.dotted}.{name}"), origin)
            case ast.Lambda():
                return Node(Function(node, scope), origin)
            case ast.Call():
                return self._call(node, scope)
            case ast.Subscript() | ast.BinOp() | ast.UnaryOp():
                try:
                    return self._computed(node, scope)
                except (ArithmeticError, LookupError, TypeError):
                    raise self._unreadable(node) from None
        raise self._unreadable(node)

    def _undefined(self, name: str, scope: Scope, origin: Origin) -> Node:
        if name in _BUILTINS:
            return Node(Symbol(f"builtins.{name}"), origin)
        if self.imports_all and name[0].isupper():
            return Node(Symbol(f"{self.imports_all[-1]}.{name}"), origin)
        help = f"{suggestion(name, list(scope), 'names here')}; {_HELP}"
        raise refusal(Code.NOT_SUPPORTED, f"{quoted(name)} is not defined in this file", origin.location, help)

    def _computed(self, node: ast.expr, scope: Scope) -> Node:
        match node:
            case ast.Subscript(owner, index):
                if isinstance(items := self._value(owner, scope).value, list | dict):
                    item: Node = items[self._value(index, scope).value]
                    return item
            case ast.UnaryOp(ast.USub(), operand):
                return Node(-self._value(operand, scope).value, self._origin(node))
            case ast.BinOp(left, operation, right):
                numbers = self._value(left, scope).value, self._value(right, scope).value
                if all(isinstance(number, int | float) and abs(number) < 2**63 for number in numbers):
                    return Node(_ARITHMETIC[type(operation)](*numbers), self._origin(node))
        raise self._unreadable(node)

    def _call(self, node: ast.Call, scope: Scope) -> Node:
        origin, positional = self._origin(node), []
        for argument in node.args:
            is_spread = isinstance(argument, ast.Starred)
            given = self._value(argument.value if isinstance(argument, ast.Starred) else argument, scope)
            positional += given.items if is_spread else [given]
        keywords: dict[str, Node] = {}
        for keyword in node.keywords:
            given = self._value(keyword.value, scope)
            if not keyword.arg and not isinstance(given.value, dict):
                raise self._unreadable(keyword.value)
            keywords |= {keyword.arg: given} if keyword.arg else given.value
        # Again, as a later argument may have added to a dict in an earlier one.
        self.budget.weigh(Node([*positional, *keywords.values()], origin), node.lineno)
        match node.func, scope.get("super"):
            case ast.Attribute(ast.Call(ast.Name("super")), "__init__"), Node(Instance() as own):
                own.built = self._apply(own.base, positional, keywords, origin).value
                return Node(None, origin)
            case ast.Attribute(ast.Call(ast.Name("super")), "auto_config"), Node(Instance(built=ClassCall() as built)):
                return built.auto_config or Node({}, origin)
        return self._apply(replace(self._value(node.func, scope), origin=origin), positional, keywords, origin)

    def _apply(self, function: Node, positional: list[Node], keywords: dict[str, Node], origin: Origin) -> Node:
        match function.value:
            case Function() as own:
                return self._enter(own, positional, keywords, origin, {})
            case Class() as own:
                return Node(self._instantiate(own, positional, keywords, origin), origin)
            case Partial(inner, first, named):
                return self._apply(inner, [*first, *positional], {**named, **keywords}, origin)
            case Symbol() as symbol:
                # Upstream calls these with no arguments, so that a function can give the class its own.
                for key in keywords.keys() & {"position_encoder_class", "bridge_class"}:
                    if isinstance((maker := keywords[key]).value, Function | Partial):
                        keywords = keywords | {key: self._apply(maker, [], {}, maker.origin)}
                return _imported(symbol, positional, keywords, origin)
        raise refusal(Code.NOT_SUPPORTED, f"{quoted(function.plain)} cannot be called", origin.location, _HELP)

    def _instantiate(self, own: Class, positional: list[Node], keywords: dict[str, Node], origin: Origin) -> ClassCall:
        instance = Node(Instance(own.base), origin)
        if "__init__" in own.methods:
            self._enter(own.methods["__init__"], [instance, *positional], keywords, origin, {"super": instance})
        else:
            instance.value.built = self._apply(own.base, positional, keywords, origin).value
        if not isinstance(built := instance.value.built, ClassCall):
            message, help = "this class does not set up its base class", "call `super().__init__(...)` in `__init__`"
            raise refusal(Code.NOT_SUPPORTED, message, own.base.at, help)
        if "auto_config" not in own.methods:
            return built
        config = self._enter(own.methods["auto_config"], [instance], {}, origin, {"super": instance})
        if not isinstance(config.value, dict):
            raise refusal(Code.INVALID_VALUE, "`auto_config` returns no dict", config.at, "return the settings")
        return replace(built, auto_config=config)

    def _enter(
        self,
        function: Function,
        positional: list[Node],
        keywords: dict[str, Node],
        origin: Origin,
        more: dict[str, Node],
    ) -> Node:
        node, signature = function.node, function.node.args
        self.budget.read(node)
        ordered = [each.arg for each in (*signature.posonlyargs, *signature.args)]
        names = ordered + [each.arg for each in signature.kwonlyargs]
        defaults = zip(names[::-1], [*signature.defaults, *signature.kw_defaults][::-1], strict=False)
        local = {name: self._value(default, function.scope) for name, default in defaults if default}
        local |= dict(zip(ordered, positional, strict=False)) | {k: v for k, v in keywords.items() if k in names}
        surplus, unknown = positional[len(ordered) :], {k: v for k, v in keywords.items() if k not in names}
        if local.keys() != set(names) or (surplus and not signature.vararg) or (unknown and not signature.kwarg):
            message = f"these arguments do not fit the function on line {node.lineno}"
            raise refusal(Code.INVALID_VALUE, message, origin.location, f"it takes `({ast.unparse(signature)})`")
        for rest, values in ((signature.vararg, surplus), (signature.kwarg, unknown)):
            local |= {rest.arg: Node(values, origin)} if rest else {}
        scope = function.scope.new_child(local | more)
        result = self._value(node.body, scope) if isinstance(node, ast.Lambda) else self._run(node.body, scope)
        return result or Node(None, self._origin(node))


def _imported(symbol: Symbol, positional: list[Node], keywords: dict[str, Node], origin: Origin) -> Node:
    """Return what a call of something imported gives."""
    name, is_upstream = str(symbol), symbol.dotted.partition(".")[0] in _LIBRARIES
    match symbol.dotted, positional:
        case "functools.partial", [function, *first]:
            return Node(Partial(function, first, keywords), origin)
        case "builtins.dict", []:
            return Node(keywords, origin)
        case "builtins.int", [Node(int(number) | float(number))] if abs(number) < 2**63:
            return Node(int(number), origin)
        case "builtins.print", _:
            return Node(None, origin)
        case _, [Node(dict() as own) as earlier, later] if is_upstream and name in ("merge_config", "merge_dict"):
            own.update(earlier.merged(later).value if isinstance(later.value, dict) else {})  # in place, as upstream
            return earlier
        case _, [Node(str(model))] if is_upstream and name in ("get_model_from_catalog", "load_model_from_catalog"):
            return Node(from_catalog(model, origin), origin)
    if is_upstream and name[0].isupper():
        return Node((model_call if name in MODEL_CLASSES else bound)(name, positional, keywords, origin), origin)
    message = f"the call of {quoted(symbol.dotted)} cannot be read"
    raise refusal(Code.NOT_SUPPORTED, message, origin.location, _HELP)
