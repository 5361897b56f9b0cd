"""The adaptive field for noise: a network weights learned filters for a cascade of stages."""

from collections.abc import Iterator
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from srf_studio.analysis.color import TO_OPPONENT
from srf_studio.fields.adaptive_inputs import CONTEXT_CHANNELS, DESCRIPTOR_SIZE
from srf_studio.learn.networks.layers import (
    FilterBank,
    UNet,
    UNetShape,
    Weights,
    count_modules,
    create_convolution,
    pad_replicate,
    read_unet_shape,
    scale_features,
    space_to_depth,
)
from srf_studio.learn.networks.stage import Stage


class Architecture(NamedTuple):
    unet: UNetShape
    """Its levels have 1/2, 1/4 and 1/8 of the image resolution."""
    stem_channel_counts: tuple[int, ...]
    """How many channels each level's input filters read: 3, or 1 for the luminance alone."""
    stages: tuple[tuple[int, int], ...]
    """Each stage's (filter count, channel count). A luminance stage costs about half."""

    @property
    def quality(self) -> str:
        return "best" if self.unet.widths[0] > ARCHITECTURES["fast"].unet.widths[0] else "fast"

    @property
    def is_gray(self) -> bool:
        return all(channel_count == 1 for _, channel_count in self.stages)


ARCHITECTURES = {
    "fast": Architecture(
        UNetShape((32, 48, 96), ((0, 0), (1, 1), (1, 0))),
        (1, 3, 3),
        ((32, 3), (32, 3), (24, 3), (24, 1)),
    ),
    "gray": Architecture(
        UNetShape((32, 48, 96), ((0, 0), (1, 2), (2, 0))), (1, 1, 1), ((32, 1),) * 4 + ((24, 1),)
    ),
    "best": Architecture(
        UNetShape((64, 96, 192), ((1, 1), (2, 2), (4, 0))),
        (3, 3, 3),
        ((48, 3), (48, 3), (48, 3), (32, 3), (48, 1)),
    ),
}


def read_architecture(weights: Weights) -> Architecture:
    stem_taps, stage_taps = (
        [weights[name.format(index)] for index in range(count_modules(weights, name))]
        for name in ("stems.{}.taps", "stages.{}.bank.taps")
    )
    return Architecture(
        read_unet_shape(weights),
        tuple(taps.shape[1] for taps in stem_taps),
        tuple(taps.shape[:2] for taps in stage_taps),
    )


class DenoisingField(nn.Module):
    """Two stages at reduced resolution, then the others at full resolution."""

    to_opponent: Tensor
    enlarging: Tensor

    def __init__(self, architecture: Architecture) -> None:
        super().__init__()
        fine, middle, coarse = self.widths = architecture.unet.widths
        self.stems = nn.ModuleList(
            FilterBank(width, 0.2, channel_count)
            for width, channel_count in zip(
                self.widths, architecture.stem_channel_counts, strict=True
            )
        )
        self.context = create_convolution(CONTEXT_CHANNELS, middle, 1)
        self.conditioning = nn.Sequential(
            nn.Linear(DESCRIPTOR_SIZE, 96), nn.ReLU(), nn.Linear(96, sum(self.widths))
        )
        self.unet = UNet(architecture.unet)
        self.overshoot = create_convolution(middle, 3, 1)
        self.stages = nn.ModuleList(
            Stage((coarse, middle, fine)[min(index, 2)], *counts, has_even_size=index > 0)
            for index, counts in enumerate(architecture.stages)
        )
        self.register_buffer("to_opponent", torch.tensor(TO_OPPONENT)[..., None, None], False)
        self.register_buffer("enlarging", _build_upsampling_filters(), False)

    def forward(self, noisy: Tensor, context: Tensor, descriptor: Tensor) -> Tensor:
        *_, (estimate, _) = self.run_cascade(noisy, context, descriptor)
        return functional.pixel_shuffle(estimate, 2)

    def forward_stages(self, noisy: Tensor, context: Tensor, descriptor: Tensor) -> list[Tensor]:
        """Return the full-resolution estimate and the smoothing tensor of each stage."""
        outputs = []
        pyramid = _build_pyramid(noisy)
        for index, (estimate, weights) in enumerate(self.run_cascade(noisy, context, descriptor)):
            stage = self.stages[index]
            assert isinstance(stage, Stage)
            for level in range(2 - index, 0, -1):
                estimate = pyramid[level - 1] + self._upsample_residual(estimate - pyramid[level])
            outputs += [
                functional.pixel_shuffle(estimate, 2),
                stage.compute_smoothing_tensor(weights),
            ]
        return outputs

    def run_cascade(
        self, noisy: Tensor, context: Tensor, descriptor: Tensor
    ) -> Iterator[tuple[Tensor, Tensor]]:
        """Yield each stage's estimate, in space-to-depth layout, and its filter weights."""
        pyramid = _build_pyramid(noisy)
        biases = self.conditioning(descriptor)[:, :, None, None].split(self.widths, 1)
        inputs = [
            scale_features(torch.tanh(stem(level).type_as(bias)) + bias / 3, 3.0)
            for stem, level, bias in zip(self.stems, pyramid, biases, strict=True)
        ]
        inputs[1] = inputs[1] + self.context(context)
        features = self.unet(inputs)
        # The filters preserve the mean, so the bias from clipped samples is corrected separately.
        clipping_offset = functional.conv2d(
            self.overshoot(features[1]) * context[:, 2:], self.to_opponent
        )
        estimate = pyramid[2] + space_to_depth(clipping_offset * 4)
        for index, stage in enumerate(self.stages):
            level = max(2 - index, 0)
            if index in (1, 2):
                estimate = pyramid[level] + self._upsample_residual(estimate - pyramid[level + 1])
            estimate, features[level], weights = stage(estimate, features[level])
            yield estimate, weights

    def _upsample_residual(self, residual: Tensor) -> Tensor:
        """Upsample `residual` from one pyramid level to the next finer one."""
        return functional.conv2d(
            pad_replicate(functional.pixel_shuffle(residual, 2)), self.enlarging
        )


def _build_pyramid(image: Tensor) -> list[Tensor]:
    """Return scales 1, 1/2 and 1/4 in space-to-depth layout, preserving white noise σ."""
    half = functional.avg_pool2d(image, 2) * 2
    return [space_to_depth(level) for level in (image, half, functional.avg_pool2d(half, 2) * 2)]


def _build_upsampling_filters() -> Tensor:
    """Return filters for bilinear upsampling directly into the space-to-depth layout."""
    taps = torch.tensor([[0.25, 0.75, 0], [0, 0.75, 0.25]])
    phases = torch.einsum("ay,bx->abyx", taps, taps).reshape(1, 4, 1, 3, 3) / 2
    return (torch.eye(3).view(3, 1, 3, 1, 1) * phases).reshape(12, 3, 3, 3)
