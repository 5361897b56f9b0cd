import numpy as np
import pytest
from PIL import Image
from PySide6.QtWidgets import QApplication, QPushButton
from skimage import data

import srf_studio as srf
from srf_studio.analysis.metrics import compute_psnr
from srf_studio.fields import model_file
from srf_studio.fields.model_file import ModelFile, get_bundled_model_path, load_model
from srf_studio.learn.training import KINDS, ModelKind, train_model
from tests.analysis.test_tensor import make_grating


@pytest.fixture
def training_driver(create_window_driver, tmp_path):
    """Return a window driver with the training form filled in."""
    (tmp_path / "clean").mkdir()
    Image.fromarray(data.camera()[100:164, 200:264]).save(tmp_path / "clean" / "a.png")
    window_driver = create_window_driver()
    window_driver.trigger_action("train")
    form = window_driver.find_open_dialog()
    form.kind.setCurrentText("Pairwise MRF")
    form.directory_field.line_edit.setText(str(tmp_path / "clean"))
    form.output_field.line_edit.setText(str(tmp_path / "mine & <b>.srfmodel"))
    return window_driver


def test_training_updates_potential_plot_and_lists_model(training_driver):
    form, potentials = training_driver.find_open_dialog(), []
    form.runner.progress_reported.connect(
        lambda _: potentials.extend(chart.series[1].y for chart in form.plot.charts)
    )
    training_driver.click_button("Train")
    assert not np.allclose(potentials[0], potentials[-1], equal_nan=True)
    assert load_model(form.output_field.get_path()).kind == "pairwise"
    menu = training_driver.window.get_menu("Choose Model")
    menu.aboutToShow.emit()
    assert [action.text() for action in menu.actions()] == ["Bundled", "mine && <b>.srfmodel"]
    menu.actions()[1].trigger()
    training_driver.wait_until_ready()
    settings = training_driver.workspace.parameters.denoise
    assert (settings.method, settings.model) == ("pairwise", form.output_field.get_path())
    menu.actions()[0].trigger()
    assert training_driver.workspace.parameters.denoise.model is None


def test_pause_suspends_training_and_cancel_writes_no_file(training_driver, monkeypatch):
    form, produced_steps = training_driver.find_open_dialog(), []

    def record_steps(*arguments):
        for step in train_model(*arguments):
            produced_steps.append(step)
            yield step

    monkeypatch.setattr("srf_studio.gui.models.training.train_model", record_steps)
    training_driver.click_button("Train", wait=False)
    training_driver.click_button("Pause", wait=False)
    training_driver.wait_until_ready(lambda: len(produced_steps) > 2)
    QApplication.processEvents()
    assert (form.status_label.text(), form.pause_button.text()) == ("Starting…", "Resume")
    training_driver.click_button("Resume", wait=False)
    assert form.status_label.text().startswith(produced_steps[1].stage)
    training_driver.click_button("Cancel")
    assert form.status_label.text() == "Cancelled."
    assert not form.output_field.get_path().exists()


def test_training_form_passes_options_for_each_model_kind(training_driver, monkeypatch):
    form, options_by_kind = training_driver.find_open_dialog(), {}

    def record_training_options(kind, image_directory, output, options):
        options_by_kind[kind] = options
        yield from ()

    monkeypatch.setattr("srf_studio.gui.models.training.train_model", record_training_options)
    monkeypatch.setattr(ModelKind, "unavailable_reason", None)
    form.rate.setValue(15)
    for index in range(len(KINDS)):
        form.kind.setCurrentIndex(index)
        training_driver.click_button("Train")
    assert list(options_by_kind) == [kind.name for kind in KINDS]
    assert (options_by_kind["defects"].rate, options_by_kind["srf"].rate) == (0.15, None)
    assert (
        options_by_kind["adaptive"].quality is None
    )  # The `start_from` model determines the quality.


def test_empty_training_directory_shows_error_message(training_driver, tmp_path):
    (tmp_path / "clean" / "a.png").unlink()
    training_driver.click_button("Train")
    assert "clean" in training_driver.find_open_dialog().status_label.text()
    assert training_driver.find_open_dialog().start_button.isEnabled()


def test_invalid_model_file_shows_error_and_preserves_settings(
    window_driver, tmp_path, monkeypatch
):
    (tmp_path / "cut.srfmodel").write_bytes(get_bundled_model_path("srf").read_bytes()[:300])
    ModelFile("srf", {}, {"weights": np.ones(3)}).save(tmp_path / "arrays.srfmodel")
    ModelFile("teapot", {}, {}).save(tmp_path / "foreign.srfmodel")
    with monkeypatch.context() as version_patch:
        version_patch.setattr(model_file, "VERSION", 99)
        load_model(None, "srf").save(tmp_path / "newer.srfmodel")
    before, messages = window_driver.workspace.parameters.denoise, []
    monkeypatch.setattr(window_driver.window.banner, "show_message", messages.append)
    for name, cause in {
        "cut": "damaged",
        "arrays": "damaged",
        "foreign": "teapot",
        "newer": "newer SRF",
    }.items():
        window_driver.stub_file_dialog(tmp_path / f"{name}.srfmodel")
        window_driver.trigger_action("load_model")
        assert cause in messages.pop()
    assert window_driver.workspace.parameters.denoise == before


