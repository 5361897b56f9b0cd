"""Gaussian scale mixtures: the potentials of both papers, and their fit by EM."""

from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np

from srf_studio.core.arrays import Array

PAPER_SCALES = np.array([0.008, 0.04, 0.1, 1.0])
EM_ITERATIONS = 100
_EM_BINS = 2048
_MIN_WEIGHT = 1e-6


def compute_softmax(logarithms: Array) -> Array:
    """Return weights that sum to 1 along the last axis."""
    weights: Array = np.exp(logarithms - logarithms.max(axis=-1, keepdims=True))
    weights /= weights.sum(axis=-1, keepdims=True)
    return weights


@dataclass(frozen=True, eq=False)
class ScaleMixture:
    """φ(r) = Σ weight · N(r; 0, variance): Roth and Black's eq. 8, with variances σ²·s."""

    variances: Array
    weights: Array

    @classmethod
    def fit_responses(cls, responses: Array, scales: Array = PAPER_SCALES) -> Self:
        """Fit maximum-likelihood weights, with the variance of `responses` as the base variance."""
        return deque(cls.iterate_em(responses, scales), maxlen=1)[0]

    @classmethod
    def iterate_em(cls, responses: Array, scales: Array = PAPER_SCALES) -> Iterator[Self]:
        """Run expectation maximization, yielding the mixture after each iteration."""
        magnitudes = np.abs(responses[np.isfinite(responses)], dtype=np.float64)
        if not magnitudes.any():
            magnitudes = np.array([1e-6])
        # EM runs on a histogram whose bins are finest near zero, where the narrow scales differ.
        counts, edges = np.histogram(np.sqrt(magnitudes), _EM_BINS, (0, np.sqrt(magnitudes.max())))
        centers = ((edges[:-1] + edges[1:]) / 2) ** 2
        mixture = cls(np.mean(magnitudes**2) * scales, np.full(len(scales), 1 / len(scales)))
        for _ in range(EM_ITERATIONS):
            fractions = mixture.compute_responsibilities(centers) @ counts / magnitudes.size
            weights = np.maximum(fractions, _MIN_WEIGHT)
            mixture = cls(mixture.variances, weights / weights.sum())
            yield mixture

    def compute_log_density(self, responses: Array) -> Array:
        """Return log φ, the negative of the potential's energy."""
        terms, widest = self._evaluate_components(responses)
        logarithm: Array = np.log(terms.sum(axis=0)) + widest
        return logarithm

    def compute_density(self, responses: Array) -> Array:
        density: Array = np.exp(self.compute_log_density(responses))
        return density

    def compute_responsibilities(self, responses: Array) -> Array:
        """Return the posterior probability of each component for each response, (K, ...)."""
        terms, _ = self._evaluate_components(responses)
        terms /= terms.sum(axis=0)
        return terms

    @property
    def heights(self) -> Array:
        """Each component's contribution to φ(0)."""
        heights: Array = self.weights / np.sqrt(2 * np.pi * self.variances)
        return heights

    @property
    def curvature(self) -> float:
        """The second derivative of −log φ at 0, where it is largest."""
        return float(np.average(1 / self.variances, weights=self.heights))

    def widen_components(self, *, blur: float = 0.0, factor: float = 1.0) -> "ScaleMixture":
        """Return the density of `factor` × (response + Gaussian noise with σ = `blur`)."""
        return ScaleMixture((self.variances + blur**2) * factor**2, self.weights)

    def _evaluate_components(self, responses: Array) -> tuple[Array, Array]:
        """Return the components divided by the widest exponential, and that exponential's exponent.

        The division prevents underflow in the tails.
        """
        squares = np.square(responses, dtype=np.result_type(responses, np.float32))
        decay = (-0.5 / self.variances).astype(squares.dtype)
        exponents = np.multiply.outer(decay - decay.max(), squares)
        # The lower bound avoids denormal numbers, which are slow.
        terms = np.exp(np.maximum(exponents, -50, out=exponents), out=exponents)
        terms *= self.heights.astype(squares.dtype).reshape(-1, *[1] * squares.ndim)
        return terms, decay.max() * squares
