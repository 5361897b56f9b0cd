"""DNG opcode lists. Gain maps and radial vignetting corrections are supported."""

import struct
from typing import NamedTuple

import numpy as np

from srf_studio.core.arrays import Array, Rect

_FIX_VIGNETTE_RADIAL, _GAIN_MAP = 3, 9
_OPTIONAL_FLAG = 1
_OPCODE_DESCRIPTIONS = {
    **dict.fromkeys((1, 2, 14), "lens distortion correction"),
    **dict.fromkeys((4, 5), "bad pixel correction"),
}
_OPCODE_HEADER = struct.Struct(">4I")
_GAIN_MAP_HEADER = struct.Struct(">4i6I4dI")
_VIGNETTE_GRID_SIZE = 65


class GainMap(NamedTuple):
    area: Rect
    pitch: tuple[int, int]
    planes: range | None
    """The color planes that it applies to; None if it applies to the sites of a mosaic."""
    origin: tuple[float, float]
    spacing: tuple[float, float]
    """`origin` and `spacing` locate the grid, as fractions of the image's height and width."""
    gains: Array
    """(rows, columns, planes); the last plane is repeated as needed."""

    def multiply_into(self, gains: Array, rect: Rect, bounds: Rect, pattern: Array | None) -> None:
        """Multiply (3, H, W) `gains`, which cover `rect`, by the interpolated map."""
        # A map of one CFA phase starts one site inside the area that its color covers.
        area = self.area.expand_by(max(self.pitch) - 1).intersect_with(rect)
        row_weights = self._compute_weights(0, area.top, area.bottom, bounds.bottom)
        column_weights = self._compute_weights(1, area.left, area.right, bounds.right)
        for color, coverage in enumerate(self._compute_coverage(pattern)):
            if coverage:
                index = color - self.planes.start if self.planes else 0
                grid = self.gains[..., min(index, self.gains.shape[2] - 1)]
                factors = (row_weights @ grid @ column_weights.T) ** coverage
                gains[color][area.relative_to(rect).slices] *= factors

    def _compute_weights(self, axis: int, start: int, stop: int, length: int) -> Array:
        """Return the linear interpolation matrix from the grid to the pixels of one axis."""
        point_count = self.gains.shape[axis]
        positions = (np.arange(start, stop) + 0.5) / length - self.origin[axis]
        positions = (positions / (self.spacing[axis] or 1)).clip(0, point_count - 1)
        weights: Array = (1 - np.abs(positions[:, None] - np.arange(point_count))).clip(0)
        return weights.astype(np.float32)

    def _compute_coverage(self, pattern: Array | None) -> list[float]:
        """Return the fraction of each color's samples that the map applies to."""
        site_fraction = 1 / (self.pitch[0] * self.pitch[1])
        if self.planes is not None or pattern is None:
            return [site_fraction * (color in (self.planes or range(3))) for color in range(3)]
        rows = (self.area.top + self.pitch[0] * np.arange(len(pattern))) % len(pattern)
        columns = (self.area.left + self.pitch[1] * np.arange(len(pattern))) % len(pattern)
        colors = pattern[np.ix_(rows, columns)]
        return [
            site_fraction * int((colors == color).sum()) / int((pattern == color).sum())
            for color in range(3)
        ]


def parse_opcode_list(
    data: bytes, bounds: Rect, has_color_planes: bool
) -> tuple[list[GainMap], set[str]]:
    """Return the gain maps in `data`, and descriptions of its unsupported mandatory opcodes."""
    gain_maps, unsupported_descriptions, offset = [], set(), 4
    for _ in range(int.from_bytes(data[:4])):
        opcode, _, flags, length = _OPCODE_HEADER.unpack_from(data, offset)
        offset += _OPCODE_HEADER.size + length
        parameters = data[offset - length : offset]
        if opcode == _GAIN_MAP:
            gain_maps.append(_parse_gain_map(parameters, bounds, has_color_planes))
        elif opcode == _FIX_VIGNETTE_RADIAL:
            gain_maps.append(_parse_vignette(parameters, bounds))
        elif not flags & _OPTIONAL_FLAG:
            unsupported_descriptions.add(_OPCODE_DESCRIPTIONS.get(opcode, f"opcode {opcode}"))
    return gain_maps, unsupported_descriptions


def _parse_gain_map(parameters: bytes, bounds: Rect, has_color_planes: bool) -> GainMap:
    fields = _GAIN_MAP_HEADER.unpack_from(parameters)
    area, (first_plane, plane_count), grid_shape = Rect(*fields[:4]), fields[4:6], fields[8:10]
    gains = np.frombuffer(parameters, ">f4", offset=_GAIN_MAP_HEADER.size).astype(np.float32)
    if not (gains.size and np.isfinite(gains).all() and gains.min() >= 0):
        raise ValueError("A gain map must contain finite, non-negative gains.")
    return GainMap(
        area=area if area.size else bounds,
        pitch=(max(fields[6], 1), max(fields[7], 1)),
        planes=range(first_plane, first_plane + plane_count) if has_color_planes else None,
        origin=fields[12:14],
        spacing=fields[10:12],
        gains=gains.reshape(*grid_shape, fields[14]),
    )


def _parse_vignette(parameters: bytes, bounds: Rect) -> GainMap:
    """Sample the polynomial in the squared radius, which is 1 at the farthest corner."""
    *coefficients, center_x, center_y = struct.unpack(">7d", parameters)
    grid = np.linspace(0, 1, _VIGNETTE_GRID_SIZE)
    squared_radii = np.add.outer(
        ((grid - center_y) * bounds.bottom) ** 2, ((grid - center_x) * bounds.right) ** 2
    )
    gains = np.polynomial.polynomial.polyval(
        squared_radii / squared_radii.max(), [1, *coefficients]
    )
    spacing = float(grid[1])
    return GainMap(
        bounds, (1, 1), range(3), (0, 0), (spacing, spacing), gains[..., None].astype(np.float32)
    )
