"""EXIF orientation handling, and selection of the tags that are preserved on saving."""

import io
import re
import struct
from collections.abc import Collection
from dataclasses import replace
from typing import IO

import numpy as np
from PIL import Image
from PIL.ExifTags import IFD, Base

from srf_studio.core.arrays import Array
from srf_studio.core.metadata import INCH
from srf_studio.core.picture import RGB, Picture
from srf_studio.files.exif_directories import EXIF_PREFIX, Exif
from srf_studio.files.formats import JPEG, PNG, TIFF, Format
from srf_studio.files.tiff_directories import LONG, UNDEFINED, Entry

GEOTIFF_TAGS = {33550, 33920, 33922, 34264, 34735, 34736, 34737, 50844}
GDAL_METADATA_TAG, GDAL_NODATA_TAG = 42112, 42113
TAGS_BY_TEXT_KEY = {
    "Title": Base.DocumentName,
    "Author": Base.Artist,
    "Description": Base.ImageDescription,
    "Copyright": Base.Copyright,
    "Software": Base.Software,
}
"""The EXIF equivalents of PNG text keys."""
_RATING_TAGS = {18246, 18249}
# Zeiss, FEI, Tescan and Fibics store the pixel size in these tags.
_ELECTRON_MICROSCOPE_TAGS = {34118, 34119, 34680, 34682, 34683, 50431, 51023}
# Tags to copy from the primary IFD. The others describe the source file's pixel layout.
_DESCRIPTIVE_TAGS = {
    *(Base.DocumentName, Base.ImageDescription, Base.PageName, Base.Artist, Base.Copyright),
    *(Base.Make, Base.Model, Base.Software, Base.HostComputer, Base.DateTime),
    *(Base.WhitePoint, Base.PrimaryChromaticities, Base.YCbCrPositioning),
    *(Base.XPTitle, Base.XPComment, Base.XPAuthor, Base.XPKeywords, Base.XPSubject),
    *_RATING_TAGS,
    *GEOTIFF_TAGS,
    *(GDAL_METADATA_TAG, GDAL_NODATA_TAG),
    *_ELECTRON_MICROSCOPE_TAGS,
}
_PARSE_ERRORS = (
    OSError,
    SyntaxError,
    ValueError,
    TypeError,
    LookupError,
    ArithmeticError,
    struct.error,
)
MAX_JPEG_EXIF_BYTES = 65_533
MAX_JFIF_DPI = 65_535
_TRANSPOSING_ORIENTATIONS = (5, 6, 7, 8)
_JPEG_PREVIEW_PATTERN = re.compile(
    rb"\xff\xd8\xff[\xc0-\xfe].*?(\xff\xda.*?(\xff\xd9|\Z)|\Z)", re.DOTALL
)


def apply_exif(
    picture: Picture,
    source: bytes | IO[bytes],
    *,
    offset: int | None = None,
    exif_orientation: int | None = None,
    excluded_tags: Collection[int] = (),
) -> Picture:
    """Attach the EXIF data from `source` to `picture` and apply its orientation.

    `source` is EXIF bytes, or a TIFF file with an IFD at `offset`. `exif_orientation` overrides the
    Orientation tag. `excluded_tags` are dropped from the primary IFD.
    """
    if isinstance(source, bytes):
        if not source.removeprefix(EXIF_PREFIX):
            return picture
        source = io.BytesIO(source.removeprefix(EXIF_PREFIX))
    try:
        exif = Exif(source, offset)
        exif_orientation = exif_orientation or int(exif.get_number(Base.Orientation))
        if exif_orientation in _TRANSPOSING_ORIENTATIONS:
            _swap_entries(exif.exif_ifd, Base.ExifImageWidth, Base.ExifImageHeight)
        if maker_note := exif.exif_ifd.get(IFD.MakerNote):
            data = _JPEG_PREVIEW_PATTERN.sub(_blank_preview, maker_note.data)
            exif.exif_ifd[IFD.MakerNote] = maker_note._replace(data=data)
        preserved_tags = _DESCRIPTIVE_TAGS.difference(excluded_tags)
        if Base.Orientation in exif.primary_ifd and exif.to_bytes(preserved_tags):
            exif.primary_ifd[Base.Orientation] = Entry.from_integer(1)
            preserved_tags.add(Base.Orientation)
        picture = picture.with_metadata(exif=exif.to_bytes(preserved_tags))
        if _declares_adobe_rgb(exif) and picture.samples[:3] == RGB and not picture.metadata.icc:
            import imagecodecs

            picture = picture.with_metadata(icc=imagecodecs.cms_profile("adobergb"))
        resolution = exif.get_number(Base.XResolution), exif.get_number(Base.YResolution)
        if picture.metadata.resolution is None and all(1 < r < 1e12 for r in resolution):
            unit = int(exif.get_number(Base.ResolutionUnit, INCH))
            picture = picture.with_metadata(resolution=resolution, resolution_unit=unit)
    except _PARSE_ERRORS:
        picture = picture.with_note("Its EXIF data is damaged, and is left out.")
    return _apply_orientation(picture, exif_orientation)


