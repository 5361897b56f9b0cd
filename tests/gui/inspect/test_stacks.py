import re

import cv2
import numpy as np
import pytest
import tifffile
from PySide6.QtCore import QPointF, Qt
from PySide6.QtTest import QTest

import srf_studio as srf
from srf_studio.gui.controllers.noise import measure_channel_noise
from srf_studio.gui.inspect.scale_bar import choose_bar_length
from srf_studio.gui.inspect.volume_view import VolumeView
from srf_studio.restore.settings import DenoiseSettings
from tests.gui.inspect.test_views import convert_to_array, select_combo_item, show_plot, show_view

RED, CYAN = -16776961, 16777215  # OME's signed RGBA.


def write_stack(path, pixels):
    """Write (Z, 2, Y, X) `pixels` with 0.5 µm pixels, 2 µm slices and named, colored channels."""
    metadata = {
        "axes": "ZCYX",
        "PhysicalSizeX": 0.5,
        "PhysicalSizeY": 0.5,
        "PhysicalSizeZ": 2,
        "Channel": {"Name": ["DNA & RNA", "Actin"], "Color": [RED, CYAN]},
    }
    tifffile.imwrite(path, pixels, metadata=metadata, photometric="minisblack")
    return path


@pytest.fixture
def stack_pixels():
    pixels = np.zeros((5, 2, 32, 40), np.uint8)
    pixels[:, 0], pixels[:, 1] = 100, np.arange(40) * 2
    pixels[4, 0, 8, 30] = 250
    return pixels


@pytest.fixture
def stack_driver(create_window_driver, tmp_path, stack_pixels):
    return create_window_driver(write_stack(tmp_path / "stack.ome.tif", stack_pixels))


def test_composite_adds_enabled_channels_and_has_scale_bar(stack_driver):
    assert stack_driver.get_screen_color(30, 5) == (100, 60, 60)
    assert tuple(stack_driver.copy_pixels()[5, 30]) == (100, 60, 60)
    assert stack_driver.find_widget("channel_1").text() == "DNA && RNA"
    stack_driver.click_button("DNA  RNA")
    assert stack_driver.get_screen_color(30, 5) == (0, 60, 60)
    stack_driver.click_button("Actin")
    assert stack_driver.get_screen_color(30, 5) == (0, 0, 0)
    select_combo_item(stack_driver, "channel_mode", "Color")
    assert stack_driver.get_screen_color(30, 5) == (100, 0, 0)
    stack_driver.find_widget("axis_C").setValue(1)
    select_combo_item(stack_driver, "channel_mode", "Grayscale")
    assert stack_driver.get_screen_color(30, 5) == (60, 60, 60)

    def measure_longest_white_run():
        is_white = convert_to_array(stack_driver.canvas.viewport().grab().toImage()) == 255
        return is_white.all(axis=2).sum(axis=1).max()

    length, _ = choose_bar_length(min(130 / stack_driver.canvas.zoom, 0.35 * 40) * 0.5)
    assert measure_longest_white_run() == pytest.approx(
        length / 0.5 * stack_driver.canvas.zoom, abs=1
    )
    stack_driver.trigger_action("scale_bar")
    assert measure_longest_white_run() == 0


@pytest.mark.parametrize(
    ("max_micrometers", "expected"),
    [(0.49, (0.2, "200 nm")), (10, (10, "10 µm")), (99, (50, "50 µm")), (1900, (1000, "1 mm"))],
)
def test_scale_bar_length_is_round(max_micrometers, expected):
    assert choose_bar_length(max_micrometers) == expected


