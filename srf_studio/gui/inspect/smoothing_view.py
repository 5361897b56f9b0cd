"""A view of the smoothing strength and direction at each stage of the adaptive field."""

from collections.abc import Callable, Generator, Sequence
from functools import cache, partial

from PySide6.QtCore import QObject, QSignalBlocker

from srf_studio.analysis.maps import (
    Sprite,
    compute_glyph_step,
    create_scale_from_zero,
    render_glyph_sprite,
)
from srf_studio.analysis.overview import TensorField
from srf_studio.analysis.tensor import Tensor
from srf_studio.core.arrays import Rect
from srf_studio.gui.inspect.inputs import get_denoising_input
from srf_studio.gui.inspect.overlay import Legend, Overlay, OverlayImage
from srf_studio.gui.inspect.refresher import Refresher, TaskFunction
from srf_studio.gui.inspect.rendering import RenderResult, compute_render_region
from srf_studio.gui.inspect.state import InspectionState
from srf_studio.gui.panels.widgets import create_options_combo_box, create_row, wrap_layout
from srf_studio.gui.window import MainWindow
from srf_studio.restore.denoising import Denoiser
from srf_studio.restore.progress import ProgressUpdate

VIEW_NAME = "Smoothing"
_MAP_KEY = "smoothing"
_CENTER_REGION_SIZE = 224


def _solve_stages(
    create_denoiser: Callable[[], Denoiser], region: Rect, cached_stages: list[ProgressUpdate]
) -> Generator[None, None, list[ProgressUpdate]]:
    """Solve `region`, and extend `cached_stages` only after all stages have completed."""
    stages = []
    for update in create_denoiser().iterate_region(region):
        if _MAP_KEY in update.maps:
            stages.append(update)
        elif update.region.size:
            break
        yield
    cached_stages += stages
    return stages


