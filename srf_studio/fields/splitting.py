"""Half-quadratic splitting: a data step alternates with a denoiser, which serves as the prior.

The noise level given to the denoiser decreases geometrically (Zhang et al. 2021). Arrays are
(C, ..., H, W) in working units. Values outside the mask `observed` are unknown, so an image that is
padded with unobserved values needs no boundary condition.
"""

from collections.abc import Callable, Iterator, Sequence
from typing import Protocol

import cv2
import numpy as np

from srf_studio.core.arrays import Array, Mask, map_planes
from srf_studio.fields.linear_operators import Convolution, LinearOperator

# Tuned on training images.
_INITIAL_SIGMA = 40.0
_FINAL_SIGMA_RATIO = 1.5
_PRIOR_WEIGHT = 0.35
_CONJUGATE_GRADIENT_STEPS = 12
_EXPECTATION_STEPS = 16
_MIN_PREDICTED_FRACTION = 1e-7
_LOCAL_SUM_SIGMA = 5


class DataTerm(Protocol):
    initial_estimate: Array

    def solve_proximal(self, prior: Array, prior_sigma: float) -> Array:
        """Return the best fit to the observation, given `prior` with errors of `prior_sigma`."""
        ...

    def convert_to_values(self, estimate: Array) -> Array:
        """Return `estimate` in the units of the observation."""
        ...


class GaussianDataTerm:
    """White noise of `sigma`. Unobserved values of `blurred` must hold a smooth extrapolation."""

    def __init__(self, blur: Convolution, blurred: Array, observed: Mask, sigma: float) -> None:
        self.initial_estimate, self._sigma = blurred, sigma
        self._blur = blur
        self._unobserved = np.flatnonzero(~np.broadcast_to(observed, blurred.shape))
        self._completed = np.where(observed, blurred, blur.apply_forward(blurred))

    def solve_proximal(self, prior: Array, prior_sigma: float) -> Array:
        """Solve in the Fourier domain, with conjugate gradients for the unobserved values.

        See Reeves 2005, "Fast image restoration without boundary artifacts".
        """
        weight = _PRIOR_WEIGHT * (self._sigma / prior_sigma) ** 2
        error = self._completed - self._blur.apply_forward(prior)
        dual = self._blur.solve_gram_system(error, weight)
        direction, previous_norm = np.zeros(self._unobserved.size, np.float32), np.inf
        scattered, completion = (
            np.zeros(dual.shape, np.float32),
            self._completed.take(self._unobserved),
        )
        for _ in range(_CONJUGATE_GRADIENT_STEPS):
            gradient = dual.take(self._unobserved)
            if not (norm := _compute_inner_product(gradient, gradient)):
                break
            direction = direction * (norm / previous_norm) - gradient
            scattered.put(self._unobserved, direction)
            response = self._blur.solve_gram_system(scattered, weight)
            step = norm / _compute_inner_product(direction, response.take(self._unobserved))
            completion += step * direction
            response *= step
            dual += response
            previous_norm = norm
        self._completed.put(self._unobserved, completion)
        estimate: Array = prior + self._blur.apply_adjoint(dual)
        return estimate

    def convert_to_values(self, estimate: Array) -> Array:
        return estimate


