"""The Muon optimizer (Jordan et al. 2024): momentum, orthogonalized for each layer.

torch's implementation uses bfloat16, which is many times slower on most CPUs.
"""

from collections import defaultdict
from collections.abc import Iterable

import torch
from torch import Tensor

_MOMENTUM = 0.95
_QUINTIC_COEFFICIENTS = (3.4445, -4.7750, 2.0315)


class Muon:
    """Muon for convolution weights. Weights of the same shape are updated as one batch."""

    def __init__(self, weights: Iterable[Tensor]) -> None:
        by_shape: dict[torch.Size, list[Tensor]] = defaultdict(list)
        for weight in weights:
            by_shape[weight.shape].append(weight)
        self._groups = list(by_shape.values())
        self._momenta = [torch.zeros_like(_stack_as_matrices(group)) for group in self._groups]

    @torch.no_grad()
    def update_weights(self, rate: Tensor, decay: float) -> None:
        decay_factor = 1 - rate * decay
        for group, momentum in zip(self._groups, self._momenta, strict=True):
            gradients = _stack_as_matrices(
                [weight.grad for weight in group if weight.grad is not None]
            )
            momentum.lerp_(gradients, 1 - _MOMENTUM)
            updates = orthogonalize_matrices(gradients.lerp(momentum, _MOMENTUM)) * rate
            for weight, update in zip(group, updates, strict=True):
                channels_last = weight.permute(0, 2, 3, 1)
                channels_last.mul_(decay_factor).sub_(update.reshape(channels_last.shape))


def _stack_as_matrices(weights: list[Tensor]) -> Tensor:
    # In this order of axes, a channels-last tensor is a matrix without a copy.
    return torch.stack([weight.permute(0, 2, 3, 1).flatten(1) for weight in weights])


def orthogonalize_matrices(matrices: Tensor) -> Tensor:
    """Bring the singular values of a batch of `matrices` near 1 by Newton-Schulz iteration."""
    if matrices.shape[1] > matrices.shape[2]:
        return orthogonalize_matrices(matrices.mT).mT
    matrices = matrices / (matrices.norm(dim=(1, 2), keepdim=True) + 1e-12)
    # Iterating on the small Gram matrix needs only two products with the wide matrix.
    gram = matrices @ matrices.mT
    identity = product = torch.eye(gram.shape[1], device=gram.device)
    linear, cubic, quintic = _QUINTIC_COEFFICIENTS
    for _ in range(5):
        factor = torch.baddbmm(gram, gram, gram, beta=cubic, alpha=quintic)
        factor.add_(identity, alpha=linear)
        product, gram = factor @ product, factor @ gram @ factor
    return product @ matrices
