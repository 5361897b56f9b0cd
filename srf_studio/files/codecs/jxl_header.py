"""The image header of a JPEG XL codestream, whose color encoding imagecodecs does not expose."""

from collections.abc import Iterable

import numpy as np

from srf_studio.files.codecs.jxl_bits import BitReader
from srf_studio.files.codecs.jxl_icc import iter_icc_fields, read_icc_profile
from srf_studio.files.color_codes import (
    BT709_PRIMARIES,
    CHROMATICITIES,
    SRGB_TRANSFER,
    create_icc_profile,
    create_matrix_profile,
    get_curve,
)
from srf_studio.files.color_spaces import D65

_Field = tuple[int, int]
"""A value and its bit count."""

_ASPECT_RATIOS = ((1, 1), (12, 10), (4, 3), (3, 2), (16, 9), (5, 4), (2, 1))
_SIZE_CHOICES = ((1, 9), (1, 13), (1, 18), (1, 30))
_GRAY, _XYB, _CUSTOM, _P3_PRIMARIES, _DISPLAY_P3_CODE = 1, 2, 2, 11, 12
_WHITE_POINTS = {1: D65, 10: (1 / 3, 1 / 3), 11: (0.314, 0.351)}
_DEPTH_FIELDS: dict[str, list[_Field]] = {
    "uint8": [(0, 3)],
    "uint16": [(0, 1), (3, 2), (15, 6)],
    "float16": [(1, 1), (1, 2), (4, 4)],
    "float32": [(1, 1), (0, 2), (7, 4)],
}


