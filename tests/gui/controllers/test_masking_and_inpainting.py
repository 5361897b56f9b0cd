import numpy as np
import pytest
from PySide6.QtCore import QEvent, Qt
from PySide6.QtGui import QInputDevice, QPointingDevice, QTabletEvent
from PySide6.QtWidgets import QApplication

import srf_studio as srf
from srf_studio.core.picture import Picture

Key, SHIFT, ALT = Qt.Key, Qt.KeyboardModifier.ShiftModifier, Qt.KeyboardModifier.AltModifier


@pytest.fixture
def scratched_image():
    pixels = np.full((60, 80, 3), (90, 120, 150), np.uint8)
    pixels[30, 10:70] = 255
    return pixels


def compute_segment_distances(shape, start, end):
    points = np.stack(np.indices(shape)[::-1], axis=-1) - np.array(start)
    direction = np.subtract(end, start)
    projection = np.clip(points @ direction / (direction @ direction), 0, 1)
    return np.linalg.norm(points - projection[..., None] * direction, axis=-1)


@pytest.mark.parametrize("zoom", [0.2, 1, 8])
def test_fast_stroke_has_round_caps_at_any_zoom(create_window_driver, large_noisy_image, zoom):
    window_driver = create_window_driver(large_noisy_image)
    window_driver.canvas.set_zoom(zoom)
    window_driver.press_key(Key.Key_B)
    window_driver.drag_mouse((510, 380), (590, 420))
    distance = compute_segment_distances(large_noisy_image.shape, (510, 380), (590, 420))
    assert window_driver.mask[distance < 7.5].all()
    assert not window_driver.mask[distance > 8.5].any()
    red, green, _ = window_driver.get_screen_color(550, 400)
    assert red > green + 50


def test_brush_and_eraser_strokes_are_separate_undo_entries(window_driver):
    window_driver.press_key(Key.Key_B)
    window_driver.drag_mouse((10, 10))
    first = window_driver.mask.copy()
    window_driver.drag_mouse((50, 30))
    window_driver.press_key(Key.Key_E)
    window_driver.drag_mouse((10, 10))
    assert not window_driver.mask[10, 10]
    assert window_driver.mask[30, 50]
    window_driver.trigger_action("undo")
    window_driver.trigger_action("undo")
    np.testing.assert_array_equal(window_driver.mask, first)
    assert window_driver.get_screen_color(50, 30) == tuple(window_driver.pixels[30, 50])


def test_stroke_shows_hidden_mask(window_driver):
    window_driver.press_key(Key.Key_B)
    window_driver.drag_mouse((10, 10))
    window_driver.press_key(Key.Key_M)
    assert window_driver.get_screen_color(10, 10) == tuple(window_driver.pixels[10, 10])
    window_driver.drag_mouse((50, 30))
    assert window_driver.get_screen_color(10, 10) != tuple(window_driver.pixels[10, 10])


def test_shift_click_draws_line_and_brackets_resize_brush(window_driver):
    window_driver.press_key(Key.Key_B)
    window_driver.press_key(Key.Key_BracketRight)
    assert window_driver.find_widget("brush_size").get_value() > 16
    for _ in range(14):
        window_driver.press_key(Key.Key_BracketLeft)
    assert window_driver.find_widget("brush_size").get_value() == 1
    window_driver.drag_mouse((5, 20))
    assert window_driver.mask.sum() == 1
    window_driver.drag_mouse((55, 20), modifiers=SHIFT)
    assert np.argwhere(window_driver.mask).tolist() == [[20, x] for x in range(5, 56)]