def test_volume_view_and_profiles_follow_clicks_and_edits(stack_driver):
    stack_driver.click_button("Volume")
    view = stack_driver.window.findChild(VolumeView)
    canvas = view.after_canvas

    def click_scene(x, y):
        position = canvas.mapFromScene(QPointF(x, y))
        QTest.mouseClick(canvas.viewport(), Qt.MouseButton.LeftButton, pos=position)
        stack_driver.wait_until_ready()

    def read_red_sections(section_canvas):
        return [convert_to_array(image)[..., 0] for image in section_canvas.images]

    assert [rect.shape for rect in canvas.section_rects] == [(32, 40), (20, 40), (32, 20)]
    stack_driver.click_button("Maximum projection")
    assert read_red_sections(canvas)[0][8, 30] == 250
    stack_driver.click_button("Maximum projection")
    click_scene(30.5, 8.5)
    xy, xz, yz = read_red_sections(canvas)
    assert (xy[8, 30], xz[4, 30], yz[8, 4]) == (100, 250, 250)
    click_scene(30.5, canvas.section_rects[1].bottom - 1)
    assert stack_driver.find_widget("axis_Z").value() == 4
    assert read_red_sections(canvas)[0][8, 30] == 250

    profile = show_plot(stack_driver, "Profile")
    stack_driver.workspace.parameters.change_values("levels", black=50)
    stack_driver.trigger_action("levels")
    assert read_red_sections(view.before_canvas)[1][0, 0] == 100
    assert read_red_sections(canvas)[1][0, 0] == 62
    before, after = profile.charts[0].series
    assert (before.x.tolist(), profile.charts[0].x_label) == ([0, 2, 4, 6, 8], "z (µm)")
    assert (before.y.tolist(), after.y.tolist()) == ([100] * 4 + [250], [62] * 4 + [249])

    show_view(stack_driver, "Image")
    assert stack_driver.get_screen_color(35, 5) == (62, 25, 25)
    stack_driver.find_widget("axis_C").setValue(1)
    stack_driver.trigger_action("profile")
    stack_driver.drag_mouse((5, 3), (25, 3))
    line_chart = profile.charts[0]
    assert (line_chart.x_label, line_chart.y_label) == ("distance (µm)", "Actin (levels)")
    before, _ = line_chart.series
    np.testing.assert_allclose(before.y, 10 + 4 * before.x, atol=1e-3)


def test_noise_readout_describes_selected_channel(create_window_driver, tmp_path):
    rng = np.random.default_rng(0)
    photons = np.tile(np.geomspace(2, 200, 96), (2, 96, 1))
    counts = 4 * rng.poisson(photons) + 100
    channels = counts, rng.normal(3000 + photons, 30)
    pixels = np.stack(channels, axis=1).astype(np.uint16)
    window_driver = create_window_driver(write_stack(tmp_path / "noisy.ome.tif", pixels))
    label = window_driver.find_widget("noise_level")
    assert label.text().startswith("Noise in DNA & RNA: σ = ")
    gain, offset = map(float, re.search(r"gain (\S+), offset (\S+)", label.text()).groups())
    assert (gain, offset) == pytest.approx((4, 100), rel=0.2)
    window_driver.find_widget("axis_C").setValue(1)
    match = re.fullmatch(r"Noise in Actin: σ = (\S+) levels, measured", label.text())
    assert float(match[1]) == pytest.approx(30, rel=0.1)
    assert show_plot(window_driver, "Noise").charts[0].note == "Actin"


def test_shot_noise_is_omitted_for_correlated_noise():
    counts = 40.0 * np.random.default_rng(0).poisson(np.geomspace(2, 200, 128), (2, 128, 128))
    counts[1] = cv2.GaussianBlur(counts[1], (0, 0), 0.6)
    picture = srf.Picture(counts.astype(np.uint16), "CYX", ("grey",))
    _, shot_noise = measure_channel_noise(picture, DenoiseSettings())
    assert list(shot_noise) == [0]
    assert shot_noise[0].gain == pytest.approx(40, rel=0.2)


def test_opening_color_image_leaves_composite_and_volume_view(stack_driver, tmp_path):
    stack_driver.find_widget("axis_C").setValue(1)
    stack_driver.click_button("Volume")
    show_plot(stack_driver, "Profile")
    srf.write(tmp_path / "color.png", np.full((20, 20, 3), (10, 20, 30), np.uint8))
    stack_driver.stub_file_dialog(tmp_path / "color.png")
    stack_driver.trigger_action("open")
    assert stack_driver.workspace.view.name.value == "Image"
    assert stack_driver.get_screen_color(10, 10) == (10, 20, 30)
    assert not stack_driver.find_widget("channel_mode").isVisible()
    assert not stack_driver.find_action("scale_bar").isEnabled()
