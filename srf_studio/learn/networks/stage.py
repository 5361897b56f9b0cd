"""One stage of an adaptive field."""

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from srf_studio.learn.networks.layers import FilterBank, create_convolution

_FILTER_NORM = 0.25


class Stage(nn.Module):
    """One step x ← x − Kᵀ(g ⊙ Kx) on the Gaussian field ½ Σ g·(Kx)².

    The weights g come from the network's features and from how strongly the filters respond to
    the estimate so far.
    """

    def __init__(
        self, width: int, filter_count: int, channel_count: int = 3, *, has_even_size: bool = True
    ) -> None:
        super().__init__()
        self.bank = FilterBank(filter_count, _FILTER_NORM, channel_count)
        self.feedback = create_convolution(filter_count, width, 1)
        self.weights = create_convolution(width, filter_count, 1)
        self.rate = 6 / (filter_count * _FILTER_NORM**2)
        self.has_even_size = has_even_size

    def forward(self, estimate: Tensor, features: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Return the updated estimate, the updated features, and the weights g."""
        responses = self.bank(estimate).type_as(features)
        bounded = torch.tanh(responses)
        features = functional.relu(self.feedback(bounded * bounded) + features, inplace=True)
        weights = torch.sigmoid(self.weights(features))
        in_pairs = self.has_even_size and torch.onnx.is_in_onnx_export()
        step = self.bank.apply_adjoint(weights * responses, -self.rate, in_pairs=in_pairs)
        if self.bank.is_luminance_only:
            luminance, chrominance = estimate.split([4, 8], 1)
            return torch.cat([luminance + step, chrominance], 1), features, weights
        return estimate + step, features, weights

    def compute_smoothing_tensor(self, weights: Tensor) -> Tensor:
        """Return the directional smoothing strength of luminance as a tensor (xx, xy, yy).

        It is the attenuation of plane waves, weighted by the 1/f² spectrum of natural images.
        """
        taps = self.bank.get_filters()[:, 0].flatten(1)
        # In torch operations, so that an exported graph computes it from the stored weights.
        tensors = ((taps @ _build_attenuation_forms()) * taps).sum(2) * self.rate
        return functional.conv2d(weights, tensors[:, :, None, None])


def _build_attenuation_forms() -> Tensor:
    """Return the quadratic forms (3, 36, 36) from a 6×6 filter to its tensor (xx, xy, yy)."""
    frequency_x, frequency_y = np.meshgrid(*[np.fft.fftfreq(16)] * 2)
    squared = frequency_x**2 + frequency_y**2
    squared[0, 0] = np.inf
    products = np.stack([frequency_x**2, frequency_x * frequency_y, frequency_y**2])
    spectra = np.fft.fft2(np.eye(36).reshape(36, 6, 6), (16, 16))
    forms = np.einsum("tyx,iyx,jyx->tij", products / squared**2, spectra, spectra.conj()).real
    return torch.tensor(forms / (4 / squared).sum()).float()
