"""Maximum a posteriori inference in the fields of Roth and Black 2007 (eq. 6).

Heavy-ball steps descend on potentials with smoothed peaks; quality "best" then adds conjugate
gradients. Those choose their step for each tile, so a few pixels of a preview can differ from the
export by two 8-bit levels.
"""

from bisect import bisect_left
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate, count, islice
from typing import NamedTuple

import numpy as np

from srf_studio.analysis.tensor import Tensor, structure_tensor
from srf_studio.core.arrays import Array, Mask
from srf_studio.fields.observations import Observation
from srf_studio.fields.potentials import ScaleMixture
from srf_studio.fields.solvers import Objective, iterate_conjugate_gradients, iterate_heavy_ball
from srf_studio.fields.steered import Cliques, PriorEnergy
from srf_studio.fields.steered_model import SIGMAS, SteeredModel, create_cliques, is_steered

DENOISING_RHO = 1.0
INPAINTING_RHO = 4.0
MAX_DATA_WEIGHT = 12.0
_HOLE_BLUR = 8.0
# Hole pixels have no data term, so this condition number sets the solver's minimum curvature.
_HOLE_CONDITION = 400


class Phase(NamedTuple):
    solver: Callable[[Objective, Array], Iterator[None]]
    iterations: int
    update_interval: int
    """Iterations between updates of the structure tensor."""
    rounded: bool
    """Whether to use potentials with smoothed peaks, which are much better conditioned."""
    window: float = 1.0
    """A factor on the structure tensor's ρ."""


# Conjugate gradients start from the heavy-ball result; alone they reach a speckled local minimum.
# The minimum of the paper's energy is oversmoothed, so it is used only to reproduce Table 1.
_CONVERGENCE_PHASE = Phase(iterate_conjugate_gradients, 40, 10, rounded=False)
_DENOISING_PHASE, _INPAINTING_PHASE = (
    Phase(iterate_heavy_ball, 12, 4, rounded=True),
    Phase(iterate_heavy_ball, 50, 10, rounded=True),
)
# A wider window makes different orientation errors than the first. Tuned on training images.
_WIDE_WINDOW_PHASE = Phase(iterate_conjugate_gradients, 4, 4, rounded=False, window=3)
_REFINEMENT_PHASE = Phase(iterate_conjugate_gradients, 20, 10, rounded=True)
DENOISING_PHASES = {
    "fast": (_DENOISING_PHASE,),
    "best": (_DENOISING_PHASE, _WIDE_WINDOW_PHASE, _CONVERGENCE_PHASE),
}
INPAINTING_PHASES = {
    "fast": (_INPAINTING_PHASE,),
    "best": (_INPAINTING_PHASE, _REFINEMENT_PHASE, _CONVERGENCE_PHASE),
}


def count_default_iterations(phases: Sequence[Phase]) -> int:
    """Return the default iteration count, which excludes `_CONVERGENCE_PHASE`."""
    return sum(phase.iterations for phase in phases if phase is not _CONVERGENCE_PHASE)


def count_total_iterations(phases: Sequence[Phase]) -> int:
    """Return the iteration count of all `phases`; at quality "best", the paper's estimate."""
    return sum(phase.iterations for phase in phases)


@dataclass(frozen=True, eq=False)
class Channel:
    """One channel's observation and prior."""

    observation: Observation
    potentials: Sequence[ScaleMixture]
    alpha: float = 1.0
    data_weight: Array | None = None
    """For non-uniform noise, a factor from 1 to `MAX_DATA_WEIGHT` on each pixel's precision."""

    @property
    def has_free_pixels(self) -> bool:
        return self.observation.hole is not None or self.alpha * self.observation.sigma**2 > 1e-8


class PosteriorEnergy:
    """The data term plus α × the prior energy. Gradients are of that sum divided by α."""

    def __init__(self, channel: Channel, cliques: Cliques) -> None:
        self.field = PriorEnergy(cliques, channel.potentials)
        self._observation, self._alpha = channel.observation, channel.alpha
        exact = channel.observation.is_exact
        base_precision = 0.0 if exact else 1 / (channel.alpha * channel.observation.sigma**2)
        self._precision = (
            base_precision if channel.data_weight is None else base_precision * channel.data_weight
        )
        min_curvature = base_precision or self.field.curvature / _HOLE_CONDITION
        max_precision = min_curvature * (1 if channel.data_weight is None else MAX_DATA_WEIGHT)
        self.curvatures = min_curvature, max_precision + self.field.curvature

    def compute_gradient(self, values: Array, out: Array) -> None:
        np.subtract(values, self._observation.pixels, out=out)
        out *= self._precision
        self.field.add_gradient(values, out)
        if self._observation.hole is not None:
            out *= self._observation.hole

    def compute_energies(self, values: Array) -> Array:
        """Return each pixel's contribution to the energy."""
        data_term = np.square(values - self._observation.pixels) * (self._precision / 2)
        energies: Array = self._alpha * (self.field.compute_energies(values) + data_term)
        return energies


