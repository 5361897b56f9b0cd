"""A grid of charts with a shared legend, drawn by pyqtgraph in the palette's colors."""

import html
from collections.abc import Sequence
from typing import Any

import numpy as np
import pyqtgraph as pg
from PySide6.QtCore import QEvent, QRectF, Qt
from PySide6.QtGui import QColor, QFontMetrics, QPalette, QResizeEvent
from PySide6.QtWidgets import QGridLayout, QHBoxLayout, QLabel, QSizePolicy, QVBoxLayout, QWidget

from srf_studio.analysis.charts import Chart, Series, Span
from srf_studio.core.arrays import Array
from srf_studio.gui.overrides import called_by_qt
from srf_studio.gui.plots.legend import ColorBar, LegendEntry, create_series_pen

_MAX_INLINE_NOTE_LENGTH = 20
_WIDE_BAR_WIDTH = 24


class _Axis(pg.AxisItem):  # type: ignore[misc]
    def tickStrings(self, values: list[float], scale: float, spacing: float) -> list[str]:
        largest = max(map(abs, values), default=0)
        unit, prefix = (1e6, "M") if largest >= 1e6 else (1e3, "k") if largest >= 1e4 else (1, "")
        return [f"{round(value / spacing) * spacing / unit:g}{prefix}" for value in values]


class ChartView(QWidget):
    """A view of one chart. Plot items are reused between redraws to keep live updates fast."""

    def __init__(self) -> None:
        super().__init__()
        self._heading = QLabel(textFormat=Qt.TextFormat.RichText)
        self._heading.setAlignment(Qt.AlignmentFlag.AlignCenter)
        self._heading.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Fixed)
        self._view = pg.PlotWidget(enableMenu=False, axisItems={"left": _Axis("left")})
        self._view.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Ignored)
        self._view.setAttribute(Qt.WidgetAttribute.WA_TransparentForMouseEvents)
        self._view.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        self._plot = self._view.getPlotItem()
        self._plot.hideButtons()
        self._plot.disableAutoRange()
        self._curves: list[Any] = []
        self._dots = pg.ScatterPlotItem(pen=None, antialias=True, useCache=False)
        self._dots.setZValue(1)
        self._image = pg.ImageItem(axisOrder="row-major")
        self._image.hide()
        self._plot.addItem(self._image)
        self._plot.addItem(self._dots)
        self._style_key: object = None
        layout = QVBoxLayout(self)
        layout.setContentsMargins(0, 0, 0, 0)
        layout.setSpacing(0)
        layout.addWidget(self._heading)
        layout.addWidget(self._view, 1)

    def draw_chart(self, chart: Chart, palette: QPalette, pixel_ratio: float) -> None:
        note = html.escape(chart.note)
        note = (
            f"&nbsp; {note}"
            if len(note) < _MAX_INLINE_NOTE_LENGTH
            else f"<br><small>{note}</small>"
        )
        self._heading.setText(f"<b>{html.escape(chart.title)}</b>{note}")
        self.style_axes(chart, palette)
        x_span = chart.x_span or _compute_span([series.x for series in chart.series])
        y_span = chart.y_span or _compute_span([series.y for series in chart.series])
        self._plot.setRange(xRange=x_span, yRange=y_span, padding=0)
        lines = [series for series in chart.series if series.style != "points"]
        self._draw_lines(lines, palette, pixel_ratio)
        self._dots.clear()
        for _, x, y, color, style in chart.series:
            if style in ("points", "marked"):
                is_finite, fill = np.isfinite(y), create_series_pen(color, style, palette).color()
                size = 9 if style == "points" else 5
                count = int(is_finite.sum())
                self._dots.addPoints(
                    x[is_finite], y[is_finite], brush=[fill] * count, size=[size] * count
                )
        if self._image.isVisible() != (chart.raster is not None):
            self._image.setVisible(chart.raster is not None)
            self._keep_raster_square()
        if chart.raster:
            values, scale = chart.raster
            self._image.setImage(scale.map_to_colors(np.fmax(values, scale.low)), levels=None)
            (left, right), (low, high) = x_span, y_span
            self._image.setRect(QRectF(left, low, right - left, high - low))

    def _keep_raster_square(self) -> None:
        side_margin = (
            max(self.width() - self.height() - 20, 0) // 2 if self._image.isVisible() else 0
        )
        self._plot.layout.setContentsMargins(side_margin, 5, side_margin + 10, 0)
        # Force a relayout: the previous margins may have made the plot wider than its view.
        self._view.resizeEvent(None)

    @called_by_qt
    def resizeEvent(self, event: QResizeEvent) -> None:
        self._keep_raster_square()

    def _draw_lines(self, lines: list[Series], palette: QPalette, pixel_ratio: float) -> None:
        while len(self._curves) < len(lines):
            self._curves.append(pg.PlotCurveItem(antialias=True))
            self._plot.addItem(self._curves[-1])
        for index, curve in enumerate(self._curves):
            curve.setVisible(index < len(lines))
        for curve, (_, x, y, color, style) in zip(self._curves, lines, strict=False):
            pen = create_series_pen(color, style, palette)
            if style == "bars":
                pen.setWidthF(_WIDE_BAR_WIDTH if len(x) < 10 else 1.2)
                pen.setCapStyle(Qt.PenCapStyle.FlatCap)
                x, y = np.repeat(x, 3), np.outer(y, [0, 1, np.nan]).ravel()
            # Curves are scaled with their axes, so only a cosmetic pen has a uniform width.
            pen.setCosmetic(True)
            pen.setWidthF(pen.widthF() * pixel_ratio)
            curve.setData(x.astype(float), y.astype(float), pen=pen, connect="finite")

    def style_axes(self, chart: Chart, palette: QPalette) -> None:
        text_color, background_color = palette.text().color(), palette.base().color()
        style = (chart.x_label, chart.y_label, tuple(chart.x_ticks), text_color, background_color)
        if style == self._style_key:
            return
        self._style_key = style
        self._view.setBackground(background_color)
        axis_color = QColor(text_color.red(), text_color.green(), text_color.blue(), 110)
        font = self.font()
        font.setPointSizeF(font.pointSizeF() * 0.88)
        for side, label in (("bottom", chart.x_label), ("left", chart.y_label)):
            axis = self._plot.getAxis(side)
            axis.enableAutoSIPrefix(False)
            axis.setStyle(maxTickLevel=0, tickLength=3, tickFont=font, hideOverlappingLabels=False)
            axis.setTickDensity(1.6 if side == "left" else 1.3)
            axis.setPen(axis_color)
            axis.setTextPen(text_color)
            axis.label.setFont(font)
            axis.setLabel(html.escape(label), color=text_color.name())
        self._plot.getAxis("bottom").setHeight(2 * QFontMetrics(font).height() + 6)
        ticks = [(tick, f"{tick:g}") for tick in chart.x_ticks]
        self._plot.getAxis("bottom").setTicks([ticks] if ticks else None)


