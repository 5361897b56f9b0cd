"""Correct a denoiser's residual so that the estimate keeps the input's local sums.

A denoiser shrinks faint spots toward their background. Their flux is returned where the input shows
a point source; what then remains of the residual is made to sum to zero in every neighborhood.
"""

import cv2
import numpy as np

from srf_studio.analysis.noise_profile import PlaneNoise
from srf_studio.core.arrays import Array, Mask
from srf_studio.restore.faint_spots import (
    clip_below,
    compute_tail_score,
    detect_faint_spots,
    dilate_smoothly,
    normalize_range,
)
from srf_studio.restore.hot_pixels import NEIGHBOR_KERNEL

INTENSITY_MARGIN = 40
"""The context, in pixels, that the correction needs."""

_NEIGHBORHOOD_SIZE = 39
_VARIANCE_SIGMA = 4.0
_SPOT_SIGMA = 2.0  # Nearly the best filter for point spread functions of σ from 0.7 to 1.7.
_CURVATURE_VARIANCE = 0.0062  # For white noise of variance 1.
_MAX_CORRELATION_GAIN = 3.0
_APERTURE = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (9, 9))
_FLUX_SIGMA = 1.4
# Detections start at the first number of standard deviations, and are certain at the second.
_SPOT_THRESHOLDS = (4.0, 5.0)
_PIXEL_THRESHOLDS = (4.0, 5.0)
_UNKNOWN_SKEW_THRESHOLDS = (6.0, 7.0)  # Shot noise still has a long tail, but of unknown length.
_SPOT_PROTECTION = 0.8  # The fraction by which a spot is exempt from balancing its neighborhood.
_TINY = 1e-12


def restore_intensity(
    noisy: Array,
    residual: Array,
    noise: PlaneNoise,
    minimum: float,
    missing: Mask | None,
    spot_weight: Array | float = 1.0,
    *,
    is_spot_field: bool = False,
) -> Array:
    """Return a residual with zero local sums, for one (H, W) sample in working units.

    `minimum` is the level of zero signal, below which the estimate does not go; it may be -inf.
    `spot_weight` is 0 where the estimate already has the spots' flux.
    """
    residual = np.minimum(residual, clip_below(noisy - minimum, 0))
    energy = residual * residual
    variance = _blur(energy, _VARIANCE_SIGMA) + _TINY
    # Low counts have a long upper tail. For Poisson noise, variance over mean is one photon's step.
    skew = (
        variance / clip_below(_blur(noisy, _VARIANCE_SIGMA) - minimum, _TINY)
        if np.isfinite(minimum)
        else 0.0
    )
    own_variance = energy / (2 * np.pi * _VARIANCE_SIGMA**2)
    neighbor_variance = clip_below(variance - own_variance, _TINY)
    peak = np.maximum(
        residual, spot_weight * (noisy - cv2.dilate(noisy - residual, NEIGHBOR_KERNEL))
    )
    thresholds = _PIXEL_THRESHOLDS if np.isfinite(minimum) else _UNKNOWN_SKEW_THRESHOLDS
    # The denoiser may have spread such a peak, so its neighbors get their input values too.
    residual *= 1 - cv2.dilate(
        _compute_confidence(peak, neighbor_variance, skew, thresholds),
        np.ones((3, 3), np.uint8),
    )
    # Correlated noise has more of its variance at the scale of a spot.
    finest, second = noise.levels[:2, 0]
    variance *= float(np.clip(second / (finest + _TINY), 1, _MAX_CORRELATION_GAIN)) ** 2
    spots = _detect_spots(noisy, variance, skew)
    # A per-pixel weight comes with an estimate from several planes, which sees fainter spots.
    if not isinstance(spot_weight, np.ndarray):
        faint_spots = detect_faint_spots(
            noisy, noisy - residual, variance, skew, is_spot_field=is_spot_field
        )
        spots = np.maximum(spots, faint_spots)
    residual -= spot_weight * spots * _blur(residual, _FLUX_SIGMA)
    # Dark pixels take a smaller weight, so that none is pushed below `minimum`.
    balance_weight = np.clip((noisy - residual - minimum) / (2 * noise.sigma), 1e-4, 1)
    balance_weight *= 1 - _SPOT_PROTECTION * spots
    if missing is not None:
        residual[missing], balance_weight[missing] = 0, 0
    balanced: Array = residual - balance_weight * _average_widely(
        residual / (_average_widely(balance_weight) + _TINY)
    )
    return balanced


def _detect_spots(noisy: Array, variance: Array, skew: Array | float) -> Array:
    """Return a weight that is 1 around peaks that curve down significantly in every direction."""
    smooth, scale = _blur(noisy, _SPOT_SIGMA), -(_SPOT_SIGMA**2) / 4
    xx, yy = (cv2.Sobel(smooth, -1, *order, scale=scale / 2) for order in ((2, 0), (0, 2)))
    # The smaller eigenvalue of the negative Hessian, in units of intensity.
    curvature = xx + yy - cv2.magnitude(xx - yy, cv2.Sobel(smooth, -1, 1, 1, scale=scale))
    weight = _compute_confidence(
        curvature,
        variance * _CURVATURE_VARIANCE,
        skew * (2 * _CURVATURE_VARIANCE),
        _SPOT_THRESHOLDS,
    )
    return dilate_smoothly(weight, _APERTURE)


def _compute_confidence(
    excess: Array, variance: Array, skew: Array | float, thresholds: tuple[float, float]
) -> Array:
    """Return 0 to 1 for how far `excess` lies above zero-mean noise."""
    return normalize_range(compute_tail_score(excess, variance, skew), thresholds)


def _average_widely(values: Array) -> Array:
    """Apply a triangular filter with mirrored borders, which is symmetric and keeps the sum."""
    for _ in range(2):
        values = cv2.blur(values, (_NEIGHBORHOOD_SIZE,) * 2, borderType=cv2.BORDER_REFLECT)
    return values


def _blur(values: Array, sigma: float) -> Array:
    size = 2 * round(2.5 * sigma) + 1
    return cv2.GaussianBlur(values, (size, size), sigma, borderType=cv2.BORDER_REFLECT)
