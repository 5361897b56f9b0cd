"""The standard and the steered derivatives, side by side on one color scale."""

from functools import partial

from srf_studio.analysis.colormaps import ColorScale
from srf_studio.analysis.maps import Sprite, create_symmetric_scale
from srf_studio.analysis.source import PixelSource
from srf_studio.analysis.steering import (
    Derivatives,
    compute_derivatives,
    compute_derivatives_margin,
)
from srf_studio.analysis.tensor import compute_mean_tensor
from srf_studio.core.arrays import Rect
from srf_studio.gui.canvas.pyramid import scale_rect_to_level
from srf_studio.gui.inspect.overlay import Legend, Overlay, OverlayImage
from srf_studio.gui.inspect.refresher import Refresher, TaskFunction
from srf_studio.gui.inspect.rendering import (
    RenderResult,
    choose_pyramid_level,
    compute_render_region,
)
from srf_studio.gui.inspect.state import InspectionState
from srf_studio.gui.inspect.view_grid import ViewGrid
from srf_studio.gui.window import MainWindow

VIEW_NAME = "Steered"


def _render_derivatives(
    source: PixelSource, region: Rect, level: int, rho: float, scale: ColorScale | None
) -> RenderResult:
    """Render the four derivative maps. `source` must already be downsampled to `level`."""
    pixels, inner_slices = source.read_with_margin(
        scale_rect_to_level(region, level), compute_derivatives_margin(rho)
    )
    maps = [
        values[inner_slices]
        for values in compute_derivatives(pixels, compute_mean_tensor(pixels, rho))
    ]
    scale = scale or create_symmetric_scale(maps)
    sprites = [
        Sprite.from_cells(region, 1 << level, scale.map_to_colors(values)) for values in maps
    ]
    note_text = f"Of the image at 1/{1 << level} size, at this zoom" if level else ""
    return RenderResult(list(map(OverlayImage.from_sprite, sprites)), scale, note_text)


class SteeredView(ViewGrid):
    def __init__(self, window: MainWindow, inspection: InspectionState) -> None:
        super().__init__(window, inspection, [name.capitalize() for name in Derivatives._fields])
        self.overlays = [Overlay(view, window.workspace) for view in self.views]
        self.legend = Legend(self)
        self._scale: ColorScale | None = None
        """Reused until the view or the image changes, so that iterations can be compared."""
        self._scale_key: object = None
        slider = inspection.create_rho_slider()
        slider.arrange_in_row(70)
        caption = "Edges gather in the SRF's orthogonal derivative (Roth and Black, figure 2)."
        window.add_view(VIEW_NAME, caption, self, slider)
        self.refresher = Refresher(
            window.jobs,
            self._create_task,
            self._show_result,
            inspection.measurement_settings_changed,
            inspection.pixels_changed,
            self.views[0].moved,
        )
        self.opened.connect(self._reset_state)
        window.workspace.display.geometry_changed.connect(self._reset_state)
        window.workspace.image.picture_changed.connect(self._on_picture_changed)

    def _on_picture_changed(self) -> None:
        if len(self._inspection.recording.iterations) < 2:
            self._scale = None
            self.refresher.restart_refresh()

    def _reset_state(self) -> None:
        self._scale = None
        for overlay in self.overlays:
            overlay.set_images([])
        self.refresher.restart_refresh()

    def _create_task(self) -> TaskFunction | None:
        view = self.views[0]
        if not self.isVisible() or not view.get_visible_region().size:
            return None
        level = choose_pyramid_level(view)
        source, region = (
            self._inspection.get_source(level=level),
            compute_render_region(view, 1 << level),
        )
        inspection, workspace = self._inspection, self._inspection.workspace
        key = region, inspection.rho, inspection.subject, workspace.display.channel
        if key != self._scale_key:
            self._scale, self._scale_key = None, key
        return (
            partial(_render_derivatives, source, region, level, inspection.rho, self._scale)
            if source
            else None
        )

    def _show_result(self, rendering: RenderResult) -> None:
        self._scale = rendering.scale
        for overlay, image in zip(self.overlays, rendering.images, strict=True):
            overlay.set_images([image])
        self.legend.set_content(rendering.scale, rendering.note_text)
