"""Simulated noise. Each function takes a clean scene (see `scenes`) and returns the noisy one."""

from typing import NamedTuple

import cv2
import numpy as np
from numpy.random import Generator

from srf_studio.analysis.color import FROM_OPPONENT, TO_OPPONENT
from srf_studio.core.arrays import Array
from srf_studio.learn.networks.scenes import (
    apply_bilateral_filter,
    blur_image,
    convert_to_gray,
    resize_image,
    sample_log_uniform,
    sample_smooth_field,
)

_CROSS_KERNEL = np.array([[0, 1, 0], [1, 4, 1], [0, 1, 0]], np.float32) / 4
_TENT_KERNEL = np.outer([1, 2, 1], [1, 2, 1]).astype(np.float32) / 4
_WIDE_LAPLACIAN = np.zeros((5, 5), np.float32)
_WIDE_LAPLACIAN[::2, ::2] = [[0, -1, 0], [-1, 4, -1], [0, -1, 0]]
_SUBSAMPLINGS = (
    cv2.IMWRITE_JPEG_SAMPLING_FACTOR_420,
    cv2.IMWRITE_JPEG_SAMPLING_FACTOR_422,
    cv2.IMWRITE_JPEG_SAMPLING_FACTOR_444,
)


class ImagePair(NamedTuple):
    clean: Array
    noisy: Array
    sigma: float | None = None
    """The white noise level if the network is given it; None if it must be estimated."""


def sample_gaussian_noise(rng: Generator, shape: tuple[int, ...], grain: float = 0.0) -> Array:
    """Return unit-variance Gaussian noise with a correlation length of `grain` pixels."""
    noise = blur_image(rng.standard_normal(shape, np.float32), grain)
    return noise / noise.std() if grain else noise


def quantize_pixels(pixels: Array) -> Array:
    return np.rint(pixels).clip(0, 255)


def apply_jpeg_compression(rng: Generator, pixels: Array, quality: int) -> Array:
    sampling = int(rng.choice(_SUBSAMPLINGS, p=[0.55, 0.3, 0.15]))
    options = [cv2.IMWRITE_JPEG_QUALITY, quality, cv2.IMWRITE_JPEG_SAMPLING_FACTOR, sampling]
    # Cropping or rotating a photo shifts its JPEG block grid.
    top, left = rng.integers(8, size=2) * (rng.random() < 0.4)
    stored: Array = quantize_pixels(pixels[..., ::-1]).astype(np.uint8)
    stored = cv2.copyMakeBorder(stored, top, 0, left, 0, cv2.BORDER_REFLECT)
    decoded = cv2.imdecode(cv2.imencode(".jpg", stored, options)[1], cv2.IMREAD_UNCHANGED)
    assert decoded is not None
    return np.atleast_3d(decoded)[top:, left:, ::-1].astype(np.float32)


def simulate_storage(
    rng: Generator, pixels: Array, jpeg_probability: float, min_quality: int
) -> Array:
    """Round `pixels` to 8 bits, and compress them with `jpeg_probability`."""
    if rng.random() < jpeg_probability:
        return apply_jpeg_compression(rng, pixels, int(rng.integers(min_quality, 99)))
    return quantize_pixels(pixels)


def sample_sensor_matrix(rng: Generator, white_balance: Array, min_crosstalk: float) -> Array:
    """Return a 3×3 matrix from linear RGB to a sensor's channels."""
    crosstalk = rng.uniform(0.2, 1, (3, 3)) * [[0, 1, 0.3], [0.5, 0, 0.8], [0.15, 1, 0]]
    crosstalk *= rng.uniform(min_crosstalk, 0.4)
    matrix: Array = (crosstalk + np.diag(1 - crosstalk.sum(axis=1))) / white_balance[:, None]
    return matrix


