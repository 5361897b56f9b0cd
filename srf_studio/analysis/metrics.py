"""Full-reference image quality metrics."""

import math

import cv2
import numpy as np

from srf_studio.core.arrays import Array
from srf_studio.core.errors import InvalidInputError

_SSIM_SIGMA = 1.5
_SSIM_RADIUS = 5


def compute_psnr(estimate: Array, reference: Array, *, peak: float = 255.0) -> float:
    """Return the peak signal-to-noise ratio in dB for range `peak`; inf for identical images."""
    first, second = _normalize_pair(estimate, reference, peak)
    error = cv2.norm(first.ravel(), second.ravel(), cv2.NORM_L2SQR) / first.size
    return math.inf if error == 0 else -10 * math.log10(error)


def compute_ssim(estimate: Array, reference: Array, *, peak: float = 255.0) -> float:
    """Return the channel-averaged SSIM (Wang et al. 2004) of (H, W) or (H, W, C) images."""
    first, second = map(np.atleast_3d, _normalize_pair(estimate, reference, peak))
    return float(
        np.mean(
            [_compute_channel_ssim(first[..., c], second[..., c]) for c in range(first.shape[2])]
        )
    )


def _normalize_pair(estimate: Array, reference: Array, peak: float) -> tuple[Array, Array]:
    """Divide both images by `peak`. A sample that is non-finite in either is set to 0 in both."""
    if estimate.shape != reference.shape:
        raise InvalidInputError(
            f"The image has shape {estimate.shape}, but the reference has shape {reference.shape}."
        )
    precision = np.result_type(estimate, reference, np.float32)
    first, second = (np.divide(array, peak, dtype=precision) for array in (estimate, reference))
    is_invalid = ~(np.isfinite(first) & np.isfinite(second))
    first[is_invalid] = second[is_invalid] = 0
    return first, second


def _compute_channel_ssim(first: Array, second: Array) -> float:
    def apply_window(array: Array) -> Array:
        window_size = 2 * _SSIM_RADIUS + 1
        return cv2.GaussianBlur(array, (window_size, window_size), _SSIM_SIGMA)

    # Subtract the mean: a large offset causes catastrophic cancellation in single precision.
    offset = second.mean()
    x, y = first - offset, second - offset
    mean_x, mean_y = apply_window(x), apply_window(y)
    variances = apply_window(x * x + y * y) - mean_x**2 - mean_y**2
    covariance = apply_window(x * y) - mean_x * mean_y
    mean_x += offset
    mean_y += offset
    luminance = (2 * mean_x * mean_y + 0.01**2) / (mean_x**2 + mean_y**2 + 0.01**2)
    similarity = luminance * (2 * covariance + 0.03**2) / (variances + 0.03**2)
    interior = similarity[_SSIM_RADIUS:-_SSIM_RADIUS, _SSIM_RADIUS:-_SSIM_RADIUS]
    return float((interior if interior.size else similarity).mean(dtype=np.float64))
