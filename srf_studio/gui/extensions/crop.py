"""Crop: a rectangle with handles, drawn over the step's input."""

from collections.abc import Callable

from PySide6.QtCore import QPointF, QRectF, Qt
from PySide6.QtGui import QColor, QPainter, QPainterPath

from srf_studio.core.arrays import Rect
from srf_studio.gui.canvas.canvas import Canvas
from srf_studio.gui.canvas.drawing import draw_outline
from srf_studio.gui.canvas.tool import Pointer, Tool
from srf_studio.gui.canvas.zoom_view import to_qrectf
from srf_studio.gui.extensions.extension import Extension
from srf_studio.gui.panels.widgets import (
    LayoutItem,
    create_action_button,
    create_button,
    create_label,
    create_note,
    create_options_combo_box,
    create_row,
)
from srf_studio.gui.state.observable import Observable

_GRAB_DISTANCE_POINTS = 10
_HANDLE_RADIUS_POINTS = 4
_ASPECT_RATIOS = {"Free": 0, "1:1": 1, "5:4": 5 / 4, "4:3": 4 / 3, "3:2": 3 / 2, "16:9": 16 / 9}


def _fit_aspect_ratio(anchor: QPointF, corner: QPointF, ratio: float) -> QPointF:
    """Move `corner` toward `anchor` until the longer side is `ratio` times the shorter."""
    offset = corner - anchor
    width, height = abs(offset.x()), abs(offset.y())
    ratio = ratio if width >= height else 1 / ratio
    width = min(width, height * ratio)
    return anchor + QPointF(
        width if offset.x() > 0 else -width, width / ratio if offset.y() > 0 else -width / ratio
    )


class CropTool(Tool):
    """Drag an edge or a corner to resize, the inside to move, and elsewhere to start again."""

    def __init__(
        self,
        canvas: Canvas,
        get_rect: Callable[[], Rect | None],
        aspect_ratio: Observable[float],
        on_finished: Callable[[Rect], object],
        apply_crop: Callable[[], object],
    ) -> None:
        self._canvas, self._get_rect, self._apply_crop = canvas, get_rect, apply_crop
        self._aspect_ratio, self._on_finished = aspect_ratio, on_finished
        self._start_position, self._start_rect = QPointF(), QRectF()
        self._moves_x = self._moves_y = False
        """Whether the drag moves that coordinate of `_start_rect`'s bottom right corner."""
        self._dragged_rect: QRectF | None = None

    def on_press(self, pointer: Pointer) -> None:
        position, rect = pointer.position, self._get_displayed_rect()
        tolerance = _GRAB_DISTANCE_POINTS / self._canvas.transform().m11()
        is_near = rect.adjusted(-tolerance, -tolerance, tolerance, tolerance).contains(position)
        # Order each pair of edges so that the one nearer to the pointer is second.
        (x0, x1), (y0, y1) = (
            sorted(edges, key=lambda edge: -abs(edge - coordinate))
            for edges, coordinate in (
                ((rect.left(), rect.right()), position.x()),
                ((rect.top(), rect.bottom()), position.y()),
            )
        )
        self._moves_x = is_near and abs(x1 - position.x()) <= tolerance
        self._moves_y = is_near and abs(y1 - position.y()) <= tolerance
        self._start_position = position
        self._start_rect = QRectF(QPointF(x0, y0), QPointF(x1, y1))
        is_movable = is_near and rect != to_qrectf(self._canvas.bounds)
        if not (self._moves_x or self._moves_y or is_movable):
            corner = self._clamp_point(position)
            self._start_rect, self._moves_x, self._moves_y = QRectF(corner, corner), True, True

    def on_drag(self, pointer: Pointer) -> None:
        rect, position = QRectF(self._start_rect), self._clamp_point(pointer.position)
        if self._moves_x or self._moves_y:
            corner = QPointF(
                position.x() if self._moves_x else rect.right(),
                position.y() if self._moves_y else rect.bottom(),
            )
            if ratio := self._aspect_ratio.value:
                corner = _fit_aspect_ratio(rect.topLeft(), position, ratio)
            rect.setBottomRight(corner)
        else:
            rect = rect.normalized().translated(pointer.position - self._start_position)
            rect.moveTopLeft(self._clamp_point(rect.topLeft()))
            rect.moveBottomRight(self._clamp_point(rect.bottomRight()))
        self._dragged_rect = rect.normalized()
        self._canvas.viewport().update()

    def on_release(self, pointer: Pointer) -> None:
        dragged_rect, self._dragged_rect = self._dragged_rect, None
        self._canvas.viewport().update()
        if dragged_rect is not None:
            left, top = round(dragged_rect.left()), round(dragged_rect.top())
            width, height = round(dragged_rect.width()), round(dragged_rect.height())
            rect = Rect(top, left, top + height, left + width).intersect_with(self._canvas.bounds)
            if rect.size:
                self._on_finished(rect)

    def apply_selection(self) -> bool:
        if has_rect := self._dragged_rect is None and self._get_rect() is not None:
            self._apply_crop()
        return has_rect

    def paint_overlay(self, painter: QPainter) -> None:
        rect, outside = self._get_displayed_rect(), QPainterPath()
        outside.addRect(to_qrectf(self._canvas.bounds))
        outside.addRect(rect)
        painter.fillPath(outside, QColor(0, 0, 0, 150))
        thirds = QPainterPath()
        for fraction in (1 / 3, 2 / 3):
            x, y = rect.left() + fraction * rect.width(), rect.top() + fraction * rect.height()
            thirds.addPolygon([QPointF(x, rect.top()), QPointF(x, rect.bottom())])
            thirds.addPolygon([QPointF(rect.left(), y), QPointF(rect.right(), y)])
        painter.setOpacity(0.35)
        draw_outline(painter, thirds)
        painter.setOpacity(1)
        draw_outline(painter, rect)
        radius = _HANDLE_RADIUS_POINTS / painter.worldTransform().m11()
        for x in (rect.left(), rect.center().x(), rect.right()):
            for y in (rect.top(), rect.center().y(), rect.bottom()):
                if QPointF(x, y) != rect.center():
                    handle = QRectF(x - radius, y - radius, 2 * radius, 2 * radius)
                    painter.fillRect(handle, Qt.GlobalColor.white)
                    draw_outline(painter, handle)

    def _get_displayed_rect(self) -> QRectF:
        if self._dragged_rect is not None:
            return self._dragged_rect
        return to_qrectf(self._get_rect() or self._canvas.bounds)

    def _clamp_point(self, point: QPointF) -> QPointF:
        height, width = self._canvas.bounds.shape
        return QPointF(min(max(point.x(), 0), width), min(max(point.y(), 0), height))


