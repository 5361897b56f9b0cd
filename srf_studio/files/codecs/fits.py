"""FITS, through Astropy. Rows keep the file's order, and tables are saved unchanged.

Extensions named like the first image are restored; the others, such as errors and flags, are
unchanged. After a crop, a rotation or an enlargement, the world coordinates are omitted.
"""

import io
import math
import re
import warnings
from typing import IO, Any

import numpy as np

from srf_studio import __version__
from srf_studio.core.metadata import Acquisition, SourceHeader
from srf_studio.core.picture import Picture
from srf_studio.files.codecs.acquisitions import (
    apply_pixel_size,
    to_native_array,
    to_positive_float,
)
from srf_studio.files.codecs.ome import MICROMETERS_PER_UNIT
from srf_studio.files.codecs.plane_layout import PlaneLayout, apply_layout_text, get_planes
from srf_studio.files.errors import UnusableFileError
from srf_studio.files.formats import FITS, EncodingOptions, check_pixel_count

try:
    from astropy.io import fits
except ImportError as error:
    _CAUSE = "FITS needs an extra, which `pip install 'srf-studio[fits]'` adds"
    raise UnusableFileError(_CAUSE) from error

_BLOCK_BYTES = 2880
_LAYOUT_KEYWORD = "SRFAXES"
_STALE_KEYWORDS = re.compile(f"BSCALE|BZERO|BLANK|CHECKSUM|DATASUM|DATAM(IN|AX)|{_LAYOUT_KEYWORD}")
_COORDINATE_KEYWORDS = re.compile(
    r"(C(TYPE|UNIT|RVAL|RPIX|DELT|ROTA)\d+|(CD|PC|PV|PS)\d+_\d+|WCSAXES|L(ON|AT)POLE)[A-Z]?"
    r"|[AB]P?_(ORDER|DMAX|\d+_\d+)|LTV\d|LTM\d_\d|(DATA|TRIM|BIAS)SEC|BAYERPAT"
)


def decode_image(file: IO[bytes]) -> Picture:
    with warnings.catch_warnings(record=True, action="always") as records:
        # A second descriptor, because Astropy closes the file that it is given.
        with (
            open(file.fileno(), "rb", closefd=False) as view,
            fits.open(view, memmap=False) as hdus,
        ):
            images = [hdu for hdu in hdus if _is_image(hdu)]
            if not images:
                raise UnusableFileError("it has no images")
            check_pixel_count(sum(math.prod(hdu.shape) for hdu in images))
            pages = _read_pages(hdus, view)
        is_damaged = any("Error validating header" in str(record.message) for record in records)
    picture = pages[0].with_other_pages(pages[1:])
    return picture.with_note("Its last HDU is damaged, and is skipped.") if is_damaged else picture


def _is_image(hdu: Any) -> bool:
    is_array = isinstance(hdu, fits.PrimaryHDU | fits.ImageHDU | fits.CompImageHDU)
    is_array = is_array and not isinstance(hdu, fits.GroupsHDU)
    return is_array and len(hdu.shape) >= 2 and all(hdu.shape)


def _read_pages(hdus: Any, file: IO[bytes]) -> list[Picture]:
    """Return each image. The first also holds the other HDUs, in order around its own header."""
    pages: list[Picture] = []
    headers: list[SourceHeader] = []
    first_name = next(hdu.name for hdu in hdus if _is_image(hdu))
    for hdu in hdus:
        if not _is_image(hdu):
            location = hdu.fileinfo()
            file.seek(location["datLoc"])
            data = file.read(location["datSpan"])
            if len(data) < hdu.size:
                raise UnusableFileError("it is truncated")
            headers.append(SourceHeader(FITS.name, _format_cards(hdu.header), data))
            continue
        page = _read_image(hdu)
        header = SourceHeader(FITS.name, _format_cards(hdu.header), shape=page.pixels.shape)
        headers += [] if pages else [header]
        # Extensions with other names are errors, weights or flags, which must not be restored.
        is_independent = bool(pages) and hdu.name == first_name
        pages.append(page.with_metadata(source_headers=(header,), is_independent=is_independent))
    return [pages[0].with_metadata(source_headers=tuple(headers)), *pages[1:]]


def _format_cards(header: Any) -> str:
    for card in header.cards:
        card.verify("silentfix+ignore")
    return "\n".join(card.image for card in header.cards)


