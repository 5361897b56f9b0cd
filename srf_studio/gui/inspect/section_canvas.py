"""A zoomable view of three orthogonal sections, in which a click selects a voxel."""

from collections.abc import Sequence

from PySide6.QtCore import QLineF, QPointF, QRect, QRectF, Qt, Signal
from PySide6.QtGui import QColor, QImage, QMouseEvent, QPainter, QPalette, QPen

from srf_studio.core.arrays import Rect
from srf_studio.gui.canvas.drawing import draw_captions
from srf_studio.gui.canvas.zoom_view import ZoomView, to_qrectf
from srf_studio.gui.overrides import called_by_qt

Voxel = tuple[int, int, int]
"""x, y and the index on the depth axis."""

_CROSSHAIR_COLOR = QColor(255, 220, 60, 150)
_CROSSHAIR_GAP_POINTS = 9
_GAP_FRACTION = 0.015
_LABEL_MARGIN = 4


class SectionCanvas(ZoomView):
    """XY, with XZ below it and YZ to its right. XY has the coordinates of the image."""

    voxel_picked = Signal(object)

    def __init__(self, caption: str) -> None:
        super().__init__()
        self.caption = caption
        self.images: Sequence[QImage] = ()
        self.section_rects: Sequence[Rect] = ()
        """The scene rects of XY, XZ and YZ."""
        self._axis, self._voxel, self._is_projection = "Z", (0, 0, 0), False
        self._picked_section: int | None = None
        self.setAccessibleName(f"Sections: {caption}")
        self.viewport().setCursor(Qt.CursorShape.CrossCursor)

    def show_sections(
        self,
        images: Sequence[QImage],
        depth_size: tuple[int, int],
        axis: str,
        voxel: Voxel,
        *,
        is_projection: bool,
    ) -> None:
        """Display `images`. `depth_size` is the height of XZ and the width of YZ, in pixels."""
        self.images, self._axis, self._voxel = images, axis, voxel
        self._is_projection = is_projection
        height, width = images[0].height(), images[0].width()
        gap = max(round(_GAP_FRACTION * max(height, width)), 1)
        bottom, right = height + gap + depth_size[0], width + gap + depth_size[1]
        self.section_rects = (
            Rect(0, 0, height, width),
            Rect(height + gap, 0, bottom, width),
            Rect(0, width + gap, height, right),
        )
        self.set_image_size(bottom, right)
        self.viewport().update()

    def clear_sections(self) -> None:
        self.images = self.section_rects = ()
        self.viewport().update()

    def _compute_fit_zoom(self) -> float:
        """Fill the viewport: the depth axis is resampled, so an integer zoom has no advantage."""
        (height, width), size = self.bounds.shape, self.viewport().size()
        scale = 0.97 * min(size.width() / max(width, 1), size.height() / max(height, 1))
        return max(scale * self.devicePixelRatioF(), 1e-6)

    @called_by_qt
    def drawBackground(self, painter: QPainter, rect: QRectF | QRect) -> None:
        painter.fillRect(rect, self.palette().color(QPalette.ColorRole.Dark))
        painter.setRenderHint(QPainter.RenderHint.SmoothPixmapTransform, self.zoom < 2)
        for image, section_rect in zip(self.images, self.section_rects, strict=True):
            painter.drawImage(to_qrectf(section_rect), image)

    @called_by_qt
    def drawForeground(self, painter: QPainter, rect: QRectF | QRect) -> None:
        if not self.images:
            return
        (x, y, z), transform = self._voxel, self.viewportTransform()
        painter.save()
        painter.resetTransform()
        for image, section_rect, (column, row), label in zip(
            self.images,
            self.section_rects,
            ((x, y), (x, z), (z, y)),
            ("", f"X{self._axis}", f"Y{self._axis}"),
            strict=True,
        ):
            frame = transform.mapRect(to_qrectf(section_rect))
            painter.setPen(QColor(255, 255, 255, 220))
            painter.drawText(frame.adjusted(_LABEL_MARGIN, 1, 0, 0), label)
            if not self._is_projection:
                offset = QPointF(
                    (column + 0.5) * frame.width() / image.width(),
                    (row + 0.5) * frame.height() / image.height(),
                )
                _draw_section_lines(painter, frame, frame.topLeft() + offset)
        draw_captions(painter, QRectF(self.viewport().rect()), [self.caption])
        painter.restore()

    def _pick_voxel(self, position: QPointF) -> None:
        assert self._picked_section is not None
        index = self._picked_section
        frame, image = to_qrectf(self.section_rects[index]), self.images[index]
        offset = self.map_to_image(position) - frame.topLeft()
        column, row = (
            min(max(int(fraction * length), 0), length - 1)
            for fraction, length in (
                (offset.x() / frame.width(), image.width()),
                (offset.y() / frame.height(), image.height()),
            )
        )
        x, y, z = self._voxel
        self.voxel_picked.emit(((column, row, z), (column, y, row), (x, row, column))[index])

    @called_by_qt
    def mousePressEvent(self, event: QMouseEvent) -> None:
        point = self.map_to_image(event.position())
        can_pick = event.button() == Qt.MouseButton.LeftButton and not self._is_projection
        for index, section_rect in enumerate(self.section_rects if can_pick else ()):
            if to_qrectf(section_rect).contains(point):
                self._picked_section = index
                self._pick_voxel(event.position())
                return
        super().mousePressEvent(event)

    @called_by_qt
    def mouseMoveEvent(self, event: QMouseEvent) -> None:
        if self._picked_section is not None and self.images:
            self._pick_voxel(event.position())
        super().mouseMoveEvent(event)

    @called_by_qt
    def mouseReleaseEvent(self, event: QMouseEvent) -> None:
        self._picked_section = None
        super().mouseReleaseEvent(event)


def _draw_section_lines(painter: QPainter, frame: QRectF, center: QPointF) -> None:
    """Draw lines from the sides of `frame` toward `center`, leaving the voxel itself visible."""
    painter.setPen(QPen(_CROSSHAIR_COLOR, 1))
    for end in (
        *(QPointF(x, center.y()) for x in (frame.left(), frame.right())),
        *(QPointF(center.x(), y) for y in (frame.top(), frame.bottom())),
    ):
        line = QLineF(end, center)
        if line.length() > _CROSSHAIR_GAP_POINTS:
            line.setLength(line.length() - _CROSSHAIR_GAP_POINTS)
            painter.drawLine(line)
