"""OME-XML: locating it, extracting the acquisition metadata, and updating or creating it."""

import math
import re
from dataclasses import replace
from pathlib import Path
from typing import Any
from xml.dom import minidom

import tifffile

from srf_studio.core.errors import InvalidInputError
from srf_studio.core.metadata import CENTIMETER, Acquisition, StagePosition
from srf_studio.core.picture import POSITION_AXIS, Frame, Picture
from srf_studio.files.codecs.vendor_metadata import (
    drop_unknown_positions,
    list_annotations,
    parse_stage_position,
)
from srf_studio.files.errors import UnusableFileError

MICROMETERS_PER_UNIT = {
    **dict.fromkeys(("µm", "μm", "um", "micron", "microns", "\\u00B5m"), 1.0),
    **{"pm": 1e-6, "Å": 1e-4, "nm": 1e-3, "mm": 1e3, "cm": 1e4, "m": 1e6, "inch": 25_400.0},
}
SECONDS_PER_UNIT = {"µs": 1e-6, "ms": 1e-3, "s": 1.0, "sec": 1.0, "min": 60.0, "h": 3600.0}
_NON_XML_PATTERN = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")


def resolve_ome_xml(tiff: tifffile.TiffFile) -> str | None:
    """Return the OME-XML that describes `tiff`, or None if its companion file is missing.

    Images whose files are all missing, such as other positions, are removed.
    """
    directory = Path(tiff.filehandle.dirname)
    root = _parse_root(tiff.ome_metadata or "")
    if references := _find_elements(root, "BinaryOnly"):
        companion = _resolve_sibling(directory, references[0].getAttribute("MetadataFile"))
        if not companion.is_file():
            return None
        xml = tifffile.tiffcomment(companion) if ".tif" in companion.suffix.lower() else None
        uuid, root = root.getAttribute("UUID"), _parse_root(xml or companion.read_bytes())
        root.setAttribute("UUID", uuid)
    references = _find_elements(root, "UUID")
    if len({reference.toxml() for reference in references}) == 1 and not root.getAttribute("UUID"):
        _remove_elements(references)  # A single file, which may have been renamed.

    def is_available(reference: minidom.Element) -> bool:
        is_this_file = reference.firstChild and (
            reference.firstChild.nodeValue == root.getAttribute("UUID")
        )
        name = reference.getAttribute("FileName")
        return bool(is_this_file) or _resolve_sibling(directory, name).is_file()

    for image in _find_elements(root, "Image"):
        availability = list(map(is_available, _find_elements(image, "UUID")))
        if availability and not any(availability):
            _remove_elements([image])
    return root.toxml()


def find_rescaled_images(xml: str) -> set[int]:
    """Return the indices of the images whose declared pixel size differs from the first one's."""
    widths = [
        _read_quantity(e, "PhysicalSizeX") for e in _find_elements(_parse_root(xml), "Pixels")
    ]
    return {
        index
        for index, width in enumerate(widths)
        if width and widths[0] and not math.isclose(width, widths[0], rel_tol=1e-3)
    }


def reorder_images(xml: str, indices: list[int]) -> str:
    """Return `xml` with its Image elements in the order of `indices`, where the counts agree."""
    root = _parse_root(xml)
    images = _find_elements(root, "Image")
    if len(images) != len(indices):
        return xml
    following: Any = images[-1].nextSibling
    for index in indices:
        root.insertBefore(images[index], following)
    return root.toxml()


def apply_ome_metadata(picture: Picture, xml: str) -> Picture:
    """Set the resolution and the acquisition metadata from the first image of `xml`."""
    images = _find_elements(_parse_root(xml), "Image")
    return _apply_image_metadata(picture, images[: picture.get_axis_size(POSITION_AXIS)])


def apply_metadata_to_other_images(picture: Picture, pages: list[Picture]) -> list[Picture]:
    """Describe `pages` by the images after the positions in the OME header of `picture`, if any."""
    header = picture.metadata.stack
    if not (pages and header and header.kind == "ome"):
        return pages
    images = _find_elements(_parse_root(header.description), "Image")
    images = images[picture.get_axis_size(POSITION_AXIS) :]
    if len(images) != len(pages):
        return pages
    return [
        _apply_image_metadata(page, [image]).with_metadata(is_independent=True)
        for page, image in zip(pages, images, strict=True)
    ]


def _apply_image_metadata(picture: Picture, images: list[minidom.Element]) -> Picture:
    pixels = _find_elements(images[0], "Pixels")[0]
    channels = _find_elements(pixels, "Channel")
    colors = tuple(map(_read_color, channels))
    acquisition = Acquisition(
        z_spacing=_read_quantity(pixels, "PhysicalSizeZ"),
        frame_interval=_read_quantity(pixels, "TimeIncrement"),
        channel_names=tuple(channel.getAttribute("Name") for channel in channels),
        channel_colors=colors if any(colors) else (),
        frame_times=_read_frame_times(pixels),
        position_names=tuple(image.getAttribute("Name") for image in images),
        stage_positions=drop_unknown_positions(map(_read_stage_position, images)),
    )
    bits = pixels.getAttribute("SignificantBits")
    picture = picture.with_metadata(
        acquisition=acquisition, significant_bits=int(bits) if bits.isdigit() else None
    )
    width, height = (_read_quantity(pixels, f"PhysicalSize{axis}") for axis in "XY")
    if width and height:
        return picture.with_metadata(
            resolution=(1e4 / width, 1e4 / height), resolution_unit=CENTIMETER
        )
    return picture


