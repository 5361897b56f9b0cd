"""MRC and CCP4 maps, through mrcfile. The sections keep the file's order of rows and axes.

The header is kept, and the pixel size follows its axis order (`mapc`, `mapr`, `maps`). After a
crop, a rotation or an enlargement, the origin and the extended header are omitted.
"""

import math
import warnings
from typing import IO, Any

import numpy as np
from mrcfile.dtypes import HEADER_DTYPE
from mrcfile.mrcinterpreter import MrcInterpreter
from mrcfile.utils import data_shape_from_header

from srf_studio.core.metadata import Acquisition, SourceHeader
from srf_studio.core.picture import Picture
from srf_studio.files.codecs.acquisitions import create_image, to_positive_float
from srf_studio.files.codecs.plane_layout import PlaneLayout, apply_layout_text, get_planes
from srf_studio.files.errors import UnusableFileError
from srf_studio.files.formats import MRC, EncodingOptions, check_pixel_count

_LAYOUT_PREFIX = b"SRF Studio axes: "
_ANGSTROMS_PER_MICROMETER = 1e4
_IMOD_STAMP, _IMOD_STAMP_OFFSET = b"IMOD", 152
_DATA_FIELDS = ("nx", "ny", "nz", "mode", "dmin", "dmax", "dmean", "rms", "map", "machst", "nsymbt")


def decode_image(file: IO[bytes]) -> Picture:
    # Permissive reading warns of the missing map ID and machine stamp of many older files.
    with warnings.catch_warnings(action="ignore"):
        header = MrcInterpreter(file, permissive=True, header_only=True).header
        if header.mode not in (0, 1, 2, 6, 12):
            raise NotImplementedError(f"mode {header.mode}")
        check_pixel_count(math.prod(data_shape_from_header(header)))
        file.seek(0)
        reader = MrcInterpreter(file, permissive=True)
    if reader.data is None:
        raise UnusableFileError("it is truncated")
    pixels = reader.data.view(np.uint8) if _has_unsigned_bytes(header) else reader.data
    axes = "IYX" if reader.is_image_stack() else "IZYX"[-pixels.ndim :]
    width, height, z_spacing = _get_voxel_size(header)
    picture = create_image(pixels, axes, Acquisition(z_spacing=z_spacing), (width, height))
    for label in header.label:
        if label.startswith(_LAYOUT_PREFIX):
            picture = apply_layout_text(picture, label[len(_LAYOUT_PREFIX) :].decode("latin-1"))
    data = header.astype(HEADER_DTYPE.newbyteorder("<")).tobytes()
    extension = b"" if reader.extended_header is None else reader.extended_header.tobytes()
    source = SourceHeader(MRC.name, data=data + extension, shape=picture.pixels.shape)
    return picture.with_metadata(source_headers=(source,))


def encode_image(file: IO[bytes], picture: Picture, _: EncodingOptions) -> None:
    writer = MrcInterpreter()
    writer._create_default_attributes()
    planes, header = get_planes(picture), writer.header
    is_volume = picture.axes.removesuffix("YX").endswith("Z")
    stack_shape = (-1, planes.shape[-3]) if is_volume and planes.ndim > 3 else (-1,)
    with warnings.catch_warnings(action="ignore"):  # It warns of NaN.
        writer.set_data(planes.reshape(*stack_shape, *picture.size))
    if not is_volume:
        writer.set_image_stack()
    source = picture.metadata.get_source_header(MRC.name)
    extension = b""
    if source:
        stored = np.frombuffer(source.data, HEADER_DTYPE.newbyteorder("<"), 1)[0]
        is_same_grid = picture.matches_header(source)
        names = HEADER_DTYPE.names if is_same_grid else ("mapc", "mapr", "maps", "nlabl", "label")
        for name in set(names) - set(_DATA_FIELDS):
            header[name] = stored[name]
        extension = source.data[HEADER_DTYPE.itemsize :] if is_same_grid else b""
        header.nsymbt = len(extension)
    if not (source and picture.matches_header(source)):
        _set_voxel_size(header, picture)
    _set_layout_label(header, picture)
    for part in (header.tobytes(), extension, writer.data.data):
        file.write(part)


def _has_unsigned_bytes(header: Any) -> bool:
    """IMOD stores mode 0 as unsigned, unless the first bit of its flags is set."""
    stamp_and_flags = header.tobytes()[_IMOD_STAMP_OFFSET:][:5]
    return bool(
        header.mode == 0 and stamp_and_flags[:4] == _IMOD_STAMP and stamp_and_flags[4] % 2 == 0
    )


def _list_cell_axes(header: Any) -> list[str]:
    """Return the unit cell's axis along the columns, the rows and the sections."""
    indices = [int(header[name]) - 1 for name in ("mapc", "mapr", "maps")]
    return ["xyz"[index] for index in (indices if sorted(indices) == [0, 1, 2] else range(3))]


def _get_voxel_size(header: Any) -> list[float | None]:
    return [
        to_positive_float(
            header.cella[axis], 1 / int(header["m" + axis]) / _ANGSTROMS_PER_MICROMETER
        )
        if header["m" + axis]
        else None
        for axis in _list_cell_axes(header)
    ]


def _set_voxel_size(header: Any, picture: Picture) -> None:
    width, height = picture.metadata.calibrated_pixel_size or (0, 0)
    z_spacing = (picture.metadata.acquisition or Acquisition()).z_spacing or 0
    counts = int(header.nx), int(header.ny), int(header.mz)
    lengths = width, height, z_spacing
    for axis, count, length in zip(_list_cell_axes(header), counts, lengths, strict=True):
        header["m" + axis] = count
        header.cella[axis] = count * length * _ANGSTROMS_PER_MICROMETER


def _set_layout_label(header: Any, picture: Picture) -> None:
    labels = [
        label
        for label in header.label[: max(int(header.nlabl), 0)]
        if not label.startswith(_LAYOUT_PREFIX)
    ]
    if picture.axes not in ("YX", "IYX", "ZYX", "IZYX"):
        layout = str(PlaneLayout.from_picture(picture)).encode()
        labels = [*labels[: len(header.label) - 1], _LAYOUT_PREFIX + layout]
    header.nlabl = len(labels)
    header.label[:] = labels + [b""] * (len(header.label) - len(labels))
