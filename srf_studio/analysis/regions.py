"""Named polygonal regions to measure, and their import from ImageJ and Fiji."""

import math
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

from srf_studio.core.arrays import Array, Mask, Rect
from srf_studio.core.errors import InvalidInputError
from srf_studio.files.errors import PathLike, UnusableFileError, translate_io_errors

if TYPE_CHECKING:
    from roifile import ImagejRoi

_OVAL_VERTEX_COUNT = 720
_MAX_COORDINATE = 2**31
_POLYGON_TYPES = ("POLYGON", "FREEHAND", "TRACED")


class PolygonRegion(NamedTuple):
    """The pixels whose centers are inside an odd number of `outlines`, as in ImageJ."""

    name: str
    outlines: tuple[Array, ...]
    """(N, 2) arrays of x and y. The top-left pixel spans (0, 0) to (1, 1)."""

    @classmethod
    def from_outlines(cls, name: str, *outlines: ArrayLike) -> Self:
        """Validate `outlines`, each a sequence of (x, y) vertices."""
        arrays = tuple(np.asarray(outline, np.float64) for outline in outlines)
        if not arrays or not all(
            len(array) >= 3 and (np.abs(array) < _MAX_COORDINATE).all() for array in arrays
        ):
            raise InvalidInputError(f"{name} must have 3 or more vertices with finite coordinates.")
        return cls(name, arrays)

    @classmethod
    def from_rect(cls, name: str, rect: Rect) -> Self:
        """Return the region that contains exactly the pixels of `rect`."""
        top, left, bottom, right = rect
        return cls.from_outlines(name, [(left, top), (right, top), (right, bottom), (left, bottom)])

    @property
    def bounds(self) -> Rect:
        vertices = np.concatenate(self.outlines)
        left, top = map(math.floor, vertices.min(axis=0))
        right, bottom = map(math.ceil, vertices.max(axis=0))
        return Rect(top, left, bottom, right)

    @property
    def vertex_bytes(self) -> tuple[bytes, ...]:
        """A hashable key that is equal for regions with the same outlines."""
        return tuple(outline.tobytes() for outline in self.outlines)

    def transform_vertices(self, matrix: ArrayLike) -> Self:
        """Return the region under the affine 3×3 `matrix`, which acts on (x, y, 1)."""
        affine = np.asarray(matrix)[:2]
        outlines = (outline @ affine[:, :2].T + affine[:, 2] for outline in self.outlines)
        return self._replace(outlines=tuple(outlines))

    def rasterize_tile(self, tile: Rect) -> Mask:
        """Return which pixels of `tile` belong to the region."""
        height, width = tile.shape
        crossing_counts = np.zeros((height, width + 1), np.uint8)
        for outline in self.outlines:
            x0, y0 = (outline - (tile.left + 0.5, tile.top + 0.5)).T
            x1, y1 = np.roll(x0, 1), np.roll(y0, 1)
            row_indices = np.arange(height)[:, None]
            rows, edges = np.nonzero((y0 < row_indices) != (y1 < row_indices))
            x = x0[edges] + (rows - y0[edges]) * (x1 - x0)[edges] / (y1 - y0)[edges]
            np.add.at(crossing_counts, (rows, (np.floor(x) + 1).clip(0, width).astype(int)), 1)
        mask: Mask = crossing_counts[:, :-1].cumsum(axis=1, dtype=np.uint8) % 2 == 1
        return mask


def read_rois(path: PathLike) -> list[PolygonRegion]:
    """Read ImageJ regions of interest.

    Parameters
    ----------
    path : str or path-like
        A .roi file, the ROI Manager's .zip file, or an ImageJ .tif file with an overlay.

    Returns
    -------
    list of PolygonRegion
        One region for each ROI, with its name.

    Raises
    ------
    OSError
        If the file is unreadable, has no ROI, or has one without an area, such as a line.
    """
    from roifile import roiread

    with translate_io_errors("read", path, fallback_cause="it is not an ImageJ ROI file"):
        content = roiread(path)
        rois = content if isinstance(content, list) else [content]
        if not rois:
            raise UnusableFileError("it contains no ROI")
        return [_convert_roi(roi, roi.name or Path(path).stem) for roi in rois]


def _convert_roi(roi: "ImagejRoi", name: str) -> PolygonRegion:
    roi_type = roi.roitype.name
    if roi.composite or roi_type in _POLYGON_TYPES:
        return PolygonRegion.from_outlines(name, *roi.coordinates(multi=True))
    if roi_type not in ("RECT", "OVAL"):
        raise UnusableFileError(f"the ROI {name} is of type {roi_type.lower()}, which has no area")
    top, left, bottom, right = (
        (roi.yd, roi.xd, roi.yd + roi.heightd, roi.xd + roi.widthd)
        if roi.subpixelrect
        else (roi.top, roi.left, roi.bottom, roi.right)
    )
    size = np.array([right - left, bottom - top])
    # An oval is a rectangle whose corner arcs span its whole size.
    radii = (size if roi_type == "OVAL" else np.minimum(size, roi.rounded_rect_arc_size)) / 2
    angles = (np.arange(_OVAL_VERTEX_COUNT) + 0.5) * (2 * np.pi / _OVAL_VERTEX_COUNT)
    directions = np.column_stack([np.cos(angles), np.sin(angles)])
    arc_centers = (left, top) + size / 2 + np.sign(directions) * (size / 2 - radii)
    return PolygonRegion.from_outlines(name, arc_centers + directions * radii)
