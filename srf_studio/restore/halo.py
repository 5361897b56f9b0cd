"""Detect the rim or halo that an object leaves outside a tight mask."""

import cv2
import numpy as np

from srf_studio.core.arrays import Array, Mask

MAX_HALO_PIXELS = 16
_RING_COUNT = MAX_HALO_PIXELS + 3
_MIN_PERIMETER_PIXELS = 100
_CORRELATION_LENGTH_PIXELS = 4
_ONSET_Z_SCORE, _TAIL_Z_SCORE = 5.0, 2.5
_MIN_ONSET_CONSISTENCY = 0.45
_MIN_SLOPE = 0.5  # In working units per pixel.
_MAX_RIM_PIXELS = 3
_RIM_SLOPE_RATIO, _RIM_SLOPE_FLOOR = 1.7, 2.0


def find_halo(channels: Array, hole: Mask) -> Mask:
    """Return `hole` with each component dilated over its halo in opponent `channels`.

    Values inside `hole` are ignored. A halo shows as an outward slope of the luminance that has one
    sign around the perimeter and decays; a rim as steep outward slopes of either sign.
    """
    left, top, width, height = cv2.boundingRect(hole.view(np.uint8))
    margin = _RING_COUNT + 2
    crop = np.s_[
        max(top - margin, 0) : top + height + margin, max(left - margin, 0) : left + width + margin
    ]
    result = hole.copy()
    if width and not hole[crop].all():
        result[crop] = _dilate_over_halo(channels[0][crop], hole[crop])
    return result


def _dilate_over_halo(luminance: Array, hole: Mask) -> Mask:
    distance, raw_labels = cv2.distanceTransformWithLabels((~hole).view(np.uint8), cv2.DIST_L2, 5)
    rings, labels = np.ceil(distance - 0.45), np.asarray(raw_labels, np.int32)
    rows, columns = np.nonzero((rings[1:-1, 1:-1] > 0) & (rings[1:-1, 1:-1] <= _RING_COUNT))
    rows, columns = rows + 1, columns + 1
    normals = np.array(
        [
            distance[rows + 1, columns] - distance[rows - 1, columns],
            distance[rows, columns + 1] - distance[rows, columns - 1],
        ]
    )
    steps = np.rint(normals / (np.hypot(*normals) + 1e-6)).astype(int)
    outer = rows + steps[0], columns + steps[1]
    is_valid = distance[outer] > distance[rows, columns]
    slopes = (luminance[outer] - luminance[rows, columns])[is_valid]
    rows, columns = rows[is_valid], columns[is_valid]
    bins = labels[rows, columns] * _RING_COUNT + rings[rows, columns].astype(int) - 1
    counts, sign_sums, log_magnitude_sums = (
        np.bincount(bins, weights, (int(labels.max()) + 1) * _RING_COUNT).reshape(-1, _RING_COUNT)
        for weights in (
            None,
            np.sign(slopes) * (np.abs(slopes) > _MIN_SLOPE),
            np.log(np.abs(slopes) + _RIM_SLOPE_FLOOR),
        )
    )
    safe_counts = np.maximum(counts, 1)
    widths = np.maximum(
        _measure_halo_widths(sign_sums / safe_counts, counts),
        _measure_rim_widths(np.exp(log_magnitude_sums / safe_counts), counts),
    )
    dilated: Mask = rings <= (widths * (counts[:, 0] >= _MIN_PERIMETER_PIXELS))[labels]
    return dilated


def _measure_halo_widths(mean_signs: Array, counts: Array) -> Array:
    """Return each component's number of leading rings whose slope has a consistent sign."""
    consistency = mean_signs * np.sign(mean_signs[:, :1])
    z_scores = consistency * np.sqrt(counts / _CORRELATION_LENGTH_PIXELS)
    widths = _count_leading((z_scores > _TAIL_Z_SCORE) & (consistency > 0.1))
    has_onset = (z_scores[:, 0] > _ONSET_Z_SCORE) & (consistency[:, 0] > _MIN_ONSET_CONSISTENCY)
    # A slope that does not decay is shading of the background.
    result: Array = widths * (has_onset & (widths <= MAX_HALO_PIXELS))
    return result


def _measure_rim_widths(mean_magnitudes: Array, counts: Array) -> Array:
    """Return each component's number of leading rings that are steeper than the next rings.

    `mean_magnitudes` are geometric means, so that one nearby edge is not taken for a rim.
    """
    reference = np.s_[:, _MAX_RIM_PIXELS : 2 * _MAX_RIM_PIXELS]
    threshold = _RIM_SLOPE_RATIO * mean_magnitudes[reference].max(axis=1)
    widths = _count_leading(mean_magnitudes[:, :_MAX_RIM_PIXELS] > threshold[:, None])
    result: Array = widths * (2 * counts[reference].min(axis=1) > counts[:, 0])
    return result


def _count_leading(flags: Mask) -> Array:
    counts: Array = np.logical_and.accumulate(flags, axis=1).sum(axis=1)
    return counts
