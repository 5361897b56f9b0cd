"""Recognize detections that belong to the scene: stars, fluorescent spots and straight poles.

Each resembles a defect on its own, so it is rejected only if it is typical of the detections.
"""

import cv2
import numpy as np

from srf_studio.core.arrays import Array, Mask
from srf_studio.restore.defect_scales import reduce_plane

_MIN_TYPICAL_FRACTION = 0.65
_MAX_SKY_LEVEL = 90
_MAX_STAR_ELONGATION = 2.0
_MIN_STAR_SOLIDITY, _MIN_CLUSTER_SOLIDITY = 0.85, 0.5
_MIN_STAR_COUNT, _MIN_STAR_COUNT_FRACTION, _MIN_STAR_AREA_FRACTION = 5, 0.85, 0.3
_MIN_POLE_ELONGATION, _MIN_POLE_WIDTH = 8, 4


class _Components:
    """The connected components of a mask, with the axes of their equivalent rectangles."""

    def __init__(self, mask: Mask) -> None:
        self._shape = mask.shape
        self._rows, self._columns = rows, columns = np.nonzero(mask)
        labels = cv2.connectedComponents(mask.view(np.uint8))[1]
        self._labels = labels[rows, columns].astype(int) - 1
        self.areas = np.bincount(self._labels)
        y, x = (axis - self._compute_means(axis)[self._labels] for axis in (rows, columns))
        spread = self._compute_means(x * x + y * y)
        anisotropy = np.hypot(self._compute_means(x * x - y * y), self._compute_means(2 * x * y))
        self.lengths = np.sqrt(6 * (spread + anisotropy) + 1)
        self.elongations = self.lengths / np.sqrt(6 * (spread - anisotropy) + 1)
        self.solidities = self.areas * self.elongations / self.lengths**2
        """The area relative to the rectangle's: about 1 if convex, and less if ragged or curved."""

    def sample_plane(self, plane: Array) -> Array:
        """Return each component's mean of `plane`, which may have a reduced size."""
        rows = self._rows * plane.shape[0] // self._shape[0]
        return self._compute_means(plane[rows, self._columns * plane.shape[1] // self._shape[1]])

    def create_mask(self, is_selected: Mask) -> Mask:
        mask = np.zeros(self._shape, bool)
        mask[self._rows, self._columns] = is_selected[self._labels]
        return mask

    def _compute_means(self, values: Array) -> Array:
        return np.asarray(np.bincount(self._labels, values) / self.areas)


def select_components(candidates: Mask, seeds: Mask) -> Mask:
    """Return the connected components of `candidates` that contain a pixel of `seeds`."""
    selected = np.zeros_like(candidates)
    if seeds.any():
        label_count, raw_labels = cv2.connectedComponents(candidates.view(np.uint8))
        labels, is_selected = np.asarray(raw_labels, np.int32), np.zeros(label_count, bool)
        is_selected[labels[seeds]] = True
        selected[candidates] = is_selected[labels[candidates]]
    return selected


def find_star_field(detections: Mask, half_luminance: Array) -> Mask:
    """Return the bright, compact components on a dark background, if most components are such.

    `half_luminance` is the image at half the size of `detections`, in working units.
    """
    if not half_luminance.size:
        return np.zeros_like(detections)
    components = _Components(detections)
    background = components.sample_plane(cv2.medianBlur(reduce_plane(half_luminance, 8), 5))
    is_bright = components.sample_plane(half_luminance) > background
    is_bright &= background < _MAX_SKY_LEVEL
    is_star = is_bright & (components.elongations < _MAX_STAR_ELONGATION)
    is_star &= components.solidities > _MIN_STAR_SOLIDITY
    if is_star.sum() < _MIN_STAR_COUNT:
        return np.zeros_like(detections)
    is_majority = is_star.mean() >= _MIN_STAR_COUNT_FRACTION
    min_area_fraction = _MIN_STAR_AREA_FRACTION if is_majority else _MIN_TYPICAL_FRACTION
    is_star_field = components.areas[is_star].sum() >= min_area_fraction * components.areas.sum()
    # Close pairs of stars are elongated, and scratches much more so.
    is_compact = components.elongations < 2 * _MAX_STAR_ELONGATION
    is_compact &= components.solidities > _MIN_CLUSTER_SOLIDITY
    return components.create_mask(is_bright & is_compact & is_star_field)


def find_poles(detections: Mask) -> Mask:
    """Return the thick, straight components, if they make up most of `detections`."""
    components = _Components(detections)
    is_pole = components.elongations > _MIN_POLE_ELONGATION
    is_pole &= components.areas > _MIN_POLE_WIDTH * components.lengths
    is_typical = components.areas[is_pole].sum() >= _MIN_TYPICAL_FRACTION * components.areas.sum()
    return components.create_mask(is_pole & is_typical)
