"""Remove hot and dead pixels: single-pixel outliers, sharper than any point spread function."""

import cv2
import numpy as np

from srf_studio.analysis.color import FROM_OPPONENT
from srf_studio.analysis.noise import PlaneNoise
from srf_studio.core.arrays import Array

NEIGHBOR_KERNEL = np.array([[1, 1, 1], [1, 0, 1], [1, 1, 1]], np.uint8)
_THRESHOLD_SIGMAS = 10
# A star or a highlight raises its neighbors by more than this fraction of its amplitude.
_MAX_NEIGHBOR_SPREAD = 0.25
_MAX_COLOR_SPREAD = 0.25


def remove_hot_pixels(channels: Array, noise: PlaneNoise, *, single_color_only: bool) -> Array:
    """Return the opponent `channels` with each outlier replaced by the median of its neighbors.

    A sensor site has one color, whereas a star or a printed dot of one pixel has all three.
    `single_color_only` keeps the latter.
    """
    luminance = channels[0]
    neighbor_max, neighbor_min = (
        cv2.dilate(luminance, NEIGHBOR_KERNEL),
        cv2.erode(luminance, NEIGHBOR_KERNEL),
    )
    excess = cv2.max(luminance - neighbor_max, neighbor_min - luminance)
    threshold = _THRESHOLD_SIGMAS * noise.sigma / len(channels) ** 0.5
    candidates = np.flatnonzero(excess > threshold * noise.knot_factors.min())
    rows, columns = np.unravel_index(candidates, luminance.shape)
    high, low, amplitude = (
        neighbor_max[rows, columns],
        neighbor_min[rows, columns],
        excess[rows, columns],
    )
    factor = np.interp(high, noise.knot_luminances, noise.knot_factors)
    is_hot = (
        (amplitude > threshold * factor)
        & (high - low < _MAX_NEIGHBOR_SPREAD * amplitude)
        & (high > low)
    )
    if not is_hot.any():
        return channels
    rows, columns = rows[is_hot], columns[is_hot]
    row_indices, column_indices = (
        np.pad(np.arange(length), 1, "reflect") for length in luminance.shape
    )
    neighbors = [
        channels[:, row_indices[rows + y], column_indices[columns + x]]
        for y, x in np.argwhere(NEIGHBOR_KERNEL)
    ]
    medians = np.median(neighbors, axis=0)
    if single_color_only:
        errors = np.sort(np.abs(FROM_OPPONENT @ (channels[:, rows, columns] - medians)), axis=0)
        is_hot = errors[1] < _MAX_COLOR_SPREAD * errors[2]
        rows, columns, medians = rows[is_hot], columns[is_hot], medians[:, is_hot]
    repaired = channels.copy()
    repaired[:, rows, columns] = medians
    return repaired
