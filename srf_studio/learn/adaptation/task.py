"""The training task of adaptation: the fitted noise on clean scenes, and Noise2Noise."""

from collections.abc import Sequence
from functools import cache, partial
from typing import Literal

import cv2
import numpy as np
from numpy.random import Generator
from torch import Tensor, nn

from srf_studio.core.arrays import Array
from srf_studio.files.reading import read
from srf_studio.learn.adaptation.tiles import NoisyTile, is_8_bit
from srf_studio.learn.networks import noises, scenes
from srf_studio.learn.networks.denoising_task import GRAPHS, compute_squared_errors
from srf_studio.learn.networks.noises import ImagePair
from srf_studio.learn.networks.noisy_examples import create_example
from srf_studio.learn.networks.specimens import simulate_specimen
from srf_studio.learn.networks.task import EXAMPLE_SIZE, Example, TrainingTask
from srf_studio.resources import get_resource_path

_SAMPLE_ZOOMS = {"camera.png": 1.0, "cat.png": 1.0, "coffee.jpg": 0.5}  # Reduction removes noise.
_NOISE2NOISE_FRACTION = 0.25
_DENOISED_SCENE_FRACTION = 0.4
_TEXTURED_FRACTION = 0.3


def create_task(
    network: nn.Module, tiles: Sequence[NoisyTile], denoised_tiles: Sequence[Array]
) -> TrainingTask:
    """`denoised_tiles`, which may be empty, serve as clean scenes beside the bundled samples."""

    def compute_losses(batch: Sequence[Tensor]) -> Tensor:
        *inputs, target, unit, noise_variance = batch
        # Only the plain squared error is unbiased for a noisy target.
        return compute_squared_errors(network(*inputs), target, unit) / (noise_variance + 0.01)

    create_example = partial(_create_example, tiles, denoised_tiles)
    # The noise may have a direction.
    return TrainingTask(network, GRAPHS, create_example, compute_losses, {}, allows_mirroring=False)


def _create_example(
    tiles: Sequence[NoisyTile], denoised_tiles: Sequence[Array], rng: Generator, validation: bool
) -> Example:
    tile = tiles[int(rng.integers(len(tiles)))]
    if tile.repeat is not None and rng.random() < _NOISE2NOISE_FRACTION:
        target, noisy = (_extend_tile(pixels, "wrap") for pixels in (tile.repeat, tile.pixels))
        return create_example(rng, ImagePair(target, noisy))
    clean = _sample_scene(rng, tile, denoised_tiles)
    clean = (scenes.convert_to_gray if tile.pixels.shape[2] == 1 else scenes.convert_to_rgb)(clean)
    noisy = clean + tile.noise.sample_noise(rng, clean) * scenes.sample_log_uniform(rng, 0.8, 1.3)
    return create_example(
        rng, ImagePair(clean, noises.quantize_pixels(noisy) if is_8_bit(tile.solver) else noisy)
    )


def _sample_scene(rng: Generator, tile: NoisyTile, denoised_tiles: Sequence[Array]) -> Array:
    if denoised_tiles and rng.random() < _DENOISED_SCENE_FRACTION:
        # Reduction restores fine detail, and weakens the noise that remains.
        scene = _zoom_image(
            denoised_tiles[int(rng.integers(len(denoised_tiles)))], rng.uniform(0.5, 0.9)
        )
        return scenes.sample_photograph(rng, [_extend_tile(scene, "symmetric")], EXAMPLE_SIZE)
    samples = _load_samples()
    if tile.solver.statistics.is_measurement and rng.random() < 0.5:
        return simulate_specimen(rng, samples, EXAMPLE_SIZE, confocal=rng.random() < 0.6)
    if rng.random() < 0.05:
        return scenes.draw_text_page(rng, EXAMPLE_SIZE)
    photo = scenes.sample_mixed_photograph(rng, samples, EXAMPLE_SIZE, 0.15)
    return _add_texture(rng, photo) if rng.random() < _TEXTURED_FRACTION else photo


def _add_texture(rng: Generator, scene: Array) -> Array:
    """Add fractal texture, such as foliage, of which the few samples have too little."""
    exponent = rng.uniform(-0.3, 0.6)
    texture = np.sum(
        [
            scenes.sample_smooth_field(rng, len(scene), int(len(scene) / scale)) * scale**exponent
            for scale in (1.3, 2.5, 5, 10)
        ],
        axis=0,
    )
    coverage = (2 * scenes.sample_smooth_field(rng, len(scene), 3) + rng.uniform(0, 4)).clip(0, 1)
    amplitude = scenes.sample_log_uniform(rng, 6, 40) / float(texture.std())
    textured: Array = scene + amplitude * coverage * texture
    return textured.clip(0, 255)


@cache
def _load_samples() -> list[Array]:
    return [
        _zoom_image(read(get_resource_path("samples", name)).pixels, zoom)
        for name, zoom in _SAMPLE_ZOOMS.items()
    ]


def _zoom_image(pixels: Array, zoom: float) -> Array:
    return np.atleast_3d(cv2.resize(pixels, None, fx=zoom, fy=zoom, interpolation=cv2.INTER_AREA))


def _extend_tile(pixels: Array, mode: Literal["wrap", "symmetric"]) -> Array:
    """Pad to `EXAMPLE_SIZE`. Wrapping keeps the direction of the noise; mirroring adds no edges."""
    height, width = pixels.shape[:2]
    return np.pad(pixels, [(0, EXAMPLE_SIZE - height), (0, EXAMPLE_SIZE - width), (0, 0)], mode)
