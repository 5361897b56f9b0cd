"""The training task of the adaptive inpainting field."""

import string
from collections.abc import Sequence
from functools import partial

import cv2
import numpy as np
from numpy.random import Generator
from torch import Tensor

from srf_studio.analysis.color import convert_to_opponent
from srf_studio.analysis.smooth_fill import fill_smoothly
from srf_studio.core.arrays import Mask
from srf_studio.fields.adaptive_fill import normalize_contrast
from srf_studio.learn.networks import noises, scenes
from srf_studio.learn.networks.dataset import Dataset
from srf_studio.learn.networks.inpainting_field import InpaintingField
from srf_studio.learn.networks.layers import UNetShape
from srf_studio.learn.networks.scenes import sample_log_uniform
from srf_studio.learn.networks.task import (
    EXAMPLE_SIZE,
    Example,
    GraphSpec,
    TaskOptions,
    TrainingTask,
)

_SHAPE = UNetShape((32, 48, 64, 96), ((1, 0), (1, 1), (1, 1), (1, 0)), has_batch_norm=True)
_CARD = {
    "Holes": "Simulated: lettering, scratches, strokes and blobs up to about 36 pixels wide.",
    "Limits": "It predicts the mean of what a hole may have held, so wide holes come out smooth.",
}


def create_task(dataset: Dataset, options: TaskOptions) -> TrainingTask:
    network = InpaintingField(options.get_unet_shape(_SHAPE))

    def compute_losses(batch: Sequence[Tensor]) -> Tensor:
        detail, hole, contrast, target, initial_error = batch
        guess_error, *_, final_error = (
            (residual * contrast - target).square().mean((2, 3)).sum(1)
            for residual in network(detail, hole)
        )
        loss: Tensor = (
            (0.9 * final_error + 0.1 * guess_error + 1) / (initial_error**0.7 + 3)
        ) ** 0.6
        return loss

    graph = GraphSpec("forward", {"detail": (1, 3, 64, 64), "hole": (1, 1, 64, 64)})
    return TrainingTask(
        network, {"stages": graph}, partial(_create_example, dataset), compute_losses, _CARD
    )


def _create_example(dataset: Dataset, rng: Generator, validation: bool) -> Example:
    clean = scenes.sample_mixed_photograph(
        rng, dataset.clean.get_split(validation), EXAMPLE_SIZE, 0.15
    )
    if rng.random() < 0.55:
        clean = scenes.convert_to_gray(clean)
    observed = (
        noises.add_film_grain(rng, clean, sample_log_uniform(rng, 2, 12))
        if rng.random() < 0.06
        else clean
    )
    sign = np.float32(rng.choice([-1, 1]))
    hole = _sample_hole_mask(rng)
    known = fill_smoothly(convert_to_opponent(observed) * sign, hole)
    detail, contrast = normalize_contrast(known)
    target = np.zeros_like(detail)
    target[: len(known)] = (convert_to_opponent(clean) * sign - known) * hole
    return detail, hole[None], contrast, target, float(np.square(target).sum(0).mean())


def _sample_hole_mask(rng: Generator) -> Mask:
    """Return a random mask. Coverage is high because only masked pixels contribute to the loss."""
    canvas = np.zeros((EXAMPLE_SIZE, EXAMPLE_SIZE), np.uint8)
    coverage, kind = rng.uniform(0.1, 0.25), rng.random()
    if kind < 0.02:
        return rng.random(canvas.shape) < rng.uniform(0.05, 0.8)
    while cv2.countNonZero(canvas) < coverage * canvas.size:
        x, y = rng.integers(EXAMPLE_SIZE, size=2).tolist()
        if kind < 0.2:
            text = "".join(rng.choice(list(string.ascii_letters), 8))
            size, weight = sample_log_uniform(rng, 0.45, 1.1), int(rng.integers(1, 4))
            cv2.putText(canvas, text, (x - 40, y), cv2.FONT_HERSHEY_SIMPLEX, size, [255], weight)
        elif rng.random() < 0.3:
            axes = (sample_log_uniform(rng, 3, 16) * rng.uniform(0.7, 1.3, 2)).astype(int).tolist()
            cv2.ellipse(canvas, (x, y), axes, rng.uniform(0, 180), 0, 360, [255], -1)
        else:
            path = scenes.sample_random_walk(
                rng, EXAMPLE_SIZE, int(rng.integers(8, 30)), angle_std=0.15
            )
            width = int(sample_log_uniform(rng, 1.5, 8 if kind < 0.5 else 22))
            cv2.polylines(
                canvas, [path], False, [255], width, cv2.LINE_8, scenes.PATH_FRACTIONAL_BITS
            )
    return np.rot90(canvas, int(rng.integers(4))) > 100
