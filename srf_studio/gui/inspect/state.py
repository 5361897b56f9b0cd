"""State shared by the inspection views, plots and tools."""

from collections.abc import Callable
from dataclasses import replace
from functools import cache
from typing import TYPE_CHECKING, Any

from PySide6.QtCore import QLineF, QObject, Signal

from srf_studio.analysis.measurements import MeasurementOptions
from srf_studio.analysis.regions import PolygonRegion
from srf_studio.analysis.source import PixelSource
from srf_studio.analysis.stack_sections import FrameSourceFactory
from srf_studio.analysis.tensor import compute_tensor_margin
from srf_studio.core.arrays import Mask, Rect
from srf_studio.core.picture import Frame
from srf_studio.gui.canvas.pyramid import Pyramid, get_level_shape
from srf_studio.gui.canvas.zoom_view import ZoomView
from srf_studio.gui.inspect.recording import IterationRecording
from srf_studio.gui.panels.widgets import Slider
from srf_studio.gui.window import MainWindow
from srf_studio.restore.progress import ProgressUpdate

if TYPE_CHECKING:
    from srf_studio.restore.inspection import Potentials

SUBJECTS = ("Result", "Input", "Reference")


class InspectionState(QObject):
    measurement_settings_changed = Signal()
    """`options` or the subject changed."""
    pixels_changed = Signal(object)
    """Emitted with the changed Rect of the result, or None if any subject may have changed."""
    model_changed = Signal()
    iteration_changed = Signal()
    pin_changed = Signal()
    regions_changed = Signal()
    profile_line_changed = Signal()
    viewport_changed = Signal()
    """The visible region changed."""

    def __init__(self, window: MainWindow) -> None:
        super().__init__(window)
        self.workspace = workspace = window.workspace
        self.options = MeasurementOptions()
        self.subject = SUBJECTS[0]
        """The image that the maps, the probe and the measurements use: one of `SUBJECTS`."""
        self.pinned_pixel: tuple[int, int] | None = None
        self.regions: list[PolygonRegion] = []
        self.selected_index: int | None = None
        self.profile_line: QLineF | None = None
        self.recording = IterationRecording()
        """The iterations of the last run."""
        self.iteration: int | None = None
        """The iteration selected on the timeline, or None for the latest."""
        self.active_view: ZoomView = window.canvas
        """The view that is currently displayed."""
        self.load_potentials: Callable[[], Potentials] = dict
        """Returns the selected model's potentials in image units. Call it in a worker thread."""
        self.input_version = 0
        """Incremented whenever the input pixels may have changed."""
        self.stack_version = 0
        """Incremented whenever the pixels of any frame may have changed."""
        self._displayed_frame: Frame = ()
        self._state_after_run: str | None = None
        workspace.image.picture_changed.connect(self._on_picture_changed)
        window.canvas.moved.connect(self.viewport_changed)
        workspace.display.geometry_changed.connect(self._reset_state)
        for signal in (
            workspace.image.picture_changed,
            workspace.parameters.changed,
            workspace.steps.selection_changed,
        ):
            signal.connect(self._update_model)
        workspace.runs.started.connect(self._clear_recording)
        workspace.runs.discarded.connect(self._clear_recording)
        workspace.runs.ended.connect(self._store_document_state)
        workspace.image.history_changed.connect(self._on_history_changed)
        workspace.runs.stepped.connect(self._record_update)
        workspace.display.pixels_changed.connect(self._on_pixels_changed)
        workspace.display.transform_changed.connect(self._on_pixels_changed)
        workspace.image.reference_changed.connect(self._on_reference_changed)
        self._update_model()

    @property
    def rho(self) -> float:
        return self.options.rho

    @property
    def selected_region(self) -> PolygonRegion | None:
        return None if self.selected_index is None else self.regions[self.selected_index]

    def create_stack_reader(self, subject: str, samples: slice = slice(None)) -> FrameSourceFactory:
        """Return a thread-safe factory of sources for any frame of "Input" or "Result"."""
        read_frame = self.workspace.display.create_frame_reader(is_before=subject == "Input")

        def create_source(frame: Frame) -> PixelSource:
            pyramid = read_frame(frame)
            return PixelSource(
                pyramid.bounds, lambda region: pyramid.read_region(region)[..., samples]
            )

        return create_source

    def get_pyramid(self, subject: str) -> Pyramid | None:
        workspace = self.workspace
        if subject != "Reference":
            return workspace.display.after if subject == "Result" else workspace.display.before
        reference = workspace.get_displayed_reference()
        return None if reference is None else Pyramid(reference.get_frame(workspace.image.frame))

    def get_source(self, subject: str | None = None, level: int = 0) -> PixelSource | None:
        """Return a thread-safe source downsampled by 2**level, or None if `subject` is absent."""
        pyramid = self.get_pyramid(subject or self.subject)
        if pyramid is None:
            return None
        samples = self.workspace.display.samples
        return PixelSource(
            Rect.from_shape(get_level_shape(pyramid.bounds.shape, level)),
            lambda region: pyramid.read_region(Rect(*(edge << level for edge in region)), level)[
                ..., samples
            ],
        )

    def affects_region(self, changed_region: Rect | None, measured_region: Rect) -> bool:
        """Return whether `changed_region` affects measurements in `measured_region`."""
        return (
            changed_region is None
            or changed_region.expand_by(compute_tensor_margin(self.rho, self.options.gradient) + 1)
            .intersect_with(measured_region)
            .size
            > 0
        )

    def get_hole_mask(self) -> Mask | None:
        """Return the pending inpainting mask, whose pixels are excluded from measurement."""
        workspace = self.workspace
        if (
            workspace.image.document is None
            or workspace.steps.field_operation != "inpaint"
            or self.subject == "Reference"
        ):
            return None
        mask, spec = (
            workspace.image.document.get_mask(workspace.image.frame),
            workspace.display.spec,
        )
        return mask if spec is not None and mask.shape == spec.size else None

    def _update_model(self) -> None:
        workspace = self.workspace
        settings = workspace.parameters.get_field_settings(workspace.steps.field_operation)
        picture, frame = workspace.image.picture, workspace.image.frame

        @cache
        def load_cached_potentials() -> "Potentials":
            from srf_studio.restore.inspection import load_potentials

            return (
                load_potentials(picture, frame, settings.method, settings.model) if picture else {}
            )

        self.load_potentials = load_cached_potentials
        self.model_changed.emit()

    def create_rho_slider(self) -> Slider:
        tooltip = "The window over which orientation is averaged: larger is steadier, but blurrier."
        slider = Slider(
            "Window ρ", 0.3, 32, tooltip, name="inspection_rho", suffix=" px", decimals=1, curve=2.5
        )
        slider.set_value(self.rho)
        slider.changed.connect(lambda rho: self.change_options(rho=rho))
        self.measurement_settings_changed.connect(lambda: slider.set_value(self.rho))
        return slider

    def set_active_view(self, view: ZoomView) -> None:
        self.active_view = view

    def change_options(self, **changes: Any) -> None:
        self.options = replace(self.options, **changes)
        self.measurement_settings_changed.emit()

    def set_subject(self, subject: str) -> None:
        self.subject = subject
        self.measurement_settings_changed.emit()

    def set_pinned_pixel(self, pixel: tuple[int, int] | None) -> None:
        self.pinned_pixel = pixel
        self.pin_changed.emit()

    def set_profile_line(self, line: QLineF | None) -> None:
        self.profile_line = line
        self.profile_line_changed.emit()

    def set_regions(self, regions: list[PolygonRegion], selected_index: int | None) -> None:
        self.regions, self.selected_index = regions, selected_index
        self.regions_changed.emit()

    def create_region_name(self) -> str:
        used_names = {region.name for region in self.regions}
        names = (f"Region {index}" for index in range(1, len(used_names) + 2))
        return next(name for name in names if name not in used_names)

    def add_regions(self, *regions: PolygonRegion) -> None:
        """Append `regions`, and select the first of them."""
        self.set_regions([*self.regions, *regions], len(self.regions))

    @property
    def displayed_updates(self) -> list[ProgressUpdate]:
        """The update of the displayed iteration for each region of the run."""
        return (
            self.recording.get_updates_at(self.iteration)
            if self.iteration
            else self.recording.latest_updates
        )

    def show_iteration(self, iteration: int) -> None:
        self.iteration = iteration
        for update in self.displayed_updates:
            self.workspace.display.show_estimate(update.region, update.estimate)
        self.iteration_changed.emit()

    def _record_update(self, update: ProgressUpdate) -> None:
        self.recording.add_update(update)
        self.iteration_changed.emit()

    def _store_document_state(self) -> None:
        document = self.workspace.image.document
        self._state_after_run = None if document is None else document.state

    def _on_history_changed(self) -> None:
        """Clear the recording once its run is no longer the last history entry."""
        document = self.workspace.image.document
        if document is not None and self._state_after_run not in (None, document.state):
            if self.iteration is not None:
                self.show_iteration(self.recording.iterations[-1])
            self._clear_recording()

    def _clear_recording(self) -> None:
        self._state_after_run = None
        self.recording, self.iteration = IterationRecording(), None
        self.iteration_changed.emit()

    def _on_picture_changed(self) -> None:
        """Count a finished render, but not the selection of another frame."""
        self.stack_version += self._displayed_frame == self.workspace.image.frame
        self._displayed_frame = self.workspace.image.frame

    def _on_pixels_changed(self, region: Rect | None = None) -> None:
        self.input_version += region is None
        self.pixels_changed.emit(region)

    def _on_reference_changed(self) -> None:
        if self.subject == "Reference" and self.workspace.image.reference is None:
            self.set_subject(SUBJECTS[0])
        self.pixels_changed.emit(None)

    def _reset_state(self) -> None:
        self.stack_version += 1
        self._clear_recording()
        self.set_profile_line(None)
        self.set_pinned_pixel(None)
        self.set_regions([], None)
