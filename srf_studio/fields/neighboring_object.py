"""Find a sharp object that touches one side of a hole in a smooth or defocused background.

Interpolation would smear such an object across the hole, so it is filled as a separate layer.
Neither it nor the remnants of the removed object are a source of texture.
"""

import cv2
import numpy as np

from srf_studio.core.arrays import Array, Mask
from srf_studio.core.masks import compute_component_areas

_DETAIL_SUBSAMPLES = 3
_MIN_DETAIL_RATIO, _MIN_DETAIL = 3.0, 1.5
_MIN_OBJECT_RATIO = 2.0  # Of its peak detail to the threshold; clouds have less.
_BACKGROUND_QUANTILE, _OBJECT_QUANTILE = 0.3, 0.98
_MIN_FEATURE_PIXELS = 8
_MIN_CONTACT_PIXELS = 32
_MAX_CONTACT_ASPECT_RATIO, _MIN_HOLE_SIDE_FRACTION = 0.06, 0.35
_MIN_SALIENCE, _MIN_REMNANT_CONTRAST, _MAX_REMNANT_FRACTION = 8, 16, 0.05
_NORMAL_STEP_PIXELS, _ANTIALIAS_SIZE = 6, (7, 7)
# These are in pixels of the reduced image.
_RING_WIDTH, _CONTACT_RADIUS = 5, 3
_MAX_GAP_RADIUS, _MIN_OBJECT_RADIUS, _EXTENSION_RADIUS = 10, 5, 0.5
_REMNANT_DISTANCE, _MAX_REMNANT_PIXELS = 20, 150


class NeighboringObject:
    """An object's part in a hole, which mirrors its known pixels and has a sharp outline.

    `known` and `hole` have full size. `reduced_mask` covers the object at a reduced size, in which
    `hull` is the convex polygon of its contact with `hole`.
    """

    def __init__(self, known: Array, hole: Mask, reduced_mask: Mask, hull: Array) -> None:
        self.reduced_mask = reduced_mask
        scale = np.divide(hole.shape, reduced_mask.shape)[::-1]
        polygon = np.rint((hull + 0.5) * scale - 0.5).astype(np.int32)
        is_outside = cv2.fillConvexPoly(np.ones(hole.shape, np.uint8), polygon, [0])
        distance = cv2.distanceTransform(is_outside, cv2.DIST_L2, cv2.DIST_MASK_PRECISE)
        distance = cv2.blur(distance, _ANTIALIAS_SIZE)
        outline_width = 1 + np.sqrt(scale.mean())
        radius = _EXTENSION_RADIUS * scale.mean() + outline_width
        self._indices = np.nonzero((distance < radius) & hole)
        self._opacity = ((radius - distance[self._indices]) / outline_width).clip(0, 1)
        self._values = known[:, *_reflect_indices(hole, np.array(self._indices))]

    def draw_over(self, background: Array) -> Array:
        """Return a copy of the (C, H, W) `background` with the object's part in the hole."""
        rows, columns = self._indices
        result, covered = background.copy(), background[:, rows, columns]
        result[:, rows, columns] = covered + self._opacity * (self._values - covered)
        return result