def _read_image(hdu: Any) -> Picture:
    pixels, header = to_native_array(hdu.data), hdu.header
    if pixels.ndim > 6:
        raise NotImplementedError(f"{pixels.ndim} axes")
    is_color = pixels.shape[:-2] == (3,) and "CTYPE3" not in header
    picture = Picture(pixels, "CYX" if is_color else "VQIZYX"[-pixels.ndim :], ("grey",))
    if pixels.dtype.kind != "f" and isinstance(header.get("BLANK"), int):
        picture = picture.with_metadata(nodata=header["BLANK"] + header.get("BZERO", 0))
    picture = apply_layout_text(picture, header.get(_LAYOUT_KEYWORD))
    lengths = {
        axis: to_positive_float(
            header.get(f"CDELT{number}"), MICROMETERS_PER_UNIT.get(header.get(f"CUNIT{number}"), 0)
        )
        for axis, number in _get_axis_numbers(picture).items()
    }
    if not (lengths["X"] and lengths["Y"]):
        return picture
    picture = picture.with_metadata(acquisition=Acquisition(z_spacing=lengths.get("Z")))
    return apply_pixel_size(picture, (lengths["X"], lengths["Y"]))


def _get_axis_numbers(picture: Picture) -> dict[str, int]:
    """Return the number that FITS keywords give each axis, starting with 1 for X."""
    axes = [*PlaneLayout.from_picture(picture).sizes, "Y", "X"]
    return {axis: number for number, axis in enumerate(reversed(axes), 1)}


def encode_image(file: IO[bytes], picture: Picture, _: EncodingOptions) -> None:
    with warnings.catch_warnings(action="ignore"):  # Nonstandard cards are copied as they are.
        for page in (picture, *picture.other_pages):
            headers = [h for h in page.metadata.source_headers if h.format == FITS.name]
            for source in headers or [SourceHeader(FITS.name, shape=page.pixels.shape)]:
                header = fits.Header.fromstring(source.text.replace("\n", ""))
                if source.shape:
                    _write_image(file, page, header, is_same_grid=page.matches_header(source))
                elif not (file.tell() and "SIMPLE" in header):
                    header.remove("CHECKSUM", ignore_missing=True)
                    file.write(header.tostring().encode("ascii", "replace"))
                    file.write(source.data + bytes(-len(source.data) % _BLOCK_BYTES))


def _write_image(file: IO[bytes], picture: Picture, header: Any, *, is_same_grid: bool) -> None:
    for keyword in set(header):
        if _STALE_KEYWORDS.fullmatch(keyword) or (
            not is_same_grid and _COORDINATE_KEYWORDS.fullmatch(keyword)
        ):
            header.remove(keyword, remove_all=True)
    metadata, planes = picture.metadata, get_planes(picture)
    if picture.axes != "YX":
        header[_LAYOUT_KEYWORD] = str(PlaneLayout.from_picture(picture))
    if metadata.calibrated_pixel_size and "CDELT1" not in header:
        lengths: dict[str, Any] = dict(zip("XY", metadata.calibrated_pixel_size, strict=True))
        lengths["Z"] = metadata.acquisition and metadata.acquisition.z_spacing
        for axis, number in _get_axis_numbers(picture).items():
            if lengths.get(axis):
                header.update({f"CDELT{number}": lengths[axis], f"CUNIT{number}": "um"})
    for entry in metadata.history:
        header.add_history(f"SRF Studio {__version__}: {entry}")
    is_primary = file.tell() == 0
    hdu = (fits.PrimaryHDU if is_primary else fits.ImageHDU)(np.ascontiguousarray(planes), header)
    if planes.dtype.kind != "f" and metadata.nodata is not None and metadata.nodata % 1 == 0:
        hdu.header["BLANK"] = int(metadata.nodata - hdu.header.get("BZERO", 0))
    if is_primary:
        hdu.header.set("EXTEND", True, after=f"NAXIS{planes.ndim}")
    # Astropy writes an extension only after a primary HDU, which here is one empty block.
    encoded = io.BytesIO()
    hdus = fits.HDUList([hdu] if is_primary else [fits.PrimaryHDU(), hdu])
    hdus.writeto(encoded, output_verify="ignore")
    file.write(encoded.getbuffer()[0 if is_primary else _BLOCK_BYTES :])
