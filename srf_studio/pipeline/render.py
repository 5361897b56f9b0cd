"""Render a pipeline. Python, the command line, batches and the window all call this module."""

from collections.abc import Sequence
from contextlib import closing
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from srf_studio.core.arrays import Array, Rect
from srf_studio.core.errors import InvalidInputError
from srf_studio.core.picture import Frame, Picture
from srf_studio.core.scratch import allocate_like, copy_array
from srf_studio.operations import FIXED_PIXELS, get_operation
from srf_studio.operations.buffer import ImageBuffer, allocate_remainder
from srf_studio.operations.spec import ImageSpec
from srf_studio.pipeline.cache import ResultCache
from srf_studio.pipeline.execution import OutputTile, RenderOptions, round_pixels, run_step
from srf_studio.pipeline.node import Node
from srf_studio.pipeline.steps import Step, plan_steps
from srf_studio.restore.progress import ProgressGenerator, ProgressUpdate

_CONVERSION_TILE_SIZE = 1024


def render_pipeline(
    source: Picture,
    nodes: Sequence[Node],
    *,
    dtype: DTypeLike | None = None,
    region: Rect | None = None,
    frame: Frame | None = None,
    preview_region: Rect | None = None,
    yield_iterations: bool = False,
    cache: ResultCache | None = None,
) -> ProgressGenerator[Picture]:
    """Apply `nodes` to `source`, yielding progress. To cancel, close the generator.

    Parameters
    ----------
    source : Picture
        The input. It is not modified.
    nodes : sequence of Node
        The pipeline. Disabled nodes are skipped.
    dtype : dtype, optional
        The dtype of the result, whose values keep their scale. By default the last node's.
    region : Rect, optional
        Return only this part of `frame`. The last node computes no more than it needs for that.
    frame : tuple of int, optional
        The frame of `region`, or else the frame to process first. By default the first.
    preview_region : Rect, optional
        The part of the output to process first.
    yield_iterations : bool, default False
        Also yield intermediate estimates of `preview_region`, or of a small image.
    cache : ResultCache, optional
        A cache created for `source`, which supplies and keeps the output of all but the last node.

    Returns
    -------
    Picture
        A new image, whose metadata lists the applied operations.

    Raises
    ------
    InvalidInputError
        If a node does not suit its input. Sizes are checked before any pixel is computed.
    """
    steps = [step for step in plan_steps(source, nodes) if step.node.enabled]
    spec = steps[-1].output_spec if steps else ImageSpec.from_source(source)
    if dtype is not None:
        spec = spec.with_dtype(_validate_dtype(dtype, source, spec))
    frame = (0,) * len(source.stack_shape) if frame is None else frame
    options = RenderOptions(None, frame, preview_region, yield_iterations)
    # Without a new dtype, a cached pipeline that ends in a disabled node needs no computation.
    is_pass_through = cache is not None and dtype is None and not (nodes and nodes[-1].enabled)
    last_step = steps.pop() if steps and not is_pass_through else None
    if cache is None:
        buffer = ImageBuffer.from_source(source)
        for step in steps:
            buffer = yield from _render_step(source, step, buffer, options, keep_remainder=True)
    else:
        result = yield from cache.compute_result(steps, options)
        buffer = cache.get_buffer(result)
    if region is not None:
        options = replace(options, region=region.intersect_with(spec.bounds))
    if last_step is None:
        return _allocate_output(source, spec, options, buffer)
    if options.region is not None and options.region.size == 0:
        return _allocate_output(source, spec, options, None)
    last_step = last_step._replace(output_spec=spec)
    output = yield from _render_step(source, last_step, buffer, options, keep_remainder=False)
    if cache is None and region is None:
        return (yield from render_other_images(output.picture, nodes, dtype=dtype))
    return output.picture


def render_other_images(
    result: Picture, nodes: Sequence[Node], *, dtype: DTypeLike | None = None
) -> ProgressGenerator[Picture]:
    """Apply `nodes` to the independent images among the other pages of `result`.

    A node with a mask, frames or a rect belongs to the first image, and is skipped. If the nodes do
    not suit an image, it stays unchanged, with a note. Only heartbeats are yielded.
    """
    shared_nodes = [node for node in nodes if node.enabled and not _is_bound_to_image(node)]
    frame, empty = (0,) * len(result.stack_shape), Rect(0, 0, 0, 0)
    estimate = result.get_frame(frame)[empty.slices]
    heartbeat = ProgressUpdate(1, 1, frame, empty, estimate, node_index=len(nodes) - 1)
    pages = list(result.other_pages)
    for index, page in enumerate(pages):
        if not (page.metadata.is_independent and shared_nodes):
            continue
        try:
            with closing(render_pipeline(page, shared_nodes, dtype=dtype)) as updates:
                while True:
                    next(updates)
                    yield heartbeat
        except StopIteration as stop:
            pages[index] = stop.value
        except InvalidInputError as error:
            result = result.with_note(f"Image {index + 2} is unchanged: {error}")
    return replace(result, other_pages=tuple(pages))


