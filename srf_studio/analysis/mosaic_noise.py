"""Estimation of shot and read noise from a color filter mosaic.

Image content occupies few principal components of the mosaic's patches, so the weakest components
contain almost only noise. Their variance is fitted as a linear function of the signal.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from srf_studio.core.arrays import Array

PATCH_SIZE = 6
"""A multiple of the periods of the Bayer and X-Trans patterns."""
MIN_SHOT_GAIN = 4e-6
_MAX_PATCH_COUNT = 60_000
_NOISE_COMPONENT_COUNT, _COLOR_COUNT = 8, 3
_SMOOTH_FRACTION = 0.3
_MAX_BIN_COUNT, _MIN_PATCHES_PER_BIN = 16, 100
_PRIOR_PATCH_COUNT, _BAND_COUNT = 200, 8
_TYPICAL_READ_ELECTRONS, _READ_PRIOR_WEIGHT = 2.5, 0.02
_EXCESS_WEIGHT = 0.35  # Texture only adds variance, so bins above the fit count less.


class SensorNoise(NamedTuple):
    """The variance of a sample is `shot_gain * signal + read_variance`, with white at 1."""

    shot_gain: float
    read_variance: float


def sample_mosaic_patches(samples: Array, period: int) -> Array:
    """Return evenly spaced patches of equal pattern phase, (N, `PATCH_SIZE`, `PATCH_SIZE`)."""
    stride = period * math.ceil(math.sqrt(samples.size / _MAX_PATCH_COUNT) / period)
    patches = sliding_window_view(samples, (PATCH_SIZE, PATCH_SIZE))[::stride, ::stride]
    return patches.reshape(-1, PATCH_SIZE, PATCH_SIZE)


def estimate_sensor_noise(patches: Array, colors: Array) -> SensorNoise:
    """Fit the noise of unclipped `patches`, whose sites have the color indices `colors`."""
    if len(patches) == 0:
        return SensorNoise(MIN_SHOT_GAIN, 0)
    patches = patches.reshape(len(patches), -1).astype(float)
    same_color = colors.reshape(-1, 1) == colors.ravel()
    averaging = same_color / same_color.sum(axis=0)
    signals = patches @ averaging
    details = patches - signals
    # Components fitted to the measured patches themselves would underestimate the noise.
    folds = np.arange(len(patches)) * _BAND_COUNT // len(patches) % 2
    noise_energies, texture_energies, levels = np.empty((3, len(patches)))
    for is_measured in (folds == 0, folds == 1):
        components = _compute_components(details[~is_measured], averaging)
        squares = np.square(details[is_measured] @ components)
        noise_energies[is_measured] = squares[:, :_NOISE_COMPONENT_COUNT].mean(axis=1)
        # Selecting by the other components leaves the noise components unbiased.
        texture_energies[is_measured] = squares[:, _NOISE_COMPONENT_COUNT:].sum(axis=1)
        site_weights = np.square(components[:, :_NOISE_COMPONENT_COUNT]).mean(axis=1)
        levels[is_measured] = signals[is_measured] @ site_weights
    bin_count = min(_MAX_BIN_COUNT, 1 + len(patches) // _MIN_PATCHES_PER_BIN)
    # Dark bins are narrower, because only they show the read noise.
    bin_edges = (np.linspace(0, 1, bin_count + 1)[1:-1] ** 1.5 * len(patches)).astype(int)
    selections = [
        indices[texture_energies[indices].argsort()[: math.ceil(_SMOOTH_FRACTION * len(indices))]]
        for indices in np.split(levels.argsort(), bin_edges)
    ]
    # The ratio of the median to the mean of a χ² variable (Wilson–Hilferty).
    median_ratio = (1 - 2 / (9 * _NOISE_COMPONENT_COUNT)) ** 3
    return _fit_variance_line(
        np.array([np.median(levels[indices]) for indices in selections]),
        np.array([np.median(noise_energies[indices]) for indices in selections]) / median_ratio,
    )


def _compute_components(details: Array, averaging: Array) -> Array:
    """Return the principal components that have no mean color, weakest first."""
    normalized = details / (np.linalg.norm(details, axis=1, keepdims=True) + 1e-12)
    # A smoothness prior determines the components if there are few patches.
    positions = np.indices((PATCH_SIZE, PATCH_SIZE)).reshape(2, -1).T
    prior = np.exp(-np.linalg.norm(positions[:, None] - positions, axis=2) / 2) / len(positions)
    covariance = normalized.T @ normalized + _PRIOR_PATCH_COUNT * prior
    basis = np.linalg.eigh(averaging)[1][:, :-_COLOR_COUNT]
    components: Array = basis @ np.linalg.eigh(basis.T @ covariance @ basis)[1]
    return components


def _fit_variance_line(levels: Array, variances: Array) -> SensorNoise:
    """Search the line that follows the lower envelope of `variances`, in relative terms."""
    shot_gains = np.geomspace(MIN_SHOT_GAIN, 0.1, 400)[:, None, None]
    read_electrons = np.geomspace(0.7, 300, 100)[:, None]
    read_variances = np.square(read_electrons * shot_gains)
    residuals = np.log((variances + 1e-14) / (shot_gains * levels.clip(0) + read_variances))
    losses = np.maximum(_EXCESS_WEIGHT * residuals, -residuals).mean(axis=2)
    losses += _READ_PRIOR_WEIGHT * np.abs(np.log(read_electrons[:, 0] / _TYPICAL_READ_ELECTRONS))
    row, column = np.unravel_index(losses.argmin(), losses.shape)
    return SensorNoise(shot_gains[row].item(), read_variances[row, column].item())
