"""Non-EXIF metadata from the tags of a TIFF page."""

import math
import re
from typing import Any

import numpy as np
from tifffile import COMPRESSION, EXTRASAMPLE, PLANARCONFIG, TiffPage

from srf_studio.core.metadata import CENTIMETER, Metadata
from srf_studio.files.codecs.photoshop import extract_iptc, extract_paths

PAGE_TEXT_TAGS = ("ImageDescription", "PageName", "DateTime")
_COMPRESSION_NAMES: dict[int, Any] = {
    COMPRESSION.NONE: "none",
    COMPRESSION.LZW: "lzw",
    COMPRESSION.ADOBE_DEFLATE: "deflate",
    COMPRESSION.DEFLATE: "deflate",
    COMPRESSION.PACKBITS: "packbits",
    COMPRESSION.ZSTD: "zstd",
    COMPRESSION.LZMA: "lzma",
}
_INFRARED_PATTERN = re.compile(r"\b(IR|(?i:infra-?red))\b")


def read_page_metadata(page: TiffPage) -> Metadata:
    has_resolution = (
        page.resolution != (1, 1) or page.resolutionunit == CENTIMETER or page.is_imagej
    )
    has_resolution = has_resolution and all(0 < r < math.inf for r in page.resolution)
    resources = read_tag_bytes(page, "ImageResources")
    max_value = page.tags.valueof("MaxSampleValue")
    bits = max_value.bit_length() if isinstance(max_value, int) else page.bitspersample
    return Metadata(
        icc=read_tag_bytes(page, "InterColorProfile"),
        xmp=read_tag_bytes(page, "XMP"),
        iptc=extract_iptc(resources) or read_tag_bytes(page, "IPTCNAA"),
        paths=extract_paths(resources),
        significant_bits=bits if bits in (10, 12, 14) else None,
        # Lossy and bilevel codecs are replaced, since they would degrade the result.
        compression=_COMPRESSION_NAMES.get(page.compression, "deflate"),
        predictor=page.predictor != 1 or page.compression not in _COMPRESSION_NAMES,
        planar=page.planarconfig == PLANARCONFIG.SEPARATE and page.samplesperpixel > 1,
        resolution=page.resolution if has_resolution else None,
        resolution_unit=int(page.resolutionunit),
        premultiplied=page.samplesperpixel > 1 and EXTRASAMPLE.ASSOCALPHA in page.extrasamples,
        infrared=is_infrared(page),
        nodata=_read_nodata(page),
    )


def _read_nodata(page: TiffPage) -> float | None:
    """Return GDAL_NODATA, rounded to the sample type so that it compares equal to the samples."""
    try:
        nodata = float(str(page.tags.valueof("GDAL_NODATA")).replace(",", "."))
    except ValueError:
        return None
    if page.dtype is None or page.dtype.kind != "f" or not math.isfinite(nodata):
        return nodata
    limit = float(np.finfo(page.dtype).max)
    # Some writers print the limit of float32 with only six digits.
    if abs(nodata) > limit * (1 - 1e-5):
        return math.copysign(limit, nodata)
    return float(page.dtype.type(nodata))


def read_page_text(page: TiffPage) -> dict[str, str]:
    """Return the tags of `PAGE_TEXT_TAGS`, except a description that is a stack header."""
    values = {name: page.tags.valueof(name) for name in PAGE_TEXT_TAGS}
    if page.is_ome or page.is_imagej:
        del values["ImageDescription"]
    return {
        name: value
        for name, value in values.items()
        if isinstance(value, str) and not re.fullmatch(r'({"shape": \[[\d, ]*\]})?', value)
    }


def read_tag_bytes(page: TiffPage, name: str) -> bytes:
    tag, handle = page.tags.get(name), page.parent.filehandle
    if tag is None or handle.closed:
        return b""
    handle.seek(tag.valueoffset)
    return handle.read(tag.valuebytecount)


def is_infrared(page: TiffPage) -> bool:
    label = f"{page.tags.valueof('PageName', '')} {page.description[:40]}"
    marked = page.is_mask or _INFRARED_PATTERN.search(label)
    return bool(marked) and page.samplesperpixel == 1 and page.bitspersample >= 8