def _is_bound_to_image(node: Node) -> bool:
    has_rect = any(isinstance(value, Rect) for _, value in node.parameters)
    return has_rect or node.has_mask or node.frames is not None or node.operation == FIXED_PIXELS


def _render_step(
    source: Picture,
    step: Step,
    input_buffer: ImageBuffer,
    options: RenderOptions,
    *,
    keep_remainder: bool,
) -> ProgressGenerator[ImageBuffer]:
    spec = step.output_spec
    is_overwritten = get_operation(step.node.operation).mask_role == "none"
    output = _allocate_output(source, spec, options, None if is_overwritten else input_buffer)
    bounds = spec.bounds if options.region is None else options.region
    remainder = None
    if keep_remainder and not is_overwritten and input_buffer.remainder is not None:
        remainder = copy_array(input_buffer.remainder)

    def write_tile(tile: OutputTile) -> None:
        nonlocal remainder
        overlap = tile.region.intersect_with(bounds)
        target = output.get_frame(tile.frame if options.region is None else ())
        target[overlap.relative_to(bounds).slices] = tile.pixels[
            overlap.relative_to(tile.region).slices
        ]
        if remainder is None and tile.remainder is not None:
            remainder = allocate_remainder(output)
        if remainder is not None:
            values = 0 if tile.remainder is None else tile.remainder
            remainder[tile.frame][tile.region.slices] = values

    is_unbiased = yield from run_step(
        source, step, input_buffer, options, write_tile, keep_remainder=keep_remainder
    )
    return ImageBuffer(spec, output, remainder, is_unbiased)


def _allocate_output(
    source: Picture, spec: ImageSpec, options: RenderOptions, initial_values: ImageBuffer | None
) -> Picture:
    """Return the whole output or `options.region`, as a copy of `initial_values` or as zeros."""
    template, bounds = spec.template, spec.bounds
    frames = {frame: frame for frame in template.list_frames()}
    if options.region is not None:
        bounds, frames = options.region, {(): options.frame or ()}
        template = template.only(frames[()])
        template = template.with_pixels(template.pixels[bounds.slices])
    output = template.with_pixels(allocate_like(source.pixels, template.pixels.shape, spec.dtype))
    if initial_values is not None:
        for output_frame, frame in frames.items():
            _copy_pixels(initial_values, frame, bounds, output.get_frame(output_frame))
    return output


def _copy_pixels(buffer: ImageBuffer, frame: Frame, bounds: Rect, target: Array) -> None:
    if target.dtype == buffer.spec.dtype:
        target[:] = buffer.picture.get_frame(frame)[bounds.slices]
        return
    for tile in bounds.iter_tiles(_CONVERSION_TILE_SIZE, _CONVERSION_TILE_SIZE):
        target[tile.relative_to(bounds).slices] = round_pixels(
            buffer.read_pixels(frame, tile),
            target.dtype,
            frame,
            tile,
            is_unbiased=buffer.is_unbiased,
        )


def _validate_dtype(dtype: DTypeLike, source: Picture, spec: ImageSpec) -> np.dtype[Any]:
    """Return `dtype` as a NumPy dtype, if it is numeric and can hold the values of `source`."""
    try:
        resolved = np.dtype(dtype)
    except (TypeError, ValueError, SyntaxError):
        resolved = np.dtype(object)
    if resolved.kind not in "uif":
        raise InvalidInputError(f"dtype must be an integer or float type, not {dtype!r}.")
    if not np.can_cast(spec.dtype, resolved):
        limits: Any = (np.finfo if resolved.kind == "f" else np.iinfo)(resolved.name)
        # Only a float type can hold NaN and infinity.
        is_checked = np.isfinite(source.pixels) if resolved.kind == "f" else True
        low, high = (
            bound(source.pixels, initial=0, where=is_checked) for bound in (np.min, np.max)
        )
        if not float(limits.min) - 0.5 <= float(low) <= float(high) <= float(limits.max) + 0.5:
            value = low if float(low) < float(limits.min) else high
            raise InvalidInputError(f"dtype {resolved} cannot hold the image's value {value}.")
    return resolved
