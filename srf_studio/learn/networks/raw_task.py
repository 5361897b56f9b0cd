"""The training task of joint demosaicing and denoising."""

from collections.abc import Sequence
from functools import partial

import cv2
import numpy as np
from numpy.random import Generator
from torch import Tensor

from srf_studio.core.arrays import Array
from srf_studio.fields.raw_field import stabilize_variance
from srf_studio.learn.networks import noises, scenes
from srf_studio.learn.networks.conditional_field import (
    RawField,
    compute_log_losses,
)
from srf_studio.learn.networks.dataset import Dataset
from srf_studio.learn.networks.layers import (
    UNetShape,
)
from srf_studio.learn.networks.quantization import STEM_AND_UNET_NODES
from srf_studio.learn.networks.scenes import sample_log_uniform
from srf_studio.learn.networks.task import (
    EXAMPLE_SIZE,
    Example,
    GraphSpec,
    TaskOptions,
    TrainingTask,
)

_SHAPE = UNetShape((48, 80, 128), ((1, 2), (2, 2), (2, 0)))
_INPUTS = {"mosaic": (1, 1, 64, 64), "cfa": (1, 3, 64, 64), "noise_levels": (1, 3)}

_BAYER = np.array([[0, 1], [1, 2]])
_X_TRANS = np.array(
    [
        [1, 1, 0, 1, 1, 2],
        [1, 1, 2, 1, 1, 0],
        [2, 0, 1, 0, 2, 1],
        [1, 1, 2, 1, 1, 0],
        [1, 1, 0, 1, 1, 2],
        [0, 2, 1, 2, 0, 1],
    ]
)
_CARD = {
    "Noise": "Simulated on Bayer and X-Trans mosaics: shot noise, read noise with heavy tails, row "
    "noise and hot pixels.",
    "Limits": "It needs red, green and blue filters, and white balance gains from 1 to 3.2.",
}


def create_task(dataset: Dataset, options: TaskOptions) -> TrainingTask:
    network = RawField(options.get_unet_shape(_SHAPE))

    def compute_losses(batch: Sequence[Tensor]) -> Tensor:
        *inputs, target = batch

        def compute_errors(estimate: Tensor) -> Tensor:
            error = estimate - target  # The color matrix amplifies its chroma.
            return 1.7 * error.square() - 0.7 * error.mean(1, keepdim=True).square()

        return compute_log_losses(network(*inputs), compute_errors, 0.1)

    return TrainingTask(
        network,
        {"stages": GraphSpec("forward", _INPUTS, STEM_AND_UNET_NODES)},
        partial(_create_example, dataset),
        compute_losses,
        _CARD,
    )


def _create_example(dataset: Dataset, rng: Generator, validation: bool) -> Example:
    red_gain, blue_gain = sample_log_uniform(rng, 1, 2.8), sample_log_uniform(rng, 1, 3.2)
    white_balance = np.array([red_gain, 1, blue_gain], np.float32)
    clean = _simulate_irradiance(rng, dataset.clean.get_split(validation), white_balance)
    pattern = np.roll(_X_TRANS if rng.random() < 0.22 else _BAYER, rng.integers(6, size=2), (0, 1))
    colors = np.tile(pattern, (EXAMPLE_SIZE // len(pattern),) * 2)
    cfa = (colors == np.arange(3)[:, None, None]).astype(np.float32)
    shot_gain = sample_log_uniform(
        rng, *((1e-4, 1.2e-2) if rng.random() < 0.72 else (1.2e-5, 2e-4))
    )
    read_sigma = shot_gain * sample_log_uniform(rng, 0.9, 16 if shot_gain < 3e-4 else 4.5)
    mosaic = _add_sensor_noise(rng, (clean * cfa).sum(0), shot_gain, read_sigma)
    # The estimated noise model is never exact.
    estimate = (np.exp(rng.normal(0, [0.15, 0.35])) * [shot_gain, read_sigma**2]).tolist()
    noise_levels = np.sqrt(white_balance)
    stabilized = stabilize_variance(mosaic, *estimate) * noise_levels[colors]
    target = stabilize_variance(clean.clip(0, 1), *estimate) * noise_levels[:, None, None]
    return stabilized[None], cfa, noise_levels, target


def _simulate_irradiance(rng: Generator, images: Sequence[Array], white_balance: Array) -> Array:
    """Return linear camera RGB, (3, H, W), with the white level at 1."""
    size = EXAMPLE_SIZE
    if rng.random() < 0.03:
        scene = scenes.draw_graphic(rng, size)
    else:
        scene = scenes.convert_to_rgb(scenes.sample_mixed_photograph(rng, images, size, 0.3))
    if rng.random() < 0.25:
        scene = scenes.scale_saturation(scene, rng.uniform(1, 1.8))
    gamma, toe = rng.uniform(1.9, 2.7), sample_log_uniform(rng, 0.02, 0.08)
    light = cv2.pow(scene.clip(0) / 255 + toe, gamma) - toe**gamma
    if rng.random() < 0.05:
        points = scenes.sample_points(rng, size, 0.01, 400)
        stars = scenes.render_points(size, *points, sample_log_uniform(rng, 0.6, 1.6))
        light = 0.03 * scenes.blur_image(light, 3) + 0.02 + stars
    sensor = cv2.transform(light, noises.sample_sensor_matrix(rng, white_balance, 0))
    channels = list(cv2.split(scenes.blur_image(sensor, rng.uniform(-0.6, 0.9))))
    if rng.random() < 0.18:  # Lateral chromatic aberration.
        shift = rng.normal(0, 0.4, 2)
        for index, sign in ((0, 1), (2, -1)):
            matrix = np.column_stack([np.eye(2), sign * shift])
            channels[index] = cv2.warpAffine(
                channels[index], matrix, (size, size), borderMode=cv2.BORDER_REFLECT
            )
    irradiance: Array = np.array(channels) * sample_log_uniform(rng, 0.04, 1.8)
    return irradiance.clip(0)


def _add_sensor_noise(rng: Generator, clean: Array, shot_gain: float, read_sigma: float) -> Array:
    read_noise = noises.sample_gaussian_noise(rng, clean.shape)
    if rng.random() < 0.5:  # Heavy tails.
        spread = rng.uniform(0, 0.4)
        read_noise *= np.exp(spread * noises.sample_gaussian_noise(rng, clean.shape) - spread**2)
    if rng.random() < 0.4:  # Row noise, of a sensor in either orientation.
        rows = noises.sample_gaussian_noise(rng, (len(clean), 1))
        read_noise += sample_log_uniform(rng, 0.03, 0.35) * (rows if rng.random() < 0.5 else rows.T)
    mosaic: Array = rng.poisson(clean / shot_gain) * shot_gain + read_sigma * read_noise
    if rng.random() < 0.3:  # Hot pixels.
        rows, columns = rng.integers(len(clean), size=(2, rng.integers(1, 12)))
        mosaic[rows, columns] += 0.03 ** rng.random(len(rows))
    return mosaic.clip(0 if rng.random() < 0.15 else -1, 1).astype(np.float32)