def update_ome_xml(original: str, images: list[Picture]) -> bytes:
    """Return the `original` OME-XML for a file that stores `images` sequentially."""
    root = _parse_root(original)
    if root.hasAttribute("UUID"):
        root.removeAttribute("UUID")
    first_plane = 0
    elements = [e for e in _find_elements(root, "Pixels") if _find_elements(e, "TiffData")]
    for pixels, image in zip(elements, images, strict=False):
        old_elements, plane_count = _find_elements(pixels, "TiffData"), len(image.list_frames())
        tiff_data = minidom.Document().createElement(old_elements[0].tagName)
        tiff_data.setAttribute("IFD", str(first_plane))
        tiff_data.setAttribute("PlaneCount", str(plane_count))
        pixels.insertBefore(tiff_data, old_elements[0])
        _remove_elements(old_elements)
        first_plane += plane_count
        pixels.setAttribute("SizeY", str(image.size[0]))
        pixels.setAttribute("SizeX", str(image.size[1]))
        if image.metadata.is_independent and image.metadata.calibrated_pixel_size:
            for axis, length in zip("XY", image.metadata.calibrated_pixel_size, strict=True):
                pixels.setAttribute(f"PhysicalSize{axis}", f"{length:.12g}")
                pixels.setAttribute(f"PhysicalSize{axis}Unit", "µm")
        dtype = image.pixels.dtype.name
        pixels.setAttribute("Type", {"float32": "float", "float64": "double"}.get(dtype, dtype))
        pixels.setAttribute("BigEndian", "false")
        if len(image.samples) > 1:
            pixels.setAttribute("Interleaved", "true")
    _remove_elements(
        [e for pixels in elements[len(images) :] for e in _find_elements(pixels, "TiffData")]
    )
    return b'<?xml version="1.0" encoding="UTF-8"?>' + root.toxml().encode()


def create_ome_xml(images: list[Picture]) -> bytes:
    """Return OME-XML for a file that stores `images` sequentially."""
    document = tifffile.OmeXml()
    for image in images:
        axes, shape = _get_ome_axes(image)
        annotations = [
            {"Namespace": f"srf-studio/source/{name}", "Value": _NON_XML_PATTERN.sub("", text)}
            for name, text in (list_annotations(image.metadata) if image is images[0] else ())
        ]
        stored_shape = (len(image.list_frames()), 1, 1, *image.size, len(image.samples))
        try:
            document.addimage(
                image.pixels.dtype,
                shape,
                stored_shape,
                axes=axes,
                CommentAnnotation=annotations,
                **_get_attributes(image, axes, shape),
            )
        except tifffile.OmeXmlError as error:
            raise InvalidInputError(f"OME-TIFF can't hold this image: {error}.") from error
    return document.tostring(declaration=True).encode()


def split_positions(picture: Picture) -> list[Picture]:
    """Return one Picture for each position, since each is a separate OME image."""
    if picture.axes[0] != POSITION_AXIS:
        return [picture]
    positions, acquisition = [], picture.metadata.acquisition or Acquisition()
    for index, pixels in enumerate(picture.pixels):
        selection = acquisition.select_frame(slice(None), slice(index, index + 1), slice(None))
        position = replace(picture, pixels=pixels, axes=picture.axes[1:])
        positions.append(position.with_metadata(acquisition=selection))
    return positions


def _get_ome_axes(image: Picture) -> tuple[str, tuple[int, ...]]:
    """Rename the stack axes that OME lacks to unused ones of Z, T and C, or flatten the stack.

    Those of a stack with more than three axes subdivide a neighbor, through a modulo annotation.
    """
    stack_axes, plane_axes = (
        image.axes[: len(image.stack_shape)],
        image.axes[len(image.stack_shape) :],
    )
    if len(stack_axes) > 3 and re.fullmatch("([ZTC][^ZTC]?)+", stack_axes):
        return re.sub("[^ZTCAEH]", "Q", stack_axes) + plane_axes, image.pixels.shape
    if len(stack_axes) > 3:
        return "T" + plane_axes, (len(image.list_frames()), *image.pixels.shape[len(stack_axes) :])
    unused_axes = (axis for axis in "ZTC" if axis not in stack_axes)
    axes = "".join(axis if axis in "ZTC" else next(unused_axes) for axis in stack_axes)
    return axes + plane_axes, image.pixels.shape


