"""Nikon ND2 decoder."""

from io import BufferedReader
from typing import Any

import nd2
import numpy as np

from srf_studio.core.arrays import Array
from srf_studio.core.metadata import Acquisition, Attachment
from srf_studio.core.picture import Picture
from srf_studio.core.scratch import allocate_stack
from srf_studio.files.codecs.acquisitions import check_image_sizes, create_image
from srf_studio.files.codecs.vendor_metadata import create_annotation, parse_stage_position


def decode_image(file: BufferedReader) -> Picture:
    with nd2.ND2File(file) as reader:
        sizes = reader.sizes
        check_image_sizes([(sizes, reader.dtype)])
        channels = reader.metadata.channels or []
        voxel_size = [
            length if channels and channels[0].volume.axesCalibrated[index] else None
            for index, length in enumerate(reader.voxel_size())
        ]
        acquisition = Acquisition(
            z_spacing=voxel_size[2] if "Z" in sizes else None,
            channel_names=tuple(entry.channel.name for entry in channels),
            channel_colors=tuple("#" + bytes(entry.channel.color[:3]).hex() for entry in channels),
            position_names=tuple(
                point.name or ""
                for loop in reader.experiment
                if loop.type == "XYPosLoop"
                for point in loop.parameters.points
            ),
            frame_times=_read_frame_times(reader),
            stage_positions=tuple(
                parse_stage_position(channel.position.stagePositionUm)
                for channel in _read_first_frames(reader, "P")
            ),
        )
        bits = reader.attributes.bitsPerComponentSignificant
        picture = create_image(
            _read_pixels(reader), "".join(sizes), acquisition, voxel_size[:2], bits
        )
        has_regions = bool(reader.rois) or reader.binary_data is not None
        attachments = (Attachment("ROI and mask data"),) * has_regions
        try:
            header = create_annotation("ND2", _read_vendor_metadata(reader))
        except Exception:  # The pixels of a file with a malformed or legacy header are still valid.
            return picture.with_metadata(attachments=(*attachments, Attachment("ND2 header")))
    return picture.with_metadata(attachments=attachments, source_headers=(header,))


def _read_vendor_metadata(reader: nd2.ND2File) -> dict[str, Any]:
    """Return the settings, and the stage coordinates and other records of each frame."""
    return reader.unstructured_metadata() | {
        "CustomData": reader.custom_data,
        "Events": reader.events(orient="list", null_value=None),
    }


def _read_pixels(reader: nd2.ND2File) -> Array:
    pixels = allocate_stack(reader.shape, reader.dtype)
    for index, frame in enumerate(pixels.reshape(-1, *reader.read_frame(0).shape)):
        frame[...] = reader.read_frame(index)
    return pixels


def _read_frame_times(reader: nd2.ND2File) -> tuple[float, ...]:
    """Return the time of the first frame of each time point, in seconds."""
    frames = _read_first_frames(reader, "T") if "T" in reader.sizes else []
    times = [frame.time.relativeTimeMs / 1000 for frame in frames]
    return tuple(times) if np.all(np.diff(times) > 0) else ()


def _read_first_frames(reader: nd2.ND2File, axis: str) -> list[nd2.structures.FrameChannel]:
    """Return the metadata of the first frame of each index of `axis`."""
    first_frames: dict[int, int] = {}
    for frame_index, indices in enumerate(reader.loop_indices):
        first_frames.setdefault(indices.get(axis, 0), frame_index)
    try:
        frames = [reader.frame_metadata(index) for index in first_frames.values()]
        return [frame.channels[0] for frame in frames if not isinstance(frame, dict)]
    except IndexError:  # An aborted acquisition has no metadata for its last frames.
        return []