def test_pen_pressure_scales_brush(window_driver):
    window_driver.press_key(Key.Key_B)
    device_type, pointer_type = QInputDevice.DeviceType.Stylus, QPointingDevice.PointerType.Pen
    device = QPointingDevice(
        "pen", 1, device_type, pointer_type, QInputDevice.Capability.Pressure, 1, 1
    )
    position, left = window_driver.map_to_viewport(30, 24), Qt.MouseButton.LeftButton
    for event_type, pressed_buttons in (
        (QEvent.Type.TabletPress, left),
        (QEvent.Type.TabletRelease, left & ~left),
    ):
        event = QTabletEvent(
            event_type,
            device,
            position,
            position,
            0.5,
            0,
            0,
            0,
            0,
            0,
            Qt.KeyboardModifier(0),
            left,
            pressed_buttons,
        )
        QApplication.sendEvent(window_driver.canvas.viewport(), event)
    assert window_driver.mask.sum() == pytest.approx(np.pi * 4**2, rel=0.15)


def test_paint_mask_with_keyboard(window_driver):
    window_driver.press_key(Key.Key_B)
    for key in (Key.Key_Return, *[Key.Key_Right] * 20, Key.Key_Return):
        window_driver.press_key(key)
    assert window_driver.mask[24, 32:53].all()
    assert not window_driver.mask[24, :20].any()


def test_rectangle_lasso_and_mask_commands(window_driver):
    window_driver.press_key(Key.Key_R)
    window_driver.drag_mouse((9.6, 9.6), (29.6, 19.6))
    assert window_driver.mask.sum() == window_driver.mask[10:20, 10:30].sum() == 200
    window_driver.click_button("Grow")
    assert window_driver.mask.sum() == 12 * 22
    window_driver.click_button("Shrink")
    window_driver.click_button("Invert")
    assert (~window_driver.mask).sum() == 200
    window_driver.press_key(Key.Key_L)
    window_driver.drag_mouse((40, 5), (60, 5), (60, 45), modifiers=ALT)
    assert (~window_driver.mask).sum() == pytest.approx(200 + 400, abs=30)
    window_driver.click_button("Clear")
    assert not window_driver.mask.any()


def test_select_by_color(create_window_driver, scratched_image):
    scratched_image[5, 5] = 250
    window_driver = create_window_driver(scratched_image)
    window_driver.press_key(Key.Key_W)
    window_driver.drag_mouse((20, 30))
    assert window_driver.mask.sum() == window_driver.mask[30, 10:70].sum() == 60
    window_driver.click_button("Connected pixels only")
    window_driver.drag_mouse((20, 30))
    assert window_driver.mask.sum() == 61


def test_mask_round_trip_and_wrong_size_rejection(window_driver, tmp_path):
    window_driver.press_key(Key.Key_B)
    window_driver.drag_mouse((10, 10), (40, 30))
    painted_mask = window_driver.mask.copy()
    window_driver.stub_file_dialog(tmp_path / "mask.png")
    window_driver.trigger_action("save_mask")
    window_driver.click_button("Clear")
    window_driver.trigger_action("load_mask")
    np.testing.assert_array_equal(window_driver.mask, painted_mask)
    srf.write(tmp_path / "mask.png", np.zeros((5, 7), np.uint8))
    window_driver.trigger_action("load_mask")
    assert "7×5" in window_driver.window.banner.message.text()
    np.testing.assert_array_equal(window_driver.mask, painted_mask)


def test_inpaint_fills_and_clears_mask_in_one_edit(create_window_driver, scratched_image):
    window_driver = create_window_driver(scratched_image)
    window_driver.trigger_action("brush")
    window_driver.drag_mouse((10, 30), (70, 30))
    painted_mask = window_driver.mask.copy()
    window_driver.select_method("srf")
    updates = []
    window_driver.workspace.runs.stepped.connect(updates.append)
    window_driver.click_button("Remove")
    assert updates
    assert np.abs(window_driver.pixels.astype(int) - (90, 120, 150)).max() <= 2
    np.testing.assert_array_equal(
        window_driver.pixels[~painted_mask], scratched_image[~painted_mask]
    )
    assert not window_driver.mask.any()
    window_driver.trigger_action("undo")
    np.testing.assert_array_equal(window_driver.pixels, scratched_image)
    np.testing.assert_array_equal(window_driver.mask, painted_mask)