def simulate_raw_noise(
    rng: Generator, clean: Array, level: float, blur_sigma: float = 0.0
) -> Array:
    """Simulate Bayer shot and read noise through demosaicing, color matrix and tone curve.

    `level` is the approximate output σ at middle gray. `blur_sigma` is the raw converter's blur of
    the noise, in pixels.
    """
    gamma, toe = rng.uniform(2.1, 2.7), sample_log_uniform(rng, 0.02, 0.08)
    linear = cv2.pow(clean / 255 + toe, gamma) - toe**gamma
    white_balance = np.array([rng.uniform(1.2, 2.4), 1, rng.uniform(1.2, 2.4)])
    to_sensor = sample_sensor_matrix(rng, white_balance, 0.05)
    sensor = cv2.transform(linear, to_sensor)

    sites = np.zeros(clean.shape, np.float32)
    row, column = rng.integers(2, size=2)
    sites[row::2, column::2, 0] = sites[1 - row :: 2, 1 - column :: 2, 2] = 1
    sites[..., 1] = 1 - sites[..., 0] - sites[..., 2]
    mosaic = cv2.transform(sensor * sites, np.ones((1, 3))).clip(0)
    deviation = level / 255 * 0.9 * np.sqrt((mosaic + sample_log_uniform(rng, 0.0002, 0.008)) / 0.3)
    noise = sample_gaussian_noise(rng, mosaic.shape) * deviation.astype(np.float32)
    if rng.random() < 0.06:  # Rare: most sensors record values below the black level.
        noise = np.maximum(noise, -mosaic)
    noise = blur_image(_demosaic_bayer(rng, noise, sites), blur_sigma) * (1 + blur_sigma)
    linear = linear + cv2.transform(noise, np.linalg.inv(to_sensor))
    toned: Array = cv2.pow(linear.clip(0) + toe**gamma, 1 / gamma) - toe
    return toned * 255


def _demosaic_bayer(rng: Generator, mosaic: Array, sites: Array) -> Array:
    """Demosaic with a random blend of bilinear and gradient-corrected interpolation."""
    gradient_weight = min(rng.uniform(0.1, 1.4), 1.0)
    red, green, blue = cv2.split(sites)
    detail = cv2.filter2D(mosaic, -1, _WIDE_LAPLACIAN) * (1 - green) * (gradient_weight / 8)
    greens = cv2.filter2D(mosaic * green, -1, _CROSS_KERNEL) + detail
    shared = greens * gradient_weight
    reds, blues = (
        cv2.filter2D((mosaic - shared) * site_mask, -1, _TENT_KERNEL) + shared
        for site_mask in (red, blue)
    )
    return cv2.merge([reds, greens, blues])


def compress_highlights(pixels: Array, amount: float) -> Array:
    """Apply a tone curve that compresses the highlights and their noise."""
    tone = (pixels / 255).clip(0, 1)
    curved: Array = 255 * (tone + amount / 3 * tone * (1 - tone) * (1 + 2 * tone))
    return curved


def simulate_camera_noise(rng: Generator, clean: Array, level: float) -> Array:
    """Add raw noise after in-camera smoothing and sharpening, rescaled to σ = `level`."""
    noise = cv2.transform(simulate_raw_noise(rng, clean, 3.0) - clean, TO_OPPONENT)
    luminance = blur_image(noise[..., :1].copy(), rng.uniform(0.2, 0.85))
    luminance += rng.uniform(0, 1) ** 2 * (luminance - blur_image(luminance, rng.uniform(1, 2)))
    luminance += rng.uniform(0, 0.5) * blur_image(luminance, rng.uniform(1.5, 4))
    luminance *= level / (float(luminance.std()) + 1e-6)
    scene = convert_to_gray(clean)
    if rng.random() < 0.6:  # Noise reduction that preserves edges and outliers.
        tolerance, spatial_sigma = level * rng.uniform(1, 3), rng.uniform(1, 2.5)
        remaining_noise = apply_bilateral_filter(
            scene + luminance, tolerance, spatial_sigma
        ) - apply_bilateral_filter(scene, tolerance, spatial_sigma)
        luminance += rng.uniform(0.3, 0.85) * (remaining_noise - luminance)
    if rng.random() < 0.75:  # Sharpening restricted to edges.
        edges = blur_image(np.abs(scene - blur_image(scene, 1.5)), rng.uniform(0.8, 2.5))
        luminance *= 1 + rng.uniform(0, 2.2) * np.tanh(
            edges / (level * sample_log_uniform(rng, 0.4, 2))
        )
    chrominance = blur_image(noise[..., 1:].copy(), sample_log_uniform(rng, 0.8, 4))
    chrominance *= sample_log_uniform(rng, 0.12, 0.9) * luminance.std() / (chrominance.std() + 1e-6)
    processed_noise: Array = cv2.transform(np.dstack([luminance, chrominance]), FROM_OPPONENT)
    # Noise amplitude is proportional to the slope of the tone curve.
    slopes = np.exp(rng.normal(0, 0.25, 5))
    processed_noise *= np.interp(scene, [0, 25, 70, 150, 255], slopes).astype(np.float32)
    return clean + processed_noise * float(level / (processed_noise.std() + 1e-6))


