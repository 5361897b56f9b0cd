"""Denoising training examples: a scene, simulated noise, and the noise estimate."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from srf_studio.analysis.color import convert_to_opponent
from srf_studio.analysis.noise import PlaneNoise, measure_noise
from srf_studio.core.arrays import Array
from srf_studio.fields.adaptive_inputs import compute_context_maps, describe_noise
from srf_studio.learn.networks import noises, scenes
from srf_studio.learn.networks.measurement_pairs import MEASUREMENT_SIMULATOR_PROBABILITIES
from srf_studio.learn.networks.noises import ImagePair
from srf_studio.learn.networks.photo_pairs import PHOTO_SIMULATOR_PROBABILITIES
from srf_studio.learn.networks.scenes import sample_log_uniform

# For each domain, the probabilities of gray and color white noise, photo and measurement noise.
_NOISE_PROBABILITIES = {
    "all": (0.24, 0.1, 0.44, 0.22),
    "photo": (0.03, 0.31, 0.63, 0.03),
    "gray": (0.75, 0.0, 0.25, 0.0),
    "measurement": (0.15, 0.0, 0.0, 0.85),
}


class Example(NamedTuple):
    """`noisy` and `clean` are opponent channels in multiples of `unit`."""

    noisy: Array
    context: Array
    descriptor: Array
    clean: Array
    unit: float
    noise_variance: float


def _simulate_white_noise_pair(
    rng: Generator, images: Sequence[Array], size: int, *, is_gray: bool
) -> ImagePair:
    clean = scenes.sample_mixed_photograph(rng, images, size, 0.08)
    if is_gray:
        clean = scenes.convert_to_gray(clean)
    sigma = (
        sample_log_uniform(rng, 11, 56) if rng.random() < 0.8 else sample_log_uniform(rng, 1, 90)
    )
    noisy = clean + sigma * noises.sample_gaussian_noise(rng, clean.shape)
    if rng.random() < 0.2:
        noisy = noises.quantize_pixels(noisy)
    return ImagePair(clean, noisy, sigma if rng.random() < 0.8 else None)


def simulate_pair(rng: Generator, images: Sequence[Array], size: int, domain: str) -> ImagePair:
    """Return a pair from a random simulator of `domain`."""
    family = rng.choice(4, p=_NOISE_PROBABILITIES[domain])
    if family < 2:
        return _simulate_white_noise_pair(rng, images, size, is_gray=family == 0)
    table = PHOTO_SIMULATOR_PROBABILITIES if family == 2 else MEASUREMENT_SIMULATOR_PROBABILITIES
    pair = list(table)[rng.choice(len(table), p=list(table.values()))](rng, images, size)
    return noises.add_nonuniformity(rng, pair) if rng.random() < 0.06 else pair


def create_example(rng: Generator, pair: ImagePair) -> Example:
    clean, noisy, sigma = pair.clean.astype(np.float32), pair.noisy.astype(np.float32), pair.sigma
    clipped = (noisy == 255).astype(np.float32) - (noisy == 0)
    gain, black = 1.0, 0.0
    if rng.random() < 0.2:  # Scientific data is stretched to the working range.
        gain, black = sample_log_uniform(rng, 0.6, 2.2), float(clean.min()) * rng.uniform(-0.3, 1)
    if sigma is not None:
        noise = PlaneNoise.create_gaussian(sigma, noisy.shape[2])
    elif rng.random() < 0.2:  # As in a large photo's sky, or a user-selected region.
        shading = scenes.resize_image(scenes.resize_image(clean, 4), len(clean))
        noise = measure_noise((noisy - clean + shading)[None])
    else:
        noise = measure_noise(noisy[None])
    noise = noise.rescale_intensity(gain, black)
    unit, descriptor = describe_noise(noise)
    clean, noisy = (convert_to_opponent((pixels - black) * gain) for pixels in (clean, noisy))
    context = compute_context_maps(noisy[0], clipped, noise)
    variance = float(np.mean((noisy - clean) ** 2)) * len(noisy)
    scaled = np.zeros((2, 3, *noisy.shape[1:]), np.float32)
    # The filters have zero mean, so removing the mean only reduces a GPU's rounding errors.
    scaled[:, : len(noisy)] = (np.array([noisy, clean]) - noisy.mean((1, 2), keepdims=True)) / unit
    return Example(scaled[0], context, descriptor, scaled[1], unit, variance)
