import numpy as np
import pytest
from PySide6.QtCore import Qt
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QGraphicsView, QProgressBar

import srf_studio as srf
from srf_studio.analysis.noise import NoiseProfile
from srf_studio.batch.presets import Preset, list_preset_names
from srf_studio.core.picture import Picture
from srf_studio.gui.plots.convergence import ConvergencePlot
from srf_studio.restore.methods import list_methods

CTRL = Qt.KeyboardModifier.ControlModifier


def assert_within_one_level(actual, expected):
    assert np.abs(actual.astype(int) - expected).max() <= 1


def run_single_iteration(window_driver):
    updates = []
    window_driver.workspace.runs.stepped.connect(updates.append)
    window_driver.trigger_action("step", wait=False)
    window_driver.wait_until_ready(lambda: any(update.energy is not None for update in updates))
    return updates


def test_public_object_names_exist(window_driver):
    assert isinstance(window_driver.find_widget("canvas"), QGraphicsView)
    assert isinstance(window_driver.find_widget("progress"), QProgressBar)
    names = ("denoise", "inpaint", "cancel", "brush", "undo", "copy")
    assert [window_driver.find_action(name).isEnabled() for name in names] == [1, 1, 0, 1, 0, 1]


def test_denoise_undo_and_redo_are_bit_exact(window_driver, noisy_ramp):
    window_driver.click_button("Denoise", wait=False)
    assert window_driver.find_action("cancel").isEnabled()
    assert window_driver.find_widget("progress").isVisible()
    window_driver.wait_until_ready()
    result = window_driver.copy_pixels()
    assert_within_one_level(result, srf.denoise(noisy_ramp))
    assert window_driver.get_screen_color(30, 20) == tuple(result[20, 30])
    assert not window_driver.find_action("cancel").isEnabled()
    window_driver.press_key(Qt.Key.Key_Z, CTRL)
    np.testing.assert_array_equal(window_driver.copy_pixels(), noisy_ramp)
    assert window_driver.get_screen_color(30, 20) == tuple(noisy_ramp[20, 30])
    window_driver.trigger_action("redo")
    np.testing.assert_array_equal(window_driver.copy_pixels(), result)


def test_disabled_button_moves_focus_to_canvas(window_driver):
    window_driver.find_widget("denoise_button").setFocus()
    window_driver.click_button("Denoise")
    assert window_driver.window.focusWidget() is window_driver.canvas


def test_method_list_matches_registry_and_stays_visible(window_driver):
    combo_box = window_driver.find_widget("method")
    assert [combo_box.itemData(i) for i in range(combo_box.count())] == [
        m.name for m in list_methods("denoise")
    ]
    window_driver.window.show_panel("Measure")
    assert combo_box.isVisible()


def test_slider_previews_without_applying(window_driver, noisy_ramp):
    window_driver.set_slider_value("denoise_strength", 60)
    assert_within_one_level(window_driver.displayed_pixels, srf.denoise(noisy_ramp, strength=0.6))
    np.testing.assert_array_equal(window_driver.copy_pixels(), noisy_ramp)
    assert not window_driver.workspace.image.document.modified
    window_driver.click_button("Preview")
    np.testing.assert_array_equal(window_driver.displayed_pixels, noisy_ramp)


def test_preview_uses_latest_of_rapid_changes(window_driver, noisy_ramp):
    for percent in (150, 20, 180, 70):
        window_driver.find_widget("denoise_strength").spin_box.setValue(percent)
    window_driver.wait_until_ready()
    assert_within_one_level(window_driver.displayed_pixels, srf.denoise(noisy_ramp, strength=0.7))


@pytest.mark.parametrize("field", ["brightness_amount", "colour_amount", "grain"])
def test_each_amount_changes_the_preview(window_driver, field):
    window_driver.click_button("Preview")
    full_strength_pixels = window_driver.displayed_pixels
    window_driver.set_slider_value(f"denoise_{field}", 40)
    assert getattr(window_driver.workspace.parameters.denoise, field) == 0.4
    assert (
        window_driver.displayed_pixels.astype(float).std(axis=0).mean()
        > full_strength_pixels.astype(float).std(axis=0).mean()
    )


