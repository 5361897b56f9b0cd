"""The base class of operation parameters, from which flags, forms and stored entries derive."""

import base64
import math
import os
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, Self, Union, get_args, get_origin

import numpy as np
from pydantic import (
    BaseModel,
    ConfigDict,
    ModelWrapValidatorHandler,
    PlainSerializer,
    PlainValidator,
    SerializationInfo,
    ValidationError,
    ValidationInfo,
    model_validator,
)
from pydantic.fields import FieldInfo

from srf_studio.core.arrays import Array, Rect
from srf_studio.core.errors import InvalidInputError

Scope = Literal["image", "step"]
ParameterKind = Literal[
    "bool", "int", "float", "choice", "text", "path", "array", "rect", "floats", "object"
]
_KINDS_BY_TYPE: dict[object, ParameterKind] = {
    np.ndarray: "array",
    Rect: "rect",
    tuple: "floats",
    float: "float",
    int: "int",
    bool: "bool",
    Literal: "choice",
    Path: "path",
    str: "text",
}
_KIND_DESCRIPTIONS: dict[ParameterKind, str] = {
    "array": "a numeric array",
    "rect": "four integers (top, left, bottom, right)",
    "floats": "a number{}, or one for each channel",
    "float": "a number{}",
    "int": "an integer{}",
    "bool": "True or False",
    "path": "a path",
    "text": "a string",
}


@dataclass(frozen=True)
class Hints:
    """Presentation hints, attached as `Annotated[float, Hints(...)]`."""

    percent: bool = False
    """Display 1 as 100%."""
    curve: float = 1
    """The exponent of a non-linear slider."""
    unit: str = ""
    none_label: str = "Auto"
    """The label of the value None."""
    advanced: bool = False
    """List the parameter under Advanced."""
    hidden: bool = False
    """Generate no widget and no flag."""
    scope: Scope | None = None
    """The value describes one image's content, or one step's result, and is copied to no other."""


@dataclass(frozen=True)
class ParameterInfo:
    """One field of a `Parameters` class, in the form that a form or flag generator needs."""

    name: str
    kind: ParameterKind
    title: str
    description: str
    default: Any
    is_required: bool
    is_optional: bool
    """Whether None is a valid value."""
    minimum: float
    maximum: float
    """`minimum` and `maximum` are infinite if the field has no such bound."""
    choices: tuple[Any, ...]
    hints: Hints


