"""The training task of sharpening and upscaling."""

from collections.abc import Sequence
from functools import partial

import cv2
import numpy as np
from numpy.random import Generator
from PIL import Image
from torch import Tensor

from srf_studio.core.arrays import Array
from srf_studio.fields.detail import MAX_SINGLE_PASS_SCALE
from srf_studio.learn.networks import blurs, noises, scenes
from srf_studio.learn.networks.conditional_field import (
    DetailField,
    compute_log_losses,
)
from srf_studio.learn.networks.dataset import Dataset
from srf_studio.learn.networks.layers import (
    UNetShape,
)
from srf_studio.learn.networks.scenes import sample_log_uniform
from srf_studio.learn.networks.task import (
    EXAMPLE_SIZE,
    Example,
    GraphSpec,
    TaskOptions,
    TrainingTask,
)

_SHAPE = UNetShape((48, 80, 128), ((1, 2), (2, 2), (2, 0)))
_INPUTS = {"image": (1, 3, 64, 64), "degradation": (1, 2)}
# At the finest level, 8 bits would add noise of half a level that depends on the tiling.
_QUANTIZED_NODES = r"/unet/(encoders\.[12]|decoders\.[12]|downs|ups\.1|Add$)"
_RESAMPLING_FILTERS = (
    *[Image.Resampling.BICUBIC] * 3,
    Image.Resampling.LANCZOS,
    Image.Resampling.HAMMING,
    Image.Resampling.BOX,
    Image.Resampling.BILINEAR,
)
_CARD = {
    "Degradations": "Simulated: Gaussian, disc and motion blur of radius 0.5 to 4, reduction by "
    "1.3 to 4, noise and JPEG.",
    "Limits": "It predicts the mean of the plausible images, so it adds no texture.",
}


def create_task(dataset: Dataset, options: TaskOptions) -> TrainingTask:
    network = DetailField(options.get_unet_shape(_SHAPE))

    def compute_losses(batch: Sequence[Tensor]) -> Tensor:
        *inputs, target = batch
        return compute_log_losses(network(*inputs), lambda value: (value - target).square(), 12.0)

    graphs = {"stages": GraphSpec("forward", _INPUTS, _QUANTIZED_NODES)}
    return TrainingTask(network, graphs, partial(_create_example, dataset), compute_losses, _CARD)


def _create_example(dataset: Dataset, rng: Generator, validation: bool) -> Example:
    clean = blurs.sample_sharp_scene(rng, dataset.clean.get_split(validation), EXAMPLE_SIZE)
    is_gray = rng.random() < 0.12
    if is_gray:
        clean = scenes.convert_to_rgb(scenes.convert_to_gray(clean))
    scale, radius = _sample_degradation(rng)
    degraded = blurs.apply_random_blur(rng, clean, radius) if radius else clean
    if radius and rng.random() < 0.25:  # Part of the image is in focus, and must not be sharpened.
        in_focus = scenes.blur_image(clean, radius * rng.uniform(0, 0.6))
        degraded = blurs.blend_random_region(rng, degraded, in_focus)
    if scale > 1:
        degraded = _reduce_image(rng, degraded, scale, radius)
    if rng.random() < (0.85 if radius else 0.12):
        noise = noises.sample_gaussian_noise(rng, degraded.shape, max(rng.uniform(-0.6, 0.9), 0))
        noise = scenes.scale_saturation(noise + 128, 0 if is_gray else rng.uniform(0.1, 1)) - 128
        degraded = degraded + noise * sample_log_uniform(rng, 0.4, 7)
    degraded = noises.simulate_storage(rng, degraded, 0.38 if radius else 0.2, min_quality=55)
    degradation = np.array([scale, radius * np.exp(rng.normal(0, 0.18))])
    enlarged = scenes.resize_image(degraded, len(clean))
    return blurs.crop_margin(enlarged), degradation, blurs.crop_margin(clean)


def _sample_degradation(rng: Generator) -> tuple[float, float]:
    """Return a scale factor, and a blur radius in output pixels."""
    kind = rng.random()
    if kind < 0.2:
        return 1, sample_log_uniform(rng, 0.5, 4)
    if kind < 0.28:
        scale = float(rng.choice([2, 4, rng.uniform(1.3, 4)]))
        return scale, scale * rng.uniform(0.3, 1.1)
    return (2 if kind < 0.88 else rng.uniform(1.1, MAX_SINGLE_PASS_SCALE)), 0


def _reduce_image(rng: Generator, pixels: Array, scale: float, radius: float) -> Array:
    size = round(len(pixels) / scale)
    # Without deblurring, inference back-projects through the bicubic filter.
    resampling = _RESAMPLING_FILTERS[rng.integers(len(_RESAMPLING_FILTERS)) if radius else 0]
    if resampling == Image.Resampling.BOX and scale % 1:  # It aliases at fractional scales.
        resampling = Image.Resampling.HAMMING
    planes = (Image.fromarray(plane) for plane in cv2.split(pixels))
    return np.dstack([np.asarray(plane.resize((size, size), resampling)) for plane in planes])
