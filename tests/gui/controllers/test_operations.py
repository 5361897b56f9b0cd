"""Generated forms, and the crop, rotate and levels extensions."""

import ast
from pathlib import Path
from typing import Annotated, Literal

import numpy as np
import pytest
from pydantic import Field
from PySide6.QtCore import Qt
from PySide6.QtTest import QTest

import srf_studio as srf
import srf_studio.gui
from srf_studio.core.parameters import ArrayParameter, Hints, Parameters
from srf_studio.operations import list_operations, register_operation, unregister_operation
from srf_studio.operations.operation import Operation


class OffsetParameters(Parameters):
    offset: int = Field(default=10, ge=0, le=50)
    direction: Literal["up", "down"] = "up"
    pattern: ArrayParameter
    limit: Annotated[float | None, Hints(advanced=True)] = None


def render_offset(request, parameters):
    def compute_tile(frame, tile):
        offset = parameters.offset if parameters.direction == "up" else -parameters.offset
        pixels = request.read_pixels(frame, tile) + offset + parameters.pattern.mean()
        return pixels.clip(0, parameters.limit)

    return request.process_tiles(compute_tile)


@pytest.fixture
def _register_offset():
    register_operation(
        "offset", "add a value", Operation("Offset", OffsetParameters, render_offset)
    )
    yield
    unregister_operation("offset")


@pytest.mark.usefixtures("_register_offset")
def test_registered_operation_gets_form_preview_action_and_history(create_window_driver, tmp_path):
    window_driver = create_window_driver(np.full((20, 30, 3), 100, np.uint8))
    window_driver.choose_operation("offset")
    window_driver.click_button("Offset")
    assert "pattern is required" in window_driver.window.banner.message.text()
    window_driver.set_slider_value("offset_offset", 20)
    srf.write(tmp_path / "pattern.png", np.full((3, 3), 2, np.uint8))
    window_driver.stub_file_dialog(tmp_path / "pattern.png")
    window_driver.click_button("Choose…")
    assert (window_driver.displayed_pixels.max(), window_driver.pixels.max()) == (122, 100)
    window_driver.trigger_action("offset", wait=False)
    assert window_driver.find_action("cancel").isEnabled()
    window_driver.wait_until_ready()
    assert (window_driver.copy_pixels() == 122).all()
    QTest.keyClick(window_driver.find_widget("offset_direction"), Qt.Key.Key_Down)
    assert not window_driver.find_widget("offset_limit").isVisible()
    window_driver.click_button("Advanced")
    assert (window_driver.copy_pixels() == 82).all()
    window_driver.find_widget("offset_limit").setValue(60)
    assert (window_driver.copy_pixels() == 60).all()
    assert window_driver.get_history_titles() == ["Offset"]


def test_each_operation_has_enabled_action_and_form(window_driver):
    for name in list_operations():
        window_driver.choose_operation(name)
        assert window_driver.find_action(name).isEnabled() == (name != "develop")  # Not a RAW file.
        assert window_driver.find_widget(f"{name}_button").isVisible()
        assert window_driver.window.minimumSizeHint().width() <= 960


def test_canvas_mask_and_comparison_follow_crop(window_driver, noisy_ramp):
    window_driver.trigger_action("brush")
    window_driver.drag_mouse((30, 20))
    mask, display = window_driver.mask.copy(), window_driver.workspace.display
    window_driver.press_key(Qt.Key.Key_C)
    window_driver.drag_mouse((19.6, 9.6), (59.6, 39.6))
    window_driver.click_button("Crop")
    np.testing.assert_array_equal(window_driver.copy_pixels(), noisy_ramp[10:40, 20:60])
    np.testing.assert_array_equal(window_driver.mask, mask[10:40, 20:60])
    np.testing.assert_array_equal(
        display.before.read_region(display.before.bounds), window_driver.pixels
    )
    assert window_driver.get_screen_color(35, 25) == tuple(noisy_ramp[35, 55])
    assert window_driver.get_screen_color(10, 10) != tuple(noisy_ramp[20, 30])

    window_driver.click_button("Adjust")
    window_driver.drag_mouse((19.6, 25), (9.6, 25))
    window_driver.drag_mouse((30, 25), (30, 20))
    window_driver.click_button("Done")
    assert window_driver.get_history_titles() == ["Crop"]
    np.testing.assert_array_equal(window_driver.displayed_pixels, noisy_ramp[5:35, 10:60])
    for _ in range(3):
        window_driver.trigger_action("undo")
    np.testing.assert_array_equal(window_driver.displayed_pixels, noisy_ramp)


def test_straighten_tool_levels_drawn_line(create_window_driver):
    rows, columns = np.indices((120, 160))
    pixels = np.where(rows > 50 + columns / 10, 200, 50).astype(np.uint8)
    window_driver = create_window_driver(pixels)
    window_driver.press_key(Qt.Key.Key_S)
    window_driver.drag_mouse((10, 51), (150, 65))
    previewed_pixels = window_driver.displayed_pixels
    window_driver.click_button("Rotate")
    np.testing.assert_array_equal(previewed_pixels[..., 0], window_driver.pixels)
    assert np.ptp((window_driver.pixels > 125).argmax(axis=0)) <= 1


def test_auto_levels_fill_sliders_for_each_channel(create_window_driver):
    faded = np.linspace((60, 80, 100), (160, 180, 200), 64).astype(np.uint8)[None].repeat(48, 0)
    window_driver = create_window_driver(faded)
    window_driver.choose_operation("levels")
    window_driver.click_button("Auto")
    window_driver.click_button("Apply Levels")
    assert np.ptp(window_driver.pixels, axis=(0, 1)).tolist() == [255] * 3
    automatic_pixels = window_driver.pixels.copy()
    window_driver.find_widget("levels_channel").setCurrentText("Blue")
    assert window_driver.find_widget("levels_black").get_value() == pytest.approx(104, abs=2)
    window_driver.set_slider_value("levels_black", 0)
    assert (window_driver.pixels != automatic_pixels).any(axis=(0, 1)).tolist() == [0, 0, 1]


def test_only_models_assign_their_fields():
    for path in Path(srf_studio.gui.__file__).parent.rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            if isinstance(node, ast.Attribute) and isinstance(node.ctx, ast.Store):
                owner = ast.unparse(node.value)
                assert not any(word in owner for word in ("workspace", "controller")), path
