"""Write the reference pages of the manual from the source. `make docs` runs this."""

import inspect
import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from cyclopts import Argument

from seqwright.cli import app
from seqwright.config.json_schema import json_schema, json_schema_text
from seqwright.findings.catalog import Explanation, sections
from seqwright.findings.codes import OVERRULABLE_ERRORS
from seqwright.settings import Role

Schema = dict[str, Any]

_LAYER = "Layer"  # the definition that has a page of its own
_NOTICE = "<!-- Written by `make docs` from the docstrings of the settings. Edit those. -->"
_CONFIG = """\
# The config

This page lists every key of a config. You need few of them: `seqwright init` writes a first config from
[your data](data.md), and [the overview](../guides/overview.md) explains its parts. An unknown or repeated key is an
error, and paths are relative to the file that names them.

```yaml
data: {train: train.csv, group_by: id}
inputs:
  frames: {type: series}
output: {type: classes, column: label}
```

A section with a `type` may be written as that name alone, as in `optimizer: sgd`. Where the table gives no default, the
key is unset, and its meaning says what happens then. Its [role](#roles) says what a change of it does to a run.

For completion in an editor, run `seqwright schema > seqwright.schema.json` and begin the config with
`# yaml-language-server: $schema=seqwright.schema.json`. The same schema is [here](config.schema.json)."""
_LAYERS = """\
# Layers

`layers` is a list. A bare name takes the defaults, and `NAME: VALUE` sets the first key. Input widths are inferred.
[Networks](networks.md) explains padding, recurrent layers, bands and skips, and lists the default layers.

```yaml
layers:
  - conv: {channels: 64, kernel: 5, stride: 2}
  - batch_norm
  - relu
  - residual:
      - conv: 64
      - dropout: 0.2
  - lstm: {size: 128, bidirectional: true}
```"""
_FINDINGS = """\
<!-- Written by `make docs` from src/seqwright/findings/catalog. Edit the files there. -->

# Findings

An **error** means that the run would fail or learn nothing useful. A **warning** means that it will very likely
disappoint. A **note** is a guess or a fact worth knowing. A fault on many lines is one finding, with a count.

`--allow CODE`, or `allow: [CODE]` in the config, lowers a finding to a note, which `--fix` then leaves alone. It works
on every warning, and on the errors marked \\*; past any other error there is nothing to run. Codes never change.

`seqwright explain CODE` prints an entry of this page."""
_COMMANDS = """\
<!-- Written by `make docs` from the docstrings in src/seqwright/cli.py. Edit those. -->

# Commands

This is what `seqwright COMMAND --help` says. [What the commands print](results.md) describes their results. The last
three commands take the flags of [wav2letter](../migrating/wav2letter.md#commands) and
[OpenNMT-tf](../migrating/opennmt.md#commands)."""


class SettingsPages:
    """`SettingsPages` draws `config.md` and `layers.md` from the JSON Schema."""

    def __init__(self) -> None:
        self._schema = json_schema()
        self._definitions: dict[str, Schema] = self._schema["$defs"]
        self._links = {_LAYER: "layers.md"}  # for each definition, to where it is described
        self._pending: list[tuple[str, Schema]] = []  # linked to, but not yet written

    def config(self) -> str:
        roles = _table(["Role", "Its keys decide"], [[role.name.lower(), role.value] for role in Role])
        return _joined(_CONFIG, *self._keys(self._schema, "config"), *self._linked(level=2), "## Roles", roles)

    def layers(self) -> str:
        members = {each["title"]: each["properties"][each["title"]] for each in self._definitions[_LAYER]["anyOf"][1:]}
        sections = {kind: member | member["anyOf"][0] for kind, member in members.items()}
        plain = [[f"`{kind}`", each["description"]] for kind, each in sections.items() if not each["properties"]]
        blocks = [_table(["Layer without keys", "Meaning"], plain)]
        for kind, section in sections.items():
            if section["properties"]:
                blocks += [f"## `{kind}`", section["description"], *self._keys(section, kind), *self._linked(level=3)]
        return _joined(_LAYERS, *blocks)

    def _linked(self, level: int) -> Iterator[str]:
        pending, self._pending = self._pending, []
        for title, definition in pending:
            yield f"{'#' * level} {title}"
            if "anyOf" in definition:
                yield from self._members(definition["anyOf"][1:])
            else:
                yield from (definition["description"], *self._keys(definition, title.strip("`")))
            yield from self._linked(level=3)

    def _members(self, members: list[Schema]) -> Iterator[str]:
        shown: list[tuple[str, Schema]] = []
        for member in members:
            name = f"type: {member['title']}"
            if "type" not in member["properties"]:  # written `NAME: {key: value}`
                nested = member["properties"][member["title"]]
                name, member = member["title"], member | nested | nested["anyOf"][0]
            keys = {key: value for key, value in member["properties"].items() if key != "type"}
            same = [key for key, value in keys.items() if (key, value) in shown]
            as_above = f" As above: {', '.join(f'`{key}`' for key in same)}." if same else ""
            yield f"**`{name}`**. {member['description']}{as_above}"
            own = {key: value for key, value in keys.items() if key not in same}
            yield from self._keys(member | {"properties": own}, member["title"])
            shown = [*(each for each in shown if each[0] not in own), *own.items()]

    def _keys(self, section: Schema, owner: str) -> Iterator[str]:
        rows = []
        for key, value in section["properties"].items():
            links = [self._link(name, key, owner) for name in _references(value) if self._is_section(name)]
            default = "required" if key in section.get("required", ()) else _shown(value.get("default"))
            label = f"[`{key}`]({links[0]})" if links else f"`{key}`"
            rows.append([label, default, value["x-role"], value["description"] + _choices(value)])
        if rows:
            yield _table(["Key", "Default", "Role", "Meaning"], rows)

    def _link(self, name: str, key: str, owner: str) -> str:
        if name not in self._links:
            title = f"`{key}` of `{owner}`" if f"#{key}" in self._links.values() else f"`{key}`"
            self._links[name] = "#" + title.replace("`", "").replace(" ", "-")
            self._pending.append((title, self._definitions[name]))
        return self._links[name]

    def _is_section(self, name: str) -> bool:
        """Return whether this is neither a plain value nor a record that we fill in, whose keys are undescribed."""
        definition = self._definitions[name]
        return "anyOf" in definition or any(key["description"] for key in definition.get("properties", {}).values())


