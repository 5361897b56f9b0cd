"""Array type aliases and the `Rect` type, shared by every layer."""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Mask = NDArray[np.bool_]


def get_float_dtype(pixels: Array) -> np.dtype[np.floating]:
    """Return the smallest float dtype, at least float32, that represents `pixels` exactly."""
    return np.promote_types(pixels.dtype, np.float32)


def map_planes(values: Array, filter_plane: Callable[[Array], Array]) -> Array:
    """Apply `filter_plane`, which keeps the shape, to each (H, W) plane of (..., H, W) `values`."""
    planes = values.reshape(-1, *values.shape[-2:])
    return np.array([filter_plane(plane) for plane in planes]).reshape(values.shape)


class Rect(NamedTuple):
    """A pixel rectangle; `bottom` and `right` are exclusive."""

    top: int
    left: int
    bottom: int
    right: int

    @classmethod
    def from_shape(cls, shape: tuple[int, ...]) -> Self:
        """Return the rect that covers an array whose `shape` starts with (rows, columns)."""
        return cls(0, 0, shape[0], shape[1])

    @property
    def shape(self) -> tuple[int, int]:
        return max(self.bottom - self.top, 0), max(self.right - self.left, 0)

    @property
    def size(self) -> int:
        return self.shape[0] * self.shape[1]

    @property
    def slices(self) -> tuple[slice, slice]:
        return slice(self.top, self.bottom), slice(self.left, self.right)

    def expand_by(self, margin: int) -> "Rect":
        return Rect(
            self.top - margin, self.left - margin, self.bottom + margin, self.right + margin
        )

    def align_to_grid(self, grid_size: int) -> "Rect":
        """Return the smallest enclosing rect whose edges are multiples of `grid_size`."""
        top, left, bottom, right = self
        return Rect(
            top - top % grid_size,
            left - left % grid_size,
            bottom + -bottom % grid_size,
            right + -right % grid_size,
        )

    def intersect_with(self, other: "Rect") -> "Rect":
        """Return the intersection with `other`; its `size` is 0 if they are disjoint."""
        top, left = max(self.top, other.top), max(self.left, other.left)
        bottom, right = min(self.bottom, other.bottom), min(self.right, other.right)
        return Rect(top, left, max(bottom, top), max(right, left))

    def relative_to(self, other: "Rect") -> "Rect":
        """Return this rect in coordinates whose origin is the top-left corner of `other`."""
        return self.translate_by(-other.top, -other.left)

    def translate_by(self, row_offset: int, column_offset: int) -> "Rect":
        return Rect(
            self.top + row_offset,
            self.left + column_offset,
            self.bottom + row_offset,
            self.right + column_offset,
        )

    def iter_tiles(self, height: int, width: int) -> Iterator["Rect"]:
        for top in range(self.top, self.bottom, height):
            for left in range(self.left, self.right, width):
                yield Rect(top, left, top + height, left + width).intersect_with(self)
