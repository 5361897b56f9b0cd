import numpy as np
import pytest
from PySide6.QtCore import QPointF, Qt
from PySide6.QtWidgets import QGraphicsView

from srf_studio.core.arrays import Rect
from srf_studio.gui.inspect.orientation_view import OrientationView
from srf_studio.gui.inspect.recording import IterationRecording
from srf_studio.gui.inspect.steered_view import SteeredView
from srf_studio.restore.denoising import Denoiser
from srf_studio.restore.progress import ProgressUpdate
from srf_studio.restore.settings import DenoiseSettings
from tests.gui.inspect.test_views import select_combo_item, show_plot, show_view


def parse_variance(chart):
    return float(chart.note.split()[1].rstrip(","))


def test_timeline_updates_histograms_and_applies_selected_iteration(window_driver, noisy_ramp):
    marginals = show_plot(window_driver, "Marginals")
    noisy = parse_variance(marginals.charts[0])
    assert noisy == pytest.approx(2 * 12**2 / 3, rel=0.15)
    window_driver.select_method("srf")
    window_driver.trigger_action("denoise")
    final, clean = window_driver.pixels.copy(), parse_variance(marginals.charts[0])

    window_driver.find_widget("timeline").setValue(2)
    window_driver.wait_until_ready()
    three_iteration_denoiser = Denoiser(
        window_driver.workspace.image.document.original, DenoiseSettings(method="srf", iterations=3)
    )
    np.testing.assert_allclose(
        window_driver.displayed_pixels, three_iteration_denoiser.compute_result().pixels, atol=1
    )
    np.testing.assert_array_equal(window_driver.pixels, final)
    assert clean < parse_variance(marginals.charts[0]) < noisy

    window_driver.click_button("Keep This Iteration")
    np.testing.assert_allclose(
        window_driver.pixels, three_iteration_denoiser.compute_result().pixels, atol=1
    )
    window_driver.trigger_action("undo")
    np.testing.assert_array_equal(window_driver.pixels, final)
    assert not window_driver.find_widget("timeline").isVisible()


def test_histograms_use_selected_subjects_and_scope(create_window_driver):
    window_driver = create_window_driver(
        np.repeat(np.array([[50] * 40 + [200] * 40], np.uint8), 60, axis=0)
    )
    window_driver.trigger_action("add_noise")
    pane = show_plot(window_driver, "Histograms")
    window_driver.click_button("Input")
    window_driver.click_button("Reference")
    assert [series.name for series in pane.charts[0].series] == ["Input", "Reference", "Result"]
    window_driver.click_button("Result")
    assert pane.charts[0].note.startswith("mean 125,")
    window_driver.press_key(Qt.Key.Key_G)
    window_driver.drag_mouse((45, 5), (70, 50))
    assert pane.charts[0].note.startswith("mean 200,")
    window_driver.canvas.set_view_center(QPointF(0, 0), 64)
    select_combo_item(window_driver, "statistics_scope", "Visible area")
    assert pane.charts[0].note.startswith("mean 50,")


def create_updates(count, region):
    return [
        ProgressUpdate(n, count, (), region, np.zeros(1000, np.uint8)) for n in range(1, count + 1)
    ]


def test_recording_respects_max_bytes_and_keeps_first_and_last_iteration():
    recording = IterationRecording(max_bytes=20_000)
    for update in create_updates(500, Rect(0, 0, 1, 1)):
        recording.add_update(update)
        assert recording.byte_count <= 20_000
    assert recording.iterations == [*range(1, 500, 32), 500]
    assert recording.get_updates_at(33)[0].completed_count == 33


def test_recording_returns_one_update_per_region():
    recording = IterationRecording()
    for update in [*create_updates(5, Rect(0, 0, 1, 1)), *create_updates(2, Rect(5, 5, 6, 6))]:
        recording.add_update(update)
    assert [update.completed_count for update in recording.get_updates_at(1)] == [1, 1]
    assert [update.completed_count for update in recording.get_updates_at(4)] == [4, 2]


def test_keep_iteration_does_not_add_second_denoise_edit(window_driver):
    window_driver.select_method("srf")
    window_driver.trigger_action("denoise")
    window_driver.trigger_action("brush")
    window_driver.drag_mouse((5, 5), (9, 9))
    if window_driver.find_widget("timeline").isVisible():
        window_driver.find_widget("timeline").setValue(0)
        window_driver.click_button("Keep This Iteration")
    assert window_driver.get_history_titles() == ["Denoise"]


def test_marginal_variance_decreases_with_each_single_step(window_driver):
    marginals = show_plot(window_driver, "Marginals")
    window_driver.select_method("srf")
    window_driver.window.show_panel("Measure")
    window_driver.click_button("Preview")
    for _ in range(2):
        previous_variance = parse_variance(marginals.charts[0])
        window_driver.trigger_action("step", wait=False)
        window_driver.wait_until_ready(
            lambda previous_variance=previous_variance: (
                parse_variance(marginals.charts[0]) < previous_variance
            )
        )
    assert window_driver.window.jobs.main_runner.busy


def test_steered_scale_and_steering_field_are_constant_over_iterations(window_driver):
    window_driver.select_method("srf")
    show_view(window_driver, "Steered")
    color_bar = window_driver.window.findChild(SteeredView).legend.color_bar
    input_scale, timeline = color_bar.scale, window_driver.find_widget("timeline")
    window_driver.trigger_action("denoise")
    assert color_bar.scale == input_scale
    timeline.setValue(1)
    window_driver.wait_until_ready()
    assert color_bar.scale == input_scale

    window_driver.find_widget("orientation_over_picture").setChecked(False)
    show_view(window_driver, "Orientation")
    overlay = window_driver.window.findChild(OrientationView).overlay
    early_map = overlay.images[0].image
    timeline.setValue(timeline.maximum())
    window_driver.wait_until_ready()
    assert overlay.images[0].image == early_map
    window_driver.click_button("Steering")
    assert overlay.images[0].image != early_map


def test_joint_histograms_enlarge_plot_area_while_visible(window_driver):
    plots = window_driver.window.areas.plots
    initial_height, pane = plots.height(), show_plot(window_driver, "Joint")
    window_driver.wait_until_ready(lambda: pane.figure and pane.figure.charts)
    window_driver.window.grab()
    for view in pane.findChildren(QGraphicsView):
        assert min(view.getViewBox().size().toTuple()) > 200
    show_plot(window_driver, "Marginals")
    assert plots.height() == initial_height
