"""The network that predicts the structure of a wide hole, and the amplitude of its texture."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from srf_studio.learn.networks.layers import UNet, UNetShape, create_convolution, space_to_depth

_HEAD_WIDTH = 32
_BOTTLENECK_BLOCK_COUNT = 5


class AttentionBlock(nn.Module):
    """Self-attention over all positions, then a convolutional feed-forward layer."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.query, self.key, self.value, self.output = (
            create_convolution(width, width, 1) for _ in range(4)
        )
        self.first = create_convolution(width, width)
        self.second = create_convolution(width, width, 1)
        self.output.weight.data *= 0.3
        self._head_count = width // _HEAD_WIDTH

    def forward(self, features: Tensor) -> Tensor:
        normalized = _normalize_features(features)
        shape = len(features), -1, self._head_count, _HEAD_WIDTH
        query, key, value = (
            layer(normalized).flatten(2).transpose(1, 2).reshape(shape).transpose(1, 2)
            for layer in (self.query, self.key, self.value)
        )
        attended = functional.scaled_dot_product_attention(query, key, value)
        features = features + self.output(attended.transpose(2, 3).reshape(features.shape))
        hidden = functional.silu(self.first(_normalize_features(features)))
        result: Tensor = features + self.second(hidden)
        return result


class WideHoleNetwork(nn.Module):
    """A U-Net with attention at its two coarsest levels."""

    def __init__(self, shape: UNetShape) -> None:
        super().__init__()
        widths = shape.widths
        self.stem = create_convolution(16, widths[0])
        self.unet = UNet(shape)
        bottleneck, decoder = self.unet.encoders[-1], self.unet.decoders[-2]
        assert isinstance(bottleneck, nn.Sequential)
        assert isinstance(decoder, nn.Sequential)
        bottleneck.extend(AttentionBlock(widths[-1]) for _ in range(_BOTTLENECK_BLOCK_COUNT))
        decoder.insert(1, AttentionBlock(widths[-2]))
        self.head = create_convolution(widths[0], 16)
        self.head.weight.data *= 0.1

    def forward(self, image: Tensor, mask: Tensor) -> list[Tensor]:
        """Return the conditional median, and an estimate of `compute_texture_amplitude`.

        `image` is RGB from -1 to 1, smoothly interpolated where `mask` is 1.
        """
        inputs = space_to_depth(torch.cat([2 * image, 2 * mask - 1], 1))
        outputs = functional.pixel_shuffle(self.head(self.unet([self.stem(inputs)])[0]), 2).float()
        return [image + mask * outputs[:, :3] / 2, outputs[:, 3:] + 1.5]


def compute_texture_amplitude(image: Tensor) -> Tensor:
    """Return log(1 + the 9×9 RMS of the luminance minus its 5×5 mean), in 8-bit levels."""
    luminance = image.mean(1, keepdim=True) * 127.5
    detail = luminance - functional.avg_pool2d(luminance, 5, 1, 2, count_include_pad=False)
    return functional.avg_pool2d(detail.square(), 9, 1, 4, count_include_pad=False).sqrt().log1p()


def _normalize_features(features: Tensor) -> Tensor:
    """Scale each position's feature vector to a root mean square of 1."""
    mean_square = features.float().square().mean(1, keepdim=True)
    return features * (mean_square + 1e-4).rsqrt().type_as(features)
