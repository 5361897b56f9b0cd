"""The mask overlay as colored tiles, including shapes not yet committed to the mask."""

from collections.abc import Callable
from typing import NamedTuple

import cv2
import numpy as np
from PySide6.QtGui import QColor, QImage, QPainter

from srf_studio.core.arrays import Array, Rect
from srf_studio.core.masks import FULL_WEIGHT
from srf_studio.gui.canvas.canvas import Canvas
from srf_studio.gui.canvas.layer import Layer
from srf_studio.gui.canvas.pyramid import get_level_shape
from srf_studio.gui.canvas.shapes import Shape


class MaskEdit(NamedTuple):
    shape: Shape
    additive: bool


class MaskOverlay:
    def __init__(self, canvas: Canvas, mask: Callable[[], Array | None], color: QColor) -> None:
        """`mask` returns the current mask, or None if there is none, which skips rendering."""
        self.color = color
        self._canvas = canvas
        self._mask = mask
        self._layer: Layer | None = None
        self._pending: list[MaskEdit] = []

    def reset_layer(self, bounds: Rect | None) -> None:
        self._pending.clear()
        self._layer = None if bounds is None else Layer(bounds, self._render_tile)
        self._canvas.set_mask_layer(None)

    def set_color(self, color: QColor) -> None:
        self.color = color
        self.redraw_region()

    def add_pending_edit(self, mask_edit: MaskEdit) -> None:
        if mask_edit not in self._pending:
            self._pending.append(mask_edit)
            self.redraw_region(mask_edit.shape.region)

    def remove_pending_edit(self, mask_edit: MaskEdit) -> None:
        if mask_edit in self._pending:
            self._pending.remove(mask_edit)
            self.redraw_region(mask_edit.shape.region)

    def redraw_region(self, region: Rect | None = None) -> None:
        if (layer := self._layer) is not None:
            unused = not self._pending and self._mask() is None
            self._canvas.set_mask_layer(None if unused else layer)
            layer.invalidate_region(region)
            self._canvas.update_region(region or layer.bounds)

    def _render_tile(self, region: Rect, level: int) -> QImage:
        mask = self._mask()
        mask_edits = [
            mask_edit for mask_edit in self._pending if mask_edit.shape.intersects_region(region)
        ]
        height, width = get_level_shape(region.shape, level)
        image = QImage(width, height, QImage.Format.Format_ARGB32_Premultiplied)
        image.fill(0)
        if mask is not None and (bits := mask[region.slices]).any():
            pixels = np.frombuffer(image.bits(), np.uint32).reshape(height, width)
            weights = np.linspace(0, 1, 2 if mask.dtype == bool else FULL_WEIGHT + 1)
            bgra = self.color.blue(), self.color.green(), self.color.red(), 255
            premultiplied_colors = np.outer(weights, bgra).astype(np.uint8).view("<u4").ravel()
            pixels[:] = premultiplied_colors[_downsample_mask(bits.view(np.uint8), level)]
        with QPainter(image) as painter:
            painter.setCompositionMode(QPainter.CompositionMode.CompositionMode_Source)
            painter.scale(0.5**level, 0.5**level)
            painter.translate(-region.left, -region.top)
            for shape, additive in mask_edits:
                shape.paint_region(painter, self.color if additive else QColor(0, 0, 0, 0), region)
        return image


def _downsample_mask(bits: Array, level: int) -> Array:
    """Downsample `bits` by 2**level with the maximum, so single pixels stay visible."""
    factor = 1 << level
    rows = bits[::factor].copy()
    for offset in range(1, factor):
        lower = bits[offset::factor]
        np.maximum(rows[: len(lower)], lower, out=rows[: len(lower)])
    dilated = cv2.dilate(rows, np.ones((1, factor), np.uint8), anchor=(0, 0))
    return dilated[:, ::factor]
