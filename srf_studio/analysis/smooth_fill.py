"""Fast smooth interpolation of missing pixels with a push-pull pyramid."""

import cv2
import numpy as np

from srf_studio.core.arrays import Array, Mask


def fill_smoothly(channels: Array, hole: Mask) -> Array:
    """Return float32 (C, H, W) `channels` with `hole` filled; values in `hole` are ignored."""
    weights: list[Array] = [(~hole).astype(np.float32)]
    while len(weights) == 1 or (weights[-1].min() < 0.5 and weights[-1].size > 1):
        weights.append(cv2.pyrDown(weights[-1]))
    filled = np.array(channels, np.promote_types(channels.dtype, np.float32), order="C")
    for channel in filled:
        np.copyto(channel, 0, where=hole)
        coarse = _interpolate_push_pull(cv2.pyrDown(channel), weights[1:])
        np.copyto(channel, cv2.pyrUp(coarse)[: hole.shape[0], : hole.shape[1]], where=hole)
    return filled


def downsample_by_two(channels: Array, hole: Mask) -> tuple[Array, Mask]:
    """Halve the size of both, rounding up. A pixel is missing if any of its source pixels is."""
    size = (hole.shape[1] + 1) // 2, (hole.shape[0] + 1) // 2
    *half, missing = (
        cv2.resize(layer, size, interpolation=cv2.INTER_AREA)
        for layer in (*channels, hole.astype(np.float32))
    )
    return np.array(half), missing > 0.01


def upsample_channels(channels: Array, shape: tuple[int, ...]) -> Array:
    return np.array(
        [cv2.resize(channel, shape[::-1], interpolation=cv2.INTER_CUBIC) for channel in channels]
    )


def _interpolate_push_pull(weighted: Array, weights: list[Array]) -> Array:
    weight, *coarser_weights = weights
    mean: Array = weighted / np.maximum(weight, 1e-20)
    if not coarser_weights:
        return mean
    coarse = _interpolate_push_pull(cv2.pyrDown(weighted), coarser_weights)
    upsampled = cv2.pyrUp(coarse)[: weight.shape[0], : weight.shape[1]]
    filled: Array = upsampled + np.minimum(2 * weight, 1) * (mean - upsampled)
    return filled
