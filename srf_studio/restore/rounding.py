"""Rounding that keeps local sums, for data in which a fraction of one level is signal."""

from functools import cache

import numpy as np

from srf_studio.core.arrays import Array, Rect
from srf_studio.core.picture import Frame
from srf_studio.restore.plane_statistics import cast_to_dtype

ROUNDING_BLOCK_SIZE = 32
"""Tiles that are aligned to this grid are rounded exactly as the whole image would be."""
# Increments of low-discrepancy sequences over block rows, block columns and frames.
_ROW_INCREMENT, _COLUMN_INCREMENT, _FRAME_INCREMENT = 0.8191725134, 0.6710436067, 0.5497004779


def round_unbiased(
    values: Array, dtype: np.dtype[np.generic], origin: tuple[int, int] = (0, 0), frame: Frame = ()
) -> Array:
    """Cast (H, W, S) `values`, whose first pixel is at `origin` of `frame`, to `dtype`.

    Each value is rounded up or down, and its error is carried along a Z-order curve, so the sum
    over each block of the grid is off by less than 1. Integer values are unchanged.
    """
    if dtype.kind == "f" or values.dtype.kind != "f":
        return cast_to_dtype(values, dtype)
    size, sample_count = ROUNDING_BLOCK_SIZE, values.shape[2]
    region = Rect.from_shape(values.shape).translate_by(*origin)
    grid = region.align_to_grid(size)
    inner_slices = region.relative_to(grid).slices
    rounded = np.floor(values)
    fractions = np.zeros((*grid.shape, sample_count), values.dtype)
    with np.errstate(invalid="ignore"):
        np.subtract(values, rounded, out=fractions[inner_slices])
    fractions[np.isnan(fractions)] = 0
    rows, columns = np.ogrid[
        grid.top // size : grid.bottom // size, grid.left // size : grid.right // size
    ]
    offsets = (
        rows * _ROW_INCREMENT + columns * _COLUMN_INCREMENT + sum(frame) * _FRAME_INCREMENT + 0.5
    ) % 1
    blocks = fractions.reshape(rows.size, size, columns.size, size, sample_count)
    blocks = blocks.transpose(0, 2, 4, 1, 3)
    order, inverse_order = _get_z_order()
    curves = blocks.reshape(*blocks.shape[:3], -1).take(order, axis=3)
    totals = curves.astype(float)
    totals.cumsum(axis=3, out=totals)
    totals += offsets[..., None, None]
    carries = np.diff(totals.astype(np.int16), axis=3, prepend=np.int16(0))
    blocks[:] = carries.take(inverse_order, axis=3).reshape(blocks.shape)
    rounded += fractions[inner_slices]
    return cast_to_dtype(rounded, dtype)


@cache
def _get_z_order() -> tuple[Array, Array]:
    """Return the flat indices of a block's pixels along the curve, and the inverse order."""
    bits = np.arange(ROUNDING_BLOCK_SIZE.bit_length() - 1)
    index = np.arange(ROUNDING_BLOCK_SIZE**2)[:, None]
    rows, columns = (((index >> 2 * bits + shift & 1) << bits).sum(axis=1) for shift in (1, 0))
    order = rows * ROUNDING_BLOCK_SIZE + columns
    return order, np.argsort(order)
