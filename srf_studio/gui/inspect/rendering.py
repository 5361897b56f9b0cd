"""The region, pyramid level and result type for rendering a map in a worker thread."""

import math
from typing import NamedTuple

from srf_studio.analysis.colormaps import ColorScale
from srf_studio.core.arrays import Rect
from srf_studio.gui.canvas.zoom_view import ZoomView
from srf_studio.gui.inspect.overlay import OverlayImage

_MAX_CELL_COUNT = 400_000
_PAN_MARGIN_POINTS = 40  # Points.


def choose_pyramid_level(view: ZoomView) -> int:
    """Return the lowest level with at most `_MAX_CELL_COUNT` visible cells, or 0 if zoom >= 1."""
    size = view.get_visible_region().size
    if view.zoom >= 1 or size <= _MAX_CELL_COUNT:
        return 0
    return math.ceil(math.log(size / _MAX_CELL_COUNT, 4))


def compute_render_region(view: ZoomView, alignment: int) -> Rect:
    """Return the visible region plus a margin, so that panning rarely exposes an edge."""
    margin = math.ceil(_PAN_MARGIN_POINTS * view.devicePixelRatioF() / view.zoom)
    return (
        view.get_visible_region()
        .expand_by(margin)
        .align_to_grid(alignment)
        .intersect_with(view.bounds)
    )


class RenderResult(NamedTuple):
    images: list[OverlayImage]
    scale: ColorScale | None
    note_text: str
    show_wheel: bool = False
    hide_image: bool = False
