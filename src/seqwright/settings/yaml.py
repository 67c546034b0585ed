"""YAML is read strictly, with the position of every key, and written as a person would write it."""

import io
import json
import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.comments import CommentedMap, CommentedSeq
from ruamel.yaml.composer import Composer
from ruamel.yaml.error import MarkedYAMLError, YAMLError
from ruamel.yaml.nodes import MappingNode, Node, ScalarNode, SequenceNode

from seqwright.files import LARGEST_SETTINGS, read_text
from seqwright.findings import Code, Edit, Findings, Key, Location, Severity, quoted, refusal
from seqwright.settings.document import Document, Origin, Origins
from seqwright.settings.types import FileText

# Far above any real config; they stop aliases that refer to themselves or multiply.
_MOST_VALUES = 20_000
_DEEPEST = 64
_TYPED_SCALARS = {f"tag:yaml.org,2002:{name}" for name in ("null", "bool", "int", "float")}
_OLD_BOOLEANS = {"yes": True, "on": True, "no": False, "off": False}
_MERGE = "tag:yaml.org,2002:merge"
_LONGEST_NUMBER = 100  # characters
_QUOTED_OR_NO_BREAK = re.compile(r"""("[^"\n]*"|'[^'\n]*')|\xa0""")


def read_yaml(path: Path, findings: Findings, as_pyyaml: bool = False) -> Document:
    """Read a file. In other tools' PyYAML, a repeated key replaces the first, and `yes` and `no` are booleans."""
    # Text copied from a web page has no-break spaces, which YAML would take for parts of names.
    text = _QUOTED_OR_NO_BREAK.sub(lambda match: match[1] or " ", read_text(path, LARGEST_SETTINGS))
    return _Reader(str(Location.of(path)), path.parent.resolve(), findings, as_pyyaml=as_pyyaml).read(text)


def read_assignment(assignment: str, findings: Findings) -> tuple[Key, Document]:
    """Split `--set KEY=VALUE`. The value is YAML, and its paths are relative to the working directory."""
    name, equals, text = assignment.partition("=")
    source = f"--set {assignment}"
    if not equals or not name.strip():
        raise refusal(Code.INVALID_VALUE, "`--set` takes KEY=VALUE", Location(source), "as in `--set train.epochs=5`")
    key = tuple(int(part) if part.isdecimal() else part for part in name.strip().split("."))
    return key, _Reader(source, Path.cwd(), findings, has_lines=False).read(text)


@dataclass(frozen=True)
class _YamlOrigin(Origin):
    name: Node | None  # an item of a list has none
    value: Node
    in_braces: bool

    def rename(self, name: str) -> Edit | None:
        return self._replace(self.name, name)

    def assign(self, below: Key, value: str | float | bool) -> Edit | None:
        text = _one_line(value)
        if not below:
            return self._replace(self.value, text)
        if (
            not isinstance(self.value, MappingNode)
            or not self.value.value
            or not all(isinstance(p, str) for p in below)
        ):
            return None
        for part in reversed(below[1:]):
            text = f"{{{part}: {text}}}"
        first = self.value.value[0][0].start_mark
        separator = ", " if self.value.flow_style else "\n" + " " * first.column
        before_first_key = Location(self.location.file, first.line + 1, (first.column, first.column))
        return Edit(before_first_key, f"{below[0]}: {text}{separator}")

    def precede(self, settings: Mapping[str, Any]) -> Edit | None:
        if self.name is None:
            return None
        start = self.name.start_mark
        separator = ", " if self.in_braces else "\n" + " " * start.column
        lines = [_one_line(settings)[1:-1]] if self.in_braces else _block(settings)
        at = Location(self.location.file, start.line + 1, (start.column, start.column))
        return Edit(at, "".join(line + separator for line in lines))

    def _replace(self, node: Node | None, text: str) -> Edit | None:
        if not isinstance(node, ScalarNode) or node.anchor or not node.value:
            return None
        location = _locate(self.location.file, node)
        return Edit(location, text) if location.span else None


