"""The `clone` operation: replace the masked pixels with those at an offset."""

from collections.abc import Iterator
from itertools import product
from typing import Annotated

import numpy as np
from pydantic import Field

from srf_studio.core.arrays import Mask, Rect
from srf_studio.core.masks import compute_nonzero_bounds
from srf_studio.core.parameters import Hints, Parameters
from srf_studio.core.picture import Frame
from srf_studio.operations.anchoring import align_points
from srf_studio.operations.operation import Operation, RenderRequest
from srf_studio.restore.cloning import heal_pixels, read_shifted
from srf_studio.restore.holes import HoleGroup, find_hole_groups
from srf_studio.restore.inpaint_settings import AnchorTransform
from srf_studio.restore.progress import ProgressGenerator, ProgressUpdate, run_tile_tasks

_MAX_OFFSET = 100_000
_MIN_MARGIN, _MARGIN_PER_WIDTH = 48, 3
_Offset = Annotated[int, Hints(unit="px", advanced=True)]


class CloneParameters(Parameters):
    row_offset: _Offset = Field(
        default=0,
        ge=-_MAX_OFFSET,
        le=_MAX_OFFSET,
        title="Row offset",
        description="The number of rows from each masked pixel down to its source.",
    )
    column_offset: _Offset = Field(
        default=0,
        ge=-_MAX_OFFSET,
        le=_MAX_OFFSET,
        title="Column offset",
        description="The number of columns from each masked pixel right to its source.",
    )
    heal: bool = Field(
        default=True,
        title="Heal",
        description="Match the copy's brightness and color to the surroundings of the mask.",
    )
    transform: AnchorTransform = None


def render_cloned(request: RenderRequest, parameters: CloneParameters) -> ProgressGenerator[None]:
    picture, spec, mask = request.picture, request.input_spec, request.mask
    assert mask is not None
    points = [(0, 0), (parameters.row_offset, parameters.column_offset)]
    origin, source_point = align_points(points, parameters.transform, spec)
    offset = np.rint(source_point - origin).astype(int).tolist()

    def clone_group(task: tuple[Frame, HoleGroup]) -> Iterator[ProgressUpdate]:
        frame, group = task
        window = _compute_window(mask, group)
        pixels = request.read_pixels(frame, window)
        source = read_shifted(picture.get_frame(frame), window, offset)
        is_copied = hole = mask[window.slices]
        if (alpha := picture.get_alpha(frame)) is not None:
            is_copied = hole & (read_shifted(alpha, window, offset) != 0)
        for plane in picture.list_planes(frame):
            target, values = pixels[..., plane.samples], source[..., plane.samples]
            if parameters.heal:
                values = heal_pixels(target, values, hole)
            np.copyto(target, values, where=is_copied[..., None] & np.isfinite(values))
        yield ProgressUpdate(
            0, 0, frame, group.region, pixels[group.region.relative_to(window).slices]
        )

    # Where regions overlap, the wider group has more context and overrides the narrower one.
    groups = sorted(find_hole_groups(mask), key=lambda group: group.width)
    return run_tile_tasks(clone_group, list(product(request.frames, groups)), picture)


def _compute_window(mask: Mask, group: HoleGroup) -> Rect:
    """Return `group`'s region with the nearby parts of `mask`, and their boundary.

    Along a stroke, the influence of the boundary decays exponentially with distance over width.
    """
    bounds = Rect.from_shape(mask.shape)
    margin = max(round(_MARGIN_PER_WIDTH * group.width), _MIN_MARGIN)
    context = group.region.expand_by(margin).intersect_with(bounds)
    window = compute_nonzero_bounds(mask[context.slices]).translate_by(context.top, context.left)
    return window.expand_by(1).intersect_with(bounds)


OPERATION = Operation("Clone", CloneParameters, render_cloned, mask_role="hole")
