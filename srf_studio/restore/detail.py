"""Return part of the removed luminance where the denoised image shows texture.

A network predicts the mean of all plausible textures, which has less contrast than any of them.
"""

import cv2
import numpy as np

from srf_studio.core.arrays import Array
from srf_studio.restore.faint_spots import normalize_range

_TEXTURE_SIGMA = 1.5
_RESIDUAL_SIGMA = 0.7  # The finest part of the residual is nearly all noise.
# Weights are computed at half resolution; these three sizes are in its pixels.
_ENERGY_WINDOW, _CONTRAST_SIGMA = 5, 1.2
_EDGE_FOOTPRINT = np.ones((5, 5), np.uint8)
# A weight is 0 at the first value of its range and 1 at the second. Contrasts are relative to the
# residual's root mean square.
_CORRELATION_RANGE = (0.7, 0.9)
_STRONG_CONTRAST_RANGE = (0.6, 1.2)
_FAINT_CONTRAST_RANGE = (0.025, 0.07)
_MAX_ADDED_CONTRAST = 0.3  # Stronger texture is certain, and would get halos.
_UNCERTAIN_DETAIL_RANGE = (0.2, 1.0)
_CORRELATED_GAIN, _UNCERTAIN_GAIN = 2.0, 0.7
_TINY = 1e-9


def compute_retained_detail(noisy: Array, residual: Array, detail: float) -> Array:
    """Return what to add to the (H, W) luminance estimate `noisy - residual`.

    Low values of `detail`, from 0 to 1, return only a residual that repeats the estimate's texture.
    Higher ones also return it in faint texture, and raise that texture's contrast. Nothing is
    added where the estimate is smooth.
    """
    estimate = noisy - residual
    texture = estimate - cv2.GaussianBlur(estimate, (7, 7), _TEXTURE_SIGMA)
    noise_level, contrast = (
        cv2.sqrt(np.abs(_compute_mean_product(values, values)) + _TINY)
        for values in (residual, texture)
    )
    correlation = _compute_mean_product(residual, texture) / (noise_level * contrast)
    weight = normalize_range(correlation, _CORRELATION_RANGE)
    weight *= normalize_range(contrast / noise_level, _STRONG_CONTRAST_RANGE)
    weight *= min(_CORRELATED_GAIN * detail, 1)
    retained: Array = residual * _upsample_map(weight, noisy.shape)
    if amount := float(normalize_range(np.array(detail), _UNCERTAIN_DETAIL_RANGE)):
        limit = _upsample_map(_MAX_ADDED_CONTRAST * noise_level, noisy.shape)
        smoothed = cv2.GaussianBlur(residual, (3, 3), _RESIDUAL_SIGMA)
        weight = amount * (1 - weight) * _detect_texture(cv2.pyrDown(estimate), noise_level)
        retained += _upsample_map(weight, noisy.shape) * (
            texture.clip(-limit, limit) + _UNCERTAIN_GAIN * smoothed
        )
    return retained


def _detect_texture(estimate: Array, noise_level: Array) -> Array:
    """Return 0 where `estimate` is smooth or has an isolated edge, and 1 where it has texture."""
    contrast = cv2.absdiff(estimate, cv2.GaussianBlur(estimate, (5, 5), _CONTRAST_SIGMA))
    contrast = cv2.blur(cv2.erode(cv2.blur(contrast, (3, 3)), _EDGE_FOOTPRINT), (3, 3))
    return normalize_range(contrast / noise_level, _FAINT_CONTRAST_RANGE)


def _compute_mean_product(first: Array, second: Array) -> Array:
    """Return the local mean of `first * second`, at half resolution."""
    return cv2.blur(cv2.pyrDown(first * second), (_ENERGY_WINDOW,) * 2)


def _upsample_map(values: Array, shape: tuple[int, ...]) -> Array:
    return cv2.resize(values, None, fx=2, fy=2)[: shape[0], : shape[1]]
