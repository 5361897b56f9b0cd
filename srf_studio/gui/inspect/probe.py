"""The probe panel: orientation, steered filters and responses at one pixel."""

import math
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING

import numpy as np
from PySide6.QtCore import QPointF, QRectF, Qt
from PySide6.QtGui import QColor, QPainter, QPaintEvent, QPalette, QPen
from PySide6.QtWidgets import QFormLayout, QWidget

from srf_studio.analysis.charts import Chart
from srf_studio.analysis.colormaps import compute_orientation_colors
from srf_studio.analysis.glyphs import compute_outlines
from srf_studio.analysis.histograms import format_number
from srf_studio.analysis.measurements import (
    Measurement,
    MeasurementOptions,
    ProbeResult,
    measure_orientation_at,
    probe_pixel,
)
from srf_studio.analysis.source import PixelSource
from srf_studio.analysis.tensor import Orientation
from srf_studio.core.arrays import Rect
from srf_studio.gui.inspect.refresher import Refresher, TaskFunction
from srf_studio.gui.inspect.state import InspectionState
from srf_studio.gui.overrides import called_by_qt
from srf_studio.gui.panels.widgets import (
    create_button,
    create_column,
    create_heading,
    create_label,
    create_note,
    create_row,
)
from srf_studio.gui.plots.filters import FilterView
from srf_studio.gui.plots.pane import PlotPane
from srf_studio.gui.state.view import INSPECT_LAYOUT, INSPECT_PANEL
from srf_studio.gui.window import MainWindow

if TYPE_CHECKING:
    from srf_studio.restore.inspection import Potentials


def format_angle(measurement: Measurement, decimals: int = 1) -> str:
    """Format the angle in degrees, or return a dash if the coherence is not positive."""
    return f"{measurement.angle:z.{decimals}f}°" if measurement.coherence > 0 else "–"


def _probe_pixel(
    source: PixelSource,
    pixel: tuple[int, int],
    options: MeasurementOptions,
    load_potentials: Callable[[], "Potentials"],
) -> tuple[ProbeResult, Chart]:
    from srf_studio.restore.inspection import create_probe_chart

    probe_result = probe_pixel(source, *pixel, options.rho, options.gradient)
    return probe_result, create_probe_chart(probe_result, load_potentials())


class TensorEllipse(QWidget):
    """An ellipse aligned with the local structure, colored as in the orientation map."""

    def __init__(self) -> None:
        super().__init__()
        self.measurement: Measurement | None = None
        self.setFixedSize(62, 62)
        self.setToolTip("The structure tensor: narrower where the structure is more coherent.")

    @called_by_qt
    def paintEvent(self, event: QPaintEvent) -> None:
        center, radius = QRectF(self.rect()).center(), self.width() / 2 - 3
        with QPainter(self) as painter:
            painter.setRenderHint(QPainter.RenderHint.Antialiasing)
            painter.setPen(self.palette().color(QPalette.ColorRole.Mid))
            painter.setBrush(self.palette().base())
            painter.drawEllipse(center, radius, radius)
            for axis_offset in (QPointF(radius, 0), QPointF(0, radius)):
                painter.drawLine(center - axis_offset, center + axis_offset)
            if self.measurement is None or not math.isfinite(self.measurement.angle):
                return
            orientation = Orientation(*np.reshape(self.measurement, (3, 1, 1)))
            painter.setBrush(
                QColor(*compute_orientation_colors(orientation.angle, orientation.coherence)[0, 0])
            )
            painter.setPen(QPen(self.palette().text(), 1.2))
            points = compute_outlines("ellipses", orientation, 48)[0, 0] * (radius - 3)
            painter.drawPolygon([center + QPointF(x, y) for x, y in points])


