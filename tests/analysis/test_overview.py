import numpy as np
import pytest

from srf_studio.analysis.overview import TensorField, compute_tensor_field
from srf_studio.analysis.source import PixelSource
from srf_studio.analysis.tensor import Tensor, compute_mean_tensor, orientation
from srf_studio.core.arrays import Rect
from srf_studio.core.picture import Picture
from tests.analysis.test_tensor import compute_angle_error, make_grating


def make_source(pixels):
    return PixelSource.from_picture(Picture.from_image(pixels))


def test_region_at_step_1_matches_full_map():
    pixels = np.random.default_rng(0).integers(0, 255, (60, 70, 3), np.uint8)
    region = Rect(20, 0, 41, 33)
    actual = compute_tensor_field(make_source(pixels), region, 2.5).tensor.compute_orientation()
    np.testing.assert_allclose(
        actual.energy, orientation(pixels, rho=2.5).energy[region.slices], 1e-4
    )


def test_large_rho_approximation_matches_exact_tensor():
    pixels = np.hstack([make_grating(40, 5.3, 101), make_grating(-10, 5.3, 101)])
    actual = compute_tensor_field(
        make_source(pixels), Rect(0, 0, 101, 202), 13
    ).tensor.compute_orientation()
    exact = orientation(pixels, rho=13)
    np.testing.assert_allclose(actual.coherence, exact.coherence, atol=0.01)
    assert compute_angle_error(actual.angle, exact.angle).max() < 0.5


@pytest.mark.parametrize("step", [2, 4, 16])
def test_subcell_grating_preserves_angle_and_energy(step):
    stripes = np.dstack([make_grating(25, period=4.7, size=250)] * 3)
    source = make_source(stripes)
    actual = compute_tensor_field(source, source.bounds, 1, step).tensor.compute_orientation()
    assert actual.angle.shape == (-(-250 // step),) * 2
    assert compute_angle_error(actual.angle, 25).max() < 0.2
    assert actual.energy.mean() == pytest.approx(orientation(stripes).energy.mean(), rel=0.05)


def test_large_rho_at_coarse_step_matches_exact_coherence():
    pixels = np.hstack([make_grating(40, 5.3, 128), make_grating(-10, 5.3, 128)])
    coarse = compute_tensor_field(
        make_source(pixels), Rect(32, 64, 96, 192), 12, 4
    ).tensor.compute_orientation()
    exact = orientation(pixels, rho=12).coherence[34:96:4, 66:192:4]
    np.testing.assert_allclose(coarse.coherence, exact, atol=0.08)


@pytest.mark.parametrize("step", [1, 4])
def test_hole_is_nan_and_does_not_bias_neighboring_angles(step):
    hole = np.zeros((64, 64), bool)
    hole[24:40, 16:48] = True
    source = make_source(np.where(hole, 0, make_grating(-55, size=64))).exclude_hole(hole)
    angle = compute_tensor_field(source, source.bounds, 4, step).tensor.compute_orientation().angle
    assert np.isnan(angle[hole[::step, ::step]]).all()
    assert np.nanmax(compute_angle_error(angle, -55)) < 0.2


@pytest.mark.parametrize("step", [1, 2, 4])
def test_copy_from_writes_patch_at_its_position(step):
    rows, columns = np.mgrid[:40, :40].astype(np.float32)
    region, patch = Rect(8, 8, 40, 40), Rect(3, 13, 22, 30)
    field = TensorField(region, step, Tensor(*np.zeros((3, 32 // step, 32 // step), np.float32)))
    patch_tensor = Tensor(rows, columns, rows).crop_components(*patch.slices)
    field.copy_from(TensorField(patch, 1, patch_tensor), np.ones(patch.shape, bool))
    inside = (rows < 22) & (columns >= 13) & (columns < 30)
    np.testing.assert_array_equal(field.tensor.xy, (columns * inside)[8::step, 8::step])


def test_downsampling_averages_tensors():
    tensor = compute_mean_tensor(np.random.default_rng(1).normal(size=(16, 21, 1)), 1)
    coarse = TensorField(Rect(0, 0, 16, 21), 1, tensor).downsample_to_step(8).tensor
    assert coarse.xy.shape == (2, 3)
    assert coarse.xy[1, 1] == pytest.approx(tensor.xy[8:, 8:16].mean(), abs=1e-6)
