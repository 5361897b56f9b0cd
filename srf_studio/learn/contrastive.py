"""Contrastive divergence for the steerable field's mixture weights (Roth and Black 2007, §4–5)."""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple, Self

import numpy as np

from srf_studio.analysis.tensor import Tensor, structure_tensor
from srf_studio.core.arrays import Array
from srf_studio.fields.hybrid_monte_carlo import HybridMonteCarlo
from srf_studio.fields.observations import Observation
from srf_studio.fields.potentials import ScaleMixture, compute_softmax
from srf_studio.fields.steered import compute_responses, create_steered_cliques
from srf_studio.fields.steered_inference import DENOISING_RHO, Channel, PosteriorEnergy
from srf_studio.learn.images import sample_patches

PATCH_COUNT = 20_000
PATCH_SIZE = 9
ITERATIONS = 2000
LEARNING_RATE = 0.01
BATCH_SIZE = 200
TRAINING_SIGMA = 20.0
_MIN_LOGIT = -12


class Patches(NamedTuple):
    """Training patches. Each array has shape (N, 9, 9)."""

    clean: Array
    observed: Array
    tensor: Tensor
    sigma: float
    """Noise standard deviation of `observed`; infinite for a generative model (no data term)."""

    @classmethod
    def from_images(cls, images: Sequence[Array], rng: np.random.Generator, *, noisy: bool) -> Self:
        """Sample patches from (H, W) `images`.

        Structure tensors are computed before cropping, so patches have no boundary effects.
        """
        patches_per_image = math.ceil(PATCH_COUNT / len(images))
        parts = []
        for clean in images:
            observed = clean + noisy * TRAINING_SIGMA * rng.standard_normal(clean.shape, "f4")
            layers = np.stack([clean, observed, *structure_tensor(observed[None], DENOISING_RHO)])
            parts.append(sample_patches(layers, PATCH_SIZE, patches_per_image, rng))
        clean, observed, *tensor = np.concatenate(parts)[:PATCH_COUNT].swapaxes(0, 1)
        return cls(clean, observed, Tensor(*tensor), TRAINING_SIGMA if noisy else math.inf)

    def sample_batch(self, rng: np.random.Generator) -> "Patches":
        indices = rng.integers(len(self.clean), size=BATCH_SIZE)
        tensor = self.tensor.map_components(lambda part: part[indices])
        return Patches(self.clean[indices], self.observed[indices], tensor, self.sigma)


def run_contrastive_divergence(
    patches: Patches, potentials: Sequence[ScaleMixture], rng: np.random.Generator
) -> Iterator[tuple[ScaleMixture, ...]]:
    """Yield the updated potentials after each iteration, indefinitely.

    A component's weight increases if its total responsibility is higher for the data's responses
    than for the responses after one step of a Markov chain initialized at the data.
    """
    sampler = HybridMonteCarlo(rng)
    logits = np.log([potential.weights for potential in potentials])
    while True:
        batch = patches.sample_batch(rng)
        cliques = create_steered_cliques(batch.tensor)
        channel = Channel(Observation(batch.observed, batch.sigma), potentials)
        sample = sampler.advance_chains(PosteriorEnergy(channel, cliques), batch.clean)
        data_responses, sample_responses = (
            compute_responses(cliques, batch.clean),
            compute_responses(cliques, sample),
        )
        for i, potential in enumerate(potentials):
            gradient = potential.compute_responsibilities(
                data_responses[i]
            ) - potential.compute_responsibilities(sample_responses[i])
            logits[i] += LEARNING_RATE * gradient.sum(axis=1) / BATCH_SIZE
        logits = np.maximum(logits - logits.max(axis=1, keepdims=True), _MIN_LOGIT)
        potentials = tuple(
            ScaleMixture(potential.variances, weights)
            for potential, weights in zip(potentials, compute_softmax(logits), strict=True)
        )
        yield potentials
