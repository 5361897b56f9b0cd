"""Zeiss CZI decoder. Each scene is an image, stitched from its tiles."""

import math
import re
from collections import defaultdict
from collections.abc import Callable
from functools import partial
from typing import IO, Any, NamedTuple
from xml.etree import ElementTree

import czifile
import imagecodecs
import numpy as np

from srf_studio.core.arrays import Array
from srf_studio.core.metadata import Acquisition, Attachment, StagePosition
from srf_studio.core.picture import Picture
from srf_studio.core.scratch import allocate_stack
from srf_studio.files.codecs.acquisitions import (
    check_image_sizes,
    combine_images,
    create_image,
    to_positive_float,
)
from srf_studio.files.codecs.vendor_metadata import create_annotation, parse_stage_position
from srf_studio.files.errors import UnusableFileError

_JPEG, _JPEG_XR, _ZSTD, _ZSTD_WITH_HEADER = 1, 4, 5, 6
_IMAGE_PATH = "Metadata/Information/Image"
_STAGE_TAGS = ("StageXPosition", "StageYPosition", "FocusPosition")
_TAG_PATTERN = re.compile(r"<(\w+)>([^<\n]+)</\1>")
_EMPTY_EVENT_LIST_BYTES = 8


class _Subblock(NamedTuple):
    scene: int
    ranges: dict[str, range]
    """The indices that it covers on each axis; the axis S holds the samples."""
    dtype: np.dtype[Any]
    read_pixels: Callable[[], Array]
    tags: dict[str, str]
    """The values in its own XML, such as the stage position and the time of acquisition."""


def decode_image(file: IO[bytes]) -> Picture:
    with czifile.CziFile(file) as czi:
        entries = czi.filtered_subblock_directory
        if czi.header.file_part or any(entry.file_part for entry in entries):
            raise NotImplementedError("a dataset in several files")
        scenes = defaultdict(list)
        for entry in entries:
            if entry.stored_shape == entry.shape:  # The others are pyramid levels.
                subblock = _create_subblock(czi, entry)
                scenes[subblock.scene, len(subblock.ranges["S"])].append(subblock)
        if entries and not scenes:
            raise NotImplementedError("it has only resampled tiles")
        bounds = {key: _compute_bounds(scenes[key]) for key in sorted(scenes)}
        check_image_sizes(
            ({axis: len(indices) for axis, indices in ranges.items()}, scenes[key][0].dtype)
            for key, ranges in bounds.items()
        )
        xml = czi.metadata() or "<ImageDocument/>"
        root = ElementTree.fromstring(xml)
        times = _read_times(czi)
        images = [_read_scene(scenes[key], ranges, root, times) for key, ranges in bounds.items()]
        attachments = _list_unsaved_attachments(czi)
    records = [
        {"Scene": subblock.scene, **{k: v.start for k, v in subblock.ranges.items() if k != "S"}}
        | subblock.tags
        for key in bounds
        for subblock in scenes[key]
        if subblock.tags
    ]
    headers = tuple(create_annotation("CZI", content) for content in (xml, records) if content)
    return combine_images(images).with_metadata(source_headers=headers, attachments=attachments)


def _list_unsaved_attachments(czi: Any) -> tuple[Attachment, ...]:
    """Return the embedded content other than the time stamps and the thumbnail, such as a label."""
    return tuple(
        Attachment(f"CZI attachment {name}")
        for attachment in czi.attachments()
        if (name := attachment.attachment_entry.name) not in ("Thumbnail", "TimeStamps")
        and attachment.data_size > _EMPTY_EVENT_LIST_BYTES
    )


def _create_subblock(czi: Any, entry: Any) -> _Subblock:
    """Wrap a directory entry of either czifile API; Python 3.11 has only the one of 2019."""
    is_old_api = not hasattr(entry, "dims")
    ranges = {
        axis: range(start, start + size)
        for axis, start, size in zip(
            entry.axes if is_old_api else entry.dims, entry.start, entry.shape, strict=True
        )
    }
    dtype = np.dtype(entry.dtype).base
    segment = entry.data_segment() if is_old_api else entry.read_segment_data(czi)
    xml = segment.metadata(raw=True) if is_old_api else segment.metadata()
    tags = dict(_TAG_PATTERN.findall(xml))
    if not is_old_api:
        return _Subblock(max(entry.scene_index, 0), ranges, dtype, segment.data, tags)
    scene = ranges.pop("S", range(1)).start
    ranges["S"] = ranges.pop("0")
    return _Subblock(scene, ranges, dtype, partial(_read_with_old_api, entry, dtype), tags)


