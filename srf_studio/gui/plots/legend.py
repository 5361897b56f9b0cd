"""Plot colors and legend widgets."""

from PySide6.QtCore import QPointF, QRectF, QSize, Qt
from PySide6.QtGui import QColor, QPainter, QPainterPath, QPaintEvent, QPalette, QPen
from PySide6.QtWidgets import QWidget

from srf_studio.analysis.charts import Color, Style
from srf_studio.analysis.colormaps import ColorScale, create_color_wheel
from srf_studio.gui.canvas.layer import to_qimage
from srf_studio.gui.overrides import called_by_qt

# Each value is (color for light themes, color for dark themes).
_COLORS: dict[Color, tuple[str, str]] = {
    "blue": ("#1f66c1", "#62a8ff"),
    "red": ("#d1352b", "#ff7468"),
    "green": ("#009273", "#3ecfa6"),
    "orange": ("#d98a00", "#f5b942"),
    "purple": ("#9250b8", "#c996ea"),
    "ink": ("#1c1c1c", "#ececec"),
    "grey": ("#8c8c8c", "#949494"),
    "white": ("#ffffff", "#ffffff"),
}
_WHITE_LINE_BACKGROUND = QColor("#31688e")  # White lines are only drawn over a color map.
_DASHES = {
    "dashed": Qt.PenStyle.DashLine,
    "dash-dotted": Qt.PenStyle.DashDotLine,
    "dotted": Qt.PenStyle.DotLine,
}


def create_series_pen(color: Color, style: Style, palette: QPalette) -> QPen:
    dark = palette.base().color().lightness() < 128
    pen = QPen(QColor(_COLORS[color][dark]), 1.0 if color == "white" else 1.6)
    pen.setStyle(_DASHES.get(style, Qt.PenStyle.SolidLine))
    return pen


class LegendEntry(QWidget):
    """A legend entry: the line sample and name of a series."""

    _SAMPLE_WIDTH = 22

    def __init__(self, name: str, color: Color, style: Style) -> None:
        super().__init__()
        self._name, self._color, self._style = name, color, style

    @called_by_qt
    def sizeHint(self) -> QSize:
        metrics = self.fontMetrics()
        return QSize(
            self._SAMPLE_WIDTH + metrics.horizontalAdvance(self._name) + 10, metrics.height()
        )

    @called_by_qt
    def minimumSizeHint(self) -> QSize:
        return self.sizeHint()

    @called_by_qt
    def paintEvent(self, event: QPaintEvent) -> None:
        with QPainter(self) as painter:
            painter.setRenderHint(QPainter.RenderHint.Antialiasing)
            text = self.rect().adjusted(self._SAMPLE_WIDTH + 4, 0, 0, 0)
            painter.drawText(text, Qt.AlignmentFlag.AlignVCenter, self._name)
            pen, center_y = (
                create_series_pen(self._color, self._style, self.palette()),
                self.height() / 2,
            )
            if self._color == "white":
                painter.fillRect(
                    QRectF(0, center_y - 3, self._SAMPLE_WIDTH, 6), _WHITE_LINE_BACKGROUND
                )
            painter.setPen(pen)
            painter.setBrush(pen.color())
            if self._style in ("points", "marked"):
                painter.drawEllipse(QPointF(self._SAMPLE_WIDTH / 2, center_y), 2.5, 2.5)
            if self._style != "points":
                painter.drawLine(QPointF(0, center_y), QPointF(self._SAMPLE_WIDTH, center_y))


class ColorBar(QWidget):
    """A horizontal color scale between its minimum and maximum, followed by its unit."""

    _LENGTH = 110
    _GAP = 5

    def __init__(self, scale: ColorScale) -> None:
        super().__init__()
        self.set_scale(scale)

    def set_scale(self, scale: ColorScale) -> None:
        self.scale = scale
        self._low, self._high = f"{scale.low:.3g}", f"{scale.high:.3g}  {scale.label}"
        self.updateGeometry()
        self.update()

    @called_by_qt
    def sizeHint(self) -> QSize:
        metrics = self.fontMetrics()
        text_width = metrics.horizontalAdvance(self._low + self._high)
        return QSize(text_width + self._LENGTH + 3 * self._GAP, metrics.height())

    @called_by_qt
    def minimumSizeHint(self) -> QSize:
        return self.sizeHint()

    @called_by_qt
    def paintEvent(self, event: QPaintEvent) -> None:
        left = self.fontMetrics().horizontalAdvance(self._low) + self._GAP
        high_label_rect = self.rect().adjusted(left + self._LENGTH + self._GAP, 0, 0, 0)
        with QPainter(self) as painter:
            painter.drawText(self.rect(), Qt.AlignmentFlag.AlignVCenter, self._low)
            painter.drawText(high_label_rect, Qt.AlignmentFlag.AlignVCenter, self._high)
            bar = QRectF(left, self.height() / 2 - 5, self._LENGTH, 10)
            painter.drawImage(bar, to_qimage(self.scale.lookup_table[None]))


class ColorWheel(QWidget):
    _RADIUS = 27

    def __init__(self) -> None:
        super().__init__()
        self._image = to_qimage(create_color_wheel(4 * self._RADIUS))
        self.setAccessibleName("Color wheel: hue is the angle, and saturation the coherence")

    @called_by_qt
    def sizeHint(self) -> QSize:
        metrics = self.fontMetrics()
        return QSize(2 * self._RADIUS + metrics.horizontalAdvance(" −45°"), 2 * self._RADIUS + 18)

    @called_by_qt
    def paintEvent(self, event: QPaintEvent) -> None:
        radius, cap_height = self._RADIUS, self.fontMetrics().capHeight()
        center = QPointF(radius, self.height() - radius - 2)
        disc = QPainterPath()
        disc.addEllipse(center, radius, radius)
        with QPainter(self) as painter:
            painter.setRenderHint(QPainter.RenderHint.Antialiasing)
            painter.setRenderHint(QPainter.RenderHint.SmoothPixmapTransform)
            for text, x, y in (("90°", -0.35, -1.1), ("45°", 0.85, -0.7), ("0°", 1.15, 0)):
                painter.drawText(
                    center + QPointF(x * radius, y * radius + (y == 0) * cap_height / 2), text
                )
            painter.drawText(center + QPointF(0.85 * radius, 0.7 * radius + cap_height), "−45°")
            painter.setClipPath(disc)
            painter.drawImage(disc.boundingRect(), self._image)
