"""A cache of display tiles, rendered when they become visible and invalidated on change."""

import time
from collections import OrderedDict
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
from PySide6.QtCore import QRectF
from PySide6.QtGui import QImage, QPainter

from srf_studio.core.arrays import Array, Rect
from srf_studio.gui.canvas.pyramid import compute_bounding_rect, scale_rect_to_level
from srf_studio.gui.canvas.zoom_view import to_qrectf

RenderFunction = Callable[[Rect, int], QImage]
"""Renders a region of the image, downsampled by 2**level."""

_TILE_SIZE = 256
_MAX_CACHED_TILES = 600  # Enough for a 4K screen just above half size.
_FORMATS = {
    1: QImage.Format.Format_Grayscale8,
    3: QImage.Format.Format_RGB888,
    4: QImage.Format.Format_RGBA8888,
}


def to_qimage(pixels: Array, *, premultiplied: bool = True) -> QImage:
    """Copy gray, RGB or RGBA uint8 `pixels` to a QImage in a format that Qt draws quickly."""
    pixels = np.ascontiguousarray(np.atleast_3d(pixels))
    height, width, samples = pixels.shape
    image = QImage(pixels.data, width, height, width * samples, _FORMATS[samples])
    alpha = (
        QImage.Format.Format_ARGB32_Premultiplied if premultiplied else QImage.Format.Format_ARGB32
    )
    return image.convertToFormat(alpha if samples == 4 else QImage.Format.Format_RGB32)


def _rects_overlap(a: Rect, b: Rect) -> bool:
    """Test for overlap without building the intersection, as this runs for every cached tile."""
    return max(a[0], b[0]) < min(a[2], b[2]) and max(a[1], b[1]) < min(a[3], b[3])


@dataclass
class _Tile:
    image: QImage
    dirty_region: Rect | None = None


class Layer:
    def __init__(self, bounds: Rect, render: RenderFunction) -> None:
        self.bounds = bounds
        self._render = render
        self._tiles: OrderedDict[tuple[Rect, int], _Tile] = OrderedDict()

    def invalidate_region(self, region: Rect | None = None) -> None:
        """Mark `region` (default: all) as dirty. Dirty tiles are drawn until re-rendered."""
        for (tile_rect, level), tile in self._tiles.items():
            if region is None or _rects_overlap(region, tile_rect):
                dirty_part = (
                    tile_rect
                    if region is None
                    else region.align_to_grid(1 << level).intersect_with(tile_rect)
                )
                tile.dirty_region = (
                    dirty_part
                    if tile.dirty_region is None
                    else compute_bounding_rect(dirty_part, tile.dirty_region)
                )

    def render_dirty_tiles(self, visible: Rect, level: int, time_budget_seconds: float) -> bool:
        """Render the missing or dirty tiles in `visible`, at least one per call.

        Return False if `time_budget_seconds` elapsed before all were rendered.
        """
        deadline, deadline_passed = time.perf_counter() + time_budget_seconds, False
        for tile_rect in self._iter_tile_rects(visible, level):
            tile = self._tiles.get((tile_rect, level))
            if tile is None or tile.dirty_region is not None:
                if deadline_passed:
                    return False
                self._render_tile(tile_rect, level, tile)
                deadline_passed = time.perf_counter() > deadline
        return True

    def draw_tiles(self, painter: QPainter, visible: Rect, level: int) -> None:
        """Paint in image coordinates, substituting a coarser tile for a missing one."""
        for tile_rect in self._iter_tile_rects(visible, level):
            if (tile := self._tiles.get((tile_rect, level))) is None:
                self._draw_coarser_tile(painter, tile_rect, level)
            else:
                self._tiles.move_to_end((tile_rect, level))
                painter.drawImage(to_qrectf(tile_rect), tile.image)

    def _iter_tile_rects(self, visible: Rect, level: int) -> Iterator[Rect]:
        tile_size = _TILE_SIZE << level
        return (
            visible.align_to_grid(tile_size)
            .intersect_with(self.bounds)
            .iter_tiles(tile_size, tile_size)
            if visible.size
            else iter(())
        )

    def _render_tile(self, tile_rect: Rect, level: int, tile: _Tile | None) -> None:
        if tile is None or tile.dirty_region is None or tile.dirty_region == tile_rect:
            self._tiles[tile_rect, level] = _Tile(self._render(tile_rect, level))
            self._tiles.move_to_end((tile_rect, level))
            if len(self._tiles) > _MAX_CACHED_TILES:
                self._tiles.popitem(last=False)
            return
        corner = scale_rect_to_level(tile.dirty_region.relative_to(tile_rect), level)
        with QPainter(tile.image) as painter:
            painter.setCompositionMode(QPainter.CompositionMode.CompositionMode_Source)
            painter.drawImage(corner.left, corner.top, self._render(tile.dirty_region, level))
        tile.dirty_region = None

    def _draw_coarser_tile(self, painter: QPainter, tile_rect: Rect, level: int) -> None:
        for coarser_level in range(level + 1, max(self.bounds.shape).bit_length()):
            parent = tile_rect.align_to_grid(_TILE_SIZE << coarser_level).intersect_with(
                self.bounds
            )
            if (tile := self._tiles.get((parent, coarser_level))) is not None:
                source = to_qrectf(
                    scale_rect_to_level(tile_rect.relative_to(parent), coarser_level)
                )
                painter.drawImage(to_qrectf(tile_rect), tile.image, QRectF(source))
                return
