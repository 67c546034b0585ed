"""Settings that users write, and state that we fit, are frozen and typed records with these bases."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar, Self

from pydantic import (
    BaseModel,
    ConfigDict,
    GetCoreSchemaHandler,
    ModelWrapValidatorHandler,
    SerializationInfo,
    ValidationError,
    ValidationInfo,
    model_validator,
)
from pydantic_core import CoreSchema, InitErrorDetails, PydanticCustomError, core_schema

from seqwright.findings import Code, Key, certain_match, listed, nearest, quoted, suggestion
from seqwright.settings.roles import Role


class Record(BaseModel):
    """A `Record` is plain data that travels as JSON."""

    model_config = ConfigDict(
        frozen=True,
        extra="forbid",
        allow_inf_nan=False,
        ser_json_bytes="base64",
        val_json_bytes="base64",
        defer_build=True,
    )

    def without_bookkeeping(self) -> dict[str, Any]:
        """Dump a fitted state without the fields marked `Role.BOOKKEEPING`, on which no weight depends."""
        marked = {key for key, declared in type(self).model_fields.items() if Role.BOOKKEEPING in declared.metadata}
        return self.model_dump(exclude=marked)


def invalid(
    message: str, help: str | None = None, *, code: Code = Code.INVALID_VALUE, key: Key = (), **fix: str | None
) -> PydanticCustomError:
    """Return the error for a validator to raise. `key` leads from the value under validation to the faulty setting.

    A sure repair goes in `new_name` (for the key) or `new_value`.
    """
    message = message.encode(errors="backslashreplace").decode()  # pydantic fails on a name that is not UTF-8
    return PydanticCustomError(code.value, "{message}", {"help": help, "key": key, **fix, "message": message})


def not_supported(what: str, help: str = "remove it", key: Key = ()) -> PydanticCustomError:
    """Return the error for a setting that users know from elsewhere, and that is not supported here."""
    return invalid(f"{what} is not supported yet", help, code=Code.NOT_SUPPORTED, key=key)


def restated(error: ValidationError, prefix: Key = ()) -> Iterator[InitErrorDetails]:
    """Yield the faults of `error` in a form that can be raised again."""
    for fault in error.errors():
        context = {**fault.get("ctx", {}), "message": fault["msg"]}
        kind = PydanticCustomError(fault["type"], "{message}", context)
        yield InitErrorDetails(type=kind, loc=prefix + fault["loc"], input=fault["input"])


class Settings(Record):
    """`Settings` are a section that a user writes. An unknown key is refused with the nearest known one."""

    # Keys, and `key: value` pairs, that users know from elsewhere, and that are refused as not supported.
    reserved: ClassVar[Collection[str]] = ()
    # The role of the keys that declare none. Only a class whose keys are of one kind sets it.
    default_role: ClassVar[Role | None] = None

    @classmethod
    def role_of(cls, key: str) -> Role:
        """Return the role that `key` declares, or else the class's default one."""
        declared = (each for each in cls.model_fields[key].metadata if isinstance(each, Role))
        if (role := next(declared, cls.default_role)) is None:
            raise TypeError(f"{cls.__name__}.{key} has no role: declare it as `Annotated[TYPE, Role.NAME]`")
        return role

    @classmethod
    def keys_with(cls, roles: Collection[Role]) -> list[str]:
        """Return the keys that have one of `roles`."""
        return [key for key in cls.model_fields if cls.role_of(key) in roles]

    def values_with(self, roles: Collection[Role]) -> dict[str, Any]:
        """Return, as JSON, the settings that have one of `roles`. Inner sections are filtered in the same way."""
        values = self.model_dump(mode="json", include=set(self.keys_with(roles)))
        return values | {
            key: section.values_with(roles) for key, section in self if key in values and isinstance(section, Settings)
        }

    def with_defaults(self, **values: Any) -> Self:
        """Return a copy with `values` in place of the settings that are still `None`."""
        unset = {name for name, value in self if value is None}
        return self.model_copy(update={name: value for name, value in values.items() if name in unset})

    def continuing(self, stored: Mapping[str, Any]) -> Self:
        """Return these settings for a run that goes on from a model, whose file has `stored` the same section.

        A class whose default has changed since a release overrides this, and gives unwritten keys the model's value.
        """
        return self

    def resuming(self, stored: Mapping[str, Any]) -> Self:
        """Return these settings for the very run whose checkpoint has `stored` the same section.

        Unlike a new run that starts from a model, it also keeps its split of the data and what was found in that.
        """
        return self

    @model_validator(mode="wrap")
    @classmethod
    def _name_unknown_keys(cls, given: Any, handler: ModelWrapValidatorHandler[Self]) -> Self:
        if not isinstance(given, dict):
            return handler(given)
        # A section whose keys are all commented out reads as null.
        given = {key: value for key, value in given.items() if value is not None or not cls._is_section(key)}
        refused = {key: fault for key in given if (fault := cls._fault_of_key(key, given))}
        if not refused:
            return handler(given)
        faults = [InitErrorDetails(type=fault, loc=(key,), input=given[key]) for key, fault in refused.items()]
        try:
            handler({key: value for key, value in given.items() if key not in refused})
        except ValidationError as error:
            # A misspelt key is one fault, though it also leaves the right key missing.
            meant = {(nearest(str(key), cls.model_fields),) for key in refused}
            faults += [fault for fault in restated(error) if fault["loc"] and fault["loc"] not in meant]
        raise ValidationError.from_exception_data(cls.__name__, faults)

    @classmethod
    def _is_section(cls, key: str) -> bool:
        return key in cls.model_fields and isinstance(cls.model_fields[key].default, Settings | list)

    @classmethod
    def _fault_of_key(cls, key: str, given: dict[str, Any]) -> PydanticCustomError | None:
        for form, help in ((key, "remove it"), (f"{key}: {given[key]}", "choose another value")):
            if form in cls.reserved:
                return not_supported(quoted(form), help)
        if key in cls.model_fields:
            return None
        match = certain_match(str(key), cls.model_fields)
        return invalid(
            f"unknown key {quoted(key)}",
            suggestion(str(key), cls.model_fields, "keys here"),
            code=Code.UNKNOWN_KEY,
            new_name=None if match in given else match,
        )


class Choice(Settings):
    """A `Choice` is one member of a family of settings, such as a layer or an optimizer, which a config names."""

    kind: ClassVar[str]  # the member's name in a config

    @classmethod
    def variant(cls, keys: Mapping[str, Any]) -> type["Choice"]:
        """Return the class for these settings, where one key changes so much that it has a class of its own."""
        return cls

    @classmethod
    def variants(cls) -> Sequence[type["Choice"]]:
        """Return all the classes that `variant` can give."""
        return [cls]

    def values_with(self, roles: Collection[Role]) -> dict[str, Any]:
        return {"type": self.kind, **super().values_with(roles)}


@dataclass(eq=False)
class OneOf:
    """`OneOf` annotates a field that takes any of `members`.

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
