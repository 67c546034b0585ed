"""Families of settings, of which a config picks one member by name."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar

from pydantic import GetCoreSchemaHandler, SerializationInfo, ValidationError, ValidationInfo
from pydantic_core import CoreSchema, core_schema

from seqwright.findings import Code, Key, certain_match, listed, nearest, quoted, suggestion
from seqwright.settings.base import Settings, invalid, restated
from seqwright.settings.roles import Role


class Choice(Settings):
    kind: ClassVar[str]  # the member's name in a config

    @classmethod
    def variant(cls, keys: Mapping[str, Any]) -> type["Choice"]:
        """The class for these settings, where one key changes so much that it has a class of its own."""
        return cls

    @classmethod
    def variants(cls) -> Sequence[type["Choice"]]:
        """All that `variant` can give."""
        return [cls]

    def values_with(self, roles: Collection[Role]) -> dict[str, Any]:
        return {"type": self.kind, **super().values_with(roles)}


@dataclass(eq=False)
class OneOf:
    """Annotates a field that takes any of `members`.

    A member is written `{type: NAME, key: value}` or, in a `nested` family, `NAME: {key: value}`. There, `NAME: value`
    sets the first key. In both, a bare `NAME` takes the defaults.
    """

    noun: str
    members: list[type[Choice]] = field(default_factory=list)
    nested: bool = False
    default: str | None = None  # the type when none is named

    def __get_pydantic_core_schema__(self, source: Any, handler: GetCoreSchemaHandler) -> CoreSchema:
        serializer = core_schema.plain_serializer_function_ser_schema(self._write, info_arg=True)
        return core_schema.with_info_plain_validator_function(
            self._read, serialization=serializer, metadata={"family": self}
        )

    def _write(self, choice: Choice, info: SerializationInfo) -> dict[str, Any]:
        keys = choice.model_dump(mode="json", exclude_unset=info.exclude_unset)
        return {choice.kind: keys} if self.nested else {"type": choice.kind, **keys}

    def _read(self, given: Any, info: ValidationInfo) -> Choice:
        if (
            isinstance(given, Choice)
            and given.kind in self._names
            and self._member(given.kind, (), "").variant(dict(given)) is type(given)
        ):
            return given
        if isinstance(given, str):
            return self._member(given, (), "new_value").model_validate({}, context=info.context)
        if not isinstance(given, dict):
            raise invalid(f"{quoted(given)} is no {self.noun}", f"name one of {listed(self._names)}")
        return self._read_nested(given, info.context) if self.nested else self._read_typed(given, info.context)

    def _read_typed(self, given: dict[str, Any], context: Any) -> Choice:
        keys = dict(given)
        name = keys.pop("type", self.default)
        if name is None:
            if typo := nearest("type", [str(key) for key in keys]):
                message = f"unknown key {quoted(typo)}"
                raise invalid(message, "did you mean `type`?", code=Code.UNKNOWN_KEY, key=(typo,), new_name="type")
            raise invalid("`type` is missing", f"add `type`, one of {listed(self._names)}", code=Code.MISSING_KEY)
        return self._member(str(name), ("type",), "new_value").variant(keys).model_validate(keys, context=context)

    def _read_nested(self, given: dict[str, Any], context: Any) -> Choice:
        if len(given) != 1:
            help = f"start each {self.noun} with `- `, and indent its settings further than its name"
            raise invalid(f"this item names {len(given)} things instead of one {self.noun}: {listed(given)}", help)
        [(name, keys)] = given.items()
        member = self._member(str(name), (name,), "new_name")
        if keys is None:
            keys = {}
        elif not isinstance(keys, dict) and member.model_fields:
            keys = {next(iter(member.model_fields)): keys}
        try:
            return member.model_validate(keys, context=context)
        except ValidationError as error:
            raise ValidationError.from_exception_data(name, list(restated(error, (name,)))) from None

    @property
    def _names(self) -> list[str]:
        return [member.kind for member in self.members]

    def _member(self, name: str, key: Key, repair: str) -> type[Choice]:
        if name in self._names:
            return self.members[self._names.index(name)]
        help = suggestion(name, self._names, f"{self.noun}s")
        fix = {repair: certain_match(name, self._names)}
        raise invalid(f"unknown {self.noun} {quoted(name)}", help, code=Code.INVALID_VALUE, key=key, **fix)
