"""The `sharpen` operation."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Annotated

import cv2
import numpy as np
from pydantic import Field

from srf_studio.core.arrays import Rect
from srf_studio.core.parameters import Hints, Parameters
from srf_studio.fields.detail import MAX_RADIUS, SIZE_MULTIPLE
from srf_studio.fields.model_file import load_model
from srf_studio.operations.operation import Operation, RenderRequest
from srf_studio.restore.blur_radius import measure_blur_radius
from srf_studio.restore.progress import ProgressUpdate, create_heartbeat
from srf_studio.restore.resolution import ResolutionRestorer, measure_sample_range

TILE_SIZE = 640
_MASK_MARGIN = 8

DetailModel = Annotated[
    Path | None,
    Hints(advanced=True, none_label="Bundled"),
    Field(title="Model", description="A detail model file that you trained."),
]


class SharpenParameters(Parameters):
    radius: Annotated[float | None, Hints(unit="px")] = Field(
        default=None,
        ge=0,
        le=MAX_RADIUS,
        title="Blur radius",
        description="The standard deviation of the blur to remove, in pixels."
        " By default it is estimated, and a sharp image is unchanged.",
    )
    amount: Annotated[float, Hints(percent=True)] = Field(
        default=1.0,
        ge=0,
        le=2,
        title="Amount",
        description="A factor on the change. More than the default exaggerates edges.",
    )
    model: DetailModel = None


def render_sharpened(
    request: RenderRequest, parameters: SharpenParameters
) -> Iterator[ProgressUpdate]:
    """First yield a heartbeat whose map "blur_radii" has the radius of each channel."""
    if parameters.amount:
        radii = get_blur_radii(request, parameters.radius)
        heartbeat = create_heartbeat(0, 1, request.picture, request.frames[0])
        yield replace(heartbeat, maps={"blur_radii": np.array(radii)})
        if any(radii):
            restorer = create_restorer(request, parameters.model, radii)
            sharpen_tile = partial(restorer.sharpen_tile, amount=parameters.amount)
            yield from request.process_tiles(sharpen_tile, TILE_SIZE, SIZE_MULTIPLE)


def get_blur_radii(request: RenderRequest, radius: float | None) -> list[float]:
    """Return `radius` for each channel, or if it is None, the estimates inside the mask."""
    cache, region = request.statistics_cache, request.input_spec.bounds
    if radius is not None:
        return [radius] * len(cache.series)
    if request.mask is not None:
        left, top, width, height = cv2.boundingRect(np.ascontiguousarray(request.mask).view("u1"))
        mask_bounds = Rect(top, left, top + height, left + width)
        region = mask_bounds.expand_by(_MASK_MARGIN).intersect_with(region)
    if (key := (measure_blur_radius, region)) not in request.cache:
        request.cache[key] = [
            measure_blur_radius(cache, channel, region) for channel in range(len(cache.series))
        ]
    return list(request.cache[key])


def create_restorer(
    request: RenderRequest, model: Path | None, radii: list[float]
) -> ResolutionRestorer:
    ranges = [measure_sample_range(request.statistics_cache, index) for index in range(len(radii))]
    return ResolutionRestorer(
        request.picture, request.read_pixels, load_model(model, "detail"), ranges, radii
    )


OPERATION = Operation("Sharpen", SharpenParameters, render_sharpened)
