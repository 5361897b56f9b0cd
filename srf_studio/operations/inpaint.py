"""The `inpaint` operation."""

from srf_studio.operations.anchoring import align_mask, align_points
from srf_studio.operations.operation import Operation, RenderRequest
from srf_studio.restore.inpaint_settings import InpaintSettings
from srf_studio.restore.inpainting import Inpainter
from srf_studio.restore.progress import ProgressGenerator


def render_inpainted(request: RenderRequest, settings: InpaintSettings) -> ProgressGenerator[None]:
    assert request.mask is not None
    spec = request.input_spec
    aligned_settings = settings.with_changes(
        source=settings.source and align_mask(settings.source, spec),
        lines=[align_points(line, settings.transform, spec).tolist() for line in settings.lines],
    )
    inpainter = Inpainter(request.picture, request.mask, aligned_settings)
    return inpainter.iterate_updates(request.frames, yield_iterations=request.yield_iterations)


OPERATION = Operation("Remove", InpaintSettings, render_inpainted, mask_role="hole")
