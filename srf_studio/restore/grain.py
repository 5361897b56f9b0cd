"""Grain for a smooth fill, copied from around the hole to match its scale and color."""

import cv2
import numpy as np

from srf_studio.core.arrays import Array, Mask

_BLOCK_SIZE = 6
_CANDIDATE_COUNT = 48
_SEARCH_RADIUS = 30
_GRAIN_BLUR_SIGMA = 1.6
_GAIN = 1.2  # Compensates for selecting low-energy blocks and for the high-pass filter's loss.
_ENERGY_QUANTILE = 0.15  # Of the source block's energy: low enough to exclude edges.


def synthesize_grain(channels: Array, hole: Mask, seed: int) -> Array:
    """Return grain of shape (C, H, W), which is 0 outside `hole`.

    Each block copies the high-frequency detail of a nearby low-energy block.
    """
    grain = np.zeros_like(channels)
    height, width = hole.shape
    if min(height, width) < _BLOCK_SIZE:
        return grain
    detail = channels - np.array([cv2.GaussianBlur(c, (0, 0), _GRAIN_BLUR_SIGMA) for c in channels])
    energy, missing = (
        cv2.blur(values, (_BLOCK_SIZE, _BLOCK_SIZE), anchor=(0, 0))
        for values in (np.square(detail).sum(axis=0), hole.astype(np.float32))
    )
    energy[missing > 1e-3] = np.inf

    rows, columns = np.nonzero(hole)
    block_ids, block_index = np.unique(
        rows // _BLOCK_SIZE * width + columns // _BLOCK_SIZE, return_inverse=True
    )
    corners = np.array(np.divmod(block_ids, width)) * _BLOCK_SIZE
    shifts = np.random.default_rng(seed).integers(
        -_SEARCH_RADIUS, _SEARCH_RADIUS + 1, (2, len(block_ids), _CANDIDATE_COUNT)
    )
    tops, lefts = (corners[..., None] + shifts).clip(
        0, np.reshape(hole.shape, (2, 1, 1)) - _BLOCK_SIZE
    )
    energies = energy[tops, lefts]
    valid_counts = np.isfinite(energies).sum(axis=1)
    block_indices = np.arange(len(block_ids))
    selected = energies.argsort(axis=1)[
        block_indices, (valid_counts * _ENERGY_QUANTILE).astype(int)
    ]

    # Attenuate near the boundary, where the fill already contains some neighboring grain.
    depth = cv2.distanceTransform(hole.view(np.uint8), cv2.DIST_L2, 3)[rows, columns]
    amplitude = _GAIN * np.minimum(0.5 + depth / 5, 1) * (valid_counts > 0)[block_index]
    tops, lefts = (
        tops[block_indices, selected][block_index],
        lefts[block_indices, selected][block_index],
    )
    grain[:, rows, columns] = (
        detail[:, tops + rows % _BLOCK_SIZE, lefts + columns % _BLOCK_SIZE] * amplitude
    )
    return grain
