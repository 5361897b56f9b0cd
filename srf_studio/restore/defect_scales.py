"""Select the reductions at which to search an image for defects, and merge their scores."""

import math
from typing import Literal, NamedTuple

import cv2
import numpy as np

from srf_studio.core.arrays import Array, Mask

NETWORK_DEFECT_SIZE = 6
"""The width in pixels of the widest scratches that the network was trained to detect."""
_MIN_SHARP_RATIO = 0.7
_OVERSAMPLING_FACTOR = 1.25  # An enlarged photo reaches that ratio before its original size.
_EDGE_QUANTILE = 0.99
_MAX_EDGE_SAMPLES = 200_000
_SPECULATIVE_STEP = 3  # The network detects widths of 2 to `NETWORK_DEFECT_SIZE` pixels.
_MIN_REDUCED_SIDE, _MIN_SPECULATIVE_SIDE = 96, 260
_MIN_COVERED_FRACTION = 0.3


class SearchScale(NamedTuple):
    reduction: float
    role: Literal["oversampled", "primary", "speculative"]
    """Whether the scale is finer than the one at which the image is sharp, is it, or is coarser."""


def plan_search_scales(half_luminance: Array, defect_size: float | None) -> list[SearchScale]:
    """Return the reductions of 2 or more to search, finest first.

    They extend to the reduction at which the image is sharp or `defect_size` is the network's, and
    without `defect_size` speculatively beyond.
    """
    side = 2 * min(half_luminance.shape)
    if defect_size is None:
        primary = estimate_oversampling(half_luminance)
    else:
        primary = min(defect_size / NETWORK_DEFECT_SIZE, side / 16)
    if primary < math.sqrt(2):
        primary, scales = 1, []
    else:
        primary = max(primary, 2)
        scales = [
            SearchScale(primary / 2**octave, "oversampled" if octave else "primary")
            for octave in reversed(range(int(math.log2(primary))))
        ]
    reduction, min_side = _SPECULATIVE_STEP * primary, _MIN_REDUCED_SIDE
    while defect_size is None and side / reduction >= min_side:
        scales.append(SearchScale(reduction, "speculative"))
        reduction, min_side = _SPECULATIVE_STEP * reduction, _MIN_SPECULATIVE_SIDE
    return scales


def estimate_oversampling(half_luminance: Array) -> float:
    """Return the reduction at which the edges are as sharp as in a photo, or 1 if it is below 2.

    Edges are sharp where their contrast is nearly that of the next coarser octave.
    """
    reduction, previous_ratio = 2.0, None
    while 2 * min(half_luminance.shape) / reduction >= _MIN_REDUCED_SIDE:
        fine = reduce_plane(half_luminance, reduction / 2)
        ratio = _measure_edge_contrast(fine) / _measure_edge_contrast(reduce_plane(fine, 2))
        if ratio >= _MIN_SHARP_RATIO:
            if previous_ratio is None:
                return 1
            excess = (ratio - _MIN_SHARP_RATIO) / (ratio - previous_ratio)
            return _OVERSAMPLING_FACTOR * reduction / math.pow(2, excess / 2)
        reduction, previous_ratio = reduction * math.sqrt(2), ratio
    return reduction / math.sqrt(2) if previous_ratio is not None else 1


def reduce_plane(plane: Array, reduction: float) -> Array:
    size = [max(round(length / reduction), 1) for length in plane.shape[::-1]]
    return cv2.resize(plane, size, interpolation=cv2.INTER_AREA)


def find_covered_defects(candidates: Mask, finer_defects: Mask) -> Mask:
    """Return the components of reduced `candidates` that `finer_defects` outline more exactly."""
    coverage = cv2.resize(
        finer_defects.view(np.uint8) * np.uint8(255),
        candidates.shape[::-1],
        interpolation=cv2.INTER_AREA,
    )
    _, labels = cv2.connectedComponents(candidates.view(np.uint8))
    candidate_labels = labels[candidates].astype(int)
    covered_areas = np.bincount(candidate_labels, coverage[candidates] / 255)
    is_covered = covered_areas > _MIN_COVERED_FRACTION * np.bincount(candidate_labels)
    covered = np.zeros_like(candidates)
    covered[candidates] = is_covered[candidate_labels]
    return covered


def _measure_edge_contrast(luminance: Array) -> float:
    """Return a high quantile of the finest detail, less the part that grain explains."""
    step = math.ceil(math.sqrt(luminance.size / _MAX_EDGE_SAMPLES))
    detail = np.abs(luminance - cv2.GaussianBlur(luminance, (0, 0), 1))[::step, ::step]
    median, edge = np.quantile(detail, (0.5, _EDGE_QUANTILE))
    return math.sqrt(max(edge**2 - (3 * median) ** 2, 0)) + 0.05
