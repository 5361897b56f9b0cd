import numpy as np
import pytest
from scipy import ndimage, special

from srf_studio.analysis.beads import measure_bead_psf
from srf_studio.analysis.psf import (
    compute_optical_psf,
    normalize_psf,
    rasterize_motion_path,
    subtract_psf_background,
)
from srf_studio.analysis.shot_noise import fit_shot_noise
from srf_studio.core.errors import InvalidInputError


def compute_deviations(psf):
    offsets = np.indices(psf.shape, sparse=True)
    return [np.sqrt((psf * (axis - axis.size // 2) ** 2).sum()) for axis in offsets]


def render_beads(shape, sigmas, positions):
    grid = np.indices(shape, sparse=True)
    return sum(
        np.exp(-sum(((g - p) / s) ** 2 for g, p, s in zip(grid, position, sigmas, strict=True)) / 2)
        for position in positions
    )


def test_normalize_psf_keeps_origin_and_trims_zeros():
    psf = np.zeros((20, 16))
    psf[10, 8], psf[11, 10] = 3, 1
    expected = np.zeros((3, 5))
    expected[1, 2], expected[2, 4] = 0.75, 0.25
    np.testing.assert_array_equal(normalize_psf(psf), expected)


@pytest.mark.parametrize(
    "psf", [np.ones(5), np.zeros((3, 3)), np.full((3, 3), np.nan), np.array([[-1, 3, -1]])]
)
def test_normalize_psf_rejects_invalid_kernel(psf):
    with pytest.raises(InvalidInputError, match="psf must"):
        normalize_psf(psf)


def test_background_is_subtracted_only_from_measured_psf():
    bead = render_beads((31, 31), (2, 2), [(15, 15)])
    measured = np.random.default_rng(0).poisson(5000 * bead + 100).astype(np.uint16)
    psf = normalize_psf(subtract_psf_background(measured))
    assert compute_deviations(psf) == pytest.approx([2, 2], abs=0.1)
    for kernel in (np.ones((11, 11)), bead[10:-10, 10:-10]):
        np.testing.assert_array_equal(subtract_psf_background(kernel), kernel)


def test_motion_path_is_uniform_and_centered():
    psf = rasterize_motion_path(np.array([[50, 20], [50, 21], [50, 28]]))
    np.testing.assert_allclose(psf, np.array([[0.5, *[1] * 7, 0.5]]) / 8, atol=3e-3)
    diagonal = rasterize_motion_path(np.array([[0, 0], [6, 6]]))
    assert diagonal[1, 1] > 0 == diagonal[1, -2]


def test_optical_psf_matches_airy_pattern_at_low_aperture():
    psf = compute_optical_psf(0.2, 0.5, 1, 0.2)
    profile = psf[psf.shape[0] // 2, psf.shape[1] // 2 :]
    argument = 2 * np.pi * 0.2 / 0.5 * 0.2 * np.arange(1e-6, len(profile))
    expected = (2 * special.j1(argument) / argument) ** 2
    np.testing.assert_allclose(profile / profile[0], expected, atol=0.01)


def test_optical_psf_has_axial_zero_at_theoretical_depth():
    zero_depth = 0.5 / (1 - np.cos(np.arcsin(0.3)))
    psf = compute_optical_psf(0.3, 0.5, 1, 0.2, np.linspace(-1, 1, 5) * zero_depth)
    axial = psf[:, psf.shape[1] // 2, psf.shape[2] // 2]
    np.testing.assert_allclose(axial / axial[2], [0, 0.405, 1, 0.405, 0], atol=0.02)


@pytest.mark.parametrize("sigmas", [(1.5, 2.2), (2.0, 1.4, 1.4)])
def test_bead_psf_ignores_offset_pairs_and_hot_pixels(sigmas):
    positions = [(12, 20.3, 20.5), (12.4, 20, 60.2), (13, 60.5, 20), (12, 60, 60), (12, 63, 65)]
    shape = (26, 84, 84)[-len(sigmas) :]
    beads = render_beads(shape, sigmas, [position[-len(sigmas) :] for position in positions])
    volume = np.random.default_rng(0).poisson(4000 * beads + 100)
    volume[(12, 40, 40)[-len(sigmas) :]] = 30000
    assert compute_deviations(measure_bead_psf(volume)) == pytest.approx(sigmas, rel=0.06)


@pytest.mark.parametrize("noise_level", [0, 5])
def test_bead_psf_requires_beads(noise_level):
    with pytest.raises(InvalidInputError, match="no isolated"):
        measure_bead_psf(np.random.default_rng(0).normal(100, noise_level, (40, 40)))


@pytest.mark.parametrize(
    ("peak", "gain", "offset"), [(0.5, 1, 0), (400, 1, 0), (400, 4, 500), (50, 0.01, 0)]
)
def test_fit_shot_noise_finds_gain_and_offset(peak, gain, offset):
    rng = np.random.default_rng(0)
    scene = ndimage.gaussian_filter(rng.normal(size=(128, 128)), 4).clip(0)
    pixels = gain * rng.poisson(peak * (scene / scene.max() + 0.02)) + offset
    noise = fit_shot_noise(pixels[None, ..., None])
    assert noise.gain == pytest.approx(gain, rel=0.25)
    assert noise.offset == pytest.approx(offset, abs=0.02 * gain * peak)


@pytest.mark.parametrize("black", [20, -60])
def test_fit_shot_noise_rejects_gaussian_noise(black):
    pixels = np.linspace(black, 230, 128) + np.random.default_rng(0).normal(0, 3, (128, 128))
    assert fit_shot_noise(pixels.clip(0)[None, ..., None]) is None