class MapOptimizer:
    """Minimizes the posterior energy of noisy or masked channels, steered by one shared tensor."""

    def __init__(
        self, kind: str, phases: Sequence[tuple[Phase, Sequence[Channel]]], rho: float
    ) -> None:
        self._kind, self._rho = kind, rho
        self._phases = [phase for phase, _ in phases]
        observations = [channel.observation for channel in phases[0][1]]
        self.estimate = np.stack([observation.pixels for observation in observations])
        self._tensors: dict[float, Tensor | None] = {}
        self._window = self._phases[0].window
        cliques = self._build_cliques(observations[0].hole)
        self._parts = [
            [
                (PosteriorEnergy(channel, cliques[phase.window]), values)
                for channel, values in zip(channels, self.estimate, strict=True)
                if channel.has_free_pixels
            ]
            for phase, channels in phases
        ]

    @property
    def tensor(self) -> Tensor | None:
        """The structure tensor that steered the latest iteration."""
        return self._tensors[self._window]

    def iterate_phases(self, *, st_update: bool = False) -> Iterator[None]:
        """Update `estimate` and yield after each iteration. The last phase never terminates."""
        updating = is_steered(self._kind) and (st_update or self._kind == "generative-srf")
        for phase, parts in zip(self._phases, self._parts, strict=True):
            solvers, self._window = [phase.solver(*part) for part in parts], phase.window
            for completed_count in (
                count(1) if parts is self._parts[-1] else range(1, phase.iterations + 1)
            ):
                for solver in solvers:
                    next(solver)
                yield
                if updating and completed_count % phase.update_interval == 0:
                    self._update_steering()

    def run_all_phases(self) -> Array:
        for _ in islice(self.iterate_phases(), count_total_iterations(self._phases)):
            pass
        return self.estimate

    def compute_energies(self, iteration: int) -> Array:
        """Return the per-pixel energy of `estimate` under the objective used at `iteration`."""
        ends = list(accumulate(phase.iterations for phase in self._phases[:-1]))
        total: Array = np.zeros_like(self.estimate[0])
        for part, values in self._parts[bisect_left(ends, iteration)]:
            total += part.compute_energies(values)
        return total

    def _update_steering(self) -> None:
        cliques = self._build_cliques(None)
        for phase, parts in zip(self._phases, self._parts, strict=True):
            for part, _ in parts:
                part.field.cliques = cliques[phase.window]

    def _build_cliques(self, hole: Mask | None) -> dict[float, Cliques]:
        """Return the cliques for each window factor, steered by the current `estimate`."""
        steered, shape = is_steered(self._kind), self.estimate.shape[1:]
        self._tensors = {
            window: _compute_steering_tensor(self.estimate, self._rho * window, hole)
            if steered
            else None
            for window in {phase.window for phase in self._phases}
        }
        return {
            key: create_cliques(self._kind, shape, tensor) for key, tensor in self._tensors.items()
        }


def _compute_steering_tensor(channels: Array, rho: float, hole: Mask | None) -> Tensor:
    tensor = structure_tensor(channels, rho, hole=hole)
    if hole is None:
        return tensor
    # Deeper in the hole than the window radius, fall back on the smooth initial fill's tensor.
    return Tensor(*(np.array(tensor) + 1e-3 * np.array(structure_tensor(channels, rho))))


def create_denoising_optimizer(
    model: SteeredModel,
    noisy: Array,
    sigmas: Sequence[float],
    quality: str,
    *,
    rho: float = DENOISING_RHO,
    alpha: float | None = None,
    data_weight: Array | None = None,
) -> MapOptimizer:
    """Create the optimizer for (C, H, W) `noisy` channels with white noise of `sigmas`."""

    def create_channel(index: int, phase: Phase) -> Channel:
        sigma = sigmas[index]
        # Outside the trained range of σ, the image is effectively scaled to the nearest bound.
        trained_sigma = float(np.clip(sigma / model.get_contrast(index), SIGMAS[0], SIGMAS[-1]))
        weighting = model.interpolate_weighting(trained_sigma, rounded=phase.rounded)
        potentials = model.widen_potentials(weighting.blur, max(sigma / trained_sigma, 1e-3))
        weight = weighting.alpha if alpha is None else alpha
        return Channel(Observation(noisy[index], sigma), potentials, weight, data_weight)

    phases = [
        (p, [create_channel(index, p) for index in range(len(noisy))])
        for p in DENOISING_PHASES[quality]
    ]
    return MapOptimizer(model.kind, phases, rho)


def create_inpainting_optimizer(
    model: SteeredModel, known: Array, hole: Mask, quality: str, *, rho: float = INPAINTING_RHO
) -> MapOptimizer:
    """Create the optimizer for (C, H, W) `known` channels with an initial fill in `hole`."""

    def create_channel(index: int, phase: Phase) -> Channel:
        potentials = model.widen_potentials(_HOLE_BLUR * phase.rounded, model.get_contrast(index))
        return Channel(Observation(known[index], hole=hole), potentials)

    phases = [
        (p, [create_channel(index, p) for index in range(len(known))])
        for p in INPAINTING_PHASES[quality]
    ]
    return MapOptimizer(model.kind, phases, rho)
