"""Shrink a residual where it is larger than the noise can explain.

Such a residual is signal: a weave or strokes that the model does not know, a star, or the edge of
a highlight.
"""

import cv2
import numpy as np

from srf_studio.analysis.noise_profile import PlaneNoise
from srf_studio.core.arrays import Array

_WINDOW = np.ones((5, 5), np.uint8)
# The largest plausible local energy over the noise variance, by the local contrast in σ. Beside
# strong contrast a denoiser removes less than all of the noise.
_TABLE_STEPS = 8
_STRICT_LIMIT_TABLE = np.interp(np.arange(256) / _TABLE_STEPS, (5, 8, 30), (2, 1, 0.5)).astype("f4")
_LOOSE_ENERGY_LIMIT = 30.0
# A solver's error grows with the contrast in its window, and beyond this exceeds the noise.
_HIGHLIGHT_SIGMAS, _HIGHLIGHT_WINDOW = 2000, np.ones((33, 33), np.uint8)
_POINT_SIGMAS = (7.5, 9.5)
_CHROMA_TOLERANCE = 5  # Excess luminance is evidence for the chroma only if it is gross.


def limit_residual(
    noisy: Array, residual: Array, noise: PlaneNoise, *, is_strict: bool, keeps_points: bool
) -> None:
    """Shrink the opponent `residual` (C, H, W) in place, given the `noisy` luminance (H, W).

    `is_strict` needs an accurate noise level. Otherwise only gross errors are removed.
    `keeps_points` keeps single-pixel outliers, and needs noise with Gaussian tails.
    """
    estimate, min_sigma = noisy - residual[0], min(noise.factors) * noise.luminance_sigma + 1e-10
    # A running sum, as in `cv2.blur`, would carry a highlight's rounding error along the row.
    taps = np.full(len(_WINDOW), 1 / len(_WINDOW), np.float32)
    energy = cv2.sepFilter2D(np.square(residual[0]), -1, taps, taps)
    limits = _compute_energy_limits(estimate, min_sigma, is_strict=is_strict)
    is_candidate = energy > limits * min_sigma**2
    if keeps_points:
        is_candidate |= np.abs(residual[0]) > _POINT_SIGMAS[0] * min_sigma
    indices = np.flatnonzero(is_candidate)
    energy, removed = energy.take(indices) + 1e-20, residual[0].take(indices)
    sigma = _interpolate_sigma(estimate.take(indices), noise)
    limit = limits.take(indices) if limits.ndim else limits
    weight = np.minimum(limit * sigma**2 / energy, 1) ** 1.5
    if keeps_points:
        neighbor_energy = np.maximum(energy - removed**2 / _WINDOW.size, sigma**2)
        weight *= np.interp(np.abs(removed) / np.sqrt(neighbor_energy), _POINT_SIGMAS, (1, 0))
    for index, channel in enumerate(residual):
        factor = np.minimum(_CHROMA_TOLERANCE * weight, 1) if index else weight
        channel.put(indices, channel.take(indices) * factor)


def _compute_energy_limits(estimate: Array, sigma: float, *, is_strict: bool) -> Array:
    """Return the largest plausible residual energy over `sigma`², per pixel or as a scalar."""
    limits: Array = np.array(_LOOSE_ENERGY_LIMIT, np.float32)
    if is_strict:
        contrast = cv2.morphologyEx(estimate, cv2.MORPH_GRADIENT, _WINDOW)
        limits = cv2.LUT(
            cv2.convertScaleAbs(contrast, alpha=_TABLE_STEPS / sigma), _STRICT_LIMIT_TABLE
        )
    if np.ptp(estimate) > _HIGHLIGHT_SIGMAS * sigma:
        contrast = cv2.morphologyEx(estimate, cv2.MORPH_GRADIENT, _HIGHLIGHT_WINDOW)
        limits = np.where(contrast > _HIGHLIGHT_SIGMAS * sigma, np.minimum(limits, 1), limits)
    return limits


def _interpolate_sigma(luminance: Array, noise: PlaneNoise) -> Array:
    """Return the σ at `luminance`. Above the last knot, rising noise continues as shot noise."""
    variances, knots = np.square(noise.knot_factors), noise.knots
    variance = np.interp(luminance, knots, variances)
    if knots[-1] > knots[0]:
        slope = max(variances[-1] - variances[0], 0) / (knots[-1] - knots[0])
        variance += slope * np.maximum(luminance - knots[-1], 0)
    sigma: Array = noise.luminance_sigma * np.sqrt(variance) + 1e-10
    return sigma
