from itertools import islice

import numpy as np
import pytest
from scipy.optimize import minimize

from srf_studio.analysis.steering import (
    apply_derivatives_adjoint,
    compute_clique_derivatives,
    steer_derivatives,
)
from srf_studio.analysis.tensor import TALL, WIDE, structure_tensor
from srf_studio.fields.observations import Observation
from srf_studio.fields.potentials import PAPER_SCALES, ScaleMixture
from srf_studio.fields.solvers import iterate_conjugate_gradients, iterate_heavy_ball
from srf_studio.fields.steered import PriorEnergy, compute_responses
from srf_studio.fields.steered_inference import Channel, PosteriorEnergy
from srf_studio.fields.steered_model import create_cliques

KINDS = ["srf", "non-steerable", "pairwise"]
POTENTIALS = [
    ScaleMixture(2000 * PAPER_SCALES, np.array([0.2, 0.1, 0.2, 0.5])),
    ScaleMixture(400 * PAPER_SCALES, np.array([0.3, 0.2, 0.1, 0.4])),
]


def make_image(shape=(7, 9), seed=0):
    return np.random.default_rng(seed).normal(100, 9, shape).astype(np.float32)


def build_cliques_and_tensor(kind, guide):
    tensor = structure_tensor(guide[None], 1.0) if kind == "srf" else None
    return create_cliques(kind, guide.shape, tensor), tensor


def compute_reference_responses(kind, values, tensor):
    """Return the arguments of the first and of the second potential, in double precision."""
    if kind == "pairwise":
        return [np.diff(values, axis=0), np.diff(values, axis=1)], []
    wide, tall = (compute_clique_derivatives(values, clique) for clique in (WIDE, TALL))
    if kind == "non-steerable":
        return [wide[1], tall[0]], [wide[0], tall[1]]
    normals = (tensor.interpolate_at_cliques(clique).compute_normal() for clique in (WIDE, TALL))
    return zip(
        *(steer_derivatives(*d, *n) for d, n in zip((wide, tall), normals, strict=True)),
        strict=True,
    )


def compute_reference_energy(kind, values, tensor):
    return sum(
        (potential.compute_log_density(np.zeros(1)) - potential.compute_log_density(part)).sum()
        for potential, parts in zip(
            POTENTIALS, compute_reference_responses(kind, values.astype(float), tensor), strict=True
        )
        for part in parts
    )


@pytest.mark.parametrize("kind", KINDS)
def test_energy_matches_reference_implementation(kind):
    cliques, tensor = build_cliques_and_tensor(kind, make_image(seed=1))
    energy = PriorEnergy(cliques, POTENTIALS).compute_energies(make_image()).sum()
    assert energy == pytest.approx(compute_reference_energy(kind, make_image(), tensor), rel=2e-3)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("shape", [(7, 9), (3, 2), (1, 6), (6, 1), (1, 1)])
def test_gradient_matches_finite_differences(kind, shape):
    values = make_image(shape)
    cliques, tensor = build_cliques_and_tensor(kind, make_image(shape, seed=1))
    gradient = np.zeros_like(values)
    PriorEnergy(cliques, POTENTIALS).add_gradient(values, gradient)
    perturbations = 1e-4 * np.eye(values.size).reshape(-1, *shape)
    expected = [
        compute_reference_energy(kind, values + perturbation, tensor)
        - compute_reference_energy(kind, values - perturbation, tensor)
        for perturbation in perturbations
    ]
    np.testing.assert_allclose(gradient.ravel(), np.array(expected) / 2e-4, atol=4e-3)


def test_gradient_kernel_applies_filters_and_adjoints():
    """Under Gaussian potentials the gradient is Σ KᵀK·x / variance, exactly."""
    values, variances = make_image(), (50.0, 5.0)
    cliques, tensor = build_cliques_and_tensor("srf", make_image(seed=1))
    gaussians = [ScaleMixture(np.full(4, variance), np.full(4, 0.25)) for variance in variances]
    gradient, expected = np.zeros((2, *values.shape), np.float32)
    PriorEnergy(cliques, gaussians).add_gradient(values, gradient)
    for clique in (WIDE, TALL):
        cos, sin = tensor.interpolate_at_cliques(clique).compute_normal()
        across, along = steer_derivatives(*compute_clique_derivatives(values, clique), cos, sin)
        adjoint = steer_derivatives(across / variances[0], along / variances[1], cos, -sin)
        expected += apply_derivatives_adjoint(*adjoint, clique)
    np.testing.assert_allclose(gradient, expected, atol=1e-4)


@pytest.mark.parametrize("degrees", [0, 20, 45, 77, 90, 130])
def test_grating_has_zero_aligned_derivative(degrees):
    y, x = np.mgrid[:40, :40]
    phase = 0.25 * (x * np.cos(np.radians(degrees)) + y * np.sin(np.radians(degrees)))
    grating = (100 * np.sin(phase)).astype(np.float32)
    across, along = compute_responses(build_cliques_and_tensor("srf", grating)[0], grating).std(
        axis=1
    )
    assert across == pytest.approx(100 * 0.25 / np.sqrt(2), rel=0.08)
    assert along < 0.02 * across


@pytest.mark.parametrize("solver", [iterate_heavy_ball, iterate_conjugate_gradients])
@pytest.mark.parametrize("with_hole", [False, True])
def test_solver_minimum_matches_scipy(solver, with_hole):
    observed = make_image((6, 7))
    hole = np.pad(np.ones((2, 3), bool), 2) if with_hole else None
    observation = Observation(observed, 0.0 if with_hole else 8.0, hole)
    convex = [potential.widen_components(blur=12) for potential in POTENTIALS]
    energy = PosteriorEnergy(
        Channel(observation, convex, 0.5), build_cliques_and_tensor("srf", observed)[0]
    )
    free = hole if with_hole else np.ones(observed.shape, bool)

    def compute_total_energy(unknowns):
        candidate = observed.copy()
        candidate[free] = unknowns
        return energy.compute_energies(candidate).sum(dtype=float)

    best = minimize(
        compute_total_energy, observed[free].astype(float), method="L-BFGS-B", options={"eps": 0.01}
    )
    values = observed.copy()
    assert len(list(islice(solver(energy, values), 150))) == 150
    np.testing.assert_allclose(values[free], best.x, atol=0.15)
    np.testing.assert_array_equal(values[~free], observed[~free])
