"""The adaptive inpainting field: a network predicts an initial fill, and stages refine it."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from srf_studio.learn.networks.layers import UNet, UNetShape, create_convolution, space_to_depth
from srf_studio.learn.networks.stage import Stage


class InpaintingField(nn.Module):
    def __init__(self, shape: UNetShape) -> None:
        super().__init__()
        width = shape.widths[0]
        self.stem = create_convolution(16, width)
        self.unet = UNet(shape)
        self.guess = create_convolution(width, 12)
        self.guess.weight.data *= 0.1
        self.stages = nn.ModuleList(Stage(width, 32) for _ in range(2))

    def forward(self, detail: Tensor, hole: Tensor) -> list[Tensor]:
        """Return the residual of `detail` initially and after each stage; 0 outside `hole`."""
        initial, hole_mask = space_to_depth(detail), space_to_depth(hole)
        features = self.unet([self.stem(torch.cat([initial, hole_mask * 2], 1))])[0]
        hole_mask = torch.cat([hole_mask] * 3, 1)
        residuals = [self.guess(features) * hole_mask]
        for stage in self.stages:
            estimate, features, _ = stage(initial + residuals[-1], features)
            residuals.append((estimate - initial) * hole_mask)
        return [functional.pixel_shuffle(residual, 2) for residual in residuals]
