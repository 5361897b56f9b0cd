"""Scene descriptors: a bag of dense SIFT visual words (Gong et al. 2017)."""

import cv2
import numpy as np

from srf_studio.core.arrays import Array

VISUAL_WORD_COUNT = 200
DESCRIPTOR_SIZE = 128
_SMOOTHING_SIGMA = 1.0
_GRID_STEP = 8
_KEYPOINT_SIZE = 3.0
_SUPPORT_SIZE = 19
_ZERO_WEIGHT_GRADIENT, _FULL_WEIGHT_GRADIENT = 2.5, 5.0


def compute_dense_sift(luminance: Array) -> Array:
    """Return upright, about unit-norm descriptors (N, 128) on a grid of `luminance` (0 to 255).

    Low-contrast descriptors are attenuated, down to zero. SIFT would normalize them, so residual
    artifacts in smooth regions would be classified as texture.
    """
    smooth = cv2.GaussianBlur(np.clip(luminance, 0, 255), (0, 0), _SMOOTHING_SIGMA)
    rows, columns = (
        np.arange(min(_GRID_STEP, length) // 2, length, _GRID_STEP) for length in smooth.shape
    )
    points = [cv2.KeyPoint(float(x), float(y), _KEYPOINT_SIZE, 0) for y in rows for x in columns]
    # OpenCV's pyramid requires a minimum image size.
    padded = np.pad(cv2.convertScaleAbs(smooth), (0, _GRID_STEP), "edge")
    _, descriptors = cv2.SIFT.create().compute(padded, points)
    squared_gradients = (cv2.Sobel(smooth, -1, dx, 1 - dx, scale=1 / 8) ** 2 for dx in (0, 1))
    energy = cv2.blur(np.add(*squared_gradients), (_SUPPORT_SIZE, _SUPPORT_SIZE))[
        np.ix_(rows, columns)
    ].reshape(-1, 1)
    weight = (np.sqrt(np.abs(energy)) - _ZERO_WEIGHT_GRADIENT) / (
        _FULL_WEIGHT_GRADIENT - _ZERO_WEIGHT_GRADIENT
    )
    weighted: Array = descriptors / np.float32(512) * np.clip(weight, 0, 1)
    return weighted


def compute_word_histogram(descriptors: Array, vocabulary: Array) -> Array:
    """Return the fraction of `descriptors` nearest to each word of `vocabulary`."""
    words = vocabulary.astype(np.float32)
    nearest = np.argmin((words**2).sum(axis=1) - 2 * descriptors @ words.T, axis=1)
    return np.bincount(nearest, minlength=len(words)) / len(nearest)
