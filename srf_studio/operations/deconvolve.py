"""The `deconvolve` operation."""

import math
from collections.abc import Iterator
from contextlib import closing

import numpy as np

from srf_studio.operations.operation import Operation, RenderRequest
from srf_studio.operations.spec import ImageSpec
from srf_studio.restore.channel_deconvolver import ChannelDeconvolver
from srf_studio.restore.deconvolution import Deconvolver
from srf_studio.restore.deconvolution_settings import DeconvolutionSettings
from srf_studio.restore.progress import ProgressGenerator, ProgressUpdate, insert_heartbeats

_MAX_ITERATED_PIXELS = 300_000


def render_deconvolved(
    request: RenderRequest, settings: DeconvolutionSettings
) -> Iterator[ProgressUpdate]:
    picture, frames, region = request.picture, request.frames, request.region
    deconvolver = _create_deconvolver(request, settings)
    blocks = deconvolver.plan_blocks(frames, region, request.mask, request.preview_region)
    is_small = region != request.output_spec.bounds or region.size <= _MAX_ITERATED_PIXELS
    is_iterated_whole = is_small and len({(block.volume, block.depths) for block in blocks}) == 1
    iterated_region = region if is_iterated_whole else request.preview_region
    if request.yield_iterations and iterated_region is not None:
        iterated_blocks = (
            blocks
            if is_iterated_whole
            else deconvolver.plan_blocks(frames[:1], iterated_region, request.mask)
        )
        if iterated_blocks:
            updates = deconvolver.iterate_blocks(
                iterated_blocks, iterated_region, settings.iterations
            )
            yield from _select_frames(
                request, insert_heartbeats(updates, settings.iterations, picture, frames[0])
            )
        if is_iterated_whole:
            return
    yield from _select_frames(request, deconvolver.solve_blocks(blocks))


def _select_frames(
    request: RenderRequest, updates: ProgressGenerator[None]
) -> Iterator[ProgressUpdate]:
    """Drop the frames that a 3-D block has between the requested ones."""
    frames = set(request.frames)
    with closing(updates):
        yield from (
            update for update in updates if update.frame in frames or not update.region.size
        )


def _create_deconvolver(request: RenderRequest, settings: DeconvolutionSettings) -> Deconvolver:
    """The channels' PSFs and noise are cached for the last settings."""
    dtype, cache = request.output_spec.dtype, request.statistics_cache
    key, channels = request.cache.get(ChannelDeconvolver, (None, []))
    if key != (settings, dtype):
        max_value = math.inf if dtype.kind == "f" else np.iinfo(dtype).max
        channels = [
            ChannelDeconvolver(cache, channel, settings, max_value)
            for channel in range(len(cache.series))
        ]
        request.cache[ChannelDeconvolver] = (settings, dtype), channels
    return Deconvolver(request.picture, request.read_pixels, channels)


def _describe_output(spec: ImageSpec, settings: DeconvolutionSettings) -> ImageSpec:
    settings.check_psf_source()
    return spec


OPERATION = Operation(
    "Deconvolve",
    DeconvolutionSettings,
    render_deconvolved,
    describe_output=_describe_output,
    preserves_intensity=lambda *arguments: _create_deconvolver(*arguments).preserves_intensity,
)
