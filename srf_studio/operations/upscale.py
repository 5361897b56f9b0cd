"""The `upscale` operation."""

from collections.abc import Iterator
from functools import partial
from typing import Annotated

import numpy as np
from pydantic import Field

from srf_studio.core.parameters import Hints, Parameters
from srf_studio.fields.detail import MAX_RADIUS, SIZE_MULTIPLE
from srf_studio.operations.operation import Operation, RenderRequest
from srf_studio.operations.sharpen import TILE_SIZE, DetailModel, create_restorer, get_blur_radii
from srf_studio.operations.spec import ImageSpec
from srf_studio.restore.progress import ProgressUpdate


class UpscaleParameters(Parameters):
    scale: Annotated[float, Hints(unit="×")] = Field(
        default=2.0,
        ge=1,
        le=4,
        title="Scale",
        description="The factor on the width and the height.",
    )
    deblur: bool = Field(
        default=False, title="Remove blur", description="Estimate the blur, and remove it as well."
    )
    radius: Annotated[float | None, Hints(unit="px")] = Field(
        default=None,
        ge=0,
        le=MAX_RADIUS,
        title="Blur radius",
        description="Remove blur of this standard deviation, in input pixels, with no estimate.",
    )
    model: DetailModel = None


def describe_upscaled(spec: ImageSpec, parameters: UpscaleParameters) -> ImageSpec:
    height, width = (round(length * parameters.scale) for length in spec.size)
    matrix = np.diag([width / spec.size[1], height / spec.size[0], 1])
    return spec.with_geometry(matrix, (height, width))


def render_upscaled(
    request: RenderRequest, parameters: UpscaleParameters
) -> Iterator[ProgressUpdate]:
    radius = parameters.radius if parameters.deblur else parameters.radius or 0
    radii, size = get_blur_radii(request, radius), request.output_spec.size
    restorer = create_restorer(request, parameters.model, radii)
    if size != request.input_spec.size:
        compute_tile = partial(restorer.enlarge_tile, size=size)
        return request.process_tiles(compute_tile, TILE_SIZE, SIZE_MULTIPLE)
    return request.process_tiles(restorer.sharpen_tile, TILE_SIZE, SIZE_MULTIPLE)


OPERATION = Operation("Enlarge", UpscaleParameters, render_upscaled, "none", describe_upscaled)
