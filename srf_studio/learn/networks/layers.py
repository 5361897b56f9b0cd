"""Layers shared by the networks."""

from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from srf_studio.core.arrays import Array

LEAKY_SLOPE = 0.1

Weights = Mapping[str, Array]
"""A stored state dict."""


def create_convolution(
    input_channels: int, output_channels: int, kernel_size: int = 3
) -> nn.Conv2d:
    return nn.Conv2d(input_channels, output_channels, kernel_size, padding=kernel_size // 2)


def space_to_depth(image: Tensor) -> Tensor:
    """Rearrange each 2×2 block of `image` into four channels."""
    if not torch.onnx.is_in_onnx_export():
        return functional.pixel_unshuffle(image, 2)
    # ONNX Runtime convolves faster than it transposes.
    channels = int(image.shape[1])
    return functional.conv2d(image, torch.eye(4 * channels).view(-1, channels, 2, 2), stride=2)


def scale_features(features: Tensor, factor: float) -> Tensor:
    if not torch.onnx.is_in_onnx_export():
        return features * factor
    # ONNX Runtime keeps its optimized memory layout only for convolution outputs.
    channels = int(features.shape[1])
    return functional.conv2d(features, torch.full((channels, 1, 1, 1), factor), groups=channels)


def upsample_features(features: Tensor) -> Tensor:
    return functional.interpolate(features, scale_factor=2.0).type_as(features)


class ResidualBlock(nn.Module):
    """Batch normalization, or else a leaky activation, prevents dead units in long runs."""

    def __init__(self, width: int, *, has_batch_norm: bool = False) -> None:
        super().__init__()
        self.first, self.second = create_convolution(width, width), create_convolution(width, width)
        self.second.weight.data *= 0.3
        # ONNX Runtime folds it into the convolution.
        self.norm = nn.BatchNorm2d(width, momentum=0.02) if has_batch_norm else None

    def forward(self, features: Tensor) -> Tensor:
        hidden = self.first(features)
        if self.norm is None:
            hidden = functional.leaky_relu(hidden, LEAKY_SLOPE, inplace=True)
        else:
            hidden = functional.relu(self.norm(hidden), inplace=True)
        residual: Tensor = self.second(hidden)
        return features + residual


class UNetShape(NamedTuple):
    widths: tuple[int, ...]
    """The feature count of each level, finest first."""
    depths: tuple[tuple[int, int], ...]
    """The (encoder, decoder) residual block counts of each level."""
    has_batch_norm: bool = False


def count_modules(weights: Weights, name_format: str) -> int:
    """Return for how many consecutive indices `weights` has the name `name_format`."""
    return next(
        index for index in range(len(weights) + 1) if name_format.format(index) not in weights
    )


def read_unet_shape(weights: Weights) -> UNetShape:
    """Return the shape of the module `unet` in `weights`."""

    def count_blocks(prefix: str) -> int:
        indices = range(count_modules(weights, prefix + ".{}.first.weight"))
        # Attention blocks, which have a query, are added by the network that uses them.
        return sum(f"{prefix}.{index}.query.weight" not in weights for index in indices)

    levels = range(count_modules(weights, "unet.downs.{}.weight") + 1)
    coarse_widths = (len(weights[f"unet.downs.{level}.weight"]) for level in levels[:-1])
    return UNetShape(
        (weights["unet.downs.0.weight"].shape[1], *coarse_widths),
        tuple(
            (count_blocks(f"unet.encoders.{level}"), count_blocks(f"unet.decoders.{level}"))
            for level in levels
        ),
        any(name.endswith(".norm.weight") for name in weights),
    )


class UNet(nn.Module):
    """A U-Net whose levels halve in size."""

    def __init__(self, shape: UNetShape) -> None:
        super().__init__()
        widths, depths, has_batch_norm = shape

        def create_blocks(width: int, depth: int) -> nn.Sequential:
            return nn.Sequential(
                *(ResidualBlock(width, has_batch_norm=has_batch_norm) for _ in range(depth))
            )

        levels = list(zip(widths, depths, strict=True))
        self.encoders = nn.ModuleList(create_blocks(width, down) for width, (down, _) in levels)
        self.decoders = nn.ModuleList(create_blocks(width, up) for width, (_, up) in levels)
        self.downs = nn.ModuleList(nn.Conv2d(a, b, 2, stride=2) for a, b in pairwise(widths))
        self.ups = nn.ModuleList(create_convolution(b, a, 1) for a, b in pairwise(widths))

    def forward(self, inputs: Sequence[Tensor]) -> list[Tensor]:
        """Return each level's features, finest first. `inputs[i]` is added at level i."""
        features: list[Tensor] = []
        for level, encoder in enumerate(self.encoders):
            if level == 0:
                level_input = inputs[0]
            else:
                level_input = self.downs[level - 1](features[-1])
                if level < len(inputs):
                    level_input = level_input + inputs[level]
            features.append(encoder(level_input))
        for level in reversed(range(len(features))):
            if level < len(self.ups):
                features[level] = features[level] + upsample_features(
                    self.ups[level](features[level + 1])
                )
            features[level] = self.decoders[level](features[level])
        return features


class FilterBank(nn.Module):
    """Zero-mean 6×6 filters at stride 2, for an image in space-to-depth layout.

    In that layout, the filters and their adjoint are plain 3×3 convolutions, which are much faster
    than strided and transposed ones. With a `channel_count` of 1, they filter only the luminance.
    """

    def __init__(self, count: int, norm: float, channel_count: int = 3) -> None:
        super().__init__()
        window = torch.tensor([0.15, 0.6, 1, 1, 0.6, 0.15])
        taps = torch.randn(count, channel_count, 6, 6) * torch.outer(window, window)
        luminance_filter_count = count if channel_count == 1 else count * 5 // 8
        taps[:luminance_filter_count, 1:] *= 0.05
        taps[luminance_filter_count:, 0] *= 0.05
        taps /= taps.flatten(1).norm(dim=1).view(-1, 1, 1, 1)
        self.taps = nn.Parameter(taps * (channel_count / 3) ** 0.5)
        self.norm, self.is_luminance_only = norm, channel_count == 1

    def get_filters(self) -> Tensor:
        """Return the zero-mean filters, with shape (count, channel_count, 6, 6)."""
        return (self.taps - self.taps.mean((2, 3), keepdim=True)) * self.norm

    def get_folded_filters(self) -> Tensor:
        return functional.pixel_unshuffle(self.get_filters(), 2)

    def forward(self, image: Tensor) -> Tensor:
        padded = pad_replicate(image[:, :4] if self.is_luminance_only else image)
        # Half precision would lose low-amplitude noise in a bright image.
        with torch.autocast(padded.device.type, enabled=False):
            return functional.conv2d(padded.float(), _to_channels_last(self.get_folded_filters()))

    def apply_adjoint(self, responses: Tensor, gain: float, *, in_pairs: bool = False) -> Tensor:
        """Return `gain` × Kᵀ`responses`. `in_pairs` needs an even height and width."""
        weights = self.get_folded_filters().transpose(0, 1).flip(2, 3) * gain
        if not in_pairs:
            return functional.conv2d(responses, _to_channels_last(weights), padding=1)
        # ONNX Runtime is three times as fast with 24 outputs as with 12: make two rows at once.
        shifted = _shift_filters(weights, 2)
        if not self.is_luminance_only:
            rows = functional.conv2d(responses, torch.cat(shifted), stride=(2, 1), padding=1)
            return torch.stack(rows.split(len(weights), 1), 3).flatten(2, 3)
        shifted = [part for row in shifted for part in _shift_filters(row, 3)]
        block_weights = torch.stack(shifted, 1).flatten(0, 1)
        blocks = functional.conv2d(responses, block_weights, stride=2, padding=1)
        return functional.pixel_shuffle(blocks, 2)


def _shift_filters(weights: Tensor, axis: int) -> list[Tensor]:
    """Return `weights` padded with one zero along `axis`, at the end and at the start."""
    zeros = torch.zeros_like(weights.narrow(axis, 0, 1))
    return [torch.cat([weights, zeros], axis), torch.cat([zeros, weights], axis)]


def _to_channels_last(weights: Tensor) -> Tensor:
    """Convert `weights` to channels-last. Outputs inherit the layout; mixed layouts are slow."""
    return weights.contiguous(memory_format=torch.channels_last)


def compute_local_mean(image: Tensor) -> Tensor:
    """Apply a low-pass filter with a standard deviation of about 7 pixels."""
    coarse = pad_replicate(functional.avg_pool2d(image, 8))
    coarse = functional.avg_pool2d(functional.avg_pool2d(coarse, 2, 1), 2, 1)
    return functional.interpolate(coarse, scale_factor=8.0, mode="bilinear")


def pad_replicate(features: Tensor) -> Tensor:
    """Pad by replicating the border, since zero padding would create an artificial edge."""
    return functional.pad(features, (1, 1, 1, 1), mode="replicate")
