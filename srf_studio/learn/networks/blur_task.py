"""The training task of the blur estimator."""

from collections.abc import Sequence
from functools import partial
from itertools import pairwise

import torch
from numpy.random import Generator
from torch import Tensor, nn
from torch.nn import functional

from srf_studio.learn.networks import blurs, noises, scenes
from srf_studio.learn.networks.dataset import Dataset
from srf_studio.learn.networks.layers import (
    LEAKY_SLOPE,
    ResidualBlock,
    compute_local_mean,
    create_convolution,
    space_to_depth,
)
from srf_studio.learn.networks.scenes import sample_log_uniform
from srf_studio.learn.networks.task import (
    Example,
    GraphSpec,
    TaskOptions,
    TrainingTask,
)

_EXAMPLE_SIZE = 288
_WIDTHS = (24, 40, 64, 80)
_CARD = {
    "Degradations": "Simulated: Gaussian, disc and motion blur of radius 0.5 to 5, defocused "
    "backgrounds, sharpening, noise and JPEG.",
    "Limits": "It measures the sharpest edges, and gives one radius for all directions.",
}


class BlurEstimator(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.stem = create_convolution(8, _WIDTHS[0])
        self.blocks = nn.Sequential(ResidualBlock(_WIDTHS[0]))
        for previous_width, width in pairwise(_WIDTHS):
            self.blocks.extend([nn.Conv2d(previous_width, width, 2, 2), ResidualBlock(width)])
        self.head = create_convolution(_WIDTHS[-1], 2, 1)

    def forward(self, image: Tensor) -> Tensor:
        """Return log(radius + 0.5) and a weight logit for each 16×16 cell of gray `image`."""
        with torch.autocast(image.device.type, enabled=False):
            detail = (image - compute_local_mean(image)) / 4
            contrast = (compute_local_mean(detail.square()) + 1).sqrt()
            inputs = space_to_depth(torch.cat([2 * detail / contrast, contrast.log() - 1], 1))
        features = self.blocks(functional.leaky_relu(self.stem(inputs), LEAKY_SLOPE))
        cells: Tensor = self.head(features)
        return cells.float()


def create_task(dataset: Dataset, options: TaskOptions) -> TrainingTask:
    network = BlurEstimator()

    def compute_losses(batch: Sequence[Tensor]) -> Tensor:
        image, radius = batch
        estimates, logits = network(image).flatten(2).unbind(1)
        errors = estimates - (radius[:, None] + 0.5).log()
        pooled_error = (errors * logits.softmax(1)).sum(1).abs()
        # The Laplace likelihood of each cell makes the weights comparable across a whole image.
        cell_losses = (errors.abs() + 0.02) * (logits / 3 + 1).clamp(max=5).exp() - logits / 3
        loss: Tensor = pooled_error + 0.1 * cell_losses.mean(1)
        return loss

    return TrainingTask(
        network,
        {"cells": GraphSpec("forward", {"image": (1, 1, 64, 64)})},
        partial(_create_example, dataset),
        compute_losses,
        _CARD,
        _EXAMPLE_SIZE,
        uses_patches=False,
    )


def _create_example(dataset: Dataset, rng: Generator, validation: bool) -> Example:
    scene = blurs.sample_sharp_scene(rng, dataset.clean.get_split(validation), _EXAMPLE_SIZE)
    image = scenes.convert_to_gray(scene)
    if rng.random() < 0.3:  # In-camera sharpening.
        image = scenes.apply_unsharp_mask(image, rng.uniform(0.1, 0.9), rng.uniform(0.6, 1.3))
    radius = sample_log_uniform(rng, 0.5, 5) if rng.random() < 0.8 else 0
    image = image.clip(0, 255)
    if radius:
        image = blurs.apply_random_blur(rng, image, radius)
    if rng.random() < 0.25:  # A defocused background does not change the radius.
        image = blurs.blend_random_region(rng, image, scenes.blur_image(image, rng.uniform(1.5, 6)))
    if rng.random() < 0.8:
        noise = noises.sample_gaussian_noise(rng, image.shape, max(rng.uniform(-0.8, 0.9), 0))
        image = image + noise * sample_log_uniform(rng, 0.3, 7)
    return blurs.crop_margin(noises.simulate_storage(rng, image, 0.4, min_quality=55)), radius
