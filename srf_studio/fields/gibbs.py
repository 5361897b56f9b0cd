"""The auxiliary-variable Gibbs sampler of Schmidt, Gao and Roth (2010), applied blockwise.

Given the image, one scale is sampled for each filter response. Given the scales, the image is
Gaussian, and sampling it is one sparse solve with a randomly perturbed right-hand side.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from srf_studio.core.arrays import Array, Mask, Rect
from srf_studio.core.threads import map_parallel
from srf_studio.fields import expert_kernels as kernels
from srf_studio.fields.banded_solver import solve_banded_system
from srf_studio.fields.observations import Observation
from srf_studio.fields.potentials import ScaleMixture
from srf_studio.fields.scale_sampling import build_alias_tables

HALO = 2
"""The width in pixels of the fixed border around a block, so that no clique spans two blocks."""
_BLOCK_SIZE = 112  # Small enough for a block's matrix to stay in the cache.
_POOL_SIZE = 1 << 18


@dataclass(frozen=True, eq=False)
class Experts:
    """A field of eight experts on 3×3 cliques (Gong et al. 2017, eqs. 1 and 2)."""

    filters: Array
    """(8, 3, 3), each of zero mean."""
    variances: Array
    """The variance of each scale, descending."""
    weights: Array
    """(8, scales)."""

    @cached_property
    def potentials(self) -> list[ScaleMixture]:
        return [ScaleMixture(self.variances, weights) for weights in self.weights]

    @cached_property
    def kernel_parameters(self) -> tuple[Array, Array, Array]:
        """Filters, heights and precisions for the kernels."""
        parts = self.filters.reshape(-1, 9), self.weights / self.variances**0.5, 1 / self.variances
        filters, heights, precisions = (np.ascontiguousarray(part, np.float32) for part in parts)
        return filters, heights, precisions

    @cached_property
    def sampling_parameters(self) -> tuple[Array, Array, Array]:
        """Filters, alias tables and precisions for `sample_gaussian_system`."""
        filters, heights, precisions = self.kernel_parameters
        return filters, build_alias_tables(heights, precisions), precisions


class SolverBudget(NamedTuple):
    solver_iterations: int
    """Too few iterations omit a sample's low frequencies and underestimate the variance."""
    relaxation: float = 0.0
    """Adler's overrelaxation: the lag-1 autocorrelation. Below 0, errors cancel in the mean."""


class RandomPool:
    """Pregenerated random numbers read at random offsets; generating 17 per pixel is too slow."""

    def __init__(self, random: np.random.Generator) -> None:
        self._random = random
        size = _POOL_SIZE + (_BLOCK_SIZE + 2 * HALO) ** 2
        self.uniforms, self.normals = random.random(size, "f4"), random.standard_normal(size, "f4")

    def draw_offsets(self) -> Array:
        """Return pool offsets for one block: one per filter and one for the observation."""
        return self._random.integers(_POOL_SIZE, size=kernels.FILTER_COUNT + 1)


class Block(NamedTuple):
    """The sampler's state for one block; all arrays have the same shape."""

    pixels: Array
    free: Mask
    present: Array
    """1 at the top left pixel of each active clique."""
    observed: Array
    precisions: Array


def sample_block(
    block: Block, experts: Experts, budget: SolverBudget, random_pool: RandomPool, offsets: Array
) -> Array:
    """Return the pixels of `block` after one Gibbs step. The halo is unchanged."""
    height, width = block.pixels.shape
    free = np.zeros((height, width), bool)
    free[HALO:-HALO, HALO:-HALO] = block.free[HALO:-HALO, HALO:-HALO]
    pixels = block.pixels.ravel()
    mean_weight, noise_weight = (
        np.float32(1 - budget.relaxation),
        np.float32(math.sqrt(1 - budget.relaxation**2)),
    )
    bands, right_hand_side = kernels.create_observation_system(
        pixels, block.observed.ravel(), block.precisions.ravel(),
        random_pool.normals[offsets[-1] :], mean_weight, noise_weight,
    )  # fmt: skip
    kernels.sample_gaussian_system(
        pixels, width, block.present.ravel(), *experts.sampling_parameters,
        random_pool.uniforms, random_pool.normals, offsets,
        mean_weight, noise_weight, bands, right_hand_side,
    )  # fmt: skip
    update = solve_banded_system(
        bands, width, free.ravel(), right_hand_side, budget.solver_iterations
    )
    return (pixels + update).reshape(height, width)


class Chain:
    """A Markov chain on one channel's posterior. Samples are independent of the core count."""

    def __init__(
        self, experts: Experts, observation: Observation, start: Array, random: np.random.Generator
    ) -> None:
        self._experts, self._random = experts, random
        self._random_pool = RandomPool(random)
        free = np.ones(start.shape, bool)
        if observation.is_exact:
            free &= observation.hole is not None and observation.hole
        present = np.zeros_like(start)
        present[:-2, :-2] = 1
        parts = start, free, present, observation.pixels, observation.compute_precisions()
        self._state = Block(*(np.pad(part, HALO) for part in parts))
        self.sample = self._state.pixels[HALO:-HALO, HALO:-HALO]

    def run_sweep(self, budget: SolverBudget) -> None:
        """Sample every block of a grid that has a new random offset in each sweep."""

        def update_block(task: tuple[Rect, Array]) -> None:
            region, offsets = task
            block = Block(*(part[region.slices] for part in self._state))
            pixels = sample_block(block, self._experts, budget, self._random_pool, offsets)
            block.pixels[HALO:-HALO, HALO:-HALO] = pixels[HALO:-HALO, HALO:-HALO]

        map_parallel(
            update_block,
            [(region, self._random_pool.draw_offsets()) for region in self._iterate_blocks()],
        )

    def _iterate_blocks(self) -> Iterator[Rect]:
        """Yield block regions including halos, cropped to the bounding box of their free pixels."""
        bounds = Rect.from_shape(self._state.free.shape)
        top, left = (
            -int(self._random.integers(_BLOCK_SIZE)) if length > _BLOCK_SIZE else 0
            for length in self.sample.shape
        )
        for cell in Rect(top, left, bounds.bottom, bounds.right).iter_tiles(
            _BLOCK_SIZE + HALO, _BLOCK_SIZE + HALO
        ):
            inner = Rect(cell.top + HALO, cell.left + HALO, cell.bottom, cell.right).intersect_with(
                bounds
            )
            free = self._state.free[inner.slices]
            rows, columns = (np.flatnonzero(free.any(axis=axis)).tolist() for axis in (1, 0))
            if rows:
                y, x = inner.top, inner.left
                yield Rect(
                    y + rows[0], x + columns[0], y + rows[-1] + 1, x + columns[-1] + 1
                ).expand_by(HALO)
