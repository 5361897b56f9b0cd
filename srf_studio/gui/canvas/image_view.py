"""A zoomable view that draws layers of tiles."""

import time
from collections.abc import Callable

from PySide6.QtCore import QRect, QRectF, QTimer
from PySide6.QtGui import QBrush, QColor, QImage, QPainter, QPalette
from PySide6.QtWidgets import QWidget

from srf_studio.core.arrays import Array, Rect
from srf_studio.gui.canvas.drawing import draw_captions
from srf_studio.gui.canvas.layer import Layer, to_qimage
from srf_studio.gui.canvas.pyramid import Pyramid
from srf_studio.gui.canvas.zoom_view import ZoomView, from_qrectf, to_qrectf
from srf_studio.gui.overrides import called_by_qt

_RENDER_BUDGET_SECONDS = 0.010
_MIN_NEAREST_NEIGHBOR_ZOOM = 2


def create_image_layer(pyramid: Pyramid, display_transform: Callable[[Array], Array]) -> Layer:
    """Create a Layer for `pyramid`. `display_transform` maps (H, W, S) pixels to uint8."""
    return Layer(
        pyramid.bounds,
        lambda region, level: to_qimage(display_transform(pyramid.read_region(region, level))),
    )


def _create_checkerboard_brush() -> QBrush:
    image = QImage(16, 16, QImage.Format.Format_RGB32)
    image.fill(QColor(204, 204, 204))
    with QPainter(image) as painter:
        painter.fillRect(0, 0, 8, 8, QColor(153, 153, 153))
        painter.fillRect(8, 8, 8, 8, QColor(153, 153, 153))
    return QBrush(image)


class ImageView(ZoomView):
    """Displays one layer and a corner caption. Scene items are drawn over the layer."""

    def __init__(self, parent: QWidget | None = None) -> None:
        super().__init__(parent)
        self.layer: Layer | None = None
        self.caption = ""
        self.transparent = False
        self._remaining_render_seconds = 0.0
        self._checkerboard_brush = _create_checkerboard_brush()
        self._repaint_timer = QTimer(self, singleShot=True)
        self._repaint_timer.timeout.connect(self.viewport().update)

    @property
    def is_refining(self) -> bool:
        """Whether the last paint event deferred tiles to the next one."""
        return self._repaint_timer.isActive()

    def set_caption(self, caption: str) -> None:
        self.caption = caption

    def set_layer(self, layer: Layer | None, *, is_transparent: bool = False) -> None:
        self.layer, self.transparent = layer, is_transparent
        if layer is not None:
            self.set_image_size(*layer.bounds.shape)
        self.viewport().update()

    def update_rect(self, rect: QRectF) -> None:
        """Schedule a repaint of `rect`, given in image coordinates."""
        on_screen = self.viewportTransform().mapRect(rect).toAlignedRect()
        self.viewport().update(on_screen.adjusted(-3, -3, 3, 3))

    def draw_layer(self, painter: QPainter, layer: Layer, visible: Rect, level: int) -> None:
        """Draw `layer`. Tiles beyond the time budget are drawn coarsely, then repainted."""
        start = time.perf_counter()
        if not layer.render_dirty_tiles(visible, level, self._remaining_render_seconds):
            self._repaint_timer.start()
        self._remaining_render_seconds -= time.perf_counter() - start
        layer.draw_tiles(painter, visible, level)

    def draw_image(self, painter: QPainter, visible: Rect, level: int) -> None:
        if self.layer is not None:
            self.draw_layer(painter, self.layer, visible, level)

    def draw_checkerboard(self, painter: QPainter, rect: QRectF) -> None:
        if self.transparent:
            self._checkerboard_brush.setTransform(painter.transform().inverted()[0])
            painter.fillRect(rect, self._checkerboard_brush)

    @called_by_qt
    def drawBackground(self, painter: QPainter, rect: QRectF | QRect) -> None:
        self._remaining_render_seconds = _RENDER_BUDGET_SECONDS
        painter.fillRect(rect, self.palette().color(QPalette.ColorRole.Dark))
        self.draw_checkerboard(painter, to_qrectf(self.bounds))
        smooth = self.zoom < _MIN_NEAREST_NEIGHBOR_ZOOM and abs(self.zoom - 1) > 1e-6
        painter.setRenderHint(QPainter.RenderHint.SmoothPixmapTransform, smooth)
        self.draw_image(painter, from_qrectf(QRectF(rect)).intersect_with(self.bounds), self.level)

    @called_by_qt
    def drawForeground(self, painter: QPainter, rect: QRectF | QRect) -> None:
        painter.setWorldMatrixEnabled(False)
        draw_captions(painter, QRectF(self.viewport().rect()), [self.caption])
        painter.setWorldMatrixEnabled(True)