def test_single_step_shows_each_iteration_and_escape_cancels(window_driver, noisy_ramp):
    window_driver.select_method("srf")
    updates = run_single_iteration(window_driver)
    window_driver.press_key(Qt.Key.Key_Period, wait=False)
    window_driver.wait_until_ready(lambda: updates[-1].completed_count == 2)
    assert [update.completed_count for update in updates] == [1, 2]
    assert window_driver.find_action("pause").isChecked()
    np.testing.assert_array_equal(window_driver.displayed_pixels, updates[-1].estimate)
    window_driver.press_key(Qt.Key.Key_Escape)
    np.testing.assert_array_equal(window_driver.displayed_pixels, noisy_ramp)
    assert not window_driver.workspace.image.document.edits


def test_resumed_run_matches_api_result(window_driver, noisy_ramp):
    window_driver.select_method("srf")
    run_single_iteration(window_driver)
    window_driver.trigger_action("pause")
    assert_within_one_level(window_driver.pixels, srf.denoise(noisy_ramp, method="srf"))


def test_slow_motion_delays_iterations(window_driver):
    window_driver.select_method("srf")
    window_driver.trigger_action("slow_motion")
    updates, runner = [], window_driver.window.jobs.main_runner
    window_driver.workspace.runs.stepped.connect(updates.append)
    window_driver.click_button("Denoise", wait=False)
    window_driver.wait_until_ready(lambda: any(u.energy is not None for u in updates))
    assert runner.has_step_delay
    window_driver.trigger_action("slow_motion")
    assert window_driver.get_history_titles() == ["Denoise"]


def test_close_during_run_stops_worker_thread(window_driver):
    window_driver.select_method("srf")
    run_single_iteration(window_driver)
    assert window_driver.window.close()
    window_driver.wait_until_ready()
    assert not window_driver.workspace.image.document.edits


def test_large_image_previews_in_loupe_then_renders_in_background(
    create_window_driver, large_noisy_image
):
    window_driver = create_window_driver(large_noisy_image)
    window_driver.select_method("srf")
    initial_region = window_driver.workspace.view.preview_region.value
    assert window_driver.canvas.loupe.visible
    assert initial_region.shape == (512, 512)
    window_driver.drag_mouse((500, 300), (600, 300))
    assert window_driver.workspace.view.preview_region.value.left == pytest.approx(
        initial_region.left + 100, abs=2
    )
    expected = srf.denoise(large_noisy_image, method="srf")
    window_driver.wait_until_ready(
        lambda: np.abs(window_driver.displayed_pixels[..., 0].astype(int) - expected).max() <= 1
    )
    window_driver.wait_until_ready()
    np.testing.assert_array_equal(window_driver.pixels, large_noisy_image)
    window_driver.click_button("Denoise")
    assert_within_one_level(window_driver.pixels, expected)


def test_add_noise_enables_psnr_and_ssim_plots(create_window_driver):
    clean = np.tile(np.linspace(60, 190, 64).astype(np.uint8), (48, 1))
    window_driver = create_window_driver(clean)
    window_driver.trigger_action("add_noise")
    noisy = window_driver.pixels.copy()
    assert (noisy.astype(float) - clean).std() == pytest.approx(20, rel=0.1)
    np.testing.assert_array_equal(window_driver.workspace.display.before.pixels[..., 0], noisy)
    window_driver.select_method("srf")
    window_driver.click_button("Denoise")
    charts = {
        chart.title: chart.series[0].y
        for chart in window_driver.window.findChild(ConvergencePlot).charts
    }
    error = np.mean((window_driver.pixels.astype(float) - clean) ** 2)
    assert charts["PSNR"][-1] == pytest.approx(10 * np.log10(255**2 / error))
    assert charts["SSIM"][-1] > charts["SSIM"][0]
    assert charts["Energy"][-1] < charts["Energy"][0]


def test_reference_with_wrong_size_is_rejected(window_driver, tmp_path):
    srf.write(tmp_path / "clean.png", np.zeros((5, 7), np.uint8))
    window_driver.stub_file_dialog(tmp_path / "clean.png")
    window_driver.trigger_action("load_reference")
    assert "7×5" in window_driver.window.banner.message.text()
    assert window_driver.workspace.image.reference is None


def test_region_noise_profile_round_trip(create_window_driver, tmp_path):
    sigmas = np.repeat([3.0, 15.0], 100)
    picture = (128 + sigmas * np.random.default_rng(0).normal(size=(120, 200))).astype(np.uint8)
    window_driver = create_window_driver(picture)
    window_driver.press_key(Qt.Key.Key_N)
    window_driver.drag_mouse((105, 5), (195, 115))
    assert window_driver.workspace.noise.value.sigma == pytest.approx(15, rel=0.2)
    measured = window_driver.workspace.noise.value
    window_driver.stub_file_dialog(tmp_path / "noise.json")
    window_driver.trigger_action("save_noise")
    window_driver.trigger_action("measure_whole")
    assert window_driver.workspace.noise.value.sigma < 6
    window_driver.trigger_action("load_noise")
    assert window_driver.workspace.parameters.denoise.noise == measured