def serialize_exif(picture: Picture, format: Format) -> bytes:
    """Return the EXIF data to save, with the current size and resolution and converted PNG text."""
    metadata = picture.metadata
    exif = Exif.from_bytes(metadata.exif)
    if format is TIFF:
        exif.directories.pop(IFD.Interop, None)
        exif.primary_ifd.pop(Base.YCbCrPositioning, None)
    if format.name == "AVIF":  # Pillow would move it to the container, and rewrite the rest.
        exif.primary_ifd.pop(Base.Orientation, None)
    for tag, length in zip((Base.ExifImageHeight, Base.ExifImageWidth), picture.size, strict=True):
        if exif.get_number(tag, length) != length:
            exif.exif_ifd[tag] = Entry.from_integer(length, LONG)
    for name, text in metadata.page_text[0].items() if metadata.page_text else ():
        exif.primary_ifd[Base[name]] = Entry.from_text(text)
    for key, text in metadata.text.items() if format is not PNG else ():
        if key in TAGS_BY_TEXT_KEY:
            exif.primary_ifd.setdefault(TAGS_BY_TEXT_KEY[key], Entry.from_text(text))
        elif key == "Comment" and format is not JPEG:
            comment = Entry(UNDEFINED, bytes(8) + text.encode(errors="replace"))
            exif.exif_ifd.setdefault(Base.UserComment, comment)
    has_native_resolution = format in (PNG, TIFF) or (
        format is JPEG and max(metadata.dpi or (0,)) <= MAX_JFIF_DPI
    )
    if metadata.resolution and (metadata.exif or not has_native_resolution):
        resolution_entries = map(Entry.from_float, metadata.resolution)
        exif.primary_ifd[Base.XResolution], exif.primary_ifd[Base.YResolution] = resolution_entries
        exif.primary_ifd[Base.ResolutionUnit] = Entry.from_integer(metadata.resolution_unit)
    return exif.to_bytes()


def remove_maker_note(data: bytes) -> bytes:
    exif = Exif.from_bytes(data)
    exif.exif_ifd.pop(IFD.MakerNote, None)
    return exif.to_bytes()


def get_orientation(data: bytes) -> int:
    """Return the Orientation tag of the EXIF `data`; 1 if it is absent or invalid."""
    try:
        orientation = int(Exif.from_bytes(data).get_number(Base.Orientation))
    except _PARSE_ERRORS:
        return 1
    return orientation if orientation in range(1, 9) else 1


def restore_orientation(picture: Picture, orientation: int) -> Picture:
    """Invert `apply_exif`: return the pixels as they were stored, with their Orientation tag."""
    if orientation == 1:
        return picture
    exif = Exif.from_bytes(picture.metadata.exif)
    exif.primary_ifd[Base.Orientation] = Entry.from_integer(orientation)
    if orientation in _TRANSPOSING_ORIENTATIONS:
        _swap_entries(exif.exif_ifd, Base.ExifImageWidth, Base.ExifImageHeight)
        _swap_entries(exif.primary_ifd, Base.XResolution, Base.YResolution)
    inverse = {6: 8, 8: 6}.get(orientation, orientation)
    return _apply_orientation(picture, inverse).with_metadata(exif=exif.to_bytes())


def orient_pixels(pixels: Array, orientation: int, row_axis: int = 0) -> Array:
    """Return an upright view of `pixels` that are stored with the EXIF `orientation`."""
    if orientation in _TRANSPOSING_ORIENTATIONS:
        pixels = pixels.swapaxes(row_axis, row_axis + 1)
    if orientation in (2, 3, 6, 7):
        pixels = np.flip(pixels, row_axis + 1)
    return np.flip(pixels, row_axis) if orientation in (3, 4, 7, 8) else pixels


def _swap_entries(directory: dict[int, Entry], tag: int, other_tag: int) -> None:
    if tag in directory and other_tag in directory:
        directory[tag], directory[other_tag] = directory[other_tag], directory[tag]


def _declares_adobe_rgb(exif: Exif) -> bool:
    """Detect Adobe RGB, which cameras declare with two tags instead of an ICC profile."""
    interoperability_index = exif.directories.get(IFD.Interop, {}).get(1)
    uncalibrated = exif.get_number(Base.ColorSpace) == 0xFFFF
    return uncalibrated and bool(interoperability_index and interoperability_index.text == "R03")


def _blank_preview(preview: re.Match[bytes]) -> bytes:
    """Replace a maker note's JPEG preview, which shows the unedited image, at equal length."""
    if not preview[1]:
        return preview[0]
    blank, length = io.BytesIO(), len(preview[0])
    Image.new("L", (1, 1)).save(blank, "JPEG")
    return blank.getvalue().ljust(length, b"\0")[:length]


def _apply_orientation(picture: Picture, orientation: int | None) -> Picture:
    if orientation is None or orientation not in range(2, 9):
        return picture
    pixels = orient_pixels(picture.pixels, orientation, picture.axes.index("Y"))
    metadata = picture.metadata
    if orientation in _TRANSPOSING_ORIENTATIONS:
        metadata = replace(metadata, resolution=metadata.resolution and metadata.resolution[::-1])
    return replace(picture, pixels=np.ascontiguousarray(pixels), metadata=metadata)
