"""The networks that correct an initial estimate: for RAW mosaics, stacks, and blurred images."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional

from srf_studio.analysis.color import FROM_OPPONENT, TO_OPPONENT
from srf_studio.learn.networks.layers import (
    UNet,
    UNetShape,
    compute_local_mean,
    create_convolution,
    space_to_depth,
)
from srf_studio.learn.networks.stage import Stage


class ConditionalField(nn.Module):
    """A U-Net corrects an initial estimate, then two field stages refine it.

    Inputs are divided by their local contrast, so the network is invariant to the dynamic range.
    """

    to_opponent: Tensor
    from_opponent: Tensor

    def __init__(self, extra_channel_count: int, shape: UNetShape) -> None:
        super().__init__()
        width = shape.widths[0]
        self.stem = create_convolution(4 * (4 + extra_channel_count), width)
        self.unet = UNet(shape)
        self.head = create_convolution(width, 12)
        self.head.weight.data *= 0.1
        stages = [Stage(width, 32) for _ in range(2)]
        for stage in stages:
            nn.init.constant_(stage.weights.get_parameter("bias"), -2)
        self.stages = nn.ModuleList(stages)
        self.register_buffer("to_opponent", torch.tensor(TO_OPPONENT), False)
        self.register_buffer("from_opponent", torch.tensor(FROM_OPPONENT), False)

    def refine_estimate(
        self, initial: Tensor, differences: Sequence[Tensor], conditions: Tensor
    ) -> list[Tensor]:
        """Return the estimate after the U-Net and after each stage.

        `initial` (three channels) and the zero-mean `differences` are in units of the noise level.
        `conditions` are maps of order 1.
        """
        with torch.autocast(initial.device.type, enabled=False):
            opponent = _mix_channels(initial, self.to_opponent)
            detail = opponent - compute_local_mean(opponent)
            energy = detail.square().sum(1, keepdim=True)
            for difference in differences:
                energy = energy + difference.square().mean(1, keepdim=True) / 4
            contrast = (compute_local_mean(energy) + 1).sqrt()
            signals = [signal / contrast for signal in (detail, *differences)]
            inputs = space_to_depth(torch.cat([*signals, 2 / contrast.sqrt() - 1, conditions], 1))
            start = space_to_depth(signals[0])
        features = self.unet([self.stem(inputs)])[0]
        estimates = [start + self.head(features)]
        for stage in self.stages:
            estimate, features, _ = stage(estimates[-1], features)
            estimates.append(estimate)
        changes = (functional.pixel_shuffle(value - start, 2) * contrast for value in estimates)
        return [initial + _mix_channels(change, self.from_opponent) for change in changes]


class RawField(ConditionalField):
    """Joint demosaicing and denoising, for Bayer and X-Trans sensors."""

    kernel: Tensor

    def __init__(self, shape: UNetShape) -> None:
        super().__init__(8, shape)
        taps = torch.exp(-torch.arange(-2.0, 3).square() / (2 * 0.85**2))
        self.register_buffer("kernel", torch.outer(taps, taps).repeat(3, 1, 1, 1), False)

    def forward(self, mosaic: Tensor, cfa: Tensor, noise_levels: Tensor) -> list[Tensor]:
        with torch.autocast(mosaic.device.type, enabled=False):
            initial = self._blur_channels(mosaic * cfa) / self._blur_channels(cfa)
            residual = (mosaic - initial) * cfa
            brightness = initial.mean(1, keepdim=True).relu().add(1).log() / 2 - 1
            noise = (cfa * noise_levels[:, :, None, None]).sum(1, keepdim=True) - 1
        return self.refine_estimate(initial, [2 * residual], torch.cat([cfa, noise, brightness], 1))

    def _blur_channels(self, sparse: Tensor) -> Tensor:
        return functional.conv2d(sparse, self.kernel, padding=2, groups=3)


class StackField(ConditionalField):
    """Denoises the middle three of nine consecutive planes. Its filters span those three."""

    def __init__(self, shape: UNetShape) -> None:
        super().__init__(8, shape)

    def forward(self, planes: Tensor, brightness: Tensor) -> list[Tensor]:
        middle = planes[:, 3:6]
        neighbors = torch.cat([planes[:, :3], planes[:, 6:]], 1) - middle.mean(1, keepdim=True)
        conditions = torch.cat([brightness, brightness.square()], 1)
        return self.refine_estimate(middle, [neighbors], conditions)


class DetailField(ConditionalField):
    """Deblurring and super-resolution of an image that is already at its output size."""

    def __init__(self, shape: UNetShape) -> None:
        super().__init__(4, shape)

    def forward(self, image: Tensor, degradation: Tensor) -> list[Tensor]:
        """`image` is RGB from 0 to 255; `degradation` is (scale factor, blur radius)."""
        brightness = image.mean(1, keepdim=True) / 128 - 1
        scale, radius = degradation[:, :1, None, None], degradation[:, 1:, None, None]
        scalars = torch.cat([scale.log() * 2 - 1, (radius + 0.5).log(), radius / scale - 0.5], 1)
        conditions = torch.cat([brightness, scalars + 0 * brightness], 1)
        return [4 * estimate for estimate in self.refine_estimate(image / 4, [], conditions)]


def compute_log_losses(
    estimates: Sequence[Tensor], compute_errors: Callable[[Tensor], Tensor], floor: float
) -> Tensor:
    """Return each example's log error, as in a PSNR. `floor` limits the weight of flat patches."""
    first, last = (
        (compute_errors(estimates[index]).mean((1, 2, 3)) + floor).log() for index in (0, -1)
    )
    return 0.95 * last + 0.05 * first


def _mix_channels(image: Tensor, matrix: Tensor) -> Tensor:
    """Apply a 3×3 `matrix` in full precision; a CUDA convolution would round to TF32."""
    first, second, third = (image[:, i : i + 1] * matrix[:, i, None, None] for i in range(3))
    return first + second + third
