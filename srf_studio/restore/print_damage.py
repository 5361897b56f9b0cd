"""Find the faint damage of a print, given that its obvious damage has one polarity.

Cracks and abrasions expose the paper, and dust on a negative blocks light, so such an image's
defects are all bright or all dark. Weak detections of that polarity are then probably defects too.
"""

import math
from functools import reduce

import cv2
import numpy as np

from srf_studio.core.arrays import Array, Mask
from srf_studio.fields.defect_finder import compute_scan_weight
from srf_studio.restore.defect_filters import find_poles, select_components
from srf_studio.restore.defect_scales import reduce_plane

_MIN_SCAN_PROBABILITY = 0.3
_CONFIDENT_LOGIT = 3.5
_MIN_CONFIDENT_FRACTION, _MIN_CONFIDENT_PIXELS = 0.002, 150
_MIN_POLARITY_RATIO = 6
_RIDGE_KERNEL, _NEIGHBOR_KERNEL = np.ones((7, 7), np.uint8), np.ones((3, 3), np.uint8)
_WIDE_KERNEL = np.ones((9, 9), np.uint8)
_CROSS_KERNEL = cv2.getStructuringElement(cv2.MORPH_CROSS, (3, 3))
_SURROUND_REDUCTION, _SURROUND_SIZE = 2, (7, 7)
_NEUTRAL_SALIENCE, _LOGITS_PER_OCTAVE, _MAX_SPECK_LOGITS = 4.0, 2.5, 2.5
_MIN_CREASE_LOGIT, _MIN_CREASE_PEAK_LOGIT, _CREASE_LOGIT = -3.0, 1.5, 6.0
_MIN_CREASE_CONTRAST = 12  # In working units.
_GRAIN_FACTOR, _MIN_RELATIVE_CONTRAST = 2.5, 0.5
_MIN_CREASE_LENGTH = 28
_DIRECTION_COUNT, _SEGMENT_RADIUS = 12, 7


def adjust_logits_for_print(logits: Array, luminance: Array, scan_probability: float) -> Array:
    """Return `logits`, adjusted if the confident detections are many and of one polarity."""
    if scan_probability < _MIN_SCAN_PROBABILITY:
        return logits
    is_confident = logits > _CONFIDENT_LOGIT
    min_count = max(_MIN_CONFIDENT_PIXELS, _MIN_CONFIDENT_FRACTION * logits.size)
    if np.count_nonzero(is_confident) < min_count:
        return logits
    bright, dark = (
        cv2.morphologyEx(luminance, operation, _RIDGE_KERNEL)
        for operation in (cv2.MORPH_TOPHAT, cv2.MORPH_BLACKHAT)
    )
    bright_energy, dark_energy = (np.square(ridge[is_confident]).sum() for ridge in (bright, dark))
    if max(bright_energy, dark_energy) <= _MIN_POLARITY_RATIO * min(bright_energy, dark_energy):
        return logits
    if find_poles(select_components(logits > 0, is_confident)).any():
        return logits
    contrast = bright if bright_energy > dark_energy else dark
    # The network's outline of a confident detection is exact, and must not grow.
    is_isolated = cv2.dilate(is_confident.view(np.uint8), _WIDE_KERNEL) == 0
    adjusted = logits.copy()
    if scan_weight := compute_scan_weight(scan_probability):
        speck_logits = _compute_speck_logits(logits, luminance, contrast)
        adjusted += scan_weight * speck_logits * (is_isolated | (logits > 0))
    creases = _find_creases(logits, contrast)
    is_added = cv2.dilate(creases.view(np.uint8), _CROSS_KERNEL).view(bool) & is_isolated
    np.maximum(adjusted, 0, out=adjusted, where=is_added | creases)
    is_peak = creases & (logits > _MIN_CREASE_PEAK_LOGIT)
    np.maximum(adjusted, _CREASE_LOGIT, out=adjusted, where=is_peak)
    return adjusted


def _compute_speck_logits(logits: Array, luminance: Array, contrast: Array) -> Array:
    """Favor specks that stand out from a flat surround over highlights among other features."""
    weight = (cv2.dilate(logits, _NEIGHBOR_KERNEL) < 0) + np.float32(1e-3)
    total, mean, mean_square = (
        cv2.blur(reduce_plane(values, _SURROUND_REDUCTION), _SURROUND_SIZE)
        for values in (weight, weight * luminance, weight * luminance * luminance)
    )
    deviation = np.sqrt((mean_square / total - np.square(mean / total)).clip(1))
    salience: Array = cv2.dilate(contrast, _NEIGHBOR_KERNEL)
    salience /= cv2.resize(np.float32(_NEUTRAL_SALIENCE) * deviation, logits.shape[::-1])
    speck_logits: Array = np.log(salience.clip(0.1)) * (_LOGITS_PER_OCTAVE / math.log(2))
    speck_logits.clip(-_MAX_SPECK_LOGITS, _MAX_SPECK_LOGITS, out=speck_logits)
    # A penalty rejects a detection, but must not erode the outline of an accepted one.
    np.maximum(speck_logits, -logits.clip(0), out=speck_logits)
    return speck_logits


def _find_creases(logits: Array, contrast: Array) -> Mask:
    """Follow each detected ridge for as long as it has `contrast` and any response in `logits`."""
    contrast = cv2.GaussianBlur(contrast, (3, 3), 0)
    min_contrast = max(
        _MIN_CREASE_CONTRAST,
        _GRAIN_FACTOR * np.median(contrast[::4, ::4]),
        _MIN_RELATIVE_CONTRAST * np.median(contrast[logits > _CONFIDENT_LOGIT]),
    )
    is_ridge = (logits > _MIN_CREASE_LOGIT) & (contrast > min_contrast)
    # A response in a wide area is to texture or text.
    responses = (logits > _MIN_CREASE_LOGIT).view(np.uint8)
    is_ridge &= cv2.morphologyEx(responses, cv2.MORPH_OPEN, _WIDE_KERNEL) == 0
    # Dilation bridges the gaps in a crack, and opening by lines drops the features beside it.
    linked = cv2.dilate(is_ridge.view(np.uint8), _CROSS_KERNEL)
    lines = reduce(
        np.maximum,
        (cv2.morphologyEx(linked, cv2.MORPH_OPEN, kernel) for kernel in _create_line_kernels()),
    )
    is_ridge &= lines.view(bool)
    _, raw_labels, boxes, _ = cv2.connectedComponentsWithStats(lines)
    labels = np.asarray(raw_labels, np.int32)
    is_crease = np.zeros(len(boxes), bool)
    is_crease[labels[is_ridge & (logits > _MIN_CREASE_PEAK_LOGIT)]] = True
    is_crease &= np.hypot(boxes[:, 2], boxes[:, 3]) >= _MIN_CREASE_LENGTH
    is_ridge[is_ridge] = is_crease[labels[is_ridge]]
    return is_ridge


def _create_line_kernels() -> Array:
    """Return a centered line segment for each of `_DIRECTION_COUNT` directions."""
    kernels = np.zeros((_DIRECTION_COUNT, *[2 * _SEGMENT_RADIUS + 1] * 2), np.uint8)
    steps = np.arange(-_SEGMENT_RADIUS, _SEGMENT_RADIUS + 1)
    for index, kernel in enumerate(kernels):
        angle = np.pi * index / _DIRECTION_COUNT
        offsets = np.rint(np.outer([np.sin(angle), np.cos(angle)], steps)).astype(int)
        kernel[*offsets + _SEGMENT_RADIUS] = 1
    return kernels
