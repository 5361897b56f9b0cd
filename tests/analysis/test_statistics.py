import re

import numpy as np
import pytest
from scipy import stats

from srf_studio.analysis import statistics
from srf_studio.analysis.histograms import Bins, Moments
from srf_studio.analysis.noise_profile import PlaneNoise
from srf_studio.analysis.responses import collect_responses, distribute_tiles
from srf_studio.core.arrays import Rect
from tests.analysis.test_overview import make_source
from tests.analysis.test_tensor import make_grating

EDGE_CASE_IMAGES = {
    "flat": np.full((20, 20), 7, np.uint8),
    "black": np.zeros((9, 9, 3), np.float32),
    "one pixel": np.ones((1, 1), np.uint16),
    "one row": np.arange(9, dtype=np.int16)[None],
    "some missing": np.where(np.eye(30), np.nan, make_grating(20, size=30)),
    "infinite": np.where(np.eye(30), np.inf, make_grating(20, size=30)),
    "all missing": np.full((8, 8), np.nan),
    "tiny values": make_grating(20) * 1e-12,
    "large offset": (make_grating(20) + 60_000).astype(np.uint16),
}


def compute_responses(pixels):
    source = make_source(pixels)
    return collect_responses(source, [source.bounds], 1)


def find_series(chart, name):
    return next(series for series in chart.series if series.name == name)


def test_densities_and_moments_match_numpy_and_scipy():
    x, y = np.random.default_rng(0).laplace(size=(2, 20_000))
    bins = Bins.create_symmetric([x], 20, is_integer=False)
    counts = np.histogram2d(x, y, bins.bin_count, [bins.span] * 2)[0]
    np.testing.assert_allclose(
        bins.compute_density(x, y) * bins.width**2 * x.size, counts, atol=1.01
    )
    expected = x.mean(), x.var(), stats.kurtosis(x, fisher=False)
    assert Moments.from_values(np.append(x, np.nan)) == pytest.approx(expected)


@pytest.mark.parametrize("max_value", [9, 120, 200, 5000])
def test_integer_bins_have_uniform_counts(max_value):
    values = np.arange(-max_value, max_value + 1)
    for bins in (
        Bins.create_symmetric([values], 50, is_integer=True),
        Bins.create_covering(values, 64, is_integer=True),
    ):
        assert np.ptp(bins.compute_density(values)[2:-2]) == 0


def test_white_noise_has_gaussian_marginals_of_twice_its_variance():
    responses = compute_responses(np.random.default_rng(1).normal(0, 10, (200, 200)))
    horizontal, _, orthogonal, aligned = statistics.create_marginal_charts(
        {"Result": responses}, responses, {}
    )
    histogram = find_series(horizontal, "Result")
    middle = np.abs(histogram.x) < 25
    expected = np.log10(stats.norm(0, 200**0.5).pdf(histogram.x[middle]))
    np.testing.assert_allclose(histogram.y[middle], expected, atol=0.12)
    fit = find_series(horizontal, "Gaussian fit")
    np.testing.assert_allclose(np.interp(histogram.x[middle], fit.x, fit.y), expected, atol=0.03)
    kurtosis = float(re.search(r"kurtosis ([\d.]+)", horizontal.note)[1])
    assert kurtosis == pytest.approx(3, abs=0.1)
    assert orthogonal.x_span == aligned.x_span


def test_joint_contours_extend_along_high_variance_axis():
    noise = np.random.default_rng(2).normal(0, 3, (200, 200))
    responses = compute_responses(np.random.default_rng(3).normal(0, 20, 200) + noise)
    for chart in statistics.create_joint_charts({"Result": responses}, responses):
        contours = find_series(chart, "Result")
        assert np.nanstd(contours.x) > 2 * np.nanstd(contours.y)
        rows, columns = np.nonzero(np.isfinite(chart.raster.values))
        assert columns.std() > 2 * rows.std()


def test_exact_residual_histogram_matches_noise_model():
    clean = make_grating(10, size=200)
    noisy = clean + np.random.default_rng(4).normal(0, 5, clean.shape)
    noise = PlaneNoise.create_gaussian(5, 1)
    chart = statistics.create_residual_chart(
        compute_responses(noisy), compute_responses(clean), noise
    )
    residual, model = chart.series
    middle = np.abs(residual.x) < 8
    expected = np.interp(residual.x[middle], model.x, model.y)
    np.testing.assert_allclose(residual.y[middle], expected, atol=0.1)


def test_orientation_histogram_peaks_at_grating_angle():
    (series,) = statistics.create_orientation_chart(
        {"Result": compute_responses(make_grating(-36))}
    ).series
    assert series.x[series.y.argmax()] == -36


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("name", EDGE_CASE_IMAGES)
def test_edge_case_images_give_finite_chart_spans(name):
    responses = compute_responses(EDGE_CASE_IMAGES[name])
    responses_by_name = {"Input": responses, "Result": responses}
    charts = [
        *statistics.create_marginal_charts(responses_by_name, responses, {}),
        *statistics.create_joint_charts(responses_by_name, responses),
        statistics.create_intensity_chart(responses_by_name, responses),
        statistics.create_residual_chart(responses, responses, PlaneNoise.create_gaussian(0, 1)),
        statistics.create_orientation_chart(responses_by_name),
    ]
    for chart in charts:
        assert "nan" not in chart.note
        for low, high in filter(None, (chart.x_span, chart.y_span)):
            assert -np.inf < low < high < np.inf


def test_distributed_tiles_are_disjoint_and_within_region_and_budget():
    random = np.random.default_rng(5)
    for height, width in [(1, 900_000), (50_000, 3), *random.integers(210, 3000, (20, 2)).tolist()]:
        region = Rect(7, 9, 7 + height, 9 + width)
        tiles = distribute_tiles(region, 40_000)
        counts = np.zeros((region.bottom, region.right), np.uint8)
        for tile in tiles:
            assert tile.intersect_with(region) == tile
            counts[tile.slices] += 1
        assert counts.max() == 1
        assert 20_000 <= counts.sum() <= 40_000