def _read_with_old_api(entry: Any, dtype: np.dtype[Any]) -> Array:
    """Decode a subblock; czifile 2019 lacks Zstandard, which is ZEN's default compression."""
    data = entry.data_segment().data(raw=True)
    if entry.compression in (_JPEG, _JPEG_XR):
        decode = (
            imagecodecs.jpeg8_decode if entry.compression == _JPEG else imagecodecs.jpegxr_decode
        )
        return decode(data)
    if entry.compression == _ZSTD:
        data = imagecodecs.zstd_decode(data, out=math.prod(entry.shape) * dtype.itemsize)
    elif entry.compression == _ZSTD_WITH_HEADER:
        has_byte_planes = data[:2] == b"\3\1" and data[2] & 1 and dtype.itemsize == 2
        data = imagecodecs.zstd_decode(data[data[0] :], out=math.prod(entry.shape) * dtype.itemsize)
        if has_byte_planes:
            data = np.frombuffer(data, np.uint8).reshape(2, -1).T.tobytes()
    elif entry.compression:
        raise NotImplementedError(f"compression {entry.compression} not supported")
    pixels = np.frombuffer(data, dtype, math.prod(entry.shape)).reshape(-1, entry.shape[-1])
    if entry.shape[-1] == 1:
        return pixels
    pixels = pixels[:, [2, 1, 0, 3][: entry.shape[-1]]]
    pixels[:, 3:] = 255  # ZEN leaves the fourth sample of BGRA undefined.
    return pixels


def _compute_bounds(subblocks: list[_Subblock]) -> dict[str, range]:
    return {
        axis: range(
            min(subblock.ranges[axis].start for subblock in subblocks),
            max(subblock.ranges[axis].stop for subblock in subblocks),
        )
        for axis in subblocks[0].ranges
    }


def _read_times(czi: Any) -> list[float]:
    """Return the time of each index of T in seconds after the first."""
    for attachment in czi.attachments():
        if attachment.attachment_entry.name == "TimeStamps":
            times = np.asarray(attachment.data())
            return list((times - times[:1]).tolist())
    return []


def _read_scene(
    subblocks: list[_Subblock],
    bounds: dict[str, range],
    root: ElementTree.Element,
    times: list[float],
) -> Picture:
    dtype = np.result_type(*{subblock.dtype for subblock in subblocks})
    pixels = allocate_stack(tuple(map(len, bounds.values())), dtype)
    for subblock in subblocks:
        if list(subblock.ranges) != list(bounds):
            raise UnusableFileError("its tiles have different axes")
        target = pixels[
            tuple(
                slice(indices.start - bounds[axis].start, indices.stop - bounds[axis].start)
                for axis, indices in subblock.ranges.items()
            )
        ]
        target[:] = subblock.read_pixels().reshape(target.shape)

    def select_values(values: list[Any], axis: str) -> list[Any]:
        indices = bounds.get(axis, range(1))
        return values[indices.start : indices.stop]

    width, height, z_spacing = (
        to_positive_float(
            root.findtext(f"Metadata/Scaling/Items/Distance[@Id='{axis}']/Value"), 1e6
        )
        for axis in "XYZ"
    )
    channels = select_values(root.findall(f"{_IMAGE_PATH}/Dimensions/Channels/Channel"), "C")
    settings = select_values(root.findall("Metadata/DisplaySetting/Channels/Channel"), "C")
    scene = root.find(f"{_IMAGE_PATH}/Dimensions/S/Scenes/Scene[@Index='{subblocks[0].scene}']")
    acquisition = Acquisition(
        z_spacing=z_spacing,
        channel_names=tuple(channel.get("Name", "") for channel in channels or settings),
        channel_colors=tuple(map(_read_color, settings or channels)),
        position_names=() if scene is None else (scene.get("Name", ""),),
        frame_times=tuple(select_values(times, "T")),
        stage_positions=(_read_stage_position(subblocks, bounds, scene),),
    )
    bits = root.findtext(f"{_IMAGE_PATH}/ComponentBitCount", "")
    return create_image(
        pixels, "".join(bounds), acquisition, (width, height), int(bits) if bits.isdigit() else None
    )


def _read_stage_position(
    subblocks: list[_Subblock], bounds: dict[str, range], scene: ElementTree.Element | None
) -> StagePosition:
    """Return the center of the tiles of the first plane, or else the scene's declared center."""
    plane_axes = set("TZC") & set(bounds)
    tile_positions = [
        [subblock.tags.get(name) for name in _STAGE_TAGS]
        for subblock in subblocks
        if all(subblock.ranges[axis].start == bounds[axis].start for axis in plane_axes)
    ]
    coordinates = np.array(list(map(parse_stage_position, tile_positions)), float).reshape(-1, 3)
    if np.isfinite(coordinates).any():
        return parse_stage_position((coordinates.min(0) + coordinates.max(0)) / 2)
    center = "" if scene is None else scene.findtext("CenterPosition", "")
    return parse_stage_position(center.split(","))


def _read_color(channel: ElementTree.Element) -> str:
    """Convert the "#AARRGGBB" of `channel` to "#rrggbb". ZEN shows ColorMode None in gray."""
    color = channel.findtext("Color", "") if channel.findtext("ColorMode") != "None" else "#FFFFFF"
    return "#" + bytes.fromhex(color[-6:]).hex() if len(color) in (7, 9) else ""
