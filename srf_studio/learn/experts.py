"""Filters and experts by one-step contrastive divergence: line 3 of Gong et al.'s Algorithm 1."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from srf_studio.core.arrays import Array
from srf_studio.core.threads import imap_parallel
from srf_studio.fields.expert_kernels import FILTER_COUNT, compute_likelihood_gradients
from srf_studio.fields.gibbs import Block, RandomPool, SolverBudget, sample_block
from srf_studio.fields.potentials import compute_softmax
from srf_studio.fields.scene_model import MIN_WEIGHT, VARIANCES, SceneModel

PATCH_SIZE = 50
BATCH_SIZE = 16
_SOLVER_BUDGET = SolverBudget(solver_iterations=45, relaxation=-0.5)
_FILTER_RATE = 0.01
_WEIGHT_RATE = 0.05
_CLUSTER_RATE = 0.005


def create_initial_filters() -> Array:
    """Return the 3×3 DCT basis without the constant filter, with shape (8, 3, 3)."""
    basis = np.array([[1, 1, 1], [1, 0, -1], [1, -2, 1]]) / np.sqrt([[3], [2], [6]])
    return np.kron(basis, basis).reshape(9, 3, 3)[1:]


def create_initial_weights(cluster_count: int) -> Array:
    return np.full((cluster_count, FILTER_COUNT, len(VARIANCES)), 1 / len(VARIANCES))


class _Adam:
    """Adam: the gradient's moving average divided by its moving RMS over `shared_axes`."""

    def __init__(self, shared_axes: tuple[int, ...]) -> None:
        self._mean, self._mean_square = np.zeros(()), np.zeros(())
        self._shared_axes, self._step_count = shared_axes, 0

    def compute_direction(self, gradient: Array) -> Array:
        self._step_count += 1
        square = (gradient**2).mean(axis=self._shared_axes, keepdims=True)
        self._mean = self._mean + (gradient - self._mean) * max(0.1, 1 / self._step_count)
        self._mean_square = self._mean_square + (square - self._mean_square) * max(
            0.01, 1 / self._step_count
        )
        direction: Array = self._mean / (np.sqrt(self._mean_square) + 1e-6)
        return direction


def learn_experts(
    model: SceneModel, patches: Array, blends: Array, steps: int, rng: np.random.Generator
) -> Iterator[SceneModel]:
    """Yield the model after each step. `blends` holds the cluster weights of each 50×50 patch."""
    randomness = RandomPool(rng)
    filter_optimizer, shared_optimizer, cluster_optimizer = _Adam((1, 2)), _Adam(()), _Adam(())

    def compute_patch_gradients(task: tuple[int, Array]) -> tuple[Array, Array]:
        index, random_offsets = task
        return _compute_divergence_gradients(
            model, patches[index], blends[index], randomness, random_offsets
        )

    for step in range(steps):
        tasks = [
            (int(i), randomness.draw_offsets()) for i in rng.integers(len(patches), size=BATCH_SIZE)
        ]
        patch_gradients = zip(*imap_parallel(compute_patch_gradients, tasks), strict=True)
        filter_gradient, logit_gradient = (np.sum(parts, axis=0) for parts in patch_gradients)
        rate_factor = 1 - step / steps
        # Constrain filters to zero mean and unit norm; the mixture scales absorb the norm.
        filter_gradient -= filter_gradient.mean(axis=(1, 2), keepdims=True)
        filter_gradient -= model.filters * (filter_gradient * model.filters).sum(
            axis=(1, 2), keepdims=True
        )
        filters = model.filters + rate_factor * _FILTER_RATE * filter_optimizer.compute_direction(
            filter_gradient
        )
        filters /= np.linalg.norm(filters, axis=(1, 2), keepdims=True)
        # The gradient shared by all clusters uses all patches, at the rate of a single-cluster
        # model.
        shared_gradient = logit_gradient.sum(axis=0)
        logits = np.log(
            model.weights
        ) + rate_factor * _WEIGHT_RATE * shared_optimizer.compute_direction(shared_gradient)
        logits += (
            rate_factor
            * _CLUSTER_RATE
            * cluster_optimizer.compute_direction(
                logit_gradient - shared_gradient / len(logit_gradient)
            )
        )
        weights = np.maximum(compute_softmax(logits), MIN_WEIGHT)
        model = replace(model, filters=filters, weights=weights)
        yield model


def _compute_divergence_gradients(
    model: SceneModel, patch: Array, blend: Array, randomness: RandomPool, random_offsets: Array
) -> tuple[Array, Array]:
    """Return the filter and logit gradients (equation 6) for `patch`, with its border fixed."""
    experts = model.create_experts(blend)
    ones, zeros = np.ones_like(patch), np.zeros_like(patch)
    block = Block(patch, ones > 0, ones, zeros, zeros)
    sample = sample_block(block, experts, _SOLVER_BUDGET, randomness, random_offsets)
    data_gradients, sample_gradients = (
        compute_likelihood_gradients(pixels.ravel(), patch.shape[1], *experts.kernel_parameters)
        for pixels in (patch, sample)
    )
    weight_gradient = (data_gradients[1] - sample_gradients[1]) / experts.weights
    expected = (model.weights * weight_gradient).sum(axis=-1, keepdims=True)
    logit_gradient = blend[:, None, None] * model.weights * (weight_gradient - expected)
    return (data_gradients[0] - sample_gradients[0]).reshape(model.filters.shape), logit_gradient
