"""The `remove_defects` operation: detect dust and scratches in each frame, and inpaint them."""

from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Self

import cv2
import numpy as np
from pydantic import Field

from srf_studio.core.arrays import Array, Mask
from srf_studio.core.geometry import is_identity, warp_tile
from srf_studio.core.masks import MaskLayer
from srf_studio.core.parameters import ArrayParameter, Hints
from srf_studio.core.picture import Frame
from srf_studio.files.masks import get_infrared_channel
from srf_studio.operations.anchoring import align_mask
from srf_studio.operations.operation import Operation, RenderRequest
from srf_studio.restore.defects import (
    DetectionSettings,
    compute_defect_scores,
    threshold_defect_scores,
)
from srf_studio.restore.inpaint_settings import InpaintSettings
from srf_studio.restore.inpainting import Inpainter
from srf_studio.restore.progress import ProgressGenerator, create_heartbeat

_WARP_TILE_SIZE = 2048
_STEP_SPECIFIC = Hints(hidden=True, scope="step")


class DefectParameters(DetectionSettings):
    infrared: Annotated[ArrayParameter | None, Hints(advanced=True, scope="image")] = Field(
        default=None,
        title="Infrared channel",
        description="A film scan's infrared channel. By default the image's own, if it has one.",
    )
    model: Annotated[Path | None, Hints(advanced=True, none_label="Bundled")] = Field(
        default=None, title="Detector model", description="A defects model file that you trained."
    )
    inpaint: Annotated[InpaintSettings, Hints(hidden=True)] = Field(
        default=InpaintSettings(), description="The settings with which defects are filled."
    )
    edited_masks: Annotated[tuple[tuple[Frame, MaskLayer], ...], _STEP_SPECIFIC] = Field(
        default=(), description="Masks that replace the detected ones, each with its frame."
    )

    def with_edited_mask(self, mask: MaskLayer | None, frame: Frame = ()) -> Self:
        """Return these parameters with `mask` as the defects of `frame`; None detects them."""
        masks = dict(self.edited_masks) | {frame: mask}
        return self.with_changes(edited_masks=[item for item in masks.items() if item[1]])


def render_repaired(
    request: RenderRequest, parameters: DefectParameters
) -> ProgressGenerator[None]:
    """After each frame's detection, yield a heartbeat whose map "defects" is the mask to fill."""
    for index, frame in enumerate(request.frames):
        with closing(_repair_frame(request, parameters, frame)) as updates:
            for update in updates:
                yield replace(
                    update,
                    completed_count=index * update.total_count + update.completed_count,
                    total_count=len(request.frames) * update.total_count,
                )


def _repair_frame(
    request: RenderRequest, parameters: DefectParameters, frame: Frame
) -> ProgressGenerator[None]:
    defects = yield from _compute_defect_mask(request, parameters, frame)
    if request.mask is not None:
        defects &= request.mask
    yield replace(create_heartbeat(0, 1, request.picture, frame), maps={"defects": defects})
    inpainter = Inpainter(request.picture, defects, parameters.inpaint)
    yield from inpainter.iterate_updates([frame], yield_iterations=False)


def _compute_defect_mask(
    request: RenderRequest, parameters: DefectParameters, frame: Frame
) -> ProgressGenerator[Mask]:
    if edited_mask := dict(parameters.edited_masks).get(frame):
        return align_mask(edited_mask, request.input_spec).to_array() > 0
    # The scores don't depend on the other parameters, so changing those needs no new detection.
    key = frame, parameters.with_changes(sensitivity=0, inpaint=InpaintSettings(), edited_masks=())
    cached_key, scores = request.cache.get(DefectParameters, (None, None))
    if cached_key != key:
        scores = yield from compute_defect_scores(
            request.picture,
            frame,
            defect_size=parameters.defect_size,
            infrared=_get_aligned_infrared(request, parameters),
            model=parameters.model,
        )
        request.cache[DefectParameters] = key, scores
    return threshold_defect_scores(scores, parameters.sensitivity)


def _get_aligned_infrared(request: RenderRequest, parameters: DefectParameters) -> Array | None:
    """Return the infrared channel, transformed like the source by any earlier crop or rotation."""
    infrared, spec = parameters.infrared, request.input_spec
    if infrared is None and "extra" not in request.picture.samples:
        infrared = get_infrared_channel(request.source)
    if infrared is None or infrared.shape[:2] != spec.source_size:
        return infrared
    if spec.size == spec.source_size and is_identity(spec.transform):
        return infrared
    values, aligned = np.atleast_3d(infrared)[..., :1], np.empty(spec.size, np.float32)
    for tile in spec.bounds.iter_tiles(_WARP_TILE_SIZE, _WARP_TILE_SIZE):
        aligned[tile.slices] = warp_tile(
            lambda window: values[window.slices].astype(np.float32),
            spec.source_size,
            spec.transform,
            tile,
            cv2.INTER_LINEAR,
        )[..., 0]
    return aligned.astype(infrared.dtype)


OPERATION = Operation("Remove Defects", DefectParameters, render_repaired)
