"""A scale bar in the lower left corner of a view, for images with a calibrated pixel size."""

import math

from PySide6.QtCore import QRectF, Qt
from PySide6.QtGui import QAction, QColor, QPainter
from PySide6.QtWidgets import QStyleOptionGraphicsItem, QWidget

from srf_studio.gui.canvas.drawing import WHITE
from srf_studio.gui.canvas.zoom_view import ZoomView, to_qrectf
from srf_studio.gui.inspect.overlay import OverlayItem
from srf_studio.gui.overrides import called_by_qt
from srf_studio.gui.state.display import DisplayState
from srf_studio.gui.window import MainWindow

_MAX_LENGTH_POINTS = 130
_MAX_WIDTH_FRACTION = 0.35
_MARGIN, _PADDING, _THICKNESS = 8, 6, 4
_UNITS = ((1e6, "m"), (1e3, "mm"), (1, "µm"), (1e-3, "nm"))


def choose_bar_length(max_micrometers: float) -> tuple[float, str]:
    """Return the longest length of 1, 2 or 5 × 10ⁿ µm up to `max_micrometers`, and its label."""
    decade = 10.0 ** math.floor(math.log10(max_micrometers))
    length = decade * next((step for step in (5, 2) if step * decade <= max_micrometers), 1)
    factor, unit = next((entry for entry in _UNITS if length >= entry[0]), _UNITS[-1])
    return length, f"{length / factor:g} {unit}"


class ScaleBar(OverlayItem):
    """Drawn while `action` is checked. The bar is horizontal, so it uses the pixel width."""

    def __init__(self, view: ZoomView, display: DisplayState, action: QAction) -> None:
        super().__init__(view, 2)
        self._display, self._action = display, action
        action.toggled.connect(lambda: self.update())

    @called_by_qt
    def paint(
        self, painter: QPainter, option: QStyleOptionGraphicsItem, widget: QWidget | None = None
    ) -> None:
        spec, pixel_size = self._display.spec, self._display.pixel_size
        if spec is None or pixel_size is None or not self._action.isChecked():
            return
        transform = self.view.viewportTransform()
        frame = transform.mapRect(to_qrectf(spec.bounds)) & QRectF(self.view.viewport().rect())
        if frame.width() < _MAX_LENGTH_POINTS:
            return
        points_per_micrometer = transform.m11() / pixel_size[0]
        length, label = choose_bar_length(
            min(_MAX_LENGTH_POINTS, _MAX_WIDTH_FRACTION * frame.width()) / points_per_micrometer
        )
        metrics = painter.fontMetrics()
        bar = QRectF(0, 0, length * points_per_micrometer, _THICKNESS)
        width = max(bar.width(), metrics.horizontalAdvance(label)) + 2 * _PADDING
        height = metrics.height() + _THICKNESS + _PADDING + 4
        box = QRectF(frame.left() + _MARGIN, frame.bottom() - _MARGIN - height, width, height)
        bar.moveCenter(box.center())
        bar.moveBottom(box.bottom() - _PADDING)
        painter.save()
        painter.resetTransform()
        painter.setPen(Qt.PenStyle.NoPen)
        painter.setBrush(QColor(0, 0, 0, 140))
        painter.drawRoundedRect(box, 4, 4)
        painter.fillRect(bar, WHITE)
        painter.setPen(WHITE)
        painter.drawText(box.adjusted(0, 2, 0, 0), Qt.AlignmentFlag.AlignHCenter, label)
        painter.restore()


def add_scale_bar(window: MainWindow) -> QAction:
    """Add a scale bar to the canvas, and return the action that shows and hides it."""
    display = window.workspace.display
    action = window.add_action(
        "View",
        "Scale Bar",
        window.canvas.viewport().update,
        name="scale_bar",
        checked=True,
        enabled=lambda: display.pixel_size is not None,
    )
    display.geometry_changed.connect(window.update_actions)
    ScaleBar(window.canvas, display, action)
    return action
