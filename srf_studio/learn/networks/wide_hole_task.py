"""The training task of the wide-hole predictor."""

from collections.abc import Sequence
from functools import partial

import cv2
import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor
from torch.nn import functional

from srf_studio.analysis.smooth_fill import fill_smoothly
from srf_studio.core.arrays import Array, Mask
from srf_studio.learn.networks import scenes
from srf_studio.learn.networks.dataset import Dataset
from srf_studio.learn.networks.layers import (
    UNetShape,
)
from srf_studio.learn.networks.scenes import sample_log_uniform
from srf_studio.learn.networks.task import (
    Example,
    GraphSpec,
    TaskOptions,
    TrainingTask,
)
from srf_studio.learn.networks.wide_hole_network import WideHoleNetwork, compute_texture_amplitude

_EXAMPLE_SIZE = 256
_MIN_CROP_SIZE = 140
_SHAPE = UNetShape((32, 64, 128, 192), ((1, 1), (1, 2), (1, 2), (0, 0)))
_INPUTS = {"image": (1, 3, 64, 64), "mask": (1, 1, 64, 64)}
_CARD = {
    "Holes": "Simulated: blobs, thick strokes and rectangles over 4% to 45% of 256×256 pixels.",
    "Limits": "It predicts structure and the amplitude of texture, not the texture itself.",
}


def create_task(dataset: Dataset, options: TaskOptions) -> TrainingTask:
    network = WideHoleNetwork(options.get_unet_shape(_SHAPE))

    def compute_losses(batch: Sequence[Tensor]) -> Tensor:
        image, mask, clean = batch
        structure, amplitude = network(image, mask)
        error = structure - clean
        coarse_error = functional.avg_pool2d(error, 2)
        terms = [
            (error.square() + 1e-4).sqrt() * mask,
            0.5 * functional.avg_pool2d(error, 4).square(),
            coarse_error.diff(dim=2).abs(),
            coarse_error.diff(dim=3).abs(),
            0.06 * (amplitude - compute_texture_amplitude(clean)).abs() * mask,
        ]
        return torch.stack([term.mean((1, 2, 3)) for term in terms]).sum(0) / mask.mean()

    return TrainingTask(
        network,
        {"fills": GraphSpec("forward", _INPUTS)},
        partial(_create_example, dataset),
        compute_losses,
        _CARD,
        _EXAMPLE_SIZE,
        uses_patches=False,
        allows_mirroring=False,  # Most scenes are upright.
    )


def _create_example(dataset: Dataset, rng: Generator, validation: bool) -> Example:
    images = dataset.clean.get_split(validation)
    clean = _sample_upright_crop(rng, images)[:, :: rng.choice([-1, 1])]
    if rng.random() < 0.22:
        clean = _add_long_edges(rng, clean, images).clip(0, 1)
    if rng.random() < 0.1:
        clean = 1 - clean
    if rng.random() < 0.25:
        clean = np.rot90(clean, int(rng.integers(1, 4)))
    if rng.random() < 0.3:
        clean = clean[..., rng.permutation(3)]
    clean = np.ascontiguousarray(clean)
    if rng.random() < 0.08:
        clean = scenes.convert_to_rgb(scenes.convert_to_gray(clean))
    if rng.random() < 0.6:
        gains = rng.uniform(0.75, 1.1) * rng.uniform(0.92, 1.05, 3).astype(np.float32)
        clean = cv2.pow(clean, sample_log_uniform(rng, 0.7, 1.4)) * gains
    clean = np.ascontiguousarray(np.moveaxis(clean.clip(0, 1) * 2 - 1, 2, 0))
    mask = _sample_hole_mask(rng)
    return fill_smoothly(clean * ~mask, mask), mask[None], clean


