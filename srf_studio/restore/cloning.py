"""Clone and heal: copy pixels from an offset, optionally matching the surrounding tones."""

import cv2
import numpy as np

from srf_studio.analysis.smooth_fill import downsample_by_two, fill_smoothly, upsample_channels
from srf_studio.core.arrays import Array, Mask, Rect, get_float_dtype

_COARSEST_SIZE = 8
_RELAXATION_COUNT = 24


def read_shifted(pixels: Array, region: Rect, offset: tuple[int, int]) -> Array:
    """Return `region` of `pixels` moved by `offset`, mirrored beyond the borders."""
    source = region.translate_by(*offset)
    rows, columns = (
        np.minimum(indices % (2 * length), (-1 - indices) % (2 * length))
        for indices, length in (
            (np.arange(source.top, source.bottom), pixels.shape[0]),
            (np.arange(source.left, source.right), pixels.shape[1]),
        )
    )
    shifted: Array = pixels[np.ix_(rows, columns)]
    return shifted


def heal_pixels(target: Array, source: Array, hole: Mask) -> Array:
    """Blend (H, W, S) `source` into `hole` of `target` in the gradient domain (Pérez et al. 2003).

    Non-finite values do not contribute to the boundary condition.
    """
    with np.errstate(invalid="ignore"):
        difference = np.subtract(target, source, dtype=get_float_dtype(target))
    missing = hole | ~np.isfinite(difference).all(axis=2)
    correction = _interpolate_harmonically(np.moveaxis(difference, 2, 0).astype("f4"), missing)
    healed: Array = source + np.moveaxis(correction, 0, 2)
    return healed


def _interpolate_harmonically(channels: Array, hole: Mask) -> Array:
    """Solve Laplace's equation in `hole` of (C, H, W) `channels` by cascadic multigrid."""
    filled = np.ascontiguousarray(fill_smoothly(channels, hole))
    if max(hole.shape) > _COARSEST_SIZE:
        # A coarse pixel is known if any of its pixels is, which keeps a thin boundary.
        half, has_known = downsample_by_two(filled, ~hole)
        if not has_known.all():
            coarse = _interpolate_harmonically(half, ~has_known)
            np.copyto(filled, upsample_channels(coarse, hole.shape), where=hole)
    for channel in filled:
        for _ in range(_RELAXATION_COUNT):
            cv2.copyTo(cv2.blur(channel, (3, 3)), hole.view(np.uint8), channel)
    return filled
