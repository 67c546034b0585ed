"""The config's JSON Schema knows keys and types. What spans keys, or needs files, is left to `check`."""

import ast
import inspect
import json
import sys
from functools import cache
from itertools import pairwise
from typing import Any

from pydantic import TypeAdapter
from pydantic.json_schema import CoreRef, GenerateJsonSchema, JsonSchemaValue, NoDefault
from pydantic_core import core_schema

from seqwright.config.schema import Config
from seqwright.settings import Choice, OneOf, Settings


def json_schema() -> JsonSchemaValue:
    """Return the schema, with each key's docstring as its description."""
    schema = Config.model_json_schema(schema_generator=_Generator)
    return {"$schema": _Generator.schema_dialect, "title": "seqwright config", **schema}


def json_schema_text() -> str:
    """Return the schema as `seqwright schema` prints it."""
    return json.dumps(json_schema(), ensure_ascii=False, indent="\t")


class _Generator(GenerateJsonSchema):
    """Each family of settings is one definition: its bare names, and then a section for each member."""

    def function_plain_schema(self, schema: core_schema.PlainValidatorFunctionSchema) -> JsonSchemaValue:
        if not (family := schema.get("metadata", {}).get("family")):
            return super().function_plain_schema(schema)
        name, reference = self.get_cache_defs_ref_schema(CoreRef(family.noun.title().replace(" ", "")))
        if name not in self.definitions:
            self.definitions[name] = {}  # layers hold layers
            self.definitions[name] = self._family(family)
        return reference

    def _family(self, family: OneOf) -> JsonSchemaValue:
        sections = [(each.kind, self._section(each)) for member in family.members for each in member.variants()]
        bare = {kind: None for kind, section in sections if not section.get("required")}
        written = _nested if family.nested else _typed
        members = [written(kind, section, family) | {"title": kind} for kind, section in sections]
        return {"title": family.noun, "anyOf": [{"enum": list(bare)}, *members]}

    def _section(self, member: type[Choice]) -> JsonSchemaValue:
        return self.resolve_ref_schema(self.generate_inner(TypeAdapter(member).core_schema))

    def model_schema(self, schema: core_schema.ModelSchema) -> JsonSchemaValue:
        section = super().model_schema(schema)
        # Later paragraphs of a class's docstring are for developers.
        section["description"] = section.get("description", "").partition("\n\n")[0]
        for owner in (each for each in schema["cls"].__mro__ if issubclass(each, Settings)):
            for key, docstring in _docstrings(owner).items():
                section["properties"].get(key, {}).setdefault("description", docstring)
        if issubclass(schema["cls"], Settings):
            for key, described in section["properties"].items():
                described["x-role"] = schema["cls"].role_of(key).name.lower()
        for each in (section, *section["properties"].values()):
            each["description"] = " ".join(each.get("description", "").split())
        return {key: value for key, value in section.items() if key != "title"}

    def default_schema(self, schema: core_schema.WithDefaultSchema) -> JsonSchemaValue:
        own = super().default_schema(schema)
        # A section whose keys are all commented out reads as null.
        is_section = isinstance(schema.get("default"), Settings | list)
        stated = {"default": own.pop("default")} if "default" in own else {}
        return stated | (self.get_union_of_schemas([own, {"type": "null"}]) if is_section else own)

    def get_default_value(self, schema: core_schema.WithDefaultSchema) -> Any:
        default = super().get_default_value(schema)
        return default.kind if isinstance(default, Choice) else NoDefault if isinstance(default, Settings) else default

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False

    def sort(self, value: JsonSchemaValue, parent_key: str | None = None) -> JsonSchemaValue:
        return value


@cache
def _docstrings(settings: type) -> dict[str, str]:
    """Return the docstring below each key. pydantic's `use_attribute_docstrings` would add seconds to each start."""
    for node in _definitions(settings.__module__):
        if isinstance(node, ast.ClassDef) and node.name == settings.__name__:
            pairs = ((key, below) for key, below in pairwise(node.body) if isinstance(key, ast.AnnAssign))
            return {
                ast.unparse(key.target): ast.literal_eval(below.value)
                for key, below in pairs
                if isinstance(below, ast.Expr)
            }
    return {}


@cache
def _definitions(module: str) -> list[ast.stmt]:
    return ast.parse(inspect.getsource(sys.modules[module])).body


def _typed(kind: str, section: JsonSchemaValue, family: OneOf) -> JsonSchemaValue:
    required = ["type"] * (kind != family.default) + section.get("required", [])
    return section | {"properties": {"type": {"const": kind}, **section["properties"]}, "required": required}


def _nested(kind: str, section: JsonSchemaValue, family: OneOf) -> JsonSchemaValue:
    description, section = section["description"], _undescribed(section)
    first_key = map(_undescribed, list(section["properties"].values())[:1])
    forms = [section, *first_key, *([] if section.get("required") else [{"type": "null"}])]
    keys = {kind: {"description": description, "anyOf": forms}}
    return {"type": "object", "properties": keys, "required": [kind], "additionalProperties": False}


def _undescribed(schema: JsonSchemaValue) -> JsonSchemaValue:
    return {key: value for key, value in schema.items() if key not in ("description", "x-role")}
