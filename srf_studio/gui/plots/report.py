"""The figures of the inspection report, as files with a common prefix."""

import math
import sys
from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np
from PySide6.QtWidgets import QApplication

from srf_studio.analysis import statistics
from srf_studio.analysis.charts import Chart
from srf_studio.analysis.maps import (
    create_symmetric_scale,
    render_glyph_sprite,
    render_orientation_map,
)
from srf_studio.analysis.measurements import MeasurementOptions
from srf_studio.analysis.overview import compute_tensor_field
from srf_studio.analysis.responses import distribute_tiles, measure_responses
from srf_studio.analysis.source import PixelSource
from srf_studio.analysis.steering import compute_derivatives
from srf_studio.analysis.tensor import compute_mean_tensor
from srf_studio.batch.inspection import CHART_NAMES
from srf_studio.core.arrays import Array
from srf_studio.core.picture import Frame, Picture
from srf_studio.files.display import convert_for_display
from srf_studio.gui.canvas.pyramid import Pyramid
from srf_studio.gui.plots.export import export_charts
from srf_studio.gui.plots.maps import PANEL_PIXELS, export_maps
from srf_studio.restore.inspection import fit_marginal_curves, load_potentials

_MAX_SAMPLE_PIXELS = 4_000_000


def start_headless_application() -> None:
    """Create the QApplication if none exists, using the offscreen platform on Linux.

    Other systems always have a desktop, and only their native platform plugin finds the fonts.
    """
    if QApplication.instance() is None:
        QApplication(["srf-studio", *(["-platform", "offscreen"] * (sys.platform == "linux"))])


@dataclass(frozen=True)
class ReportFigures:
    prefix: str
    options: MeasurementOptions
    extensions: Sequence[str]

    def write_files(self, picture: Picture) -> None:
        """Write the figures of the middle frame, and the charts' values as CSV."""
        frames = picture.list_frames()
        frame = frames[len(frames) // 2]
        for name, charts in zip(CHART_NAMES, self._create_charts(picture, frame), strict=True):
            for extension in (".csv", *self.extensions):
                export_charts(f"{self.prefix}-{name}{extension}", charts)
        for extension in self.extensions:
            self._export_map_figures(picture, frame, extension)

    def _create_charts(self, picture: Picture, frame: Frame) -> list[list[Chart]]:
        source = PixelSource.from_picture(picture, frame)
        tiles = distribute_tiles(source.bounds, _MAX_SAMPLE_PIXELS)
        responses = measure_responses(source, tiles, self.options)
        responses_by_subject, curves = (
            {"Image": responses},
            fit_marginal_curves(responses, load_potentials(picture, frame)),
        )
        return [
            statistics.create_marginal_charts(responses_by_subject, responses, curves),
            statistics.create_joint_charts(responses_by_subject, responses),
            [
                statistics.create_intensity_chart(responses_by_subject, responses),
                statistics.create_orientation_chart(responses_by_subject),
            ],
        ]

    def _export_map_figures(self, picture: Picture, frame: Frame, suffix: str) -> None:
        source = PixelSource.from_picture(picture, frame)
        level = max(math.floor(math.log2(max(picture.size) / PANEL_PIXELS)), 0)
        reduced = Pyramid(picture.get_frame(frame)).build_levels().read_region(source.bounds, level)
        samples = PixelSource.from_picture(Picture(reduced, "YXS", picture.samples))
        pixels = samples.read_region(samples.bounds)
        derivatives = compute_derivatives(
            pixels, compute_mean_tensor(pixels, self.options.rho)
        )._asdict()
        scale = create_symmetric_scale(list(derivatives.values()))
        size = f", at 1/{1 << level} size" if level else ""
        maps = {
            name.capitalize() + size: scale.map_to_colors(part)
            for name, part in derivatives.items()
        }
        export_maps(f"{self.prefix}-derivatives{suffix}", maps, scale)

        field = compute_tensor_field(source, source.bounds, self.options.rho, 1 << level)
        zoom = PANEL_PIXELS / max(picture.size)
        glyphs = render_glyph_sprite(field, "lines", zoom / 2, 2).colors
        maps = {
            "Orientation": _composite_glyphs(
                glyphs, convert_for_display(reduced, picture)[..., :3], zoom * field.step
            ),
            "Angle and coherence": render_orientation_map(
                field.tensor.compute_orientation(), "angle"
            )[0],
        }
        export_maps(f"{self.prefix}-orientation{suffix}", maps, None)


def _composite_glyphs(glyphs: Array, picture: Array, zoom: float) -> Array:
    height, width = (max(math.floor(length * zoom), 1) for length in picture.shape[:2])
    enlarged = cv2.resize(picture, (width, height), interpolation=cv2.INTER_AREA)
    glyphs = glyphs[:height, :width]
    composite: Array = enlarged * (1 - glyphs[..., 3:] / 255) + glyphs[..., :3]
    return composite.clip(0, 255).astype(np.uint8)
