"""The display must match the document after random actions issued without waiting."""

import numpy as np
import pytest
from PySide6.QtWidgets import QApplication

from srf_studio.core.picture import Picture
from srf_studio.gui.controllers import frames, mask_editing

ACTION_NAMES = (
    "denoise inpaint cancel undo undo redo step pause preview brush eraser lasso by_colour"
    " grow_mask clear_mask try_again add_noise find_dust split side_by_side loupe zoom_in fit"
    " automatic_levels copy crop crop_tool straighten rotate levels gradient delete_step"
    " move_step_up edit_step_mask"
    " select_object source_brush guide_line clear_guides clone_brush clone remove_defects"
)


@pytest.mark.parametrize("seed", range(2))
def test_random_action_sequence_keeps_display_consistent(create_window_driver, monkeypatch, seed):
    rng = np.random.default_rng(seed)
    if seed % 2:  # Force the asynchronous code paths used for large images.
        monkeypatch.setattr(frames, "_MAX_SYNC_PIXELS", 0)
        monkeypatch.setattr(mask_editing, "_MAX_SYNC_PIXELS", 0)
    pixels = rng.normal(120, 10, (2, 40, 300)).astype(np.uint8)
    window_driver = create_window_driver(Picture(pixels.copy(), "TYX", ("grey",)))
    planes_combo_box = window_driver.find_widget("planes")
    actions = [
        *(window_driver.find_action(name).trigger for name in ACTION_NAMES.split()),
        *[
            lambda: window_driver.drag_mouse(
                *(rng.uniform((130, 0), (170, 40)) for _ in "abc"), wait=False
            )
        ]
        * 4,
        *(
            window_driver.find_widget(name).toggle
            for name in ("heal", "inside_mask", "mask_all_planes")
        ),
        lambda: window_driver.find_widget("axis_T").setValue(rng.integers(2)),
        lambda: window_driver.find_widget("denoise_strength").spin_box.setValue(rng.integers(150)),
        lambda: window_driver.find_widget("history").setCurrentRow(rng.integers(3)),
        lambda: window_driver.find_widget("rotate_angle").spin_box.setValue(rng.integers(3)),
        lambda: planes_combo_box.setCurrentIndex(1 - planes_combo_box.currentIndex()),
        lambda: window_driver.window.areas.panel_tabs.setCurrentIndex(rng.integers(2)),
        *[
            lambda: window_driver.wait_until_ready(
                lambda: (
                    not window_driver.window.jobs.main_runner.busy
                    or window_driver.window.jobs.main_runner.paused
                )
            )
        ]
        * 6,
    ]
    for _ in range(160):
        actions[rng.integers(len(actions))]()
        QApplication.processEvents()
    window_driver.window.jobs.main_runner.set_paused(False)
    window_driver.wait_until_ready()
    for name, checked in (("preview", False), ("edit_step_mask", False), ("pan", True)):
        window_driver.find_action(name).setChecked(checked)
    window_driver.wait_until_ready()
    np.testing.assert_array_equal(
        window_driver.displayed_pixels[..., 0],
        window_driver.pixels[window_driver.workspace.image.frame],
    )
    for _ in range(window_driver.workspace.image.document.position):
        window_driver.trigger_action("undo")
    np.testing.assert_array_equal(window_driver.pixels, pixels)
    np.testing.assert_array_equal(
        window_driver.displayed_pixels, window_driver.workspace.display.before.pixels
    )
    assert not window_driver.mask.any()
