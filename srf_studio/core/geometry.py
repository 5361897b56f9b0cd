"""Affine transforms between images, as 3×3 matrices on (x, y) with pixel edges at integers."""

import math
from collections.abc import Callable

import cv2
import numpy as np

from srf_studio.core.arrays import Array, Rect

_INTERPOLATION_MARGIN = 4
_MAX_WARP_CHANNELS = 4
_TOLERANCE = 1e-6


def create_translation(x_offset: float, y_offset: float) -> Array:
    return np.array([[1, 0, x_offset], [0, 1, y_offset], [0, 0, 1]], float)


def is_identity(matrix: Array) -> bool:
    return bool(np.abs(matrix - np.eye(3)).max() < _TOLERANCE)


def transform_rect(rect: Rect, matrix: Array) -> Rect:
    """Return the bounding rect of the transformed `rect`."""
    corners = [(x, y, 1) for x in (rect.left, rect.right) for y in (rect.top, rect.bottom)]
    x, y, _ = matrix @ np.transpose(corners)
    top, left = (math.floor(values.min() + _TOLERANCE) for values in (y, x))
    bottom, right = (math.ceil(values.max() - _TOLERANCE) for values in (y, x))
    return Rect(top, left, bottom, right)


def warp_tile(
    read_region: Callable[[Rect], Array],
    input_size: tuple[int, int],
    matrix: Array,
    tile: Rect,
    interpolation: int,
) -> Array:
    """Return the (H, W, S) values of `tile` in the image transformed by `matrix`.

    `read_region` returns (H, W, S) input values. Beyond the input, its border is replicated.
    """
    inverse, (height, width) = np.linalg.inv(matrix), input_size
    top, left, bottom, right = transform_rect(tile, inverse).expand_by(_INTERPOLATION_MARGIN)
    window = Rect(min(top, height - 1), min(left, width - 1), max(bottom, 1), max(right, 1))
    window = window.intersect_with(Rect.from_shape(input_size))
    # OpenCV's integer coordinates are pixel centers.
    tile_to_window = (
        create_translation(-window.left - 0.5, -window.top - 0.5)
        @ inverse
        @ create_translation(tile.left + 0.5, tile.top + 0.5)
    )
    values = read_region(window)
    channel_groups = [
        cv2.warpAffine(
            np.ascontiguousarray(values[..., start : start + _MAX_WARP_CHANNELS]),
            tile_to_window[:2],
            tile.shape[::-1],
            flags=interpolation | cv2.WARP_INVERSE_MAP,
            borderMode=cv2.BORDER_REPLICATE,
        )
        for start in range(0, values.shape[2], _MAX_WARP_CHANNELS)
    ]
    return np.dstack(channel_groups)
