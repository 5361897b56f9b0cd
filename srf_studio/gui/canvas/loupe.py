"""A magnifier that displays a region of a zoomed-out image at 100%, and that region's marker."""

from PySide6.QtCore import QPointF, QRectF, Qt
from PySide6.QtGui import QTransform

from srf_studio.core.arrays import Rect
from srf_studio.gui.canvas.zoom_view import ZoomView, to_qrectf

LOUPE_SIZE = 512
_INSET = 12


class Loupe:
    cursor = Qt.CursorShape.SizeAllCursor

    def __init__(self, view: ZoomView) -> None:
        self.enabled = False
        self.center: QPointF | None = None
        """In image coordinates; None is the center of the visible region."""
        self._view = view
        self._drag_origin, self._drag_scale = (QPointF(), QPointF()), 1.0

    @property
    def visible(self) -> bool:
        return self.enabled and self._view.zoomed_out

    @property
    def region(self) -> Rect:
        """The magnified region. Its center is clamped to the visible part of the image."""
        bounds, visible = self._view.bounds, to_qrectf(self._view.get_visible_region())
        center = visible.center() if self.center is None else self.center
        x = min(max(center.x(), visible.left()), visible.right())
        y = min(max(center.y(), visible.top()), visible.bottom())
        top = max(min(round(y) - LOUPE_SIZE // 2, bounds.bottom - LOUPE_SIZE), 0)
        left = max(min(round(x) - LOUPE_SIZE // 2, bounds.right - LOUPE_SIZE), 0)
        return Rect(top, left, top + LOUPE_SIZE, left + LOUPE_SIZE).intersect_with(bounds)

    @property
    def region_center(self) -> QPointF:
        return to_qrectf(self.region).center()

    def reset_center(self) -> None:
        self.center = None

    def get_marker_rect(self) -> QRectF:
        """Return the outline of the magnified region, in viewport coordinates."""
        displayed_rect = self.get_transform().inverted()[0].mapRect(self.get_frame_rect())
        return self._view.viewportTransform().mapRect(displayed_rect)

    def get_frame_rect(self) -> QRectF:
        """Return the loupe's rect in viewport coordinates, cropped if the viewport is small.

        It is right-aligned, unless it would then cover the marker.
        """
        available_rect = self._view.viewport().rect().adjusted(_INSET, _INSET, -_INSET, -_INSET)
        height, width = (
            int(length / self._view.devicePixelRatioF()) for length in self.region.shape
        )
        width, height = (
            min(width, available_rect.width() * 2 // 5),
            min(height, available_rect.height()),
        )
        top = available_rect.top() + (available_rect.height() - height) // 2
        frame = QRectF(available_rect.left() + available_rect.width() - width, top, width, height)
        if frame.contains(self._view.viewportTransform().map(self.region_center)):
            frame.moveLeft(available_rect.left())
        return frame

    def get_transform(self) -> QTransform:
        """Return the transform from image coordinates to viewport coordinates in the loupe."""
        scale = 1 / self._view.devicePixelRatioF()
        shift = self.get_frame_rect().center() - self.region_center * scale
        return QTransform(scale, 0, 0, scale, round(shift.x()), round(shift.y()))

    def accepts_press(self, position: QPointF) -> bool:
        """Return whether a press at `position` moves the loupe; any does if nothing can pan."""
        nothing_to_pan = self._view.get_visible_region() == self._view.bounds
        return nothing_to_pan or self.get_marker_rect().adjusted(-4, -4, 4, 4).contains(position)

    def begin_drag(self, position: QPointF) -> None:
        """Start a drag: of the contents if `position` is inside the loupe, else of the marker."""
        inside = self.get_frame_rect().contains(position)
        keeps_center = inside or self.get_marker_rect().contains(position)
        self._drag_origin = (
            position,
            self.region_center if keeps_center else self._view.map_to_image(position),
        )
        self._drag_scale = self._view.devicePixelRatioF() * (-1 if inside else 1 / self._view.zoom)

    def continue_drag(self, position: QPointF) -> None:
        pointer, center = self._drag_origin
        self.center = center + (position - pointer) * self._drag_scale
        self._view.viewport().update()
