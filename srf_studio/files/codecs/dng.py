"""Writing linear DNG: demosaiced camera RGB with the camera's color calibration.

The file has a preview and the metadata, except the maker note. White balance and exposure are
stored as tags. Pixels that a later step changed are converted back from the developed image,
without the values that it clipped.
"""

from typing import IO, Any

import cv2
import numpy as np
import tifffile
from PIL.ExifTags import IFD, Base
from tifffile import DATATYPE

from srf_studio.core.arrays import Array, Rect
from srf_studio.core.errors import InvalidInputError
from srf_studio.core.metadata import Metadata, RawRendering, RawSource
from srf_studio.core.picture import Picture
from srf_studio.core.threads import imap_parallel
from srf_studio.files.codecs.tiff_exif import embed_exif
from srf_studio.files.display import convert_for_display
from srf_studio.files.exif_directories import Exif
from srf_studio.files.formats import EncodingOptions
from srf_studio.files.raw.decoding import load_sensor_image
from srf_studio.files.raw.dng_tags import DngTags
from srf_studio.files.raw.metadata import apply_rendering
from srf_studio.files.raw.rendering import Renderer
from srf_studio.files.raw.sensor import WHITE, SensorImage

_Tag = tuple[int, int, int, Any]

_ROWS_PER_STRIP, _PREVIEW_SIZE, _RATIONAL_DENOMINATOR = 64, 1024, 10**6
_D65_ILLUMINANT, _SRGB_PREVIEW = 21, 2
# The source DNG's matrices, illuminants, camera profile and lens, which remain valid.
_PROFILE_TAGS = (
    *(50721, 50722, 50723, 50724, 50727, 50778, 50779, 50964, 50965, 50931, 50932, 50936),
    *(50937, 50938, 50939, 50940, 50941, 50942, 50981, 50982, 51107, 51108, 51110, 50736),
)


def encode_image(file: IO[bytes], picture: Picture, _: EncodingOptions) -> None:
    metadata = picture.metadata
    source, rendering = metadata.raw, metadata.raw_rendering
    assert source is not None  # `describe_conversions` rejects other images.
    assert rendering is not None
    sensor = load_sensor_image(source)
    if metadata.icc != apply_rendering(Metadata(), sensor, rendering).icc:
        raise InvalidInputError("DNG output needs the color space that develop produced.")
    exif = _prepare_exif(metadata)
    tags = [
        *_create_color_tags(source, sensor, rendering),
        *_create_descriptive_tags(source, metadata, exif),
    ]
    with (
        tifffile.TiffWriter(tifffile.FileHandle(file, "wb", name="a.dng"), byteorder="<") as tiff,
        embed_exif(tiff, {0: exif}),
    ):
        _write_images(tiff, picture, Renderer(sensor, rendering), sensor, tags)
    _patch_tags(file)


def _patch_tags(file: IO[bytes]) -> None:
    """Set what tifffile cannot write: LONG as the SubIFDs type, and LinearRaw for one sample."""
    file.seek(0)
    with tifffile.TiffFile(file) as tiff:
        preview_page = tiff.pages.first
        assert preview_page.pages is not None
        photometric_tag = preview_page.pages[0].aspage().tags[Base.PhotometricInterpretation]
        values_by_offset = {
            preview_page.tags[Base.SubIFDs].offset + 2: DATATYPE.LONG,
            photometric_tag.valueoffset: tifffile.PHOTOMETRIC.LINEAR_RAW,
        }
    for offset, value in values_by_offset.items():
        file.seek(offset)
        file.write(value.to_bytes(2, "little"))


def _write_images(
    tiff: tifffile.TiffWriter,
    picture: Picture,
    renderer: Renderer,
    sensor: SensorImage,
    tags: list[_Tag],
) -> None:
    """Write the preview in the primary IFD and the linear image in its SubIFD."""
    frame = picture.get_frame()
    channel_count = frame.shape[2]

    def encode_strip(strip: Rect) -> bytes:
        pixels = frame[strip.slices]
        if pixels.dtype == np.uint8:
            pixels = pixels * np.uint16(257)
        if picture.size != sensor.upright_shape:
            return renderer.invert_pixels(pixels).astype("<u2", copy=False).tobytes()
        # Sensor data keeps what the rendering clipped, so it is used wherever nothing was edited.
        camera_rgb = renderer.read_camera_rgb(strip)
        is_edited = (renderer.render_pixels(camera_rgb) != pixels).any(axis=2, keepdims=True)
        camera_rgb = camera_rgb[..., :channel_count]
        if is_edited.any():
            camera_rgb = np.where(is_edited, renderer.invert_pixels(pixels), camera_rgb)
        return camera_rgb.astype("<u2", copy=False).tobytes()

    strips = Rect.from_shape(frame.shape).iter_tiles(_ROWS_PER_STRIP, picture.size[1])
    common_options: dict[str, Any] = {"metadata": None, "software": False, "resolution": (300, 300)}
    preview = _create_preview(picture)
    tiff.write(
        preview,
        photometric="rgb",
        compression="jpeg",
        compressionargs={"level": 90},
        rowsperstrip=len(preview),
        subfiletype=1,
        subifds=1,
        extratags=[(*tag, True) for tag in tags],
        **common_options,
    )
    tiff.write(
        imap_parallel(encode_strip, strips),
        shape=picture.pixels.shape,
        dtype="<u2",
        photometric="rgb" if channel_count == 3 else "minisblack",
        rowsperstrip=_ROWS_PER_STRIP,
        extratags=[
            (Base.WhiteLevel, DATATYPE.LONG, channel_count, (WHITE,) * channel_count, True),
            (Base.NewSubfileType, DATATYPE.LONG, 1, 0, True),
        ],
        **common_options,
    )


