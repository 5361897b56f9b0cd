"""Intensity profiles before and after: along a line, over time and through Z."""

import math
from collections.abc import Callable, Generator, Mapping
from functools import partial

import numpy as np
from PySide6.QtCore import QLineF, Qt

from srf_studio.analysis.charts import Chart, Series
from srf_studio.analysis.regions import PolygonRegion
from srf_studio.analysis.source import PixelSource
from srf_studio.analysis.stack_sections import (
    FrameSourceFactory,
    Point,
    compute_axis_coordinates,
    list_depth_axes,
    list_frames_along,
    measure_region_means,
    sample_line,
)
from srf_studio.core.arrays import Array, Rect
from srf_studio.core.picture import Frame, Picture
from srf_studio.files.composite import get_channel_name
from srf_studio.gui.canvas.mask_tools import LineTool
from srf_studio.gui.canvas.tool import Pointer
from srf_studio.gui.inspect.refresher import Refresher, TaskFunction
from srf_studio.gui.inspect.state import InspectionState
from srf_studio.gui.panels.widgets import create_icon_button
from srf_studio.gui.plots.pane import PlotPane
from srf_studio.gui.window import MainWindow

_SUBJECTS = ("Input", "Result")
_TITLES = {"T": "Time profile", "Z": "Z profile"}


def _create_chart(
    title: str, x: Array, x_label: str, y_label: str, values: Mapping[str, Array], note: str = ""
) -> Chart:
    series = [
        Series("Before", x, values["Input"], "grey"),
        Series("After", x, values["Result"], "blue"),
    ]
    x_ticks = x.tolist() if x.dtype.kind == "i" and len(x) < 10 else ()
    return Chart(title, x_label, y_label, series, note=note, x_ticks=x_ticks)


def _create_line_chart(
    sources: Mapping[str, PixelSource], start: Point, end: Point, template: Picture, y_label: str
) -> Chart:
    values = {subject: sample_line(source, start, end) for subject, source in sources.items()}
    pixel_size = template.metadata.calibrated_pixel_size
    length = math.hypot(*np.subtract(end, start) * (pixel_size or 1))
    distances = np.linspace(0, length, len(values["Input"]))
    x_label = f"distance ({'µm' if pixel_size else 'pixels'})"
    return _create_chart("Line profile", distances, x_label, y_label, values)


def _create_axis_chart(
    factories: Mapping[str, FrameSourceFactory],
    region: PolygonRegion,
    template: Picture,
    frames: list[Frame],
    axis: str,
    y_label: str,
) -> Generator[None, None, Chart]:
    means = {}
    for subject, create_source in factories.items():
        means[subject] = yield from measure_region_means(create_source, frames, region)
    coordinates, x_label = compute_axis_coordinates(template, axis)
    title = _TITLES.get(axis, "Plane profile")
    return _create_chart(title, coordinates, x_label, y_label, means, region.name)


def _create_pixel_region(x: int, y: int) -> PolygonRegion:
    return PolygonRegion.from_rect(f"x {x}, y {y}", Rect(y, x, y + 1, x + 1))


class _ProfileTool(LineTool):
    """A drag sets the line, and a click pins a pixel."""

    def __init__(
        self, window: MainWindow, inspection: InspectionState, show_plot: Callable[[], None]
    ) -> None:
        super().__init__(window.canvas, lambda line, _: inspection.set_profile_line(line))
        self._window, self._inspection, self._show_plot = window, inspection, show_plot

    def on_release(self, pointer: Pointer) -> None:
        self._inspection.set_profile_line(None)
        super().on_release(pointer)
        if self._inspection.profile_line is None:
            self._inspection.set_pinned_pixel(self._window.canvas.get_pixel_at(pointer.position))
        self._show_plot()


class ProfilePlot(PlotPane):
    def __init__(self, window: MainWindow, inspection: InspectionState) -> None:
        super().__init__(
            "The selected channel along a line, and through a stack at the pinned pixel or in the"
            " selected region.",
            "Drag a line with the Profile tool (Shift+G).",
        )
        self._window, self._workspace, self._inspection = window, window.workspace, inspection
        self._prefers_region = False
        self._chart_cache: dict[tuple[object, ...], Chart] = {}
        """The stack profiles of the last refresh, which read every plane."""
        window.areas.add_plot("Profile", self)
        tool_action = window.add_tool(
            _ProfileTool(window, inspection, self._show_plot),
            "Profile",
            name="profile",
            icon="chart-bell-curve",
            shortcut="Shift+G",
            tooltip="drag a line, or click a pixel of a stack, to plot it before and after",
        )
        tool_button = create_icon_button(tool_action, 14)
        tool_button.setToolButtonStyle(Qt.ToolButtonStyle.ToolButtonTextBesideIcon)
        tool_button.setStyleSheet("padding: 1px 4px")
        tool_action.setIconText("Profile Tool")
        self.header.insertWidget(1, tool_button)
        self.refresher = Refresher(
            window.jobs,
            self._create_task,
            self._show_result,
            window.areas.plots.currentChanged,
            inspection.pixels_changed,
            inspection.profile_line_changed,
            self._workspace.image.picture_changed,
        )
        inspection.pin_changed.connect(partial(self._set_target, prefers_region=False))
        inspection.regions_changed.connect(partial(self._set_target, prefers_region=True))
        self._workspace.image.document_changed.connect(lambda: self.show_charts(()))

    def _show_plot(self) -> None:
        self._window.areas.plots.setCurrentWidget(self)

    def _set_target(self, *, prefers_region: bool) -> None:
        self._prefers_region = prefers_region
        self.refresher.restart_refresh()

    def _get_region(self, bounds: Rect) -> PolygonRegion:
        """Return the pinned pixel or the selected region, whichever was set last."""
        region, pixel = self._inspection.selected_region, self._inspection.pinned_pixel
        if region is not None and (self._prefers_region or pixel is None):
            return region
        return _create_pixel_region(*pixel or (bounds.right // 2, bounds.bottom // 2))

    def _create_task(self) -> TaskFunction | None:
        inspection, display = self._inspection, self._workspace.display
        if self._window.areas.plots.currentWidget() is not self or display.spec is None:
            return None
        template, frame, samples = (
            display.spec.template,
            self._workspace.image.frame,
            display.samples,
        )
        y_label = f"{get_channel_name(template, display.channel) or 'intensity'} (levels)"
        sources = {name: source for name in _SUBJECTS if (source := inspection.get_source(name))}
        factories = {name: inspection.create_stack_reader(name, samples) for name in _SUBJECTS}
        region, line = self._get_region(display.spec.bounds), inspection.profile_line
        ends = None if line is None else _get_line_ends(line)
        shared_key = region.name, region.vertex_bytes, samples.start, inspection.stack_version
        cache = self._chart_cache

        def create_charts() -> Generator[None, None, dict[tuple[object, ...], Chart]]:
            charts: dict[tuple[object, ...], Chart] = {}
            if ends is not None:
                charts[ends] = _create_line_chart(sources, *ends, template, y_label)
            for axis in list_depth_axes(template):
                frames = list_frames_along(template, frame, axis)
                key = axis, frames[0], *shared_key
                charts[key] = cache.get(key) or (
                    yield from _create_axis_chart(
                        factories, region, template, frames, axis, y_label
                    )
                )
            return charts

        return create_charts

    def _show_result(self, charts: dict[tuple[object, ...], Chart]) -> None:
        self._chart_cache = charts
        self.show_charts(list(charts.values()))


def _get_line_ends(line: QLineF) -> tuple[Point, Point]:
    return (line.x1(), line.y1()), (line.x2(), line.y2())
