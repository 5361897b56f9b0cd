"""Interpolate a hole along the directions in which its two sides agree."""

import math

import cv2
import numpy as np

from srf_studio.core.arrays import Array, Mask
from srf_studio.core.compiled import compile_kernel

_DIRECTION_COUNT = 24
_MIN_ERROR = 4.0  # In squared working units.
_ERROR_SIGMA = 2.0
_ERROR_EXPONENT = 2.0
_OUTER_SAMPLE_DISTANCE = 4
_ONE_SIDED_SPAN_FACTOR = 6


def fill_directionally(layers: Array, hole: Mask, color_count: int) -> Array:
    """Return (C, H, W) `layers` with `hole` filled; the first `color_count` select directions.

    Each pixel is the mean of its linear interpolations along several directions. A direction's
    weight falls with the span, the difference between its ends, and the variation at each end.
    """
    known_weight = _blur_masked((~hole).astype(np.float32), ~hole, 1) + 1e-9
    pixels = np.dstack([_blur_masked(layer, ~hole, 1) / known_weight for layer in layers])
    depth = cv2.distanceTransform(hole.view(np.uint8), cv2.DIST_L2, 3)
    rows, columns = np.nonzero(hole)
    hole_weight = _blur_masked(hole.astype(np.float32), hole, _ERROR_SIGMA)[rows, columns]
    log_errors = np.zeros(hole.shape, np.float32)
    sums, total_weights = 1e-40 * layers[:, rows, columns].astype(float), 1e-40
    for angle in np.arange(_DIRECTION_COUNT) * (math.pi / _DIRECTION_COUNT):
        values, spans, errors = _interpolate_spans(pixels, depth, rows, columns, angle, color_count)
        log_errors[rows, columns] = np.log(errors)
        mean_log_errors = _blur_masked(log_errors, hole, _ERROR_SIGMA)[rows, columns] / hole_weight
        weights = np.exp(-_ERROR_EXPONENT * mean_log_errors.astype(float)) / spans**2
        sums, total_weights = sums + weights * values, total_weights + weights
    filled = layers.copy()
    filled[:, rows, columns] = sums / total_weights
    return filled


def _blur_masked(values: Array, mask: Mask, sigma: float) -> Array:
    return cv2.GaussianBlur(values * mask, (0, 0), sigma)


@compile_kernel
def _trace_ray(
    depth: Array, row: int, column: int, row_step: float, column_step: float, distance: float
) -> tuple[float, int, int]:
    """Return the distance and position of the first known pixel, or a distance of 0 if none."""
    while True:
        y, x = round(row + distance * row_step), round(column + distance * column_step)
        if not (0 <= y < depth.shape[0] and 0 <= x < depth.shape[1]):
            return 0.0, 0, 0
        if depth[y, x] == 0:
            return distance, y, x
        distance += max(depth[y, x] - 0.5, 1.0)


@compile_kernel
def _interpolate_spans(
    pixels: Array, depth: Array, rows: Array, columns: Array, angle: float, color_count: int
) -> tuple[Array, Array, Array]:
    """Return each hole pixel's interpolated values, effective span and expected squared error."""
    values = np.zeros((pixels.shape[2], len(rows)), np.float32)
    spans, errors = np.full(len(rows), np.inf), np.full(len(rows), _MIN_ERROR, np.float32)
    ends, distances = np.zeros((2, pixels.shape[2])), np.zeros(2)
    sine, cosine = math.sin(angle), math.cos(angle)
    for index in range(len(rows)):
        for side in range(2):
            ray = rows[index], columns[index], sine * (1 - 2 * side), cosine * (1 - 2 * side)
            distances[side], y, x = _trace_ray(depth, *ray, 1.0)
            for channel in range(len(values)):
                ends[side, channel] = pixels[y, x, channel]
            outer, y, x = _trace_ray(depth, *ray, distances[side] + _OUTER_SAMPLE_DISTANCE)
            for channel in range(color_count if distances[side] and outer else 0):
                errors[index] += 2 * (ends[side, channel] - pixels[y, x, channel]) ** 2
        total = distances[0] + distances[1]
        if distances[0] and distances[1]:
            fraction, spans[index] = distances[0] / total, distances[0] * distances[1] / total
            for channel in range(color_count):
                errors[index] += (ends[0, channel] - ends[1, channel]) ** 2
        elif total:  # One ray leaves the image.
            fraction, spans[index] = distances[1] / total, _ONE_SIDED_SPAN_FACTOR * total
            errors[index] *= 3
        else:
            continue
        for channel in range(len(values)):
            values[channel, index] = ends[0, channel] * (1 - fraction) + ends[1, channel] * fraction
    return values, spans, errors
