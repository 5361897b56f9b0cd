"""The histogram of the displayed image, and its camera data."""

import math

import numpy as np
from PySide6.QtCore import QPointF, Qt, QTimer
from PySide6.QtGui import QColor, QPainter, QPaintEvent, QPolygonF, QShowEvent
from PySide6.QtWidgets import QWidget

from srf_studio.core.arrays import Array
from srf_studio.files.camera_data import describe_camera_data
from srf_studio.gui.overrides import called_by_qt
from srf_studio.gui.panels.widgets import create_column, create_heading, create_label, create_note
from srf_studio.gui.workspace import Workspace

_BIN_COUNT = 128
_MAX_SAMPLED_SIZE = 384
_REFRESH_INTERVAL_MS = 120
_BACKGROUND_COLOR = "#1b1c1f"  # In both themes, because the channels are blended additively.
_CHANNEL_COLORS = ("#96261e", "#147828", "#14329b")


class Histogram(QWidget):
    """The counts of the screen values, including any preview."""

    def __init__(self, workspace: Workspace) -> None:
        super().__init__()
        self.setObjectName("histogram")
        self.setAccessibleName("Histogram")
        self.setFixedHeight(104)
        self._display = workspace.display
        self.counts: Array = np.zeros((3, _BIN_COUNT), int)
        self._throttle_timer = QTimer(self, singleShot=True, interval=_REFRESH_INTERVAL_MS)
        self._throttle_timer.timeout.connect(self._count_values)
        self._display.pixels_changed.connect(self._schedule_refresh)
        self._display.transform_changed.connect(self._schedule_refresh)

    def _schedule_refresh(self) -> None:
        if self.isVisible() and not self._throttle_timer.isActive():
            self._throttle_timer.start()

    def _count_values(self) -> None:
        if (pyramid := self._display.after) is None:
            return
        level = max(math.ceil(math.log2(max(pyramid.bounds.shape) / _MAX_SAMPLED_SIZE)), 0)
        pixels = self._display.transform(pyramid.read_region(pyramid.bounds, level))
        values = pixels.reshape(-1, pixels.shape[2])
        values = values[values[:, 3] > 0] if values.shape[1] == 4 else values
        bins = values[:, :3].T // (256 // _BIN_COUNT)
        self.counts = np.array([np.bincount(channel, minlength=_BIN_COUNT) for channel in bins])
        self.update()

    @called_by_qt
    def showEvent(self, event: QShowEvent) -> None:
        self._throttle_timer.start()

    @called_by_qt
    def paintEvent(self, event: QPaintEvent) -> None:
        with QPainter(self) as painter:
            painter.setRenderHint(QPainter.RenderHint.Antialiasing)
            painter.setPen(Qt.PenStyle.NoPen)
            painter.setBrush(QColor(_BACKGROUND_COLOR))
            painter.drawRoundedRect(self.rect(), 4, 4)
            painter.setCompositionMode(QPainter.CompositionMode.CompositionMode_Plus)
            left, right, bottom = 3, self.width() - 3, self.height() - 3
            # Clipped values would flatten the rest, so the end bins don't set the scale.
            heights = (self.counts / max(self.counts[:, 1:-1].max(), 1)).clip(0, 1) * (bottom - 4)
            xs = np.linspace(left, right, _BIN_COUNT)
            for color, channel_heights in zip(_CHANNEL_COLORS, heights, strict=False):
                points = map(QPointF, xs.tolist(), (bottom - channel_heights).tolist())
                painter.setBrush(QColor(color))
                painter.drawPolygon(
                    QPolygonF([QPointF(left, bottom), *points, QPointF(right, bottom)])
                )


class PhotoInfoPanel(QWidget):
    def __init__(self, workspace: Workspace) -> None:
        super().__init__()
        self._image = workspace.image
        self._summary_label, self._details_label = create_label(name="camera_data"), create_note()
        self._summary_label.setWordWrap(True)
        layout = create_column(
            create_heading("Histogram"),
            Histogram(workspace),
            create_column(self._summary_label, self._details_label, spacing=2),
        )
        layout.setContentsMargins(12, 10, 12, 8)
        self.setLayout(layout)
        self._image.document_changed.connect(self._show_camera_data)

    def _show_camera_data(self) -> None:
        document = self._image.document
        lines = [] if document is None else describe_camera_data(document.original.metadata)
        for label, text in (
            (self._summary_label, "".join(lines[:1])),
            (self._details_label, "\n".join(lines[1:])),
        ):
            label.setText(text)
            label.setVisible(bool(text))
