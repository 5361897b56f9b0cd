"""The convergence plot: energy per iteration, and PSNR and SSIM if a reference is set."""

import numpy as np

from srf_studio.analysis.charts import Chart, Color, Series
from srf_studio.gui.plots.pane import PlotPane

_REDRAW_DELAY_MS = 250
_Y_LABELS = {
    "Energy": "energy (unitless)",
    "Change": "RMS (levels)",
    "Patch distance": "RMS (levels)",
}


def _format_number(value: float) -> str:
    if not np.isfinite(value):
        return ""
    return f"{value:,.0f}" if abs(value) >= 10_000 else f"{value:.5g}"


class ConvergencePlot(PlotPane):
    def __init__(self) -> None:
        super().__init__(
            "How the preview region settles, iteration by iteration, under the chosen method.",
            "Press Denoise or Remove to watch the method converge.",
        )
        self.reset_plot("Energy")

    def reset_plot(self, metric_name: str) -> None:
        """Clear the plot. `metric_name` labels the energy chart, and is a key of `_Y_LABELS`."""
        self._metric_name = metric_name
        self._values = np.zeros((0, 3))
        self._marked_iteration: int | None = None
        self.show_charts((), delay_ms=_REDRAW_DELAY_MS)

    def add_iteration(
        self,
        iteration: int,
        iteration_count: int,
        energy: float | None,
        psnr: float | None = None,
        ssim: float | None = None,
    ) -> None:
        """Record the metrics of `iteration` (1-based). Redraws are throttled."""
        if (missing_count := max(iteration_count, iteration) - len(self._values)) > 0:
            self._values = np.pad(
                self._values, ((0, missing_count), (0, 0)), constant_values=np.nan
            )
        self._values[iteration - 1] = np.array([energy, psnr, ssim], float)
        self.show_charts(self._create_charts(), delay_ms=_REDRAW_DELAY_MS)

    def mark_iteration(self, iteration: int | None) -> None:
        """Highlight `iteration`, or the latest iteration if it is None."""
        self._marked_iteration = iteration
        self.show_charts(self._create_charts())

    def _create_charts(self) -> list[Chart]:
        iteration_count = len(self._values)
        iterations = np.arange(1, iteration_count + 1)
        kinds: list[tuple[str, str, Color]] = [
            (self._metric_name, _Y_LABELS[self._metric_name], "blue"),
            ("PSNR", "dB", "green"),
            ("SSIM", "similarity", "purple"),
        ]
        charts = []
        for (title, unit, color), column in zip(kinds, self._values.T.copy(), strict=True):
            if not np.isfinite(column).any():
                continue
            latest = iterations[np.isfinite(column)][-1]
            is_marked = iterations == min(self._marked_iteration or latest, iteration_count)
            series = (
                Series(
                    title, iterations, column, color, "marked" if iteration_count < 16 else "solid"
                ),
                Series("", iterations[is_marked], column[is_marked], color, "points"),
            )
            charts.append(
                Chart(
                    title,
                    "iteration",
                    unit,
                    series,
                    x_span=(0.5, iteration_count * 1.02 + 0.5),
                    note=_format_number(column[is_marked][0]),
                    x_ticks=range(1, iteration_count + 1) if iteration_count < 10 else (),
                )
            )
        return charts
