"""White balance and exposure on the interpolated image, while the network's first pass runs."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

from PySide6.QtCore import QObject

from srf_studio.core.arrays import Array, Rect
from srf_studio.core.metadata import RawRendering, RawSource
from srf_studio.files.raw.decoding import load_sensor_image
from srf_studio.files.raw.rendering import Renderer
from srf_studio.gui.window import MainWindow

_TILE_SIZE = 768


def _render_tiles(
    source: RawSource, rendering: RawRendering, bounds: Rect
) -> Iterator[tuple[Rect, Array]]:
    renderer = Renderer(load_sensor_image(source), rendering)
    for tile in bounds.iter_tiles(_TILE_SIZE, _TILE_SIZE):
        yield tile, renderer.render_pixels(renderer.read_camera_rgb(tile))


class DevelopPreview(QObject):
    def __init__(self, window: MainWindow) -> None:
        super().__init__(window)
        self._workspace, self._main_runner = window.workspace, window.jobs.main_runner
        self._runner = window.jobs.create_runner()
        self._rendering: RawRendering | None = None
        """The settings of the displayed estimate; None if it shows the camera's."""
        self._main_runner.state_changed.connect(self._update_preview)
        self._workspace.image.picture_changed.connect(self._reset_state)

    def _reset_state(self) -> None:
        self._runner.cancel_job()
        self._rendering = None

    def _update_preview(self) -> None:
        document, display = self._workspace.image.document, self._workspace.display
        if document is None or document.is_rendered or not self._main_runner.busy:
            self._reset_state()
            return
        source, displayed = document.original.metadata.raw, document.picture.metadata.raw_rendering
        target = document.get_input_spec(len(document.nodes)).metadata.raw_rendering
        if not (source and displayed and target and display.spec) or displayed.denoise is not None:
            return
        rendering = replace(target, denoise=None, color_space=displayed.color_space)
        is_uncropped = display.spec.has_same_geometry(document.get_input_spec(0))
        if is_uncropped and rendering != (self._rendering or displayed):
            self._rendering = rendering
            self._runner.start_job(
                partial(_render_tiles, source, rendering, display.spec.bounds),
                on_progress=lambda update: display.show_estimate(*update),
            )
        elif not is_uncropped:
            self._runner.cancel_job()
