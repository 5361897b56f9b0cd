"""Removal of coordinates and place names from each kind of metadata.

It covers the GPS directory, GeoTIFF tags, XMP, IPTC, PNG text, GDAL metadata, stack headers,
OpenEXR attributes and FITS headers. Captions, keywords and sky coordinates are kept.
"""

import json
import re
import struct
from dataclasses import replace
from typing import Any
from xml.dom import minidom
from xml.parsers.expat import ExpatError

from PIL.ExifTags import IFD, Base

from srf_studio.core.metadata import Metadata, SourceHeader, StackHeader
from srf_studio.files.exif import GDAL_METADATA_TAG, GEOTIFF_TAGS
from srf_studio.files.exif_directories import Exif
from srf_studio.files.formats import FITS
from srf_studio.files.tiff_directories import Entry

_LOCATION_NAME_PATTERN = re.compile(
    r".*(gps|latitude|longt?itude|altitude|(?<!al)location|locality|country|province|worldregion"
    r"|municipality|placename|geospatial|geotag|georef|boundingcoordinate|ciadr).*"
    r"|(.*[:._/ ])?(city|state|county|coverage|place|address|coordinates|geo|mcc)"
    r"|(.*[:._/ ])?(lat|lon|lng|long)([:._ ].*)?",
    re.IGNORECASE | re.DOTALL,
)
# ContentLocationCode and Name, City, Sub-location, Province-State, Country code and name.
_IPTC_LOCATION_DATASETS = {(2, number) for number in (26, 27, 90, 92, 95, 100, 101)}
# The observer's site, and the angles from which it follows. Sky coordinates are not a location.
_FITS_LOCATION_PATTERN = re.compile(
    r"(?!L(AT|ON|ONG)POLE|[GE]L(AT|ON)).*(SITE|GEO(?!M)|GPS|LOCATION|LATITUD|LONGITU|ALTITUD|ELEVAT"
    r"|OBSERVAT|AIRMASS|AZIM).*"
    r"|(.*[-_ ]|OBS|TEL|CENT|OBJCT)?(LAT|LON|LONG|ALT|ELEV|AZ|HA|LST)([-_ ].*)?"
    r"|ARRAY[XYZ]|STABXYZ|CITY|COUNTRY",
    re.IGNORECASE,
)
_TEXT_TAGS = (Base.ImageDescription, GDAL_METADATA_TAG)


def remove_location(metadata: Metadata) -> Metadata:
    """Return `metadata` without location data. Attachments are left to the conversions."""
    return replace(
        metadata,
        exif=_filter_exif(metadata.exif),
        xmp=filter_xml(metadata.xmp.strip(b"\0 \r\n")) or b"",
        iptc=_filter_iptc(metadata.iptc),
        text={
            key: _filter_text(value)
            for key, value in metadata.text.items()
            if not _is_location_name(key)
        },
        page_text=tuple(
            {name: _filter_text(value) for name, value in page.items()}
            for page in metadata.page_text
        ),
        stack=metadata.stack and _filter_stack_header(metadata.stack),
        source_headers=tuple(filter(None, map(_filter_source_header, metadata.source_headers))),
    )


def _is_location_name(name: str) -> bool:
    return bool(_LOCATION_NAME_PATTERN.fullmatch(name.strip()))


def _filter_exif(data: bytes) -> bytes:
    exif = Exif.from_bytes(data)
    exif.directories.pop(IFD.GPSInfo, None)
    exif.exif_ifd.pop(IFD.MakerNote, None)  # Some manufacturers duplicate the position in it.
    for tag in _TEXT_TAGS:
        if entry := exif.primary_ifd.get(tag):
            exif.primary_ifd[tag] = Entry.from_text(_filter_text(entry.text))
    if entry := exif.exif_ifd.get(Base.UserComment):  # Eight bytes name its character set.
        comment = Entry.from_text(_filter_text(entry._replace(data=entry.data[8:]).text))
        exif.exif_ifd[Base.UserComment] = entry._replace(data=entry.data[:8] + comment.data)
    return exif.to_bytes(set(exif.primary_ifd) - GEOTIFF_TAGS)


