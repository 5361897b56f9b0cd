import numpy as np
import pytest
import tifffile

from srf_studio.analysis.metrics import compute_psnr
from srf_studio.gui.models.uncertainty import UncertaintyView
from tests.analysis.test_tensor import make_grating
from tests.gui.inspect.test_views import select_combo_item, show_plot, show_view

CLEAN = make_grating(30, period=24, size=40)
NOISE = np.random.default_rng(0).normal(0, 10, CLEAN.shape)


def run_sampling(window_driver):
    window_driver.workspace.parameters.set_field_settings(
        window_driver.workspace.parameters.get_field_settings(
            window_driver.workspace.steps.field_operation
        ).with_method("sa-mrf")
    )
    window_driver.workspace.parameters.change_values(
        window_driver.workspace.steps.field_operation, iterations=12
    )
    show_view(window_driver, "Uncertainty")
    window_driver.click_button("Sample")
    return window_driver.window.findChild(UncertaintyView)


def test_uncertainty_is_displayed_exported_and_cleared_on_edit(create_window_driver, tmp_path):
    window_driver = create_window_driver((CLEAN + NOISE).astype(np.float32))
    assert not window_driver.find_action("export_uncertainty").isEnabled()
    view = run_sampling(window_driver)
    assert view.views[0].caption == "Scene-aware MRF: mean"
    assert (
        compute_psnr(view.sampling_result.pyramids[0].pixels[..., 0], CLEAN)
        > compute_psnr(window_driver.pixels, CLEAN) + 2
    )
    window_driver.stub_file_dialog(tmp_path / "std.tif")
    window_driver.trigger_action("export_uncertainty")
    deviation = tifffile.imread(tmp_path / "std.tif")
    assert (deviation.dtype, deviation.shape) == (np.float32, CLEAN.shape)
    assert 1 < np.median(deviation) < 10
    window_driver.trigger_action("add_noise")
    assert view.views[1].layer is None


def test_correlated_noise_shows_warning(create_window_driver):
    coarse = np.kron(np.random.default_rng(1).normal(128, 10, (24, 24)), np.ones((2, 2)))
    coarse[:40, :40] += NOISE / 10
    assert (
        "white noise"
        in run_sampling(
            create_window_driver(coarse.astype(np.float32))
        ).warning_legend.note_label.text()
    )


def test_posterior_samples_differ_only_inside_mask(create_window_driver):
    window_driver = create_window_driver(CLEAN.astype(np.uint8))
    window_driver.choose_operation("inpaint")
    window_driver.trigger_action("rectangle")
    window_driver.drag_mouse((15, 15), (24, 22))
    view = run_sampling(window_driver)
    mean = view.views[0].grab().toImage()
    window_driver.find_widget("posterior_sample").setValue(2)
    assert "sample 2 of" in view.views[0].caption
    assert view.views[0].grab().toImage() != mean
    first, second = (pyramid.pixels[..., 0] for pyramid in view.sampling_result.pyramids[1:3])
    assert (first != second)[window_driver.mask].mean() > 0.5
    np.testing.assert_array_equal(
        first[~window_driver.mask], window_driver.pixels[~window_driver.mask]
    )


def test_forced_cluster_sets_blend_to_cluster_potential(window_driver):
    panel = show_plot(window_driver, "Scene")
    words, blend, _ = panel.charts
    assert words.series[0].y.sum() == pytest.approx(100, abs=0.1)
    assert sum(bar.y[0] for bar in blend.series) == pytest.approx(1)
    window_driver.choose_operation("inpaint")
    select_combo_item(window_driver, "scene_cluster", "Force cluster 3")
    settings = window_driver.workspace.parameters.inpaint
    assert (settings.method, settings.cluster) == ("sa-mrf", 2)
    panel.filter_buttons.button(4).click()
    potentials = panel.charts[2]
    assert potentials.title.endswith("filter 5")
    np.testing.assert_allclose(potentials.series[-1].y, potentials.series[2].y)
