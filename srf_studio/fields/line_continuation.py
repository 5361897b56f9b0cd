"""Continue an edge or line through a hole along a polyline."""

from collections.abc import Sequence

import cv2
import numpy as np

from srf_studio.core.arrays import Array, Mask

_EXTENSION_PIXELS = 48
_END_WINDOW_PIXELS = 9


def continue_lines(
    layers: Array, hole: Mask, lines: Sequence[Array], half_width: int
) -> tuple[Array, Mask]:
    """Fill a strip of `hole` along each (N, 2) polyline of (row, column) points.

    The strip's cross-section is interpolated between those where the polyline, extended in a
    straight line at both ends, enters and leaves the hole. Return the (C, H, W) `layers` with the
    strips, and the remaining hole.
    """
    result, remaining = layers.copy(), hole.copy()
    for line in lines:
        points, is_drawn = _resample_polyline(line, hole)
        if np.count_nonzero(is_drawn) < 2:
            continue
        tangents = np.gradient(cv2.blur(points, (1, 2 * half_width + 1)), axis=0)
        normals = tangents[:, ::-1] * (1, -1) / (np.hypot(*tangents.T)[:, None] + 1e-9)
        offsets = np.arange(-half_width, half_width + 1)
        strip, is_filled = _fill_strip(layers, hole, points + offsets[:, None, None] * normals)
        rows, columns, steps = _find_strip_pixels(remaining, points, half_width)
        distances = ((np.column_stack([rows, columns]) - points[steps]) * normals[steps]).sum(1)
        positions = (distances + half_width).clip(0, 2 * half_width - 1e-6)
        lanes, fractions = positions.astype(int), positions % 1
        values = strip[:, lanes, steps] * (1 - fractions) + strip[:, lanes + 1, steps] * fractions
        is_written = is_drawn[steps] & is_filled[lanes] & is_filled[lanes + 1]
        result[:, rows[is_written], columns[is_written]] = values[:, is_written]
        remaining[rows[is_written], columns[is_written]] = False
    return result, remaining


def _resample_polyline(vertices: Array, hole: Mask) -> tuple[Array, Mask]:
    """Return the points within the image at one-pixel steps, and which are not extrapolated."""
    vertices = vertices[np.r_[True, np.diff(vertices, axis=0).any(axis=1)]]
    if len(vertices) < 2:
        return vertices, np.zeros(1, bool)
    max_position = np.subtract(hole.shape, 1)
    ends, tangents = vertices[[0, -1]], vertices[[0, -1]] - vertices[[1, -2]]
    # A line that is drawn into the hole and ends there continues only its visible side.
    is_hidden = hole[*np.rint(ends.clip(0, max_position)).astype(int).T]
    extensions = np.where(is_hidden & ~is_hidden[::-1], _END_WINDOW_PIXELS, _EXTENSION_PIXELS)
    first, last = ends + tangents * (extensions / np.hypot(*tangents.T))[:, None]
    vertices = np.vstack([first, vertices, last])
    lengths = np.r_[0, np.cumsum(np.hypot(*np.diff(vertices, axis=0).T))]
    steps = np.arange(0, lengths[-1])
    points = np.column_stack([np.interp(steps, lengths, axis) for axis in vertices.T])
    is_inside = ((points >= 0) & (points <= max_position)).all(axis=1)
    return points[is_inside], ((steps >= lengths[1]) & (steps <= lengths[-2]))[is_inside]


def _fill_strip(layers: Array, hole: Mask, coordinates: Array) -> tuple[Array, Mask]:
    """Sample `layers` at (lane, step, 2) `coordinates`, and interpolate each lane across `hole`.

    Return the (C, lane, step) values, and which lanes have any known sample.
    """
    y, x = np.moveaxis(coordinates.astype(np.float32), 2, 0)
    *samples, known_fraction = (
        cv2.remap(layer, x, y, cv2.INTER_LINEAR) for layer in (*layers, (~hole).astype(np.float32))
    )
    is_known = known_fraction > 0.99
    *sums, counts = (
        cv2.blur(values * is_known, (_END_WINDOW_PIXELS, 1))
        for values in (*samples, known_fraction)
    )
    strip, steps = np.zeros((len(layers), *is_known.shape)), np.arange(is_known.shape[1])
    is_filled = np.asarray(is_known.any(axis=1))
    for lane in np.flatnonzero(is_filled):
        known_steps = steps[is_known[lane]]
        for values, lane_sums in zip(strip, sums, strict=True):
            means = lane_sums[lane, known_steps] / counts[lane, known_steps]
            values[lane] = np.interp(steps, known_steps, means)
    return strip, is_filled


def _find_strip_pixels(hole: Mask, points: Array, half_width: int) -> tuple[Array, Array, Array]:
    """Return the row, column and nearest index in `points` of each hole pixel near `points`."""
    indices = np.full(hole.shape, -1)
    indices[*np.rint(points).astype(int).T] = np.arange(len(points))
    distance, labels = cv2.distanceTransformWithLabels(
        (indices < 0).view(np.uint8), cv2.DIST_L2, 5, labelType=cv2.DIST_LABEL_PIXEL
    )
    rows, columns = np.nonzero(hole & (distance <= half_width))
    return rows, columns, indices[indices >= 0][labels[rows, columns].astype(int) - 1]
