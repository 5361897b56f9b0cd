"""The fields of Roth and Black 2007: pairwise, non-steerable and steerable differ in cliques."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from srf_studio.analysis.tensor import TALL, WIDE, Tensor
from srf_studio.core.arrays import Array
from srf_studio.fields import steered_kernels as kernels
from srf_studio.fields.potentials import ScaleMixture


class CliqueSet(NamedTuple):
    """All cliques of one shape, as `steered_kernels` describes them."""

    short: int
    long: int
    cos: Array
    sin: Array


Cliques = tuple[CliqueSet, CliqueSet]


def create_steered_cliques(tensor: Tensor) -> Cliques:
    """Create the 2×3 and 3×2 cliques of (..., H, W) images, steered by `tensor` at each center."""
    wide_cos, wide_sin = tensor.interpolate_at_cliques(WIDE).compute_normal()
    # The short derivative of a wide clique is the vertical one.
    return _build_cliques(
        tensor.xx.shape,
        1,
        (wide_sin, wide_cos),
        tensor.interpolate_at_cliques(TALL).compute_normal(),
    )


def create_fixed_cliques(shape: tuple[int, ...], *, pairwise: bool) -> Cliques:
    """Create neighbor pairs if `pairwise`, otherwise unsteered 2×3 and 3×2 cliques."""
    return _build_cliques(shape, 0 if pairwise else 1, (1, 0), (1, 0))


def _build_cliques(
    shape: tuple[int, ...], radius: int, wide: Sequence[Array | int], tall: Sequence[Array | int]
) -> Cliques:
    height, width = shape[-2:]
    rotations = np.zeros((2, 2, *shape), np.float32)
    for part in range(2):
        rotations[0, part, ..., :-1, radius : width - radius] = wide[part]
        rotations[1, part, ..., radius : height - radius, :-1] = tall[part]
    flat = rotations.reshape(2, 2, -1)
    return CliqueSet(width, radius, *flat[0]), CliqueSet(1, radius * width, *flat[1])


def compute_responses(cliques: Cliques, values: Array) -> Array:
    """Return both filters' responses on every clique, (2, N). For pairs the second row is 0."""
    parts = []
    for clique_set in cliques:
        all_responses = np.zeros((2, values.size), np.float32)
        kernels.compute_clique_responses(values.ravel(), *clique_set, all_responses)
        parts.append(all_responses.compress((clique_set.cos != 0) | (clique_set.sin != 0), axis=1))
    return np.concatenate(parts, axis=1)


class PriorEnergy:
    """The energy −log f_S of contiguous float32 images of one shape. Not thread-safe."""

    def __init__(self, cliques: Cliques, potentials: Sequence[ScaleMixture]) -> None:
        self.cliques = cliques
        self._potentials = kernels.pack_mixture(potentials[0]), kernels.pack_mixture(potentials[-1])
        # Curvature peaks at a low-amplitude checkerboard, which maximizes both short derivatives.
        self.curvature = 4 * (potentials[0].curvature + potentials[-1].curvature)
        stencil_extent = max(short + 2 * long for short, long, _, _ in cliques)
        self._scratch = np.empty((2, cliques[0].cos.size + stencil_extent), np.float32)

    def add_gradient(self, values: Array, gradient: Array) -> None:
        for clique_set in self.cliques:
            kernels.add_gradient(
                values.ravel(), *clique_set, *self._potentials, self._scratch, gradient.ravel()
            )

    def compute_energies(self, values: Array) -> Array:
        """Return the energy of the cliques at each pixel; 0 for a constant image."""
        energies = np.zeros(values.size, np.float32)
        for clique_set in self.cliques:
            products = np.ones_like(energies)
            kernels.accumulate_clique_terms(
                values.ravel(), *clique_set, *self._potentials, energies, products
            )
            energies -= np.log(products, out=products)
        return energies.reshape(values.shape)
