"""Simulated clean and noisy pairs of photos, film scans and documents."""

from collections.abc import Sequence

import numpy as np
from numpy.random import Generator

from srf_studio.core.arrays import Array
from srf_studio.learn.networks import noises, scenes
from srf_studio.learn.networks.noises import ImagePair
from srf_studio.learn.networks.scenes import sample_log_uniform


def _sample_exposure(rng: Generator, images: Sequence[Array], size: int) -> Array:
    clean = scenes.convert_to_rgb(scenes.sample_soft_photograph(rng, images, size))
    if rng.random() < 0.3:
        clean = clean * rng.uniform(0.55, 1, 3).astype(np.float32)
    return clean * sample_log_uniform(rng, 0.2, 1) if rng.random() < 0.4 else clean


def _add_highlights(rng: Generator, images: Sequence[Array], clean: Array) -> Array:
    """Add a bright region: noise is estimated in the least noisy region, which crops often omit."""
    other = scenes.convert_to_rgb(scenes.sample_soft_photograph(rng, images, len(clean)))
    highlights = 255 - (255 - other) * sample_log_uniform(rng, 0.04, 0.5)
    field = scenes.sample_smooth_field(rng, len(clean), 3)
    opacity = (30 * (field - float(np.quantile(field[::4, ::4], rng.uniform(0.68, 0.9))))).clip(
        0, 1
    )
    composite: Array = clean + opacity * (highlights - clean)
    return composite


def _simulate_raw_photo(rng: Generator, images: Sequence[Array], size: int) -> ImagePair:
    clean = _sample_exposure(rng, images, size)
    if rng.random() < 0.3:
        clean = scenes.scale_saturation(clean, rng.uniform(1, 1.8))
    is_edited = rng.random() < 0.5
    if is_edited:
        clean = _add_highlights(rng, images, clean)
    clean = scenes.blur_image(clean, rng.uniform(0, 1.2))
    if not is_edited:
        noisy = noises.simulate_raw_noise(rng, clean, sample_log_uniform(rng, 2.5, 36))
        return _apply_postprocessing(
            rng, clean, noises.quantize_pixels(noisy), jpeg_probability=0.15
        )
    noisy = noises.simulate_raw_noise(
        rng, clean, sample_log_uniform(rng, 2.5, 16), rng.uniform(0, 1.1)
    )
    shoulder = rng.uniform(0.2, 0.95)
    clean, noisy = (noises.compress_highlights(pixels, shoulder) for pixels in (clean, noisy))
    return _apply_postprocessing(rng, clean, noises.quantize_pixels(noisy), jpeg_probability=0.55)


def _simulate_camera_photo(rng: Generator, images: Sequence[Array], size: int) -> ImagePair:
    clean = scenes.blur_image(_sample_exposure(rng, images, size), rng.uniform(-0.3, 1.1))
    level = sample_log_uniform(rng, 2, 7) if rng.random() < 0.82 else sample_log_uniform(rng, 6, 22)
    noisy = noises.quantize_pixels(noises.simulate_camera_noise(rng, clean, level))
    return _apply_postprocessing(rng, clean, noisy, jpeg_probability=0.8)


def _simulate_film_scan(rng: Generator, images: Sequence[Array], size: int) -> ImagePair:
    clean = scenes.sample_soft_photograph(rng, images, size)
    if rng.random() < 0.4:
        clean = scenes.convert_to_gray(clean)
    noisy = noises.quantize_pixels(
        noises.add_film_grain(rng, clean, sample_log_uniform(rng, 2.5, 25))
    )
    return _apply_postprocessing(rng, clean, noisy, jpeg_probability=0.3)


def _apply_postprocessing(
    rng: Generator, clean: Array, noisy: Array, jpeg_probability: float
) -> ImagePair:
    """Randomly apply resizing, grayscale conversion and JPEG compression."""
    if rng.random() < 0.05:
        clean, noisy = noises.upsample_pair(rng, clean, noisy)
    if rng.random() < 0.08:
        clean, noisy = scenes.convert_to_gray(clean), scenes.convert_to_gray(noisy)
    if rng.random() < jpeg_probability:
        quality = rng.integers(68, 83) if rng.random() < 0.5 else rng.integers(83, 99)
        noisy = noises.apply_jpeg_compression(rng, noisy, int(quality))
    return ImagePair(clean, noisy)