def _get_attributes(image: Picture, axes: str, shape: tuple[int, ...]) -> dict[str, Any]:
    metadata = image.metadata
    acquisition = metadata.acquisition or Acquisition()
    width, height = metadata.pixel_size or (None, None)
    channel_axes = re.search("C[AEHQ]?", axes)
    channel_count = math.prod(shape[slice(*channel_axes.span())]) if channel_axes else 1
    channels: list[dict[str, Any]] = [{} for _ in range(channel_count)]
    if len(acquisition.channel_names) == channel_count:
        for channel, name in zip(channels, acquisition.channel_names, strict=True):
            channel |= {"Name": name} if name else {}
    if len(acquisition.channel_colors) == channel_count:
        for channel, color in zip(channels, acquisition.channel_colors, strict=True):
            rgba = bytes.fromhex(color[1:] + "ff")
            channel |= {"Color": int.from_bytes(rgba, signed=True)} if color else {}
    planes = [_get_plane_attributes(image, acquisition, frame) for frame in image.list_frames()]
    attributes = {
        "Name": "".join(acquisition.position_names[:1]),
        "PhysicalSizeX": width and float(f"{width:.12g}"),
        "PhysicalSizeY": height and float(f"{height:.12g}"),
        "PhysicalSizeZ": acquisition.z_spacing,
        "TimeIncrement": acquisition.frame_interval,
        "SignificantBits": image.pixels.dtype.kind == "u" and metadata.significant_bits,
        "Channel": channels,
        "Plane": any(planes) and planes,
    }
    return {name: value for name, value in attributes.items() if value}


def _get_plane_attributes(image: Picture, acquisition: Acquisition, frame: Frame) -> dict[str, Any]:
    attributes: dict[str, Any] = {}
    indices = dict(zip(image.axes, frame, strict=False))
    if "T" in indices and len(acquisition.frame_times) == image.get_axis_size("T"):
        attributes["DeltaT"] = acquisition.frame_times[indices["T"]]
    for axis, coordinate in zip("XYZ", acquisition.stage_position, strict=True):
        # The direction of a Z series is unknown, so only its first slice has a coordinate.
        if coordinate is not None and not indices.get(axis):
            attributes |= {f"Position{axis}": coordinate, f"Position{axis}Unit": "µm"}
    return attributes


def _read_stage_position(image: minidom.Element) -> StagePosition:
    planes = _find_elements(image, "Plane")[:1]
    return parse_stage_position(
        _read_number(plane, f"Position{axis}") for plane in planes for axis in "XYZ"
    )


def _read_color(channel: minidom.Element) -> str:
    """Convert the signed RGBA integer of `channel` to "#rrggbb"."""
    value = channel.getAttribute("Color")
    return f"#{int(value) >> 8 & 0xFFFFFF:06x}" if re.fullmatch(r"-?\d+", value) else ""


def _read_frame_times(pixels: minidom.Element) -> tuple[float, ...]:
    """Return the earliest DeltaT of each time point, or () unless all have one."""
    times: dict[str, float] = {}
    for plane in _find_elements(pixels, "Plane"):
        if (time := _read_number(plane, "DeltaT")) is not None:
            index = plane.getAttribute("TheT")
            times[index] = min(time, times.get(index, time))
    indices = list(map(str, range(len(times))))
    is_complete = set(indices) == set(times) and str(len(times)) == pixels.getAttribute("SizeT")
    return tuple(times[index] for index in indices) if is_complete else ()


def _read_quantity(element: minidom.Element, name: str) -> float | None:
    value = _read_number(element, name)
    return value if value and value > 0 else None


def _read_number(element: minidom.Element, name: str) -> float | None:
    """Return a finite length in micrometers or duration in seconds, if `element` has it."""
    is_length = name.endswith(("X", "Y", "Z"))
    units, default = (MICROMETERS_PER_UNIT, "µm") if is_length else (SECONDS_PER_UNIT, "s")
    try:
        value = (
            float(element.getAttribute(name))
            * units[element.getAttribute(name + "Unit") or default]
        )
    except (ValueError, KeyError):
        return None
    return value if math.isfinite(value) else None


def _resolve_sibling(directory: Path, name: str) -> Path:
    is_relative = not Path(name).anchor and ".." not in re.split(r"[/\\]", name)
    if not (is_relative and (directory / name).resolve().is_relative_to(directory.resolve())):
        raise UnusableFileError(f"it refers to {name}, which is outside its directory")
    return directory / name


def _parse_root(xml: str | bytes) -> minidom.Element:
    root = minidom.parseString(xml).documentElement
    assert root is not None
    return root


def _find_elements(parent: minidom.Element, name: str) -> list[minidom.Element]:
    """Return the descendants called `name` in the namespace of `parent`."""
    return [
        element
        for element in parent.getElementsByTagNameNS("*", name)
        if element.namespaceURI == parent.namespaceURI
    ]


def _remove_elements(elements: list[minidom.Element]) -> None:
    for element in elements:
        if element.parentNode:
            element.parentNode.removeChild(element)
