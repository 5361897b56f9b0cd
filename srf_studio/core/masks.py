"""The mask of a pipeline node: an immutable, cropped raster with a feather radius."""

from typing import Self

import cv2
import numpy as np
from pydantic import Field, PositiveInt, model_validator

from srf_studio.core.arrays import Array, Mask, Rect
from srf_studio.core.errors import InvalidInputError
from srf_studio.core.geometry import transform_rect, warp_tile
from srf_studio.core.parameters import ArrayParameter, Parameters

FULL_WEIGHT = 255
_MAX_GAUSSIAN_RADIUS = 16
_MIN_WEIGHT = 1e-3
_WARP_TILE_SIZE = 2048


class MaskLayer(Parameters):
    """Weights from 0 to 255. Create one with `from_array` or `from_region`."""

    size: tuple[PositiveInt, PositiveInt]
    """The (height, width) of the masked image."""
    region: Rect
    """The bounding rect of the non-zero weights."""
    data: ArrayParameter
    """The weights in `region`, with each row packed into bits if `is_binary`."""
    is_binary: bool
    feather: float = Field(default=0, ge=0, le=1000)
    """The width of the soft edge, in pixels."""
    transform: tuple[float, float, float, float, float, float] | None = None
    """The 2×3 matrix from the pipeline's source to this raster; None means the node's input."""

    @model_validator(mode="after")
    def _check_layout(self) -> Self:
        height, width = self.region.shape
        expected_shape = height, (width + 7) // 8 if self.is_binary else width
        if (self.data.shape, self.data.dtype) != (expected_shape, np.uint8) or (
            self.region.intersect_with(Rect.from_shape(self.size)) != self.region
        ):
            raise InvalidInputError(f"The mask data does not match its region {self.region}.")
        return self

    @classmethod
    def from_array(cls, values: Array, feather: float = 0) -> Self:
        """Create a mask from an (H, W) array of booleans or of uint8 weights."""
        height, width = values.shape
        return cls.from_region(values, Rect(0, 0, height, width), (height, width), feather)

    @classmethod
    def from_region(
        cls, values: Array, region: Rect, size: tuple[int, int], feather: float = 0
    ) -> Self:
        """Create a mask of `size` that has `values` in `region` and is zero elsewhere."""
        bounds = compute_nonzero_bounds(values)
        cropped = values[bounds.slices]
        is_binary = values.dtype == bool or not ((cropped > 0) & (cropped < FULL_WEIGHT)).any()
        return cls(
            size=size,
            region=bounds.translate_by(region.top, region.left) if bounds.size else bounds,
            data=np.packbits(cropped, axis=1) if is_binary else cropped,
            is_binary=is_binary,
            feather=feather,
        )

    def with_feather(self, feather: float) -> Self:
        return self.with_changes(feather=feather)

    def to_array(self, region: Rect | None = None) -> Array:
        """Return the uint8 weights of `region`, by default the whole image, without feathering."""
        region = Rect.from_shape(self.size) if region is None else region
        weights, overlap = np.zeros(region.shape, np.uint8), region.intersect_with(self.region)
        if overlap.size:
            rows, columns = overlap.relative_to(self.region).slices
            values = self.data[rows]
            if self.is_binary:
                values = np.unpackbits(values, axis=1, count=columns.stop)
                values *= FULL_WEIGHT
            weights[overlap.relative_to(region).slices] = values[:, columns]
        return weights

    def compute_weight(self, region: Rect, *, outward: bool = False) -> Array:
        """Return the feathered float32 weights of `region`, from 0 to 1.

        The soft edge lies inside the mask, or outside it if `outward` is set.
        """
        radius = round(self.feather)
        window = region.expand_by(radius).intersect_with(Rect.from_shape(self.size))
        values = self.to_array(window)
        weight: Array = np.divide(values, FULL_WEIGHT, dtype=np.float32)
        if radius and values.any() and not values.all():
            if outward:
                weight = np.maximum(weight, np.minimum(2 * _blur_values(weight, radius), 1))
                weight[weight < _MIN_WEIGHT] = 0
            else:
                # The blurred support is 0.5 at the edge, where the weight must reach 0.
                weight *= (2 * _blur_values((values > 0).astype(np.float32), radius) - 1).clip(0, 1)
        return weight[region.relative_to(window).slices]

    def apply_transform(self, matrix: Array, size: tuple[int, int]) -> Self:
        """Return this mask resampled by the 3×3 `matrix` into an image of `size`."""
        region = transform_rect(self.region.expand_by(1), matrix)
        region = region.intersect_with(Rect.from_shape(size))
        weights = np.zeros(region.shape, np.uint8)
        for tile in region.iter_tiles(_WARP_TILE_SIZE, _WARP_TILE_SIZE):
            weights[tile.relative_to(region).slices] = warp_tile(
                lambda window: self.to_array(window)[..., None],
                self.size,
                matrix,
                tile,
                cv2.INTER_LINEAR,
            )[..., 0]
        # Pixels that a crop had removed were not masked, so the border must not be replicated.
        is_covered = self._compute_coverage(matrix, region)
        weights *= is_covered
        # A low threshold keeps a hole over all the pixels that its content is resampled into.
        values = weights > FULL_WEIGHT // 4 if self.is_binary else weights
        scale = float(np.sqrt(abs(np.linalg.det(matrix))))
        return self.from_region(values, region, size, min(self.feather * scale, 1000))

    def _compute_coverage(self, matrix: Array, region: Rect) -> Array:
        """Return whether each pixel of `region` lies within the transformed image."""
        is_covered = np.ones(region.shape, bool)
        x = np.arange(region.left, region.right, dtype=np.float32) + 0.5
        y = np.arange(region.top, region.bottom, dtype=np.float32)[:, None] + 0.5
        rows = np.linalg.inv(matrix)[:2].astype(np.float32)
        for (x_factor, y_factor, offset), length in zip(rows, self.size[::-1], strict=True):
            is_covered &= x_factor * x >= -offset - y_factor * y
            is_covered &= x_factor * x <= length - offset - y_factor * y
        return is_covered


def compute_nonzero_bounds(values: Array) -> Rect:
    """Return the bounding rect of the non-zero entries of an (H, W) or (H, W, S) array."""
    rows = np.flatnonzero(values.any(axis=tuple(range(1, values.ndim))))
    if rows.size == 0:
        return Rect(0, 0, 0, 0)
    top, bottom = int(rows[0]), int(rows[-1]) + 1
    columns = np.flatnonzero(
        values[top:bottom].any(axis=0).reshape(values.shape[1], -1).any(axis=1)
    )
    return Rect(top, int(columns[0]), bottom, int(columns[-1]) + 1)


def _blur_values(values: Array, radius: int) -> Array:
    if radius <= _MAX_GAUSSIAN_RADIUS:
        return cv2.GaussianBlur(values, (2 * radius + 1,) * 2, radius / 2.5)
    # Three box filters approximate a Gaussian at a cost independent of the radius.
    for _ in range(3):
        values = cv2.blur(values, (radius // 3 * 2 + 1,) * 2)
    return values


def compute_component_areas(mask: Mask) -> Array:
    """Return the area of each pixel's connected component in `mask`, and 0 outside `mask`."""
    labels = cv2.connectedComponents(mask.view(np.uint8))[1][mask].astype(int)
    areas = np.zeros(mask.shape, np.int32)
    areas[mask] = np.bincount(labels)[labels]
    return areas
