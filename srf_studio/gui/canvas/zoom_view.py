"""A view whose scene is an image: pixel (x, y) is the square from (x, y) to (x + 1, y + 1)."""

import math

from PySide6.QtCore import QEvent, QPointF, QRectF, Qt, Signal
from PySide6.QtGui import (
    QKeyEvent,
    QMouseEvent,
    QNativeGestureEvent,
    QPalette,
    QResizeEvent,
    QTransform,
    QWheelEvent,
)
from PySide6.QtWidgets import QAbstractSpinBox, QFrame, QGraphicsScene, QGraphicsView, QWidget

from srf_studio.core.arrays import Rect
from srf_studio.gui.overrides import called_by_qt

MAX_ZOOM = 64.0
_MARGIN = 12
_KEY_STEP = 60
ARROW_KEY_DIRECTIONS = {
    Qt.Key.Key_Left: QPointF(1, 0),
    Qt.Key.Key_Right: QPointF(-1, 0),
    Qt.Key.Key_Up: QPointF(0, 1),
    Qt.Key.Key_Down: QPointF(0, -1),
}


def to_qrectf(region: Rect) -> QRectF:
    return QRectF(region.left, region.top, region.shape[1], region.shape[0])


def from_qrectf(rect: QRectF) -> Rect:
    """Return the smallest integer Rect that contains `rect`."""
    top, left = math.floor(rect.top()), math.floor(rect.left())
    return Rect(top, left, math.ceil(rect.bottom()), math.ceil(rect.right()))


