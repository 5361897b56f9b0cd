"""The method registry, from which menus and `--method` choices are generated.

A method's module defines `create_denoiser`, `create_inpaint_solver` or both (see
`restore.solving`). It is imported on first use, so the registry loads without NumPy.
"""

from importlib import import_module
from types import ModuleType
from typing import Literal, NamedTuple

from srf_studio.core.errors import InvalidInputError

Operation = Literal["denoise", "inpaint"]


class Method(NamedTuple):
    name: str
    label: str
    summary: str
    module: str
    operations: tuple[Operation, ...]
    options: tuple[str, ...] = ()
    """The method-specific settings that this method supports."""
    plot_label: str = "Energy"
    """The quantity that `ProgressUpdate.energy` reports for this method."""
    is_multithreaded: bool = False
    """Whether one solve uses all cores, so that parallel tiles give no speedup."""

    def load_module(self) -> ModuleType:
        return import_module(f"{__name__}.{self.module}")


_ALL_OPERATIONS: tuple[Operation, ...] = ("denoise", "inpaint")
_UNSTEERED_OPTIONS = ("model", "quality", "alpha", "iterations")
_STEERED_OPTIONS = (*_UNSTEERED_OPTIONS, "rho", "st_update")
_SAMPLER_OPTIONS = ("model", "quality", "iterations", "seed")

METHODS = (
    Method(
        "auto",
        "Auto",
        "Chooses for each hole by its width, and gives the fill the grain around it.",
        "auto",
        ("inpaint",),
        ("seed",),
        "Change",
    ),
    Method(
        "adaptive",
        "Adaptive field",
        "A small network decides where, and in which direction, to smooth.",
        "adaptive",
        _ALL_OPERATIONS,
        ("model", "quality", "detail", "cross_plane"),
        "Change",
    ),
    Method(
        "patch",
        "Texture patches",
        "Copies texture from nearby, for wide holes.",
        "patch",
        ("inpaint",),
        ("seed",),
        "Patch distance",
    ),
    Method(
        "srf",
        "Steerable Random Field",
        "Smooths along edges more than across them (Roth and Black).",
        "steerable",
        _ALL_OPERATIONS,
        _STEERED_OPTIONS,
    ),
    Method(
        "generative-srf",
        "Generative SRF",
        "The SRF as a pure prior, steered by its own estimate.",
        "steerable",
        ("denoise",),
        (*_UNSTEERED_OPTIONS, "rho"),
    ),
    Method(
        "sa-mrf",
        "Scene-aware MRF",
        "Samples a prior chosen for the scene, and can map its own uncertainty (Gong et al.).",
        "scene_aware",
        _ALL_OPERATIONS,
        (*_SAMPLER_OPTIONS, "cluster"),
        "Change",
        is_multithreaded=True,
    ),
    Method(
        "generic-mrf",
        "Generic MRF",
        "The scene-aware model with one prior for all scenes: the baseline of Gong et al.",
        "scene_aware",
        _ALL_OPERATIONS,
        _SAMPLER_OPTIONS,
        "Change",
        is_multithreaded=True,
    ),
    Method(
        "pairwise",
        "Pairwise MRF",
        "Compares neighboring pixels only: the baseline of Roth and Black 2007.",
        "steerable",
        _ALL_OPERATIONS,
        _UNSTEERED_OPTIONS,
    ),
    Method(
        "non-steerable",
        "Non-steerable MRF",
        "The SRF's filters without steering: the second baseline of Roth and Black 2007.",
        "steerable",
        _ALL_OPERATIONS,
        _UNSTEERED_OPTIONS,
    ),
)


def list_methods(operation: Operation) -> list[Method]:
    """Return the methods that support `operation`, with the default first."""
    return [method for method in METHODS if operation in method.operations]


def find_method(name: str, operation: Operation) -> Method:
    methods = {method.name: method for method in list_methods(operation)}
    if name not in methods:
        raise InvalidInputError(
            f"There is no method {name!r} to {operation}; choose from {', '.join(methods)}."
        )
    return methods[name]