def _filter_iptc(iptc: bytes) -> bytes:
    retained, start = b"", 0
    while iptc[start : start + 1] == b"\x1c" and start + 5 <= len(iptc):
        record, dataset, length = struct.unpack_from(">BBH", iptc, start + 1)
        if length >= 0x8000:  # An extended length: only previews are that large.
            break
        if (record, dataset) not in _IPTC_LOCATION_DATASETS:
            retained += iptc[start : start + 5 + length]
        start += 5 + length
    return retained


def _filter_stack_header(header: StackHeader) -> StackHeader:
    # ImageJ copies a photo's EXIF into its UTF-16 "Info" block, whose size must not change.
    blocks, encoding = (
        header.imagej_blocks,
        "utf-16-le" if header.byte_order == "<" else "utf-16-be",
    )
    if blocks[4:8] in (b"info", b"ofni") and len(header.imagej_block_sizes) > 1:
        start, length = header.imagej_block_sizes[:2]
        info = _filter_lines(blocks[start : start + length].decode(encoding, "ignore"))
        filtered = (info + " " * length).encode(encoding)[:length]
        blocks = blocks[:start] + filtered + blocks[start + length :]
    return replace(header, description=_filter_text(header.description), imagej_blocks=blocks)


def _filter_source_header(header: SourceHeader) -> SourceHeader | None:
    """Return `header` without location fields, or None for a FITS table with such a column."""
    if header.format != FITS.name:
        return replace(header, text=_filter_text(header.text))
    columns = re.findall(r"^TTYPE\d+ *= *'([^']*?) *'", header.text, re.MULTILINE)
    if any(map(_FITS_LOCATION_PATTERN.fullmatch, columns)):
        return None

    def is_retained(card: str) -> bool:
        if card.startswith(("COMMENT", "HISTORY", " ")):
            card = card[8:]
            if not _filter_lines(card):
                return False
        keyword, separator, _ = card.partition("=")
        return not (separator and _FITS_LOCATION_PATTERN.fullmatch(keyword.strip()))

    return replace(header, text="\n".join(filter(is_retained, header.text.split("\n"))))


def _filter_text(text: str) -> str:
    """Remove the location fields of XML, JSON or "name: value" lines."""
    if (xml := filter_xml(text.encode(errors="replace"))) is not None:
        return xml.decode()
    try:
        content = json.loads(text)
    except (ValueError, RecursionError):
        return _filter_lines(text)
    filtered = _filter_json(content)
    return text if filtered == content else json.dumps(filtered)


def _filter_lines(text: str) -> str:
    return "".join(
        line
        for line in text.splitlines(keepends=True)
        if not any(map(_is_location_name, re.split("[=:\t]", line)[:-1]))
    )


def _filter_json(content: Any) -> Any:
    if isinstance(content, dict):
        return {k: _filter_json(v) for k, v in content.items() if not _is_location_name(k)}
    return list(map(_filter_json, content)) if isinstance(content, list) else content


def filter_xml(xml: bytes) -> bytes | None:
    """Remove location elements and attributes; return None if `xml` is not well-formed."""
    try:
        root = minidom.parseString(xml).documentElement
    except (ExpatError, ValueError, LookupError):
        return None
    assert root is not None
    for element in (root, *root.getElementsByTagName("*")):
        for name in list(element.attributes.keys()):
            if not name.startswith("xmlns") and _is_location_name(name):
                element.removeAttribute(name)
        # GDAL and OME store key-value pairs, with the key in an attribute or a child element.
        names = [element.tagName, element.getAttribute("name"), element.getAttribute("K")]
        names += [
            child.firstChild.nodeValue or ""
            for child in element.childNodes
            if child.nodeName == "Key" and child.firstChild
        ]
        if element is not root and element.parentNode and any(map(_is_location_name, names)):
            element.parentNode.removeChild(element)
        for child in element.childNodes:  # An OME annotation may hold XML or JSON as text.
            if isinstance(child, minidom.Text) and child.data.startswith(("<", "{", "[")):
                child.data = _filter_text(child.data)
    return root.toxml().encode()