def add_film_grain(rng: Generator, clean: Array, level: float) -> Array:
    """Add grain that is strongest in the midtones and partly correlated between channels."""
    size, independent_fraction = sample_log_uniform(rng, 0.4, 1.6), rng.uniform(0.1, 1)
    grain = independent_fraction * sample_gaussian_noise(rng, clean.shape, size)
    grain += (1 - independent_fraction) * sample_gaussian_noise(rng, (*clean.shape[:2], 1), size)
    grain += rng.uniform(0, 0.4) * sample_gaussian_noise(rng, clean.shape)
    tone = clean / 255
    response = np.sqrt(rng.uniform(0.1, 1) + 4 * tone * (1 - tone) * rng.random())
    noise: Array = grain * response
    return clean + noise * float(level / noise.std())


def add_photon_noise(rng: Generator, clean: Array, level: float, *, scanned: bool) -> Array:
    """Poisson counts and read noise, from a scanning microscope's detector or from a camera."""
    gain = level**2 / (float(clean.mean()) + 1)
    counts = rng.poisson(clean / gain).astype(np.float32)
    if scanned and rng.random() < 0.7:  # A photomultiplier's gain varies from photon to photon.
        gamma_shape = sample_log_uniform(rng, 1.5, 8)
        counts = rng.standard_gamma(counts * gamma_shape, dtype=np.float32) / gamma_shape
    noise = counts * gain - clean
    if rng.random() < 0.85:
        noise += sample_gaussian_noise(rng, clean.shape) * (
            level * sample_log_uniform(rng, *((0.02, 0.7) if scanned else (0.1, 3)))
        )
    original_std = float(noise.std())
    if not scanned and rng.random() < 0.7:
        halo = rng.uniform(0, 0.6) * blur_image(noise, rng.uniform(1.2, 3))
        noise = blur_image(noise, rng.uniform(0.45, 1.0)) + rng.uniform(0, 0.1) * noise + halo
    elif scanned and rng.random() < 0.3:  # Blur along the scan line.
        smear = cv2.GaussianBlur(noise, (7, 1), rng.uniform(0.3, 0.7))
        noise = smear.reshape(noise.shape)
    noisy: Array = clean + noise * (original_std / (float(noise.std()) + 1e-6)) ** rng.uniform(
        0.4, 1
    )
    return noisy


def simulate_low_counts(rng: Generator, scene: Array) -> ImagePair:
    """Expose `scene` to 1.5 to 150 photons at its peak, and stretch it to the working range."""
    peak = float(np.quantile(scene[::2, ::2], 0.998)) + 1e-3
    photons = scene.clip(0) * (sample_log_uniform(rng, 1.5, 150) / peak)
    photons += sample_log_uniform(rng, 0.02, 8)
    counts = rng.poisson(photons).astype(np.float32)
    if rng.random() < 0.2:  # Electron multiplication.
        counts = rng.standard_gamma(counts, dtype=np.float32)
    has_read_noise = rng.random() < 0.65
    if has_read_noise:
        counts += sample_gaussian_noise(rng, counts.shape) * sample_log_uniform(rng, 0.15, 3)
    low, high = np.quantile(counts[::2, ::2], [0.001, 0.999]).tolist()
    gain = 255 * sample_log_uniform(rng, 0.25, 1.1) / max(high - low, 1)
    offset = rng.uniform(0, 20) - low * gain if has_read_noise else 0.0
    return ImagePair((photons * gain + offset).astype(np.float32), counts * gain + offset)


def add_nonuniformity(rng: Generator, pair: ImagePair) -> ImagePair:
    """Add banding to the noise of `pair`, or vary its level across the image."""
    clean, noise = pair.clean, pair.noisy - pair.clean
    if rng.random() < 0.5:
        noise = noise * np.exp(rng.uniform(0.1, 0.4) * sample_smooth_field(rng, len(clean), 3))
    else:
        bands = sample_gaussian_noise(rng, (len(clean), 1, rng.choice([1, clean.shape[2]])))
        bands = blur_image(bands, sample_log_uniform(rng, 0.3, 1.5))
        bands *= float(noise.std() * sample_log_uniform(rng, 0.1, 0.7) / bands.std())
        noise = noise + (bands if rng.random() < 0.5 else bands.swapaxes(0, 1))
    is_quantized = bool((pair.noisy[0] % 1 == 0).all())
    return ImagePair(clean, quantize_pixels(clean + noise) if is_quantized else clean + noise)


def upsample_pair(rng: Generator, clean: Array, noisy: Array) -> tuple[Array, Array]:
    """Crop and upsample `clean` and `noisy` by the same random factor."""
    size = len(clean)
    crop_size = round(size / rng.uniform(1.1, 2.2))
    return resize_image(clean[:crop_size, :crop_size], size), resize_image(
        noisy[:crop_size, :crop_size], size
    )
