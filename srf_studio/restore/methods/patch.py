"""Inpainting by patch-based texture synthesis, guided by a prediction of the structure."""

from collections.abc import Iterator
from itertools import islice

import numpy as np

from srf_studio.core.arrays import Array, Mask
from srf_studio.fields.hole_guide import predict_hole_guide
from srf_studio.fields.model_file import load_model
from srf_studio.fields.patch_synthesis import ESTIMATE_COUNT, synthesize_texture
from srf_studio.restore.inpaint_settings import InpaintSettings
from srf_studio.restore.plane_statistics import PlaneStatistics
from srf_studio.restore.solving import Iterate

EXCLUDES_HALO = True
_ITERATION_COUNT = 2 + ESTIMATE_COUNT


class PatchInpaintSolver:
    """Yields the smooth fill, the guide, and then the textured fills.

    `source` and `lines` must be in window coordinates.
    """

    def __init__(self, settings: InpaintSettings) -> None:
        self._model, self._settings = (
            load_model(settings.model, "adaptive-inpaint"),
            settings,
        )
        self.iteration_count = min(_ITERATION_COUNT, settings.iterations or _ITERATION_COUNT)

    def get_margin(self, hole_width: float) -> int:
        return round(48 + min(hole_width, 200 + hole_width / 4))

    def solve_window(
        self, known: Array, hole: Mask, *, yield_iterations: bool
    ) -> Iterator[Iterate]:
        return islice(self._iterate_estimates(known, hole), self.iteration_count)

    def _iterate_estimates(self, known: Array, hole: Mask) -> Iterator[Iterate]:
        settings = self._settings
        yield Iterate(known)
        source = None if settings.source is None else settings.source.to_array() > 0
        guide = predict_hole_guide(
            self._model,
            known,
            hole,
            settings.seed,
            settings.lines,
            separates_objects=source is None,
        )
        draw_neighbor = guide.neighbor.draw_over if guide.neighbor else np.asarray
        yield Iterate(draw_neighbor(guide.structure))
        for estimate, distance in synthesize_texture(guide, hole, settings.seed, source):
            yield Iterate(draw_neighbor(estimate), distance**0.5)


def create_inpaint_solver(
    settings: InpaintSettings, statistics: PlaneStatistics
) -> PatchInpaintSolver:
    return PatchInpaintSolver(settings)
