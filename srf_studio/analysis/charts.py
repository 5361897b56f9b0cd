"""Qt-independent chart data: worker threads create charts, and the window renders them."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np

from srf_studio.analysis.colormaps import ColorScale
from srf_studio.analysis.tables import Cell, write_table
from srf_studio.core.arrays import Array

Color = Literal["blue", "red", "green", "orange", "purple", "ink", "grey", "white"]
Style = Literal["solid", "dashed", "dash-dotted", "dotted", "marked", "points", "bars"]
Span = tuple[float, float]
COLOR_CYCLE: tuple[Color, ...] = ("blue", "red", "green", "orange", "purple")


class Series(NamedTuple):
    name: str
    x: Array
    y: Array
    """Non-finite values are drawn as gaps."""
    color: Color = "blue"
    style: Style = "solid"


class Raster(NamedTuple):
    """A grid of values covering `x_span` and `y_span`; row 0 has the lowest y."""

    values: Array
    scale: ColorScale


@dataclass(frozen=True, eq=False)
class Chart:
    title: str
    x_label: str
    y_label: str
    series: Sequence[Series] = ()
    x_span: Span | None = None
    """If None, the axis range is fitted to the series."""
    y_span: Span | None = None
    note: str = ""
    """Summary statistics displayed below the title."""
    raster: Raster | None = None
    x_ticks: Sequence[float] = ()


def write_charts(path: str | os.PathLike[str], charts: Sequence[Chart]) -> None:
    """Write `charts` to a CSV file, with one row per data point."""
    header = ("plot", "series", "x axis", "y axis", "x", "y", "value")
    write_table(path, header, (row for chart in charts for row in _iterate_csv_rows(chart)))


def _iterate_csv_rows(chart: Chart) -> Iterator[Sequence[Cell]]:
    axes = (chart.x_label, chart.y_label)
    for series in chart.series:
        for x, y in zip(series.x.tolist(), series.y.tolist(), strict=True):
            if np.isfinite(y):
                yield (chart.title, series.name, *axes, x, y, "")
    if chart.raster and chart.x_span and chart.y_span:
        values, scale = chart.raster
        xs, ys = (
            compute_bin_centers(chart.x_span, values.shape[1]),
            compute_bin_centers(chart.y_span, len(values)),
        )
        for row, column in np.argwhere(np.isfinite(values)):
            yield (chart.title, scale.label, *axes, xs[column], ys[row], values[row, column])


def compute_bin_centers(span: Span, count: int) -> Array:
    return span[0] + (np.arange(count) + 0.5) * ((span[1] - span[0]) / count)
