"""Inference in the `stack` network, which denoises the middle three of nine consecutive planes."""

import math
from collections.abc import Iterator

import cv2
import numpy as np

from srf_studio.core.arrays import Array, Mask, Rect
from srf_studio.fields.model_file import load_model
from srf_studio.fields.runtime import load_result_network

GROUP_SIZE = 3
"""The number of planes that one run denoises. It reads as many more on either side."""
_ALIGNMENT = 8
_MARGIN = 16
_MAX_SPLIT_DEPTH = 3
_MAX_TILE_SIZE = 360  # The activations take about 1 kB per pixel.


def denoise_plane_group(planes: Array, noise_level: float, mask: Mask) -> Array:
    """Return the middle of (9, H, W) `planes` in working units, denoised at least within `mask`.

    H and W are multiples of 8. `noise_level` may be 0.35 to 1.4 times the RMS noise.
    """
    network = load_result_network(load_model(None, "stack"), "stages")
    estimates, bounds = planes[GROUP_SIZE:-GROUP_SIZE].copy(), Rect.from_shape(mask.shape)
    brightness = (cv2.blur(estimates.mean(0), (7, 7)) / 100 - 1).clip(-1.5, 2)[None]
    boxes = _cover_mask(mask.view(np.uint8), bounds, _MAX_SPLIT_DEPTH)
    for region in (tile for box in boxes for tile in _split_box(box)):
        window = _add_margin(region, mask)
        output = network(
            planes=planes[:, *window.slices] / noise_level, brightness=brightness[:, *window.slices]
        )[-1]
        estimates[:, *region.slices] = output[:, *region.relative_to(window).slices] * noise_level
    return estimates


def _split_box(box: Rect) -> Iterator[Rect]:
    sizes = (math.ceil(length / math.ceil(length / _MAX_TILE_SIZE)) for length in box.shape)
    return box.iter_tiles(*sizes)


def _add_margin(region: Rect, mask: Array) -> Rect:
    window = region.expand_by(_MARGIN).align_to_grid(_ALIGNMENT)
    return window.intersect_with(Rect.from_shape(mask.shape))


def _cover_mask(mask: Array, region: Rect, depth: int) -> list[Rect]:
    """Return rects that cover `mask` in `region`, halving it up to `depth` times if faster."""
    left, top, width, height = cv2.boundingRect(mask[region.slices])
    box = Rect(top, left, top + height, left + width).translate_by(region.top, region.left)
    if box.size == 0:
        return []
    candidates = [[box]]
    for size in ((-(-height // 2), width), (height, -(-width // 2))) if depth else ():
        halves = box.iter_tiles(*size)
        candidates.append([rect for half in halves for rect in _cover_mask(mask, half, depth - 1)])
    return min(candidates, key=lambda rects: sum(_add_margin(rect, mask).size for rect in rects))
