"""Recognition of photon counts in a blurred image, by the growth of its variance with its mean."""

from typing import NamedTuple

import cv2
import numpy as np

from srf_studio.analysis.patches import select_finite, split_into_blocks
from srf_studio.analysis.quantiles import compute_quantiles
from srf_studio.core.arrays import Array

# A fourth difference along both axes passes almost nothing of a blurred signal.
_HIGH_PASS_TAPS = np.array([1, -4, 6, -4, 1]) / np.sqrt(70)
_BIN_QUANTILES = (0, 0.15, 0.3, 0.5, 0.7, 0.85, 0.95, 0.99, 0.998)
_MIN_BIN_SIZE = 150
_COUNT_TOLERANCE = 0.2
_MAX_LOW_COUNT = 64
_MAX_SAMPLE_COUNT, _SAMPLE_BLOCK_SIZE = 40_000, 24
_MIN_VARIANCE_RATIO = 1.8
_MIN_SLOPE_RATIO = 0.6
_MIN_INTEGER_GAIN = 0.03  # Below this, quantization dominates the noise.


class ShotNoise(NamedTuple):
    """The variance of a pixel is `gain` × (its mean − `offset`)."""

    gain: float
    offset: float


UNIT_SHOT_NOISE = ShotNoise(1.0, 0.0)


def fit_shot_noise(patches: Array) -> ShotNoise | None:
    """Fit (N, h, w, C) `patches`, skipping NaN. Return None if shot noise does not dominate."""
    means, variances = _measure_bins(patches)
    if len(means) < 2 or means[0] < 0:
        return None
    ratios = (variances[means > 0] / means[means > 0])[:6]
    if ratios.size and np.median(np.abs(ratios - 1)) < _COUNT_TOLERANCE:
        return UNIT_SHOT_NOISE
    is_noisier = (variances > _MIN_VARIANCE_RATIO * variances[0]) & (means > means[0])
    slopes = (variances - variances[0])[is_noisier] / (means - means[0])[is_noisier]
    if not is_noisier[-1] or slopes[-1] < _MIN_SLOPE_RATIO * slopes[0]:
        return None
    gain = float(np.quantile(slopes, 0.25))  # Residual signal only raises a slope.
    if gain < _MIN_INTEGER_GAIN and np.array_equal(patches, patches.round(), equal_nan=True):
        return None
    return ShotNoise(gain, float(means[0] - variances[0] / gain))


def has_low_counts(patches: Array) -> bool:
    """Return whether (N, h, w, C) `patches` are dim, and their variance equals their mean."""
    if patches.size > _MAX_SAMPLE_COUNT:
        blocks = split_into_blocks(patches, min(_SAMPLE_BLOCK_SIZE, *patches.shape[1:3]))
        grid_shape = blocks.shape[:3]
        indices = np.linspace(0, np.prod(grid_shape) - 1, _MAX_SAMPLE_COUNT // blocks[0, 0, 0].size)
        patches = blocks[np.unravel_index(indices.astype(int), grid_shape)]
    values = select_finite(patches)
    is_dim = values.size > 0 and compute_quantiles(values, 0.5) <= _MAX_LOW_COUNT
    return bool(is_dim and fit_shot_noise(patches) == UNIT_SHOT_NOISE)


def _measure_bins(patches: Array) -> tuple[Array, Array]:
    """Return the mean and the noise variance in bins of ascending local mean."""
    planes = np.moveaxis(patches, 3, 1).astype(float, order="C").reshape(-1, *patches.shape[1:3])
    is_finite = np.isfinite(planes)
    is_maximum = planes == planes.max(initial=0, where=is_finite)
    planes[~is_finite | (is_maximum & (planes > 8))] = np.nan  # Clipped pixels have no noise.
    rows = planes.reshape(-1, planes.shape[2])
    # Weighted by the squared taps, the mean predicts the variance even on a steep slope.
    box_means, means, details = (
        cv2.sepFilter2D(rows, -1, taps, taps).reshape(planes.shape)[:, 2:-2, 2:-2].ravel()
        for taps in (np.full(5, 0.2), _HIGH_PASS_TAPS**2, _HIGH_PASS_TAPS)
    )
    indices = np.argsort(box_means)[: np.count_nonzero(np.isfinite(means))]
    bins = np.split(indices, (np.array(_BIN_QUANTILES[1:]) * len(indices)).astype(int))
    bins = [members for members in bins if len(members) >= _MIN_BIN_SIZE]
    return (
        np.array([means[members].mean() for members in bins]),
        np.array([np.square(details[members]).mean() for members in bins]),
    )
