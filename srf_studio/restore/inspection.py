"""Model potentials in an image's units, for plotting against its statistics."""

from collections.abc import Mapping
from itertools import islice
from pathlib import Path

import numpy as np

from srf_studio.analysis.charts import COLOR_CYCLE, Chart, Color, Series, Style
from srf_studio.analysis.histograms import Moments
from srf_studio.analysis.measurements import ProbeResult
from srf_studio.analysis.responses import Responses
from srf_studio.analysis.statistics import RESPONSE_UNIT, Curve
from srf_studio.core.picture import Frame, Picture
from srf_studio.fields.model_file import ModelFile, load_model
from srf_studio.fields.potentials import ScaleMixture
from srf_studio.fields.steered_model import FILTER_NAMES, SteeredModel, is_steered
from srf_studio.restore.plane_statistics import PlaneStatistics

Potentials = Mapping[str, ScaleMixture]
"""Keyed by the field names of `Derivatives`."""

_FIT_SAMPLE_COUNT = 100_000
# The four scales of Roth and Black 2007 end at the data's variance, so they underfit the tails.
_SCALES = np.array([0.01, 0.1, 1, 10])
_EM_ITERATIONS = 25  # EM converges quickly with widely spaced scales.
_MAX_PLOTTED_RESPONSE = 200
_PROBE_COLORS: dict[str, Color] = dict(zip(("orthogonal", "aligned"), COLOR_CYCLE, strict=False))
"""As in `create_potentials_chart`, which colors the filters in this order."""


def load_potentials(
    picture: Picture, frame: Frame = (), method: str = "srf", model: Path | ModelFile | None = None
) -> Potentials:
    """Return the SRF and pairwise potentials, rescaled to the units of `picture`.

    `method` and `model` replace the bundled model of the matching kind.
    """
    steered_kind = method if method in FILTER_NAMES and is_steered(method) else "srf"
    steered, pairwise = (
        SteeredModel.from_file(load_model(model if kind == method else None, kind)).potentials
        for kind in (steered_kind, "pairwise")
    )
    gain = PlaneStatistics.from_plane(picture, picture.list_planes(frame)[0]).gain
    potentials = {
        "horizontal": pairwise[0],
        "vertical": pairwise[0],
        "orthogonal": steered[0],
        "aligned": steered[1],
    }
    return {
        name: potential.widen_components(factor=1 / gain) for name, potential in potentials.items()
    }


def fit_marginal_curves(responses: Responses, potentials: Potentials) -> dict[str, list[Curve]]:
    """Return, for each derivative, a scale mixture fitted by EM and its potential, if any."""
    curves: dict[str, list[Curve]] = {}
    for name, values in responses.derivatives._asdict().items():
        subsample = values[:: values.size // _FIT_SAMPLE_COUNT | 1]
        curves[name] = []
        if Moments.from_values(subsample).variance > 0:
            *_, fit = islice(ScaleMixture.iterate_em(subsample, _SCALES), _EM_ITERATIONS)
            curves[name].append(
                Curve("Scale mixture fit", fit.compute_log_density, "red", "dashed")
            )
        if name in potentials:
            log_density = potentials[name].compute_log_density
            curves[name].append(Curve("Model's potential", log_density, "ink", "dash-dotted"))
    return curves


def create_probe_chart(probe_result: ProbeResult, potentials: Potentials) -> Chart:
    """Plot a pixel's steered responses on the curves of `potentials`."""
    finite_responses = {
        name: value for name, value in probe_result.responses.items() if np.isfinite(value)
    }
    default_limit = 3 * float(np.sqrt(potentials["orthogonal"].variances.max()))
    limit = max([default_limit, *(1.1 * abs(value) for value in finite_responses.values())])
    lines = []
    for name, color in _PROBE_COLORS.items():
        log_density = potentials[name].compute_log_density
        lines.append(Curve(name.capitalize(), log_density, color, "solid").to_series(limit))
        if name in finite_responses:
            x = np.array([finite_responses[name]])
            lines.append(Series("", x, log_density(x) / np.log(10), color, "points"))
    y_max = max(np.nanmax(series.y) for series in lines)
    y_min = min([y_max - 5, *(series.y[0] for series in lines if series.style == "points")])
    spans = (-limit, limit), (y_min - 0.4, y_max + 0.4)
    return Chart("On the SRF's potentials", RESPONSE_UNIT, "log₁₀ φ", lines, *spans)


def create_potentials_chart(
    title: str, potentials: Potentials, *, highlight_last: bool = False
) -> Chart:
    """Plot `potentials` in working units (0 to 255)."""
    lines = []
    for index, (name, potential) in enumerate(potentials.items()):
        color = COLOR_CYCLE[index % len(COLOR_CYCLE)]
        style: Style = "solid" if index < len(COLOR_CYCLE) else "dashed"
        if highlight_last and index == len(potentials) - 1:
            color, style = "ink", "dash-dotted"
        lines.append(
            Curve(name, potential.compute_log_density, color, style).to_series(
                _MAX_PLOTTED_RESPONSE
            )
        )
    y_max = max(np.nanmax(series.y) for series in lines)
    y_min = max(min(np.nanmin(series.y) for series in lines), y_max - 8)
    return Chart(title, "response (levels of 255)", "log₁₀ φ", lines, y_span=(y_min, y_max + 0.3))