def _compute_span(values: list[Array]) -> Span:
    """Return a padded, non-empty span that contains all finite `values`."""
    finite = np.concatenate([np.zeros(0), *(part[np.isfinite(part)] for part in values)])
    if not finite.size:
        return 0, 1
    low, high = float(finite.min()), float(finite.max())
    padding = 0.05 * ((high - low) or abs(high) or 10)
    return low - padding, high + padding


class Figure(QWidget):
    """A grid with `column_count` charts per row and the legend below.

    If `column_count` is None, all charts are in one row with the legend on the right.
    """

    def __init__(self, column_count: int | None = None, pixel_ratio: float | None = None) -> None:
        super().__init__()
        self.setBackgroundRole(QPalette.ColorRole.Base)
        self.setAutoFillBackground(True)
        self.charts: Sequence[Chart] = ()
        self.views: list[ChartView] = []
        self._column_count, self._pixel_ratio = column_count, pixel_ratio
        self._grid = QGridLayout()
        self._grid.setVerticalSpacing(12)
        self._legend = QGridLayout()
        self._legend.setSpacing(3)
        self._legend.setAlignment(Qt.AlignmentFlag.AlignCenter)
        self._entries: list[QWidget] = []
        self._legend_key: object = None
        layout = QVBoxLayout(self) if column_count else QHBoxLayout(self)
        layout.setContentsMargins(6, 3, 2, 3)
        layout.setSpacing(3)
        layout.addLayout(self._grid, 1)
        layout.addLayout(self._legend)

    def add_view(self, chart: Chart) -> None:
        count = len(self.views)
        self.views.append(ChartView())
        self._grid.addWidget(self.views[-1], *divmod(count, self._column_count or count + 1))
        self.views[-1].style_axes(chart, self.palette())

    def draw_charts(self, charts: Sequence[Chart]) -> None:
        self.charts = charts
        for chart in charts[len(self.views) :]:
            self.add_view(chart)
        for index, view in enumerate(self.views):
            view.setVisible(index < len(charts))
        for view, chart in zip(self.views, charts, strict=False):
            view.draw_chart(chart, self.palette(), self._pixel_ratio or self.devicePixelRatioF())
        self._draw_legend()

    def _draw_legend(self) -> None:
        groups = ([series for series in chart.series if series.name] for chart in self.charts)
        named = [series for group in groups if len(group) > 1 for series in group]
        keys = list(dict.fromkeys((series.name, series.color, series.style) for series in named))
        scales = list(dict.fromkeys(chart.raster.scale for chart in self.charts if chart.raster))
        if (keys, scales) == self._legend_key:
            return
        self._legend_key = keys, scales
        for entry in self._entries:
            self._legend.removeWidget(entry)
            entry.hide()
            entry.deleteLater()
        self._entries = [*(LegendEntry(*key) for key in keys), *map(ColorBar, scales)]
        for index, entry in enumerate(self._entries):
            self._legend.addWidget(
                entry, *divmod(index, 2 * self._column_count if self._column_count else 1)
            )

    @called_by_qt
    def changeEvent(self, event: QEvent) -> None:
        if event.type() == QEvent.Type.PaletteChange and self.isVisible():
            self.draw_charts(self.charts)
        super().changeEvent(event)
