"""Command-line flags generated from the fields of an operation's parameters."""

import math
from argparse import (
    SUPPRESS,
    ArgumentError,
    ArgumentTypeError,
    BooleanOptionalAction,
    Namespace,
    _ArgumentGroup,
)
from collections.abc import Container, Iterator
from functools import partial
from pathlib import Path
from typing import Any

from srf_studio.core.parameters import ParameterInfo, Parameters
from srf_studio.restore.methods import METHODS

_DESTINATION_PREFIX = "parameter."
_METAVARS = {"int": "N", "float": "X", "floats": "X[,X...]", "path": "FILE", "array": "FILE"}


def add_parameter_flags(
    basic_group: _ArgumentGroup,
    advanced_group: _ArgumentGroup,
    parameter_type: type[Parameters],
    operation: str,
    excluded_names: Container[str] = (),
) -> None:
    """Add a flag for each visible field. Nested parameters give flags such as --inpaint-method."""
    for path, info in _iter_fields(parameter_type):
        if path[0] in excluded_names:
            continue
        options: dict[str, Any]
        if info.kind == "bool":
            options = {"action": BooleanOptionalAction}
        elif info.kind == "rect":
            options = {"type": int, "nargs": 4, "metavar": ("TOP", "LEFT", "BOTTOM", "RIGHT")}
        else:
            metavar = _METAVARS.get(info.kind, None if info.choices else info.name.upper())
            alternatives = [*map(str, info.choices), *filter(None, [metavar])]
            options = {"type": partial(_parse_value, info), "metavar": "|".join(alternatives)}
        add_flag = partial(
            (advanced_group if info.hints.advanced or len(path) > 1 else basic_group).add_argument,
            dest=_DESTINATION_PREFIX + ".".join(path),
            default=SUPPRESS,
            help=_format_help(info, (operation, *path)[-2]).replace("%", "%%"),
            **options,
        )
        try:
            add_flag(format_flag(*path))
        except ArgumentError:  # A batch option, such as --format, has the same name.
            add_flag(format_flag(operation, *path))


def format_flag(*names: str) -> str:
    return "--" + "-".join(names).replace("_", "-")


def get_explicit_parameters(
    arguments: Namespace, parameter_type: type[Parameters]
) -> dict[str, Any]:
    """Return the values of the flags that were given, by field name, with array files read."""
    values: dict[str, Any] = {}
    for path, info in _iter_fields(parameter_type):
        if (value := getattr(arguments, _DESTINATION_PREFIX + ".".join(path), None)) is not None:
            parent = values
            for name in path[:-1]:
                parent = parent.setdefault(name, {})
            parent[info.name] = _read_array(info.name, value) if info.kind == "array" else value
    return values


def list_parameter_paths(arguments: Namespace) -> list[Path]:
    """Return the files that the flags name, such as a PSF or a model."""
    return [
        value
        for name, value in vars(arguments).items()
        if name.startswith(_DESTINATION_PREFIX) and isinstance(value, Path)
    ]


def override_parameters(parameters: Parameters, values: dict[str, Any]) -> Parameters:
    """Apply the result of `get_explicit_parameters`; a new method drops the old one's settings."""
    if "method" in values and hasattr(parameters, "with_method"):
        parameters = parameters.with_method(values["method"])
    nested_values = {
        name: override_parameters(getattr(parameters, name), value)
        for name, value in values.items()
        if isinstance(value, dict)
    }
    return parameters.with_changes(**values | nested_values)


def _iter_fields(
    parameter_type: type[Parameters], parent_path: tuple[str, ...] = ()
) -> Iterator[tuple[tuple[str, ...], ParameterInfo]]:
    for info in parameter_type.describe_fields():
        path, annotation = (
            (*parent_path, info.name),
            parameter_type.model_fields[info.name].annotation,
        )
        if info.kind != "object" and not info.hints.hidden:
            yield path, info
        elif isinstance(annotation, type) and issubclass(annotation, Parameters):
            yield from _iter_fields(annotation, path)


def _parse_value(info: ParameterInfo, text: str) -> object:
    choices = {str(choice): choice for choice in info.choices}
    if text in choices:
        return choices[text]
    if info.kind == "choice":
        raise ArgumentTypeError(f"must be one of {', '.join(choices)}; got {text!r}")
    if info.kind in ("path", "array"):
        return Path(text).absolute()
    try:
        if info.kind == "floats" and "," in text:
            return tuple(map(float, text.split(",")))
        return {"int": int, "text": str}.get(info.kind, float)(text)
    except ValueError:
        expected = [*choices, "an integer" if info.kind == "int" else "a number"]
        raise ArgumentTypeError(f"must be {' or '.join(expected)}; got {text!r}") from None


def _format_help(info: ParameterInfo, operation: str) -> str:
    notes = []
    if info.name == "method" and not info.choices:
        notes.append(", ".join(method.name for method in METHODS if operation in method.operations))
    if math.isfinite(info.maximum - info.minimum):
        notes.append(f"{info.minimum:g} to {info.maximum:g}")
    if info.is_required:
        notes.append("required")
    elif isinstance(info.default, bool):
        notes.append(f"default: {'on' if info.default else 'off'}")
    elif isinstance(info.default, float):
        notes.append(f"default: {info.default:g}")
    elif info.default is not None:
        notes.append(f"default: {info.default}")
    elif "default" not in (info.description + info.hints.none_label).lower():
        notes.append(f"default: {info.hints.none_label.lower()}")
    description, note = info.description or info.title, "; ".join(filter(None, notes))
    return f"{description} ({note})" if note else description


def _read_array(name: str, path: Path) -> object:
    """Read an image file; the parameter's validator converts a Picture to an array."""
    from srf_studio.files.masks import read_infrared
    from srf_studio.files.reading import read

    return read_infrared(path) if name == "infrared" else read(path)
