"""Shapes drawn by the mask tools: painted while they are pending, then rasterized."""

from collections.abc import Sequence
from typing import Protocol

import numpy as np
from PySide6.QtCore import QPointF, QRectF, Qt
from PySide6.QtGui import QColor, QPainter, QPen, QPolygonF

from srf_studio.core.arrays import Array, Mask, Rect
from srf_studio.core.rasterize import rasterize_polygon, rasterize_stroke
from srf_studio.gui.canvas.pyramid import compute_bounding_rect
from srf_studio.gui.canvas.zoom_view import from_qrectf


class Shape(Protocol):
    @property
    def region(self) -> Rect: ...

    def intersects_region(self, region: Rect) -> bool: ...

    def rasterize_region(self, region: Rect) -> Mask: ...

    def paint_region(self, painter: QPainter, color: QColor, region: Rect) -> None:
        """Paint at least the part of the shape within `region`, in image coordinates."""
        ...


class Stroke:
    """A polyline with round caps, so that fast pointer movement leaves no gaps."""

    def __init__(self, start: QPointF) -> None:
        self.end = start
        self._segments: list[tuple[QPointF, QPointF, float]] = []
        self._bounds = np.zeros((0, 4), int)

    @property
    def region(self) -> Rect:
        return compute_bounding_rect(
            *(Rect(*edges.tolist()) for edges in (self._bounds.min(0), self._bounds.max(0)))
        )

    def add_point(self, point: QPointF, width: float) -> Rect:
        """Append a segment that ends at `point`, and return its bounding rect."""
        bounds = from_qrectf(QRectF(self.end, point).normalized()).expand_by(int(width / 2) + 2)
        self._segments.append((self.end, point, width))
        self._bounds = np.vstack([self._bounds, bounds])
        self.end = point
        return bounds

    def intersects_region(self, region: Rect) -> bool:
        return bool(self._get_segment_indices(region))

    def paint_region(self, painter: QPainter, color: QColor, region: Rect) -> None:
        pen = QPen(color, 1, c=Qt.PenCapStyle.RoundCap)
        for index in self._get_segment_indices(region):
            start, end, width = self._segments[index]
            pen.setWidthF(width)
            painter.setPen(pen)
            if start == end:
                painter.drawPoint(start)
            else:
                painter.drawLine(start, end)

    def rasterize_region(self, region: Rect) -> Mask:
        segments = [((a.x(), a.y()), (b.x(), b.y()), width) for a, b, width in self._segments]
        return rasterize_stroke(segments, region)

    def _get_segment_indices(self, region: Rect) -> list[int]:
        starts_before = (self._bounds[:, :2] < region[2:]).all(axis=1)
        ends_after = (self._bounds[:, 2:] > region[:2]).all(axis=1)
        indices: list[int] = np.flatnonzero(starts_before & ends_after).tolist()
        return indices


class Polygon:
    def __init__(self, vertices: Sequence[QPointF]) -> None:
        self._points = [(vertex.x(), vertex.y()) for vertex in vertices]
        self._polygon = QPolygonF(list(vertices))
        self.region = from_qrectf(self._polygon.boundingRect())

    def intersects_region(self, region: Rect) -> bool:
        return region.intersect_with(self.region).size > 0

    def paint_region(self, painter: QPainter, color: QColor, region: Rect) -> None:
        painter.setPen(Qt.PenStyle.NoPen)
        painter.setBrush(color)
        painter.drawPolygon(self._polygon, Qt.FillRule.WindingFill)

    def rasterize_region(self, region: Rect) -> Mask:
        return rasterize_polygon(self._points, region)


def rasterize_shape(shape: Shape, values: Array, region: Rect, *, additive: bool) -> None:
    """Add `shape` to `values`, the booleans or uint8 weights of `region`, or subtract it."""
    zero = values.dtype.type(0)
    np.copyto(values, ~zero if additive else zero, where=shape.rasterize_region(region))
