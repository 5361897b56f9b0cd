"""Reading and writing ImageJ, OME and tifffile stack headers."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np
import tifffile
from tifffile import PHOTOMETRIC

from srf_studio.core.arrays import Array
from srf_studio.core.metadata import Acquisition, StackHeader
from srf_studio.core.picture import Picture
from srf_studio.files.codecs import ome
from srf_studio.files.codecs.tiff_tags import read_tag_bytes

_COLOR_MAP, _IMAGEJ_SIZES, _IMAGEJ_BLOCKS = 320, 50838, 50839


def attach_stack_header(
    picture: Picture, tiff: tifffile.TiffFile, series_order: Sequence[int] = (0,)
) -> Picture:
    """Attach the header of `tiff`. `series_order` lists its series in the order of saving."""
    page, shape = tiff.pages.first, picture.pixels.shape
    if tiff.is_ome and tiff.series[0].kind == "ome":
        xml = ome.reorder_images(tiff.ome_metadata or "", list(series_order))
        picture, header = ome.apply_ome_metadata(picture, xml), StackHeader("ome", xml, shape)
    elif tiff.is_imagej:
        color_map = page.colormap if picture.samples == ("grey",) else None
        if page.photometric == PHOTOMETRIC.MINISWHITE and page.bitspersample == 8:
            color_map = np.tile(np.arange(255, -1, -1) << 8, (3, 1))
        acquisition = _read_imagej_acquisition(tiff.imagej_metadata or {}, color_map)
        picture = picture.with_metadata(acquisition=acquisition)
        header = StackHeader(
            "imagej",
            (tiff.is_ome and page.imagej_description)
            or read_tag_bytes(page, "ImageDescription").rstrip(b"\0").decode("latin-1"),
            shape,
            tiff.byteorder,
            read_tag_bytes(page, "IJMetadata"),
            tuple(np.ravel(page.tags.valueof("IJMetadataByteCounts", ())).tolist()),
            () if color_map is None else tuple(color_map.ravel().tolist()),
        )
    elif (description := page.shaped_description or "").startswith("{"):
        header = StackHeader("shaped", description, shape)
    else:
        return picture
    return picture.with_metadata(stack=header)


def _read_imagej_acquisition(fields: dict[str, Any], color_map: Array | None) -> Acquisition:
    def read_quantity(name: str, unit: float | None) -> float | None:
        value = fields.get(name)
        return value * unit if unit and isinstance(value, int | float) and value > 0 else None

    length_unit = ome.MICROMETERS_PER_UNIT.get(fields.get("unit", ""))
    z_unit = ome.MICROMETERS_PER_UNIT.get(fields.get("zunit", ""), length_unit)
    time_unit = ome.SECONDS_PER_UNIT.get(fields.get("tunit", "s"))
    labels = fields.get("Labels", ())
    has_channel_labels = isinstance(labels, list) and len(labels) == fields.get("channels")
    luts = fields.get("LUTs", () if color_map is None else color_map >> 8)
    tables = [lut.T.astype(np.uint8).tobytes() for lut in _list_luts(luts)]
    return Acquisition(
        length_unit,
        read_quantity("spacing", z_unit),
        read_quantity("finterval", time_unit),
        tuple(label.partition("\n")[0] for label in labels) if has_channel_labels else (),
        channel_colors=tuple("#" + table[-3:].hex() for table in tables),
        channel_luts=tuple(tables),
    )


def _list_luts(luts: Any) -> list[Array]:
    """Return the (3, 256) arrays in `luts`; tifffile does not wrap a single one in a list."""
    return [
        lut for lut in ([luts] if isinstance(luts, np.ndarray) else luts) if lut.shape == (3, 256)
    ]


def get_valid_stack_header(picture: Picture) -> StackHeader | None:
    """Return the stack header if it matches the stack axes and samples of `picture`, else None.

    A plane extracted from an ImageJ stack gets a reduced header with the pixel size unit. An OME
    header with an empty description stands for OME-XML that is created on saving.
    """
    header, shape, row_axis = picture.metadata.stack, picture.pixels.shape, picture.axes.index("Y")
    if header and len(header.shape) == len(shape):
        resized_shape = (*header.shape[:row_axis], *picture.size, *header.shape[row_axis + 2 :])
        if resized_shape == shape:
            return header
    if header and header.kind == "imagej" and not picture.stack_shape:
        lines = re.findall("^(?:ImageJ|unit)=.*\n", header.description + "\n", re.MULTILINE)
        return StackHeader("imagej", "".join(lines), shape)
    return (
        StackHeader("ome", "", shape)
        if picture.metadata.acquisition or (header and header.kind == "ome")
        else None
    )


def add_stack_header(options: dict[str, Any], header: StackHeader, pages: list[Picture]) -> None:
    """Add `header` to tifffile's write `options` for the first of `pages`."""
    if header.kind == "ome":
        images = [image for page in pages for image in ome.split_positions(page)]
        options["description"] = (
            ome.update_ome_xml(header.description, images)
            if header.description
            else ome.create_ome_xml(images)
        )
        return
    options["description"] = header.description.encode("latin-1")
    options["rowsperstrip"] = pages[0].size[0]
    tags = [
        (_IMAGEJ_SIZES, 4, header.imagej_block_sizes),
        (_IMAGEJ_BLOCKS, 1, header.imagej_blocks),
    ]
    if pages[0].pixels.dtype == np.uint8 and header.colour_map and pages[0].samples == ("grey",):
        color_map = np.array(header.colour_map, np.uint16).reshape(3, -1)
        options.update(photometric="palette", colormap=color_map)
    else:
        tags.append((_COLOR_MAP, 3, header.colour_map))
    options["extratags"] += [
        (code, tag_type, len(data), data, True) for code, tag_type, data in tags if data
    ]
