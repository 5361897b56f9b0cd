"""The source region and the lines of a fill, drawn over the image."""

from collections.abc import Sequence

import cv2
from PySide6.QtCore import QPointF
from PySide6.QtGui import QColor, QPainter, QPainterPath

from srf_studio.core.arrays import Array, Rect
from srf_studio.core.masks import MaskLayer
from srf_studio.gui.canvas.canvas import Canvas
from srf_studio.gui.canvas.drawing import draw_outline
from srf_studio.gui.canvas.mask_overlay import MaskEdit
from srf_studio.gui.canvas.retouch_tools import draw_polyline

_SOURCE_COLOR = QColor("#30d158")
_ERASER_COLOR = QColor("black")
_FILL_OPACITY = 0.25


def _trace_contours(mask: MaskLayer) -> QPainterPath:
    path, region = QPainterPath(), mask.region
    if region.size:
        contours, _ = cv2.findContours(
            mask.to_array(region), cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE
        )
        for contour in contours:
            path.addPolygon([QPointF(x, y) for x, y in contour[:, 0].tolist()])
            path.closeSubpath()
    return path.translated(region.left + 0.5, region.top + 0.5)


class GuideOverlay:
    """It also displays a `BrushTool`'s stroke in progress, as a `StrokeDisplay`."""

    def __init__(self, canvas: Canvas) -> None:
        self._canvas = canvas
        self._source_path = QPainterPath()
        self._lines: Sequence[Array] = ()
        self._pending_edit: MaskEdit | None = None
        canvas.overlay_painters.append(self._paint_guides)

    def show_guides(self, source: MaskLayer | None, lines: Sequence[Array]) -> None:
        """Display guides in the canvas's geometry, instead of any pending stroke."""
        self._source_path = QPainterPath() if source is None else _trace_contours(source)
        self._lines, self._pending_edit = lines, None
        self._canvas.viewport().update()

    def add_pending_edit(self, mask_edit: MaskEdit) -> None:
        self._pending_edit = mask_edit
        self.redraw_region(mask_edit.shape.region)

    def redraw_region(self, region: Rect) -> None:
        self._canvas.update_region(region)

    def _paint_guides(self, painter: QPainter) -> None:
        if self._canvas.mask_opacity == 0 and self._pending_edit is None:  # The mask is hidden.
            return
        painter.setOpacity(_FILL_OPACITY)
        painter.fillPath(self._source_path, _SOURCE_COLOR)
        if self._pending_edit is not None:
            shape, additive = self._pending_edit
            shape.paint_region(painter, _SOURCE_COLOR if additive else _ERASER_COLOR, shape.region)
        painter.setOpacity(1)
        draw_outline(painter, self._source_path, _SOURCE_COLOR)
        for line in self._lines:
            draw_polyline(painter, line)
