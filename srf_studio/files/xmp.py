"""XMP serialization: the original packet without stale properties, plus the edit history."""

import hashlib
import re
from collections.abc import Iterator
from xml.dom import minidom
from xml.parsers.expat import ExpatError

from srf_studio import __version__
from srf_studio.core.metadata import GAIN_MAP, MOTION_VIDEO, Metadata

NAMESPACE = "urn:srf-studio:xmp:1"
_RDF = "http://www.w3.org/1999/02/22-rdf-syntax-ns#"
_EMPTY_XMP = f'<x:xmpmeta xmlns:x="adobe:ns:meta/"><rdf:RDF xmlns:rdf="{_RDF}"/></x:xmpmeta>'
_PACKET_TEMPLATE = '<?xpacket begin="\ufeff" id="W5M0MpCehiHzreSzNTczkc9d"?>{}<?xpacket end="w"?>'
_NOTE_NAMESPACE = "http://ns.adobe.com/xmp/note/"
_MAX_JPEG_XMP_BYTES = 65_000
# The orientation is already applied, and thumbnails and depth maps are not saved.
_STALE_PROPERTIES = r"tiff:Orientation|\w+:Thumbnails|\w+:HasExtendedXMP|(GImage|GDepth):\w+"
_DIRECTORY_PROPERTIES = r"G?Container:\w+"
_PROPERTIES_BY_ATTACHMENT = {
    GAIN_MAP: r"hdrgm:\w+",
    MOTION_VIDEO: r"G?Camera:(MotionPhoto|MicroVideo)\w*",
}
_ATTACHMENTS_BY_SEMANTIC = {"GainMap": GAIN_MAP, "MotionPhoto": MOTION_VIDEO}


def serialize_xmp(metadata: Metadata) -> bytes:
    """Return the packet to save, without references to content that `metadata` lacks."""
    document = _parse_xmp(metadata.xmp)
    kinds = {attachment.kind for attachment in metadata.attachments}
    patterns = [p for kind, p in _PROPERTIES_BY_ATTACHMENT.items() if kind not in kinds]
    patterns += [_DIRECTORY_PROPERTIES] * kinds.isdisjoint(_PROPERTIES_BY_ATTACHMENT)
    excluded_pattern = re.compile("|".join([_STALE_PROPERTIES, *patterns]))
    for item, semantic in _iter_directory_items(document):
        if semantic != "Primary" and _ATTACHMENTS_BY_SEMANTIC.get(semantic) not in kinds:
            _remove_element(item)
    for element in document.getElementsByTagName("*"):
        for name in filter(excluded_pattern.fullmatch, list(element.attributes.keys())):
            if not name.startswith("xmlns"):
                element.removeAttribute(name)
        if excluded_pattern.fullmatch(element.tagName):
            _remove_element(element)
    _write_history(document, metadata.history)
    return _PACKET_TEMPLATE.format(_to_text(document)).encode()


def merge_extension(packet: bytes, extension: bytes) -> bytes:
    """Return a JPEG's standard `packet` with the properties of its extended XMP."""
    if not extension:
        return packet
    document = _parse_xmp(packet)
    for description in _list_descriptions(_parse_xmp(extension)):
        _move_description(description, document)
    return _to_text(document).encode()


def split_for_jpeg(packet: bytes, gain_map_length: int) -> tuple[bytes, bytes]:
    """Return the standard packet, which must fit in one segment, and the extended XMP, if any.

    `gain_map_length` is the byte count to declare in the directory of attachments.
    """
    document, extension = _parse_xmp(packet), _parse_xmp(b"")
    for item, semantic in _iter_directory_items(document):
        for element in (item, *item.getElementsByTagName("*")) if semantic == "GainMap" else ():
            for name in list(element.attributes.keys()):
                if name.endswith(":Length"):
                    element.setAttribute(name, str(gain_map_length))
            if element.localName == "Length" and isinstance(element.firstChild, minidom.Text):
                element.firstChild.data = str(gain_map_length)
    descriptions = sorted(_list_descriptions(document), key=lambda element: len(element.toxml()))
    while len(_to_text(document).encode()) > _MAX_JPEG_XMP_BYTES:
        if descriptions:
            _move_description(descriptions.pop(), extension)
        else:  # The excess is outside any property.
            document = _parse_xmp(b"")
    extension_bytes = _to_text(extension).encode() if _list_descriptions(extension) else b""
    if extension_bytes:
        note = _append_description(document, "xmpNote", _NOTE_NAMESPACE)
        note.setAttribute("xmpNote:HasExtendedXMP", compute_extension_id(extension_bytes))
    return _PACKET_TEMPLATE.format(_to_text(document)).encode(), extension_bytes


