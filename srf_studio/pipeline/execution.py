"""Run one step: call its operation, blend by mask and opacity, and round."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from srf_studio.core.arrays import Array, Mask, Rect, get_float_dtype
from srf_studio.core.masks import MaskLayer
from srf_studio.core.picture import Frame, Picture
from srf_studio.files.digests import get_file_digest
from srf_studio.operations import get_operation
from srf_studio.operations.buffer import REMAINDER_SCALE, ImageBuffer
from srf_studio.operations.operation import RenderRequest
from srf_studio.pipeline.node import Node
from srf_studio.pipeline.steps import Step
from srf_studio.restore.plane_statistics import cast_to_dtype
from srf_studio.restore.progress import ProgressGenerator, ProgressUpdate
from srf_studio.restore.rounding import round_unbiased


@dataclass(frozen=True)
class RenderOptions:
    """What to compute, and in which order. See `render_pipeline`."""

    region: Rect | None = None
    frame: Frame | None = None
    preview_region: Rect | None = None
    yield_iterations: bool = False


class OutputTile(NamedTuple):
    frame: Frame
    region: Rect
    pixels: Array
    remainder: Array | None


def run_step(
    source: Picture,
    step: Step,
    input_buffer: ImageBuffer,
    options: RenderOptions,
    write_tile: Callable[[OutputTile], None],
    *,
    keep_remainder: bool,
) -> ProgressGenerator[bool]:
    """Pass each changed region to `write_tile`; return whether rounding was unbiased."""
    node, spec = step.node, step.output_spec
    operation, is_unbiased = get_operation(node.operation), input_buffer.is_unbiased
    is_hole = operation.mask_role == "hole"
    _discard_stale_measurements(input_buffer, node)
    preview_region = options.preview_region and options.preview_region.intersect_with(spec.bounds)
    for stored_mask, frames in _group_frames(step, options):
        if node.opacity == 0 or (is_hole and stored_mask is None):
            continue
        layer, mask = (None, None)
        if stored_mask is not None:
            layer, mask = _resolve_mask(step, stored_mask, input_buffer, is_hole=is_hole)
            if layer.region.size == 0:
                continue
            if is_hole and layer.is_binary and not layer.feather:
                layer = None  # The operation changes only the hole, so there is nothing to blend.
        # A region is requested as the document requests it, so that both share cached solves.
        is_blended = layer is not None or node.opacity != 1
        needs_floats = keep_remainder or is_unbiased or is_blended or options.region is not None
        request = RenderRequest(
            source,
            input_buffer,
            spec,
            get_float_dtype(spec.template.pixels) if needs_floats else spec.dtype,
            frames,
            spec.bounds if options.region is None else options.region,
            mask,
            preview_region if preview_region and preview_region.size else None,
            options.yield_iterations,
        )
        if operation.preserves_intensity and spec.dtype.kind != "f" and not is_unbiased:
            is_unbiased = operation.preserves_intensity(request, node.parameters)
        finisher = _TileFinisher(step, input_buffer, layer, is_unbiased, keep_remainder)
        updates = operation.render(request, node.parameters)
        try:
            for update in updates:
                if update.region.size:
                    tile = finisher.finish_tile(update)
                    write_tile(tile)
                    update = replace(update, estimate=tile.pixels)
                yield replace(update, node_index=step.node_index)
        finally:
            if hasattr(updates, "close"):
                updates.close()
    return is_unbiased


def _discard_stale_measurements(buffer: ImageBuffer, node: Node) -> None:
    """Clear the cache of `buffer` if a file of `node` has changed; its keys hold only paths."""
    digests = {(Path, path): get_file_digest(path) for path in node.file_paths}
    if any(buffer.cache.get(key, digest) != digest for key, digest in digests.items()):
        buffer.cache.clear()
    buffer.cache.update(digests)


def _group_frames(step: Step, options: RenderOptions) -> list[tuple[MaskLayer | None, list[Frame]]]:
    """Return each distinct mask with its frames, starting with `options.frame`."""
    node, frame_masks = step.node, dict(step.node.frame_masks)
    frames = step.output_spec.template.list_frames() if node.frames is None else node.frames
    if options.region is not None:
        frames = [frame for frame in frames if frame == options.frame]
    groups: dict[int, tuple[MaskLayer | None, list[Frame]]] = {}
    for frame in sorted(frames, key=lambda frame: frame != options.frame):
        mask = frame_masks.get(frame, node.mask)
        groups.setdefault(id(mask), (mask, []))[1].append(frame)
    return list(groups.values())


def _resolve_mask(
    step: Step, stored_mask: MaskLayer, input_buffer: ImageBuffer, *, is_hole: bool
) -> tuple[MaskLayer, Mask]:
    """Return the mask in the input's geometry, and its support. The last one is cached."""
    key, layer, support = input_buffer.cache.get(MaskLayer, (None, None, None))
    if key != (stored_mask, is_hole):
        layer, bounds = step.resolve_mask(stored_mask), step.input_spec.bounds
        support, region = np.zeros(layer.size, bool), layer.region
        if is_hole and layer.feather and region.size:
            region = region.expand_by(round(layer.feather)).intersect_with(bounds)
            support[region.slices] = layer.compute_weight(region, outward=True) > 0
        else:
            np.greater(layer.to_array(region), 0, out=support[region.slices])
        input_buffer.cache[MaskLayer] = (stored_mask, is_hole), layer, support
    return layer, support


