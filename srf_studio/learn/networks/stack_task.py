"""The training task of cross-plane denoising."""

from collections.abc import Sequence
from functools import partial

import numpy as np
from numpy.random import Generator
from torch import Tensor

from srf_studio.core.arrays import Array
from srf_studio.fields.stack_inputs import PLANE_COUNT, compute_stack_brightness
from srf_studio.learn.networks import noises
from srf_studio.learn.networks.conditional_field import (
    StackField,
    compute_log_losses,
)
from srf_studio.learn.networks.dataset import Dataset
from srf_studio.learn.networks.layers import (
    UNetShape,
)
from srf_studio.learn.networks.scenes import sample_log_uniform
from srf_studio.learn.networks.stack_scenes import PLANE_SIZE, simulate_stack
from srf_studio.learn.networks.task import (
    Example,
    GraphSpec,
    TaskOptions,
    TrainingTask,
)

_SHAPE = UNetShape((64, 96, 128), ((1, 1), (2, 2), (2, 0)))
_INPUTS = {"planes": (1, PLANE_COUNT, 64, 64), "brightness": (1, 1, 64, 64)}
_CARD = {
    "Noise": "Simulated on time series, z-stacks and unrelated planes: low photon counts, detector "
    "noise, white Gaussian noise and fixed patterns.",
    "Limits": "It reads nine gray planes, and was trained on motion of up to 4 pixels per plane.",
}


def create_task(dataset: Dataset, options: TaskOptions) -> TrainingTask:
    network = StackField(options.get_unet_shape(_SHAPE))

    def compute_losses(batch: Sequence[Tensor]) -> Tensor:
        planes, brightness, target, noise_level = batch
        return compute_log_losses(
            network(planes, brightness),
            lambda estimate: ((estimate - target) / noise_level.view(-1, 1, 1, 1)).square(),
            0.015,
        )

    graphs = {"stages": GraphSpec("forward", _INPUTS)}
    return TrainingTask(
        network, graphs, partial(_create_example, dataset), compute_losses, _CARD, PLANE_SIZE
    )


def _create_example(dataset: Dataset, rng: Generator, validation: bool) -> Example:
    planes = simulate_stack(rng, dataset.clean.get_split(validation))
    pair = _add_noise(rng, planes.reshape(-1, PLANE_SIZE, 1))
    clean, noisy = np.array([pair.clean, pair.noisy], np.float32).reshape(2, *planes.shape)
    level = float((noisy - clean).std()) + 1e-3
    if rng.random() < 0.12:  # Fixed-pattern noise.
        pattern = noises.sample_gaussian_noise(rng, clean.shape[1:]) * rng.random()
        pattern += noises.sample_gaussian_noise(rng, (PLANE_SIZE,)) * rng.random()
        noisy += pattern * level * sample_log_uniform(rng, 0.05, 0.5)
    if rng.random() < 0.25:  # At the ends of a stack, indices are reflected.
        first = int(rng.integers(4))
        last = int(rng.integers(3, PLANE_COUNT)) if rng.random() < 0.4 else PLANE_COUNT - 1
        indices = np.arange(first, max(last, first + 1) + 1)
        indices = np.pad(indices, (first, PLANE_COUNT), "reflect")[:PLANE_COUNT]
        clean, noisy = clean[indices], noisy[indices]
    if rng.random() < 0.5:  # Scan lines and sensor columns have either orientation.
        clean, noisy = clean.mT, noisy.mT
    unit = level * sample_log_uniform(rng, 0.35, 1.4)
    return noisy / unit, compute_stack_brightness(noisy), clean[3:6] / unit, level / unit


def _add_noise(rng: Generator, clean: Array) -> noises.ImagePair:
    kind = rng.random()
    if kind < 0.5:
        return noises.simulate_low_counts(rng, clean)
    if kind < 0.84:
        clean = clean + rng.uniform(0, 0.3) * float(clean.mean()) + 0.01
        level = sample_log_uniform(rng, 2, 30)
        noisy = noises.add_photon_noise(rng, clean, level, scanned=rng.random() < 0.65)
    else:
        noisy = clean + noises.sample_gaussian_noise(rng, clean.shape) * sample_log_uniform(
            rng, 2, 60
        )
    offset = rng.uniform(0, 30) * (rng.random() < 0.8)
    clean, noisy = clean + offset, noisy + offset
    return noises.ImagePair(clean, noises.quantize_pixels(noisy) if rng.random() < 0.4 else noisy)
