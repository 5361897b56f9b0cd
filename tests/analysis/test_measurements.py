import csv

import numpy as np
import pytest

from srf_studio.analysis.measurements import (
    FrameMeasurer,
    MeasurementOptions,
    export_measurements,
    probe_pixel,
)
from srf_studio.analysis.regions import PolygonRegion
from srf_studio.analysis.steering import steered_derivatives
from srf_studio.analysis.tensor import orientation
from srf_studio.core.arrays import Rect
from srf_studio.restore.progress import run_to_completion
from tests.analysis.test_overview import make_source
from tests.analysis.test_tensor import make_grating


def measure_region(source, rect):
    measurer = FrameMeasurer(source, MeasurementOptions())
    measurement, _ = yield from measurer.measure_polygon(PolygonRegion.from_rect("", rect))
    return measurement


def test_measure_region_returns_angle_per_region():
    source = make_source(np.hstack([make_grating(30, size=600), make_grating(-70, size=600)]))
    left = run_to_completion(measure_region(source, Rect(0, 0, 600, 590)))
    right = run_to_completion(measure_region(source, Rect(5, 610, 90, 700)))
    assert (left.angle, right.angle) == pytest.approx((30, -70), abs=0.2)
    assert left.coherence > 0.999


def test_energy_equals_mean_squared_gradient():
    y, x = np.mgrid[:20, :20]
    source = make_source(3.0 * x + 4.0 * y)
    assert run_to_completion(measure_region(source, source.bounds)).energy == pytest.approx(
        25, rel=2e-3
    )


def test_crossed_gratings_are_incoherent():
    source = make_source(make_grating(0, size=80) + make_grating(90, size=80))
    assert run_to_completion(measure_region(source, source.bounds)).coherence < 0.01


def test_measure_region_skips_nan_pixels():
    stripes = make_grating(10)
    stripes[:20] = np.nan
    source = make_source(stripes)
    assert run_to_completion(measure_region(source, source.bounds)).angle == pytest.approx(
        10, abs=0.2
    )
    assert np.isnan(run_to_completion(measure_region(source, Rect(0, 0, 9, 9))).angle)


@pytest.mark.parametrize(("x", "y"), [(0, 0), (17, 11), (29, 24)])
def test_probe_pixel_matches_full_maps(x, y):
    pixels = np.random.default_rng(0).integers(0, 255, (25, 30, 3), np.uint8)
    probe_result = probe_pixel(make_source(pixels), x, y, 1.5)
    expected = [values[y, x] for values in orientation(pixels, rho=1.5)]
    assert probe_result.orientation == pytest.approx(expected, rel=1e-3)
    derivatives = steered_derivatives(pixels, rho=1.5)
    for name, response in probe_result.responses.items():
        assert response == pytest.approx(getattr(derivatives, name)[y, x], abs=0.05)


def test_csv_export_escapes_formulas_and_clips_regions(tmp_path):
    source = make_source(make_grating(45))
    run_to_completion(
        export_measurements(
            source,
            [PolygonRegion.from_rect('=1+1, "ü"', Rect(10, 30, 20, 99))],
            MeasurementOptions(),
            tmp_path / "a.csv",
        )
    )
    (row,) = csv.DictReader((tmp_path / "a.csv").read_text("utf-8-sig").splitlines())
    assert row["region"] == '\'=1+1, "ü"'
    assert [row[key] for key in ("x", "y", "width", "height")] == ["30", "10", "10", "10"]
    assert float(row["angle (°)"]) == pytest.approx(45, abs=0.2)