def _create_preview(picture: Picture) -> Array:
    scale = min(_PREVIEW_SIZE / max(picture.size), 1)
    height, width = (max(round(length * scale), 1) for length in picture.size)
    reduced = cv2.resize(picture.pixels, (width, height), interpolation=cv2.INTER_AREA)
    return convert_for_display(np.atleast_3d(reduced), picture)


def _prepare_exif(metadata: Metadata) -> bytes:
    """Return the EXIF data without the tags that don't apply to a DNG."""
    if not metadata.exif:
        return b""
    exif = Exif.from_bytes(metadata.exif)
    exif.directories.pop(IFD.Interop, None)
    # A maker note's offsets and levels refer to the source file.
    for tag in (IFD.MakerNote, Base.ComponentsConfiguration, Base.CompressedBitsPerPixel):
        exif.exif_ifd.pop(tag, None)
    for directory in (exif.primary_ifd, exif.exif_ifd):
        for code, entry in list(directory.items()):
            if entry.type == DATATYPE.ASCII and not entry.text:  # An empty date is invalid.
                del directory[code]
    return exif.to_bytes(set(exif.primary_ifd) - {Base.YCbCrPositioning})


def _create_color_tags(
    source: RawSource, sensor: SensorImage, rendering: RawRendering
) -> list[_Tag]:
    tags = [_create_rational_tag(Base.BaselineExposure, np.array([rendering.exposure]))]
    if sensor.is_monochrome:
        return tags
    neutral = 1 / np.array(rendering.gains)
    tags.append(_create_rational_tag(Base.AsShotNeutral, neutral, DATATYPE.RATIONAL))
    source_tags = DngTags(source.file_bytes)
    if source_tags.read_xyz_to_camera() is None:
        tags.append(_create_rational_tag(Base.ColorMatrix1, sensor.xyz_to_camera))
        return [*tags, (Base.CalibrationIlluminant1, DATATYPE.SHORT, 1, _D65_ILLUMINANT)]
    return tags + [
        source_tags.copy_tag(code) for code in _PROFILE_TAGS if code in source_tags.entries
    ]


def _create_descriptive_tags(source: RawSource, metadata: Metadata, exif: bytes) -> list[_Tag]:
    primary_ifd = Exif.from_bytes(exif).primary_ifd
    make, model = (
        primary_ifd[tag].text.strip("\0 ") if tag in primary_ifd else ""
        for tag in (Base.Make, Base.Model)
    )
    if make.partition(" ")[0].lower() not in model.lower():
        model = f"{make} {model}"
    source_entry = DngTags(source.file_bytes).entries.get(Base.UniqueCameraModel)
    camera_name = (
        source_entry[2] if source_entry else model.encode(errors="replace") or b"Unknown camera"
    )
    packets = [
        (Base.XMLPacket, DATATYPE.BYTE, metadata.xmp),
        (33723, DATATYPE.UNDEFINED, metadata.iptc),
    ]
    return [
        (Base.DNGVersion, DATATYPE.BYTE, 4, (1, 4, 0, 0)),
        (Base.DNGBackwardVersion, DATATYPE.BYTE, 4, (1, 1, 0, 0)),
        (Base.UniqueCameraModel, DATATYPE.ASCII, 0, camera_name),
        (Base.Orientation, DATATYPE.SHORT, 1, 1),
        (Base.PreviewColorSpace, DATATYPE.LONG, 1, _SRGB_PREVIEW),
        *((code, tag_type, len(data), data) for code, tag_type, data in packets if data),
    ]


def _create_rational_tag(code: int, values: Array, tag_type: int = DATATYPE.SRATIONAL) -> _Tag:
    numerators = np.rint(values.ravel() * _RATIONAL_DENOMINATOR).astype(int).tolist()
    pairs = [term for numerator in numerators for term in (numerator, _RATIONAL_DENOMINATOR)]
    return code, tag_type, len(numerators), pairs