def _get_center_region(region: Rect) -> Rect:
    y, x = (region.top + region.bottom) // 2, (region.left + region.right) // 2
    return Rect(y, x, y, x).expand_by(_CENTER_REGION_SIZE // 2).intersect_with(region)


def render_stage(
    stage: ProgressUpdate, visible_region: Rect, zoom: float, pixel_ratio: float
) -> RenderResult:
    xx, xy, yy = stage.maps[_MAP_KEY]
    scale = create_scale_from_zero([xx + yy], "strength")
    sprites = [Sprite(stage.region, scale.map_to_colors(xx + yy))]
    glyph_region = visible_region.relative_to(stage.region).align_to_grid(
        compute_glyph_step("lines", zoom)
    )
    glyph_region = glyph_region.intersect_with(Rect.from_shape(xx.shape))
    if glyph_region.size:
        # Glyphs are drawn perpendicular to the principal axis, so rotate the tensor by 90°.
        rotated_tensor = Tensor(yy, -xy, xx).crop_components(*glyph_region.slices)
        image_region = glyph_region.translate_by(stage.region.top, stage.region.left)
        sprites.append(
            render_glyph_sprite(
                TensorField(image_region, 1, rotated_tensor),
                "lines",
                zoom,
                pixel_ratio,
                relative=True,
            )
        )
    is_partial = (
        zoom * pixel_ratio < 1 and visible_region.intersect_with(stage.region) != visible_region
    )
    return RenderResult(
        list(map(OverlayImage.from_sprite, sprites)),
        scale,
        "Zoom in to choose another area" if is_partial else "",
    )


class SmoothingView(QObject):
    def __init__(self, window: MainWindow, inspection: InspectionState) -> None:
        super().__init__(window)
        self._inspection, self._canvas = inspection, window.canvas
        self._workspace = workspace = window.workspace
        self.overlay, self.legend = Overlay(window.canvas, workspace), Legend(window.canvas)
        self.stage_combo = create_options_combo_box(
            "smoothing_stage", "The stage of the cascade to show.", {}
        )
        self._stages: Sequence[ProgressUpdate] = ()
        self._get_denoiser: Callable[[], Denoiser] | None = None
        self._stage_cache: dict[object, list[ProgressUpdate]] = {}
        """The stages of the last solve, reused when the view is reopened."""
        caption = "How strongly the adaptive field smooths, with lines where it favors a direction."
        window.add_view(VIEW_NAME, caption, options=wrap_layout(create_row(self.stage_combo)))
        self._solve_refresher = Refresher(
            window.jobs,
            self._create_solve_task,
            self._on_stages_solved,
            workspace.view.preview_region.changed,
            workspace.parameters.changed,
            workspace.runs.ended,
        )
        self.refresher = Refresher(
            window.jobs,
            self._create_render_task,
            self._show_result,
            inspection.viewport_changed,
            self.stage_combo.currentIndexChanged,
        )
        workspace.view.name.changed.connect(self._reset_state)
        workspace.image.picture_changed.connect(self._on_picture_changed)
        workspace.display.geometry_changed.connect(self._on_picture_changed)
        inspection.iteration_changed.connect(self._on_iteration_changed)

    def _on_picture_changed(self) -> None:
        self._get_denoiser, self._stage_cache = None, {}
        self._reset_state()

    def _reset_state(self) -> None:
        self._stages = ()
        self._show_result(
            RenderResult(
                [],
                None,
                "Running the field…" if self._workspace.view.name.value == VIEW_NAME else "",
            )
        )
        self._solve_refresher.restart_refresh()
        self.refresher.restart_refresh()

    def _get_recorded_stages(self) -> list[ProgressUpdate]:
        return [update for update in self._inspection.recording.updates if _MAP_KEY in update.maps]

    def _create_solve_task(self) -> TaskFunction | None:
        workspace = self._workspace
        if workspace.view.name.value != VIEW_NAME or workspace.image.picture is None:
            return None
        if recorded := self._get_recorded_stages():
            self._set_stages(recorded)
            return None
        read_input, settings = get_denoising_input(workspace)
        settings = settings.with_method("adaptive").with_changes(iterations=None)
        if stages := self._stage_cache.get((settings, workspace.view.preview_region.value)):
            self._set_stages(stages)
            return None
        get_denoiser = self._get_denoiser or cache(lambda: Denoiser(read_input(), settings))
        self._get_denoiser = get_denoiser
        region, center_region = (
            workspace.view.preview_region.value,
            _get_center_region(workspace.view.preview_region.value),
        )
        if region.size > 2 * center_region.size and not self._stage_cache.get(
            (settings, center_region)
        ):
            region = center_region  # Solve the center first for low latency.
        cached_stages: list[ProgressUpdate] = []
        self._stage_cache = {(settings, region): cached_stages}
        return partial(
            _solve_stages, lambda: get_denoiser().with_settings(settings), region, cached_stages
        )

    def _on_stages_solved(self, stages: Sequence[ProgressUpdate]) -> None:
        self._set_stages(stages)
        if stages and stages[0].region != self._workspace.view.preview_region.value:
            self._solve_refresher.request_refresh()

    def _set_stages(self, stages: Sequence[ProgressUpdate]) -> None:
        self._stages = stages
        if len(stages) != self.stage_combo.count():
            with QSignalBlocker(self.stage_combo):
                self.stage_combo.clear()
                self.stage_combo.addItems([f"Stage {update.completed_count}" for update in stages])
                self.stage_combo.setCurrentIndex(len(stages) - 1)
        if not stages:
            self._show_result(
                RenderResult([], None, "There is no noise to remove, so nothing is smoothed.")
            )
        self.refresher.request_refresh()

    def _on_iteration_changed(self) -> None:
        updates = self._inspection.displayed_updates
        if self._workspace.view.name.value == VIEW_NAME and updates and _MAP_KEY in updates[0].maps:
            self._set_stages(self._get_recorded_stages())
            self.stage_combo.setCurrentText(f"Stage {updates[0].completed_count}")

    def _create_render_task(self) -> TaskFunction | None:
        if not self._stages:
            return None
        stage, ratio = (
            self._stages[self.stage_combo.currentIndex()],
            self._canvas.devicePixelRatioF(),
        )
        return partial(
            render_stage,
            stage,
            compute_render_region(self._canvas, 1),
            self._canvas.zoom / ratio,
            ratio,
        )

    def _show_result(self, rendering: RenderResult) -> None:
        self.overlay.set_images(rendering.images)
        self.legend.set_content(rendering.scale, rendering.note_text)
