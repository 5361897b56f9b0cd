"""Solver protocols. A solver restores one window of one plane.

Solvers receive finite float32 opponent channels, (C, H, W) with C = 1 or 3, in working units, where
black is about 0 and white about 255. A method's module defines one or both of

    create_denoiser(settings, statistics, noise) -> DenoiseSolver
    create_inpaint_solver(settings, statistics) -> InpaintSolver

An optional `create_wide_inpaint_solver` handles the groups with `HoleGroup.is_wide`. If the module
sets `EXCLUDES_HALO`, the halo around a tight mask is passed to its solvers as missing.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Protocol, TypeVar

import numpy as np

from srf_studio.core.arrays import Array, Mask
from srf_studio.core.threads import map_parallel

ValueT = TypeVar("ValueT")

MIN_NOISE_SIGMA = 1e-4
"""In working units: a few times the precision of float32 at white."""


@dataclass(frozen=True)
class Iterate:
    estimate: Array
    """(C, H, W). It may be the solver's own buffer, valid until the next iteration."""
    energy: Array | float = 0.0
    """The per-pixel energy, (H, W), or a proxy: an RMS difference in working units."""
    maps: Mapping[str, Array] = field(default_factory=dict)
    """Diagnostic maps by name, each (..., H, W)."""
    squared_change: Array | None = None
    """The (H, W) map whose mean is the square of an RMS `energy`, so that tiles can be combined."""

    def convert_energy(self, gain: float) -> Array | float:
        """Return `energy`, with a scalar in image units; `gain` converts those to working units."""
        return self.energy if isinstance(self.energy, np.ndarray) else self.energy / gain


class DenoiseSolver(Protocol):
    """`solve_window` must be thread-safe."""

    tile_size: int
    """The preferred tile side, in pixels."""
    margin: int
    """The context needed around a region, in pixels; clipped to the image bounds."""
    alignment: int
    """Each window's top and left are multiples of this."""
    iteration_count: int

    def solve_window(self, noisy: Array, *, yield_iterations: bool) -> Iterator[Iterate]:
        """Yield every iterate with its energy if `yield_iterations`, else at least the last.

        A slow solver yields periodically in either case, so that it can be cancelled.
        """
        ...


class InpaintSolver(Protocol):
    iteration_count: int

    def get_margin(self, hole_width: float) -> int:
        """Return the context, in pixels, needed around a hole of `hole_width`."""
        ...

    def solve_window(
        self, known: Array, hole: Mask, *, yield_iterations: bool
    ) -> Iterator[Iterate]:
        """Like `DenoiseSolver.solve_window`. `known` has a smooth initial fill inside `hole`."""
        ...


def attach_rms_change(iterate: Iterate, previous: Array) -> Iterate:
    """Set `energy` to the RMS change from `previous`, for a solver with no single energy."""
    squared_change = np.square(iterate.estimate - previous).sum(0)
    rms_change = float(np.sqrt(squared_change.mean()))
    return Iterate(iterate.estimate, rms_change, iterate.maps, squared_change)


def advance_in_lockstep(iterators: Sequence[Iterator[ValueT]]) -> Iterator[list[ValueT]]:
    """Advance `iterators` in parallel, yielding each one's latest value until all are exhausted."""
    latest: dict[int, ValueT] = {}

    def get_next(iterator: Iterator[ValueT]) -> ValueT | None:
        return next(iterator, None)

    while updates := {
        index: value
        for index, value in enumerate(map_parallel(get_next, iterators))
        if value is not None
    }:
        latest |= updates
        yield list(latest.values())
