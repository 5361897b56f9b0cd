"""The JSON form of a node, shared by presets and projects."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, Self, TypeVar

from pydantic import Field, model_validator

from srf_studio.core.arrays import Array
from srf_studio.core.masks import MaskLayer
from srf_studio.core.parameters import Parameters
from srf_studio.core.picture import Frame
from srf_studio.files.versioned_model import StrictModel
from srf_studio.operations import get_operation
from srf_studio.pipeline.node import Node

ParametersT = TypeVar("ParametersT", bound=Parameters)
_JsonObject = dict[str, Any]


class NodeRecord(StrictModel):
    operation: str
    parameters: _JsonObject = Field(default_factory=dict)
    mask: _JsonObject | None = None
    frame_masks: tuple[tuple[Frame, _JsonObject], ...] | None = None
    frames: tuple[Frame, ...] | None = None
    opacity: float = 1.0
    enabled: bool = True
    label: str | None = None

    @model_validator(mode="after")
    def _check_operation(self) -> Self:
        get_operation(self.operation)
        return self

    @classmethod
    def from_node(cls, node: Node, store_array: Callable[[Array], str] | None = None) -> Self:
        """Serialize `node`, with absolute paths.

        Arrays are embedded, or passed to `store_array`, which returns a name for each.
        """
        return cls(
            operation=node.operation,
            parameters=_resolve_paths(node.parameters, Path.cwd()).to_json(store_array),
            mask=None if node.mask is None else node.mask.to_json(store_array),
            frame_masks=tuple(
                (frame, mask.to_json(store_array)) for frame, mask in node.frame_masks
            )
            or None,
            frames=node.frames,
            opacity=node.opacity,
            enabled=node.enabled,
            label=node.label or None,
        )

    def to_node(
        self, base_directory: Path | None = None, load_bytes: Callable[[str], bytes] | None = None
    ) -> Node:
        """Create the node; raise `InvalidInputError` for an invalid value.

        Paths are relative to `base_directory`. `load_bytes` returns the data of a named array.
        """
        parameter_type = get_operation(self.operation).parameter_type
        parameters = parameter_type.from_json(self.parameters, load_bytes)
        return Node(
            self.operation,
            parameters if base_directory is None else _resolve_paths(parameters, base_directory),
            None if self.mask is None else MaskLayer.from_json(self.mask, load_bytes),
            tuple(
                (frame, MaskLayer.from_json(mask, load_bytes))
                for frame, mask in self.frame_masks or ()
            ),
            self.frames,
            self.opacity,
            self.enabled,
            self.label or "",
        )


def _resolve_paths(parameters: ParametersT, base_directory: Path) -> ParametersT:
    changes = {
        name: base_directory / value
        if isinstance(value, Path)
        else _resolve_paths(value, base_directory)
        for name, value in parameters
        if isinstance(value, Path | Parameters)
    }
    return parameters.with_changes(**changes) if changes else parameters
