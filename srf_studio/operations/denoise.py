"""The `denoise` operation."""

from srf_studio.operations.operation import Operation, RenderRequest
from srf_studio.restore.denoising import Denoiser
from srf_studio.restore.progress import ProgressGenerator
from srf_studio.restore.settings import DenoiseSettings

_MAX_ITERATED_PIXELS = 300_000


def render_denoised(request: RenderRequest, settings: DenoiseSettings) -> ProgressGenerator[None]:
    denoiser, bounds = _get_denoiser(request, settings), request.output_spec.bounds
    first_frame, iterated_region = request.frames[0], request.preview_region
    if request.region != bounds:
        for frame in request.frames:
            yield from denoiser.iterate_region(
                request.region, frame, yield_iterations=request.yield_iterations
            )
        return
    if len(request.frames) == 1 and bounds.size <= _MAX_ITERATED_PIXELS:
        iterated_region = bounds
    if iterated_region == bounds and len(request.frames) == 1:
        yield from denoiser.iterate_region(
            bounds, first_frame, yield_iterations=request.yield_iterations
        )
        return
    if iterated_region is not None and request.yield_iterations:
        yield from denoiser.iterate_region(iterated_region, first_frame)
    yield from denoiser.iterate_updates(request.frames, request.preview_region)


def _get_denoiser(request: RenderRequest, settings: DenoiseSettings) -> Denoiser:
    """Return a denoiser that reuses the input's measurements and the last preview's solve."""
    mask, dtype, denoiser = request.cache.get(Denoiser, (None, None, None))
    if denoiser is not None and mask is request.mask and dtype == request.dtype:
        reused: Denoiser = denoiser.with_settings(settings)
        return reused
    created = Denoiser(
        request.picture,
        settings,
        mask=request.mask,
        statistics_cache=request.statistics_cache,
        dtype=request.dtype,
    )
    request.cache[Denoiser] = request.mask, request.dtype, created
    return created


OPERATION = Operation(
    "Denoise",
    DenoiseSettings,
    render_denoised,
    preserves_intensity=lambda request, settings: (
        _get_denoiser(request, settings).preserves_intensity
    ),
)
