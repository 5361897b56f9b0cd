"""Export of full-resolution maps as floating-point TIFF."""

import os
from collections.abc import Generator, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from srf_studio.analysis.source import PixelSource, Progress
from srf_studio.analysis.steering import (
    Derivatives,
    compute_derivatives,
    compute_derivatives_margin,
)
from srf_studio.analysis.tensor import (
    Gradient,
    Orientation,
    compute_mean_tensor,
    compute_tensor_margin,
)
from srf_studio.core.arrays import Array
from srf_studio.core.errors import InvalidInputError
from srf_studio.core.metadata import Metadata
from srf_studio.core.picture import Picture

MAP_NAMES = Orientation._fields + Derivatives._fields


def write_map(
    values: Array, source_picture: Picture, path: str | os.PathLike[str], stack_axes: str = ""
) -> None:
    """Write `values` as TIFF with the resolution and file mode of `source_picture`.

    `stack_axes` names the axes that precede Y and X.
    """
    from srf_studio.files.writing import write

    if Path(path).suffix.lower() not in (".tif", ".tiff"):
        raise InvalidInputError(f"A map must be written as .tif or .tiff; got {Path(path).name}.")
    picture = (
        Picture(values, stack_axes + "YX", ("grey",)) if stack_axes else Picture.from_image(values)
    )
    source = source_picture.metadata
    metadata = Metadata(
        resolution=source.resolution,
        resolution_unit=source.resolution_unit,
        file_mode=source.file_mode,
    )
    write(path, replace(picture, metadata=metadata))


def export_map(
    sources: Sequence[PixelSource],
    name: str,
    rho: float,
    source_picture: Picture,
    path: str | os.PathLike[str],
    gradient: Gradient = "smoothed",
) -> Generator[Progress, None, None]:
    """Compute and write map `name` of `MAP_NAMES`, for one or all frames of `source_picture`.

    `gradient` applies to the orientation maps. Derivatives are always steered as in the SRF.
    """
    margin = max(compute_derivatives_margin(rho), compute_tensor_margin(rho, gradient))

    def compute_map(pixels: Array) -> list[Array]:
        maps = (
            compute_mean_tensor(pixels, rho, gradient).compute_orientation()
            if name in Orientation._fields
            else compute_derivatives(pixels, compute_mean_tensor(pixels, rho))
        )
        return [getattr(maps, name)]

    values = np.empty((len(sources), *source_picture.size), np.float32)
    for index, source in enumerate(sources):
        for completed_count, total in source.fill_maps(values[index, None], compute_map, margin):
            yield Progress(index * total + completed_count, len(sources) * total)
    if len(sources) == 1:
        write_map(values[0], source_picture, path)
    else:
        stack_axes = source_picture.axes.partition("Y")[0]
        write_map(
            values.reshape(source_picture.stack_shape + source_picture.size),
            source_picture,
            path,
            stack_axes,
        )
