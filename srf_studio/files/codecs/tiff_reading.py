"""Reading TIFF through tifffile.

tifffile stores an array of three or four slices as planar color by default. Three are restored as
RGB, and four as a stack unless the last is opaque like alpha; both are saved in their original
shape. Plain pages of another size or type are saved unchanged. An OME dataset in several files of
one directory is read as one image. Thumbnails and pyramid levels are dropped, since they would show
the unedited image.
"""

import math
import mmap
import struct
from itertools import takewhile
from typing import IO

import imagecodecs
import numpy as np
import tifffile
from PIL.ExifTags import Base
from tifffile import EXTRASAMPLE, PHOTOMETRIC, PLANARCONFIG, TiffPage

from srf_studio.core.arrays import Array
from srf_studio.core.metadata import Attachment
from srf_studio.core.picture import POSITION_AXIS, Picture
from srf_studio.core.scratch import allocate_stack
from srf_studio.files.codecs.ome import (
    apply_metadata_to_other_images,
    find_rescaled_images,
    resolve_ome_xml,
)
from srf_studio.files.codecs.tiff_color import get_sample_types, normalize_photometric
from srf_studio.files.codecs.tiff_stacks import attach_stack_header
from srf_studio.files.codecs.tiff_tags import is_infrared, read_page_metadata, read_page_text
from srf_studio.files.errors import CORRUPT_FILE_CAUSE, UnusableFileError
from srf_studio.files.exif import apply_exif
from srf_studio.files.formats import RAW, check_pixel_count
from srf_studio.files.levels import get_full_scale

_RAW_COMPRESSIONS = {32767, 32769, 32770, 32772, 34713, 65000, 65535}
_JPEG_COMPRESSIONS = {6, 7, 33007, 34892}
_RAW_TAGS = ("DNGVersion", "CFAPattern", "CFARepeatPatternDim")
_ESSENTIAL_TAGS = (Base.ImageDescription, Base.ColorMap, Base.XMLPacket, Base.InterColorProfile)
# These tags hold file offsets or describe the source's layout, so they cannot be copied.
_VENDOR_DATA_BY_TAG = {
    4869: "Andor metadata",
    33445: "Molecular Dynamics metadata",
    **dict.fromkeys((33471, 33560), "Olympus SIS metadata"),
    **dict.fromkeys((33628, 33629, 33630, 33631), "MetaMorph metadata"),
    **dict.fromkeys((34361, 34362), "FluoView metadata"),
    34412: "Zeiss LSM metadata",
    37706: "TVIPS metadata",
    43314: "NIH Image header",
    51123: "Micro-Manager device log",
    65420: "Hamamatsu NDPI metadata",
}


def decode_image(file: IO[bytes]) -> Picture:
    # Micro-Manager's own index orders the planes differently from the OME-XML that is saved.
    with tifffile.TiffFile(file, is_mmstack=False) as tiff:
        _check_tags(tiff)
        first_page = tiff.pages.first
        parts = [first_page, *(page.aspage() for page in first_page.pages or ())]
        if any(map(_is_raw, parts)):
            for part in parts:
                _check_data_bounds(part)
            developed: Picture = RAW.load_codec().decode_image(file)
            return developed
        if first_page.compression not in tifffile.TIFF.DECOMPRESSORS:
            name = getattr(first_page.compression, "name", first_page.compression)
            raise NotImplementedError(f"compression {name} not supported")
        if not tiff.is_ome:
            return _read_pictures(tiff, file)
        ome_xml = resolve_ome_xml(tiff)
    file.seek(0)
    with tifffile.TiffFile(file, is_mmstack=False, is_ome=bool(ome_xml), omexml=ome_xml) as tiff:
        picture = _read_pictures(tiff, file)
    note = "Its OME companion file is missing, so its axes and pixel size are unknown."
    return picture if ome_xml else picture.with_note(note)


def _read_pictures(tiff: tifffile.TiffFile, file: IO[bytes]) -> Picture:
    is_plain = not (tiff.is_imagej or tiff.is_ome) and all(
        series.kind in ("generic", "uniform") or series.size == series.keyframe.size
        for series in tiff.series
    )
    is_plain = is_plain or _needs_libtiff(tiff.pages.first)
    first, *others = (_read_pages if is_plain else _read_series)(tiff, file)
    return first.with_other_pages(apply_metadata_to_other_images(first, others))


def _is_raw(page: TiffPage) -> bool:
    return (
        page.photometric in (PHOTOMETRIC.CFA, PHOTOMETRIC.LINEAR_RAW)
        or page.compression in _RAW_COMPRESSIONS
        or any(tag in page.tags for tag in _RAW_TAGS)
    )