def test_show_and_save_current_model(window_driver, tmp_path):
    window_driver.select_method("srf")
    window_driver.trigger_action("show_model")
    summary_dialog = window_driver.find_open_dialog()
    assert load_model(None, "srf").card["Recipe"] in summary_dialog.card.toPlainText()
    assert [series.name for series in summary_dialog.plot.charts[0].series] == [
        "Orthogonal",
        "Aligned",
    ]
    assert all(view.taps.sum() == pytest.approx(0) for view in summary_dialog.filters)
    window_driver.stub_file_dialog(tmp_path / "copy.srfmodel")
    window_driver.trigger_action("save_model")
    assert load_model(tmp_path / "copy.srfmodel").card == load_model(None, "srf").card


def test_menu_shows_card_of_every_bundled_model(window_driver):
    actions = window_driver.window.get_menu("Show Bundled Model").actions()
    assert {"adaptive-best", "blur", "detail", "raw", "stack", "srf"} <= {
        action.text() for action in actions
    }
    for action in actions:
        action.trigger()
        window_driver.wait_until_ready()
        summary_dialog = window_driver.find_open_dialog()
        card = load_model(get_bundled_model_path(action.text())).card
        for heading in ("Data", "Terms", "Recipe", "Limits"):
            assert card[heading] in summary_dialog.card.toPlainText()
        summary_dialog.accept()


def test_save_model_uses_selected_quality(window_driver, tmp_path):
    window_driver.workspace.parameters.change_values("denoise", quality="best")
    window_driver.stub_file_dialog(tmp_path / "copy.srfmodel")
    window_driver.trigger_action("save_model")
    assert load_model(tmp_path / "copy.srfmodel").card["Size"] == "best"


def test_comparison_shows_result_per_method_with_linked_zoom(window_driver, noisy_ramp):
    window_driver.trigger_action("add_noise")
    noisy = window_driver.pixels.copy()
    window_driver.trigger_action("compare_methods")
    dialog = window_driver.find_open_dialog()
    assert list(dialog.cells) == ["", "adaptive", "srf", "pairwise"]
    for method in ("srf", "pairwise"):
        expected = srf.denoise(noisy, method=method)
        np.testing.assert_array_equal(dialog.cells[method].comparison_result.pixels, expected)
        assert (
            f"PSNR {compute_psnr(expected, noisy_ramp):.2f} dB"
            in dialog.cells[method].metrics_label.text()
        )
    dialog.cells["srf"].view.set_zoom(30)
    assert {cell.view.zoom for cell in dialog.cells.values()} == {30}
    dialog.cells["pairwise"].use_button.click()
    assert window_driver.workspace.parameters.denoise.method == "pairwise"


def test_comparison_after_heal_and_denoise_uses_healed_input(window_driver):
    window_driver.trigger_action("brush")
    window_driver.click_button("Heal as you paint")
    window_driver.drag_mouse((20, 20), (30, 20))
    healed = window_driver.pixels.copy()
    window_driver.trigger_action("denoise")
    window_driver.trigger_action("compare_methods")
    cells = window_driver.find_open_dialog().cells
    np.testing.assert_array_equal(cells[""].comparison_result.pixels, healed)


def test_inpaint_comparison_uses_current_mask(create_window_driver):
    window_driver = create_window_driver(make_grating(30, size=96).astype(np.uint8))
    window_driver.choose_operation("inpaint")
    window_driver.trigger_action("compare_methods")
    assert "Paint a mask" in window_driver.find_open_dialog().status_label.text()
    window_driver.trigger_action("brush")
    window_driver.drag_mouse((30, 48), (60, 48))
    for name in ("auto", "adaptive", "patch", "pairwise"):
        window_driver.find_open_dialog().method_checkboxes[name].setChecked(False)
    window_driver.click_button("Compare")
    expected = srf.inpaint(window_driver.pixels, window_driver.mask, method="srf")
    np.testing.assert_array_equal(
        window_driver.find_open_dialog().cells["srf"].comparison_result.pixels[..., 0], expected
    )


def test_overwrite_and_quit_during_training_require_confirmation(training_driver):
    form = training_driver.find_open_dialog()
    form.output_field.get_path().write_text("mine")
    training_driver.click_button("Train")
    assert not form.runner.busy
    training_driver.click_button("Replace", wait=False)
    form.runner.set_paused()
    assert not training_driver.window.close()
    next(
        b for b in training_driver.window.findChildren(QPushButton) if b.text() == "&Stop and Quit"
    ).click()
    assert training_driver.window.isHidden()
    assert form.output_field.get_path().read_text() == "mine"
