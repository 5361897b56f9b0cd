import csv

import numpy as np
import pytest
from PySide6.QtCore import Qt
from roifile import ImagejRoi

import srf_studio as srf
from srf_studio.analysis.measurements import MeasurementOptions
from srf_studio.analysis.regions import read_rois
from srf_studio.batch.inspection import Report
from tests.analysis.test_tensor import make_grating
from tests.gui.inspect.test_views import select_combo_item, show_plot, show_view


def test_polygon_and_roi_measurements_match_command_line(create_window_driver, tmp_path):
    y, x = np.mgrid[:64, :64]
    pixels = np.where(x > y, make_grating(30, size=64), make_grating(-60, size=64) / 10 + 10)
    window_driver = create_window_driver(pixels.astype(np.uint8))
    table = window_driver.find_widget("regions")
    window_driver.press_key(Qt.Key.Key_G)
    for vertex in ((2, 14), (2, 60), (48, 60), (2, 14)):
        window_driver.drag_mouse(vertex)
    assert float(table.item(0, 1).text()[:-1]) == pytest.approx(-60, abs=1)
    intensities = show_plot(window_driver, "Histograms").charts[0]
    assert intensities.x_span[1] < 40  # The bounding rectangle includes bright pixels.

    roi_path = tmp_path / "cell.roi"
    ImagejRoi.frompoints([[5, 2], [60, 8], [55, 60], [8, 50]], name="Cell").tofile(roi_path)
    window_driver.stub_file_dialog(roi_path)
    window_driver.trigger_action("import_rois")
    window_driver.click_button("Gradient and thresholds")
    select_combo_item(window_driver, "inspection_gradient", "Cubic spline (OrientationJ)")
    window_driver.set_slider_value("min_coherence", 0.5)
    window_driver.set_slider_value("min_energy", 5)
    report = Report(MeasurementOptions(1, "spline", 0.5, 0.05), read_rois(roi_path))
    angle, coherence, energy = report.measure_image(srf.Picture.from_image(window_driver.pixels))[
        1
    ][6:9]
    assert [table.item(0, 1).text(), table.item(1, 0).text()] == ["–", "Cell"]
    assert table.item(1, 1).text() == f"{angle:.1f}°"
    window_driver.stub_file_dialog(tmp_path / "regions.csv")
    window_driver.trigger_action("export_measurements")
    _, row = csv.DictReader((tmp_path / "regions.csv").read_text("utf-8-sig").splitlines())
    assert (float(row["coherence"]), float(row["energy"])) == pytest.approx((coherence, energy))

    window_driver.find_widget("orientation_glyphs").setCurrentText("No glyphs")
    show_view(window_driver, "Orientation")
    assert np.ptp(window_driver.get_screen_color(12, 40)) == 0
    assert np.ptp(window_driver.get_screen_color(45, 20)) > 20


def test_imported_roi_follows_crop_and_invalid_file_is_reported(window_driver, tmp_path):
    window_driver.workspace.parameters.change_values("crop", rect=(10, 20, 40, 60))
    window_driver.trigger_action("crop")
    ImagejRoi.frompoints([[25, 12], [45, 12], [45, 30]]).tofile(tmp_path / "a.roi")
    window_driver.stub_file_dialog(tmp_path / "a.roi")
    window_driver.trigger_action("import_rois")
    window_driver.stub_file_dialog(tmp_path / "a.csv")
    window_driver.trigger_action("export_measurements")
    (row,) = csv.DictReader((tmp_path / "a.csv").read_text("utf-8-sig").splitlines())
    assert [row[key] for key in ("x", "y", "width", "height")] == ["5", "2", "20", "18"]
    window_driver.trigger_action("import_rois")
    assert window_driver.window.banner.isVisible()
    assert window_driver.find_widget("regions").rowCount() == 1
