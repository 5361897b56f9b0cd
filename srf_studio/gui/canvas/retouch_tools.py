"""The object, path and clone tools. They report what was drawn, and change nothing."""

from collections.abc import Callable
from itertools import pairwise

import cv2
import numpy as np
from PySide6.QtCore import QLineF, QPointF, QRectF, Qt
from PySide6.QtGui import QColor, QPainter, QPainterPath

from srf_studio.core.arrays import Array
from srf_studio.gui.canvas.canvas import Canvas
from srf_studio.gui.canvas.drawing import draw_crosshair, draw_outline
from srf_studio.gui.canvas.mask_tools import BrushTool, RectangleTool, is_subtracting
from srf_studio.gui.canvas.tool import Pointer, Tool

PATH_COLOR = QColor("#ffd60a")
_MIN_DIAGONAL_STRAIGHTNESS = 0.7
_MIN_PATH_SCREEN_LENGTH = 4
_PATH_SCREEN_TOLERANCE = 1.5


def draw_polyline(painter: QPainter, points: Array) -> None:
    """Draw a line through the (N, 2) pixel centers `points`, given as (row, column)."""
    path = QPainterPath()
    path.addPolygon([QPointF(column + 0.5, row + 0.5) for row, column in points.tolist()])
    draw_outline(painter, path, PATH_COLOR, 2)


class ObjectTool(RectangleTool):
    """A lasso whose outline is a box if the drag is nearly straight."""

    def get_vertices(self, points: list[QPointF]) -> list[QPointF]:
        # Sampling a few points keeps the jitter of a slow drag out of the length.
        samples = [*points[:: max(len(points) // 8, 1)], points[-1]]
        length = sum(QLineF(a, b).length() for a, b in pairwise(samples))
        is_diagonal = QLineF(points[0], points[-1]).length() >= _MIN_DIAGONAL_STRAIGHTNESS * length
        return super().get_vertices(points) if is_diagonal else points


class PathTool(Tool):
    """Calls `on_finished(points, additive)` with (N, 2) pixel centers (row, column).

    Shift draws a straight line. With Alt, `additive` is False and a click is a path too.
    """

    def __init__(self, canvas: Canvas, on_finished: Callable[[Array, bool], object]) -> None:
        self._canvas, self._on_finished = canvas, on_finished
        self._points: list[tuple[float, float]] = []

    def on_drag(self, pointer: Pointer) -> None:
        if pointer.modifiers & Qt.KeyboardModifier.ShiftModifier:
            del self._points[1:]
        self._points.append((pointer.position.y() - 0.5, pointer.position.x() - 0.5))
        self._canvas.viewport().update()

    def on_press(self, pointer: Pointer) -> None:
        self.on_drag(pointer)

    def on_release(self, pointer: Pointer) -> None:
        self.on_drag(pointer)
        points, self._points = np.array(self._points, np.float32), []
        zoom = self._canvas.zoom
        if is_subtracting(pointer):
            self._on_finished(points, False)
        elif np.ptp(points, axis=0).max() * zoom >= _MIN_PATH_SCREEN_LENGTH:
            vertices = cv2.approxPolyDP(points, _PATH_SCREEN_TOLERANCE / zoom, closed=False)
            if len(vertices) > 1:
                self._on_finished(vertices[:, 0].astype(float).round(2), True)

    def paint_overlay(self, painter: QPainter) -> None:
        draw_polyline(painter, np.array(self._points))


class CloneTool(Tool):
    """A brush with a source point. A click with Alt, or while `is_picking`, picks that point."""

    def __init__(
        self,
        canvas: Canvas,
        brush: BrushTool,
        *,
        is_picking: Callable[[], bool],
        on_source_picked: Callable[[QPointF], object],
        on_stroke_started: Callable[[QPointF], object],
        get_source: Callable[[QPointF | None], QPointF | None],
    ) -> None:
        """`get_source` returns the source point for a pointer position, which may be None."""
        self._canvas, self._brush = canvas, brush
        self._is_picking, self._get_source = is_picking, get_source
        self._on_source_picked, self._on_stroke_started = on_source_picked, on_stroke_started
        self._position: QPointF | None = None

    def on_press(self, pointer: Pointer) -> None:
        if not (is_subtracting(pointer) or self._is_picking()):
            self._on_stroke_started(pointer.position)
            self._brush.on_press(pointer)
        elif self._canvas.get_pixel_at(pointer.position):
            self._on_source_picked(pointer.position)
        self._canvas.viewport().update()

    def on_drag(self, pointer: Pointer) -> None:
        self._brush.on_drag(pointer)
        self.on_hover(pointer)

    def on_release(self, pointer: Pointer) -> None:
        self._brush.on_release(pointer)

    def on_hover(self, pointer: Pointer | None) -> None:
        self._brush.on_hover(pointer)
        self._update_marker()
        self._position = None if pointer is None else pointer.position
        self._update_marker()

    def paint_overlay(self, painter: QPainter) -> None:
        if self._is_picking():
            return
        self._brush.paint_overlay(painter)
        if (source := self._get_source(self._position)) is not None:
            draw_crosshair(painter, source, PATH_COLOR)

    def _update_marker(self) -> None:
        if (source := self._get_source(self._position)) is not None:
            radius = QPointF(16, 16) / self._canvas.transform().m11()
            self._canvas.update_rect(QRectF(source - radius, source + radius))
