import numpy as np
import pytest
from scipy.ndimage import map_coordinates

from srf_studio.analysis.regions import PolygonRegion
from srf_studio.analysis.source import PixelSource
from srf_studio.analysis.stack_sections import (
    compute_axis_coordinates,
    extract_sections,
    list_depth_axes,
    measure_region_means,
    project_maximum,
    sample_line,
)
from srf_studio.core.metadata import Acquisition, Metadata
from srf_studio.core.picture import Picture
from srf_studio.core.threads import exhaust_generator

VOLUME = np.random.default_rng(0).random((4, 6, 7), np.float32)


def list_sources(volume):
    return [PixelSource.from_picture(Picture.from_image(plane)) for plane in volume]


def test_sections_equal_array_slices():
    sections = exhaust_generator(extract_sections(list_sources(VOLUME), x=5, y=2, z=1))
    for section, expected in zip(
        sections, (VOLUME[1], VOLUME[:, 2], VOLUME[..., 5].T), strict=True
    ):
        np.testing.assert_array_equal(section[..., 0], expected)


def test_maximum_projection_skips_nan():
    volume = np.where(VOLUME < 0.1, np.nan, VOLUME)
    xy, xz, yz = exhaust_generator(project_maximum(list_sources(volume)))
    for axis, projection in enumerate((xy[..., 0], xz[..., 0], yz[..., 0].T)):
        np.testing.assert_array_equal(projection, np.nanmax(volume, axis))


def test_line_samples_match_scipy_and_are_nan_outside_image():
    pixels = np.random.default_rng(1).random((1, 90, 400), np.float32)
    (source,) = list_sources(pixels)
    values = sample_line(source, (399.2, 3.7), (0.5, 80))
    x, y = np.linspace((399.2, 3.7), (0.5, 80), len(values)).T - 0.5
    np.testing.assert_allclose(values, map_coordinates(pixels[0], [y, x], order=1), atol=1e-6)
    assert np.isnan(sample_line(source, (-2.5, 1), (1.5, 1))).tolist() == [1, 1, 1, 0, 0]


def test_region_means_count_only_pixels_inside_polygon():
    sources, frames = list_sources(VOLUME), [(index,) for index in range(4)]
    triangle = PolygonRegion.from_outlines("", [(0, 0), (2.2, 0), (0, 2.2)])
    means = exhaust_generator(measure_region_means(lambda f: sources[f[0]], frames, triangle))
    np.testing.assert_allclose(means, VOLUME[:, [0, 0, 1], [0, 1, 0]].mean(axis=1), rtol=1e-6)


@pytest.mark.parametrize(
    ("acquisition", "expected", "label"),
    [
        (None, [1, 2, 3], "frame"),
        (Acquisition(frame_interval=2), [0, 2, 4], "time (s)"),
        (Acquisition(frame_interval=2, frame_times=(5, 6, 9)), [0, 1, 4], "time (s)"),
    ],
)
def test_time_axis_uses_best_available_calibration(acquisition, expected, label):
    metadata = Metadata(acquisition=acquisition)
    picture = Picture(np.zeros((2, 3, 2, 2, 1, 1)), "PTZCYX", ("grey",), metadata)
    coordinates, axis_label = compute_axis_coordinates(picture, "T")
    assert (coordinates.tolist(), axis_label) == (expected, label)
    assert list_depth_axes(picture) == ["Z", "T"]