def _one_line(value: Any) -> str:
    if isinstance(value, Mapping):
        return "{" + ", ".join(f"{name}: {_one_line(item)}" for name, item in value.items()) + "}"
    is_plain = isinstance(value, str) and re.fullmatch(r"(?:[A-Za-z_/]|\.\.?/)[\w./-]*", value)
    return str(value) if is_plain else json.dumps(value, ensure_ascii=False)


def _block(settings: Mapping[str, Any]) -> list[str]:
    lines = []
    for name, value in settings.items():
        if isinstance(value, Mapping):
            lines += [f"{name}:", *(f"  {line}" for line in _block(value))]
        else:
            lines.append(f"{name}: {_one_line(value)}")
    return lines


def _locate(file: str, node: Node) -> Location:
    start, end = node.start_mark, node.end_mark
    return Location(file, start.line + 1, (start.column, end.column) if start.line == end.line else None)


class _BoundedComposer(Composer):
    """This composer refuses a file with far too many values on the way, as composing is slow."""

    nodes = 0

    def compose_node(self, parent: Any, index: Any) -> Any:
        self.nodes += 1
        if self.nodes > 2 * _MOST_VALUES:  # a key is a node too
            mark = self.parser.peek_event().start_mark
            raise MarkedYAMLError(problem=f"it holds over {_MOST_VALUES:,} values", problem_mark=mark)
        return super().compose_node(parent, index)


class _Reader:
    def __init__(
        self, source: str, folder: Path, findings: Findings, has_lines: bool = True, as_pyyaml: bool = False
    ) -> None:
        self.source, self.folder, self.findings = source, folder, findings
        self.has_lines, self.as_pyyaml = has_lines, as_pyyaml
        self.sections = 0
        self.yaml = YAML(typ="safe", pure=True)
        self.yaml.Composer = _BoundedComposer
        self.origins: dict[Key, Origin] = {(): Origin(self._at_line(1))}

    def read(self, text: str) -> Document:
        try:
            root = self.yaml.compose(text)
        except MarkedYAMLError as error:
            raise self._malformed(error, text) from None
        except (YAMLError, RecursionError) as error:
            at = self._at_line(text.count("\n", 0, getattr(error, "position", 0)) + 1)
            reason = getattr(error, "reason", "it is nested too deeply")
            raise refusal(Code.INVALID_YAML, f"this is not YAML: {reason}", at, "retype this line") from None
        return Document(None if root is None else self._value(root, (), None), Origins(self.origins))

    def _malformed(self, error: MarkedYAMLError, text: str) -> Exception:
        # An unclosed bracket or quote is noticed lines later; the cause lies where it opened.
        unclosed = re.search("flow (mapping|sequence)|quoted scalar|simple key", error.context or "")
        mark = error.context_mark if unclosed else error.problem_mark
        line = "".join(text.split("\n")[mark.line : mark.line + 1])
        if line.startswith("```"):
            help = "remove the fence that was copied with the settings"
        elif "\t" in line:
            help = "use spaces instead of tabs"
        elif "\\" in line:
            help = "write paths with `/`, or in single quotes"
        else:
            help = "check the indentation, the colons, and that brackets and quotes are closed"
        return refusal(Code.INVALID_YAML, f"this is not YAML: {error.problem}", self._at_line(mark.line + 1), help)

    def _too_large(self, node: Node) -> Exception:
        message = f"the settings nest deeper than {_DEEPEST} levels or expand to over {_MOST_VALUES:,} values"
        return refusal(Code.INVALID_YAML, message, self._at(node), "look for an alias that contains itself")

    def _at_line(self, line: int) -> Location:
        return Location(self.source, line if self.has_lines else None)

    def _at(self, node: Node) -> Location:
        return _locate(self.source, node) if self.has_lines else Location(self.source)

    def _value(self, node: Node, key: Key, name: Node | None, in_braces: bool = False) -> Any:
        at = self._at(name or node)
        if len(self.origins) > _MOST_VALUES or len(key) > _DEEPEST:
            raise self._too_large(name or node)
        self.origins[key] = _YamlOrigin(at, name, node, in_braces) if self.has_lines else Origin(at)
        if isinstance(node, SequenceNode):
            return [self._value(item, (*key, index), None) for index, item in enumerate(node.value)]
        if isinstance(node, MappingNode):
            pairs, braces = self._pairs(node, len(key)), bool(node.flow_style)
            return {text: self._value(value, (*key, text), name, braces) for text, (name, value) in pairs.items()}
        if self.as_pyyaml and isinstance(node, ScalarNode) and not node.style and node.value.lower() in _OLD_BOOLEANS:
            return _OLD_BOOLEANS[node.value.lower()]
        if node.tag not in _TYPED_SCALARS or len(node.value) > _LONGEST_NUMBER:
            return FileText.from_folder(node.value, self.folder)
        try:
            return self.yaml.constructor.construct_object(node)
        except (ValueError, KeyError, IndexError):
            raise refusal(Code.INVALID_YAML, f"{quoted(node.value)} cannot be read", at, "put it in quotes") from None

    def _pairs(self, node: MappingNode, depth: int) -> dict[str, tuple[Node, Node]]:
        """Return the nodes of each key and value, with those that `<<` merges in."""
        inherited: dict[str, tuple[Node, Node]] = {}
        own: dict[str, tuple[Node, Node]] = {}
        self.sections += 1
        if self.sections > _MOST_VALUES or depth > _DEEPEST:
            raise self._too_large(node)
        for name, value in node.value:
            if not isinstance(name, ScalarNode):
                raise refusal(Code.INVALID_YAML, "a key must be a name", self._at(name), "check the brackets here")
            if name.tag == _MERGE:
                for parent in value.value if isinstance(value, SequenceNode) else [value]:
                    if not isinstance(parent, MappingNode):
                        help = "give it the alias of another section"
                        raise refusal(Code.INVALID_YAML, "`<<` cannot merge this", self._at(name), help)
                    inherited = self._pairs(parent, depth + 1) | inherited
            elif name.value in own:
                message = f"{quoted(name.value)} is already set on line {own[name.value][0].start_mark.line + 1}"
                if self.as_pyyaml:
                    message += ", and this replaces it whole"
                    own[name.value] = (name, value)
                severity: Severity = "warning" if self.as_pyyaml else "error"
                self.findings.add(severity, Code.REPEATED_KEY, message, self._at(name), "keep one of the two")
            else:
                own[name.value] = (name, value)
        return inherited | own


