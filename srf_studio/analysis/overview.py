"""The structure tensor of a region at any zoom, at a cost proportional to the screen size.

Downsampling the image first would remove its finest lines. Instead, each cell of a coarse grid
samples the full-resolution gradient at its center.
"""

from typing import NamedTuple

import cv2
import numpy as np

from srf_studio.analysis.source import PixelSource
from srf_studio.analysis.tensor import (
    DERIVATIVE_TAPS,
    Tensor,
    compute_mean_tensor,
    compute_tensor_margin,
    compute_window_radius,
)
from srf_studio.core.arrays import Array, Rect

_TAP_COUNT = len(DERIVATIVE_TAPS)
_CELLS_PER_WINDOW = 4
_MIN_WINDOW_CELLS = 1.0  # A single gradient always has a coherence of 1.


class TensorField(NamedTuple):
    """One tensor per cell of `step` × `step` pixels, from the top left corner of `region`."""

    region: Rect
    step: int
    tensor: Tensor

    def downsample_to_step(self, step: int) -> "TensorField":
        """Average over cells of `step` pixels; `step` must be a multiple of `self.step`."""
        return TensorField(self.region, step, _compute_block_means(self.tensor, step // self.step))

    def copy_from(self, other: "TensorField", where: Array) -> None:
        """Copy from `other`, whose step must be 1, at the pixels where the mask `where` is true."""
        intersection = other.region.intersect_with(self.region)
        cells = Rect(*(-(-edge // self.step) for edge in intersection.relative_to(self.region)))
        if not cells.size:
            return
        top = self.region.top + cells.top * self.step - other.region.top
        left = self.region.left + cells.left * self.step - other.region.left
        rows, columns = cells.shape
        source_indices = np.ix_(
            top + np.arange(rows) * self.step, left + np.arange(columns) * self.step
        )
        for target_component, source_component in zip(self.tensor, other.tensor, strict=True):
            np.copyto(
                target_component[cells.slices],
                source_component[source_indices],
                where=where[source_indices],
            )


def compute_effective_rho(rho: float, step: int) -> float:
    """Return the ρ, in pixels, that `compute_tensor_field` uses at `step`."""
    return rho if step == 1 else max(rho, _MIN_WINDOW_CELLS * step)


def compute_tensor_field(
    source: PixelSource, region: Rect, rho: float, step: int = 1
) -> TensorField:
    """Compute the field of `region`, which must start at a multiple of `step`.

    With `step` 1, this is the tensor that `orientation` uses.
    """
    window = compute_effective_rho(rho, step) / step
    if step == 1:
        pixels, inner_slices = source.read_with_margin(region, compute_tensor_margin(rho))
        products = compute_mean_tensor(pixels, 0)
    else:
        context = region.expand_by(compute_window_radius(window) * step).intersect_with(
            source.bounds
        )
        inner_slices = Rect(*(-(-edge // step) for edge in region.relative_to(context))).slices
        products = Tensor(*_sample_gradient_products(source, context, step))
    missing = ~np.isfinite(products.xx + products.yy)
    if not missing.any():
        return TensorField(
            region, step, _smooth_products(products, window).crop_components(*inner_slices)
        )
    tensor = _smooth_products(
        products.map_components(lambda part: np.where(missing, 0, part)), window
    )
    tensor = tensor.map_components(lambda part: np.where(missing, np.nan, part))
    return TensorField(region, step, tensor.crop_components(*inner_slices))


def _smooth_products(products: Tensor, window: float) -> Tensor:
    """Smooth `products`; a large `window` uses a coarser grid, with no visible difference."""
    factor = int(window // _CELLS_PER_WINDOW)
    if factor < 2:
        return products.smooth_components(window)
    height, width = products.xx.shape
    coarse = _compute_block_means(products, factor).smooth_components(window / factor)
    return coarse.map_components(
        lambda part: cv2.resize(part, None, fx=factor, fy=factor)[:height, :width]
    )


def _compute_block_means(tensor: Tensor, factor: int) -> Tensor:
    rows, columns = tensor.xx.shape
    size = (-(-columns // factor), -(-rows // factor))

    def downsample_component(part: Array) -> Array:
        filled = cv2.copyMakeBorder(
            part, 0, -rows % factor, 0, -columns % factor, cv2.BORDER_REFLECT
        )
        return cv2.resize(cv2.patchNaNs(filled, 0), size, interpolation=cv2.INTER_AREA)

    return tensor.map_components(downsample_component)


def _sample_gradient_products(source: PixelSource, region: Rect, step: int) -> Array:
    """Return channel means of dx², dx·dy and dy² at each cell center, (3, rows, columns)."""
    from srf_studio.analysis.tensor_kernels import accumulate_band_products

    offset = step // 2 - _TAP_COUNT // 2
    bounds = source.bounds
    tops = np.clip(
        np.arange(region.top, region.bottom, step) + offset, 0, bounds.bottom - _TAP_COUNT
    )
    lefts = np.clip(
        np.arange(region.left, region.right, step) + offset, 0, bounds.right - _TAP_COUNT
    )
    products = np.zeros((len(tops), 3, len(lefts)), np.float32)
    if min(bounds.shape) >= _TAP_COUNT:
        left, right = int(lefts[0]), int(lefts[-1]) + _TAP_COUNT
        lefts -= left
        for top, row in zip(tops.tolist(), products, strict=True):
            band = np.ascontiguousarray(
                source.read_region(Rect(top, left, top + _TAP_COUNT, right)), np.float32
            )
            accumulate_band_products(band.reshape(_TAP_COUNT, -1), band.shape[2], lefts, row)
    return np.ascontiguousarray(products.swapaxes(0, 1))