def _read_pages(tiff: tifffile.TiffFile, file: IO[bytes]) -> list[Picture]:
    """Read pages without series metadata: leading pages of equal type form a stack.

    Each remaining page becomes a separate Picture.
    """
    pages = [page.aspage() for page in tiff.pages]
    _check_page_chain(tiff)
    pages = [page for page in pages if not page.is_reduced] or pages  # Thumbnails would be stale.

    def get_stack_key(page: TiffPage) -> object:
        palette = page.photometric == PHOTOMETRIC.PALETTE and np.asarray(page.colormap).tobytes()
        exif_orientation = page.tags.valueof("Orientation", 1)
        return (
            page.shape,
            page.dtype,
            page.photometric,
            is_infrared(page),
            palette,
            exif_orientation,
        )

    first = pages[0]
    stack = list(takewhile(lambda page: get_stack_key(page) == get_stack_key(first), pages))
    # Only the stack can be file-backed, so the other pages count together with one of its planes.
    check_pixel_count(sum(_count_pixels(page, page.size) for page in pages[len(stack) - 1 :]))
    pixels = _allocate_pixels((len(stack), *first.shape), first)
    for page, plane in zip(stack, pixels, strict=True):
        _decode_into(plane, page, file)
    if len(stack) > 1:
        main = _create_picture(file, first, pixels, "I" + first.axes)
        if any(page_text := tuple(map(read_page_text, stack))):
            main = main.with_metadata(page_text=page_text)
    else:
        main = _create_picture(file, first, pixels[0], first.axes)
    pictures = [attach_stack_header(main, tiff)]
    for page in pages[len(stack) :]:
        plane = np.empty(page.shape, page.dtype)
        _decode_into(plane, page, file)
        pictures.append(_create_picture(file, page, plane, page.axes))
    return pictures


def _needs_libtiff(page: TiffPage) -> bool:
    """tifffile converts YCbCr to RGB only for JPEG compression, and fails on planar JPEG."""
    if page.compression in _JPEG_COMPRESSIONS:
        return page.planarconfig == PLANARCONFIG.SEPARATE and page.samplesperpixel == 3
    return page.photometric == PHOTOMETRIC.YCBCR


def _decode_into(plane: Array, page: TiffPage, file: IO[bytes]) -> None:
    if not _needs_libtiff(page):
        page.asarray(out=plane, buffersize=2**24)
        return
    if (page.bitspersample, page.samplesperpixel) != (8, 3):
        raise NotImplementedError("only 8-bit color is supported in this layout")
    _check_data_bounds(page)
    with mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
        color = imagecodecs.tiff_decode(data, page.index, asrgb=True)[..., :3]
    # libtiff applies the flips of an orientation, but not its transposition.
    flips = ((), (1,), (0, 1), (0,))[(int(page.tags.valueof("Orientation", 1)) - 1) % 4]
    plane[:] = np.moveaxis(np.flip(color, flips), 2, page.axes.index("S"))


def _read_series(tiff: tifffile.TiffFile, file: IO[bytes]) -> list[Picture]:
    all_series = [series for series in tiff.series if not series.keyframe.is_reduced] or tiff.series
    declared_plane_count = (tiff.imagej_metadata or {}).get("images", 1)
    if (
        tiff.is_imagej
        and not tiff.is_ome
        and all_series[0].size < declared_plane_count * all_series[0].keyframe.size
    ):
        raise UnusableFileError("it is truncated")
    # tifffile would fill missing planes with zeros.
    if tiff.is_ome and any(page is None for series in all_series for page in series):
        raise UnusableFileError("some of its planes are missing, or stored in other files")
    if all_series[0].dataoffset is None:
        _check_page_chain(tiff)
    first = all_series[0]
    is_ome = first.kind == "ome"
    rescaled_indices = find_rescaled_images(tiff.ome_metadata or "") if is_ome else set()
    is_position = [
        series is first
        or (is_ome and _is_same_kind(series, first) and index not in rescaled_indices)
        for index, series in enumerate(all_series)
    ]
    order = sorted(range(len(all_series)), key=lambda index: not is_position[index])
    ordered_series, position_count = [all_series[index] for index in order], sum(is_position)
    positions, others = ordered_series[:position_count], ordered_series[position_count:]
    check_pixel_count(
        _count_pixels(first.keyframe, first.keyframe.size)
        + sum(_count_pixels(series.keyframe, series.size) for series in others)
    )
    pixels = _allocate_pixels((len(positions), *first.shape), first.keyframe)
    for series, position_pixels in zip(positions, pixels, strict=True):
        series.asarray(out=position_pixels)
    # In tifffile's axes, P is a phase; here it is reserved for positions.
    axes = first.axes.replace(POSITION_AXIS, "Q")
    if len(positions) > 1:
        main = _create_picture(file, first.keyframe, pixels, POSITION_AXIS + axes)
    else:
        main = _create_picture(file, first.keyframe, pixels[0], axes if is_ome else first.axes)
    return [
        attach_stack_header(main, tiff, order),
        *(_create_picture(file, s.keyframe, s.asarray(), s.axes) for s in others),
    ]


