"""A view of the posterior standard deviation next to the posterior mean or a sample."""

from collections.abc import Callable, Generator
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from PySide6.QtCore import Qt
from PySide6.QtWidgets import QSlider

from srf_studio.analysis.colormaps import ColorScale
from srf_studio.analysis.map_files import write_map
from srf_studio.analysis.maps import create_scale_from_zero
from srf_studio.analysis.steering import compute_luminance
from srf_studio.core.arrays import Rect
from srf_studio.gui.canvas.image_view import create_image_layer
from srf_studio.gui.canvas.pyramid import Pyramid, create_patched_pyramid
from srf_studio.gui.canvas.zoom_view import to_qrectf
from srf_studio.gui.inspect.exports import TIFF_FILTER, prompt_and_export
from srf_studio.gui.inspect.overlay import Legend
from srf_studio.gui.inspect.state import InspectionState
from srf_studio.gui.inspect.view_grid import ViewGrid
from srf_studio.gui.models.comparison_case import create_case_factory
from srf_studio.gui.panels.widgets import (
    create_action_button,
    create_label,
    create_options_combo_box,
    create_row,
    set_widget_description,
    wrap_layout,
)
from srf_studio.gui.window import MainWindow
from srf_studio.restore.methods import find_method
from srf_studio.restore.progress import ProgressUpdate

if TYPE_CHECKING:
    from srf_studio.restore.comparison import ComparisonCase

VIEW_NAME = "Uncertainty"
_METHODS = ("sa-mrf", "generic-mrf")
_CAPTIONS = ("Input", "Standard deviation")


class SamplingResult(NamedTuple):
    """Full-frame pyramids that contain the posterior within `region`."""

    title: str
    region: Rect
    pyramids: list[Pyramid]
    """The mean, then the samples."""
    deviation: Pyramid
    """NaN where nothing was sampled."""
    scale: ColorScale
    warning: str


def _sample_posterior(
    create_case: Callable[[], "ComparisonCase"], displayed_samples: slice
) -> Generator[ProgressUpdate, None, SamplingResult]:
    case = create_case()
    if case.settings.method not in _METHODS:
        case = replace(case, settings=case.settings.with_method(_METHODS[0]))
    posterior = yield from case.iterate_posterior()
    base, region = case.picture.get_frame(), case.region
    pyramids = [
        create_patched_pyramid(base, region, p.get_frame())
        for p in (posterior.mean, *posterior.samples)
    ]
    deviation = compute_luminance(posterior.std[..., displayed_samples])
    sampled_deviation = deviation if case.mask is None else deviation[case.mask[region.slices]]
    nan_image = np.broadcast_to(np.float32(np.nan), (*case.picture.size, 1))
    return SamplingResult(
        find_method(case.settings.method, "denoise").label,
        region,
        pyramids,
        create_patched_pyramid(nan_image, region, deviation[..., None]),
        create_scale_from_zero([sampled_deviation], "levels"),
        posterior.warning or "",
    )


