"""Rasterize mask shapes. Points are (x, y); a pixel is covered if the shape contains its center."""

import math
from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from srf_studio.core.arrays import Array, Mask, Rect
from srf_studio.core.masks import FULL_WEIGHT

Point = tuple[float, float]
_MAX_SEGMENT_LENGTH = 256  # Splitting a long segment keeps its cost proportional to its length.
_MIN_STROKE_RADIUS = 0.5**0.5  # A point then covers a pixel center wherever it lies.


def rasterize_stroke(segments: Sequence[tuple[Point, Point, float]], region: Rect) -> Mask:
    """Return the pixels of `region` under round-capped segments, each (start, end, width)."""
    bits = np.zeros(region.shape, bool)
    for start, end, width in segments:
        radius = max(width / 2, _MIN_STROKE_RADIUS)
        segment_count = math.ceil(math.dist(start, end) / max(_MAX_SEGMENT_LENGTH, width)) or 1
        for (x0, y0), (x1, y1) in pairwise(np.linspace(start, end, segment_count + 1).tolist()):
            box = _compute_bounds([(x0, y0), (x1, y1)]).expand_by(math.ceil(radius))
            box = box.intersect_with(region)
            if box.size:
                x, y = _get_offsets(box, (x0, y0))
                fraction = _project_offsets(x, y, x1 - x0, y1 - y0)
                distance_squared = (x - fraction * (x1 - x0)) ** 2 + (y - fraction * (y1 - y0)) ** 2
                bits[box.relative_to(region).slices] |= distance_squared <= radius**2
    return bits


def rasterize_polygon(vertices: Sequence[Point], region: Rect) -> Mask:
    """Return the pixels of `region` inside a closed polygon, by the non-zero winding rule."""
    height, width = region.shape
    crossings = np.zeros((height, width + 1), np.int8)
    for (x0, y0), (x1, y1) in pairwise([*vertices, *vertices[:1]]):
        top, bottom = (math.ceil(y - 0.5) for y in sorted((y0, y1)))
        rows = np.arange(max(top, region.top), min(bottom, region.bottom))
        if rows.size:
            x = x0 + (rows + 0.5 - y0) * (x1 - x0) / (y1 - y0)
            columns = np.ceil(x - 0.5 - region.left).clip(0, width).astype(int)
            crossings[rows - region.top, columns] += 1 if y1 > y0 else -1
    return np.asarray(crossings[:, :-1].cumsum(axis=1, dtype=np.int8) != 0)


def rasterize_gradient(start: Point, end: Point, region: Rect) -> Array:
    """Return uint8 weights of `region` that fall linearly from 255 at `start` to 0 at `end`."""
    weights = np.empty(region.shape, np.uint8)
    for band in region.iter_tiles(_MAX_SEGMENT_LENGTH, max(region.shape[1], 1)):
        fraction = _project_offsets(
            *_get_offsets(band, start), end[0] - start[0], end[1] - start[1]
        )
        weights[band.relative_to(region).slices] = np.rint(FULL_WEIGHT * (1 - fraction))
    return weights


def _compute_bounds(points: Sequence[Point]) -> Rect:
    x, y = zip(*points, strict=True)
    return Rect(math.floor(min(y)), math.floor(min(x)), math.ceil(max(y)), math.ceil(max(x)))


def _get_offsets(region: Rect, origin: Point) -> tuple[Array, Array]:
    """Return the x and y offsets of the pixel centers from `origin`, as a row and a column."""
    x = np.arange(region.left, region.right) + 0.5 - origin[0]
    y = np.arange(region.top, region.bottom) + 0.5 - origin[1]
    return x.astype(np.float32), y.astype(np.float32)[:, None]


def _project_offsets(x: Array, y: Array, x_extent: float, y_extent: float) -> Array:
    """Return the position of each offset along the extent vector, clipped to 0 to 1."""
    length_squared = max(x_extent**2 + y_extent**2, 1e-12)
    fraction: Array = x * (x_extent / length_squared) + y * (y_extent / length_squared)
    return fraction.clip(0, 1)
