"""Display of a small filter's weights as colored cells."""

import numpy as np
from PySide6.QtCore import QRectF, QSize, Qt
from PySide6.QtGui import QColor, QPainter, QPaintEvent
from PySide6.QtWidgets import QWidget

from srf_studio.analysis.colormaps import ColorScale
from srf_studio.core.arrays import Array
from srf_studio.gui.overrides import called_by_qt

_MIN_LABELED_CELL_WIDTH = 36


def compute_filter_colors(taps: Array) -> Array:
    """Map `taps` to RGB: red for positive weights and blue for negative weights."""
    limit = float(np.abs(taps).max()) or 1.0
    return ColorScale("diverging", -limit, limit, "").map_to_colors(taps)


def format_filter(taps: Array) -> str:
    return "\n".join("  ".join(f"{tap:+.3f}" for tap in line) for line in taps)


class FilterView(QWidget):
    """A grid of filter weights, labeled if cells are at least `_MIN_LABELED_CELL_WIDTH` wide."""

    def __init__(self, name: str, *, cell_size: tuple[int, int] = (42, 22)) -> None:
        super().__init__()
        self.taps: Array = np.zeros((2, 3))
        self._name, self._title, self._cell_size = name, name, cell_size
        self.setAccessibleName(f"{name} filter")

    def show_filter(self, taps: Array, note_text: str = "") -> None:
        self.taps, self._title = taps, f"{self._name}  {note_text}"
        self.setToolTip(format_filter(taps))
        self.updateGeometry()
        self.update()

    @called_by_qt
    def sizeHint(self) -> QSize:
        (rows, columns), metrics = self.taps.shape, self.fontMetrics()
        width = max(columns * self._cell_size[0], metrics.horizontalAdvance(self._name))
        return QSize(width, rows * self._cell_size[1] + metrics.height() + 2)

    @called_by_qt
    def minimumSizeHint(self) -> QSize:
        return self.sizeHint()

    @called_by_qt
    def paintEvent(self, event: QPaintEvent) -> None:
        (width, height), top = self._cell_size, self.fontMetrics().height() + 2
        colors = compute_filter_colors(self.taps)
        with QPainter(self) as painter:
            painter.drawText(self.rect(), Qt.AlignmentFlag.AlignTop, self._title)
            for (y, x), tap in np.ndenumerate(self.taps):
                cell, fill = (
                    QRectF(x * width, top + y * height, width, height),
                    QColor(*colors[y, x]),
                )
                painter.fillRect(cell.adjusted(0, 0, -1, -1), fill)
                if width >= _MIN_LABELED_CELL_WIDTH:
                    painter.setPen(QColor("black" if fill.lightness() > 150 else "white"))
                    painter.drawText(cell, Qt.AlignmentFlag.AlignCenter, f"{tap:z.2f}")
