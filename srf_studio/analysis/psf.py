"""Point spread functions (PSFs): validation, and models of motion and of a microscope.

A PSF is a non-negative (Y, X) or (Z, Y, X) array that sums to 1, with its origin at `size // 2`.
"""

import math
from collections.abc import Sequence

import numpy as np

from srf_studio.core.arrays import Array
from srf_studio.core.errors import InvalidInputError

_MAX_NEGATIVE_FRACTION = 0.25  # Of the peak. Noise leaves negative values in a measured PSF.
_TRIMMED_FRACTION = 5e-4
_MIN_BACKGROUND_SIZE = 9
_PATH_SAMPLES_PER_PIXEL = 8
_MAX_PATH_EXTENT = 256
_AIRY_RADIUS_COUNT = 6
_MAX_OPTICAL_RADIUS = 64
_APERTURE_SAMPLE_COUNT = 160
_RADIAL_SAMPLE_COUNT = 512
_SUBPIXEL_COUNT = 3


def normalize_psf(psf: Array) -> Array:
    """Return `psf` as float32 with a sum of 1, without its negligible outer rows and planes."""
    if psf.ndim not in (2, 3) or psf.size == 0:
        raise InvalidInputError(f"psf must have shape (Y, X) or (Z, Y, X), not {psf.shape}.")
    values = psf.astype(float)
    if not np.isfinite(values).all():
        raise InvalidInputError("psf must be finite, but it contains NaN or infinity.")
    if values.max() <= 0 or values.min() < -_MAX_NEGATIVE_FRACTION * values.max():
        raise InvalidInputError(
            "psf must be non-negative and not all zero;"
            f" its values range from {values.min():g} to {values.max():g}."
        )
    values = np.pad(values.clip(0), [(0, 1 - size % 2) for size in values.shape])
    for axis, size in enumerate(values.shape):
        profile = np.moveaxis(values, axis, 0).reshape(size, -1).sum(1)
        outer_sums = np.cumsum(profile + profile[::-1])[: size // 2]
        count = np.count_nonzero(outer_sums <= _TRIMMED_FRACTION * profile.sum())
        values = values.take(np.arange(count, size - count), axis)
    if values.ndim == 3 and len(values) == 1:
        values = values[0]
    normalized: Array = (values / values.sum()).astype(np.float32)
    return normalized


def subtract_psf_background(psf: Array) -> Array:
    """Remove a constant background, such as a camera's offset, from a measured `psf`.

    The background is the level of the outermost pixels, if it is uniform, unlike out-of-focus haze.
    """
    if min(psf.shape[-2:]) < _MIN_BACKGROUND_SIZE:
        return psf
    outer, inner = _get_border_values(psf), _get_border_values(psf[..., 2:-2, 2:-2])
    level = np.median(outer)
    noise = 1.48 * np.median(np.abs(outer - level))
    is_flat = abs(np.median(inner) - level) <= 0.02 * level and noise < 0.25 * level
    if not (is_flat and level < psf.max() - 10 * noise):
        return psf
    return remove_psf_noise(psf - level, noise)


def remove_psf_noise(psf: Array, noise: float) -> Array:
    """Zero the values of `psf` below 3 × `noise`, which would add up to a wide false halo."""
    return np.where(psf > 3 * noise, psf, 0)


def rasterize_motion_path(points: Array) -> Array:
    """Return the PSF of constant-speed motion through (row, column) `points`, about its mean."""
    if points.ndim != 2 or points.shape[1] != 2 or len(points) < 2:
        raise InvalidInputError(
            f"motion_path must list two or more (row, column) points; got shape {points.shape}."
        )
    points = points.astype(float)
    if not (extent := np.ptp(points, axis=0).max()) <= _MAX_PATH_EXTENT:
        raise InvalidInputError(
            f"motion_path must span at most {_MAX_PATH_EXTENT} pixels, not {extent:g}."
        )
    distances = np.append(0, np.cumsum(np.hypot(*np.diff(points, axis=0).T)))
    count = math.ceil(distances[-1] * _PATH_SAMPLES_PER_PIXEL) + 1
    sampled_distances = (np.arange(count) + 0.5) / count * distances[-1]
    positions = np.array([np.interp(sampled_distances, distances, axis) for axis in points.T])
    positions -= positions.mean(1, keepdims=True)
    radius = math.ceil(np.abs(positions).max())
    offsets = np.arange(-radius, radius + 1)[:, None]
    row_weights, column_weights = ((1 - np.abs(offsets - axis)).clip(0) for axis in positions)
    return normalize_psf(row_weights @ column_weights.T)


def compute_optical_psf(
    numerical_aperture: float,
    wavelength: float,
    refractive_index: float,
    pixel_size: float,
    depths: Sequence[float] = (0,),
    *,
    is_confocal: bool = False,
) -> Array:
    """Return the scalar Debye PSF of an ideal objective, with one plane for each of `depths`.

    All lengths have the same unit. A confocal PSF is the square of the widefield one.
    """
    aperture_angle = math.asin(numerical_aperture / refractive_index)
    extent = _AIRY_RADIUS_COUNT * 0.61 * wavelength / numerical_aperture
    extent += max(map(abs, depths)) * math.tan(aperture_angle)
    radius = min(math.ceil(extent / pixel_size), _MAX_OPTICAL_RADIUS)
    size = 2 * radius + 1
    offsets = ((np.arange(size * _SUBPIXEL_COUNT) + 0.5) / _SUBPIXEL_COUNT - size / 2) * pixel_size
    distances = np.hypot(offsets[:, None], offsets)
    radii = np.linspace(0, distances.max(), _RADIAL_SAMPLE_COUNT)

    wavenumber = 2 * np.pi * refractive_index / wavelength
    angles = (np.arange(_APERTURE_SAMPLE_COUNT) + 0.5) / _APERTURE_SAMPLE_COUNT * aperture_angle
    pupil = np.sqrt(np.cos(angles)) * np.sin(angles)
    pupil = pupil * np.exp(1j * wavenumber * np.outer(depths, np.cos(angles)))
    amplitudes = pupil @ _compute_bessel_j0(wavenumber * np.outer(np.sin(angles), radii))
    planes = [
        np.interp(distances, radii, profile).reshape((size, _SUBPIXEL_COUNT) * 2).sum((1, 3))
        for profile in np.abs(amplitudes) ** (4 if is_confocal else 2)
    ]
    return normalize_psf(np.array(planes))


def _compute_bessel_j0(values: Array) -> Array:
    """Integrate numerically up to 20, and use the asymptotic expansion beyond."""
    angles = (np.arange(12) + 0.5) * np.pi / 24
    near: Array = np.cos(values[..., None] * np.sin(angles)).mean(-1)
    far = values.clip(20)
    result: Array = np.where(
        values < 20, near, np.sqrt(2 / (np.pi * far)) * np.cos(far - np.pi / 4 - 1 / (8 * far))
    )
    return result


def _get_border_values(psf: Array) -> Array:
    return np.append(psf[..., [0, -1], :], psf[..., [0, -1]]).astype(float)