class Parameters(BaseModel):
    """Frozen, validated parameters. The constructor raises `InvalidInputError` for a bad value.

    Declare each field with `pydantic.Field(default, ge=, le=, title=, description=)`.
    """

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, defer_build=True)

    def __init__(self, /, **values: Any) -> None:
        try:
            super().__init__(**values)
        except ValidationError as error:
            raise error.errors()[0]["ctx"]["error"] from None
        for name, value in values.items():
            # A numeric string is accepted in a stored file, but is a mistake in a program.
            if isinstance(value, str) and type(getattr(self, name)) in (int, float):
                raise InvalidInputError(self._format_invalid_value(name, value))

    @classmethod
    def __pydantic_init_subclass__(cls, **options: Any) -> None:
        cls.__pydantic_custom_init__ = False  # Stored values are validated without `__init__`.

    @model_validator(mode="wrap")
    @classmethod
    def _translate_errors(cls, values: Any, validate: ModelWrapValidatorHandler[Self]) -> Self:
        if not isinstance(values, dict):
            return validate(values)
        values = {name: _convert_to_builtin(value) for name, value in values.items()}
        try:
            return validate(values)
        except ValidationError as error:
            raise InvalidInputError(cls._format_error(error, values)) from None

    def __eq__(self, other: object) -> bool:
        return type(other) is type(self) and all(
            np.array_equal(value, vars(other)[name])
            if isinstance(value, np.ndarray) or isinstance(vars(other)[name], np.ndarray)
            else value == vars(other)[name]
            for name, value in self
        )

    def __hash__(self) -> int:
        return hash(tuple(value for _, value in self if isinstance(value, int | float | str)))

    def with_changes(self, **changes: Any) -> Self:
        """Return a validated copy with `changes` applied."""
        return type(self)(**(dict(self) | changes))

    def reset_fields(self, *scopes: Scope) -> Self:
        """Return a copy with the default in each field, also a nested one, of one of `scopes`."""
        changes = {}
        for info in self.describe_fields():
            if info.hints.scope in scopes:
                changes[info.name] = info.default
            elif isinstance(value := getattr(self, info.name), Parameters):
                changes[info.name] = value.reset_fields(*scopes)
        return self.with_changes(**changes)

    def to_json(self, store_array: Callable[[Array], str] | None = None) -> dict[str, Any]:
        """Return the values as JSON types. Arrays are embedded, or named by `store_array`."""
        return self.model_dump(mode="json", context=store_array)

    @classmethod
    def from_json(
        cls, values: dict[str, Any], load_bytes: Callable[[str], bytes] | None = None
    ) -> Self:
        """Invert `to_json`. `load_bytes` returns the data of a named array."""
        try:
            return cls.model_validate(values, context=load_bytes)
        except ValidationError as error:
            raise error.errors()[0]["ctx"]["error"] from None

    @classmethod
    def describe_fields(cls) -> list[ParameterInfo]:
        """Return a description of each field, in declaration order."""
        return [cls.describe_field(name) for name in cls.model_fields]

    @classmethod
    def describe_field(cls, name: str) -> ParameterInfo:
        field = cls.model_fields[name]
        members = list(_flatten_annotation(field.annotation))
        types = [get_origin(member) or member for member in members]
        return ParameterInfo(
            name=name,
            kind=next((kind for key, kind in _KINDS_BY_TYPE.items() if key in types), "object"),
            title=field.title or name.replace("_", " ").capitalize(),
            description=field.description or "",
            default=None if field.is_required() else field.default,
            is_required=field.is_required(),
            is_optional=NoneType in types,
            minimum=_get_bound(field, ("ge", "gt"), -math.inf),
            maximum=_get_bound(field, ("le", "lt"), math.inf),
            choices=tuple(
                choice
                for member in members
                if get_origin(member) is Literal
                for choice in get_args(member)
            ),
            hints=next((item for item in field.metadata if isinstance(item, Hints)), Hints()),
        )

    @classmethod
    def _format_error(cls, error: ValidationError, values: dict[str, Any]) -> str:
        details = error.errors()[0]
        if isinstance(cause := details.get("ctx", {}).get("error"), InvalidInputError):
            return str(cause)
        if not details["loc"]:
            return details["msg"]
        name = str(details["loc"][0])
        if name not in cls.model_fields:
            return f"{name} is not a known setting; choose from {', '.join(cls.model_fields)}."
        if name not in values:
            return f"{name} is required."
        return cls._format_invalid_value(name, values[name])

    @classmethod
    def _format_invalid_value(cls, name: str, value: object) -> str:
        info, field = cls.describe_field(name), cls.model_fields[name]
        is_exclusive = any(hasattr(item, "gt") for item in field.metadata)
        if info.minimum == -math.inf:
            bounds = ""
        elif info.maximum == math.inf:
            bounds = f" above {info.minimum:g}" if is_exclusive else f" of {info.minimum:g} or more"
        elif is_exclusive:
            bounds = f" above {info.minimum:g} and up to {info.maximum:g}"
        else:
            bounds = f" from {info.minimum:g} to {info.maximum:g}"
        alternatives = [repr(choice) for choice in info.choices]
        if info.kind == "object":
            alternatives.append(f"a {next(_flatten_annotation(field.annotation)).__name__}")
        elif info.kind != "choice":
            alternatives.append(_KIND_DESCRIPTIONS[info.kind].format(bounds))
        actual = (
            f"an array of shape {value.shape}" if isinstance(value, np.ndarray) else repr(value)
        )
        return f"{name} must be {' or '.join(alternatives)}, not {actual:.80}."


def _convert_to_builtin(value: object) -> object:
    if isinstance(value, os.PathLike):
        return Path(value)
    return value.item() if isinstance(value, np.generic) else value


def _flatten_annotation(annotation: Any) -> Iterator[Any]:
    """Yield the members of a union, without their `Annotated` metadata."""
    origin, arguments = get_origin(annotation), get_args(annotation)
    if origin in (Union, UnionType, Annotated):
        for member in arguments[:1] if origin is Annotated else arguments:
            yield from _flatten_annotation(member)
    else:
        yield annotation


def _get_bound(field: FieldInfo, names: tuple[str, str], default: float) -> float:
    bounds = (
        getattr(item, name) for item in field.metadata for name in names if hasattr(item, name)
    )
    return next(bounds, default)


def _validate_array(value: Any, info: ValidationInfo) -> Array:
    """Return a read-only copy of an array, a nested list, or a result of `_serialize_array`."""
    if isinstance(value, np.ndarray) and not value.flags.writeable and value.flags.owndata:
        array = value
    elif isinstance(value, dict):
        try:
            data = (info.context or base64.b64decode)(value["data"])
            array = np.frombuffer(data, value["dtype"]).reshape(value["shape"]).copy()
        except (KeyError, TypeError) as error:
            raise ValueError("invalid stored array") from error
    else:
        array = np.array(getattr(value, "pixels", value))
    if array.dtype.kind not in "buif" or array.ndim == 0:
        raise ValueError("not a numeric array")
    array.flags.writeable = False
    return array


def _serialize_array(array: Array, info: SerializationInfo) -> dict[str, object]:
    data = info.context(array) if info.context else base64.b64encode(array.tobytes()).decode()
    return {"shape": list(array.shape), "dtype": array.dtype.str, "data": data}


ArrayParameter = Annotated[
    np.ndarray[Any, Any],
    PlainValidator(_validate_array),
    PlainSerializer(_serialize_array, when_used="json"),
]
"""A read-only numeric array, such as a PSF."""
