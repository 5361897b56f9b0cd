"""A node: one application of an operation, with its mask and opacity."""

import hashlib
import json
import uuid
import weakref
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from numbers import Real
from pathlib import Path
from typing import Any, Self

import numpy as np

from srf_studio.core.arrays import Array, Rect
from srf_studio.core.errors import InvalidInputError
from srf_studio.core.masks import MaskLayer
from srf_studio.core.metadata import format_history_entry
from srf_studio.core.parameters import Parameters
from srf_studio.core.picture import Frame, ImageLike, Picture
from srf_studio.operations import FIXED_PIXELS, get_operation
from srf_studio.operations.fixed_pixels import FixedPixels, PixelPatch
from srf_studio.pipeline.deltas import view_as_unsigned
from srf_studio.restore.masks import convert_to_mask

DEFAULT_FEATHER = 8
"""The feather radius of a blend mask that is given as an array."""
_array_digests: dict[int, str] = {}


def generate_id() -> str:
    return uuid.uuid4().hex


def get_array_digest(array: Array) -> str:
    """Return a digest of the bytes of a read-only `array`, computed once for each array."""
    if id(array) not in _array_digests:
        _array_digests[id(array)] = hashlib.sha256(array.tobytes()).hexdigest()[:32]
        weakref.finalize(array, _array_digests.pop, id(array), None)
    return _array_digests[id(array)]


def _flatten_parameters(parameters: Parameters) -> Iterator[tuple[str, Any]]:
    for name, value in parameters:
        if isinstance(value, Parameters):
            yield from ((f"{name}.{key}", item) for key, item in _flatten_parameters(value))
        else:
            yield name, value


@dataclass(frozen=True)
class Node:
    operation: str
    parameters: Parameters
    mask: MaskLayer | None = None
    frame_masks: tuple[tuple[Frame, MaskLayer], ...] = ()
    """Masks that replace `mask` in single frames."""
    frames: tuple[Frame, ...] | None = None
    """The frames to process; None means all."""
    opacity: float = 1.0
    enabled: bool = True
    label: str = ""
    """The name in the history, if not the operation's label."""
    id: str = field(default_factory=generate_id, compare=False)
    """Identifies the node across edits."""

    def __post_init__(self) -> None:
        operation = get_operation(self.operation)
        if not isinstance(self.parameters, operation.parameter_type):
            raise InvalidInputError(
                f"The parameters of {self.operation} must be a {operation.parameter_type.__name__},"
                f" not a {type(self.parameters).__name__}."
            )
        if not (isinstance(self.opacity, Real) and 0 <= float(self.opacity) <= 1):
            raise InvalidInputError(f"opacity must be a number from 0 to 1, not {self.opacity!r}.")
        is_partial = self.has_mask or self.opacity != 1 or self.frames is not None
        if is_partial and operation.mask_role == "none":
            raise InvalidInputError(f"{self.operation} takes no mask, opacity or frames.")

    @property
    def has_mask(self) -> bool:
        return self.mask is not None or bool(self.frame_masks)

    @property
    def title(self) -> str:
        return self.label or get_operation(self.operation).label

    @cached_property
    def history_entry(self) -> str:
        """The XMP record of this node; empty if it has none."""
        if isinstance(self.parameters, FixedPixels):
            return self.parameters.history_entry
        values = [
            *_flatten_parameters(self.parameters),
            ("opacity", None if self.opacity == 1 else float(self.opacity)),
            ("masked", self.has_mask or None),
        ]
        return format_history_entry(self.operation, values)

    @cached_property
    def file_paths(self) -> tuple[Path, ...]:
        """The absolute paths of the files that the operation reads, such as a model."""
        values = (value for _, value in _flatten_parameters(self.parameters))
        return tuple(value.absolute() for value in values if isinstance(value, Path))

    @cached_property
    def content_key(self) -> str:
        """A digest of `id` and of everything but `file_paths`' content that affects the output."""
        masks = [(None, self.mask), *self.frame_masks]
        content = [
            (self.id, self.operation, self.frames, float(self.opacity)),
            self.parameters.to_json(get_array_digest),
            [(frame, mask and mask.to_json(get_array_digest)) for frame, mask in masks],
        ]
        return hashlib.sha256(json.dumps(content, default=int).encode()).hexdigest()

    def get_mask(self, frame: Frame | None = None) -> MaskLayer | None:
        return next((mask for key, mask in self.frame_masks if key == frame), self.mask)

    def list_masks(self) -> list[MaskLayer]:
        return [mask for mask in (self.mask, *dict(self.frame_masks).values()) if mask is not None]

    def with_changes(self, **changes: Any) -> Self:
        """Return a validated copy with the same `id` and with `changes` applied."""
        return replace(self, **changes)

    def reset_image_specific_parameters(self) -> Self:
        """Return this node for another image, without data such as edited defect masks."""
        return self.with_changes(parameters=self.parameters.reset_fields("image", "step"))

    def map_masks(self, convert_mask: Callable[[MaskLayer], MaskLayer]) -> Self:
        """Return this node with `convert_mask` applied to each of its masks."""
        return self.with_changes(
            mask=self.mask and convert_mask(self.mask),
            frame_masks=tuple((frame, convert_mask(mask)) for frame, mask in self.frame_masks),
        )


def create_node(name: str, options: Mapping[str, Any] | Parameters | None = None) -> Node:
    """Create a node from an operation's parameters, and `mask`, `opacity`, `enabled` or `frames`.

    A `mask` that is not a `MaskLayer` selects its non-zero pixels.
    """
    operation, values = get_operation(name), dict(options or {})
    mask: MaskLayer | ImageLike | None = values.pop("mask", None)
    if mask is not None and not isinstance(mask, MaskLayer):
        feather = DEFAULT_FEATHER if operation.mask_role == "blend" else 0
        mask = MaskLayer.from_array(convert_to_mask(mask), feather)
    frames = values.pop("frames", None)
    if frames is not None:
        frames = tuple(tuple(np.atleast_1d(frame).tolist()) for frame in frames)
    node_options = {key: values.pop(key) for key in ("opacity", "enabled") if key in values}
    return Node(name, operation.parameter_type(**values), mask, frames=frames, **node_options)


def create_fixed_node(
    label: str,
    before: Picture,
    after: Picture,
    regions: Iterable[tuple[Frame, Rect]] | None = None,
    history_entry: str = "",
) -> Node:
    """Create a node that writes the pixels in which `after` differs from `before`.

    `regions` limits the comparison to one rect for each listed frame.
    """
    if regions is None:
        regions = [(frame, Rect.from_shape(before.size)) for frame in before.list_frames()]
    patches = []
    for frame, region in regions:
        old, new = (picture.get_frame(frame)[region.slices] for picture in (before, after))
        is_changed = (view_as_unsigned(old) != view_as_unsigned(new)).any(axis=2)
        if is_changed.any():
            mask = MaskLayer.from_region(is_changed, region, before.size)
            patches.append(PixelPatch(frame=frame, mask=mask, values=new[is_changed]))
    parameters = FixedPixels(patches=tuple(patches), history_entry=history_entry)
    return Node(FIXED_PIXELS, parameters, label=label)