class UncertaintyView(ViewGrid):
    def __init__(self, window: MainWindow, inspection: InspectionState) -> None:
        super().__init__(window, inspection, _CAPTIONS)
        self._window, self._workspace = window, window.workspace
        self.sampling_result: SamplingResult | None = None
        self._running_mean: Pyramid | None = None
        self.legend, self.warning_legend = Legend(self.views[1]), Legend(self.views[0])
        self.warning_legend.note_label.setWordWrap(True)
        self.scope_combo = create_options_combo_box(
            "uncertainty_scope",
            "A large image takes minutes to sample whole.",
            {"Preview region": False, "Whole image": True},
        )
        self.sample_slider = set_widget_description(
            QSlider(Qt.Orientation.Horizontal),
            "posterior_sample",
            "Flip through other images that the model finds as plausible.",
        )
        self.sample_slider.setPageStep(1)
        self.sample_slider.setFixedWidth(90)
        self.sample_slider.valueChanged.connect(self._show_selected_sample)
        workspace = self._workspace
        sample_action = window.add_action(
            "Model",
            "Map &Uncertainty",
            self._start_sampling,
            name="sample_posterior",
            tooltip="Sample the scene-aware MRF for the selected operation: Denoise or Remove",
            enabled=workspace.is_editable,
        )
        window.add_action(
            "Map",
            "Uncertainty…",
            self._export_deviation,
            name="export_uncertainty",
            enabled=lambda: workspace.is_editable() and self.sampling_result is not None,
        )
        window.add_view(
            VIEW_NAME,
            "The scene-aware MRF's result, and how far each of its pixels may be from the truth.",
            self,
            wrap_layout(
                create_row(
                    create_label("Samples"),
                    self.sample_slider,
                    self.scope_combo,
                    create_action_button(sample_action, "Sample"),
                )
            ),
        )
        workspace.image.picture_changed.connect(self._reset_state)
        workspace.display.transform_changed.connect(self._show_selected_sample)
        self._reset_state()

    def _reset_state(self) -> None:
        self.sampling_result = self._running_mean = None
        self.views[1].set_layer(None)
        self.legend.set_content(None, "Press Sample to map the uncertainty.")
        self.warning_legend.set_content(None)
        self.sample_slider.setEnabled(False)
        self._show_selected_sample()
        self._window.update_actions()

    def _start_sampling(self) -> None:
        workspace = self._workspace
        self._window.show_view(VIEW_NAME)
        self._reset_state()
        self.legend.set_content(None, "Sampling…")
        self._running_mean = workspace.display.after and Pyramid(workspace.display.after.pixels)
        self._show_selected_sample()
        create_case = create_case_factory(workspace, whole_image=self.scope_combo.currentData())
        self._window.jobs.main_runner.start_job(
            partial(_sample_posterior, create_case, workspace.display.samples),
            on_progress=self._show_progress,
            on_done=self._show_result,
            on_failed=self._on_failed,
            on_cancelled=self._reset_state,
            label="Sampling",
        )

    def _on_failed(self, error: Exception) -> None:
        self._reset_state()
        self._window.report_error(error)

    def _show_progress(self, update: ProgressUpdate) -> None:
        if self._running_mean is not None and (layer := self.views[0].layer) and update.region.size:
            self._running_mean.paste_region(update.region, update.estimate)
            layer.invalidate_region(update.region)
            self.views[0].viewport().update()

    def _show_result(self, sampling_result: SamplingResult) -> None:
        if self._running_mean is None:
            return  # Another plane was selected during sampling.
        self.sampling_result, self._running_mean = sampling_result, None
        map_colors = sampling_result.scale.map_to_colors
        self.views[1].set_layer(
            create_image_layer(sampling_result.deviation, lambda part: map_colors(part[..., 0]))
        )
        self.legend.set_content(sampling_result.scale)
        self.warning_legend.set_content(None, sampling_result.warning)
        self.sample_slider.setEnabled(True)
        self.sample_slider.setMaximum(len(sampling_result.pyramids) - 1)
        self.sample_slider.setValue(0)
        self._show_selected_sample()
        view, (height, width) = self.views[0], sampling_result.region.shape
        if sampling_result.region != view.bounds:
            zoom = min(view.width() / width, view.height() / height) * view.devicePixelRatioF()
            view.set_view_center(
                to_qrectf(sampling_result.region).center(), zoom if zoom < 1 else int(zoom)
            )

    def _show_selected_sample(self) -> None:
        view, sample_index = self.views[0], self.sample_slider.value()
        if self.sampling_result is not None:
            pyramid: Pyramid | None = self.sampling_result.pyramids[sample_index]
            sample_name = (
                f"sample {sample_index} of {len(self.sampling_result.pyramids) - 1}"
                if sample_index
                else "mean"
            )
            view.set_caption(f"{self.sampling_result.title}: {sample_name}")
        else:
            pyramid = self._running_mean or self._workspace.display.before
            view.set_caption("Running mean" if self._running_mean else _CAPTIONS[0])
        view.set_layer(
            create_image_layer(pyramid, self._workspace.display.transform) if pyramid else None
        )

    def _export_deviation(self) -> None:
        sampling_result, picture = self.sampling_result, self._workspace.image.picture
        if sampling_result is not None and picture is not None:
            deviation = sampling_result.deviation
            prompt_and_export(
                self._window,
                "Map",
                "uncertainty.tif",
                TIFF_FILTER,
                lambda path: write_map(
                    deviation.read_region(deviation.bounds)[..., 0], picture, path
                ),
            )