def _sample_noise_free_pair(rng: Generator, images: Sequence[Array], size: int) -> ImagePair:
    is_graphic = rng.random() < 0.2
    clean = (
        scenes.draw_graphic(rng, size)
        if is_graphic
        else scenes.sample_photograph(rng, images, size)
    )
    if rng.random() < 0.35:
        clean = noises.quantize_pixels(scenes.convert_to_gray(clean))
    return ImagePair(clean, clean)


def _add_camera_noise(rng: Generator, clean: Array) -> ImagePair:
    clean, kind = scenes.convert_to_rgb(clean), rng.random()
    if kind < 0.55:
        level = sample_log_uniform(rng, 2.5, 30)
        noisy = noises.simulate_raw_noise(rng, clean, level, max(rng.uniform(-1, 0.9), 0))
    elif kind < 0.85:
        noisy = noises.simulate_camera_noise(rng, clean, sample_log_uniform(rng, 2.5, 18))
    else:
        noise = noises.sample_gaussian_noise(rng, clean.shape, max(rng.uniform(-1, 1), 0))
        variance = clean / 128 + sample_log_uniform(rng, 0.03, 1)
        noisy = clean + sample_log_uniform(rng, 2, 30) * np.sqrt(variance) * noise
    return _apply_postprocessing(rng, clean, noises.quantize_pixels(noisy), jpeg_probability=0.45)


def _simulate_sharp_photo(rng: Generator, images: Sequence[Array], size: int) -> ImagePair:
    """Simulate pixel-scale fur and foliage, which soft scenes would train the network to erase."""
    clean = scenes.sample_augmented_photograph(rng, images, size)
    exposure = sample_log_uniform(rng, 0.3, 1) if rng.random() < 0.3 else 1
    return _add_camera_noise(rng, scenes.blur_image(clean, rng.uniform(-0.3, 0.8)) * exposure)


def simulate_night_sky(rng: Generator, images: Sequence[Array], size: int) -> ImagePair:
    sigma = sample_log_uniform(rng, 0.55, 1.8)
    clean = scenes.blur_image(scenes.sample_soft_photograph(rng, images, size), 3)
    clean = clean * sample_log_uniform(rng, 0.02, 0.4)
    clean = clean + rng.uniform(5, 45) * rng.uniform(0.6, 1, 3).astype(np.float32)
    for _ in range(3):
        stars = scenes.render_points(size, *scenes.sample_points(rng, size, 0.03, 250), sigma)
        color = sample_log_uniform(rng, 60, 350) * rng.uniform(0.7, 1, 3).astype(np.float32)
        clean += stars * color
    return _add_camera_noise(rng, clean.clip(0, 255))


def _simulate_strong_jpeg(rng: Generator, images: Sequence[Array], size: int) -> ImagePair:
    clean = scenes.sample_mixed_photograph(rng, images, size, 0.3)
    noise = noises.sample_gaussian_noise(rng, clean.shape) * sample_log_uniform(rng, 0.3, 10)
    quality = int(rng.integers(20, 80))
    return ImagePair(clean, noises.apply_jpeg_compression(rng, clean + noise, quality))


def _simulate_document(rng: Generator, images: Sequence[Array], size: int) -> ImagePair:
    clean, kind = scenes.draw_text_page(rng, size), rng.random()
    if kind < 0.3:
        return _add_camera_noise(rng, clean)
    clean = noises.quantize_pixels(scenes.convert_to_gray(clean) if rng.random() < 0.6 else clean)
    sigma = 0 if kind < 0.55 else sample_log_uniform(rng, 1, 25)
    noisy = clean + sigma * noises.sample_gaussian_noise(rng, clean.shape)
    return ImagePair(clean, noises.quantize_pixels(noisy))


PHOTO_SIMULATOR_PROBABILITIES = {
    _simulate_camera_photo: 0.45,
    _simulate_raw_photo: 0.25,
    _simulate_sharp_photo: 0.13,
    _sample_noise_free_pair: 0.05,
    _simulate_document: 0.04,
    _simulate_film_scan: 0.035,
    simulate_night_sky: 0.03,
    _simulate_strong_jpeg: 0.015,
}
