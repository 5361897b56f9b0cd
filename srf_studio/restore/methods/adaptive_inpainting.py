"""The inpainting solver of the adaptive field."""

from collections.abc import Iterator
from itertools import islice

from srf_studio.core.arrays import Array, Mask
from srf_studio.fields.adaptive_fill import iterate_fill_estimates
from srf_studio.fields.model_file import load_model
from srf_studio.fields.runtime import AUGMENTATION_COUNT, load_network
from srf_studio.restore.inpaint_settings import InpaintSettings
from srf_studio.restore.plane_statistics import PlaneStatistics
from srf_studio.restore.solving import Iterate, attach_rms_change


class AdaptiveInpaintSolver:
    """Iterates over the stages and then averages augmentations."""

    def __init__(self, settings: InpaintSettings) -> None:
        self._model = load_model(settings.model, "adaptive-inpaint")
        self._augmentation_count = AUGMENTATION_COUNT if settings.quality == "best" else 2
        total_count = (
            load_network(self._model, "stages").output_count + self._augmentation_count - 1
        )
        self.iteration_count = min(total_count, settings.iterations or total_count)

    def get_margin(self, hole_width: float) -> int:
        return max(40, round(hole_width))

    def solve_window(
        self, known: Array, hole: Mask, *, yield_iterations: bool
    ) -> Iterator[Iterate]:
        previous = known
        for estimate in islice(
            iterate_fill_estimates(self._model, known, hole, self._augmentation_count),
            self.iteration_count,
        ):
            yield (
                attach_rms_change(Iterate(estimate), previous)
                if yield_iterations
                else Iterate(estimate)
            )
            previous = estimate


def create_inpaint_solver(
    settings: InpaintSettings, statistics: PlaneStatistics
) -> AdaptiveInpaintSolver:
    return AdaptiveInpaintSolver(settings)