class Header:
    """The parsed header, and the bit ranges of the fields that `rewrite` replaces."""

    def __init__(self, codestream: bytes) -> None:
        self._codestream, self._bits = codestream, BitReader(codestream, 16)
        bits = self._bits
        self.pixel_count = self._read_pixel_count()
        self.bit_depth, self.is_float, self.is_xyb, self.is_gray = 8, False, True, False
        self.has_alpha = self.is_premultiplied = self.is_animated = self.has_embedded_icc = False
        self.icc = b""
        self._depth_range = self._color_range = (bits.position, bits.position)
        self._is_default = bool(bits.read())
        if not self._is_default:
            self._read_image_metadata()
        if not bits.read():  # A custom inverse opsin matrix, and upsampling weights.
            bits.read(16 * 16 if self.is_xyb and not bits.read() else 0)
            mask = bits.read(3)
            bits.read(16 * sum(count for i, count in enumerate((15, 55, 210)) if mask >> i & 1))
        self._end = bits.position
        if self.has_embedded_icc:
            self.icc = read_icc_profile(bits)

    def rewrite(self, dtype: np.dtype, icc: bytes = b"", transfer: int = SRGB_TRANSFER) -> bytes:
        """Return the codestream declaring `dtype`, and `icc` or else sRGB primaries and `transfer`.

        Only XYB data, which is independent of both, may change its dtype.
        """
        depth = _DEPTH_FIELDS[dtype.name]
        color: list[_Field] = [(0, 1), (bool(icc), 1), (self.is_gray, 2)]
        if not icc:  # D65, the primaries unless gray, an enumerated curve, and the relative intent.
            color += [
                (1, 2),
                *[(1, 2)] * (not self.is_gray),
                (0, 1),
                (2, 2),
                (transfer - 2, 4),
                (1, 2),
            ]
        (depth_start, depth_end), (color_start, color_end) = self._depth_range, self._color_range
        fields = [self._copy_bits(0, depth_start)]
        if self._is_default:  # Spell out the defaults: no extra channels, XYB and no extensions.
            fields += [(0, 2), *depth, (1, 1), (0, 2), (1, 1), *color, (0, 2)]
            color_end += 1
        else:
            fields += [*depth, self._copy_bits(depth_end, color_start), *color]
        fields += [self._copy_bits(color_end, self._end), *(iter_icc_fields(icc) if icc else ())]
        return _pack_fields(fields) + self._codestream[-(-self._bits.position // 8) :]

    def _copy_bits(self, start: int, end: int) -> _Field:
        return BitReader(self._codestream, start).read(end - start), end - start

    def _read_pixel_count(self) -> int:
        bits, is_small = self._bits, self._bits.read()

        def read_length() -> int:
            return 8 * (bits.read(5) + 1) if is_small else bits.read_u32(*_SIZE_CHOICES)

        height = read_length()
        if not (ratio := bits.read(3)):
            return height * read_length()
        numerator, denominator = _ASPECT_RATIOS[ratio - 1]
        return height * (height * numerator // denominator)

    def _read_image_metadata(self) -> None:
        bits = self._bits
        if has_extra_fields := bits.read():
            self._read_extra_fields()
        start = bits.position
        self.is_float, self.bit_depth = self._read_depth()
        self._depth_range = start, bits.position
        bits.read()
        self.has_alpha = bool(extra_channel_count := bits.read_u32(0, 1, (2, 4), (1, 12)))
        if extra_channel_count == 1 and bits.read():
            extra_channel_count = 0
        if extra_channel_count > 1 or (extra_channel_count and bits.read_enum()):
            raise NotImplementedError("channels other than color and alpha")
        if extra_channel_count:
            self._read_depth()
            bits.read_u32(0, 3, 4, (1, 3))
            bits.read(8 * bits.read_u32(0, (0, 4), (16, 5), (48, 10)))  # The channel's name.
            self.is_premultiplied = bool(bits.read())
        self.is_xyb, start = bool(bits.read()), bits.position
        if not bits.read():
            self._read_color_encoding()
        self._color_range = start, bits.position
        if has_extra_fields and not bits.read():
            bits.read(3 * 16 + 1)  # Tone mapping.
        bits.read(sum(bits.read_u64() for _ in range(bits.read_u64().bit_count())))  # Extensions.

    def _read_extra_fields(self) -> None:
        """Skip the orientation, the intrinsic size, the preview size and the animation timing."""
        bits = self._bits
        bits.read(3)
        if bits.read():
            self._read_pixel_count()
        if bits.read():
            choices = (
                (16, 32, (1, 5), (33, 9))
                if bits.read()
                else ((1, 6), (65, 8), (321, 10), (1345, 12))
            )
            bits.read_u32(*choices)
            if not bits.read(3):
                bits.read_u32(*choices)
        self.is_animated = bool(bits.read())
        if self.is_animated:
            bits.read_u32(100, 1000, (1, 10), (1, 30))
            bits.read_u32(1, 1001, (1, 8), (1, 10))
            bits.read_u32(0, (0, 3), (0, 16), (0, 32))
            bits.read()

    def _read_depth(self) -> tuple[bool, int]:
        if not self._bits.read():
            return False, self._bits.read_u32(8, 10, 12, (1, 6))
        depth = self._bits.read_u32(32, 16, 24, (1, 6))
        self._bits.read(4)
        return True, depth

    def _read_color_encoding(self) -> None:
        bits = self._bits
        self.has_embedded_icc, color_space = bool(bits.read()), bits.read_enum()
        self.is_gray = color_space == _GRAY
        if self.has_embedded_icc:
            return
        if color_space == _XYB:
            raise NotImplementedError("XYB as the output color space")
        white_code = bits.read_enum()
        white = self._read_coordinates(2) if white_code == _CUSTOM else _WHITE_POINTS[white_code]
        code = BT709_PRIMARIES if self.is_gray else bits.read_enum()
        primaries = self._read_coordinates(6) if code == _CUSTOM else CHROMATICITIES[code][2:]
        gamma, transfer = (1e7 / bits.read(24), 0) if bits.read() else (0, bits.read_enum())
        bits.read_enum()  # The rendering intent.
        if gamma or code == _CUSTOM or white != D65:
            chromaticities = None if self.is_gray else (*white, *primaries)
            self.icc = create_matrix_profile(chromaticities, gamma or get_curve(transfer))
        elif (code, transfer) != (BT709_PRIMARIES, SRGB_TRANSFER):
            code = _DISPLAY_P3_CODE if code == _P3_PRIMARIES else code
            self.icc = create_icc_profile(code, transfer, is_color=not self.is_gray)

    def _read_coordinates(self, count: int) -> tuple[float, ...]:
        choices = ((0, 19), (2**19, 19), (2**20, 20), (2**21, 21))
        values = [self._bits.read_u32(*choices) for _ in range(count)]
        return tuple((-(value + 1) // 2 if value % 2 else value // 2) / 1e6 for value in values)


def _pack_fields(fields: Iterable[_Field]) -> bytes:
    packed = position = 0
    for value, count in fields:
        packed, position = packed | value << position, position + count
    return packed.to_bytes(-(-position // 8), "little")
