"""Two energy minimizers. Each updates `values` in place and yields after every iteration."""

import math
from collections.abc import Iterator
from typing import Protocol

import numpy as np

from srf_studio.core.arrays import Array
from srf_studio.core.compiled import compile_kernel


class Objective(Protocol):
    @property
    def curvatures(self) -> tuple[float, float]:
        """The lower and upper bounds on the second derivative that a solver should assume."""
        ...

    def compute_gradient(self, values: Array, out: Array) -> None: ...


def iterate_heavy_ball(objective: Objective, values: Array) -> Iterator[None]:
    """Run Polyak's heavy-ball method. Updates are local, so tiled and untiled results agree."""
    low, high = map(math.sqrt, objective.curvatures)
    step, momentum = (
        np.float32(4 / (high + low) ** 2),
        np.float32((1 - 2 * low / (high + low)) ** 2),
    )
    velocity, gradient = np.zeros_like(values), np.empty_like(values)
    while True:
        objective.compute_gradient(values, gradient)
        _apply_momentum_step(values.ravel(), velocity.ravel(), gradient.ravel(), step, momentum)
        yield


def iterate_conjugate_gradients(objective: Objective, values: Array) -> Iterator[None]:
    """Run Polak–Ribière conjugate gradients, with one secant step per direction."""
    gradient, previous, direction, trial_gradient = np.zeros((4, *values.shape), values.dtype)
    step = 1 / objective.curvatures[1]
    previous_norm = math.inf
    while True:
        objective.compute_gradient(values, gradient)
        norm = compute_dot_product(gradient, gradient)
        if norm > 0:
            direction *= max((norm - compute_dot_product(gradient, previous)) / previous_norm, 0)
            direction -= gradient
            if (slope := compute_dot_product(gradient, direction)) >= 0:
                direction[...], slope = -gradient, -norm
            objective.compute_gradient(values + step * direction, trial_gradient)
            # Limit the secant step, which overshoots where the curvature is small or negative.
            step *= -slope / max(compute_dot_product(trial_gradient, direction) - slope, -slope / 3)
            values += step * direction
            gradient, previous, previous_norm = previous, gradient, norm
        yield


def compute_dot_product(first: Array, second: Array) -> float:
    """Return the inner product without `np.dot`, which starts BLAS threads inside tile threads."""
    return _sum_products(first.ravel(), second.ravel())


@compile_kernel
def _sum_products(first: Array, second: Array) -> float:
    total = 0.0
    for i in range(first.size):
        total += first[i] * second[i]
    return total


@compile_kernel
def _apply_momentum_step(
    values: Array, velocity: Array, gradient: Array, step: np.float32, momentum: np.float32
) -> None:
    for i in range(values.size):
        velocity[i] = momentum * velocity[i] - step * gradient[i]
        values[i] += velocity[i]
