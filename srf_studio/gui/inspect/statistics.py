"""The live histograms at the bottom of the window."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cache
from typing import TYPE_CHECKING

import numpy as np
from PySide6.QtCore import QObject, Qt
from PySide6.QtWidgets import QSplitter

from srf_studio.analysis import statistics
from srf_studio.analysis.charts import Chart
from srf_studio.analysis.noise_profile import PlaneNoise
from srf_studio.analysis.responses import Responses, distribute_tiles, measure_responses
from srf_studio.analysis.source import PixelSource
from srf_studio.core.arrays import Mask, Rect
from srf_studio.gui.inspect.inputs import get_denoising_input
from srf_studio.gui.inspect.refresher import Refresher, TaskFunction, is_run_active
from srf_studio.gui.inspect.state import InspectionState
from srf_studio.gui.panels.widgets import (
    create_checkbox,
    create_options_combo_box,
    create_row,
    wrap_layout,
)
from srf_studio.gui.plots.pane import PlotPane
from srf_studio.gui.state.runs import Run
from srf_studio.gui.window import MainWindow
from srf_studio.restore.denoising import Denoiser

if TYPE_CHECKING:
    from srf_studio.restore.inspection import Potentials

_MAX_SAMPLE_PIXELS, _MAX_SAMPLE_PIXELS_DURING_RUN = 600_000, 40_000
_CAPTIONS = {
    "Marginals": "How often each derivative occurs: what the pairwise MRF and the SRF model"
    " (Roth and Black, figures 1 and 4).",
    "Joint": "How the derivatives occur together; steering, as in the SRF, rounds the contours"
    " (Roth and Black, figure 3).",
    "Histograms": "Every method should keep intensities and orientations, and remove only noise.",
}
_SCOPES = ("Whole image", "Preview region", "Visible area", "Selected region")


@dataclass(frozen=True)
class _ChartRequest:
    tab: str
    displayed_subjects: tuple[str, ...]
    get_responses: Callable[[str], Responses]
    load_potentials: Callable[[], "Potentials"]
    get_noise: Callable[[], PlaneNoise]

    def create_charts(self) -> list[Chart]:
        responses_by_subject = {name: self.get_responses(name) for name in self.displayed_subjects}
        input_responses = self.get_responses("Input")
        if self.tab == "Marginals":
            from srf_studio.restore.inspection import fit_marginal_curves

            curves = fit_marginal_curves(
                responses_by_subject[self.displayed_subjects[-1]], self.load_potentials()
            )
            return statistics.create_marginal_charts(responses_by_subject, input_responses, curves)
        if self.tab == "Joint":
            return statistics.create_joint_charts(responses_by_subject, input_responses)
        return [
            statistics.create_intensity_chart(responses_by_subject, input_responses),
            statistics.create_residual_chart(
                input_responses, self.get_responses("Result"), self.get_noise()
            ),
            statistics.create_orientation_chart(responses_by_subject),
        ]


class StatisticsPlots(QObject):
    def __init__(self, window: MainWindow, inspection: InspectionState) -> None:
        super().__init__(window)
        self._window, self._inspection = window, inspection
        workspace = window.workspace
        self.panes = {title: PlotPane(caption) for title, caption in _CAPTIONS.items()}
        for title, pane in self.panes.items():
            window.areas.add_plot(title, pane)
        self.scope_combo = create_options_combo_box(
            "statistics_scope", "The pixels to count.", dict.fromkeys(_SCOPES)
        )
        self._scope_set_by_user = False
        self.subject_checkboxes = {
            name: create_checkbox(
                name, f"Draw the {name.lower()}'s histograms.", checked=name == "Result"
            )
            for name in ("Input", "Reference", "Result")
        }
        self._controls = wrap_layout(
            create_row(*self.subject_checkboxes.values(), self.scope_combo, spacing=8)
        )
        self._controls.setContentsMargins(0, 0, 6, 0)
        window.areas.plots.setCornerWidget(self._controls, Qt.Corner.TopRightCorner)
        self._sampled_region = Rect(0, 0, 0, 0)
        self._noise_cache: tuple[object, Callable[[], PlaneNoise]] | None = None
        self._response_cache: dict[tuple[object, ...], Responses] = {}
        self.refresher = Refresher(
            window.jobs,
            self._create_task,
            self._show_result,
            inspection.measurement_settings_changed,
            inspection.model_changed,
            window.jobs.main_runner.state_changed,
            inspection.iteration_changed,
            window.areas.plots.currentChanged,
            self.scope_combo.currentIndexChanged,
            *(checkbox.toggled for checkbox in self.subject_checkboxes.values()),
        )
        inspection.pixels_changed.connect(self._on_pixels_changed)
        self.scope_combo.activated.connect(self._on_scope_activated)
        inspection.viewport_changed.connect(lambda: self._refresh_if_scope("Visible area"))
        workspace.view.preview_region.changed.connect(
            lambda: self._refresh_if_scope("Preview region")
        )
        inspection.regions_changed.connect(self._on_regions_changed)
        workspace.runs.started.connect(self._on_run_started)
        workspace.image.document_changed.connect(self._reset_state)
        workspace.image.reference_changed.connect(self._update_controls)
        window.areas.plots.currentChanged.connect(self._update_controls)
        self._sizes_before_joint: list[int] = []
        window.areas.plots.currentChanged.connect(self._resize_plot_area)
        self._update_controls()

    def _get_current_tab(self) -> str:
        return self._window.areas.plots.tabText(self._window.areas.plots.currentIndex())

    def _update_controls(self) -> None:
        self._controls.setVisible(self._get_current_tab() in self.panes)
        self.subject_checkboxes["Reference"].setEnabled(
            self._window.workspace.image.reference is not None
        )

    def _resize_plot_area(self) -> None:
        """Give the joint histograms half the height while visible: being square, they need it."""
        splitter = self._window.areas.plots.parentWidget()
        assert isinstance(splitter, QSplitter)
        sizes = splitter.sizes()
        if self._get_current_tab() == "Joint" and sizes[1] < sizes[0]:
            self._sizes_before_joint = sizes
            splitter.setSizes([sum(sizes) // 2] * 2)
        elif self._sizes_before_joint:
            splitter.setSizes(self._sizes_before_joint)
            self._sizes_before_joint = []

    def _reset_state(self) -> None:
        self._response_cache, self._noise_cache = {}, None
        for pane in self.panes.values():
            pane.show_charts(())
        self.refresher.restart_refresh()

    def _on_scope_activated(self) -> None:
        self._scope_set_by_user = True

    def _refresh_if_scope(self, scope: str) -> None:
        if self.scope_combo.currentText() == scope:
            self.refresher.request_refresh()

    def _on_pixels_changed(self, changed_region: Rect | None) -> None:
        if self._inspection.affects_region(changed_region, self._sampled_region):
            self.refresher.request_refresh()

    def _on_regions_changed(self) -> None:
        if not self._scope_set_by_user:
            selected = self._inspection.selected_index is not None
            self.scope_combo.setCurrentText("Selected region" if selected else "Whole image")
        self._refresh_if_scope("Selected region")

    def _on_run_started(self, run: Run) -> None:
        """Use the preview region as scope: whole-image statistics would hide its convergence."""
        is_default_scope = (
            not self._scope_set_by_user and self.scope_combo.currentText() == "Whole image"
        )
        if is_default_scope and not run.preview and run.region != self._window.canvas.bounds:
            self.scope_combo.setCurrentText("Preview region")

    def _get_scope_region(self, image_rect: Rect) -> Rect:
        inspection, scope = self._inspection, self.scope_combo.currentText()
        if scope == "Selected region":
            polygon = inspection.selected_region
            return Rect(0, 0, 0, 0) if polygon is None else polygon.bounds
        if scope == "Preview region":
            return (
                inspection.displayed_updates[-1].region
                if inspection.displayed_updates
                else inspection.workspace.view.preview_region.value
            )
        return (
            inspection.active_view.get_visible_region() if scope == "Visible area" else image_rect
        )

    def _create_task(self) -> TaskFunction | None:
        inspection, tab = self._inspection, self._get_current_tab()
        sources = {
            name: source
            for name in self.subject_checkboxes
            if (source := inspection.get_source(name))
        }
        if tab not in self.panes or not sources:
            return None
        image_rect = sources["Input"].bounds
        self._sampled_region = region = self._get_scope_region(image_rect).intersect_with(
            image_rect
        )
        displayed_subjects = tuple(
            name for name in sources if self.subject_checkboxes[name].isChecked()
        )
        is_running = is_run_active(self._window.jobs)
        max_pixels = _MAX_SAMPLE_PIXELS_DURING_RUN if is_running else _MAX_SAMPLE_PIXELS
        tiles = tuple(distribute_tiles(region, max_pixels)) if region.size else ()
        is_inside = self._rasterize_selected_region(tiles)
        if not (tiles and displayed_subjects and (is_inside is None or is_inside.any())):
            placeholder_text = (
                "Drag a region with the Measure tool."
                if displayed_subjects
                else "Check an image to draw."
            )
            self.panes[tab].placeholder_label.setText(placeholder_text)
            self.panes[tab].show_charts(())
            return None
        sampled_fraction = sum(tile.size for tile in tiles) / region.size
        sample_note = (
            f" From an even sample of {100 * sampled_fraction:.2g}%."
            if sampled_fraction < 1
            else ""
        )
        request = _ChartRequest(
            tab,
            displayed_subjects,
            self._create_response_getter(sources, tiles, is_inside),
            inspection.load_potentials,
            self._create_noise_getter(),
        )
        return lambda: (tab, _CAPTIONS[tab] + sample_note, request.create_charts())

    def _rasterize_selected_region(self, tiles: tuple[Rect, ...]) -> Mask | None:
        """Return which pixels of `tiles` the scope's polygon contains; None for other scopes."""
        polygon = self._inspection.selected_region
        if polygon is None or not tiles or self.scope_combo.currentText() != "Selected region":
            return None
        return np.concatenate([polygon.rasterize_tile(tile).ravel() for tile in tiles])

    def _create_noise_getter(self) -> Callable[[], PlaneNoise]:
        """Return a cached getter for the noise of the displayed channel in the denoising input."""
        workspace = self._window.workspace
        read_input, settings = get_denoising_input(workspace)
        key = self._inspection.input_version, settings.sigma, settings.noise
        if self._noise_cache is None or self._noise_cache[0] != key:
            assert workspace.image.picture is not None
            planes = workspace.image.picture.list_planes(workspace.image.frame)
            starts = [plane.samples.start for plane in planes]
            channel = starts.index(workspace.display.samples.start)
            self._noise_cache = (
                key,
                cache(lambda: Denoiser(read_input(), settings).noise.channels[channel]),
            )
        return self._noise_cache[1]

    def _create_response_getter(
        self, sources: Mapping[str, PixelSource], tiles: tuple[Rect, ...], is_inside: Mask | None
    ) -> Callable[[str], Responses]:
        """Return a getter that caches input and reference responses (constant during a run)."""
        workspace, options = self._window.workspace, self._inspection.options
        versions = {"Input": None, "Reference": workspace.image.reference, "Result": object()}
        shared = self._inspection.input_version, tiles, options
        keys = {name: (name, versions[name], *shared) for name in sources}
        cached = {
            key: cached_responses
            for key, cached_responses in self._response_cache.items()
            if key in keys.values()
        }
        self._response_cache = cached

        def get_responses(name: str) -> Responses:
            if keys[name] not in cached:
                cached[keys[name]] = measure_responses(sources[name], tiles, options)
            responses = cached[keys[name]]
            return responses if is_inside is None else responses.select_pixels(is_inside)

        return get_responses

    def _show_result(self, result: tuple[str, str, list[Chart]]) -> None:
        tab, caption, charts = result
        self.panes[tab].caption.setText(caption)
        self.panes[tab].show_charts(charts)
