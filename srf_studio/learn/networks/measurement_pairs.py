"""Simulated clean and noisy pairs of measurement data: micrographs, counts and star fields."""

from collections.abc import Sequence

import numpy as np
from numpy.random import Generator

from srf_studio.core.arrays import Array
from srf_studio.learn.networks import noises, scenes
from srf_studio.learn.networks.noises import ImagePair
from srf_studio.learn.networks.photo_pairs import simulate_night_sky
from srf_studio.learn.networks.scenes import sample_log_uniform
from srf_studio.learn.networks.specimens import simulate_specimen


def _simulate_micrograph(rng: Generator, images: Sequence[Array], size: int) -> ImagePair:
    channel_count = 3 if rng.random() < 0.08 else 1
    confocal = rng.random() < 0.55
    fluorescence = np.dstack(
        [simulate_specimen(rng, images, size, confocal=confocal) for _ in range(channel_count)]
    )
    if rng.random() < 0.6:
        fluorescence += rng.uniform(0, 0.3) * float(fluorescence.mean())
    offset = rng.uniform(0, 30) * (rng.random() < 0.8)
    noisy = (
        noises.add_photon_noise(rng, fluorescence, sample_log_uniform(rng, 3, 28), scanned=confocal)
        + offset
    )
    return ImagePair(
        fluorescence + offset, noises.quantize_pixels(noisy) if rng.random() < 0.7 else noisy
    )


def simulate_low_light_micrograph(rng: Generator, images: Sequence[Array], size: int) -> ImagePair:
    scene = simulate_specimen(rng, images, size, confocal=rng.random() < 0.6) / 255
    if rng.random() < 0.65:
        points = scenes.sample_points(rng, size, sample_log_uniform(rng, 0.1, 0.9), 400)
        spots = scenes.render_points(size, *points, sample_log_uniform(rng, 0.6, 2.2))
        scene = scene * sample_log_uniform(rng, 0.01, 1) + spots
    return noises.simulate_low_counts(rng, scene)


def _simulate_star_field(rng: Generator, images: Sequence[Array], size: int) -> ImagePair:
    """Simulate a monochrome exposure of the sky, with stars down to a single pixel."""
    nebula = scenes.convert_to_gray(scenes.sample_soft_photograph(rng, images, size)) / 255
    nebula = scenes.blur_image(nebula, rng.uniform(1, 4)) * sample_log_uniform(rng, 0.005, 0.5)
    points = scenes.sample_points(rng, size, 0.02, 400)
    stars = scenes.render_points(size, *points, sample_log_uniform(rng, 0.35, 2))
    clean = (stars + nebula) * sample_log_uniform(rng, 150, 900) + rng.uniform(10, 60)
    sigma = np.sqrt(clean / clean.min()) ** rng.random() * sample_log_uniform(rng, 3, 35)
    return ImagePair(clean, clean + sigma * noises.sample_gaussian_noise(rng, clean.shape))


def _simulate_transmission_image(rng: Generator, images: Sequence[Array], size: int) -> ImagePair:
    """Simulate bright-field, electron and X-ray images: ordinary scenes with shot noise."""
    clean = scenes.convert_to_gray(scenes.sample_mixed_photograph(rng, images, size, 0.6)).clip(0)
    if rng.random() < 0.4:
        return noises.simulate_low_counts(rng, clean)
    level, scanned = sample_log_uniform(rng, 2, 30), rng.random() < 0.7
    return ImagePair(clean, noises.add_photon_noise(rng, clean + 0.01, level, scanned=scanned))


MEASUREMENT_SIMULATOR_PROBABILITIES = {
    _simulate_micrograph: 0.58,
    simulate_low_light_micrograph: 0.24,
    _simulate_transmission_image: 0.08,
    _simulate_star_field: 0.06,
    simulate_night_sky: 0.04,
}
