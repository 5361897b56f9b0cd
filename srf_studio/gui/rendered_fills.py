"""The last rendered fills, which stand in for later heals until a replay reaches them."""

from collections.abc import Container, Sequence
from contextlib import closing
from dataclasses import replace

import cv2
import numpy as np

from srf_studio.core.arrays import Array, Mask, Rect
from srf_studio.core.masks import MaskLayer, compute_nonzero_bounds
from srf_studio.core.picture import Frame
from srf_studio.document.document import Document
from srf_studio.gui.canvas.pyramid import Pyramid
from srf_studio.gui.canvas.warping import warp_pyramid
from srf_studio.operations import FIXED_PIXELS, get_operation
from srf_studio.operations.spec import ImageSpec
from srf_studio.pipeline.cache import NodeResult
from srf_studio.pipeline.node import Node
from srf_studio.restore.cloning import heal_pixels
from srf_studio.restore.plane_statistics import cast_to_dtype
from srf_studio.restore.progress import ProgressGenerator, ResultT

_BORDER_WIDTH = 2


def is_fill(node: Node) -> bool:
    """Return whether `node` replaces some pixels and keeps the others."""
    return (
        node.operation in (FIXED_PIXELS, "remove_defects")
        or get_operation(node.operation).mask_role == "hole"
    )


class RenderedFills:
    """Reads `document.picture`, so use it only in the thread that renders the document."""

    def __init__(self, document: Document, nodes: Sequence[Node], frame: Frame) -> None:
        """`nodes` are the document's first steps, and estimates have their output's geometry."""
        self._frame, self._spec = frame, document.get_input_spec(len(nodes))
        result = document.cache.head
        self._pyramid = warp_pyramid(
            Pyramid(document.picture.get_frame(frame)), result.spec, self._spec
        )
        indices = {node.id: i for i, node in enumerate(nodes) if node.enabled and is_fill(node)}
        self._results: dict[int, NodeResult] = {}
        while result.parent is not None:
            if result.node_id in indices:
                self._results[indices[result.node_id]] = result
            result = result.parent

    def blend_into(self, pixels: Array, region: Rect, node_index: int) -> Array:
        """Return `pixels` of `region` with the fills after `node_index`, matched in tone."""
        hole = np.zeros(region.shape, bool)
        for index, result in self._results.items():
            if index > node_index:
                hole |= _find_changed_pixels(result, self._frame, region, self._spec)
        if not hole.any():
            return pixels
        bounds = compute_nonzero_bounds(hole).expand_by(_BORDER_WIDTH)
        bounds = bounds.intersect_with(Rect.from_shape(region.shape))
        # The dilation covers the pixels that a fill happened to leave unchanged.
        hole = cv2.dilate(hole[bounds.slices].view(np.uint8), np.ones((3, 3))).view(bool)
        filled = self._pyramid.read_region(bounds.translate_by(region.top, region.left))
        if not hole.all():
            filled = cast_to_dtype(heal_pixels(pixels[bounds.slices], filled, hole), pixels.dtype)
        pixels = pixels.copy()
        np.copyto(pixels[bounds.slices], filled, where=hole[..., None])
        return pixels

    def blend_into_updates(
        self, updates: ProgressGenerator[ResultT], node_indices: Container[int]
    ) -> ProgressGenerator[ResultT]:
        """Re-yield `updates`, with the later fills in the estimates of `node_indices`."""
        with closing(updates):
            while True:
                try:
                    update = next(updates)
                except StopIteration as stop:
                    result: ResultT = stop.value
                    return result
                region, index = update.region, update.node_index
                if region.size and update.frame == self._frame and index in node_indices:
                    estimate = self.blend_into(update.estimate, region, index)
                    update = replace(update, estimate=estimate)
                yield update


def _find_changed_pixels(result: NodeResult, frame: Frame, region: Rect, spec: ImageSpec) -> Mask:
    """Return the pixels of `region`, a rect of `spec`, that the node of `result` changed."""
    window = spec.map_rect(region, result.spec)
    if not spec.has_same_geometry(result.spec):  # A rotated rect extends beyond the mapped one.
        window = window.expand_by(max(window.shape) // 2).intersect_with(result.spec.bounds)
    is_changed, template = np.zeros(window.shape, bool), result.spec.template.get_frame(frame)
    for delta in result.pixel_deltas:
        overlap = delta.region.intersect_with(window)
        if delta.frame == frame and overlap.size:
            difference = delta.decode_difference(template)[overlap.relative_to(delta.region).slices]
            is_changed[overlap.relative_to(window).slices] |= difference.any(axis=2)
    if not is_changed.any():
        return np.zeros(region.shape, bool)
    layer = MaskLayer.from_region(is_changed, window, result.spec.size)
    return result.spec.map_mask(layer, spec).to_array(region) > 0
