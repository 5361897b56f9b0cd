"""Construction of a `ComparisonCase` from the workspace, for comparison or sampling."""

from collections.abc import Callable
from typing import TYPE_CHECKING

from srf_studio.core.arrays import Rect
from srf_studio.core.errors import InvalidInputError
from srf_studio.core.masks import MaskLayer
from srf_studio.document.document import Document
from srf_studio.gui.inspect.inputs import create_input_reader, extract_frame, get_denoising_input
from srf_studio.gui.workspace import Workspace
from srf_studio.restore.inpaint_settings import InpaintSettings
from srf_studio.restore.settings import DenoiseSettings

if TYPE_CHECKING:
    from srf_studio.restore.comparison import ComparisonCase

_HOLE_MARGIN_PIXELS = 64
_MAX_HOLE_REGION_PIXELS = 2_000_000


def _find_hole(workspace: Workspace, document: Document) -> tuple[int, MaskLayer | None]:
    """Return the step index and mask of the painted hole, or else of the selected or last fill."""
    nodes, frame, spec = document.nodes, workspace.image.frame, workspace.display.spec
    assert spec is not None
    index, layer = len(nodes), MaskLayer.from_array(document.get_mask(frame))
    fill_indices = [i for i, node in enumerate(nodes) if node.operation == "inpaint"]
    if layer.region.size == 0 and fill_indices:
        index = min(workspace.steps.get_input_index("inpaint"), fill_indices[-1])
        layer = document.get_node_mask(index, frame) or layer
    return index, document.get_input_spec(index).map_mask(layer, spec)


def create_case_factory(
    workspace: Workspace, *, whole_image: bool = False
) -> Callable[[], "ComparisonCase"]:
    """Return a function that creates the `ComparisonCase`; call it in a worker thread.

    Unless `whole_image` is true, the case covers the preview region or the region around the mask.
    """
    document, frame = workspace.image.document, workspace.image.frame
    assert document is not None
    preview_region = workspace.view.preview_region.value
    reference = workspace.get_displayed_reference()
    settings: DenoiseSettings | InpaintSettings
    if workspace.steps.field_operation == "denoise":
        (read_input, settings), layer = get_denoising_input(workspace), None
    else:
        index, layer = _find_hole(workspace, document)
        read_input, settings = create_input_reader(workspace, index), workspace.parameters.inpaint

    def create_case() -> "ComparisonCase":
        from srf_studio.restore.comparison import ComparisonCase

        picture = read_input()
        image_rect = Rect.from_shape(picture.size)
        region, mask = image_rect if whole_image else preview_region, None
        if not isinstance(settings, DenoiseSettings):
            if layer is None or layer.region.size == 0:
                raise InvalidInputError("Paint a mask first, or choose Denoise.")
            mask = layer.to_array() > 0
            hole_region = layer.region.expand_by(_HOLE_MARGIN_PIXELS).intersect_with(image_rect)
            if (
                not whole_image
                and region != image_rect
                and hole_region.size <= _MAX_HOLE_REGION_PIXELS
            ):
                region = hole_region
        reference_frame = None if reference is None else extract_frame(reference, frame)
        return ComparisonCase(picture, region, settings, mask, reference_frame)

    return create_case
