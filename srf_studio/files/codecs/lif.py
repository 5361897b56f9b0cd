"""Leica LIF and LOF decoder."""

from dataclasses import replace
from typing import IO
from xml.etree.ElementTree import Element

import liffile
from PIL import ImageColor

from srf_studio.core.metadata import Acquisition, Attachment, StagePosition
from srf_studio.core.picture import POSITION_AXIS, Picture
from srf_studio.core.scratch import allocate_stack
from srf_studio.files.codecs.acquisitions import check_image_sizes, combine_images, create_image
from srf_studio.files.codecs.vendor_metadata import create_annotation, parse_stage_position

_SETTINGS_PATH = "Data/Image/Attachment[@Name='HardwareSetting']"
_SPECTRAL_AXES = ("λ", "Λ")
_AXIS_CODES = {"M": POSITION_AXIS, "λ": "E", "Λ": "F", "C0": "D", "C1": "G"}
_COLORS_BY_LUT = {"gray": "#ffffff", "green": "#00ff00"}  # Darker as CSS colors.


def decode_image(file: IO[bytes]) -> Picture:
    with liffile.LifFile(file) as lif:
        images = [image for image in lif.images if not image.is_flim]
        check_image_sizes((image.sizes, image.dtype) for image in images)
        picture = combine_images(list(map(_read_image, images)))
        has_flim = len(images) < len(lif.images)
        header = create_annotation("LIF", lif.xml_header())
    return picture.with_metadata(
        attachments=(Attachment("FLIM data"),) * has_flim, source_headers=(header,)
    )


def _read_image(image: liffile.LifImageABC) -> Picture:
    coordinates, axis_codes = image.coords, dict(_AXIS_CODES)

    def compute_spacing(axis: str) -> float | None:
        meters = list(coordinates.get(axis, []))
        return abs(meters[-1] - meters[0]) * 1e6 / (len(meters) - 1) if len(meters) > 1 else None

    channels = sorted(
        image.xml_element.findall("Data/Image/ImageDescription/Channels/ChannelDescription"),
        key=lambda channel: int(channel.get("BytesInc", 0)),
    )
    acquisition = Acquisition(
        z_spacing=compute_spacing("Z"),
        position_names=(image.path,) * image.sizes.get("M", 1),
        frame_times=tuple(map(float, coordinates.get("T", ()))),
        stage_positions=_read_stage_positions(image),
    )
    if "S" not in image.sizes:
        names, colors = _read_dye_names(image, channels), tuple(map(_read_color, channels))
        spectral_axis = next((axis for axis in _SPECTRAL_AXES if axis in coordinates), None)
        if spectral_axis and "C" not in image.sizes:
            axis_codes[spectral_axis] = "C"
            names = tuple(f"{meters * 1e9:g} nm" for meters in coordinates[spectral_axis])
            colors *= len(names)
        acquisition = replace(acquisition, channel_names=names, channel_colors=colors)
    # The rows of a color image may be padded, so that it does not fit an array of its own shape.
    output = None if "S" in image.sizes else allocate_stack(image.shape, image.dtype)
    return create_image(
        image.asarray(out=output),
        "".join(axis_codes.get(axis, axis) for axis in image.sizes),
        acquisition,
        (compute_spacing("X"), compute_spacing("Y")),
        max(int(channel.get("Resolution", 0)) for channel in channels),
    )


def _read_stage_positions(image: liffile.LifImageABC) -> tuple[StagePosition, ...]:
    """Return the position of each tile of a tile scan, or else that in the hardware settings."""
    element, tile_count = image.xml_element, image.sizes.get("M", 1)
    sources = {
        "Data/Image/Attachment[@Name='TileScanInfo']/Tile": ("PosX", "PosY", "PosZ"),
        f"{_SETTINGS_PATH}/*[@StagePosX]": ("StagePosX", "StagePosY", "ZPosition"),
    }
    for path, names in sources.items():
        if len(entries := element.findall(path)) == tile_count:
            return tuple(parse_stage_position(map(entry.get, names), 1e6) for entry in entries)
    return ()


def _read_dye_names(image: liffile.LifImageABC, channels: list[Element]) -> tuple[str, ...]:
    """Return the dyes of the channels, or else those of the detector bands in use."""
    band_paths = (
        f"{_SETTINGS_PATH}/ATLConfocalSettingDefinition//MultiBand",
        f"{_SETTINGS_PATH}//LDM_Block_Sequential_List//MultiBand",
    )
    candidates = [
        [channel.findtext("ChannelProperty[Key='DyeName']/Value", "") for channel in channels],
        *(
            [name for band in image.xml_element.findall(path) if (name := band.get("DyeName"))]
            for path in band_paths
        ),
    ]
    names = next((names for names in candidates if len(names) == len(channels) and any(names)), [])
    return tuple(name.removeprefix("Leica/") for name in names)


def _read_color(channel: Element) -> str:
    name = channel.get("LUTName", "").lower()
    if name not in ImageColor.colormap:
        return ""
    return _COLORS_BY_LUT.get(name) or "#" + bytes(ImageColor.getrgb(name)).hex()
