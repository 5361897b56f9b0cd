"""ICC profiles equivalent to ITU-T H.273 color codes (CICP), or to a gamma and chromaticities.

A profile made from codes repeats them in its `cicp` tag, so they survive any format that holds ICC.
"""

import struct
from typing import NamedTuple

import numpy as np

from srf_studio.core.arrays import Array
from srf_studio.core.picture import RGB, Picture
from srf_studio.files.color_spaces import D65, SRGB

BT709_PRIMARIES, LINEAR_TRANSFER, SRGB_TRANSFER, PQ_TRANSFER, HLG_TRANSFER = 1, 8, 13, 16, 18
_ILLUMINANT_C = (0.310, 0.316)
CHROMATICITIES: dict[int, tuple[float, ...]] = {
    BT709_PRIMARIES: (*D65, 0.640, 0.330, 0.300, 0.600, 0.150, 0.060),
    4: (*_ILLUMINANT_C, 0.670, 0.330, 0.210, 0.710, 0.140, 0.080),
    5: (*D65, 0.640, 0.330, 0.290, 0.600, 0.150, 0.060),
    6: (*D65, 0.630, 0.340, 0.310, 0.595, 0.155, 0.070),
    7: (*D65, 0.630, 0.340, 0.310, 0.595, 0.155, 0.070),
    9: (*D65, 0.708, 0.292, 0.170, 0.797, 0.131, 0.046),
    11: (0.314, 0.351, 0.680, 0.320, 0.265, 0.690, 0.150, 0.060),
    12: (*D65, 0.680, 0.320, 0.265, 0.690, 0.150, 0.060),
}
"""The x and y of white, red, green and blue, by primaries code."""
_GAMMAS = {4: 2.2, 5: 2.8, LINEAR_TRANSFER: 1.0, 17: 2.6}
_TAG_TABLE_START = 132
_HDR_WHITE_NITS = 203
_TONE_MAP_KNEE = 0.5


class ColorCodes(NamedTuple):
    primaries: int
    transfer: int

    @property
    def is_hdr(self) -> bool:
        return self.transfer in (PQ_TRANSFER, HLG_TRANSFER)


def apply_color_codes(picture: Picture, codes: ColorCodes) -> Picture:
    """Attach the profile equivalent to `codes`, unless they mean sRGB or are unspecified."""
    is_color = picture.samples[:3] == RGB
    has_other_gamut = is_color and codes.primaries in set(CHROMATICITIES) - {BT709_PRIMARIES}
    if has_other_gamut or codes.is_hdr or codes.transfer in _GAMMAS:
        return picture.with_metadata(icc=create_icc_profile(*codes, is_color=is_color))
    return picture


def create_icc_profile(primaries: int, transfer: int, *, is_color: bool = True) -> bytes:
    """Return a profile for H.273 codes. The curve of PQ and HLG is a tone map to SDR."""
    chromaticities = CHROMATICITIES.get(primaries, CHROMATICITIES[BT709_PRIMARIES])
    profile = create_matrix_profile(chromaticities if is_color else None, get_curve(transfer))
    (tag_count,) = struct.unpack_from(">L", profile, _TAG_TABLE_START - 4)
    table_end = _TAG_TABLE_START + 12 * tag_count
    tags = struct.iter_unpack(">4sLL", profile[_TAG_TABLE_START:table_end])
    body = profile[table_end:] + bytes(-len(profile) % 4)
    cicp_offset = table_end + 12 + len(body)
    return b"".join(
        [
            struct.pack(">L", cicp_offset + 12) + profile[4 : _TAG_TABLE_START - 4],
            struct.pack(">L", tag_count + 1),
            *(struct.pack(">4sLL", name, offset + 12, size) for name, offset, size in tags),
            struct.pack(">4sLL", b"cicp", cicp_offset, 12),
            body,
            b"cicp\0\0\0\0" + bytes([primaries, transfer, 0, 1]),
        ]
    )


def create_matrix_profile(chromaticities: tuple[float, ...] | None, curve: float | Array) -> bytes:
    """Return an RGB profile, or a gray one if `chromaticities` is None.

    `curve` is a decoding exponent, or a table of linear values from 0 to 1.
    """
    import imagecodecs

    points = [(*xy, 1.0) for xy in np.reshape(chromaticities or D65, (-1, 2)).tolist()]
    table = np.rint(curve * 65535).astype(np.uint16) if isinstance(curve, np.ndarray) else None
    profile = imagecodecs.cms_profile(
        "rgb" if chromaticities else "gray",
        whitepoint=points[0],
        primaries=[value for point in points[1:] for value in point] or None,
        transferfunction=table,
        gamma=None if isinstance(curve, np.ndarray) else curve,
    )
    # A fixed creation date makes equal profiles compare equal.
    return profile[:24] + struct.pack(">6H", 2026, 1, 1, 0, 0, 0) + profile[36:]


def get_color_codes(icc: bytes) -> ColorCodes | None:
    """Return the codes in the `cicp` tag of `icc`, if it has one."""
    start = icc.find(b"cicp\0\0\0\0", _TAG_TABLE_START)
    return ColorCodes(*icc[start + 8 : start + 10]) if 0 < start <= len(icc) - 12 else None


def convert_gray_profile_to_rgb(icc: bytes) -> bytes:
    """Return an RGB profile with the curve of the gray profile `icc`; b"" if that is invalid."""
    import imagecodecs

    try:
        linear = imagecodecs.cms_transform(
            np.linspace(0, 1, 1024, dtype=np.float32)[None],
            icc,
            create_matrix_profile(None, 1.0),
            colorspace="gray",
            outcolorspace="gray",
        )
    except imagecodecs.CmsError:
        return b""
    return create_matrix_profile(CHROMATICITIES[BT709_PRIMARIES], linear[0].clip(0, 1))


def decode_to_linear(color: Array, icc: bytes) -> Array:
    """Convert (H, W, 1 or 3) float32 `color` to linear sRGB. An invalid `icc` means sRGB."""
    import imagecodecs

    is_gray = color.shape[2] == 1
    space = "gray" if is_gray else "rgb"
    try:
        return imagecodecs.cms_transform(
            np.ascontiguousarray(color[..., 0] if is_gray else color),
            icc,
            create_matrix_profile(None if is_gray else CHROMATICITIES[BT709_PRIMARIES], 1.0),
            colorspace=space,
            outcolorspace=space,
        ).reshape(color.shape)
    except imagecodecs.CmsError:
        return SRGB.decode(color)


def get_curve(transfer: int) -> float | Array:
    """Return the decoding curve of a transfer code, in the form of `create_matrix_profile`."""
    if transfer in _GAMMAS:
        return _GAMMAS[transfer]
    encoded = np.linspace(0, 1, 1024)
    if transfer == PQ_TRANSFER:
        power = encoded ** (32 / 2523)
        ratio = np.maximum(power - 107 / 128, 0) / (2413 / 128 - 2392 / 128 * power)
        nits = 10_000 * ratio ** (8192 / 1305)
    elif transfer == HLG_TRANSFER:
        upper = (np.exp((encoded - 0.55991073) / 0.17883277) + 0.28466892) / 12
        nits = 1000 * np.where(encoded <= 0.5, encoded**2 / 3, upper) ** 1.2
    else:  # Viewers also show the video curves, such as BT.709's, as sRGB.
        return SRGB.decode(encoded)
    linear = nits / _HDR_WHITE_NITS
    excess = np.maximum(linear - _TONE_MAP_KNEE, 0)
    tone_mapped: Array = linear - excess + excess / (1 + excess / (1 - _TONE_MAP_KNEE))
    return tone_mapped
