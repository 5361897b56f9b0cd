"""The operation registry, from which subcommands, panels, presets and tests are generated.

A built-in operation is the `OPERATION` of the module with its name. It is imported on first use, so
the registry loads without NumPy.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from srf_studio.core.errors import InvalidInputError

if TYPE_CHECKING:
    from srf_studio.operations.operation import Operation

FIXED_PIXELS = "fixed_pixels"
"""An unlisted operation that replays stored pixels."""

_summaries = {
    "develop": "demosaic, denoise and render a camera RAW file",
    "denoise": "remove noise",
    "inpaint": "fill a mask from its surroundings",
    "remove_defects": "detect and fill dust and scratches",
    "clone": "copy or heal a mask from another position",
    "sharpen": "remove defocus and slight camera shake",
    "upscale": "enlarge by a factor from 1 to 4",
    "deconvolve": "remove blur with a known point spread function",
    "crop": "keep a rectangle",
    "rotate": "rotate or straighten",
    "levels": "set black, white and gamma, or restore faded colors",
}
_registered_operations: dict[str, "Operation[Any]"] = {}


def list_operations() -> dict[str, str]:
    """Return the one-line summary of each operation, by name."""
    return dict(_summaries)


def get_operation(name: str) -> "Operation[Any]":
    """Return the operation `name`; raise `InvalidInputError` if there is none."""
    if name not in (*_summaries, FIXED_PIXELS):
        raise InvalidInputError(
            f"There is no operation {name!r}; choose from {', '.join(_summaries)}."
        )
    return _registered_operations.get(name) or import_module(f"{__name__}.{name}").OPERATION


def register_operation(name: str, summary: str, operation: "Operation[Any]") -> None:
    """Add an operation to pipelines, presets, the command line and windows created afterwards.

    Parameters
    ----------
    name : str
        A unique identifier, as used in `apply_pipeline`.
    summary : str
        A lowercase phrase for the command line's help.
    operation : Operation
        The label, parameter type and render function.
    """
    if not name.isidentifier() or name in (*_summaries, FIXED_PIXELS):
        raise InvalidInputError(f"name must be an unused identifier, not {name!r}.")
    _summaries[name], _registered_operations[name] = summary, operation


def unregister_operation(name: str) -> None:
    """Remove an operation that `register_operation` added."""
    del _registered_operations[name], _summaries[name]
