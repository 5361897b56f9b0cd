"""A model of stationary correlated noise: its spectrum, and its variance by luminance.

Noise has the same spectrum in every patch and the signal does not, so the spectrum is measured in
the patches with the least power.
"""

from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.random import Generator

from srf_studio.analysis.color import convert_from_opponent, convert_to_opponent
from srf_studio.analysis.noise import compute_noise_rise
from srf_studio.core.arrays import Array

PATCH_SIZE = 64
MAX_SYNTHESIS_SIZE = 192
_MAX_PATCH_COUNT = 1500
_QUIET_FRACTION = 0.25
_MAX_KNOTS, _MIN_PATCHES_PER_KNOT = 5, 40
_MAX_CONSTANT_FRACTION = 0.02
_MIN_SHOT_NOISE_RISE = 1.2
_MAX_LUMINANCE = 2000.0
_MIN_MEASURED_FREQUENCY = 4 / PATCH_SIZE
_MAX_LOW_FREQUENCY_GAINS = np.array([1, 4, 4])  # Chroma noise is coarser than luminance noise.
_FREQUENCIES = np.hypot(np.fft.fftfreq(PATCH_SIZE)[:, None], np.fft.rfftfreq(PATCH_SIZE))
_WINDOW = np.outer(*[np.hanning(PATCH_SIZE + 2)[1:-1]] * 2).astype(np.float32)


class NoiseModel(NamedTuple):
    transfer: Array
    """The filter from white noise to opponent channels, as a real FFT of shape (H, W, C, C)."""
    variance: float
    """The variance per sample where the factor is 1."""
    knots: Array
    factors: Array
    """The factor on the variance at each luminance in `knots`."""

    def compute_variance_factors(self, scene: Array) -> Array:
        luminance = scene.mean(axis=2, keepdims=True)
        return np.asarray(np.interp(luminance, self.knots, self.factors), np.float32)

    def sample_noise(self, rng: Generator, scene: Array) -> Array:
        """Return Gaussian noise for the (H, W, C) `scene`, of at most `MAX_SYNTHESIS_SIZE`."""
        height, width, channel_count = scene.shape
        white = rng.standard_normal((channel_count, *[MAX_SYNTHESIS_SIZE] * 2), np.float32)
        channels = np.fft.irfft2(np.einsum("yxij,jyx->iyx", self.transfer, np.fft.rfft2(white)))
        noise = convert_from_opponent(channels[:, :height, :width])
        return np.asarray(noise * np.sqrt(self.compute_variance_factors(scene)), np.float32)


