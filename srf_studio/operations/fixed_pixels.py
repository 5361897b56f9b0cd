"""An operation that replays stored pixels, for edits that cannot be recomputed."""

from collections.abc import Iterator

from srf_studio.core.errors import InvalidInputError
from srf_studio.core.masks import MaskLayer
from srf_studio.core.parameters import ArrayParameter, Parameters
from srf_studio.core.picture import Frame
from srf_studio.operations.operation import Operation, RenderRequest
from srf_studio.restore.progress import ProgressUpdate


class PixelPatch(Parameters):
    frame: Frame
    mask: MaskLayer
    values: ArrayParameter
    """The (N, S) values of the masked pixels, in row-major order."""


class FixedPixels(Parameters):
    patches: tuple[PixelPatch, ...]
    """At most one for each frame."""
    history_entry: str = ""
    """The XMP record of the operation that produced the pixels, if any."""


def render_fixed(request: RenderRequest, parameters: FixedPixels) -> Iterator[ProgressUpdate]:
    frames, spec = set(request.frames), request.input_spec
    patches = [patch for patch in parameters.patches if patch.frame in frames]
    for completed_count, patch in enumerate(patches, 1):
        if (patch.mask.size, patch.values.dtype) != (spec.size, spec.dtype):
            raise InvalidInputError("Fixed pixels cannot follow a change of size or dtype.")
        region = patch.mask.region
        pixels = request.picture.get_frame(patch.frame)[region.slices].copy()
        pixels[patch.mask.to_array(region) > 0] = patch.values
        yield ProgressUpdate(completed_count, len(patches), patch.frame, region, pixels)


OPERATION = Operation("Fixed Pixels", FixedPixels, render_fixed)