def _references(value: Any) -> list[str]:
    return list(dict.fromkeys(re.findall(r'"#/\$defs/(\w+)"', json.dumps(value))))


def _choices(value: Schema) -> str:
    """List the names that a key takes, unless its description has them all."""
    forms = [*value.get("anyOf", [value])]
    names = [f"`{name}`" for form in forms for name in form.get("items", form).get("enum", ())]
    return "" if all(name in value["description"] for name in names) else f" Choices: {', '.join(names)}."


def _shown(default: Any) -> str:
    if default is None or default in ([], {}):
        return ""
    text = f"{default:g}" if isinstance(default, float) else json.dumps(default, ensure_ascii=False).replace('"', "")
    return f"`{text}`"


def _table(header: list[str], rows: list[list[str]]) -> str:
    lines = (" | ".join(cell.replace("|", "\\|") for cell in row) for row in [header, ["---"] * len(header), *rows])
    return "\n".join(f"| {line} |" for line in lines)


def _joined(*blocks: str) -> str:
    return "\n\n".join([_NOTICE, *blocks]) + "\n"


def findings_page() -> str:
    """Return `findings.md`: a table of all codes, and then the catalog's entry for each."""
    rows = (_finding_row(entry) for entries in sections().values() for entry in entries)
    blocks = [_FINDINGS, "\n".join(["| Code | Severity | Meaning |", "|---|---|---|", *rows])]
    for title, entries in sections().items():
        blocks.append(f"## {title}")
        for entry in entries:
            blocks += [f"### `{entry.code}`", f"{entry.meaning}.", *entry.paragraphs]
    return "\n\n".join(blocks) + "\n"


def _finding_row(entry: Explanation) -> str:
    severities = ", ".join(entry.severities)
    if entry.code in OVERRULABLE_ERRORS:
        severities = severities.replace("error", "error\\*")
    return f"| [`{entry.code}`](#{entry.code}) | {severities} | {entry.meaning} |"


def commands_page() -> str:
    """Return `commands.md`: each command's usage, and a table of its arguments."""
    blocks = [_COMMANDS]
    for name in (name for name in app if not name.startswith("-")):
        arguments = app[name].assemble_argument_collection(parse_docstring=True)
        usage = [_usage(each) for each in arguments if each.required or each.is_positional_only()]
        summary = inspect.cleandoc(app[name].help).partition("\n\nArgs:")[0]
        blocks += [f"## `{name}`", f"```text\n{' '.join(['seqwright', name, *usage])}\n```", summary]
        if rows := [_argument_row(each) for each in arguments if each.parameter.help]:
            blocks.append(_table(["Argument", "Default", "Meaning"], rows))
    return "\n\n".join(blocks) + "\n"


def _usage(argument: Argument) -> str:
    if not argument.is_positional_only():
        return f"{argument.name} {argument.name.lstrip('-').upper()}"
    shown = argument.name + "..." * argument.is_var_positional()
    return shown if argument.required else f"[{shown}]"


def _argument_row(argument: Argument) -> list[str]:
    default, choices = argument.field_info.default, argument.get_choices() or ()
    shown = f"`{default}`" if default and default is not inspect.Parameter.empty else ""
    listed = f" Choices: {', '.join(f'`{each}`' for each in choices)}." if choices else ""
    return [f"`{argument.name}`", shown, " ".join(str(argument.parameter.help).split()) + listed]


def pages() -> dict[str, str]:
    """Return the text of each generated file by its name."""
    return {
        "commands.md": commands_page(),
        "config.md": SettingsPages().config(),
        "layers.md": SettingsPages().layers(),
        "findings.md": findings_page(),
        "config.schema.json": json_schema_text() + "\n",
    }


if __name__ == "__main__":
    for name, text in pages().items():
        (Path(__file__).with_name("reference") / name).write_bytes(text.encode())
