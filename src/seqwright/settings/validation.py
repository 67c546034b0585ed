"""Validation turns a document into typed settings, and each fault into a located finding."""

import json
import re
from typing import TypeVar

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from seqwright.findings import Code, Edit, Finding, Key, RefusedError, SetKey, certain_match, dotted, quoted, suggestion
from seqwright.settings.base import Settings
from seqwright.settings.document import Document, Origins

S = TypeVar("S", bound=Settings)

_CODES = {code.value for code in Code}
_EXPECTED = {
    "model_type": "a section of `key: value` pairs",
    "dict_type": "a section of `key: value` pairs",
    "list_type": "a list",
    "tuple_type": "a list",
    "too_short": "a longer list",
    "too_long": "a shorter list",
    "string_type": "a name",
    "int_type": "a whole number",
    "int_parsing": "a whole number",
    "int_from_float": "a whole number",
    "float_type": "a number",
    "float_parsing": "a number",
    "bool_type": "`true` or `false`",
    "bool_parsing": "`true` or `false`",
}


def validate(schema: type[S], document: Document, check_paths: bool = True) -> S:
    """Return the settings in `document`, or refuse them with all their faults in the order of their lines."""
    try:
        return schema.model_validate(document.values, context={"check_paths": check_paths})
    except ValidationError as error:
        origins = document.origins
        findings = [origins.locate(_finding(fault, origins)) for fault in error.errors()]
        raise RefusedError(sorted(findings, key=lambda finding: finding.line or 0)) from None


def _finding(fault: ErrorDetails, origins: Origins) -> Finding:
    context = fault.get("ctx", {})
    key: Key = fault["loc"] + context.get("key", ())
    name = next((f"`{part}`" for part in reversed(key) if isinstance(part, str)), "the config")
    given = fault["input"]

    if fault["type"] in _CODES:
        fix: Edit | SetKey | None = None
        if context.get("new_name"):
            fix = origins.find(key)[0].rename(context["new_name"])
        elif context.get("new_value"):
            fix = SetKey(key, context["new_value"])
        return Finding("error", Code(fault["type"]), fault["msg"], key, context["help"], fix)

    if fault["type"] == "missing":
        section = f"`{dotted(key[:-1])}`" if key[:-1] else "the config"
        return Finding("error", Code.MISSING_KEY, f"{name} is missing", key, f"add {name} to {section}")

    shown = "empty" if given is None else quoted(given if isinstance(given, str) else json.dumps(given, default=str))
    message = f"{name} cannot be {shown}"
    if fault["type"] in ("literal_error", "enum"):
        choices = re.findall(r"'([^']*)'", context["expected"]) or re.findall(r"\d+", context["expected"])
        match = certain_match(str(given), choices)
        help = suggestion(str(given), choices, "choices")
        return Finding("error", Code.INVALID_VALUE, message, key, help, SetKey(key, match) if match else None)

    expected = _EXPECTED.get(fault["type"]) or fault["msg"].removeprefix("Input should be ")
    if fault["type"].endswith("_parsing") and re.fullmatch(r"-?\d+(,\d+)+", str(given)):
        expected += ", with a decimal point and no mark for thousands"
    return Finding("error", Code.INVALID_VALUE, message, key, f"it must be {expected}")
