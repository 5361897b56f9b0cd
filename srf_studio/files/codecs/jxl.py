"""JPEG XL: pixels through imagecodecs; the color encoding, EXIF and XMP from the file itself."""

from typing import IO

import imagecodecs
import numpy as np

from srf_studio.core.arrays import Array
from srf_studio.core.metadata import GAIN_MAP, Attachment
from srf_studio.core.picture import RGB, Picture
from srf_studio.core.threads import get_core_count
from srf_studio.files.codecs import pillow
from srf_studio.files.codecs.isobmff import create_box, iter_boxes
from srf_studio.files.codecs.jxl_header import Header
from srf_studio.files.codecs.tiff_color import scale_by_alpha
from srf_studio.files.color_codes import (
    BT709_PRIMARIES,
    LINEAR_TRANSFER,
    SRGB_TRANSFER,
    create_icc_profile,
)
from srf_studio.files.exif_directories import EXIF_PREFIX
from srf_studio.files.formats import EncodingOptions, check_pixel_count
from srf_studio.files.levels import Levels, get_full_scale, rescale_to_dtype

_CODESTREAM_SIGNATURE = b"\xff\x0a"
_CONTAINER_HEADER = create_box(b"JXL ", b"\r\n\x87\n") + create_box(b"ftyp", b"jxl \0\0\0\0jxl ")
_MAX_METADATA_BYTES = 2**24
_EFFORT = 3


def decode_image(file: IO[bytes]) -> Picture:
    codestream, boxes = _split_container(file.read())
    header = Header(codestream)
    check_pixel_count(header.pixel_count)
    if header.is_xyb and header.has_embedded_icc:
        # libjxl converts only to enumerated color spaces, so the profile is applied here.
        codestream = header.rewrite(np.dtype("f4"), transfer=LINEAR_TRANSFER)
        linear = imagecodecs.jpegxl_decode(codestream)
        pixels = _convert_color(
            linear, _get_srgb_profile(header.is_gray, LINEAR_TRANSFER), header.icc, header.has_alpha
        )
        if not header.is_float:
            pixels = rescale_to_dtype(pixels, Levels(0, 1), "u1" if header.bit_depth <= 8 else "u2")
    else:
        pixels = imagecodecs.jpegxl_decode(codestream)
        if not header.is_float and header.bit_depth != 8 * pixels.itemsize:
            pixels = rescale_to_dtype(pixels, Levels(0, 2**header.bit_depth - 1), pixels.dtype)
    exif = boxes.get(b"Exif", b"")
    info = {
        "icc_profile": header.icc,
        "xmp": boxes.get(b"xml "),
        "exif": exif[4 + int.from_bytes(exif[:4]) :],
    }
    is_stack = pixels.ndim > 2 + (header.has_alpha or not header.is_gray)
    # libjxl has already applied the orientation, so ignore the EXIF tag.
    picture = pillow.create_picture(pixels, info, animated=is_stack, exif_orientation=1)
    if header.is_premultiplied:
        scale_by_alpha(picture, -1)
    kinds = [GAIN_MAP] * (b"jhgm" in boxes) + ["frame timing"] * is_stack
    return picture.with_metadata(attachments=tuple(map(Attachment, kinds)))


def encode_image(file: IO[bytes], picture: Picture, encoding: EncodingOptions) -> None:
    metadata, is_gray = picture.metadata, picture.samples[:3] != RGB
    pixels = picture.get_frame(picture.list_frames()[0])
    dtype = pixels.dtype.newbyteorder("=")
    pixels = np.ascontiguousarray(pixels[..., 0] if len(picture.samples) == 1 else pixels, dtype)
    icc = metadata.icc if _is_valid_profile(metadata.icc, is_gray) else b""
    is_lossless = encoding.quality in (None, 100)
    if not is_lossless and (icc or dtype != np.uint8):
        # imagecodecs takes 8 bits as sRGB and floats as linear sRGB, and converts them to XYB.
        source_icc = icc or _get_srgb_profile(is_gray, SRGB_TRANSFER)
        normalized = pixels / np.float32(get_full_scale(dtype))
        pixels = _convert_color(
            normalized,
            source_icc,
            _get_srgb_profile(is_gray, LINEAR_TRANSFER),
            "alpha" in picture.samples,
        )
    encoded = imagecodecs.jpegxl_encode(
        pixels,
        None if is_lossless else encoding.quality,
        lossless=is_lossless,
        effort=_EFFORT,
        numthreads=get_core_count(),
    )
    codestream, source_boxes = _split_container(bytes(encoded))
    boxes = {
        b"jxll": source_boxes.get(b"jxll"),
        b"Exif": metadata.exif and bytes(4) + metadata.exif.removeprefix(EXIF_PREFIX),
        b"xml ": metadata.xmp,
        b"jxlc": Header(codestream).rewrite(dtype, icc),
    }
    file.write(_CONTAINER_HEADER)
    file.writelines(create_box(name, content) for name, content in boxes.items() if content)


def _split_container(data: bytes) -> tuple[bytes, dict[bytes, bytes]]:
    """Return the codestream, and the other boxes by name."""
    if data.startswith(_CODESTREAM_SIGNATURE):
        return data, {}
    parts, boxes = [], {}
    for name, content in iter_boxes(data):
        if name in (b"jxlc", b"jxlp"):
            parts.append(content[4:] if name == b"jxlp" else content)
        elif name == b"brob" and content[:4] in (b"Exif", b"xml "):
            boxes[content[:4]] = bytes(
                imagecodecs.brotli_decode(content[4:], out=_MAX_METADATA_BYTES)
            )
        else:
            boxes[name] = content
    return b"".join(parts), boxes


def _get_srgb_profile(is_gray: bool, transfer: int) -> bytes:
    return create_icc_profile(BT709_PRIMARIES, transfer, is_color=not is_gray)


def _is_valid_profile(icc: bytes, is_gray: bool) -> bool:
    """libjxl rejects a whole file whose profile is damaged or for other channels."""
    try:
        _convert_color(
            np.zeros((1, 1) if is_gray else (1, 1, 3), "f4"),
            icc,
            _get_srgb_profile(is_gray, LINEAR_TRANSFER),
            False,
        )
    except (imagecodecs.CmsError, ValueError):
        return False
    return True


def _convert_color(pixels: Array, icc: bytes, target_icc: bytes, has_alpha: bool) -> Array:
    """Convert float32 `pixels` between two gray or two RGB profiles, in place and unclipped."""
    color_count = 1 if b"GRAY" in target_icc[16:20] else 3
    color = pixels.reshape(-1, 1, color_count + has_alpha)[..., :color_count]
    color_space = "gray" if color_count == 1 else "rgb"
    for band in np.array_split(color, len(color) // 2**20 + 1):
        converted = imagecodecs.cms_transform(
            np.ascontiguousarray(band[..., 0] if color_count == 1 else band),
            icc,
            target_icc,
            colorspace=color_space,
            outcolorspace=color_space,
            intent=imagecodecs.CMS.INTENT.RELATIVE_COLORIMETRIC,
        )
        band[:] = converted.reshape(band.shape)
    return pixels