class ZoomView(QGraphicsView):
    """Dragging and the arrow keys pan; the wheel and pinching zoom about the cursor."""

    moved = Signal()
    """Emitted when the zoom or the visible region changes."""
    hovered = Signal(object)
    """Emitted with the pixel (x, y) under the cursor, or None."""

    def __init__(self, parent: QWidget | None = None) -> None:
        super().__init__(parent)
        self.bounds = Rect(0, 0, 0, 0)
        self._fitted = True
        self._center = QPointF()
        self._pan_anchor: QPointF | None = None
        self._linked: list[ZoomView] = []
        self.setScene(QGraphicsScene(self))
        self.setFrameShape(QFrame.Shape.NoFrame)
        self.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.setVerticalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.setTransformationAnchor(QGraphicsView.ViewportAnchor.NoAnchor)
        self.setViewportUpdateMode(QGraphicsView.ViewportUpdateMode.FullViewportUpdate)
        self.viewport().setBackgroundRole(QPalette.ColorRole.Dark)
        self.viewport().setMouseTracking(True)
        self.viewport().setCursor(Qt.CursorShape.OpenHandCursor)
        self.setAcceptDrops(False)

    @property
    def zoom(self) -> float:
        """Device pixels per image pixel: 1 is 100%, also on a high-DPI display."""
        return self.transform().m11() * self.devicePixelRatioF()

    @property
    def zoomed_out(self) -> bool:
        return self.zoom < 1 - 1e-6

    @property
    def level(self) -> int:
        """The coarsest pyramid level with at least one pixel per device pixel."""
        return max(0, math.floor(-math.log2(self.zoom) + 1e-9))

    @property
    def center(self) -> QPointF:
        return QPointF(self._center)

    def get_visible_region(self) -> Rect:
        inverse, _ = self.viewportTransform().inverted()
        return from_qrectf(inverse.mapRect(QRectF(self.viewport().rect()))).intersect_with(
            self.bounds
        )

    def map_to_image(self, position: QPointF) -> QPointF:
        """Map a viewport `position` to image coordinates, like `mapToScene` without rounding."""
        return self.viewportTransform().inverted()[0].map(position)

    def get_pixel_at(self, point: QPointF) -> tuple[int, int] | None:
        """Return the pixel (x, y) that contains `point`, or None if it is outside the image."""
        x, y = math.floor(point.x()), math.floor(point.y())
        return (x, y) if 0 <= x < self.bounds.right and 0 <= y < self.bounds.bottom else None

    def set_image_size(self, height: int, width: int) -> None:
        """Set the image bounds, and fit the image to the viewport if they changed."""
        if (height, width) != self.bounds.shape:
            self.bounds = Rect(0, 0, height, width)
            self.setSceneRect(to_qrectf(self.bounds))
            self.fit_to_viewport()

    def link_view(self, other: "ZoomView") -> None:
        """Synchronize pan and zoom with `other` and its linked views, until `unlink_view`."""
        self.unlink_view()
        self._linked = other._linked or [other]
        self._linked.append(self)
        other._linked = self._linked
        self._apply_view(other.zoom, other._center, other._fitted)

    def unlink_view(self) -> None:
        if self in self._linked:
            self._linked.remove(self)
        self._linked = []

    def fit_to_viewport(self) -> None:
        for view in self._linked or [self]:
            view._apply_view(view._compute_fit_zoom(), to_qrectf(view.bounds).center(), fitted=True)

    def set_view_center(self, center: QPointF, zoom: float | None = None) -> None:
        zoom = self.zoom if zoom is None else self._clamp_zoom(zoom)
        for view in self._linked or [self]:
            view._apply_view(zoom, center, fitted=False)

    def set_zoom(self, zoom: float, fixed_point: QPointF | None = None) -> None:
        """Set the zoom, keeping `fixed_point` (image coordinates; default: center) in place."""
        zoom = self._clamp_zoom(zoom)
        anchor = self._center if fixed_point is None else fixed_point
        self.set_view_center(anchor + (self._center - anchor) * (self.zoom / zoom), zoom)

    def _clamp_zoom(self, zoom: float) -> float:
        return min(max(zoom, min(self._compute_fit_zoom() / 2, 1)), MAX_ZOOM)

    def _compute_fit_zoom(self) -> float:
        height, width = self.bounds.shape
        viewport_size = self.viewport().size()
        horizontal_scale = max(viewport_size.width() - 2 * _MARGIN, 1) / max(width, 1)
        vertical_scale = max(viewport_size.height() - 2 * _MARGIN, 1) / max(height, 1)
        zoom = min(horizontal_scale, vertical_scale) * self.devicePixelRatioF()
        # Integer factors keep all enlarged pixels the same size.
        return zoom if zoom < 1 else min(math.floor(zoom), MAX_ZOOM)

    def _apply_view(self, zoom: float, center: QPointF, fitted: bool) -> None:
        if fitted:
            zoom, center = self._compute_fit_zoom(), to_qrectf(self.bounds).center()
        scale = zoom / self.devicePixelRatioF()
        viewport_size = self.viewport().size()

        def clamp_center(coordinate: float, image_length: int, viewport_length: int) -> float:
            half = min(viewport_length / scale, image_length) / 2
            return min(max(coordinate, half), image_length - half)

        self._fitted = fitted
        self._center = QPointF(
            clamp_center(center.x(), self.bounds.right, viewport_size.width()),
            clamp_center(center.y(), self.bounds.bottom, viewport_size.height()),
        )
        self.setTransform(QTransform.fromScale(scale, scale))
        self.centerOn(self._center)
        self.moved.emit()

    def _pan_view(self, screen_shift: QPointF) -> None:
        if self.get_visible_region() != self.bounds:
            self.set_view_center(self._center - screen_shift / self.transform().m11())

    @called_by_qt
    def resizeEvent(self, event: QResizeEvent) -> None:
        super().resizeEvent(event)
        self._apply_view(self.zoom, self._center, self._fitted)

    @called_by_qt
    def viewportEvent(self, event: QEvent) -> bool:
        if event.type() == QEvent.Type.Enter:
            # Take the focus, so that Space pans instead of activating the last clicked button.
            if not isinstance(self.window().focusWidget(), QAbstractSpinBox):
                self.setFocus()
        elif event.type() == QEvent.Type.Leave:
            self.hovered.emit(None)
        elif (
            isinstance(event, QNativeGestureEvent)
            and event.gestureType() == Qt.NativeGestureType.ZoomNativeGesture
        ):
            self.set_zoom(self.zoom * (1 + event.value()), self.map_to_image(event.position()))
            return True
        return super().viewportEvent(event)

    @called_by_qt
    def wheelEvent(self, event: QWheelEvent) -> None:
        factor = 2 ** (event.angleDelta().y() / 360)
        self.set_zoom(self.zoom * factor, self.map_to_image(event.position()))

    @called_by_qt
    def keyPressEvent(self, event: QKeyEvent) -> None:
        if (direction := ARROW_KEY_DIRECTIONS.get(Qt.Key(event.key()))) is not None:
            self._pan_view(direction * _KEY_STEP)
        else:
            event.ignore()

    @called_by_qt
    def mousePressEvent(self, event: QMouseEvent) -> None:
        if event.button() in (Qt.MouseButton.LeftButton, Qt.MouseButton.MiddleButton):
            self._pan_anchor = event.position()

    @called_by_qt
    def mouseDoubleClickEvent(self, event: QMouseEvent) -> None:
        self.mousePressEvent(event)

    @called_by_qt
    def mouseMoveEvent(self, event: QMouseEvent) -> None:
        if self._pan_anchor is not None:
            self._pan_view(event.position() - self._pan_anchor)
            self._pan_anchor = event.position()
        self.hovered.emit(self.get_pixel_at(self._map_to_displayed_point(event.position())))

    def _map_to_displayed_point(self, position: QPointF) -> QPointF:
        return self.map_to_image(position)

    @called_by_qt
    def mouseReleaseEvent(self, event: QMouseEvent) -> None:
        self._pan_anchor = None
