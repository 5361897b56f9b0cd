"""The main view: the before/after comparison, the loupe and the active tool."""

from collections.abc import Callable

from PySide6.QtCore import QEvent, QPointF, QRect, QRectF, Qt, Signal
from PySide6.QtGui import QColor, QKeyEvent, QMouseEvent, QPainter, QTabletEvent, QTransform
from PySide6.QtWidgets import QWidget

from srf_studio.core.arrays import Rect
from srf_studio.gui.canvas.drawing import draw_captions, draw_crosshair, draw_outline
from srf_studio.gui.canvas.image_view import ImageView
from srf_studio.gui.canvas.layer import Layer
from srf_studio.gui.canvas.loupe import Loupe
from srf_studio.gui.canvas.tool import Pointer, Tool
from srf_studio.gui.canvas.zoom_view import ARROW_KEY_DIRECTIONS, from_qrectf, to_qrectf
from srf_studio.gui.overrides import called_by_qt

_HANDLE_RADIUS = 11
_KEY_STEP, _FAST_STEP_FACTOR, _LOUPE_STEP = 4, 8, 128
_ENTER_KEYS = (Qt.Key.Key_Return, Qt.Key.Key_Enter)


class Canvas(ImageView):
    """The main image view. Without a tool, dragging pans or moves the loupe or the split line."""

    loupe_moved = Signal()
    tool_changed = Signal()

    def __init__(self, parent: QWidget | None = None) -> None:
        super().__init__(parent)
        self.setObjectName("canvas")
        self.setAccessibleName("Image")
        self.before_layer: Layer | None = None
        """If not None, drawn to the left of the split line."""
        self.split_fraction = 0.5
        self.mask_layer: Layer | None = None
        self.mask_opacity = 0.5
        self.loupe = Loupe(self)
        self.moved.connect(lambda: self.set_loupe_enabled(self.loupe.enabled))
        self.tool: Tool | None = None
        self.overlay_painters: list[Callable[[QPainter], None]] = []
        """Callbacks that paint in image coordinates, whichever tool is active."""
        self._space_pressed = False
        self._key_pointer: QPointF | None = None
        self._last_pointer = Pointer(QPointF())
        self._drag_target: Tool | Loupe | _SplitHandle | None = None

    def set_tool(self, tool: Tool | None) -> None:
        self._end_drag(self._last_pointer)  # Ends any stroke in progress.
        if self.tool is not None:
            self.tool.on_hover(None)
        self.tool = tool
        self.set_space_pressed(self._space_pressed)
        self.tool_changed.emit()

    def set_mask_layer(self, layer: Layer | None) -> None:
        self.mask_layer = layer

    def set_mask_opacity(self, opacity: float) -> None:
        self.mask_opacity = opacity
        self.viewport().update()

    def set_before_layer(self, layer: Layer | None) -> None:
        self.before_layer = layer

    def set_space_pressed(self, pressed: bool) -> None:
        self._space_pressed = pressed
        self._set_cursor(self._get_drag_target(None))
        self.viewport().update()

    def set_loupe_enabled(self, enabled: bool) -> None:
        """Enable or disable the loupe. While it is visible, the image is left-aligned."""
        self.loupe.enabled = enabled
        alignment = (
            Qt.AlignmentFlag.AlignLeft if self.loupe.visible else Qt.AlignmentFlag.AlignHCenter
        )
        self.setAlignment(alignment | Qt.AlignmentFlag.AlignVCenter)

    def update_region(self, region: Rect) -> None:
        """Schedule a repaint of `region`, in the main view and in the loupe."""
        self.update_rect(to_qrectf(region.align_to_grid(1 << self.level)))
        if self.loupe.visible and region.intersect_with(self.loupe.region).size:
            self.viewport().update(self.loupe.get_frame_rect().toRect())

    def draw_image(self, painter: QPainter, visible: Rect, level: int) -> None:
        if self.loupe.visible:
            super().draw_image(painter, visible, level)
        else:
            self._draw_comparison(painter, visible, level, QRectF(self.viewport().rect()))
        if self.mask_layer is not None:
            painter.setOpacity(self.mask_opacity)
            self.draw_layer(painter, self.mask_layer, visible, level)
            painter.setOpacity(1)

    def _draw_comparison(self, painter: QPainter, visible: Rect, level: int, frame: QRectF) -> None:
        if self.before_layer is None or self.layer is None:
            super().draw_image(painter, visible, level)
            return
        to_image_transform, _ = painter.transform().inverted()
        left, right = QRectF(frame), QRectF(frame)
        left.setRight(self._get_split_x(frame))
        right.setLeft(left.right())
        for layer, half_rect in ((self.before_layer, left), (self.layer, right)):
            clip = to_image_transform.mapRect(half_rect)
            painter.save()
            painter.setClipRect(clip, Qt.ClipOperation.IntersectClip)
            self.draw_layer(painter, layer, from_qrectf(clip).intersect_with(visible), level)
            painter.restore()

    @called_by_qt
    def drawForeground(self, painter: QPainter, rect: QRectF | QRect) -> None:
        for paint_overlay in self.overlay_painters:
            painter.save()
            paint_overlay(painter)
            painter.restore()
        if self.tool is not None and not self._space_pressed:
            painter.save()
            self.tool.paint_overlay(painter)
            painter.restore()
            if self._key_pointer is not None:
                draw_crosshair(painter, self._key_pointer)
        painter.save()
        painter.setWorldTransform(QTransform())
        frame = QRectF(self.viewport().rect())
        if self.loupe.visible:
            draw_outline(painter, self.loupe.get_marker_rect())
            exposed = self.viewportTransform().mapRect(QRectF(rect))
            if exposed.intersects(self.loupe.get_frame_rect().adjusted(-4, -4, 4, 4)):
                self._draw_loupe(painter)
        elif self.before_layer is None:
            draw_captions(painter, frame, ["", self.caption])
        else:
            self._draw_split(painter, frame)
            draw_captions(painter, frame, ["Before", self.caption or "After"])
        painter.restore()

    def _draw_loupe(self, painter: QPainter) -> None:
        frame = self.loupe.get_frame_rect()
        painter.save()
        painter.setClipRect(frame)
        painter.setWorldTransform(self.loupe.get_transform())
        painter.setRenderHint(QPainter.RenderHint.SmoothPixmapTransform, False)
        self.draw_checkerboard(painter, to_qrectf(self.loupe.region))
        self._draw_comparison(painter, self.loupe.region, 0, frame)
        painter.restore()
        if self.before_layer is None:
            draw_captions(painter, frame, ["100%", self.caption])
        else:
            self._draw_split(painter, frame)
            draw_captions(painter, frame, ["Before", self.caption or "After"])
        draw_outline(painter, frame, width=2)

    def _get_split_x(self, frame: QRectF) -> int:
        return round(frame.left() + self.split_fraction * frame.width())

    def _draw_split(self, painter: QPainter, frame: QRectF) -> None:
        x = self._get_split_x(frame)
        painter.fillRect(QRectF(x - 2, frame.top(), 4, frame.height()), QColor(0, 0, 0, 70))
        painter.fillRect(QRectF(x - 1, frame.top(), 2, frame.height()), QColor("white"))
        handle_center = QPointF(x, frame.center().y())
        painter.setRenderHint(QPainter.RenderHint.Antialiasing)
        painter.setPen(QColor(0, 0, 0, 90))
        painter.setBrush(QColor("white"))
        painter.drawEllipse(handle_center, _HANDLE_RADIUS, _HANDLE_RADIUS)
        painter.setBrush(QColor(60, 60, 60))
        for direction in (-1, 1):
            corners = (
                QPointF(7 * direction, 0),
                QPointF(2 * direction, -4),
                QPointF(2 * direction, 4),
            )
            painter.drawPolygon([handle_center + corner for corner in corners])
        painter.setRenderHint(QPainter.RenderHint.Antialiasing, False)

    def _get_drag_target(self, position: QPointF | None) -> "Tool | Loupe | _SplitHandle | None":
        """Return the object that a press at `position` would drag, or None for panning."""
        if self._space_pressed:
            return None
        if position is None:
            return self.tool
        in_loupe = self.loupe.visible and self.loupe.get_frame_rect().contains(position)
        frame = self.loupe.get_frame_rect() if in_loupe else QRectF(self.viewport().rect())
        on_line = abs(position.x() - self._get_split_x(frame)) <= _HANDLE_RADIUS
        on_handle = abs(position.y() - frame.center().y()) <= _HANDLE_RADIUS
        has_split = self.before_layer is not None and in_loupe == self.loupe.visible
        if has_split and on_line and (on_handle or self.tool is None):
            return _SplitHandle(frame)
        moves_loupe = (
            self.loupe.visible and self.tool is None and self.loupe.accepts_press(position)
        )
        return self.loupe if in_loupe or moves_loupe else self.tool

    def _map_to_displayed_point(self, position: QPointF) -> QPointF:
        if self.loupe.visible and self.loupe.get_frame_rect().contains(position):
            return self.loupe.get_transform().inverted()[0].map(position)
        return self.map_to_image(position)

    def _set_cursor(self, target: "Tool | Loupe | _SplitHandle | None") -> None:
        shape = Qt.CursorShape.OpenHandCursor if target is None else target.cursor
        if self.viewport().cursor().shape() != shape:
            self.viewport().setCursor(shape)

    def _create_pointer(self, event: QMouseEvent | QTabletEvent) -> Pointer:
        pressure = event.pressure() if isinstance(event, QTabletEvent) else 1.0
        return Pointer(self.map_to_image(event.position()), event.modifiers(), pressure)

    @called_by_qt
    def viewportEvent(self, event: QEvent) -> bool:
        if isinstance(event, QTabletEvent):
            # Qt resends an unaccepted tablet event as a mouse event, without pressure.
            event.setAccepted(self._handle_tablet_event(event))
            return True
        if event.type() == QEvent.Type.Leave and self.tool is not None:
            self.tool.on_hover(None)
        return super().viewportEvent(event)

    def _begin_drag(self, tool: Tool, pointer: Pointer) -> None:
        self._drag_target, self._last_pointer = tool, pointer
        tool.on_press(pointer)

    def _continue_drag(self, tool: Tool, pointer: Pointer) -> None:
        self._last_pointer = pointer
        tool.on_drag(pointer)

    def _end_drag(self, pointer: Pointer) -> None:
        drag_target, self._drag_target = self._drag_target, None
        if isinstance(drag_target, Tool):
            drag_target.on_release(pointer)

    def _handle_tablet_event(self, event: QTabletEvent) -> bool:
        tool, is_pen_tip = self.tool, event.button() == Qt.MouseButton.LeftButton
        if tool is None:
            return False
        if event.type() == QEvent.Type.TabletPress:
            if not (
                is_pen_tip
                and self._drag_target is None
                and self._get_drag_target(event.position()) is tool
            ):
                return False
            self._begin_drag(tool, self._create_pointer(event))
        elif self._drag_target is not tool:
            return False
        elif event.type() == QEvent.Type.TabletRelease and is_pen_tip:
            self._end_drag(self._create_pointer(event))
        else:
            self._continue_drag(tool, self._create_pointer(event))
        return True

    @called_by_qt
    def keyPressEvent(self, event: QKeyEvent) -> None:
        """Move the tool or the loupe with the arrow keys; press or release the tool with Enter."""
        key, target = Qt.Key(event.key()), self._get_drag_target(None)
        if isinstance(target, Tool) and (key in ARROW_KEY_DIRECTIONS or key in _ENTER_KEYS):
            uses_mouse = key in _ENTER_KEYS and self._key_pointer is None
            if not (uses_mouse and target.apply_selection()):
                self._handle_tool_key(target, key, event.modifiers())
        elif (
            key in ARROW_KEY_DIRECTIONS
            and self.loupe.visible
            and self.get_visible_region() == self.bounds
        ):
            self.loupe.center = self.loupe.region_center - ARROW_KEY_DIRECTIONS[key] * _LOUPE_STEP
            self.viewport().update()
            self.loupe_moved.emit()
        else:
            super().keyPressEvent(event)

    def _handle_tool_key(self, tool: Tool, key: Qt.Key, modifiers: Qt.KeyboardModifier) -> None:
        visible, position = to_qrectf(self.get_visible_region()), self._key_pointer
        if position is None or not visible.contains(position):
            position = self.center
        step = _KEY_STEP * (
            _FAST_STEP_FACTOR if modifiers & Qt.KeyboardModifier.ControlModifier else 1
        )
        moved = position - ARROW_KEY_DIRECTIONS.get(key, QPointF()) * max(step / self.zoom, 1)
        self._key_pointer = moved if visible.contains(moved) else position
        self.hovered.emit(self.get_pixel_at(self._key_pointer))
        self.viewport().update()
        pointer, is_pressed = Pointer(self._key_pointer, modifiers), self._drag_target is tool
        if key in _ENTER_KEYS and is_pressed:
            self._end_drag(pointer)
        elif key in _ENTER_KEYS:
            self._begin_drag(tool, pointer)
        elif is_pressed:
            self._continue_drag(tool, pointer)
        else:
            tool.on_hover(pointer)

    @called_by_qt
    def mousePressEvent(self, event: QMouseEvent) -> None:
        if self._drag_target is not None or event.button() != Qt.MouseButton.LeftButton:
            super().mousePressEvent(event)
            return
        self._drag_target = self._get_drag_target(event.position())
        if isinstance(self._drag_target, Tool):
            self._begin_drag(self._drag_target, self._create_pointer(event))
        elif isinstance(self._drag_target, Loupe):
            self._drag_target.begin_drag(event.position())
            self.mouseMoveEvent(event)
        elif self._drag_target is None:
            super().mousePressEvent(event)

    @called_by_qt
    def mouseMoveEvent(self, event: QMouseEvent) -> None:
        super().mouseMoveEvent(event)
        if self._key_pointer is not None:
            self._key_pointer = None
            self.viewport().update()
        drag_target = self._drag_target
        if isinstance(drag_target, Tool):
            self._continue_drag(drag_target, self._create_pointer(event))
        elif isinstance(drag_target, Loupe):
            drag_target.continue_drag(event.position())
            self.loupe_moved.emit()
        elif isinstance(drag_target, _SplitHandle):
            self.split_fraction = drag_target.get_split_fraction(event.position())
            self.viewport().update()
        else:
            target = self._get_drag_target(event.position())
            self._set_cursor(target)
            if self.tool is not None:
                self.tool.on_hover(self._create_pointer(event) if target is self.tool else None)

    @called_by_qt
    def mouseReleaseEvent(self, event: QMouseEvent) -> None:
        super().mouseReleaseEvent(event)
        if event.button() == Qt.MouseButton.LeftButton:
            self._end_drag(self._create_pointer(event))


class _SplitHandle:
    """The drag target for the before/after split line within `frame`."""

    cursor = Qt.CursorShape.SplitHCursor

    def __init__(self, frame: QRectF) -> None:
        self._frame = frame

    def get_split_fraction(self, position: QPointF) -> float:
        return min(max((position.x() - self._frame.left()) / self._frame.width(), 0.01), 0.99)