@dataclass(frozen=True)
class _TileFinisher:
    step: Step
    input_buffer: ImageBuffer
    mask: MaskLayer | None
    is_unbiased: bool
    keep_remainder: bool

    def finish_tile(self, update: ProgressUpdate) -> OutputTile:
        frame, region, values = update.frame, update.region, update.estimate
        buffer, dtype = self.input_buffer, self.step.output_spec.dtype
        mask_role = get_operation(self.step.node.operation).mask_role
        weight = self._compute_weight(region, outward=mask_role == "hole")
        if mask_role == "none" or (weight is None and buffer.remainder is None):
            return OutputTile(frame, region, *self._round_values(values, frame, region))
        old_pixels = buffer.picture.get_frame(frame)[region.slices]
        old_values = buffer.read_pixels(frame, region)
        if buffer.remainder is not None:
            # An operation that passed a rounded value through has not changed it.
            values = np.where(values == old_pixels, old_values, values)
        if weight is not None:
            values = _blend_values(old_values, values, weight, buffer.spec.metadata.nodata)
        pixels, remainder = self._round_values(values, frame, region)
        if dtype == old_pixels.dtype and dtype.kind != "f":
            # Rounding unchanged values a second time could alter them.
            is_unchanged = values == old_values
            np.copyto(pixels, old_pixels, where=is_unchanged)
            if remainder is not None and buffer.remainder is not None:
                np.copyto(remainder, buffer.remainder[frame][region.slices], where=is_unchanged)
        return OutputTile(frame, region, pixels, remainder)

    def _compute_weight(self, region: Rect, *, outward: bool) -> Array | None:
        opacity = np.float32(self.step.node.opacity)
        if self.mask is None:
            return None if opacity == 1 else np.asarray(opacity)
        weight = self.mask.compute_weight(region, outward=outward)[..., None] * opacity
        return None if weight.min() == 1 else weight

    def _round_values(
        self, values: Array, frame: Frame, region: Rect
    ) -> tuple[Array, Array | None]:
        dtype = self.step.output_spec.dtype
        if values.dtype == dtype:
            return values, None
        pixels = round_pixels(values, dtype, frame, region, is_unbiased=self.is_unbiased)
        if dtype.kind != "f" and (nodata := self.step.output_spec.metadata.nodata) is not None:
            # A valid value must not be rounded or clipped to the no-data value.
            step = -1 if nodata == np.iinfo(dtype.name).max else 1
            np.copyto(pixels, nodata + step, "unsafe", (pixels == nodata) & (values != nodata))
        if not self.keep_remainder or dtype.kind == "f" or values.dtype.kind != "f":
            return pixels, None
        error = values - pixels
        error[~(np.abs(error) < 1)] = 0  # Clipping is final.
        error *= REMAINDER_SCALE
        remainder_dtype = np.dtype(np.int8)
        return pixels, round_pixels(
            error, remainder_dtype, frame, region, is_unbiased=self.is_unbiased
        )


def round_pixels(
    values: Array, dtype: np.dtype[Any], frame: Frame, region: Rect, *, is_unbiased: bool
) -> Array:
    """Convert the (H, W, S) `values` of `region` to `dtype`, without rescaling."""
    if is_unbiased and values.dtype.kind == "f":
        return round_unbiased(values, dtype, (region.top, region.left), frame)
    return cast_to_dtype(values if values.dtype.kind == "f" else values.astype(float), dtype)


def _blend_values(old: Array, new: Array, weight: Array, nodata: float | None) -> Array:
    with np.errstate(invalid="ignore", over="ignore"):
        blended: Array = old + weight * (new - old)
    is_missing = (
        ~np.isfinite(blended) if nodata is None else ~np.isfinite(blended) | (old == nodata)
    )
    np.copyto(blended, new, where=is_missing | (weight == 1))
    np.copyto(blended, old, where=weight == 0)
    return blended
