"""Charts of image statistics (Roth and Black 2007, figures 1, 3 and 4).

`responses_by_name` holds up to three images; fits and summary statistics describe the last.
`axes_from` determines the axis ranges, so that they stay fixed while a result converges.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from srf_studio.analysis.charts import Chart, Color, Raster, Series, Span, Style
from srf_studio.analysis.colormaps import ColorScale
from srf_studio.analysis.histograms import Bins, Moments, compute_log_density, format_number
from srf_studio.analysis.noise_profile import PlaneNoise
from srf_studio.analysis.responses import Responses
from srf_studio.analysis.steering import Derivatives
from srf_studio.core.arrays import Array

ResponsesByName = Mapping[str, Responses]

LOG_DENSITY = "log₁₀ density"
RESPONSE_UNIT = "levels per pixel"
_SERIES_COLORS: dict[str, Color] = {"Input": "grey", "Reference": "green"}
_CONTOUR_COLORS: tuple[Color, ...] = ("red", "orange", "white")
_ANGLE_BINS = 90


class Curve(NamedTuple):
    """A density to draw over a histogram."""

    name: str
    log_density: Callable[[Array], Array]
    """Returns the natural log density at the given responses."""
    color: Color
    style: Style

    def to_series(self, limit: float) -> Series:
        steps = np.linspace(-1, 1, 81)
        x = steps * np.abs(steps) * limit  # Densest at zero, where potentials have their peak.
        y = self.log_density(x) / math.log(10)
        # Unclipped tails would be drawn as lines millions of pixels long.
        return Series(self.name, x, np.where(y > y.max() - 15, y, np.nan), self.color, self.style)


def compute_log_span(histograms: Sequence[Array], peaks: Sequence[float] = ()) -> Span:
    """Return the y range of `histograms` and `peaks`; the tails of fits would dominate it."""
    values = np.concatenate([*histograms, peaks])
    values = values[np.isfinite(values)]
    return (float(values.min()) - 0.3, float(values.max()) + 0.3) if values.size else (-4, 0)


def _assign_colors(responses_by_name: ResponsesByName) -> list[tuple[str, Responses, Color]]:
    colors = _SERIES_COLORS if len(responses_by_name) > 1 else {}
    return [
        (name, responses, colors.get(name, "blue")) for name, responses in responses_by_name.items()
    ]


def _get_last_responses(responses_by_name: ResponsesByName) -> Responses:
    return list(responses_by_name.values())[-1]


def create_marginal_charts(
    responses_by_name: ResponsesByName,
    axes_from: Responses,
    curves: Mapping[str, Sequence[Curve]],
    *,
    gaussian: bool = True,
) -> list[Chart]:
    """Create one chart per derivative, on shared axes, with the `curves` keyed by its name."""
    bins = Bins.create_symmetric(axes_from.derivatives, 50, is_integer=axes_from.is_integer)
    histograms = [
        [
            Series(
                name,
                bins.centers,
                compute_log_density(bins.compute_density(responses.derivatives[index])),
                color,
            )
            for name, responses, color in _assign_colors(responses_by_name)
        ]
        for index in range(len(Derivatives._fields))
    ]
    fits, notes = [], []
    for name, values in _get_last_responses(responses_by_name).derivatives._asdict().items():
        moments = Moments.from_values(values)
        displayed_curves = list(curves.get(name, ()))
        if gaussian and moments.variance > 0:
            displayed_curves.insert(
                0, Curve("Gaussian fit", moments.compute_log_gaussian, "orange", "dashed")
            )
        fits.append([curve.to_series(bins.span[1]) for curve in displayed_curves])
        notes.append(
            f"variance {format_number(moments.variance)}, "
            f"kurtosis {format_number(moments.kurtosis)}"
        )
    span = compute_log_span(
        [series.y for row in histograms for series in row],
        [np.nanmax(series.y) for row in fits for series in row],
    )
    return [
        Chart(name.capitalize(), RESPONSE_UNIT, LOG_DENSITY, [*lines, *fit], bins.span, span, note)
        for name, lines, fit, note in zip(Derivatives._fields, histograms, fits, notes, strict=True)
    ]


def create_joint_charts(responses_by_name: ResponsesByName, axes_from: Responses) -> list[Chart]:
    """Create standard and steered joint histograms: shared color scale, half-decade contours."""
    bins = Bins.create_symmetric(axes_from.derivatives, 30, is_integer=axes_from.is_integer)
    pairs = {"Standard": ("horizontal", "vertical"), "Steered": ("orthogonal", "aligned")}
    densities = {
        (title, name): bins.compute_density(
            getattr(responses.derivatives, y), getattr(responses.derivatives, x)
        )
        for title, (x, y) in pairs.items()
        for name, responses in responses_by_name.items()
    }
    top = math.ceil(2 * math.log10(max(map(np.max, densities.values())) or 1)) / 2
    single_pixel_level = math.floor(-2 * math.log10(axes_from.angle.size * bins.width**2)) / 2
    scale = ColorScale("sequential", min(single_pixel_level - 0.5, top - 1), top, LOG_DENSITY)
    # Contours through bins with only a few pixels would show sampling noise.
    levels = np.arange(single_pixel_level + 1, top - 0.5, 0.5).tolist()
    primary_name = list(responses_by_name)[-1]
    charts = []
    for title, (x, y) in pairs.items():
        lines = [
            Series(name, *bins.compute_contours(densities[title, name], levels), "white")
            if name == primary_name
            else Series(name, *bins.compute_contours(densities[title, name], levels[::2]), color)
            for name, color in zip(responses_by_name, _CONTOUR_COLORS, strict=False)
        ]
        raster = Raster(compute_log_density(densities[title, primary_name]), scale)
        charts.append(Chart(title, x, y, lines, bins.span, bins.span, f"({RESPONSE_UNIT})", raster))
    return charts


def create_intensity_chart(responses_by_name: ResponsesByName, axes_from: Responses) -> Chart:
    bins = Bins.create_covering(axes_from.luminance, 128, is_integer=axes_from.is_integer)
    lines = [
        Series(
            name, bins.centers, 100 * bins.width * bins.compute_density(responses.luminance), color
        )
        for name, responses, color in _assign_colors(responses_by_name)
    ]
    moments = Moments.from_values(_get_last_responses(responses_by_name).luminance)
    note = (
        f"mean {format_number(moments.mean)}, "
        f"standard deviation {format_number(moments.variance**0.5)}"
    )
    return Chart("Intensities", "brightness (levels)", "% of pixels", lines, bins.span, note=note)


def create_residual_chart(before: Responses, after: Responses, noise: PlaneNoise) -> Chart:
    """Create the histogram of `before` minus `after`, with the density of `noise` overlaid."""
    with np.errstate(invalid="ignore"):
        residual = np.subtract(before.samples, after.samples, dtype=np.float64).ravel()
    moments = Moments.from_values(residual)
    note = f"removed σ {format_number(moments.variance**0.5)}"
    extent, model = [residual], []
    if noise.sigma > 0:
        note += f", noise σ {format_number(noise.sigma)}"
        # The knots are luminance quantiles, so the components have equal weights.
        parts = [Moments(0, sigma**2, 3) for sigma in noise.knot_sigmas]

        def compute_mixture_log_density(values: Array) -> Array:
            total: Array = np.logaddexp.reduce(
                [part.compute_log_gaussian(values) for part in parts]
            )
            return total - math.log(len(parts))

        model.append(Curve("Noise model", compute_mixture_log_density, "red", "dashed"))
        extent.append(np.array([3.5 * noise.sigma]))
    bins = Bins.create_symmetric(extent, 40, is_integer=before.is_integer)
    histogram = Series(
        "Removed", bins.centers, compute_log_density(bins.compute_density(residual)), "purple"
    )
    fits = [curve.to_series(bins.span[1]) for curve in model]
    span = compute_log_span([histogram.y, *(np.nanmax(fit.y) - np.array([0, 3]) for fit in fits)])
    lines = [histogram, *fits]
    return Chart("Removed", "input − result (levels)", LOG_DENSITY, lines, bins.span, span, note)


def create_orientation_chart(responses_by_name: ResponsesByName) -> Chart:
    """Create the angle histogram, weighted by coherence so that flat regions are excluded."""
    width = 180 / _ANGLE_BINS
    centers = np.arange(_ANGLE_BINS + 1) * width - 90
    lines = []
    for name, responses, color in _assign_colors(responses_by_name):
        is_coherent = responses.coherence > 0
        index = np.rint((responses.angle[is_coherent] + 90) / width).astype(int) % _ANGLE_BINS
        weights = np.bincount(index, responses.coherence[is_coherent], _ANGLE_BINS)
        percentages = 100 * weights / (weights.sum() or 1)
        lines.append(Series(name, centers, np.append(percentages, percentages[0]), color))
    peak = centers[lines[-1].y.argmax()] if lines[-1].y.any() else math.nan
    return Chart(
        "Orientations",
        "angle (degrees)",
        "% of coherence",
        lines,
        (-94, 94),
        (0, 1.1 * max(float(series.y.max()) for series in lines) or 1),
        f"most frequent angle {format_number(peak)}°",
        x_ticks=range(-90, 91, 45),
    )
