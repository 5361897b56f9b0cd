"""The measured noise, by scale, channel and luminance."""

from typing import TYPE_CHECKING

import numpy as np

from srf_studio.analysis.charts import COLOR_CYCLE, Chart, Series, Span
from srf_studio.analysis.color import OPPONENT_NAMES
from srf_studio.analysis.shot_noise import ShotNoise
from srf_studio.gui.plots.pane import PlotPane

if TYPE_CHECKING:
    from srf_studio.analysis.noise_profile import PlaneNoise


class NoisePlot(PlotPane):
    def __init__(self) -> None:
        super().__init__(
            "The measured noise at each scale. White noise is equal at all scales.",
            "The noise is measured while the Denoise panel is open.",
        )

    def show_noise(
        self,
        noise: "PlaneNoise | None",
        name: str = "",
        shot_noise: ShotNoise | None = None,
        unit: str = "levels",
    ) -> None:
        """Plot the noise of the channel `name`, with the curve of `shot_noise` if there is one."""
        self.show_charts(() if noise is None else _create_charts(noise, name, shot_noise, unit))


def _create_charts(
    noise: "PlaneNoise", name: str, shot_noise: ShotNoise | None, unit: str
) -> list[Chart]:
    scales, luminances = 2 ** np.arange(len(noise.levels)), noise.knot_luminances
    by_scale = [
        Series(name or component_name, scales, levels, color, "marked")
        for component_name, color, levels in zip(
            OPPONENT_NAMES, COLOR_CYCLE, noise.levels.T, strict=False
        )
    ]
    sigmas = noise.knot_sigmas
    by_luminance = [
        Series(name or "Measured", luminances, sigmas, "blue", "marked")
        if noise.channels == 1
        else Series("All colors", luminances, sigmas, "ink", "marked")
    ]
    if shot_noise is not None:
        means = np.linspace(luminances[0], luminances[-1], 50)
        variances = np.maximum(shot_noise.gain * (means - shot_noise.offset), 0)
        by_luminance.append(Series("Shot noise", means, np.sqrt(variances), "orange", "dashed"))
    return [
        Chart(
            "Noise by scale",
            "scale (pixels)",
            f"σ ({unit})",
            by_scale,
            y_span=_compute_span_from_zero(by_scale),
            note=name,
            x_ticks=scales.tolist(),
        ),
        Chart(
            "Noise by luminance",
            f"luminance ({unit})",
            f"σ ({unit})",
            by_luminance,
            y_span=_compute_span_from_zero(by_luminance),
            note=f"σ = {noise.sigma:.3g}",
        ),
    ]


def _compute_span_from_zero(lines: list[Series]) -> Span:
    return 0, 1.15 * max(float(series.y.max()) for series in lines) or 1
