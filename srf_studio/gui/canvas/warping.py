"""Resampling between the geometries of two steps, for display only."""

import math
from typing import cast

import cv2
import numpy as np

from srf_studio.core.arrays import Array, Rect
from srf_studio.core.geometry import warp_tile
from srf_studio.files.levels import Levels, get_full_scale, rescale_to_dtype
from srf_studio.gui.canvas.pyramid import Pyramid, get_level_shape
from srf_studio.operations.spec import ImageSpec

_TILE_SIZE = 2048  # OpenCV can't warp an image with a side above 32,767.


def has_same_geometry(first: ImageSpec, second: ImageSpec) -> bool:
    """Return whether the pixels of two specs correspond one to one, and have the same dtype."""
    return first.has_same_geometry(second) and first.dtype == second.dtype


def warp_pyramid(source: Pyramid, source_spec: ImageSpec, target_spec: ImageSpec) -> Pyramid:
    """Return `source` in the geometry of `target_spec`. Pixels are resampled when they are read."""
    if has_same_geometry(source_spec, target_spec):
        return source
    matrix = np.array(source_spec.transform) @ np.linalg.inv(target_spec.transform)
    levels = range(0, max(target_spec.size).bit_length(), 2)
    return Pyramid(*(cast(Array, _WarpedLevel(source, matrix, target_spec, n)) for n in levels))


class _WarpedLevel:
    """A read-only array that supports only slicing. `matrix` maps its level 0 to `source`."""

    def __init__(self, source: Pyramid, matrix: Array, spec: ImageSpec, level: int) -> None:
        self.shape = (*get_level_shape(spec.size, level), source.pixels.shape[2])
        self.dtype = np.dtype(spec.dtype)
        scale = 2**level * math.sqrt(abs(np.linalg.det(matrix)))
        self._source, self._source_level = source, max(math.floor(math.log2(scale) + 1e-6), 0)
        to_source = np.diag([0.5**self._source_level] * 2 + [1]) @ matrix
        self._matrix = np.linalg.inv(to_source @ np.diag([2**level] * 2 + [1]))
        is_aligned = np.allclose(self._matrix, self._matrix.round()) and math.isclose(
            abs(np.linalg.det(self._matrix)), 1
        )
        self._interpolation = cv2.INTER_NEAREST if is_aligned else cv2.INTER_LINEAR

    def __getitem__(self, slices: tuple[slice, slice]) -> Array:
        rows, columns = (range(self.shape[axis])[slices[axis]] for axis in (0, 1))
        region = Rect(rows.start, columns.start, rows.stop, columns.stop)
        pixels = np.zeros((*region.shape, self.shape[2]), self._source.pixels.dtype)
        source_size = get_level_shape(self._source.bounds.shape, self._source_level)
        for tile in region.iter_tiles(_TILE_SIZE, _TILE_SIZE):
            values = warp_tile(
                self._read_source, source_size, self._matrix, tile, self._interpolation
            )
            pixels[tile.relative_to(region).slices] = (
                values if pixels.dtype.kind == "f" else values.round()
            )
        if pixels.dtype == self.dtype:
            return pixels
        return rescale_to_dtype(pixels, Levels(0, get_full_scale(pixels.dtype)), self.dtype)

    def _read_source(self, region: Rect) -> Array:
        level = self._source_level
        values = self._source.read_region(Rect(*(edge << level for edge in region)), level)
        return values.astype(np.float32)
