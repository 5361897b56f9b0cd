"""A quick render of one step in the preview region. It runs in a worker thread."""

from collections.abc import Sequence
from contextlib import closing, suppress
from dataclasses import replace

import numpy as np

from srf_studio.core.arrays import Array, Rect
from srf_studio.core.errors import InvalidInputError
from srf_studio.core.geometry import create_translation
from srf_studio.core.picture import Frame, Picture
from srf_studio.document.document import Document
from srf_studio.gui.canvas.pyramid import create_patched_pyramid
from srf_studio.gui.canvas.warping import has_same_geometry, warp_pyramid
from srf_studio.gui.rendered_fills import RenderedFills, is_fill
from srf_studio.gui.state.steps import is_geometric
from srf_studio.operations.spec import ImageSpec
from srf_studio.pipeline.node import Node
from srf_studio.pipeline.render import render_pipeline
from srf_studio.restore.progress import ProgressGenerator, ProgressUpdate, ResultT

PREVIEW_TIMEOUT_SECONDS = 0.4
"""A preview faster than this is not cancelled, so that dragging a slider still shows results."""
_RESAMPLING_MARGIN = 2


def render_step_preview(
    document: Document, nodes: Sequence[Node], index: int, region: Rect, frame: Frame
) -> ProgressGenerator[None]:
    """Yield heartbeats, then one update with the effect of `nodes[index]` on `region`.

    `region` is in the output of `nodes`, which are the document's first steps, or all its steps
    and a new one. The steps after `index` are approximated: see `_apply_later_steps`.
    """
    if index == len(nodes) - 1:
        pixels = yield from _hide_estimates(
            document.render_preview(index, nodes[index], region, frame)
        )
        yield ProgressUpdate(1, 1, frame, region, pixels)
        return
    step_spec, output_spec = map(document.get_input_spec, (index + 1, len(nodes)))
    step_region = output_spec.map_rect(region, step_spec)
    if not has_same_geometry(step_spec, output_spec):
        step_region = step_region.expand_by(_RESAMPLING_MARGIN)
    step_region = step_region.intersect_with(Rect.from_shape(step_spec.size))
    pixels = yield from _hide_estimates(
        document.render_preview(index, nodes[index], step_region, frame)
    )
    blank = np.broadcast_to(pixels.dtype.type(0), (*step_spec.size, pixels.shape[2]))
    pyramid = create_patched_pyramid(blank, step_region, pixels)
    pixels = warp_pyramid(pyramid, step_spec, output_spec).read_region(region)
    translation = create_translation(-region.left, -region.top)
    pixels = yield from _apply_later_steps(
        document,
        range(index + 1, len(nodes)),
        frame,
        pixels,
        output_spec.with_geometry(translation, region.shape),
    )
    pixels = RenderedFills(document, nodes, frame).blend_into(pixels, region, index)
    yield ProgressUpdate(1, 1, frame, region, pixels)


def compute_step_map(
    document: Document, index: int, node: Node, frame: Frame, name: str
) -> ProgressGenerator[Array | None]:
    """Run `node` on the input of step `index` until it yields the map `name`, and return that."""
    node = node.with_changes(enabled=True, opacity=1, frames=None)
    with closing(document.render_preview(index, node, Rect(0, 0, 1, 1), frame)) as updates:
        for update in updates:
            if update.node_index == index and name in update.maps:
                return update.maps[name]
            yield update
    return None


def _apply_later_steps(
    document: Document, indices: range, frame: Frame, pixels: Array, region_spec: ImageSpec
) -> ProgressGenerator[Array]:
    """Run the steps that adjust the whole image on `pixels` alone."""
    picture = Picture(pixels, "YXS", document.original.samples)
    for index, node in zip(indices, document.nodes[indices.start :], strict=False):
        is_adjustment = not (is_fill(node) or is_geometric(node.operation))
        if not (is_adjustment and node.enabled and (node.frames is None or frame in node.frames)):
            continue
        mask = document.get_node_mask(index, frame)
        mask = mask and document.get_input_spec(index).map_mask(mask, region_spec)
        region_node = node.with_changes(mask=mask, frame_masks=(), frames=None)
        # Parameters that describe the whole image, such as an infrared channel, don't fit a region.
        with suppress(InvalidInputError):
            picture = yield from _hide_estimates(render_pipeline(picture, [region_node]))
    return picture.get_frame()


def _hide_estimates(updates: ProgressGenerator[ResultT]) -> ProgressGenerator[ResultT]:
    """Yield a heartbeat for each of `updates`, and return their result."""
    with closing(updates):
        while True:
            try:
                update = next(updates)
            except StopIteration as stop:
                result: ResultT = stop.value
                return result
            yield replace(update, completed_count=0, region=Rect(0, 0, 0, 0))