def _allocate_pixels(shape: tuple[int, ...], page: TiffPage) -> Array:
    is_stack = math.prod(shape) > page.size
    return (allocate_stack if is_stack else np.empty)(shape, np.dtype(page.dtype))


def _is_same_kind(series: tifffile.TiffPageSeries, other: tifffile.TiffPageSeries) -> bool:
    return all(getattr(series, name) == getattr(other, name) for name in ("shape", "axes", "dtype"))


def _is_four_slice_stack(page: TiffPage, pixels: Array, axes: str) -> bool:
    """Detect a (4, H, W) array, which tifffile stores as planar RGBA by default.

    Real alpha has opaque pixels, or comes with a color profile or named axes.
    """
    if not (page.is_shaped and axes.endswith("SYX") and page.photometric == PHOTOMETRIC.RGB):
        return False
    if page.extrasamples != (EXTRASAMPLE.UNASSALPHA,) or "InterColorProfile" in page.tags:
        return False
    opaque_fraction = np.mean(pixels[..., 3, :, :] == get_full_scale(pixels.dtype))
    return '"axes"' not in (page.shaped_description or "") and bool(opaque_fraction < 0.05)


def _check_page_chain(tiff: tifffile.TiffFile) -> None:
    """Reject a truncated IFD chain, which tifffile ends without an error."""
    handle, layout = tiff.filehandle, tiff.tiff
    handle.seek(tiff.pages.next_page_offset or 0)
    if struct.unpack(layout.offsetformat, handle.read(layout.offsetsize))[0] >= handle.size:
        raise UnusableFileError("it is truncated")


def _check_data_bounds(page: TiffPage) -> None:
    """Reject truncated pixel data; LibRaw and libtiff would print an error or zero-fill it."""
    if sum(page.dataoffsets[-1:] + page.databytecounts[-1:]) > page.parent.filehandle.size:
        raise UnusableFileError("it is truncated")


def _check_tags(tiff: tifffile.TiffFile) -> None:
    """Reject essential tags with truncated values, which tifffile skips."""
    handle, layout = tiff.filehandle, tiff.tiff
    handle.seek(tiff.pages.first.offset)
    (tag_count,) = struct.unpack(layout.tagnoformat, handle.read(layout.tagnosize))
    for code, *_ in struct.iter_unpack(
        layout.tagheaderformat, handle.read(tag_count * layout.tagsize)
    ):
        if code in _ESSENTIAL_TAGS and code not in tiff.pages.first.tags:
            raise UnusableFileError(CORRUPT_FILE_CAUSE)


def _count_pixels(page: TiffPage, value_count: int) -> int:
    """Convert `value_count` to pixels; above 5 samples, each sample counts as a plane."""
    return value_count // page.samplesperpixel if page.samplesperpixel <= 5 else value_count


def _create_picture(file: IO[bytes], page: TiffPage, pixels: Array, axes: str) -> Picture:
    if pixels.dtype.kind not in "buif":
        raise UnusableFileError(f"its samples are of the type {pixels.dtype}")
    is_stack = _is_four_slice_stack(page, pixels, axes)
    axes = axes.replace("S", "Q") if is_stack else axes
    for axis in "YX":
        if axis not in axes:
            pixels, axes = pixels[..., None], axes + axis
    order = sorted(range(len(axes)), key=lambda axis: "YXS".find(axes[axis]))
    pixels, axes = pixels.transpose(order), "".join(axes[axis] for axis in order)
    if is_stack:
        picture = Picture(pixels, axes, ("grey",), read_page_metadata(page))
        picture = picture.with_note("Its four planes are tagged RGBA, but are read as a stack.")
    else:
        samples = get_sample_types(page, pixels.shape[-1] if "S" in axes else 1)
        picture = Picture(pixels, axes, samples, read_page_metadata(page))
        picture = normalize_photometric(picture, page)
    kinds = [kind for code, kind in _VENDOR_DATA_BY_TAG.items() if code in page.tags]
    picture = picture.with_metadata(attachments=tuple(map(Attachment, dict.fromkeys(kinds))))
    if page.parent.filehandle.closed:
        return picture  # The page is in another file of a multi-file OME dataset.
    is_header = page.is_imagej or page.is_ome or page.description == page.shaped_description
    stale_tags = [Base.ImageDescription] if is_header else []
    stale_tags += [Base.Software] if page.software == "tifffile.py" else []
    exif_orientation = int(page.tags.valueof("Orientation", 1))
    picture = apply_exif(
        picture,
        file,
        offset=page.offset,
        exif_orientation=exif_orientation,
        excluded_tags=stale_tags,
    )
    return picture.with_pixels(np.ascontiguousarray(picture.pixels))