def find_neighboring_object(known: Array, full_hole: Mask, hole: Mask) -> NeighboringObject | None:
    """Return the object beside `full_hole` in `known`. `hole` is a reduction of `full_hole`.

    Return None if there is no such object, or if its contact with the hole is not nearly straight.
    """
    distance = cv2.distanceTransform((~hole).view(np.uint8), cv2.DIST_L2, 3)
    is_measurable = distance > 1.5
    ring = is_measurable & (distance <= _RING_WIDTH)
    if not ring.any():
        return None
    detail = _measure_fine_detail(known[0], hole.shape)
    background_detail = float(np.quantile(detail[ring], _BACKGROUND_QUANTILE))
    threshold = max(_MIN_DETAIL_RATIO * background_detail, _MIN_DETAIL)
    is_sharp = is_measurable & (detail > threshold)
    is_sharp &= compute_component_areas(is_sharp) >= _MIN_FEATURE_PIXELS
    # Closing adds the object's smooth parts, and opening drops the background's isolated edges.
    closed = _apply_disk(cv2.MORPH_CLOSE, is_sharp, _MAX_GAP_RADIUS)
    objects = _apply_disk(cv2.MORPH_OPEN, closed, _MIN_OBJECT_RADIUS)
    with_corners = _apply_disk(cv2.MORPH_DILATE, objects, _CONTACT_RADIUS) & closed
    contact = _apply_disk(cv2.MORPH_GRADIENT, hole, 1) & hole
    contact &= _apply_disk(cv2.MORPH_DILATE, with_corners, _CONTACT_RADIUS)
    peak_detail = np.quantile((detail * objects)[ring], _OBJECT_QUANTILE)
    if contact.sum() < _MIN_CONTACT_PIXELS or peak_detail < _MIN_OBJECT_RATIO * threshold:
        return None
    polygon = cv2.convexHull(cv2.findNonZero(contact.view(np.uint8)))
    width, length = sorted(cv2.minAreaRect(polygon)[1])
    hull = cv2.fillConvexPoly(np.zeros(hole.shape, np.uint8), polygon, [1]).view(bool)
    surround = _apply_disk(cv2.MORPH_DILATE, hull, _RING_WIDTH)
    # An object that wraps around the hole, or lies on both of its sides, continues in it.
    adjacent = hole[surround & ~hull]
    is_one_sided = adjacent.sum() > _MIN_HOLE_SIDE_FRACTION * adjacent.size
    if width > _MAX_CONTACT_ASPECT_RATIO * length or not is_one_sided:
        return None
    return NeighboringObject(known, full_hole, objects | surround, polygon)


def find_remnants(luminance: Array, hole: Mask) -> Mask:
    """Return the small, isolated features near `hole`, such as the tip of the object's shadow."""
    if min(hole.shape) < 5:
        return np.zeros_like(hole)
    contrast = np.abs(luminance - cv2.medianBlur(luminance, 5))
    typical = cv2.medianBlur((4 * contrast).clip(0, 255).astype(np.uint8), 15) / np.float32(4)
    is_salient = ~hole & (contrast > np.maximum(_MIN_SALIENCE * typical, _MIN_REMNANT_CONTRAST))
    is_salient = _apply_disk(cv2.MORPH_DILATE, is_salient, 1)
    is_near = _apply_disk(cv2.MORPH_DILATE, hole, _REMNANT_DISTANCE)
    is_small = compute_component_areas(is_salient) < _MAX_REMNANT_PIXELS
    remnants = is_salient & is_near & is_small
    # Frequent features are the texture itself.
    is_rare = remnants.sum() < _MAX_REMNANT_FRACTION * np.sum(is_near & ~hole)
    return _apply_disk(cv2.MORPH_DILATE, remnants & is_rare, 1)


def _reflect_indices(hole: Mask, indices: Array) -> Array:
    """Return the mirror images of the (2, N) `indices` about the boundary of `hole`."""
    depth = cv2.distanceTransform(hole.view(np.uint8), cv2.DIST_L2, cv2.DIST_MASK_PRECISE)
    max_index = np.reshape(hole.shape, (2, 1)) - 1

    def sample_depth(positions: Array) -> Array:
        return np.asarray(depth[*positions.clip(0, max_index)])

    steps = _NORMAL_STEP_PIXELS * np.eye(2, dtype=int)[..., None]
    normals = np.array([sample_depth(indices + s) - sample_depth(indices - s) for s in steps])
    offsets = (2 * sample_depth(indices) - 1) * normals / (np.hypot(*normals) + 1e-6)
    return np.asarray(np.rint(indices - offsets), int).clip(0, max_index)


def _measure_fine_detail(luminance: Array, shape: tuple[int, ...]) -> Array:
    """Return, at the size `shape`, the RMS of the detail that is finer than its pixels."""
    size = np.minimum(np.multiply(shape, _DETAIL_SUBSAMPLES), luminance.shape)[::-1].tolist()
    fine = cv2.resize(luminance, size, interpolation=cv2.INTER_AREA)
    energy = np.square(fine - cv2.blur(fine, (3, 3)))
    detail: Array = np.sqrt(cv2.resize(energy, shape[::-1], interpolation=cv2.INTER_AREA))
    return detail


def _apply_disk(operation: int, mask: Mask, radius: int) -> Mask:
    """Apply an OpenCV morphological `operation` with a disk of `radius`."""
    disk = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (2 * radius + 1,) * 2)
    return cv2.morphologyEx(mask.view(np.uint8), operation, disk).view(bool)
