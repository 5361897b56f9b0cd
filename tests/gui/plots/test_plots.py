import csv
from xml.etree import ElementTree

import numpy as np
import pytest
from PIL import Image
from PySide6.QtGui import QColor, QPalette
from PySide6.QtWidgets import QGraphicsView

from srf_studio.analysis.charts import Chart, Series
from srf_studio.analysis.noise_profile import PlaneNoise
from srf_studio.gui.plots.convergence import ConvergencePlot
from srf_studio.gui.plots.noise import NoisePlot
from srf_studio.gui.plots.pane import PlotPane

INCREASING_CHART = Chart(
    "A <b> & c", "x", "y", [Series("Line", np.arange(3.0), np.array([1, 2, 3.0]), "red")]
)


@pytest.fixture
def pane(qtbot):
    pane = PlotPane("A caption.")
    qtbot.addWidget(pane)
    pane.show_charts([INCREASING_CHART])
    return pane


def test_pane_draws_lazily_and_uses_palette(pane, qtbot):
    qtbot.wait(10)
    assert pane.figure is None
    pane.show()
    qtbot.waitUntil(lambda: bool(pane.figure and pane.figure.charts), timeout=30_000)
    for color in ("#101010", "#fafafa"):
        pane.figure.setPalette(QPalette(QColor(color), QColor(color)))
        pixels = pane.figure.grab().toImage()
        background_color = pane.figure.palette().base().color()
        assert pixels.pixelColor(pixels.width() // 2, pixels.height() // 4) == background_color


def test_png_export_renders_increasing_line(pane, tmp_path):
    pane.export_to_file(tmp_path / "plot.png")
    red, green, _ = np.moveaxis(np.asarray(Image.open(tmp_path / "plot.png"), int)[..., :3], 2, 0)
    rows, columns = np.nonzero(red - green > 100)
    assert np.corrcoef(columns, -rows)[0, 1] > 0.99


def test_svg_keeps_text_and_lines_as_vectors(pane, tmp_path):
    pane.export_to_file(tmp_path / "plot.svg")
    root = ElementTree.parse(tmp_path / "plot.svg").getroot()
    assert "A <b> & c" in "".join(root.itertext())
    assert any(element.get("stroke") == "#d1352b" for element in root.iter())


def test_csv_export_contains_series_values(pane, tmp_path):
    pane.export_to_file(tmp_path / "plot.csv")
    rows = list(csv.DictReader((tmp_path / "plot.csv").read_text("utf-8-sig").splitlines()))
    assert [(row["x"], row["y"]) for row in rows] == [("0", "1"), ("1", "2"), ("2", "3")]


def test_export_rejects_unsupported_format_and_missing_directory(pane, tmp_path):
    with pytest.raises(ValueError, match="PNG, SVG or CSV"):
        pane.export_to_file(tmp_path / "plot.gif")
    with pytest.raises(OSError, match=r"plot\.png"):
        pane.export_to_file(tmp_path / "missing" / "plot.png")
    assert not list(tmp_path.iterdir())


def test_convergence_plot_adds_psnr_and_ssim_charts_when_available(qtbot):
    plot = ConvergencePlot()
    qtbot.addWidget(plot)
    plot.reset_plot("Change")
    for iteration in (1, 2, 3):
        plot.add_iteration(iteration, 3, 1 / iteration)
    assert [chart.title for chart in plot.charts] == ["Change"]
    plot.add_iteration(2, 3, 0.5, 31.5, 0.9)
    assert [chart.note for chart in plot.charts] == ["0.33333", "31.5", "0.9"]
    plot.mark_iteration(2)
    assert plot.charts[0].note == "0.5"
    plot.reset_plot("Energy")
    plot.mark_iteration(None)
    assert not plot.charts


def test_white_noise_sigma_is_constant_across_scales(qtbot):
    plot = NoisePlot()
    qtbot.addWidget(plot)
    plot.show_noise(PlaneNoise.create_gaussian(12, 3))
    by_scale, by_brightness = plot.charts
    np.testing.assert_allclose([series.y for series in by_scale.series], 12 / 3**0.5)
    np.testing.assert_allclose(by_brightness.series[0].y, 12)


def test_noise_plot_shows_sigma_at_each_luminance(qtbot):
    plot = NoisePlot()
    qtbot.addWidget(plot)
    knots = {"knots": (10, 20, 30), "factors": (1, 2, 3)}
    plot.show_noise(PlaneNoise.create_gaussian(5, 1).model_copy(update=knots))
    np.testing.assert_allclose(plot.charts[1].series[0].y, [5, 10, 15])


def test_charts_fit_views_after_chart_count_increases(qtbot):
    plot = ConvergencePlot()
    qtbot.addWidget(plot)
    plot.resize(1048, 190)
    plot.show()
    for scores in ((), (23, 0.4)):
        plot.add_iteration(1, 12, 3e5, *scores)
        qtbot.waitUntil(
            lambda: bool(plot.figure) and plot.figure.charts is plot.charts, timeout=30_000
        )
        qtbot.wait(20)
    for view in plot.findChildren(QGraphicsView):
        assert view.centralWidget.size().width() == view.width()
