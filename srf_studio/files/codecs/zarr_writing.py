"""Writing OME-Zarr 0.4. Several images are stored in the bioformats2raw layout."""

import math
from pathlib import Path
from typing import Any

import numpy as np
import zarr

from srf_studio import __version__
from srf_studio.core.metadata import Acquisition
from srf_studio.core.picture import RGB, Picture
from srf_studio.files.channels import list_channels
from srf_studio.files.codecs.ome import split_positions
from srf_studio.files.codecs.plane_layout import PlaneLayout, get_planes
from srf_studio.files.codecs.vendor_metadata import list_annotations
from srf_studio.files.levels import compute_default_levels

OWN_KEY = "srf_studio"
"""The attribute for what OME-Zarr does not define, such as the order of the axes in memory."""
ANNOTATIONS_KEY = "srf_studio_source"
_CHUNK_SIZE = 1024
_AXIS_TYPES = {"t": "time", "c": "channel"}
_SAMPLE_COLORS = {"red": "#ff0000", "green": "#00ff00", "blue": "#0000ff"}


def encode_directory(directory: Path, picture: Picture) -> None:
    images = [image for page in (picture, *picture.other_pages) for image in split_positions(page)]
    root = zarr.create_group(zarr.storage.LocalStore(directory), zarr_format=2)
    if annotations := list_annotations(picture.metadata):
        root.attrs[ANNOTATIONS_KEY] = annotations
    if len(images) == 1:
        _write_image(root, images[0])
        return
    root.attrs["bioformats2raw.layout"] = 3
    for index, image in enumerate(images):
        _write_image(root.create_group(str(index)), image)


def group_axes(layout: PlaneLayout) -> dict[str, str]:
    """Return the axes of `layout` that each of the stored axes t, c and z combines."""
    groups = {
        name: "".join(axis for axis in members if axis in layout.sizes)
        for name, members in (("t", "T"), ("c", "CS"), ("z", "Z"))
    }
    for axis in layout.sizes:
        if axis not in "TCSZ":
            groups["t" if groups["z"] else "z"] += axis
    return {name: members for name, members in groups.items() if members}


def _write_image(group: zarr.Group, image: Picture) -> None:
    metadata, layout = image.metadata, PlaneLayout.from_picture(image)
    acquisition, groups = metadata.acquisition or Acquisition(), group_axes(layout)
    order = [*map(list(layout.sizes).index, "".join(groups.values())), -2, -1]
    stack_shape = [math.prod(layout.sizes[axis] for axis in members) for members in groups.values()]
    planes = get_planes(image).transpose(order)
    array = group.create_array(
        "0",
        shape=(*stack_shape, *image.size),
        dtype=planes.dtype,
        chunks=(*(1 for _ in stack_shape), *(min(size, _CHUNK_SIZE) for size in image.size)),
        chunk_key_encoding={"name": "v2", "separator": "/"},
        fill_value=0,
    )
    for index, stored_index in zip(
        np.ndindex(planes.shape[:-2]), np.ndindex(*stack_shape), strict=True
    ):
        array[stored_index] = planes[index]
    width, height = metadata.calibrated_pixel_size or (None, None)
    spacings = {"T": acquisition.frame_interval, "Z": acquisition.z_spacing}
    scales = {name: spacings.get(members) for name, members in groups.items()}
    scales |= {"y": height, "x": width}
    transform = {"type": "scale", "scale": [float(f"{s or 1:.12g}") for s in scales.values()]}
    transforms = [transform]
    coordinates = dict(zip("xyz", acquisition.stage_position, strict=True))
    translation = [(scale and coordinates.get(name)) or 0.0 for name, scale in scales.items()]
    if any(translation):
        transforms.append({"type": "translation", "translation": translation})
    multiscale = {
        "version": "0.4",
        "name": "".join(acquisition.position_names[:1]),
        "axes": [
            {"name": name, "type": _AXIS_TYPES.get(name, "space")}
            | ({"unit": "second" if name == "t" else "micrometer"} if scale else {})
            for name, scale in scales.items()
        ],
        "datasets": [{"path": "0", "coordinateTransformations": transforms}],
    }
    own = {
        "version": __version__,
        "layout": str(layout),
        "frame_times": acquisition.frame_times,
        "stage_position": acquisition.stage_position,
        "bits": metadata.significant_bits,
        "history": metadata.parse_history(),
    }
    attributes: dict[str, Any] = {"multiscales": [multiscale], OWN_KEY: own}
    if "c" in groups or any((*acquisition.channel_names, *acquisition.channel_colors)):
        attributes["omero"] = {"channels": _describe_channels(image)}
    group.attrs.update(attributes)


def _describe_channels(image: Picture) -> list[dict[str, Any]]:
    """Return the `omero` entry of each index of the stored axis c."""
    channels, entries = list_channels(image), []
    for index in range(image.get_axis_size("C")):
        frame = tuple(index if axis == "C" else 0 for axis in image.axes[: len(image.stack_shape)])
        planes = image.list_planes(frame)
        for sample_index, sample in enumerate(image.samples):
            plane_index = min(sample_index, len(planes) - 1)
            channel = channels[planes[plane_index].channel]
            black, white = compute_default_levels(image, frame, plane_index)
            entries.append(
                {
                    "label": channel.name,
                    "color": _SAMPLE_COLORS.get(sample, channel.color)[1:].upper(),
                    "active": sample in (*RGB, "grey"),
                    "window": {"min": black, "max": white, "start": black, "end": white},
                }
            )
    return entries
