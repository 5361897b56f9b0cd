"""AVIF codec. Uses Pillow, except for 10- and 12-bit pixels, which Pillow reduces to 8 bits."""

import re
import struct
from typing import IO

import imagecodecs
import numpy as np
from PIL import AvifImagePlugin

from srf_studio.core.arrays import Rect
from srf_studio.core.picture import Picture
from srf_studio.files.codecs import pillow
from srf_studio.files.codecs.avif_items import insert_metadata
from srf_studio.files.codecs.isobmff import (
    apply_container_metadata,
    get_primary_properties,
    iter_boxes,
)
from srf_studio.files.color_codes import (
    BT709_PRIMARIES,
    SRGB_TRANSFER,
    ColorCodes,
    create_icc_profile,
    get_color_codes,
)
from srf_studio.files.conversion import select_avif_depth
from srf_studio.files.formats import EncodingOptions
from srf_studio.files.levels import Levels, rescale_to_dtype

_HIGH_DEPTH_FLAG, _TWELVE_BIT_FLAG = 0x40, 0x20
_UNSPECIFIED_CODES = ColorCodes(2, 2)
_SPEED = 8


def decode_image(file: IO[bytes]) -> Picture:
    data = file.read()
    file.seek(0)
    image = AvifImagePlugin.AvifImageFile(file)
    flags = data[data.index(b"av1C") + 6]  # Neither library exposes the bit depth.
    high_depth_pixels = white = None
    if flags & _HIGH_DEPTH_FLAG:
        pillow.check_header(image)
        white = 4095 if flags & _TWELVE_BIT_FLAG else 1023
        high_depth_pixels = pillow.rescale_to_uint16(imagecodecs.avif_decode(data), white)
    boxes = dict(iter_boxes(data))
    crop = _get_clean_aperture(get_primary_properties(boxes))
    picture = pillow.decode_frames(image, high_depth_pixels, crop).with_metadata(maximum=white)
    return apply_container_metadata(picture, boxes)


def _get_clean_aperture(properties: dict[bytes, bytes]) -> Rect | None:
    """Return the `clap` crop, which precedes the rotation. Neither library applies it."""
    if b"clap" not in properties or b"ispe" not in properties:
        return None
    full_width, full_height = struct.unpack_from(">LL", properties[b"ispe"], 4)
    fractions = struct.iter_unpack(">lL", properties[b"clap"][:32])
    width, height, x_offset, y_offset = (value / (scale or 1) for value, scale in fractions)
    left = round(x_offset + (full_width - width) / 2)
    top = round(y_offset + (full_height - height) / 2)
    crop = Rect(top, left, top + round(height), left + round(width))
    is_inside = crop.intersect_with(Rect(0, 0, full_height, full_width)) == crop
    return crop if crop.size and is_inside else None


def encode_image(file: IO[bytes], picture: Picture, encoding: EncodingOptions) -> None:
    chroma_subsampling = "4:2:0" if encoding.subsampling else "4:4:4"
    icc = picture.metadata.icc
    codes = get_color_codes(icc)
    if codes and icc == create_icc_profile(*codes, is_color="grey" not in picture.samples):
        picture = picture.with_metadata(icc=b"")  # A profile would override HDR codes.
    if picture.pixels.dtype != np.uint8:
        file.write(_encode_high_depth(picture, encoding, codes))
        return
    encoded = pillow.encode_frames(
        picture,
        "AVIF",
        quality=encoding.quality or pillow.DEFAULT_QUALITY,
        subsampling="4:0:0" if "grey" in picture.samples else chroma_subsampling,
        speed=_SPEED,
    )
    if codes:  # Pillow has no option for them.
        for match in list(re.finditer(b"colrnclx", encoded[: encoded.index(b"mdat")])):
            struct.pack_into(">HH", encoded, match.end(), *codes)
    file.write(encoded)


def _encode_high_depth(
    picture: Picture, encoding: EncodingOptions, codes: ColorCodes | None
) -> bytes:
    bits = select_avif_depth(picture)
    pixels = picture.get_frame(picture.list_frames()[0])
    pixels = rescale_to_dtype(pixels, Levels(0, 65535**2 / (2**bits - 1)), np.uint16)
    srgb_codes = ColorCodes(BT709_PRIMARIES, SRGB_TRANSFER)
    codes = _UNSPECIFIED_CODES if picture.metadata.icc else codes or srgb_codes
    encoded = imagecodecs.avif_encode(
        pixels,
        encoding.quality or pillow.DEFAULT_QUALITY,
        speed=_SPEED,
        bitspersample=bits,
        pixelformat="yuv420" if encoding.subsampling else "yuv444",
        primaries=codes.primaries,
        transfer=codes.transfer,
    )
    return insert_metadata(bytes(encoded), picture.metadata)
