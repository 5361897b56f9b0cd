import numpy as np
import pytest
import tifffile
from scipy import ndimage

import srf_studio as srf
from srf_studio.cli import main
from srf_studio.core.arrays import Rect
from srf_studio.core.picture import Picture
from srf_studio.fields.model_file import get_bundled_model_path
from srf_studio.restore.cross_plane.fixed_pattern import estimate_fixed_pattern
from srf_studio.restore.cross_plane.registration import PlaneFeatures, estimate_shift
from srf_studio.restore.denoising import Denoiser
from srf_studio.restore.progress import run_to_completion
from srf_studio.restore.settings import DenoiseSettings


def create_scene(seed=0, size=64):
    field = ndimage.gaussian_filter(np.random.default_rng(seed).normal(size=(size, size)), 2)
    return 2 + 8 * (field / field.std()).clip(0)


def create_series(length=12, drift=0.0, size=64):
    scene = create_scene(size=size + 32)
    frames = [ndimage.shift(scene, (0.6 * drift * t, -0.8 * drift * t)) for t in range(length)]
    return np.array(frames)[:, -size:, :size].clip(0)


def add_noise(truth):
    rng = np.random.default_rng(1)
    return (rng.poisson(truth) + rng.normal(0, 1.5, truth.shape)).astype(np.float32)


def compute_gain(truth, noisy=None, axes="TYX"):
    """Return the lead in dB of cross-plane over per-plane denoising."""
    noisy = add_noise(truth) if noisy is None else noisy
    errors = [srf.denoise(noisy, axes=axes, cross_plane=flag) - truth for flag in (False, True)]
    return 10 * np.log10(np.nanmean(errors[0] ** 2) / np.nanmean(errors[1] ** 2))


def render_spots(amplitudes):
    """Return a series with nine spots of (T, 9) photons, and a function that measures them."""
    impulses = np.zeros((len(amplitudes), 72, 72))
    impulses[:, 12::24, 12::24] = amplitudes.reshape(-1, 3, 3)

    def measure_flux(series):
        sums = ndimage.uniform_filter(series - 5.0, (1, 7, 7)) * 49
        return sums[:, 12::24, 12::24].reshape(-1, 9)

    return 5 + ndimage.gaussian_filter(impulses, (0, 1.2, 1.2)), measure_flux


@pytest.mark.parametrize(("drift", "min_gain"), [(0, 5), (0.5, 4), (2, 3)])
def test_time_series_beats_per_plane_denoising(drift, min_gain):
    assert compute_gain(create_series(drift=drift)) > min_gain


def test_long_bleaching_series_uses_more_than_nine_frames():
    truth = create_series(30, size=48) * np.linspace(1.2, 0.6, 30)[:, None, None]
    noisy = add_noise(truth)
    long_error = srf.denoise(noisy, axes="TYX")[10:19] - truth[10:19]
    short_error = srf.denoise(noisy[10:19], axes="TYX") - truth[10:19]
    assert np.mean(long_error**2) < 0.7 * np.mean(short_error**2)


def test_z_stack_beats_per_plane_denoising():
    field = ndimage.gaussian_filter(np.random.default_rng(0).normal(size=(9, 48, 48)), (2, 2, 2))
    assert compute_gain(2 + 8 * (field / field.std()).clip(0), axes="ZYX") > 1


def test_static_axis_is_selected_when_there_are_two():
    truth = np.array([[create_scene(seed, 48) for seed in range(2)]] * 6)
    assert compute_gain(truth, axes="TZYX") > 3
    assert compute_gain(truth.swapaxes(0, 1), axes="TZYX") > 3


def test_color_series_beats_per_plane_denoising():
    truth = create_series(8, size=48)[..., None] * [1, 0.6, 0.3]
    assert compute_gain(truth, axes="TYXS") > 3


@pytest.mark.parametrize(
    ("axes", "kind", "options"),
    [
        ("TYX", "unrelated", {}),
        ("TYX", "duplicates", {}),
        ("CYX", "static", {}),
        ("PYX", "static", {}),
        ("TYX", "static", {"model": get_bundled_model_path("adaptive")}),
        ("TYX", "static", {"sigma": 0.5}),
    ],
)
def test_planes_that_are_not_neighbors_are_denoised_alone(axes, kind, options):
    noisy = add_noise(np.array([create_scene(i * (kind == "unrelated")) for i in range(3)]))
    picture = Picture(noisy[[0, 0, 0]] if kind == "duplicates" else noisy, axes, ("grey",))
    np.testing.assert_array_equal(
        srf.denoise(picture, **options).pixels,
        srf.denoise(picture, cross_plane=False, **options).pixels,
    )


def test_cut_does_not_mix_scenes():
    assert compute_gain(np.array([create_scene(index < 5) for index in range(10)])) > 3


def test_constant_spots_keep_their_flux_and_vary_less():
    truth, measure_flux = render_spots(np.tile(np.geomspace(100, 3000, 9), (12, 1)))
    noisy = add_noise(truth)
    flux, noisy_flux = measure_flux(srf.denoise(noisy, axes="TYX")), measure_flux(noisy)
    np.testing.assert_allclose(flux.mean(0), noisy_flux.mean(0), rtol=0.1)
    assert (flux.std(0) < noisy_flux.std(0)).all()
    assert flux.std(0).mean() < 0.6 * noisy_flux.std(0).mean()