_LONGEST_ONE_LINER = 80
_COMMENT_COLUMN = 34


@dataclass(frozen=True)
class Commented:
    """`Commented` holds a key's value with a comment for the end of its line."""

    value: Any
    comment: str


def as_yaml(values: Any) -> str:
    """Write `values` as YAML, with short inner sections on one line."""
    yaml, text = YAML(), io.StringIO()
    yaml.width = 2**20  # no path is folded
    yaml.indent(mapping=2, sequence=4, offset=2)
    yaml.representer.add_representer(type(None), lambda to, _: to.represent_scalar("tag:yaml.org,2002:null", "null"))
    yaml.dump(_styled(values, 0), text)
    return text.getvalue()


def _styled(value: Any, depth: int) -> Any:
    """Inner sections of plain values go on one line if they are short, and a lone `type` stands for its section."""
    if isinstance(value, Commented):
        return _styled(value.value, depth)
    if isinstance(value, FileText):
        # From `--set`, where a path is relative to the working directory.
        return str(value.folder / value) if "/" in value or (value and (value.folder / value).is_file()) else str(value)
    if not isinstance(value, dict | list):
        return value
    if isinstance(value, dict) and list(value) == ["type"] and isinstance(value["type"], str):
        return str(value["type"])
    styled: CommentedMap | CommentedSeq
    if isinstance(value, dict):
        styled = CommentedMap({str(name): _styled(item, depth + 1) for name, item in value.items()})
        for name, item in value.items():
            if isinstance(item, Commented):
                styled.yaml_add_eol_comment(" ".join(item.comment.split()), str(name), _COMMENT_COLUMN)
    else:
        styled = CommentedSeq(_styled(item, depth + 1) for item in value)
    is_short = len(str(value)) <= _LONGEST_ONE_LINER and "/" not in str(value)
    if depth > 1 and is_short and not styled.ca.items:
        styled.fa.set_flow_style()
    return styled


def uncommented(value: Any) -> Any:
    """Return a value without the comment that it may have."""
    return value.value if isinstance(value, Commented) else value
