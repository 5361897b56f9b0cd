"""The controls of Sharpen, Enlarge and Deconvolve."""

import cv2
import numpy as np
import pytest

import srf_studio as srf
from srf_studio.resources import get_resource_path


@pytest.fixture
def photo():
    return srf.read(get_resource_path("samples", "cat.png")).pixels[70:166, 130:226]


def test_slider_displays_estimated_radius(create_window_driver, photo):
    blurred = cv2.GaussianBlur(photo, None, 2)
    window_driver = create_window_driver(blurred)
    window_driver.choose_operation("sharpen")
    estimate = window_driver.find_widget("sharpen_radius").get_value()
    assert estimate == pytest.approx(2, abs=0.7)
    window_driver.trigger_action("sharpen")
    assert window_driver.find_widget("sharpen_radius").get_value() == estimate
    expected = srf.sharpen_image(blurred, radius=estimate)
    np.testing.assert_allclose(window_driver.pixels, expected, atol=2)
    window_driver.set_slider_value("sharpen_radius", 1)
    assert window_driver.workspace.image.nodes[0].parameters.radius == 1
    window_driver.click_button("Estimate the radius")
    assert window_driver.find_widget("sharpen_radius").get_value() == estimate


def test_mask_follows_enlargement(window_driver):
    window_driver.trigger_action("rectangle")
    window_driver.drag_mouse((9.6, 9.6), (19.6, 19.6))
    window_driver.trigger_action("upscale")
    assert window_driver.mask[20:40, 20:40].all()
    assert window_driver.mask.sum() <= 22**2


def test_psf_sources_replace_each_other(create_window_driver, photo, tmp_path):
    blurred = cv2.blur(photo, (9, 1))[24:72, 24:72]
    window_driver = create_window_driver(blurred)
    window_driver.trigger_action("deconvolve")
    assert "Choose an image" in window_driver.window.banner.message.text()
    srf.write(
        tmp_path / "psf.png", np.pad(np.full((3, 3, 3), 200, np.uint8), [(3, 3), (3, 3), (0, 0)])
    )
    window_driver.stub_file_dialog(tmp_path / "psf.png")
    window_driver.click_button("Choose…")
    assert window_driver.find_widget("psf_thumbnail").isVisible()
    assert (window_driver.displayed_pixels != blurred).any()

    window_driver.find_widget("psf_source").setCurrentText("Motion path")
    window_driver.drag_mouse((10, 20), (19, 20), wait=False)
    iterations = []
    window_driver.workspace.runs.stepped.connect(iterations.append)
    window_driver.click_button("Deconvolve")
    assert window_driver.workspace.image.nodes[0].parameters.psf is None
    assert len(iterations) >= 8
    errors = [
        np.std(image - photo[24:72, 24:72].astype(float))
        for image in (window_driver.pixels, blurred)
    ]
    assert errors[0] < 0.7 * errors[1]


def test_beads_are_deconvolved(create_window_driver):
    points = np.zeros((80, 80), np.float32)
    points[20::40, 20::40] = 20_000
    beads = cv2.GaussianBlur(points, None, 1.5) + np.random.default_rng(0).normal(100, 2, (80, 80))
    window_driver = create_window_driver(beads.astype(np.uint16))
    window_driver.choose_operation("deconvolve")
    window_driver.find_widget("psf_source").setCurrentText("Beads or stars")
    window_driver.wait_until_ready()
    assert window_driver.find_widget("psf_thumbnail").isVisible()
    window_driver.click_button("Deconvolve")
    assert window_driver.pixels.max() > 1.5 * beads.max()
