from dataclasses import replace

import numpy as np
import pytest

from srf_studio.fields.model_file import ADAPTATION_HEADING, get_bundled_model_path, load_model
from srf_studio.learn import training
from srf_studio.learn.adaptation import api


@pytest.mark.parametrize("is_better", [True, False])
def test_model_is_saved_and_selected_only_if_better(
    is_better, window_driver, noisy_ramp, tmp_path, monkeypatch
):
    def run_adaptation(pictures, settings):
        np.testing.assert_array_equal([picture.pixels for picture in pictures], [noisy_ramp])
        assert settings.max_seconds == 90
        yield training.TrainingUpdate(1, 2, "Adapting")
        card = {ADAPTATION_HEADING: "Test."} if is_better else {}
        return api.AdaptationResult(replace(load_model(None, "adaptive"), card=card), "Result.")

    monkeypatch.setattr(training, "find_spec", lambda name: True)
    monkeypatch.setattr(api, "run_adaptation", run_adaptation)
    window_driver.trigger_action("adapt")
    form, path = window_driver.find_open_dialog(), tmp_path / "adapted.srfmodel"
    form.output_field.line_edit.setText(str(path))
    form.max_seconds.setValue(90)
    window_driver.click_button("Adapt")
    assert form.status_label.text().startswith("Result.")
    assert path.exists() == is_better
    assert window_driver.workspace.parameters.denoise.model == (path if is_better else None)


def test_missing_torch_disables_button_and_shows_install_command(window_driver, monkeypatch):
    monkeypatch.setattr(training, "find_spec", lambda name: None)
    window_driver.trigger_action("adapt")
    form = window_driver.find_open_dialog()
    assert "pip install '.[train]'" in form.status_label.text()
    assert not form.start_button.isEnabled()


def test_loaded_detail_model_is_used_by_sharpen_and_upscale(window_driver):
    window_driver.stub_file_dialog(path := get_bundled_model_path("detail"))
    window_driver.trigger_action("load_model")
    for name in ("sharpen", "upscale"):
        assert window_driver.workspace.parameters.get_values(name)["model"] == path