def test_inpaint_with_empty_mask_shows_error(window_driver):
    window_driver.trigger_action("inpaint")
    assert "mask is empty" in window_driver.window.banner.message.text()
    assert not window_driver.workspace.image.document.edits


def test_strokes_during_heal_are_queued(create_window_driver, scratched_image):
    scratched_image[10, 10:20] = scratched_image[50, 60:70] = 0
    window_driver = create_window_driver(scratched_image)
    window_driver.press_key(Key.Key_B)
    window_driver.select_method("srf")
    window_driver.click_button("Heal as you paint")
    for stroke in (((10, 30), (70, 30)), ((10, 10), (20, 10)), ((60, 50), (70, 50))):
        window_driver.drag_mouse(*stroke, wait=False)
    window_driver.wait_until_ready()
    assert [edit.label for edit in window_driver.workspace.image.document.edits] == ["Heal"] * 3
    assert np.abs(window_driver.pixels.astype(int) - (90, 120, 150)).max() <= 2
    assert window_driver.get_screen_color(40, 30) == tuple(window_driver.pixels[30, 40])


@pytest.mark.parametrize("heal", [False, True])
def test_try_again_replaces_inpaint_result(window_driver, noisy_ramp, heal):
    window_driver.press_key(Key.Key_B)
    window_driver.find_widget("heal").setChecked(heal)
    window_driver.drag_mouse((25, 24), (35, 24))
    if not heal:
        window_driver.click_button("Remove")
    first = window_driver.pixels.copy()
    window_driver.click_button("Try Again")
    assert (window_driver.pixels != first).any()
    assert len(window_driver.get_history_titles()) == 1
    window_driver.trigger_action("undo")
    np.testing.assert_array_equal(window_driver.pixels, first)


def test_sensitivity_updates_infrared_defect_mask(create_window_driver, tmp_path):
    rng = np.random.default_rng(0)
    infrared = rng.normal(200, 1, (96, 128))
    for index, depth in enumerate(np.geomspace(3, 120, 12)):
        top, left = 12 + 30 * (index // 4), 14 + 30 * (index % 4)
        infrared[top : top + 4, left : left + 4] -= depth
    srf.write(tmp_path / "infrared.png", infrared.astype(np.uint8))
    window_driver = create_window_driver(np.full((96, 128, 3), 128, np.uint8))
    window_driver.stub_file_dialog(tmp_path / "infrared.png")
    window_driver.trigger_action("load_infrared")
    assert window_driver.mask[73, 105]
    masked_pixel_count = window_driver.mask.sum()
    window_driver.set_slider_value("find_dust_sensitivity", 0)
    window_driver.wait_until_ready(lambda: 0 < window_driver.mask.sum() < masked_pixel_count)
    assert [edit.label for edit in window_driver.workspace.image.document.edits] == ["Find Dust"]


def test_find_dust_matches_detect_defects(create_window_driver, scratched_image):
    window_driver = create_window_driver(scratched_image)
    window_driver.trigger_action("find_dust")
    np.testing.assert_array_equal(window_driver.mask, srf.detect_defects(scratched_image))


def test_all_planes_stroke_preserves_per_plane_mask(create_window_driver):
    pixels = np.full((2, 48, 64), 100, np.uint8)
    pixels[0, 10, 50] = pixels[:, 24, 32] = 255
    window_driver = create_window_driver(Picture(pixels, "TYX", ("grey",)))
    window_driver.press_key(Key.Key_B)
    window_driver.click_button("Draw on all planes")
    window_driver.drag_mouse((50, 10))
    window_driver.click_button("Draw on all planes")
    window_driver.press_key(Key.Key_PageDown)
    window_driver.drag_mouse((8, 8), (56, 40))
    masks = [window_driver.workspace.image.document.get_mask((plane,)) for plane in (0, 1)]
    assert [(mask[10, 50], mask[24, 32]) for mask in masks] == [(True, True), (False, True)]
    window_driver.select_method("srf")
    window_driver.click_button("Remove")
    assert np.abs(window_driver.pixels.astype(int) - 100).max() <= 1
