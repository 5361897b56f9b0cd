"""Orthogonal sections and maximum projections of a stack, before and after."""

from collections.abc import Generator
from functools import partial

from PySide6.QtGui import QAction, QImage
from PySide6.QtWidgets import QWidget

from srf_studio.analysis.stack_sections import (
    Sections,
    extract_sections,
    list_depth_axes,
    list_frames_along,
    project_maximum,
    replace_axis_index,
)
from srf_studio.core.picture import Frame, Picture
from srf_studio.gui.canvas.layer import to_qimage
from srf_studio.gui.inspect.refresher import Refresher, TaskFunction
from srf_studio.gui.inspect.scale_bar import ScaleBar
from srf_studio.gui.inspect.section_canvas import SectionCanvas, Voxel
from srf_studio.gui.inspect.state import InspectionState
from srf_studio.gui.panels.widgets import (
    create_checkbox,
    create_options_combo_box,
    create_row,
    wrap_layout,
)
from srf_studio.gui.state.view import IMAGE_VIEW, VOLUME_VIEW
from srf_studio.gui.window import MainWindow


def compute_depth_size(picture: Picture, axis: str) -> tuple[int, int]:
    """Return the height of XZ and the width of YZ in pixels; true to scale if Z is calibrated."""
    plane_count, metadata = picture.get_axis_size(axis), picture.metadata
    spacing = metadata.acquisition and metadata.acquisition.z_spacing
    if axis == "Z" and spacing and (pixel_size := metadata.calibrated_pixel_size):
        width, height = (max(round(plane_count * abs(spacing) / side), 1) for side in pixel_size)
        return height, width
    extent = min(max(plane_count, min(picture.size) // 4), max(picture.size))
    return extent, extent


class VolumeView(QWidget):
    def __init__(
        self, window: MainWindow, inspection: InspectionState, scale_bar_action: QAction
    ) -> None:
        super().__init__()
        self._window, self._inspection = window, inspection
        self._workspace = workspace = window.workspace
        self.before_canvas, self.after_canvas = SectionCanvas("Before"), SectionCanvas("After")
        canvases = self.before_canvas, self.after_canvas
        self._scale_bars = [
            ScaleBar(canvas, workspace.display, scale_bar_action) for canvas in canvases
        ]
        self.before_canvas.link_view(self.after_canvas)
        for canvas in canvases:
            canvas.voxel_picked.connect(self._select_voxel)
        self.setLayout(create_row(*canvases, spacing=2))
        self._axis_combo = create_options_combo_box("volume_axis", "The depth axis.", {})
        self._projection_checkbox = create_checkbox(
            "Maximum projection",
            "Show the brightest value along each axis, instead of sections.",
            name="maximum_projection",
        )
        self._section_cache: dict[tuple[object, ...], Sections] = {}
        """The sections of the last refresh, which a change of levels or colors reuses."""
        self._tab_index = window.areas.view_tabs.count()
        window.add_view(
            VOLUME_VIEW,
            "Click or drag to move the sections. The wheel zooms.",
            self,
            wrap_layout(create_row(self._axis_combo, self._projection_checkbox, spacing=10)),
        )
        self.refresher = Refresher(
            window.jobs,
            self._create_task,
            self._show_result,
            inspection.pin_changed,
            workspace.display.transform_changed,
            workspace.image.picture_changed,
        )
        for signal in (
            workspace.view.name.changed,
            self._axis_combo.currentIndexChanged,
            self._projection_checkbox.toggled,
        ):
            signal.connect(self.refresher.restart_refresh)
        workspace.image.document_changed.connect(self._reset_state)
        workspace.view.name.changed.connect(self._leave_view_without_depth)

    def _reset_state(self) -> None:
        picture = self._workspace.image.picture
        self._section_cache = {}
        self._axis_combo.clear()
        for axis in list_depth_axes(picture) if picture else ():
            self._axis_combo.addItem(f"Along {axis}", axis)
        self._axis_combo.setVisible(self._axis_combo.count() > 1)
        self._leave_view_without_depth()
        self._window.areas.view_tabs.setTabEnabled(self._tab_index, self._axis_combo.count() > 0)
        self.before_canvas.clear_sections()
        self.after_canvas.clear_sections()
        self.refresher.restart_refresh()

    def _leave_view_without_depth(self) -> None:
        if self._workspace.view.name.value == VOLUME_VIEW and not self._axis_combo.count():
            self._window.show_view(IMAGE_VIEW)

    def _select_voxel(self, voxel: Voxel) -> None:
        image, axis = self._workspace.image, self._axis_combo.currentData()
        assert image.picture is not None
        self._inspection.set_pinned_pixel(voxel[:2])
        image.set_frame(replace_axis_index(image.picture, image.frame, axis, voxel[2]))

    def _create_task(self) -> TaskFunction | None:
        workspace, axis = self._workspace, self._axis_combo.currentData()
        display, frame = workspace.display, workspace.image.frame
        if workspace.view.name.value != VOLUME_VIEW or display.spec is None or axis is None:
            self._section_cache = {}
            return None
        template, compositor = display.spec.template, display.compositor
        height, width = template.size
        x, y = self._inspection.pinned_pixel or (width // 2, height // 2)
        voxel = x, y, frame[template.axes.index(axis)]
        is_projection = self._projection_checkbox.isChecked()
        canvases = {"Result": self.after_canvas}
        if workspace.image.nodes:
            canvases["Input"] = self.before_canvas
        factories = {name: self._inspection.create_stack_reader(name) for name in canvases}
        shared_key = axis, is_projection or voxel, self._inspection.stack_version
        previous_cache, cache = self._section_cache, dict[tuple[object, ...], Sections]()

        def read_sections(subject: str, layer_frame: Frame) -> Generator[None, None, Sections]:
            frames = list_frames_along(template, layer_frame, axis)
            key, sources = (subject, frames[0], *shared_key), map(factories[subject], frames)
            if key not in cache:
                cache[key] = previous_cache.get(key) or (
                    yield from (
                        project_maximum(sources)
                        if is_projection
                        else extract_sections(sources, *voxel)
                    )
                )
            return cache[key]

        def render_sections(subject: str) -> Generator[None, None, list[QImage]]:
            sections = {}
            for layer_frame, _ in compositor.layers:
                sections[layer_frame] = yield from read_sections(subject, layer_frame)
            return [
                to_qimage(
                    compositor.render_frames(dict(zip(sections, parts, strict=True)).__getitem__)
                )
                for parts in zip(*sections.values(), strict=True)
            ]

        def render_volume() -> Generator[None, None, TaskFunction]:
            images = {}
            for subject in canvases:
                images[subject] = yield from render_sections(subject)
            return partial(show_images, images)

        def show_images(images: dict[str, list[QImage]]) -> None:
            self._section_cache = cache
            self.before_canvas.setVisible("Input" in images)
            self.after_canvas.caption = "After" if "Input" in images else ""
            depth_size = compute_depth_size(template, axis)
            for subject, canvas in canvases.items():
                canvas.show_sections(
                    images[subject], depth_size, axis, voxel, is_projection=is_projection
                )

        return render_volume

    def _show_result(self, show_images: TaskFunction) -> None:
        show_images()