def compute_extension_id(extension: bytes) -> str:
    return hashlib.md5(extension, usedforsecurity=False).hexdigest().upper()


def _iter_directory_items(document: minidom.Document) -> Iterator[tuple[minidom.Element, str]]:
    """Yield each item of Google's container directory, and its semantic."""
    for directory in document.getElementsByTagNameNS("*", "Directory"):
        for item in directory.getElementsByTagNameNS(_RDF, "li"):
            if match := re.search(r':Semantic(?:="|>)(\w+)', item.toxml()):
                yield item, match[1]


def _get_rdf_element(document: minidom.Document) -> minidom.Element:
    return document.getElementsByTagNameNS(_RDF, "RDF")[0]


def _list_descriptions(document: minidom.Document) -> list[minidom.Element]:
    children = _get_rdf_element(document).childNodes
    return [child for child in children if isinstance(child, minidom.Element)]


def _append_description(document: minidom.Document, prefix: str, namespace: str) -> minidom.Element:
    description = _get_rdf_element(document).appendChild(document.createElement("rdf:Description"))
    for name, value in {"xmlns:rdf": _RDF, f"xmlns:{prefix}": namespace, "rdf:about": ""}.items():
        description.setAttribute(name, value)
    return description


def _move_description(description: minidom.Element, target: minidom.Document) -> None:
    """Move `description` to `target`, with the namespaces that its ancestors declare."""
    ancestor = description.parentNode
    while isinstance(ancestor, minidom.Element):
        for name, value in ancestor.attributes.items():
            if name.startswith("xmlns") and not description.hasAttribute(name):
                description.setAttribute(name, value)
        ancestor = ancestor.parentNode
    _get_rdf_element(target).appendChild(description)


def _remove_element(element: minidom.Element) -> None:
    if element.parentNode:
        element.parentNode.removeChild(element)


def _to_text(document: minidom.Document) -> str:
    assert document.documentElement is not None
    return document.documentElement.toxml()


def _parse_xmp(xmp: bytes) -> minidom.Document:
    try:
        document = minidom.parseString(xmp.strip(b"\0 \r\n"))
    except (ExpatError, ValueError, LookupError):
        return minidom.parseString(_EMPTY_XMP)
    if document.getElementsByTagNameNS(_RDF, "RDF"):
        return document
    return minidom.parseString(_EMPTY_XMP)


def read_history(xmp: bytes) -> list[str]:
    """Return the history entries that SRF Studio recorded in the packet `xmp`."""
    return _list_history_entries(_parse_xmp(xmp))


def _list_history_entries(document: minidom.Document) -> list[str]:
    return [
        text.data
        for element in document.getElementsByTagNameNS(NAMESPACE, "History")
        for item in element.getElementsByTagNameNS(_RDF, "li")
        if isinstance(text := item.firstChild, minidom.Text)
    ]


def _write_history(document: minidom.Document, history: tuple[str, ...]) -> None:
    """Replace any existing SRF Studio record, appending `history` to its history entries."""
    lines = _list_history_entries(document)
    for previous_element in document.getElementsByTagNameNS(NAMESPACE, "*"):
        _remove_element(previous_element)

    def append_element(parent: minidom.Element, name: str, text: str = "") -> minidom.Element:
        element = parent.appendChild(document.createElement(name))
        if text:
            element.appendChild(document.createTextNode(text))
        return element

    record = _append_description(document, "srf", NAMESPACE)
    append_element(record, "srf:Software", f"SRF Studio {__version__}")
    if lines or history:
        sequence = append_element(append_element(record, "srf:History"), "rdf:Seq")
        for line in (*lines, *history):
            append_element(sequence, "rdf:li", line)
