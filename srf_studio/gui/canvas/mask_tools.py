"""The brush, lasso, rectangle, line and color picker. They report edits, and change nothing."""

import math
from collections.abc import Callable
from typing import Protocol

from PySide6.QtCore import QLineF, QPointF, QRectF, Qt
from PySide6.QtGui import QPainter, QPainterPath, QPolygonF

from srf_studio.core.arrays import Rect
from srf_studio.gui.canvas.canvas import Canvas
from srf_studio.gui.canvas.drawing import draw_crosshair, draw_outline
from srf_studio.gui.canvas.mask_overlay import MaskEdit
from srf_studio.gui.canvas.shapes import Polygon, Stroke
from srf_studio.gui.canvas.tool import Pointer, Tool

EditCallback = Callable[[MaskEdit], None]
_MIN_LINE_POINTS = 5


class StrokeDisplay(Protocol):
    def add_pending_edit(self, mask_edit: MaskEdit) -> None: ...

    def redraw_region(self, region: Rect) -> None: ...


def is_subtracting(pointer: Pointer) -> bool:
    return bool(pointer.modifiers & Qt.KeyboardModifier.AltModifier)


class BrushTool(Tool):
    """Shift draws a straight line from the end of the last stroke; Alt swaps brush and eraser."""

    def __init__(
        self,
        canvas: Canvas,
        overlay: StrokeDisplay,
        size: Callable[[], float],
        on_finished: EditCallback,
        *,
        additive: bool,
    ) -> None:
        self._last_end: QPointF | None = None
        self._canvas, self._overlay, self._size, self._on_finished = (
            canvas,
            overlay,
            size,
            on_finished,
        )
        self._additive = additive
        self._stroke: tuple[Stroke, MaskEdit] | None = None
        self._position: QPointF | None = None

    def forget_last_stroke(self) -> None:
        self._last_end = None

    def on_press(self, pointer: Pointer) -> None:
        continues_stroke = pointer.modifiers & Qt.KeyboardModifier.ShiftModifier
        start = (
            self._last_end
            if continues_stroke and self._last_end is not None
            else self._snap_to_pixel_center(pointer)
        )
        stroke = Stroke(start)
        self._stroke = stroke, MaskEdit(stroke, self._additive != is_subtracting(pointer))
        self.on_drag(pointer)
        self._overlay.add_pending_edit(self._stroke[1])

    def on_drag(self, pointer: Pointer) -> None:
        if self._stroke is not None:
            # Slightly over 1 pixel, so that the thinnest line still covers pixel centers.
            width = max(self._size() * pointer.pressure, 1.01)
            self._overlay.redraw_region(
                self._stroke[0].add_point(self._snap_to_pixel_center(pointer), width)
            )
        self.on_hover(pointer)

    def on_release(self, pointer: Pointer) -> None:
        if self._stroke is not None:
            if self._snap_to_pixel_center(pointer) != self._stroke[0].end:
                self.on_drag(pointer)
            (stroke, mask_edit), self._stroke = self._stroke, None
            self._last_end = stroke.end
            self._on_finished(mask_edit)

    def on_hover(self, pointer: Pointer | None) -> None:
        self._update_outline()
        self._position = None if pointer is None else self._snap_to_pixel_center(pointer)
        self._update_outline()

    def paint_overlay(self, painter: QPainter) -> None:
        if self._position is not None:
            path = QPainterPath()
            path.addEllipse(self._position, self._size() / 2, self._size() / 2)
            draw_outline(painter, path)

    def _snap_to_pixel_center(self, pointer: Pointer) -> QPointF:
        """Return the center of the pixel under `pointer`, so all brush dabs rasterize alike."""
        x, y = pointer.position.x(), pointer.position.y()
        return QPointF(math.floor(x) + 0.5, math.floor(y) + 0.5)

    def _update_outline(self) -> None:
        if self._position is not None:
            radius = QPointF(self._size(), self._size()) / 2
            self._canvas.update_rect(QRectF(self._position - radius, self._position + radius))


class LassoTool(Tool):
    """Freehand polygon selection. Alt subtracts from the mask."""

    def __init__(self, canvas: Canvas, on_finished: EditCallback) -> None:
        self._canvas, self._on_finished = canvas, on_finished
        self._points: list[QPointF] = []

    def get_vertices(self, points: list[QPointF]) -> list[QPointF]:
        return points

    def on_press(self, pointer: Pointer) -> None:
        self._points = [pointer.position]

    def on_drag(self, pointer: Pointer) -> None:
        self._points.append(pointer.position)
        self._canvas.viewport().update()

    def on_release(self, pointer: Pointer) -> None:
        points, self._points = [*self._points, pointer.position], []
        polygon = Polygon(self.get_vertices(points))
        self._canvas.viewport().update()
        if polygon.region.size > 1:
            self._on_finished(MaskEdit(polygon, not is_subtracting(pointer)))

    def paint_overlay(self, painter: QPainter) -> None:
        if self._points:
            path = QPainterPath()
            path.addPolygon(QPolygonF(self.get_vertices(self._points)))
            path.closeSubpath()
            draw_outline(painter, path)


class RectangleTool(LassoTool):
    def get_vertices(self, points: list[QPointF]) -> list[QPointF]:
        box = QRectF(QPointF(points[0].toPoint()), QPointF(points[-1].toPoint())).normalized()
        return [box.topLeft(), box.topRight(), box.bottomRight(), box.bottomLeft()]


class LineTool(Tool):
    """Calls `on_finished(line, additive)` for a dragged line. Alt subtracts from the mask."""

    def __init__(self, canvas: Canvas, on_finished: Callable[[QLineF, bool], object]) -> None:
        self._canvas, self._on_finished = canvas, on_finished
        self._line: QLineF | None = None

    def on_press(self, pointer: Pointer) -> None:
        self._line = QLineF(pointer.position, pointer.position)

    def on_drag(self, pointer: Pointer) -> None:
        if self._line is not None:
            self._line.setP2(pointer.position)
            self._canvas.viewport().update()

    def on_release(self, pointer: Pointer) -> None:
        self.on_drag(pointer)
        line, self._line = self._line, None
        if line is not None and line.length() * self._canvas.zoom >= _MIN_LINE_POINTS:
            self._on_finished(line, not is_subtracting(pointer))

    def paint_overlay(self, painter: QPainter) -> None:
        if self._line is not None:
            path = QPainterPath(self._line.p1())
            path.lineTo(self._line.p2())
            draw_outline(painter, path, width=1.5)
            for point in (self._line.p1(), self._line.p2()):
                draw_crosshair(painter, point)


class ColorPickerTool(Tool):
    """Calls `on_picked(x, y, additive)` for the clicked pixel. Alt subtracts from the mask."""

    def __init__(self, canvas: Canvas, on_picked: Callable[[int, int, bool], None]) -> None:
        self._canvas, self._on_picked = canvas, on_picked

    def on_press(self, pointer: Pointer) -> None:
        if pixel := self._canvas.get_pixel_at(pointer.position):
            self._on_picked(*pixel, not is_subtracting(pointer))
