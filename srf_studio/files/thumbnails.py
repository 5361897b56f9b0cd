"""Small sRGB images of files, decoded as cheaply as their format allows."""

import io
from contextlib import suppress
from pathlib import Path

import cv2
import numpy as np
from PIL.ExifTags import Base
from PIL.JpegImagePlugin import JpegImageFile

from srf_studio.core.arrays import Array
from srf_studio.files.display import convert_for_display, convert_to_srgb
from srf_studio.files.errors import UnusableFileError
from srf_studio.files.exif import orient_pixels
from srf_studio.files.formats import JPEG, RAW, check_pixel_count
from srf_studio.files.levels import Levels
from srf_studio.files.reading import read

_ORIENTATIONS_BY_FLIP = (1, 2, 4, 3, 5, 8, 6, 7)
"""The EXIF orientation for each of LibRaw's flip codes."""


def read_thumbnail(path: Path, max_size: int) -> Array:
    """Return upright uint8 RGB(A) pixels whose longer side is at most `max_size`.

    A RAW file gives its embedded preview, and a stack its middle plane. Raise OSError like `read`.
    """
    suffix = path.suffix.lower()
    with suppress(
        OSError, UnusableFileError
    ):  # `read` then decodes the whole file, or names the cause.
        if suffix in RAW.extensions:
            return reduce_pixels(_read_raw_preview(path, max_size), max_size)
        if suffix in JPEG.extensions:
            return reduce_pixels(_read_reduced_jpeg(path, max_size), max_size)
    picture = read(path)
    frame = tuple(length // 2 for length in picture.stack_shape)
    stride = max(max(picture.size) // (4 * max_size), 1)
    pixels = convert_for_display(picture.get_frame(frame)[::stride, ::stride], picture)
    return reduce_pixels(pixels, max_size)


def reduce_pixels(pixels: Array, max_size: int) -> Array:
    scale = min(max_size / max(pixels.shape[:2]), 1)
    height, width = (max(round(length * scale), 1) for length in pixels.shape[:2])
    return cv2.resize(np.ascontiguousarray(pixels), (width, height), interpolation=cv2.INTER_AREA)


def _read_reduced_jpeg(
    file: Path | io.BytesIO, max_size: int, orientation: int | None = None
) -> Array:
    try:
        image = JpegImageFile(file)
    except SyntaxError as error:
        raise OSError(str(error)) from error
    with image:
        check_pixel_count(image.width * image.height)
        image.draft("RGB", (max_size, max_size))
        icc = image.info.get("icc_profile", b"")
        pixels = convert_to_srgb(np.asarray(image.convert("RGB")), Levels(0, 255), icc or b"")
        return orient_pixels(pixels, orientation or image.getexif().get(Base.Orientation, 1))


def _read_raw_preview(path: Path, max_size: int) -> Array:
    import rawpy

    try:
        with path.open("rb") as file, rawpy.imread(file) as raw:
            orientation, preview = _ORIENTATIONS_BY_FLIP[raw.sizes.flip % 8], raw.extract_thumb()
    except rawpy.LibRawError as error:
        raise OSError(f"{path.name} has no readable preview.") from error
    if isinstance(preview.data, bytes):
        return _read_reduced_jpeg(io.BytesIO(preview.data), max_size, orientation)
    return orient_pixels(preview.data, orientation)
