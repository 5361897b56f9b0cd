"""The training task of the adaptive denoising field."""

from collections.abc import Sequence
from functools import partial

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor

from srf_studio.core.errors import InvalidInputError
from srf_studio.fields.adaptive import CHANNELS_HEADING
from srf_studio.fields.adaptive_inputs import CONTEXT_CHANNELS, DESCRIPTOR_SIZE
from srf_studio.learn.networks.dataset import Dataset
from srf_studio.learn.networks.denoising_field import (
    ARCHITECTURES,
    DenoisingField,
    read_architecture,
)
from srf_studio.learn.networks.export import load_weights
from srf_studio.learn.networks.layers import Weights
from srf_studio.learn.networks.noises import ImagePair
from srf_studio.learn.networks.noisy_examples import create_example, simulate_pair
from srf_studio.learn.networks.quantization import RESIDUAL_BLOCK_NODES
from srf_studio.learn.networks.scenes import convert_to_gray, sample_photograph
from srf_studio.learn.networks.task import Example, GraphSpec, TaskOptions, TrainingTask

_INPUTS = {
    "noisy": (1, 3, 64, 64),
    "context": (1, CONTEXT_CHANNELS, 16, 16),
    "descriptor": (1, DESCRIPTOR_SIZE),
}
GRAPHS = {
    "result": GraphSpec("forward", _INPUTS, RESIDUAL_BLOCK_NODES),
    "stages": GraphSpec("forward_stages", _INPUTS),
}
_PAIR_FRACTION = 0.75
_DISTILLATION_WEIGHT = 0.8
_LOSS_EXPONENT = 0.4
_CARD = {
    "Noise": "Simulated: white Gaussian noise of σ 1 to 90, camera pipelines with and without "
    "JPEG, film grain, banding, low photon counts, and white and correlated microscope noise.",
    "Limits": "It can't tell faint, even texture from noise, and leaves stripes and blotches wider "
    "than about 24 pixels. It restores each plane of a stack on its own.",
}


def load_denoising_field(weights: Weights) -> DenoisingField:
    network = DenoisingField(read_architecture(weights))
    load_weights(network, weights)
    return network.eval()


def compute_squared_errors(estimate: Tensor, target: Tensor, unit: Tensor) -> Tensor:
    """Return each example's mean squared error in working units, summed over the channels."""
    return (estimate - target).square().mean((2, 3)).sum(1) * unit**2


def create_task(dataset: Dataset, options: TaskOptions) -> TrainingTask:
    small_size = "gray" if options.domain in ("gray", "measurement") else "fast"
    architecture = ARCHITECTURES["best" if options.quality == "best" else small_size]
    if options.start_weights is not None:
        architecture = read_architecture(options.start_weights)
    if options.quality not in (None, architecture.quality):
        raise InvalidInputError(
            f"quality is {options.quality!r}, but the start model's is {architecture.quality!r}."
        )
    network, teacher = DenoisingField(architecture), None
    if options.teacher_weights is not None:
        teacher = load_denoising_field(options.teacher_weights).requires_grad_(False)

    def compute_losses(batch: Sequence[Tensor]) -> Tensor:
        *inputs, clean, unit, noise_variance = batch
        estimate = network(*inputs)
        error = compute_squared_errors(estimate, clean, unit) + 4
        # A power between the squared error and its logarithm, normalized by the typical error at
        # this noise level: images have similar weight, as in a mean PSNR, but flat patches do not
        # dominate.
        loss: Tensor = (error / (noise_variance**0.65 + 10)) ** _LOSS_EXPONENT
        if teacher is None or not torch.is_grad_enabled():
            return loss
        # The same weight for each example, on a target with less variance than the clean image.
        target = torch.lerp(clean, teacher(*inputs).float(), _DISTILLATION_WEIGHT)
        slope: Tensor = (_LOSS_EXPONENT * loss / error).detach()
        return slope * compute_squared_errors(estimate, target, unit)

    channels = "gray" if architecture.is_gray else "gray and color"
    card = _CARD | {
        "Size": architecture.quality,
        "Domain": options.domain,
        CHANNELS_HEADING: channels,
    }
    return TrainingTask(
        network,
        GRAPHS,
        partial(_create_example, dataset, options.domain, architecture.is_gray),
        compute_losses,
        card,
        teacher=teacher,
    )


def _create_example(
    dataset: Dataset, domain: str, is_gray: bool, rng: Generator, validation: bool
) -> Example:
    size = int(rng.choice([192, 224, 288]))
    if dataset.pairs and rng.random() < _PAIR_FRACTION:
        pairs = dataset.pairs.get_split(validation)
        stacked_pair = pairs[rng.integers(len(pairs))]
        stacked_pair = sample_photograph(
            rng, [stacked_pair], min(size, min(stacked_pair.shape[:2]) // 8 * 8)
        )
        channel_count = stacked_pair.shape[2] // 2
        pair = ImagePair(stacked_pair[..., :channel_count], stacked_pair[..., channel_count:])
    else:
        pair = simulate_pair(rng, dataset.clean.get_split(validation), size, domain)
    if is_gray and pair.clean.shape[2] > 1:  # The noise level changes, so it must be measured.
        clean, noisy = (convert_to_gray(pixels.astype(np.float32)) for pixels in pair[:2])
        pair = ImagePair(clean, noisy)
    return create_example(rng, pair)