class CropExtension(Extension):
    instructions = "Drag a rectangle on the image, then press Enter."
    replaced_fields = ("rect",)
    has_preview = False

    def create_controls(self) -> list[LayoutItem]:
        self._aspect_ratio = Observable(self, 0.0)
        tool = CropTool(
            self.window.canvas,
            lambda: self.get_value("rect"),
            self._aspect_ratio,
            lambda rect: self.change_values(rect=rect),
            self.controllers.operations.actions[self.operation].trigger,
        )
        self._action = self.add_tool(
            tool,
            "Crop Tool",
            name="crop_tool",
            icon="crop",
            shortcut="C",
            tooltip="drag a rectangle",
        )
        self._action.toggled.connect(self._update_display)
        self.workspace.steps.selection_changed.connect(self._update_display)
        self.workspace.parameters.changed.connect(self._show_size)
        self.workspace.display.geometry_changed.connect(self._show_size)
        self.controllers.operations.override_action(self.operation, self._finish_crop)
        ratio_box = create_options_combo_box(
            "crop_ratio", "The shape of the rectangle, upright or sideways.", _ASPECT_RATIOS
        )
        ratio_box.currentIndexChanged.connect(lambda: self._set_ratio(ratio_box.currentData()))
        self._size_label = create_note()
        return [
            create_row(create_label("Aspect ratio"), None, ratio_box),
            self._size_label,
            create_row(
                create_action_button(self._action, "Adjust"),
                create_button("Reset", lambda: self.change_values(rect=None)),
            ),
        ]

    def get_apply_text(self, *, is_editing: bool) -> str:
        return "Done" if is_editing else "Crop"

    def _get_rect(self) -> Rect | None:
        """Return the rectangle, with None resolved to the bounds of the step's input."""
        if (document := self.workspace.image.document) is None:
            return None
        index = self.workspace.steps.get_input_index(self.operation)
        rect: Rect = self.get_value("rect") or document.get_input_spec(index).bounds
        return rect

    def _set_ratio(self, ratio: float) -> None:
        self._aspect_ratio.set_value(ratio)
        if ratio and (rect := self._get_rect()):
            box = to_qrectf(rect)
            size = _fit_aspect_ratio(QPointF(), QPointF(box.width(), box.height()), ratio)
            height, width = max(round(size.y()), 1), max(round(size.x()), 1)
            top, left = (
                (rect.top + rect.bottom - height) // 2,
                (rect.left + rect.right - width) // 2,
            )
            self.change_values(rect=Rect(top, left, top + height, left + width))

    def _finish_crop(self) -> bool:
        """Close the tool. Return True if the crop step exists, so that no other is added."""
        steps = self.workspace.steps
        is_existing = steps.get_input_index(self.operation) < len(self.workspace.image.nodes)
        if self._action.isChecked():
            self.window.select_pan_tool()
        return is_existing

    def _update_display(self) -> None:
        steps = self.workspace.steps
        if steps.operation == self.operation:
            steps.shows_input.set_value(self._action.isChecked() and steps.edited_node is not None)

    def _show_size(self) -> None:
        if (rect := self._get_rect()) is not None:
            self._size_label.setText(f"{rect.shape[1]} × {rect.shape[0]} pixels")
        if self._action.isChecked():
            self.window.canvas.viewport().update()