class PoissonDataTerm:
    """Photon noise. Estimates are amplitudes, 2 `sigma` √counts, whose noise level is `sigma`.

    No count of an estimate exceeds `max_count`; the excess spreads to its neighbors.
    """

    def __init__(
        self, blur: LinearOperator, counts: Array, observed: Mask, sigma: float, max_count: float
    ) -> None:
        self._blur, self._sigma, self._max_root = blur, sigma, max_count**0.5
        self._counts = counts * observed
        self._sensitivity = blur.apply_adjoint(observed.astype(np.float32)).clip(0)
        # Below this, the rounding errors of the Fourier transform dominate a prediction.
        self._min_prediction = _MIN_PREDICTED_FRACTION * max(float(counts.max()), 1)
        self._root = np.sqrt(blur.apply_adjoint(counts).clip(self._min_prediction))
        self.initial_estimate = 2 * sigma * self._root

    def solve_proximal(self, prior: Array, prior_sigma: float) -> Array:
        """Run penalized Richardson-Lucy steps with Nesterov momentum, from the last solution."""
        weight = 2 * _PRIOR_WEIGHT * (self._sigma / prior_sigma) ** 2
        curvature = self._sensitivity + weight
        center = prior.clip(0) * (weight / (4 * self._sigma)) / curvature
        previous, squared_center = self._root, np.square(center)
        for index in range(_EXPECTATION_STEPS):
            # In place, because new arrays would cost as much as the convolutions.
            extrapolated = self._root - previous
            extrapolated *= index / (index + 2)
            extrapolated += self._root
            np.maximum(extrapolated, self._root / 2, out=extrapolated)
            root = self._attribute_counts(np.square(extrapolated, out=extrapolated))
            root /= curvature
            root += squared_center
            np.sqrt(root, out=root)
            root += center
            previous, self._root = self._root, root.clip(0, self._max_root, out=root)
        amplitudes: Array = 2 * self._sigma * self._root
        return amplitudes

    def convert_to_values(self, estimate: Array) -> Array:
        """Return counts, with the local sums corrected for the bias of denoising amplitudes."""
        counts = np.square(estimate.clip(0) / (2 * self._sigma)) + self._min_prediction
        observed_sums, predicted_sums = (
            _smooth_planes(values) + self._min_prediction
            for values in (self._attribute_counts(counts), counts * self._sensitivity)
        )
        corrected: Array = counts * _smooth_planes(observed_sums / predicted_sums)
        return corrected

    def _attribute_counts(self, estimate: Array) -> Array:
        """Return the observed counts, moved to their expected origins given `estimate`."""
        predicted = self._blur.apply_forward(estimate)
        predicted.clip(self._min_prediction, np.inf, out=predicted)
        attributed = self._blur.apply_adjoint(np.divide(self._counts, predicted, out=predicted))
        attributed.clip(0, np.inf, out=attributed)
        attributed *= estimate
        return attributed


class LinearLightDataTerm(PoissonDataTerm):
    """White noise of `sigma` in a gamma-encoded photo, whose blur acted on linear light.

    With a gamma of 2, the encoded values are the amplitudes of the Poisson model. Pixels at or
    next to `clipping_level` are unobserved, since the light there is unknown.
    """

    def __init__(
        self,
        blur: LinearOperator,
        blurred: Array,
        observed: Mask,
        sigma: float,
        clipping_level: float,
    ) -> None:
        kernel = np.ones((3, 3), np.uint8)
        maxima = map_planes(blurred, lambda plane: cv2.dilate(plane, kernel))
        counts = np.square(blurred.clip(0) / (2 * sigma))
        super().__init__(blur, counts, observed & (maxima < clipping_level), sigma, np.inf)

    def convert_to_values(self, estimate: Array) -> Array:
        return estimate


def compute_sigma_schedule(sigma: float, iteration_count: int) -> list[float]:
    """Return the denoiser's noise level in each iteration, for an observation with `sigma`."""
    final_sigma = _FINAL_SIGMA_RATIO * sigma
    schedule = np.geomspace(max(_INITIAL_SIGMA, 2 * final_sigma), final_sigma, iteration_count)
    return [float(level) for level in schedule]


def iterate_splitting(
    data_term: DataTerm, denoise: Callable[[Array, int], Array], schedule: Sequence[float]
) -> Iterator[Array]:
    """Yield each iteration's estimate. `denoise(values, i)` removes noise of `schedule[i]`."""
    estimate = data_term.initial_estimate
    for index, prior_sigma in enumerate(schedule):
        estimate = denoise(data_term.solve_proximal(estimate, prior_sigma), index)
        yield estimate


def _compute_inner_product(first: Array, second: Array) -> float:
    return float((first * second).sum())


def _smooth_planes(values: Array) -> Array:
    return map_planes(values, lambda plane: cv2.GaussianBlur(plane, (0, 0), _LOCAL_SUM_SIGMA))
