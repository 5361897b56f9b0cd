import numpy as np
import pytest

import srf_studio as srf
from srf_studio.analysis.maps import render_orientation_map
from srf_studio.analysis.measurements import probe_pixel
from srf_studio.analysis.source import PixelSource
from srf_studio.fields.steered_model import FILTER_NAMES
from srf_studio.restore.denoising import Denoiser
from srf_studio.restore.inpaint_settings import InpaintSettings
from srf_studio.restore.inpainting import Inpainter
from srf_studio.restore.inspection import (
    create_potentials_chart,
    create_probe_chart,
    load_potentials,
)
from srf_studio.restore.settings import DenoiseSettings
from tests.analysis.test_tensor import make_grating


def test_steered_filters_have_same_color_in_probe_and_model_charts(noisy_ramp):
    picture = srf.Picture.from_image(noisy_ramp)
    potentials = load_potentials(picture)
    charts = (
        create_probe_chart(probe_pixel(PixelSource.from_picture(picture), 9, 9, 1), potentials),
        create_potentials_chart(
            "", {name: potentials[name.lower()] for name in FILTER_NAMES["srf"]}
        ),
    )
    probe_colors, model_colors = (
        {series.name.lower(): series.color for series in chart.series if series.name}
        for chart in charts
    )
    assert probe_colors == model_colors


@pytest.mark.parametrize("operation", ["denoise", "inpaint"])
def test_convergence_change_is_in_image_units(noisy_ramp, operation):
    def list_changes(pixels):
        picture, mask = srf.Picture.from_image(pixels), np.eye(*pixels.shape[:2], dtype=bool)
        restorer = (
            Denoiser(picture, DenoiseSettings())
            if operation == "denoise"
            else Inpainter(picture, mask, InpaintSettings(method="adaptive"))
        )
        return np.array([update.energy for update in restorer.iterate_image() if update.energy])

    pixels = noisy_ramp.astype(np.float32)
    changes = list_changes(pixels)
    assert changes.size
    np.testing.assert_allclose(list_changes(pixels / 255), changes / 255, rtol=0.05)


@pytest.mark.parametrize("has_structure", [True, False])
def test_orientation_map_is_unsaturated_in_noise(has_structure):
    pixels = np.random.default_rng(0).normal(128, 4, (96, 96))
    if has_structure:
        pixels[:, 64:] += make_grating(30, size=96)[:, 64:]
    colors, _ = render_orientation_map(srf.orientation(pixels), "angle", np.ones((96, 96)))
    saturation = np.ptp(colors, axis=2) / 255
    assert saturation[:, :56].mean() < 0.15
    assert (saturation[:, 70:].mean() > 0.9) == has_structure