def test_blinking_spots_do_not_ghost():
    is_on = np.random.default_rng(0).random((12, 9)) < 0.7
    is_on[:, 4] = np.arange(12) == 5
    truth, measure_flux = render_spots(200.0 * is_on)
    flux = measure_flux(srf.denoise(add_noise(truth), axes="TYX"))
    assert abs(flux[~is_on].mean()) < 10
    assert flux[is_on].mean() == pytest.approx(200, rel=0.06)
    assert flux[5, 4] > 150
    assert compute_gain(truth) > 0


def test_counts_keep_each_plane_total_and_missing_values_stay_in_place():
    counts = np.random.default_rng(0).poisson(create_series(6) / 20).astype(np.uint16)
    totals = srf.denoise(counts, axes="TYX").sum(axis=(1, 2))
    np.testing.assert_allclose(totals, counts.sum(axis=(1, 2)), rtol=0.01)
    truth = create_series(6)
    noisy = add_noise(truth)
    noisy[2, 10:30, 10:30] = noisy[:, 50, 50] = np.nan
    np.testing.assert_array_equal(np.isnan(srf.denoise(noisy, axes="TYX")), np.isnan(noisy))
    assert compute_gain(truth, noisy) > 3


@pytest.mark.parametrize("shape", [(2, 1, 1), (3, 1, 40), (4, 5, 5), (2, 33, 17)])
def test_tiny_stacks_are_denoised(shape):
    result = srf.denoise(add_noise(np.full(shape, 9.0)), axes="TYX", sigma=3.3)
    assert np.abs(result - 9).max() < 12


def test_strength_above_one_smooths_more():
    field = ndimage.gaussian_filter(np.random.default_rng(0).normal(size=(3, 48, 48)), 1.5)
    noisy = add_noise(30 + 10 * (field / field.std()).clip(-3))
    normal, strong = (srf.denoise(noisy, axes="ZYX", strength=value) for value in (1, 3))
    assert np.diff(strong).std() < 0.95 * np.diff(normal).std()


@pytest.mark.parametrize("yield_iterations", [False, True])
def test_preview_matches_the_whole_result(yield_iterations):
    picture = Picture(add_noise(create_series(5, 1.5, size=120)), "TYX", ("grey",))
    denoiser, region = Denoiser(picture, DenoiseSettings()), Rect(70, 0, 100, 30)
    preview = run_to_completion(
        denoiser.iterate_region(region, (3,), yield_iterations=yield_iterations)
    )
    expected = denoiser.compute_result().get_frame((3,))[region.slices]
    np.testing.assert_allclose(preview, expected, atol=0.25)


def test_command_line_uses_neighbors_unless_disabled(tmp_path):
    noisy, source = add_noise(create_series(4, size=40)), tmp_path / "a.tif"
    tifffile.imwrite(source, noisy, imagej=True, metadata={"axes": "TYX"})
    for flags in ([], ["--no-cross-plane"]):
        target = tmp_path / f"{len(flags)}.tif"
        assert main(["denoise", str(source), "-o", str(target), *flags]) == 0
        expected = srf.denoise(noisy, axes="TYX", cross_plane=not flags)
        np.testing.assert_array_equal(tifffile.imread(target), expected)


def test_shift_is_measured_to_a_fraction_of_a_pixel():
    scene = create_scene(size=128)
    planes = add_noise(np.array([scene, ndimage.shift(scene, (5.3, -2.6), mode="wrap").clip(0)]))
    shift = estimate_shift(*map(PlaneFeatures.from_plane, planes))
    np.testing.assert_allclose(shift, (5.3, -2.6), atol=0.25)


def test_fixed_pattern_under_a_drifting_specimen_is_removed():
    rng, truth = np.random.default_rng(0), create_series(16, drift=1)
    pattern = rng.normal(0, 1.5, (64, 64)) + rng.normal(0, 1, 64)
    result = srf.denoise(add_noise(truth) + pattern, axes="TYX")
    assert np.mean((result - truth) * pattern) < 0.1 * np.mean(pattern**2)
    assert compute_gain(truth, add_noise(truth) + pattern) > 3


@pytest.mark.parametrize("kind", ["static", "bleaching", "drift", "background"])
def test_specimen_is_not_taken_for_a_fixed_pattern(kind):
    texture = np.random.default_rng(0).random((64, 64)) * 20
    truth = {
        "static": create_series() + texture,
        "bleaching": (create_series() + texture) * np.linspace(1, 0.3, 12)[:, None, None],
        "drift": create_series(drift=1),
        "background": create_series(drift=2) + ndimage.gaussian_filter(texture, 0.8),
    }[kind]
    noisy, bounds = add_noise(truth), Rect(0, 0, 64, 64)
    assert estimate_fixed_pattern(lambda index, _: noisy[index], range(12), bounds, bounds) is None
