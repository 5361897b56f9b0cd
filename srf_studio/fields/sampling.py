"""The posterior mean (Gong et al. 2017, eq. 7) and variance, estimated from Gibbs chains."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from srf_studio.core.arrays import Array
from srf_studio.core.compiled import compile_kernel
from srf_studio.fields.gibbs import Chain, Experts, SolverBudget
from srf_studio.fields.observations import Observation

# Border pixels belong to few cliques and would stay noisy without padding.
_PADDING_PIXELS = 4


class SamplingSchedule(NamedTuple):
    sweep_count: int
    burn_in: int
    luminance_budget: SolverBudget
    color_budget: SolverBudget
    color_interval: int
    """Chroma has little detail and little uncertainty, so it is sampled only every n-th sweep."""


SAMPLING_SCHEDULES = {
    "fast": SamplingSchedule(
        32, 0, SolverBudget(9, relaxation=-0.9), SolverBudget(5, relaxation=-0.97), 2
    ),
    "best": SamplingSchedule(
        100, 8, SolverBudget(50, relaxation=-0.4), SolverBudget(20, relaxation=-0.4), 3
    ),
}
"""Both were tuned on training images. Only "best" converges enough for an accurate variance."""


class PosteriorSampler:
    """Independent chains for the opponent channels of one region. Every array is (C, H, W)."""

    def __init__(
        self,
        priors: Sequence[Experts],
        observations: Sequence[Observation],
        start: Array,
        schedule: SamplingSchedule,
        seed: int,
    ) -> None:
        self._schedule = schedule
        self._chains = []
        for index, (experts, observation) in enumerate(zip(priors, observations, strict=True)):
            pixels, sigma, hole = observation.pixels, observation.sigma, observation.hole
            padded_observation = Observation(
                _pad_reflect(pixels), sigma, None if hole is None else _pad_reflect(hole)
            )
            random = np.random.default_rng([seed, index])
            self._chains.append(
                Chain(experts, padded_observation, _pad_reflect(start[index]), random)
            )
        self.mean, self.sample = start.copy(), start.copy()
        self._squares = np.zeros_like(self.mean)
        self._counts = np.zeros(len(start), np.float32)

    @property
    def variance(self) -> Array:
        variance: Array = self._squares / np.maximum(self._counts - 1, 1)[:, None, None]
        return variance

    def iterate_sweeps(self) -> Iterator[float]:
        """Update `sample`, `mean` and `variance`, and yield the mean's root-mean-square change."""
        for sweep_index in range(self._schedule.sweep_count):
            if sweep_index == self._schedule.burn_in:
                self._squares[:], self._counts[:] = 0, 0
            squared_change = 0.0
            for index, chain in enumerate(self._chains):
                if index == 0 or sweep_index % self._schedule.color_interval == index - 1:
                    chain.run_sweep(
                        self._schedule.color_budget if index else self._schedule.luminance_budget
                    )
                    squared_change += self._accumulate_sample(
                        index,
                        chain.sample[
                            _PADDING_PIXELS:-_PADDING_PIXELS, _PADDING_PIXELS:-_PADDING_PIXELS
                        ],
                    )
            yield (squared_change / self.mean.size) ** 0.5

    def _accumulate_sample(self, index: int, sample: Array) -> float:
        """Return the sum of the squared changes of the channel's mean."""
        self.sample[index] = sample
        self._counts[index] += 1
        mean, squares = self.mean[index].ravel(), self._squares[index].ravel()
        return _update_moments(self.sample[index].ravel(), mean, squares, 1 / self._counts[index])


@compile_kernel
def _update_moments(sample: Array, mean: Array, squares: Array, weight: np.float32) -> float:
    squared_change = np.float32(0)
    for i in range(sample.size):
        deviation = sample[i] - mean[i]
        change = weight * deviation
        mean[i] += change
        squares[i] += deviation * (deviation - change)
        squared_change += change * change
    return float(squared_change)


def _pad_reflect(values: Array) -> Array:
    return np.pad(values, _PADDING_PIXELS, "reflect")
