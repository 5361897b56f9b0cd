"""Contrastive divergence recovers the parameters that generated synthetic data."""

from itertools import islice

import numpy as np
import pytest
from scipy.fft import idctn

from srf_studio.analysis.tensor import Tensor
from srf_studio.fields.gibbs import Chain, Experts, SolverBudget
from srf_studio.fields.hybrid_monte_carlo import HybridMonteCarlo
from srf_studio.fields.observations import Observation
from srf_studio.fields.potentials import ScaleMixture
from srf_studio.fields.scene_model import VARIANCES, SceneModel
from srf_studio.fields.steered import create_steered_cliques
from srf_studio.fields.steered_inference import Channel, PosteriorEnergy
from srf_studio.learn import experts
from srf_studio.learn.contrastive import Patches, run_contrastive_divergence
from srf_studio.learn.experts import create_initial_filters
from srf_studio.learn.images import describe_provenance
from srf_studio.learn.scene_clusters import fit_scene_clusters


def test_contrastive_divergence_recovers_mixture_weights():
    rng = np.random.default_rng(0)
    variances = np.array([8.0, 8.0, 400.0, 400.0])
    narrow_fractions = (0.15, 0.4)
    ground_truth = [ScaleMixture(variances, np.repeat([s, 1 - s], 2) / 2) for s in narrow_fractions]
    dx, dy, observed = rng.normal(0, 20, (3, 600, 5, 5)).astype(np.float32)
    tensor = Tensor(dx * dx, dx * dy, dy * dy)
    posterior = PosteriorEnergy(
        Channel(Observation(observed, 20), ground_truth), create_steered_cliques(tensor)
    )
    sampler, clean = HybridMonteCarlo(rng, step_size=0.5), observed
    for _ in range(100):
        clean = sampler.advance_chains(posterior, clean)

    initial_potentials = [ScaleMixture(variances, np.array([0.35, 0.35, 0.15, 0.15]))] * 2
    *_, learned = islice(
        run_contrastive_divergence(Patches(clean, observed, tensor, 20), initial_potentials, rng),
        500,
    )
    assert [p.weights[:2].sum() for p in learned] == pytest.approx(narrow_fractions, abs=0.04)


def test_learn_experts_recovers_scale_per_cluster(monkeypatch):
    monkeypatch.setattr(experts, "_CLUSTER_RATE", 0.1)
    monkeypatch.setattr(experts, "imap_parallel", map)
    rng = np.random.default_rng(0)
    scales, patches = (6, 10), []
    for scale in scales:
        ground_truth = Experts(
            experts.create_initial_filters(), VARIANCES, np.eye(15)[[scale] * 8] + 1e-9
        )
        flat = np.zeros((12, 12), np.float32)
        chain = Chain(ground_truth, Observation(flat, 1000), flat, rng)
        patches += [chain.run_sweep(SolverBudget(100)) or chain.sample.copy() for _ in range(40)]
    unused = np.empty(0)
    model = SceneModel(
        unused, unused, unused, experts.create_initial_filters(), experts.create_initial_weights(2)
    )
    blends = np.eye(2).repeat(40, axis=0)
    *_, learned = experts.learn_experts(model, np.array(patches), blends, 150, rng)
    for weights, scale in zip(learned.weights, scales, strict=True):
        typical = np.sqrt(VARIANCES[scale] / 8) * np.array([1.0, 2.0])
        potentials = Experts(learned.filters, VARIANCES, weights).potentials
        log_density_drop = np.mean(
            [-np.diff(potential.compute_log_density(typical)) for potential in potentials]
        )
        # The log density of a Gaussian with the true variance drops by 3/16 between these
        # responses.
        assert log_density_drop == pytest.approx(3 / 16, rel=0.4)
    np.testing.assert_allclose(learned.filters.sum(axis=(1, 2)), 0, atol=1e-6)


def test_cluster_of_single_image_is_centered_on_its_histogram():
    histogram = np.array([[0.04, 0.32, 0.64]], np.float32)
    centers, bandwidths = fit_scene_clusters(histogram, 1, seed=0)
    np.testing.assert_allclose(centers, np.sqrt(histogram), atol=1e-6)
    assert bandwidths[0] > 0


def test_initial_filters_equal_dct_basis():
    expected = idctn(np.eye(9).reshape(9, 3, 3), axes=(1, 2), norm="ortho")[1:]
    np.testing.assert_allclose(create_initial_filters(), expected, atol=1e-12)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "cp1252"])
def test_provenance_reads_terms_in_windows_encodings(tmp_path, encoding):
    (tmp_path / "TERMS.txt").write_text("Free to use, © 2020\r\n", encoding)
    assert describe_provenance(tmp_path, 1)["Terms"].startswith("Free to use")
