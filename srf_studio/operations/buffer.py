"""The pixels that pass from one node to the next."""

from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np

from srf_studio.core.arrays import Array, Rect, get_float_dtype
from srf_studio.core.picture import Frame, Picture
from srf_studio.core.scratch import allocate_like
from srf_studio.operations.spec import ImageSpec

REMAINDER_SCALE = 127


@dataclass(frozen=True, eq=False)
class ImageBuffer:
    """A rounded image and its rounding error, so that errors don't accumulate along a pipeline.

    It needs half the memory of float32 for 8-bit data, and `picture` is always ready to display.
    """

    spec: ImageSpec
    picture: Picture
    remainder: Array | None = None
    """The exact minus the rounded values, times `REMAINDER_SCALE`: int8, (..., H, W, S)."""
    is_unbiased: bool = False
    """Whether rounding must keep local sums, because this or an earlier node preserves them."""
    cache: dict[Any, Any] = field(default_factory=dict)

    @classmethod
    def from_source(cls, source: Picture) -> Self:
        return cls(ImageSpec.from_source(source), source)

    def read_pixels(self, frame: Frame, region: Rect) -> Array:
        """Return a new (H, W, S) float array with the unrounded values of `region`."""
        pixels = self.picture.get_frame(frame)[region.slices]
        values = pixels.astype(get_float_dtype(pixels))
        if self.remainder is not None:
            values += self.remainder[frame][region.slices] * np.float32(1 / REMAINDER_SCALE)
        return values


def allocate_remainder(picture: Picture) -> Array:
    """Return a zero remainder; its untouched pages use no memory."""
    shape = (*picture.stack_shape, *picture.size, len(picture.samples))
    return allocate_like(picture.pixels, shape, np.int8)
