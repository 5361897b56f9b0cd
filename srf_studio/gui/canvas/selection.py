"""Operations on masks of booleans or uint8 weights. A Selection is a region and its new values."""

from collections.abc import Callable, Generator

import cv2
import numpy as np

from srf_studio.core.arrays import Array, Mask, Rect
from srf_studio.core.masks import FULL_WEIGHT, compute_nonzero_bounds
from srf_studio.core.picture import Frame, Picture
from srf_studio.restore.halo import MAX_HALO_PIXELS
from srf_studio.restore.selection import extend_mask_over_halo

Selection = tuple[Rect, Array | bool]

_STRIP_HEIGHT = 256
_HALO_TILE_SIZE = 512


def grow_or_shrink_mask(mask: Array, radius: int) -> Selection:
    """Dilate `mask` by `radius` pixels, or erode it if `radius` is negative."""
    region = compute_nonzero_bounds(mask)
    if region.size == 0:
        return region, False
    region = region.expand_by(abs(radius)).intersect_with(Rect.from_shape(mask.shape))
    kernel = np.ones((2 * abs(radius) + 1,) * 2, np.uint8)
    morphology_function = cv2.dilate if radius > 0 else cv2.erode
    return region, morphology_function(mask[region.slices].view(np.uint8), kernel).view(mask.dtype)


def invert_mask(mask: Array) -> Selection:
    return Rect.from_shape(mask.shape), ~mask


def clear_mask(mask: Array) -> Selection:
    return compute_nonzero_bounds(mask), False


def combine_masks(mask: Array, selected: Array, *, additive: bool) -> Selection:
    region = compute_nonzero_bounds(selected)
    old, new = mask[region.slices], _convert_like(selected[region.slices], mask)
    return region, np.maximum(old, new) if additive else np.minimum(old, ~new)


def replace_mask(mask: Array, selected: Mask) -> Selection:
    return Rect.from_shape(mask.shape), _convert_like(selected, mask)


def _convert_like(values: Array, mask: Array) -> Array:
    return values if values.dtype == mask.dtype else values * np.uint8(FULL_WEIGHT)


def cover_halo(picture: Picture, frame: Frame, mask: Mask, selection: Selection) -> Selection:
    """Extend `selection`, a change to `mask`, over the halo around the pixels that it adds."""
    region, values = selection
    if region.size == 0:
        return selection
    window = region.expand_by(2 * MAX_HALO_PIXELS).intersect_with(Rect.from_shape(mask.shape))
    hole = mask[window.slices].copy()
    hole[region.relative_to(window).slices] = values
    plane, extended, bounds = picture.only(frame), hole.copy(), Rect.from_shape(hole.shape)
    kernel = np.ones((2 * MAX_HALO_PIXELS + 1,) * 2, np.uint8)
    # With tiles, the cost follows the length of a stroke, not the area of its bounds.
    for tile in bounds.iter_tiles(_HALO_TILE_SIZE, _HALO_TILE_SIZE):
        slices = tile.expand_by(2 * MAX_HALO_PIXELS).intersect_with(bounds).slices
        is_added = hole[slices] & ~mask[window.slices][slices]
        if is_added.any() and not hole[slices].all():
            pixels = plane.with_pixels(plane.pixels[window.slices][slices])
            # Halos elsewhere were covered before, or have been erased on purpose.
            is_near = cv2.dilate(is_added.view(np.uint8), kernel).view(bool)
            extended[slices] |= extend_mask_over_halo(pixels, hole[slices]) & is_near
    return window, extended


def count_mask_regions(mask: Mask) -> int:
    """Count the connected components of `mask`, excluding those inside another's hole."""
    contours, _ = cv2.findContours(mask.view(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
    return len(contours)


def select_similar_colors(
    pixels: Array,
    display_transform: Callable[[Array], Array],
    seed: tuple[int, int],
    tolerance: float,
    *,
    contiguous: bool,
) -> Generator[None, None, Mask]:
    """Return a mask of the pixels whose display color is similar to that at `seed` (x, y).

    `tolerance` ranges from 0 to 1. The generator yields after each strip to allow cancellation.
    """
    x, y = seed
    color = display_transform(pixels[y : y + 1, x : x + 1])[0, 0].astype(float)
    low, high = color - round(255 * tolerance), color + round(255 * tolerance)
    similar = np.empty(pixels.shape[:2], np.uint8)
    for strip in Rect.from_shape(pixels.shape).iter_tiles(_STRIP_HEIGHT, pixels.shape[1]):
        similar[strip.slices] = cv2.inRange(display_transform(pixels[strip.slices]), low, high)
        yield
    if contiguous:
        cv2.floodFill(similar, None, seed, (1,), flags=8)
    selected: Mask = similar == (1 if contiguous else 255)
    return selected
