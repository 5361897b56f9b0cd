"""Reading OME-Zarr 0.1 to 0.5: an image, a bioformats2raw collection, a plate or a well."""

import json
import math
import os
import re
import stat
from collections.abc import Iterator
from itertools import count, product, takewhile
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import zarr

from srf_studio.core.arrays import Array
from srf_studio.core.metadata import Acquisition, Attachment, SourceHeader
from srf_studio.core.picture import Picture
from srf_studio.core.scratch import allocate_stack
from srf_studio.files.codecs.acquisitions import (
    check_image_sizes,
    combine_images,
    create_image,
    to_positive_float,
)
from srf_studio.files.codecs.plane_layout import PlaneLayout, get_planes
from srf_studio.files.codecs.vendor_metadata import create_annotation, parse_stage_position
from srf_studio.files.codecs.zarr_writing import ANNOTATIONS_KEY, OWN_KEY, group_axes
from srf_studio.files.errors import UnusableFileError
from srf_studio.files.formats import OME_ZARR, check_pixel_count

# Other codecs can run code: numcodecs includes pickle.
_SAFE_CODECS = {
    *("blosc", "zstd", "zlib", "gzip", "bz2", "lzma", "lz4", "delta", "shuffle", "bitround"),
    *("fixedscaleoffset", "quantize", "crc32", "crc32c", "adler32", "fletcher32"),
}
_UNIT_FACTORS = {
    **{"picometer": 1e-6, "angstrom": 1e-4, "nanometer": 1e-3, "micrometer": 1.0, "micron": 1.0},
    **{"millimeter": 1e3, "centimeter": 1e4, "meter": 1e6},
    **{"microsecond": 1e-6, "millisecond": 1e-3, "second": 1.0, "minute": 60.0, "hour": 3600.0},
}
"""To micrometers and seconds."""
_MAX_GROUP_DEPTH = 2
_INTERPRETED_KEYS = {
    *("ome", "version", "multiscales", "omero", "bioformats2raw.layout", "_creator"),
    *(OWN_KEY, ANNOTATIONS_KEY),
}


class _Image(NamedTuple):
    group: Path
    attributes: dict[str, Any]
    array_directory: Path
    array: Any


def decode_directory(directory: Path) -> Picture:
    root = directory.resolve()
    images = [_open_image(root, group) for group in _iter_image_groups(root, root)]
    check_image_sizes(
        (dict(zip("XYZCTQ", image.array.shape[::-1], strict=False)), image.array.dtype)
        for image in images
    )
    modes = [_check_entries(root, image.array_directory) for image in images]
    picture = combine_images([_read_image(root, image) for image in images])
    has_labels = any(_read_attributes(root, i.group / "labels").get("labels") for i in images)
    has_tables = any((image.group / "tables").exists() for image in images)
    kinds = ["label image"] * has_labels + ["table"] * has_tables
    return picture.with_metadata(
        attachments=tuple(map(Attachment, kinds)),
        source_headers=_read_annotations(root, images),
        file_mode=int(np.bitwise_and.reduce(modes)),
    )


def _read_annotations(root: Path, images: list[_Image]) -> tuple[SourceHeader, ...]:
    """Return the OME-XML, and the attributes that `Acquisition` lacks, such as a plate's."""
    root_attributes = _read_attributes(root, root)
    contents = [(str(name), text) for name, text in root_attributes.get(ANNOTATIONS_KEY, ())]
    attributes_by_group = {root: root_attributes} | {i.group: i.attributes for i in images}
    other_attributes = {
        group.relative_to(root).as_posix(): others
        for group, attributes in attributes_by_group.items()
        if (others := {k: v for k, v in attributes.items() if k not in _INTERPRETED_KEYS})
    }
    xml_path = _resolve_member(root, root / "OME" / "METADATA.ome.xml")
    xml = xml_path.read_text("utf-8", "replace") if xml_path.is_file() else ""
    contents += [(OME_ZARR.name, content) for content in (xml, other_attributes) if content]
    return tuple(create_annotation(*content) for content in contents)


def _resolve_member(root: Path, path: Path) -> Path:
    """Return `path` without links, unless it leaves `root` or is a device or a pipe."""
    resolved = Path(os.path.realpath(path))
    if not resolved.is_relative_to(root):
        raise UnusableFileError(f"it refers to {resolved.name}, which is outside its directory")
    if resolved.exists() and not (resolved.is_file() or resolved.is_dir()):
        raise UnusableFileError(f"its member {path.name} is a special file")
    return resolved


def _check_entries(root: Path, directory: Path) -> int:
    """Apply `_resolve_member` to an array's files, and return their common permission bits."""
    mode = 0o777
    for parent, directory_names, file_names in os.walk(directory):
        for name in (*directory_names, *file_names):
            path = Path(parent, name)
            entry_mode = path.lstat().st_mode
            if stat.S_ISREG(entry_mode):
                mode &= entry_mode
            elif not stat.S_ISDIR(entry_mode) and _resolve_member(root, path).is_dir():
                raise UnusableFileError(f"its member {name} is a link to a directory")
    return mode


def _read_json(root: Path, path: Path) -> dict[str, Any]:
    resolved = _resolve_member(root, path)
    return dict(json.loads(resolved.read_bytes())) if resolved.is_file() else {}


def _read_attributes(root: Path, group: Path) -> dict[str, Any]:
    attributes = _read_json(root, group / "zarr.json").get("attributes")
    attributes = attributes or _read_json(root, group / ".zattrs")
    return {**attributes, **attributes.get("ome", {})}