class ProbePanel(QWidget):
    def __init__(self, window: MainWindow, inspection: InspectionState) -> None:
        super().__init__()
        self._inspection, self._workspace = inspection, window.workspace
        self.probe_result: ProbeResult | None = None
        self.position_label = create_note()
        self.position_label.setWordWrap(False)
        self.unpin_button = create_button("Unpin", lambda: inspection.set_pinned_pixel(None))
        self.unpin_button.setFlat(True)
        self.unpin_button.setStyleSheet("padding: 0 8px")
        self.ellipse = TensorEllipse()
        self.value_labels = {name: create_label() for name in ("Angle", "Coherence", "Energy")}
        form = QFormLayout(verticalSpacing=2, formAlignment=Qt.AlignmentFlag.AlignVCenter)
        for name, value in self.value_labels.items():
            form.addRow(name, value)
        self.filter_views = [
            FilterView(name, cell_size=(44, 19)) for name in ("Orthogonal", "Aligned")
        ]
        self.plot = PlotPane("", column_count=1)
        self.plot.caption.hide()
        self.plot.export_button.hide()
        self.plot.setToolTip("Right-click to export.")
        self.plot.setFixedHeight(160)
        self.setLayout(
            create_column(
                create_row(create_heading("Probe"), self.position_label, None, self.unpin_button),
                create_row(self.ellipse, form, spacing=14),
                create_row(*self.filter_views),
                self.plot,
                spacing=5,
            )
        )
        self.refresher = Refresher(
            window.jobs,
            self._create_task,
            self._show_result,
            inspection.pin_changed,
            inspection.measurement_settings_changed,
            inspection.model_changed,
            self._workspace.view.panel.changed,
            self._workspace.view.cursor.changed,
        )
        self._workspace.image.document_changed.connect(self._reset_state)
        inspection.pixels_changed.connect(self._on_pixels_changed)
        window.pixel_readouts.append(self._format_readout)
        self._reset_state()

    def _reset_state(self) -> None:
        self.probe_result = None
        self.unpin_button.hide()
        self.refresher.restart_refresh()

    def _on_pixels_changed(self, changed_region: Rect | None) -> None:
        x, y = self.probe_result[:2] if self.probe_result else (0, 0)
        if not self.refresher.idle or self._inspection.affects_region(
            changed_region, Rect(y, x, y + 1, x + 1)
        ):
            self.refresher.request_refresh()

    def _format_readout(self, x: int, y: int) -> str:
        is_inspecting = self._workspace.view.layout.value == INSPECT_LAYOUT
        source = self._inspection.get_source() if is_inspecting else None
        if source is None or not Rect(y, x, y + 1, x + 1).intersect_with(source.bounds).size:
            return ""
        options = self._inspection.options
        measurement = measure_orientation_at(source, x, y, options.rho, options.gradient)
        return f"angle {format_angle(measurement, 0)}"

    def _create_task(self) -> TaskFunction | None:
        inspection, source = self._inspection, self._inspection.get_source()
        if source is None or self._workspace.view.panel.value != INSPECT_PANEL:
            return None
        height, width = source.bounds.shape
        last_pixel = (
            (self.probe_result.x, self.probe_result.y)
            if self.probe_result
            else (width // 2, height // 2)
        )
        x, y = inspection.pinned_pixel or self._workspace.view.cursor.value or last_pixel
        pixel = min(x, width - 1), min(y, height - 1)
        return partial(_probe_pixel, source, pixel, inspection.options, inspection.load_potentials)

    def _show_result(self, result: tuple[ProbeResult, Chart]) -> None:
        self.probe_result = probe_result = result[0]
        measurement = probe_result.orientation
        self.position_label.setText(f"x {probe_result.x}, y {probe_result.y}")
        self.unpin_button.setVisible(self._inspection.pinned_pixel is not None)
        self.ellipse.measurement = measurement
        self.ellipse.update()
        texts = (
            format_angle(measurement),
            format_number(round(measurement.coherence, 3)),
            format_number(measurement.energy),
        )
        for value, text in zip(self.value_labels.values(), texts, strict=True):
            value.setText(text)
        for view, taps, response in zip(
            self.filter_views, probe_result.filters, probe_result.responses.values(), strict=True
        ):
            view.show_filter(taps, format_number(response))
        self.plot.show_charts([result[1]], delay_ms=40)
