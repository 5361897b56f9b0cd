"""The Probe and Measure tools, and the markers for the pinned pixel, regions and line."""

from PySide6.QtCore import QLineF, QPointF, QRectF
from PySide6.QtGui import QColor, QPainter, QPainterPath, QPolygonF
from PySide6.QtWidgets import QStyleOptionGraphicsItem, QWidget

from srf_studio.analysis.regions import PolygonRegion
from srf_studio.gui.canvas.drawing import WHITE, draw_captions, draw_crosshair, draw_outline
from srf_studio.gui.canvas.tool import Pointer, Tool
from srf_studio.gui.canvas.zoom_view import ZoomView, from_qrectf
from srf_studio.gui.inspect.overlay import OverlayItem
from srf_studio.gui.inspect.state import InspectionState
from srf_studio.gui.overrides import called_by_qt
from srf_studio.gui.state.view import INSPECT_PANEL
from srf_studio.gui.window import MainWindow

_SELECTED_COLOR = QColor("#4fd8ff")
_LINE_COLOR = QColor("#ffdc3c")
_CLICK_RADIUS_POINTS = 5
_MAX_LABELED_REGION_COUNT = 12


def _draw_region(painter: QPainter, region: PolygonRegion, color: QColor, name: str) -> None:
    """Draw `region` and `name` with a line width and font size that are independent of zoom."""
    path = QPainterPath()
    for outline in region.outlines:
        path.addPolygon(QPolygonF([QPointF(x, y) for x, y in outline.tolist()]))
        path.closeSubpath()
    draw_outline(painter, path, color, 1.5)
    screen_rect = painter.worldTransform().mapRect(path.boundingRect())
    painter.save()
    painter.resetTransform()
    draw_captions(
        painter, screen_rect.translated(-10, -painter.fontMetrics().height() - 21), [name]
    )
    painter.restore()


class MarkerItem(OverlayItem):
    def __init__(self, view: ZoomView, inspection: InspectionState) -> None:
        super().__init__(view, 1)
        self._inspection = inspection
        inspection.pin_changed.connect(self._update_visibility)
        inspection.regions_changed.connect(self._update_visibility)
        inspection.profile_line_changed.connect(self._update_visibility)
        self.hide()

    def _update_visibility(self) -> None:
        state = self._inspection
        self.setVisible(bool(state.regions or state.pinned_pixel) or state.profile_line is not None)
        self.update()

    @called_by_qt
    def paint(
        self, painter: QPainter, option: QStyleOptionGraphicsItem, widget: QWidget | None = None
    ) -> None:
        inspection = self._inspection
        for index, region in enumerate(inspection.regions):
            is_selected = index == inspection.selected_index
            is_labeled = is_selected or len(inspection.regions) <= _MAX_LABELED_REGION_COUNT
            color = _SELECTED_COLOR if is_selected else WHITE
            _draw_region(painter, region, color, region.name if is_labeled else "")
        if (line := inspection.profile_line) is not None:
            path = QPainterPath(line.p1())
            path.lineTo(line.p2())
            radius = 3 / painter.worldTransform().m11()
            path.addEllipse(line.p1(), radius, radius)
            draw_outline(painter, path, _LINE_COLOR, 1.5)
        if inspection.pinned_pixel is not None:
            draw_crosshair(
                painter, QPointF(*inspection.pinned_pixel) + QPointF(0.5, 0.5), _SELECTED_COLOR
            )


class _ProbeTool(Tool):
    def __init__(self, window: MainWindow, inspection: InspectionState) -> None:
        self._window, self._inspection = window, inspection

    def on_press(self, pointer: Pointer) -> None:
        self._inspection.set_pinned_pixel(self._window.canvas.get_pixel_at(pointer.position))
        self._window.show_panel(INSPECT_PANEL)

    on_drag = on_press


class _RegionTool(Tool):
    """A drag adds a rectangle. Clicks add a polygon, closed by a click on its first or last one."""

    def __init__(self, window: MainWindow, inspection: InspectionState) -> None:
        self._window, self._canvas, self._inspection = window, window.canvas, inspection
        self._markers = MarkerItem(window.canvas, inspection)
        self._press_position: QPointF | None = None
        self._position: QPointF | None = None
        self._vertices: list[QPointF] = []
        window.canvas.tool_changed.connect(lambda: self._vertices.clear())
        window.workspace.display.geometry_changed.connect(lambda: self._vertices.clear())

    def on_press(self, pointer: Pointer) -> None:
        self._press_position = self._position = pointer.position

    def on_hover(self, pointer: Pointer | None) -> None:
        self._position = None if pointer is None else pointer.position
        if self._vertices or self._press_position is not None:
            self._canvas.viewport().update()

    def on_drag(self, pointer: Pointer) -> None:
        self.on_hover(pointer)

    def on_release(self, pointer: Pointer) -> None:
        self.on_drag(pointer)
        drag_rect, self._press_position = self._get_drag_rect(), None
        vertices, name = self._vertices, self._inspection.create_region_name()
        if drag_rect is not None:
            vertices.clear()
            rect = from_qrectf(drag_rect).intersect_with(self._canvas.bounds)
            if min(rect.shape) > 1:
                self._add_region(PolygonRegion.from_rect(name, rect))
        elif not any(self._is_near(pointer.position, end) for end in vertices[:1] + vertices[-1:]):
            vertices.append(pointer.position)
        else:
            outline = [(vertex.x(), vertex.y()) for vertex in vertices]
            vertices.clear()
            if len(outline) >= 3:
                self._add_region(PolygonRegion.from_outlines(name, outline))

    def _add_region(self, region: PolygonRegion) -> None:
        self._inspection.add_regions(region)
        self._window.show_panel(INSPECT_PANEL)

    def _is_near(self, first: QPointF, second: QPointF) -> bool:
        return (
            QLineF(first, second).length() * self._canvas.transform().m11() < _CLICK_RADIUS_POINTS
        )

    def _get_drag_rect(self) -> QRectF | None:
        """Return the dragged rectangle; None for a click, or while a polygon is being drawn."""
        start, end = self._press_position, self._position
        if start is None or end is None or len(self._vertices) > 1 or self._is_near(start, end):
            return None
        return QRectF(start, end).normalized()

    def paint_overlay(self, painter: QPainter) -> None:
        if (drag_rect := self._get_drag_rect()) is not None:
            draw_outline(painter, drag_rect, _SELECTED_COLOR, 1.5)
        elif self._vertices:
            path, radius = QPainterPath(), _CLICK_RADIUS_POINTS / painter.worldTransform().m11()
            path.addEllipse(self._vertices[0], radius, radius)
            end = self._vertices[-1] if self._position is None else self._position
            path.addPolygon(QPolygonF([*self._vertices, end]))
            draw_outline(painter, path, _SELECTED_COLOR, 1.5)


def add_tools(window: MainWindow, inspection: InspectionState) -> None:
    window.add_tool(
        _ProbeTool(window, inspection),
        "Probe",
        name="probe",
        icon="crosshairs",
        shortcut="I",
        tooltip="click to pin a pixel, and see its orientation and steered filters",
    )
    window.add_tool(
        _RegionTool(window, inspection),
        "Measure",
        name="measure",
        icon="angle-acute",
        shortcut="G",
        tooltip="drag a rectangle or click a polygon's vertices, for its angle and histograms",
    )