def _iter_image_groups(root: Path, group: Path, depth: int = 0) -> Iterator[Path]:
    attributes = _read_attributes(root, group)
    if "multiscales" in attributes:
        yield group
        return
    members = attributes.get("plate", {}).get("wells") or attributes.get("well", {}).get("images")
    names = [member["path"] for member in members or ()]
    if not names and "bioformats2raw.layout" in attributes:
        names = list(takewhile(lambda name: (group / name).is_dir(), map(str, count())))
    if not names or depth == _MAX_GROUP_DEPTH:
        raise UnusableFileError("it has no OME-Zarr image")
    for member in dict.fromkeys(_resolve_member(root, group / name) for name in names):
        yield from _iter_image_groups(root, member, depth + 1)


def _open_image(root: Path, group: Path) -> _Image:
    attributes = _read_attributes(root, group)
    directory = _resolve_member(root, group / attributes["multiscales"][0]["datasets"][0]["path"])
    version_2, version_3, _ = (
        _read_json(root, directory / name) for name in (".zarray", "zarr.json", ".zattrs")
    )
    if not (version_2 or version_3):
        raise UnusableFileError(f"its array {directory.name} is missing")
    codecs = [version_2.get("compressor"), *(version_2.get("filters") or ())]
    names = {codec["id"] for codec in codecs if codec}
    names.update(re.findall(r'"numcodecs\.(\w+)"', json.dumps(version_3.get("codecs"))))
    if unsafe_names := sorted(names - _SAFE_CODECS):
        raise NotImplementedError(f"codec {unsafe_names[0]} not supported")
    store = zarr.storage.LocalStore(directory, read_only=True)
    array = zarr.open_array(store, mode="r", zarr_format=3 if version_3 else 2)
    if array.dtype.kind not in "buif":
        raise UnusableFileError(f"its samples are of the type {array.dtype}")
    check_pixel_count(math.prod(array.chunks))
    return _Image(group, attributes, directory, array)


def _read_image(root: Path, image: _Image) -> Picture:
    multiscale, own = image.attributes["multiscales"][0], image.attributes.get(OWN_KEY, {})
    axes = [
        {"name": axis} if isinstance(axis, str) else axis
        for axis in multiscale.get("axes", "tczyx"[-image.array.ndim :])
    ]
    codes = _get_axis_codes(axes)
    scale, translation = np.ones(len(axes)), np.zeros(len(axes))
    for owner in (multiscale["datasets"][0], multiscale):
        for transform in owner.get("coordinateTransformations", ()):
            scale *= transform.get("scale", 1)
            translation = translation * transform.get("scale", 1) + transform.get("translation", 0)
    origin = {
        code: value * _UNIT_FACTORS[axis["unit"]]
        for code, axis, value in zip(codes, axes, translation, strict=True)
        if translation.any() and axis.get("unit") in _UNIT_FACTORS
    }
    spacings = {
        code: to_positive_float(value, _UNIT_FACTORS.get(axis.get("unit", ""), 0))
        for code, axis, value in zip(codes, axes, scale, strict=True)
    }
    channels = image.attributes.get("omero", {}).get("channels", ())
    layout = PlaneLayout.parse_text(own.get("layout"), math.prod(image.array.shape[:-2]))
    if layout and "red" in layout.samples:
        channels = [{"label": channel.get("label")} for channel in channels[:: len(layout.samples)]]
    colors = [str(channel.get("color", "")).lower() for channel in channels]
    path = image.group.relative_to(root).as_posix()
    acquisition = Acquisition(
        z_spacing=spacings.get("Z"),
        frame_interval=spacings.get("T"),
        channel_names=tuple(str(channel.get("label") or "") for channel in channels),
        channel_colors=tuple(f"#{c}" if re.fullmatch("[0-9a-f]{6}", c) else "" for c in colors),
        position_names=(str(multiscale.get("name") or path.removesuffix(".")),),
        frame_times=tuple(map(float, own.get("frame_times", ()))),
        stage_positions=(parse_stage_position(own.get("stage_position", map(origin.get, "XYZ"))),),
    )
    pixel_size = spacings.get("X"), spacings.get("Y")
    picture = create_image(
        _read_pixels(image.array), codes, acquisition, pixel_size, own.get("bits")
    )
    if not layout:
        return picture
    stored_order = "".join(group_axes(layout).values())
    planes = get_planes(picture).reshape(
        *map(layout.sizes.__getitem__, stored_order), *picture.size
    )
    order = [*map(stored_order.index, layout.sizes), -2, -1]
    return layout.rebuild_picture(picture, planes.transpose(order))


def _read_pixels(array: Any) -> Array:
    """Read one layer of chunks at a time, since the array may be larger than memory."""
    pixels, steps = allocate_stack(array.shape, array.dtype), array.chunks[:-2]
    for starts in product(
        *(range(0, size, step) for size, step in zip(array.shape, steps, strict=False))
    ):
        index = tuple(slice(start, start + step) for start, step in zip(starts, steps, strict=True))
        pixels[index] = array[index]
    return pixels


def _get_axis_codes(axes: list[dict[str, str]]) -> str:
    """Return a letter for each axis, from its type or name; the last two are Y and X by default."""
    codes = ""
    for index, axis in enumerate(axes, -len(axes)):
        code = {"time": "T", "channel": "C"}.get(axis.get("type", ""), axis["name"].upper())
        if code not in tuple("TCZYX") or code in codes:
            code = {-1: "X", -2: "Y"}.get(index, "Z" if axis.get("type") == "space" else "Q")
        codes += code
    return codes
