"""Hybrid (Hamiltonian) Monte Carlo on a batch of independent chains."""

from typing import Protocol

import numpy as np

from srf_studio.core.arrays import Array

_TARGET_ACCEPTANCE = 0.9


class Density(Protocol):
    """The density exp(−energy) on float32 arrays whose first axis indexes the chains."""

    def compute_energies(self, values: Array) -> Array:
        """Return energy terms, shaped like `values`, that sum to each chain's energy."""
        ...

    def compute_gradient(self, values: Array, out: Array) -> None: ...


class HybridMonteCarlo:
    """A sampler whose leapfrog step size adapts to an acceptance rate of 90%."""

    def __init__(
        self, random: np.random.Generator, *, leapfrog_steps: int = 30, step_size: float = 0.1
    ) -> None:
        self._random, self._leapfrog_steps, self._step_size = random, leapfrog_steps, step_size

    def advance_chains(self, density: Density, start: Array) -> Array:
        """Make one proposal per chain, and accept or reject it by the Metropolis rule."""
        # Jitter the step size, since a fixed one can produce periodic trajectories.
        step_size = self._step_size * self._random.uniform(0.8, 1.2)
        momenta = self._random.standard_normal(start.shape, np.float32)
        before = density.compute_energies(start) + momenta**2 / 2
        values, gradient = start.copy(), np.empty_like(start)
        for _ in range(self._leapfrog_steps):
            values += step_size / 2 * momenta
            density.compute_gradient(values, gradient)
            momenta -= step_size * gradient
            values += step_size / 2 * momenta
        energy_change = density.compute_energies(values) + momenta**2 / 2 - before
        accepted = energy_change.reshape(len(start), -1).sum(axis=1) < self._random.exponential(
            size=len(start)
        )
        self._step_size *= 1 + float(accepted.mean() - _TARGET_ACCEPTANCE) / 2
        values[~accepted] = start[~accepted]
        return values
