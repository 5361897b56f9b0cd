"""The denoising solver of the adaptive field."""

from collections.abc import Iterator
from itertools import islice

from srf_studio.analysis.noise import PlaneNoise
from srf_studio.core.arrays import Array
from srf_studio.fields.adaptive import AdaptiveField
from srf_studio.fields.adaptive_inputs import SIZE_MULTIPLE
from srf_studio.fields.model_file import ModelFile, load_model
from srf_studio.restore.data_kind import classify_content
from srf_studio.restore.methods.adaptive_inpainting import (
    create_inpaint_solver as create_inpaint_solver,
)
from srf_studio.restore.plane_statistics import PlaneStatistics
from srf_studio.restore.settings import DenoiseSettings
from srf_studio.restore.solving import Iterate, attach_rms_change


class _AdaptiveDenoiser:
    """Iterates over the stages and then averages in one augmentation of each of `extra_fields`."""

    tile_size = 600
    alignment = SIZE_MULTIPLE

    def __init__(
        self, field: AdaptiveField, extra_fields: list[AdaptiveField], max_iterations: int | None
    ) -> None:
        self._field, self._extra_fields, self._max_iterations = field, extra_fields, max_iterations
        self.margin = field.receptive_radius

    @property
    def iteration_count(self) -> int:
        total_count = self._field.stage_count + len(self._extra_fields)
        return min(total_count, self._max_iterations or total_count)

    def solve_window(self, noisy: Array, *, yield_iterations: bool) -> Iterator[Iterate]:
        previous = noisy
        by_stage = yield_iterations or self._max_iterations is not None
        for iterate in islice(
            self._iterate_estimates(noisy, by_stage=by_stage), self._max_iterations
        ):
            yield attach_rms_change(iterate, previous) if yield_iterations else iterate
            previous = iterate.estimate

    def _iterate_estimates(self, noisy: Array, *, by_stage: bool) -> Iterator[Iterate]:
        if by_stage:
            for mean, smoothing in self._field.iterate_stages(noisy):
                yield Iterate(mean, maps={"smoothing": smoothing})
        else:
            mean = self._field.compute_estimate(noisy)
            yield Iterate(mean)
        for augmentation, field in enumerate(self._extra_fields, 1):
            mean = mean + (field.compute_estimate(noisy, augmentation) - mean) / (augmentation + 1)
            yield Iterate(mean)


def create_denoiser(
    settings: DenoiseSettings, statistics: PlaneStatistics, noise: PlaneNoise
) -> _AdaptiveDenoiser:
    floor, ceiling = (
        (limit - statistics.black) * statistics.gain
        for limit in (statistics.floor, statistics.ceiling)
    )
    content = classify_content(noise, is_measurement=statistics.has_measurement_content)
    model = load_model(settings.model, "adaptive", settings.quality, content)
    extra_models: list[ModelFile] = []
    # An augmentation would change the direction of the noise that a model is adapted to.
    if settings.quality == "best" and not model.is_adapted:
        is_white = noise.white or (noise.is_near_white and content != "measurement")
        # On real noise the small, specialized network is as good, and its errors are different.
        extra_models = (
            [model]
            if is_white or settings.model is not None
            else [load_model(None, "adaptive", content=content)] * 2
        )
    field, *extra_fields = (
        AdaptiveField(member, noise, (floor, ceiling)) for member in (model, *extra_models)
    )
    return _AdaptiveDenoiser(field, extra_fields, settings.iterations)
