"""Standard RGB color spaces: their matrices, transfer functions and ICC profiles."""

import struct
from typing import NamedTuple

import numpy as np

from srf_studio.core.arrays import Array

Chromaticity = tuple[float, float]

D50: Chromaticity = (0.345703, 0.358539)
D65: Chromaticity = (0.3127, 0.3290)
_BRADFORD = np.array(
    [[0.8951, 0.2664, -0.1614], [-0.7502, 1.7135, 0.0367], [0.0389, -0.0685, 1.0296]]
)
_ICC_HEADER_BYTES = 128


def convert_xy_to_xyz(chromaticity: Chromaticity) -> Array:
    """Return the XYZ coordinates of `chromaticity` at Y = 1."""
    x, y = chromaticity
    return np.array([x / y, 1, (1 - x - y) / y])


class ColorSpace(NamedTuple):
    label: str
    primaries: tuple[Chromaticity, Chromaticity, Chromaticity]
    white: Chromaticity
    gamma: float | None
    """None for the sRGB transfer function."""

    def compute_xyz_matrix(self, white: Chromaticity = D65) -> Array:
        """Return the matrix from linear RGB to XYZ, with a Bradford adaptation to `white`."""
        primaries = np.column_stack([convert_xy_to_xyz(primary) for primary in self.primaries])
        source, target = convert_xy_to_xyz(self.white), convert_xy_to_xyz(white)
        cone_ratios = np.diag((_BRADFORD @ target) / (_BRADFORD @ source))
        adaptation = np.linalg.inv(_BRADFORD) @ cone_ratios @ _BRADFORD
        matrix: Array = adaptation @ (primaries * np.linalg.solve(primaries, source))
        return matrix

    def encode(self, linear: Array) -> Array:
        """Apply the transfer function to `linear` values from 0 to 1."""
        if self.gamma:
            return linear ** (1 / self.gamma)
        return np.where(linear < 0.0031308, 12.92 * linear, 1.055 * linear ** (1 / 2.4) - 0.055)

    def decode(self, encoded: Array) -> Array:
        """Invert `encode`."""
        if self.gamma:
            return encoded**self.gamma
        return np.where(encoded < 0.04045, encoded / 12.92, ((encoded + 0.055) / 1.055) ** 2.4)

    def create_icc_profile(self) -> bytes:
        """Return an ICC version 2 display profile. Equal spaces give equal bytes."""
        curve = (
            np.array([self.gamma * 256])
            if self.gamma
            else self.decode(np.linspace(0, 1, 1024)) * 65535
        )
        curve_tag = struct.pack(">4s4xI", b"curv", len(curve))
        curve_tag += np.rint(curve).astype(">u2").tobytes()
        label = self.label.encode() + b"\0"
        colorants = self.compute_xyz_matrix(D50).T
        tags = {
            b"desc": struct.pack(">4s4xI", b"desc", len(label)) + label + bytes(78),
            b"cprt": b"text\0\0\0\0No copyright, use freely\0",
            b"wtpt": b"XYZ \0\0\0\0" + _pack_fixed_point(convert_xy_to_xyz(D50)),
        }
        for channel, colorant in zip((b"r", b"g", b"b"), colorants, strict=True):
            tags[channel + b"XYZ"] = b"XYZ \0\0\0\0" + _pack_fixed_point(colorant)
            tags[channel + b"TRC"] = curve_tag
        return _pack_icc_profile(tags)


COLOR_SPACES = {
    "srgb": ColorSpace("sRGB", ((0.64, 0.33), (0.30, 0.60), (0.15, 0.06)), D65, None),
    "display-p3": ColorSpace("Display P3", ((0.68, 0.32), (0.265, 0.69), (0.15, 0.06)), D65, None),
    "adobe-rgb": ColorSpace(
        "Adobe RGB (1998) compatible", ((0.64, 0.33), (0.21, 0.71), (0.15, 0.06)), D65, 563 / 256
    ),
    "prophoto": ColorSpace(
        "ProPhoto RGB", ((0.7347, 0.2653), (0.1596, 0.8404), (0.0366, 0.0001)), D50, 461 / 256
    ),
}
SRGB = COLOR_SPACES["srgb"]


def _pack_fixed_point(values: Array) -> bytes:
    return bytes(np.rint(values * 65536).astype(">i4").tobytes())


def _pack_icc_profile(tags: dict[bytes, bytes]) -> bytes:
    table, body = struct.pack(">I", len(tags)), b""
    body_offset = _ICC_HEADER_BYTES + 4 + 12 * len(tags)
    for signature, data in tags.items():
        if data not in body:  # The three channels share one curve.
            body += data + bytes(-len(data) % 4)
        table += struct.pack(">4s2I", signature, body_offset + body.index(data), len(data))
    size, version, creation_date = body_offset + len(body), 0x02100000, (2025, 1, 1, 0, 0, 0)
    header = struct.pack(">I4xI12s6H4s28x", size, version, b"mntrRGB XYZ ", *creation_date, b"acsp")
    header += _pack_fixed_point(convert_xy_to_xyz(D50))
    return header.ljust(_ICC_HEADER_BYTES, b"\0") + table + body
