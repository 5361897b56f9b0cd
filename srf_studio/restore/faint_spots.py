"""Detect spots that are too faint or wide for a denoiser, on an otherwise flat background."""

import cv2
import numpy as np

from srf_studio.analysis.structure import LAPLACIAN_KERNEL
from srf_studio.core.arrays import Array

_SPOT_SIGMA, _BACKGROUND_SIZE = 2.3, 25
_RESPONSE_VARIANCE = 0.0137  # Of the filter that these define, for white noise of variance 1.
_VARIANCE_WINDOW = 17
_APERTURE = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (13, 13))
# Detections start at the first number of standard deviations, and are certain at the second.
_STRICT_THRESHOLDS, _SENSITIVE_THRESHOLDS = (3.7, 4.4), (2.0, 2.6)
_MAX_FLAT_RANGE = 0.05  # The estimate's range over 3×3 pixels, in units of the noise's σ.
_FLAT_FRACTION_RANGE = (0.4, 0.6)
_TAIL_SCORE, _BRIGHT_SCORE = 3.0, 8.0
_GAUSSIAN_TAIL_FRACTION = 0.00135
# Tail pixels come in clusters, so their count varies by about 3 times its square root.
_MIN_TAIL_RATIO, _TAIL_COUNT_TOLERANCE = 1.5, 10
_TINY = 1e-12


def compute_tail_score(excess: Array, variance: Array, skew: Array | float) -> Array:
    """Return how far `excess` lies above zero-mean noise, in σ, by Bernstein's tail bound."""
    score = clip_below(excess, 0)
    bound = skew * score
    bound *= 1 / 3
    bound += variance
    score /= np.sqrt(bound, out=bound)
    return score


def clip_below(values: Array, minimum: float) -> Array:
    """Return `numpy.maximum(values, minimum)`, which is not vectorized for a scalar."""
    return values.clip(minimum, np.inf)


def dilate_smoothly(weight: Array, aperture: Array) -> Array:
    """Spread a `weight` from 0 to 1 over `aperture`, with a soft edge."""
    # 8 bits are precise enough, and three times as fast.
    dilated = cv2.dilate(cv2.convertScaleAbs(weight, alpha=255), aperture)
    smooth: Array = cv2.blur(dilated, (3, 3)) / np.float32(255)
    return smooth


def normalize_range(values: Array, limits: tuple[float, float]) -> Array:
    """Map `limits` to 0 and 1, and clip."""
    normalized: Array = np.asarray(values - limits[0])
    normalized /= limits[1] - limits[0]
    return normalized.clip(0, 1, out=normalized)


def detect_faint_spots(
    noisy: Array, estimate: Array, variance: Array, skew: Array | float, *, is_spot_field: bool
) -> Array:
    """Return a weight that is 1 around each spot of the (H, W) sample `noisy`.

    `variance` and `skew` describe its noise. In a spot field, weaker peaks count as spots.
    """
    variance = _compute_mean(variance, _VARIANCE_WINDOW)
    thresholds = _SENSITIVE_THRESHOLDS if is_spot_field else _STRICT_THRESHOLDS
    weight = normalize_range(_score_response(_filter_spots(noisy), variance, skew), thresholds)
    # Among other structure, a peak is no evidence that the denoiser has missed something.
    local_range = cv2.morphologyEx(estimate, cv2.MORPH_GRADIENT, np.ones((3, 3), np.uint8))
    is_flat = np.square(local_range) < _MAX_FLAT_RANGE**2 * variance
    flat_fraction = _compute_mean(is_flat.astype(np.float32), _BACKGROUND_SIZE)
    weight *= normalize_range(flat_fraction, _FLAT_FRACTION_RANGE)
    return dilate_smoothly(weight, _APERTURE)


def detect_spot_field(patches: Array, minimum: float) -> bool:
    """Return whether `patches` (N, h, w) hold many more faint peaks than noise can explain.

    Noise and extended structure give as many troughs as peaks. `minimum` is the level of zero
    signal, and may be -inf.
    """
    peak_count = trough_count = pixel_count = 0
    for patch in patches:
        noisy = np.asarray(patch, np.float32)
        if not np.isfinite(noisy).all():
            continue
        detail = cv2.filter2D(noisy, -1, LAPLACIAN_KERNEL)
        variance = _compute_mean(detail * detail, _BACKGROUND_SIZE)
        skew = (
            variance / _compute_mean(noisy - minimum, _BACKGROUND_SIZE) if minimum > -np.inf else 0
        )
        response = _filter_spots(noisy)
        scores = _score_response(response, variance, skew)
        # A bright spot raises the background estimate, which makes troughs around it.
        is_far = cv2.dilate(scores, np.ones((_BACKGROUND_SIZE + 8,) * 2, np.uint8)) < _BRIGHT_SCORE
        peak_count += int(np.sum(scores[is_far] > _TAIL_SCORE))
        trough_count += int(np.sum(_score_response(-response, variance, 0)[is_far] > _TAIL_SCORE))
        pixel_count += int(is_far.sum())
    expected_count = max(trough_count, _GAUSSIAN_TAIL_FRACTION * pixel_count)
    tolerance = _TAIL_COUNT_TOLERANCE * (expected_count + 5) ** 0.5
    return bool(peak_count > _MIN_TAIL_RATIO * expected_count + tolerance)


def _filter_spots(noisy: Array) -> Array:
    smooth: Array = cv2.GaussianBlur(noisy, (13, 13), _SPOT_SIGMA, borderType=cv2.BORDER_REFLECT)
    smooth -= cv2.blur(noisy, (_BACKGROUND_SIZE,) * 2, borderType=cv2.BORDER_REFLECT)
    return smooth


def _score_response(response: Array, variance: Array, skew: Array | float) -> Array:
    return compute_tail_score(
        response, variance * _RESPONSE_VARIANCE, skew * (2 * _RESPONSE_VARIANCE)
    )


def _compute_mean(values: Array, size: int) -> Array:
    """Return the positive local mean of non-negative `values`, despite rounding errors."""
    return clip_below(cv2.blur(values, (size, size), borderType=cv2.BORDER_REFLECT), _TINY)
