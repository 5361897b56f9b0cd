"""The `crop` operation."""

from pydantic import Field

from srf_studio.core.arrays import Rect
from srf_studio.core.errors import InvalidInputError
from srf_studio.core.geometry import create_translation
from srf_studio.core.parameters import Parameters
from srf_studio.operations.operation import Operation, RenderRequest
from srf_studio.operations.spec import ImageSpec
from srf_studio.restore.progress import ProgressGenerator


class CropParameters(Parameters):
    rect: Rect | None = Field(
        default=None,
        title="Rectangle",
        description="The top, left, bottom and right edges in pixels. By default the whole image.",
    )


def describe_cropped(spec: ImageSpec, parameters: CropParameters) -> ImageSpec:
    rect = parameters.rect or spec.bounds
    if rect.size == 0 or rect.intersect_with(spec.bounds) != rect:
        raise InvalidInputError(
            f"rect (top, left, bottom, right) must be a non-empty part of {tuple(spec.bounds)},"
            f" not {tuple(rect)}."
        )
    return spec.with_geometry(create_translation(-rect.left, -rect.top), rect.shape)


def render_cropped(request: RenderRequest, parameters: CropParameters) -> ProgressGenerator[None]:
    rect = parameters.rect or request.input_spec.bounds
    return request.process_tiles(
        lambda frame, tile: request.read_exact_pixels(frame, tile.translate_by(rect.top, rect.left))
    )


OPERATION = Operation(
    "Crop", CropParameters, render_cropped, mask_role="none", describe_output=describe_cropped
)