def test_manual_sigma_is_reset_on_open(window_driver):
    window_driver.find_widget("denoise_sigma").setValue(30)
    window_driver.wait_until_ready()
    window_driver.stub_file_dialog(window_driver.workspace.image.document.path)
    window_driver.trigger_action("open")
    assert window_driver.workspace.parameters.denoise.sigma is None
    assert not window_driver.find_action("preview").isChecked()


def test_mask_limits_denoising(window_driver, noisy_ramp):
    window_driver.click_button("Only inside the mask")
    window_driver.press_key(Qt.Key.Key_R)
    window_driver.drag_mouse((0, 0), (30, 50))
    window_driver.click_button("Denoise")
    changed = (window_driver.pixels != noisy_ramp).any(axis=2)
    assert changed[window_driver.mask].mean() > 0.8
    assert not changed[~window_driver.mask].any()


def test_denoise_current_plane_or_all_planes(create_window_driver):
    pixels = np.random.default_rng(0).normal(2000, 80, (3, 40, 48)).astype(np.uint16)
    window_driver = create_window_driver(Picture(pixels, "TYX", ("grey",)))
    window_driver.press_key(Qt.Key.Key_PageDown)
    np.testing.assert_array_equal(window_driver.displayed_pixels[..., 0], pixels[1])
    window_driver.find_widget("planes").setCurrentText("This plane")
    window_driver.click_button("Denoise")
    assert (window_driver.pixels != pixels).any(axis=(1, 2)).tolist() == [False, True, False]
    window_driver.find_widget("planes").setCurrentText("All planes")
    window_driver.click_button("Denoise Again")
    assert (window_driver.pixels != pixels).any(axis=(1, 2)).all()


def test_preset_and_profile_saved_after_denoise_hold_input_noise(window_driver, tmp_path):
    input_noise = window_driver.workspace.noise.value
    assert input_noise.sigma > 5
    window_driver.click_button("Denoise")
    window_driver.stub_file_dialog(tmp_path / "noise.json")
    window_driver.trigger_action("save_noise")
    assert NoiseProfile.load(tmp_path / "noise.json") == input_noise
    window_driver.trigger_action("save_preset")
    QTest.keyClicks(window_driver.find_widget("preset_name"), "Night")
    window_driver.click_button("Include this image's noise profile")
    window_driver.click_button("Save")
    assert Preset.load("Night").settings.noise == input_noise


def test_preset_saves_and_applies_whole_pipeline(window_driver, noisy_ramp):
    window_driver.set_slider_value("denoise_strength", 70)
    window_driver.click_button("Denoise")
    window_driver.choose_operation("levels")
    window_driver.set_slider_value("levels_gamma", 1.5)
    window_driver.click_button("Apply Levels")
    expected, name = window_driver.pixels.copy(), "<b>Night</b> & day"
    window_driver.trigger_action("save_preset")
    window_driver.find_widget("preset_name").setText(name)
    window_driver.click_button("Save")
    assert_within_one_level(Preset.load(name).apply(noisy_ramp), expected)
    window_driver.trigger_action("undo")
    window_driver.set_slider_value("denoise_strength", 20)
    window_driver.find_widget("presets").textActivated.emit(name)
    window_driver.wait_until_ready()
    assert window_driver.get_history_titles() == ["Denoise", "Levels"]
    assert_within_one_level(window_driver.pixels, expected)
    window_driver.trigger_action("delete_preset")
    window_driver.click_button("Delete")
    assert list_preset_names() == []


def test_tour_runs_srf(create_window_driver):
    window_driver = create_window_driver()
    window_driver.click_button("Take the Tour")
    window_driver.click_button("Add Noise")
    window_driver.click_button("Run the SRF", wait=False)
    window_driver.trigger_action("slow_motion")
    assert window_driver.workspace.image.nodes[-1].parameters.method == "srf"
    for text in ("Show Orientation", "Show What Was Removed", "Finish"):
        window_driver.click_button(text)
    assert not window_driver.window.isWindowModified()
    assert not window_driver.find_action("preview").isChecked()
