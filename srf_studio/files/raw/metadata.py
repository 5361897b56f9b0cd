"""EXIF, XMP and IPTC data of RAW files, and the color space tags of developed images."""

import io
import re
from contextlib import suppress
from dataclasses import replace

import rawpy
import tifffile
from PIL import Image
from PIL.ExifTags import IFD, Base
from PIL.TiffImagePlugin import IFDRational

from srf_studio.core.metadata import Metadata, RawRendering
from srf_studio.core.picture import Picture
from srf_studio.files.codecs.tiff_tags import read_page_metadata
from srf_studio.files.color_spaces import COLOR_SPACES
from srf_studio.files.exif import apply_exif
from srf_studio.files.exif_directories import Exif
from srf_studio.files.raw.dng_tags import TIFF_SIGNATURES
from srf_studio.files.raw.sensor import SensorImage
from srf_studio.files.tiff_directories import LONG, Entry

_CR3_BOXES = {b"CMT2": IFD.Exif, b"CMT4": IFD.GPSInfo}
_XMP_PATTERN = re.compile(rb"<x:xmpmeta.*?</x:xmpmeta>", re.DOTALL)
_HEADER_BYTES = 2**22
_EXIF_SRGB, _EXIF_UNCALIBRATED = 1, 0xFFFF


def attach_metadata(picture: Picture, file_bytes: bytes) -> Picture:
    """Return the upright `picture` with the EXIF, XMP and IPTC data of the RAW file."""
    if file_bytes.startswith(TIFF_SIGNATURES):
        with tifffile.TiffFile(io.BytesIO(file_bytes)) as tiff:
            tags = read_page_metadata(tiff.pages.first)
        picture = picture.with_metadata(xmp=tags.xmp, iptc=tags.iptc)
    elif xmp := _XMP_PATTERN.search(file_bytes, 0, _HEADER_BYTES):
        picture = picture.with_metadata(xmp=xmp[0])
    return apply_exif(picture, _extract_exif(file_bytes), exif_orientation=1)


def apply_rendering(metadata: Metadata, sensor: SensorImage, rendering: RawRendering) -> Metadata:
    """Return `metadata` with the profile and EXIF tags of an image rendered with `rendering`."""
    icc = b"" if sensor.is_monochrome else COLOR_SPACES[rendering.color_space].create_icc_profile()
    metadata = replace(metadata, icc=icc, raw_rendering=rendering)
    if not metadata.exif:
        return metadata
    # The camera's tags describe its own JPEG and its mosaic, not this image.
    exif = Exif.from_bytes(metadata.exif)
    exif.directories.pop(IFD.Interop, None)
    exif.exif_ifd.pop(Base.CFAPattern, None)
    exif.exif_ifd[Base.ColorSpace] = Entry.from_integer(
        _EXIF_SRGB if rendering.color_space == "srgb" else _EXIF_UNCALIBRATED
    )
    size_entries = (Entry.from_integer(length, LONG) for length in sensor.upright_shape)
    exif.exif_ifd[Base.ExifImageHeight], exif.exif_ifd[Base.ExifImageWidth] = size_entries
    primary_tags = set(exif.primary_ifd) - {Base.WhitePoint, Base.PrimaryChromaticities}
    return replace(metadata, exif=exif.to_bytes(primary_tags))


def _extract_exif(file_bytes: bytes) -> bytes:
    """Return a TIFF structure with the file's EXIF data."""
    if file_bytes[4:12] == b"ftypcrx ":
        return _merge_cr3_boxes(file_bytes[:_HEADER_BYTES])
    if file_bytes[6:14] == b"HEAPCCDR":
        return _convert_shot_information(file_bytes)
    # An RW2 has only a few tags of its own; its JPEG preview has all of them, as has a RAF's.
    if not file_bytes.startswith((b"II", b"MM")) or file_bytes.startswith(b"IIU"):
        preview_offset = file_bytes.find(b"\xff\xd8\xff", 0, _HEADER_BYTES)
        preview_file = io.BytesIO(file_bytes[preview_offset:_HEADER_BYTES])
        with suppress(OSError, KeyError), Image.open(preview_file, formats=["JPEG"]) as preview:
            return bytes(preview.info["exif"])
    return file_bytes if file_bytes.startswith((b"II", b"MM")) else b""


def _merge_cr3_boxes(header: bytes) -> bytes:
    """Combine the CMT boxes, each of which is a TIFF structure with one IFD."""

    def read_box(name: bytes) -> Exif:
        offset = header.index(name + b"II*\0")
        length = int.from_bytes(header[offset - 4 : offset])
        return Exif(io.BytesIO(header[offset + 4 : offset - 4 + length]))

    if b"CMT1II*\0" not in header:
        return b""
    exif = read_box(b"CMT1")
    for name, ifd_tag in _CR3_BOXES.items():
        if name + b"II*\0" in header:
            exif.directories[ifd_tag] = read_box(name).primary_ifd
    return exif.to_bytes(set(exif.primary_ifd))


def _convert_shot_information(file_bytes: bytes) -> bytes:
    """Build EXIF data from the values that LibRaw parsed, for a format that predates EXIF."""
    with rawpy.imread(io.BytesIO(file_bytes)) as raw:
        shot = raw.other
    exif = Image.Exif()
    exif[IFD.Exif] = {
        Base.ExifVersion: b"0232",
        Base.ISOSpeedRatings: round(shot.iso_speed),
        Base.ExposureTime: IFDRational(shot.shutter_speed),
        Base.FNumber: IFDRational(round(shot.aperture, 1)),
        Base.FocalLength: IFDRational(shot.focal_length),
        Base.DateTimeOriginal: f"{shot.timestamp:%Y:%m:%d %H:%M:%S}",
    }
    if camera := re.search(rb"(Canon)\0(Canon [ -~]+)\0", file_bytes[-(2**16) :]):
        exif[Base.Make], exif[Base.Model] = (name.decode() for name in camera.groups())
    return exif.tobytes()
