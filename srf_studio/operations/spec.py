"""The size, dtype, metadata and geometry of a node's output, known without rendering it."""

import math
import re
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import DTypeLike

from srf_studio.core.arrays import Array, Rect
from srf_studio.core.geometry import is_identity, transform_rect
from srf_studio.core.masks import MaskLayer
from srf_studio.core.metadata import Metadata
from srf_studio.core.picture import Picture

_OME_SIZE_PATTERN = re.compile(r'\b(Physical)?Size([XY])="([\d.eE+-]+)"')


@dataclass(frozen=True, eq=False)
class ImageSpec:
    template: Picture
    """The image, with a read-only zero-stride array of zeros as its pixels."""
    transform: Array
    """The 3×3 matrix from the pipeline's source to this image."""
    source_size: tuple[int, int]

    @classmethod
    def from_source(cls, source: Picture) -> Self:
        zeros = _broadcast_zeros(source.pixels.shape, source.pixels.dtype)
        return cls(source.with_pixels(zeros), np.eye(3), source.size)

    @property
    def size(self) -> tuple[int, int]:
        return self.template.size

    @property
    def bounds(self) -> Rect:
        return Rect.from_shape(self.size)

    @property
    def shape(self) -> tuple[int, ...]:
        return self.template.pixels.shape

    @property
    def dtype(self) -> np.dtype[Any]:
        return self.template.pixels.dtype

    @property
    def metadata(self) -> Metadata:
        return self.template.metadata

    @property
    def anchor_transform(self) -> tuple[float, ...]:
        """`transform` in the form that masks and parameters store."""
        return tuple(self.transform[:2].ravel().tolist())

    def with_dtype(self, dtype: DTypeLike) -> Self:
        return replace(
            self, template=self.template.with_pixels(_broadcast_zeros(self.shape, dtype))
        )

    def with_metadata(self, **changes: Any) -> Self:
        return replace(self, template=self.template.with_metadata(**changes))

    def with_geometry(self, matrix: Array, size: tuple[int, int]) -> Self:
        """Return the spec of this image transformed by the 2×3 or 3×3 `matrix`, with `size`.

        The resolution and the physical pixel size are updated to match.
        """
        matrix = np.vstack([np.asarray(matrix, float)[:2], [0, 0, 1]])
        row_axis = len(self.template.stack_shape)
        shape = (*self.shape[:row_axis], *size, *self.shape[row_axis + 2 :])
        template = replace(
            self.template,
            pixels=_broadcast_zeros(shape, self.dtype),
            metadata=_transform_metadata(self, np.linalg.inv(matrix), shape, size),
        )
        return replace(self, template=template, transform=matrix @ self.transform)

    def has_same_geometry(self, other: "ImageSpec") -> bool:
        return self.size == other.size and np.array_equal(self.transform, other.transform)

    def map_rect(self, rect: Rect, target: "ImageSpec") -> Rect:
        """Return the part of `target` that corresponds to `rect` in this image; it may be empty.

        Under a rotation the rect moves with its center, and keeps its area.
        """
        matrix = target.transform @ np.linalg.inv(self.transform)
        center = np.array([(rect.left + rect.right) / 2, (rect.top + rect.bottom) / 2, 1])
        linear_part = matrix[:2, :2]
        is_dominant = np.abs(linear_part) >= np.abs(linear_part).max(axis=1, keepdims=True)
        axis_aligned = np.eye(3)
        axis_aligned[:2, :2] = is_dominant * np.linalg.norm(linear_part, axis=1, keepdims=True)
        axis_aligned[:2, 2] = np.rint((matrix @ center - axis_aligned @ center)[:2])
        return transform_rect(rect, axis_aligned).intersect_with(target.bounds)

    def map_mask(self, mask: MaskLayer, target: "ImageSpec") -> MaskLayer:
        """Return `mask` in the geometry of `target`. Without a transform, it is in this image's."""
        transform = self.transform
        if mask.transform is not None:
            transform = np.reshape([*mask.transform, 0, 0, 1], (3, 3))
        matrix = target.transform @ np.linalg.inv(transform)
        if mask.size == target.size and is_identity(matrix):
            return mask
        return mask.apply_transform(matrix, target.size)

    def anchor_mask(self, mask: MaskLayer) -> MaskLayer:
        """Record that `mask` is in this image's geometry, unless it already has a transform."""
        if mask.transform is not None:
            return mask
        return mask.with_changes(transform=self.anchor_transform)


def _broadcast_zeros(shape: tuple[int, ...], dtype: DTypeLike) -> Array:
    return np.broadcast_to(np.zeros((), dtype), shape)


def _transform_metadata(
    spec: ImageSpec, inverse: Array, shape: tuple[int, ...], size: tuple[int, int]
) -> Metadata:
    def transform_pixel_size(x_size: float, y_size: float) -> tuple[float, float]:
        new_x_size, new_y_size = (
            math.hypot(x_size * inverse[0, axis], y_size * inverse[1, axis]) for axis in (0, 1)
        )
        return new_x_size, new_y_size

    metadata = spec.metadata
    if metadata.resolution is not None and all(metadata.resolution):
        x_size, y_size = transform_pixel_size(*(1 / value for value in metadata.resolution))
        resolution = float(f"{1 / x_size:.12g}"), float(f"{1 / y_size:.12g}")
        metadata = replace(metadata, resolution=resolution)
    header = metadata.stack
    if header is None or header.shape != spec.shape:
        return metadata
    description = header.description
    if header.kind == "ome":
        old_sizes = {
            axis: float(value)
            for prefix, axis, value in reversed(_OME_SIZE_PATTERN.findall(description))
            if prefix
        }
        x_size, y_size = transform_pixel_size(old_sizes.get("X", 1), old_sizes.get("Y", 1))
        new_values = {
            (None, "X"): size[1],
            (None, "Y"): size[0],
            ("Physical", "X"): x_size,
            ("Physical", "Y"): y_size,
        }
        description = _OME_SIZE_PATTERN.sub(
            lambda match: f'{match[1] or ""}Size{match[2]}="{new_values[match[1], match[2]]:.12g}"',
            description,
        )
    return replace(metadata, stack=replace(header, shape=shape, description=description))
