"""The opponent color space: luminance, red–blue and green–magenta."""

import cv2
import numpy as np

from srf_studio.core.arrays import Array

OPPONENT_NAMES = ("Luminance", "Red–blue", "Green–magenta")

_DIRECTIONS = np.array([[1, 1, 1], [1, 0, -1], [-1, 2, -1]])
_ORTHONORMAL = _DIRECTIONS / np.linalg.norm(_DIRECTIONS, axis=1, keepdims=True)
# Scaled so that luminance is the mean of red, green and blue: a gray image keeps its values, and
# white noise of σ per RGB channel becomes white noise of σ/√3 per opponent channel.
TO_OPPONENT = (_ORTHONORMAL / np.sqrt(3)).astype(np.float32)
FROM_OPPONENT = (_ORTHONORMAL.T * np.sqrt(3)).astype(np.float32)


def convert_to_opponent(pixels: Array) -> Array:
    """Convert gray (H, W, 1) or RGB (H, W, 3) `pixels` to float32 opponent channels (C, H, W)."""
    pixels = np.ascontiguousarray(pixels, np.float32)
    if pixels.shape[2] == 1:
        return np.moveaxis(pixels, 2, 0)
    channels = np.empty((3, *pixels.shape[:2]), np.float32)
    if channels.size:
        cv2.split(cv2.transform(pixels, TO_OPPONENT), list(channels))
    return channels


def convert_from_opponent(channels: Array, gains: Array | float = 1.0) -> Array:
    """Multiply `channels` by `gains` and invert `convert_to_opponent`, returning a new array."""
    gains = np.asarray(gains, np.float32)
    pixels: Array = (
        np.moveaxis(channels, 0, 2) * gains
        if len(channels) == 1
        else cv2.transform(cv2.merge(list(channels)), FROM_OPPONENT * gains)
    )
    return pixels