def _sample_hole_mask(rng: Generator) -> Mask:
    """Return object-like blobs, thick strokes and rectangles."""
    canvas = np.zeros((_EXAMPLE_SIZE, _EXAMPLE_SIZE), np.uint8)
    coverage = rng.uniform(0.04, 0.3)
    while cv2.countNonZero(canvas) < coverage * canvas.size:
        kind, center = rng.random(), rng.uniform(0.1, 0.9, 2) * _EXAMPLE_SIZE
        extent = np.array([sample_log_uniform(rng, 10, 48), sample_log_uniform(rng, 16, 80)])
        extent = extent[:: rng.choice([1, 1, -1])]
        if kind < 0.5:
            for _ in range(rng.integers(1, 6)):
                position = (center + rng.normal(0, 0.45, 2) * extent).astype(int).tolist()
                axes = (extent * rng.uniform(0.25, 0.9, 2)).astype(int).tolist()
                cv2.ellipse(canvas, position, axes, rng.normal(0, 25), 0, 360, [1], -1)
        elif kind < 0.85:
            point_count, angle_std = int(rng.integers(16, 60)), sample_log_uniform(rng, 0.01, 0.3)
            path = scenes.sample_random_walk(rng, _EXAMPLE_SIZE, point_count, angle_std)
            width = int(sample_log_uniform(rng, 6, 48))
            cv2.polylines(
                canvas, [path], False, [1], width, cv2.LINE_8, scenes.PATH_FRACTIONAL_BITS
            )
        else:
            start, end = np.array([center - extent, center + extent], int).tolist()
            cv2.rectangle(canvas, start, end, [1], -1)
    return canvas > 0


def _sample_upright_crop(rng: Generator, images: Sequence[Array]) -> Array:
    """Return a random crop, stretched and often tilted, as RGB from 0 to 1."""
    image = images[int(rng.integers(len(images)))]
    crop_size = min(image.shape[:2]) * sample_log_uniform(rng, 0.35, 1)
    height, width = (
        min(max(int(crop_size * sample_log_uniform(rng, 0.8, 1.25)), _MIN_CROP_SIZE), length)
        for length in image.shape[:2]
    )
    top, left = rng.integers(np.subtract(image.shape[:2], (height, width)) + 1).tolist()
    crop = image[top : top + height, left : left + width]
    if rng.random() < 0.35:
        matrix = cv2.getRotationMatrix2D((left + width / 2, top + height / 2), rng.normal(0, 25), 1)
        matrix[:, 2] -= (left, top)
        crop = cv2.warpAffine(image, matrix, (width, height), borderMode=cv2.BORDER_REFLECT)
    pixels = scenes.convert_to_rgb(scenes.resize_image(crop, _EXAMPLE_SIZE))
    return (pixels.astype(np.float32) / 255).clip(0, 1)


def _add_long_edges(rng: Generator, scene: Array, images: Sequence[Array]) -> Array:
    """Add straight or curved horizons, poles and railings, which must continue through a hole."""
    axis = np.arange(_EXAMPLE_SIZE)
    for _ in range(rng.integers(1, 4)):
        is_oblique = rng.random() < 0.5
        angle = (
            rng.uniform(0, np.pi)
            if is_oblique
            else rng.choice([0, np.pi / 2]) + rng.normal(0, 0.06)
        )
        x, y = axis - rng.uniform(0.2, 0.8, (2, 1)) * _EXAMPLE_SIZE
        rotated = (x + 1j * y[:, None]) * np.exp(-1j * angle)
        curvature = rng.normal(0, 0.002) if rng.random() < 0.3 else 0
        distance = (rotated.real + curvature * rotated.imag**2).astype(np.float32)
        kind, width = rng.random(), sample_log_uniform(rng, 0.7, 14)
        if kind < 0.15:
            period = 2 * width + sample_log_uniform(rng, 6, 50)
            distance = distance % period - period / 2
        if kind < 0.55:
            distance = width - np.abs(distance)
        opacity = (distance / sample_log_uniform(rng, 1, 6) + 0.5).clip(0, 1)[..., None]
        layer, contrast = _sample_upright_crop(rng, images), rng.uniform(0.05, 0.8)
        color = layer[_EXAMPLE_SIZE // 2, _EXAMPLE_SIZE // 2]
        scene = scene + opacity * (color + contrast * (layer - color) - scene)
    return scene
