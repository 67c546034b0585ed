"""Frozen, typed records: settings that users write, and state that we fit."""

from collections.abc import Collection, Iterator
from typing import Any, ClassVar, Self

from pydantic import BaseModel, ConfigDict, ModelWrapValidatorHandler, ValidationError, model_validator
from pydantic_core import InitErrorDetails, PydanticCustomError

from seqwright.findings import Code, Key, certain_match, nearest, quoted, suggestion
from seqwright.settings.roles import Role


class Record(BaseModel):
    """Plain data that travels as JSON."""

    model_config = ConfigDict(
        frozen=True,
        extra="forbid",
        allow_inf_nan=False,
        ser_json_bytes="base64",
        val_json_bytes="base64",
        defer_build=True,
    )


def invalid(
    message: str, help: str | None = None, *, code: Code = Code.INVALID_VALUE, key: Key = (), **fix: str | None
) -> PydanticCustomError:
    """What a validator raises. `key` leads from the value under validation to the faulty setting.

    A sure repair goes in `new_name` (for the key) or `new_value`.
    """
    return PydanticCustomError(code.value, "{message}", {"help": help, "key": key, **fix, "message": message})


def not_supported(what: str, help: str = "remove it", key: Key = ()) -> PydanticCustomError:
    return invalid(f"{what} is not supported yet", help, code=Code.NOT_SUPPORTED, key=key)


def restated(error: ValidationError, prefix: Key = ()) -> Iterator[InitErrorDetails]:
    """The faults of `error` in a form that can be raised again."""
    for fault in error.errors():
        context = {**fault.get("ctx", {}), "message": fault["msg"]}
        kind = PydanticCustomError(fault["type"], "{message}", context)
        yield InitErrorDetails(type=kind, loc=prefix + fault["loc"], input=fault["input"])


class Settings(Record):
    """Settings that a user writes. An unknown key is refused with the nearest known one."""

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
        """A copy with `values` in place of the settings that are still `None`."""
        unset = {name for name, value in self if value is None}
        return self.model_copy(update={name: value for name, value in values.items() if name in unset})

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