def fit_noise_model(observations: Sequence[tuple[Array, Array]]) -> NoiseModel | None:
    """Fit the (scene, values) `observations`; return None if they have no usable patch.

    Both are (H, W, C). `values` is the noisy scene itself, or a scaled frame difference.
    """
    luminances, spectra = _compute_patch_spectra(observations)
    if len(spectra) == 0:
        return None
    powers = np.square(np.abs(spectra)).sum(axis=1) + 1e-12
    bands = np.array_split(
        np.argsort(luminances), min(max(len(powers) // _MIN_PATCHES_PER_KNOT, 1), _MAX_KNOTS)
    )
    knots = np.array([np.median(luminances[band]) for band in bands])
    noise_power = np.quantile(powers, _QUIET_FRACTION, axis=0)
    for _ in range(3):
        # The level is read where noise dominates, and the presence of signal where it does not.
        weights = np.square(noise_power / powers.mean(axis=0))
        levels = np.tensordot(powers, weights / noise_power / weights.sum())
        factors = np.array([np.quantile(levels[band], _QUIET_FRACTION) for band in bands])
        factors /= np.median(factors)
        patch_factors = np.interp(luminances, knots, factors)
        signal_scores = np.tensordot(powers, 1 / noise_power / (_FREQUENCIES + 0.05))
        quiet = np.argsort(signal_scores / patch_factors)[: int(_QUIET_FRACTION * len(powers)) + 1]
        noise_power = (powers[quiet] / patch_factors[quiet, None, None]).mean(axis=0)
    normalized = spectra[quiet] / np.sqrt(patch_factors[quiet, None, None, None])
    covariance = np.einsum("niyx,njyx->yxij", normalized, normalized.conj()) / len(quiet)
    kernel = _compute_kernel(_limit_low_frequencies(covariance))
    transfer = np.fft.rfft2(kernel, (MAX_SYNTHESIS_SIZE,) * 2, axes=(0, 1))
    return NoiseModel(transfer, float(np.square(kernel).sum()), *_extend_curve(knots, factors))


def _compute_patch_spectra(observations: Sequence[tuple[Array, Array]]) -> tuple[Array, Array]:
    """Return each patch's mean luminance, and its windowed spectrum (N, C, H, W)."""
    pixel_count = sum(values[..., 0].size for _, values in observations)
    stride = max(int((pixel_count / _MAX_PATCH_COUNT) ** 0.5), PATCH_SIZE // 4)
    window = _WINDOW / np.linalg.norm(_WINDOW)

    def extract_patches(layers: Array) -> Array:
        return sliding_window_view(layers, _WINDOW.shape, (-2, -1))[..., ::stride, ::stride, :, :]

    luminances, spectra = [], []
    for scene, values in observations:
        channels = convert_to_opponent(values)
        # Borders and clipped highlights have no noise.
        is_constant = cv2.morphologyEx(channels[0], cv2.MORPH_GRADIENT, np.ones((5, 5))) == 0
        is_usable = extract_patches(is_constant).mean((2, 3)) < _MAX_CONSTANT_FRACTION
        patches = extract_patches(channels)[:, is_usable].swapaxes(0, 1)
        means = np.tensordot(patches, _WINDOW / _WINDOW.sum())[..., None, None]
        spectra.append(np.fft.rfft2((patches - means) * window))
        luminances.append(np.tensordot(extract_patches(scene.mean(axis=2))[is_usable], window**2))
    return np.concatenate(luminances), np.concatenate(spectra)


def _limit_low_frequencies(covariance: Array) -> Array:
    """Cap the lowest frequencies, where every patch has signal, by the next higher ones."""
    powers = np.einsum("yxii->yxi", covariance).real + 1e-12
    is_low = _FREQUENCIES < _MIN_MEASURED_FREQUENCY
    is_adjacent = ~is_low & (_FREQUENCIES < 1.5 * _MIN_MEASURED_FREQUENCY)
    max_powers = powers[is_adjacent].max(axis=0) * _MAX_LOW_FREQUENCY_GAINS[: powers.shape[2]]
    gains = np.sqrt(np.where(is_low[..., None], np.minimum(max_powers / powers, 1), 1))
    limited: Array = covariance * gains[..., None] * gains[..., None, :]
    limited[0, 0] = limited[0, 1].real  # Each patch's mean was removed.
    return limited


def _compute_kernel(covariance: Array) -> Array:
    """Return the (H, W, C, C) filter that gives white noise the cross-spectrum `covariance`."""
    eigenvalues, vectors = np.linalg.eigh(covariance)
    root = (vectors * np.sqrt(eigenvalues.clip(0))[..., None, :]) @ vectors.conj().mT
    return np.fft.fftshift(np.fft.irfft2(root, axes=(0, 1)), (0, 1)).astype(np.float32)


def _extend_curve(knots: Array, factors: Array) -> tuple[Array, Array]:
    """Extrapolate shot noise linearly, since patch means do not reach the extreme luminances."""
    if compute_noise_rise(np.sqrt(factors)) < _MIN_SHOT_NOISE_RISE or knots[-1] <= knots[0]:
        return knots, factors
    slope = (factors[-1] - factors[0]) / (knots[-1] - knots[0])
    return (
        np.r_[knots[0] - factors[0] / 2 / slope, knots, knots[-1] + _MAX_LUMINANCE],
        np.r_[factors[0] / 2, factors, factors[-1] + slope * _MAX_LUMINANCE],
    )
