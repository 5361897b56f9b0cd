"""Outlines and captions that are visible on any background."""

from collections.abc import Sequence

from PySide6.QtCore import QPointF, QRectF, Qt
from PySide6.QtGui import QColor, QPainter, QPainterPath, QPen

WHITE = QColor("white")


def draw_outline(
    painter: QPainter, shape: QPainterPath | QRectF, color: QColor = WHITE, width: float = 1
) -> None:
    """Stroke `shape` with a dark border. `width` is in screen pixels, independent of zoom."""
    path = shape if isinstance(shape, QPainterPath) else QPainterPath()
    if isinstance(shape, QRectF):
        path.addRect(shape)
    on_screen = painter.worldTransform().map(path)
    painter.save()
    painter.resetTransform()
    painter.setRenderHint(QPainter.RenderHint.Antialiasing, path is shape)
    for pen_color, extra_width in ((QColor(0, 0, 0, 150), 2), (color, 0)):
        painter.strokePath(on_screen, QPen(pen_color, width + extra_width))
    painter.restore()


def draw_crosshair(painter: QPainter, point: QPointF, color: QColor = WHITE) -> None:
    """Draw a crosshair at `point`, with a screen size independent of zoom."""
    radius = 7 / painter.worldTransform().m11()
    path = QPainterPath()
    path.addEllipse(point, radius, radius)
    for direction in (QPointF(1, 0), QPointF(-1, 0), QPointF(0, 1), QPointF(0, -1)):
        path.moveTo(point + direction * radius)
        path.lineTo(point + direction * radius * 1.7)
    draw_outline(painter, path, color, 1.5)


def draw_captions(painter: QPainter, frame: QRectF, captions: Sequence[str]) -> None:
    """Draw `captions[0]` in the top left and `captions[1]` in the top right corner of `frame`."""
    painter.save()
    painter.setRenderHint(QPainter.RenderHint.Antialiasing)
    for right, caption in enumerate(captions):
        if caption:
            size = painter.fontMetrics().size(Qt.TextFlag.TextSingleLine, caption)
            box = QRectF(frame.left() + 10, frame.top() + 10, size.width() + 18, size.height() + 8)
            if right:
                box.moveRight(frame.right() - 10)
            painter.setPen(Qt.PenStyle.NoPen)
            painter.setBrush(QColor(0, 0, 0, 165))
            painter.drawRoundedRect(box, 5, 5)
            painter.setPen(Qt.GlobalColor.white)
            painter.drawText(box, Qt.AlignmentFlag.AlignCenter, caption)
    painter.restore()
