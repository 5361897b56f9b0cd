"""The default for inpainting: the adaptive field with grain, and patches for wide holes."""

from collections.abc import Iterator

import cv2
import numpy as np

from srf_studio.analysis.smooth_fill import fill_smoothly
from srf_studio.core.arrays import Array, Mask
from srf_studio.fields.edge_matching import EDGE_HALF_WIDTH, find_crossing_edges
from srf_studio.fields.line_continuation import continue_lines
from srf_studio.restore.grain import synthesize_grain
from srf_studio.restore.inpaint_settings import InpaintSettings
from srf_studio.restore.methods import patch
from srf_studio.restore.methods.adaptive_inpainting import AdaptiveInpaintSolver
from srf_studio.restore.plane_statistics import PlaneStatistics
from srf_studio.restore.solving import Iterate

EXCLUDES_HALO = True
_MAX_SHARP_DEPTH_PIXELS = 9


class _GrainInpaintSolver(AdaptiveInpaintSolver):
    def __init__(self, settings: InpaintSettings) -> None:
        super().__init__(settings)
        self._seed = settings.seed

    def solve_window(
        self, known: Array, hole: Mask, *, yield_iterations: bool
    ) -> Iterator[Iterate]:
        grain = synthesize_grain(known, hole, self._seed)
        known, hole = _continue_crossing_edges(known, hole)
        for iterate in super().solve_window(known, hole, yield_iterations=yield_iterations):
            yield Iterate(iterate.estimate + grain, iterate.energy)


def _continue_crossing_edges(known: Array, hole: Mask) -> tuple[Array, Mask]:
    """Fill the edges that cross a part of `hole` too deep for the network to keep them sharp."""
    is_deep = cv2.distanceTransform(hole.view(np.uint8), cv2.DIST_L2, 3) > _MAX_SHARP_DEPTH_PIXELS
    if not is_deep.any():
        return known, hole
    edges = [
        edge
        for edge in find_crossing_edges(known, hole, [])
        if is_deep[*edge.clip(0, np.subtract(hole.shape, 1)).astype(int).T].any()
    ]
    known, remaining = continue_lines(known, hole, edges, EDGE_HALF_WIDTH)
    return fill_smoothly(known, remaining), remaining


def create_inpaint_solver(
    settings: InpaintSettings, statistics: PlaneStatistics
) -> _GrainInpaintSolver:
    return _GrainInpaintSolver(settings)


create_wide_inpaint_solver = patch.create_inpaint_solver
