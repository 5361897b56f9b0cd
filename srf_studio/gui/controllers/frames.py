"""Keeps the display's pyramids in sync with the rendered images and the selected frame."""

from functools import partial
from typing import NamedTuple

from PySide6.QtCore import QObject

from srf_studio.core.arrays import Rect
from srf_studio.core.picture import Picture
from srf_studio.document.document import DirtyRegions
from srf_studio.gui.canvas.pyramid import Pyramid
from srf_studio.gui.canvas.warping import has_same_geometry
from srf_studio.gui.state.display import DisplayedFrame
from srf_studio.gui.workspace import Workspace
from srf_studio.operations.spec import ImageSpec

_MAX_SYNC_PIXELS = 1_500_000
"""The pixel count that the GUI thread can downsample in a few milliseconds."""
_MAX_SYNC_REGION_COUNT = 50


class StepOutput(NamedTuple):
    picture: Picture
    spec: ImageSpec


def _build_levels(frames: list[DisplayedFrame]) -> list[DisplayedFrame]:
    return [
        frame if frame.pyramid.is_built else frame._replace(pyramid=frame.pyramid.build_levels())
        for frame in frames
    ]


class FrameController(QObject):
    def __init__(self, workspace: Workspace) -> None:
        super().__init__(workspace)
        self._image, self._display = workspace.image, workspace.display
        self._runner = workspace.jobs.create_runner()
        self._outputs: list[StepOutput] = []
        """The baseline and the result; `_frames` holds the displayed frame of each."""
        self._frames: list[DisplayedFrame] = []
        self._image.frame_changed.connect(self._show_selected_frame)
        self._image.document_closing.connect(self._reset_state)

    @property
    def baseline(self) -> StepOutput | None:
        return self._outputs[0] if self._outputs else None

    def show_outputs(
        self,
        baseline: StepOutput,
        result: StepOutput,
        changes: DirtyRegions | None = None,
    ) -> None:
        """Display `result`. `changes` lists where it differs from the last one, if known."""
        is_same_baseline, self._outputs = baseline is self.baseline, [baseline, result]
        if not is_same_baseline:
            self._show_frames(list(map(self._create_frame, self._outputs)))
            return
        frame, (baseline_frame, result_frame) = self._image.frame, self._frames
        regions = [change.region for change in changes or () if change.frame in (None, frame)]
        if (
            changes is not None
            and len(self._display.compositor.layers) < 2  # `regions` omits the other channels.
            and has_same_geometry(result.spec, result_frame.spec)
            and sum(region.size for region in regions) < _MAX_SYNC_PIXELS
            and len(regions) < _MAX_SYNC_REGION_COUNT
        ):
            result_frame.pyramid.replace_base(result.picture.get_frame(frame), *regions)
            result_frame = result_frame._replace(picture=result.picture)
            self._show_frames([baseline_frame, result_frame], regions)
        else:
            self._show_frames([baseline_frame, self._create_frame(result)])

    def _create_frame(self, output: StepOutput) -> DisplayedFrame:
        picture, frame = output.picture, self._image.frame
        return DisplayedFrame(Pyramid(picture.get_frame(frame)), output.spec, picture, frame)

    def _show_selected_frame(self) -> None:
        self._show_frames(list(map(self._create_frame, self._outputs)))
        self._image.mask_changed.emit(None)

    def _show_frames(
        self, frames: list[DisplayedFrame], changed_regions: list[Rect] | None = None
    ) -> None:
        """Display `frames` at once. Large ones are subsampled until a job has averaged them."""
        self._runner.cancel_job()
        pending_pixels = (
            frame.pyramid.bounds.size for frame in frames if not frame.pyramid.is_built
        )
        if max(pending_pixels, default=0) < _MAX_SYNC_PIXELS:
            frames = _build_levels(frames)
        else:
            self._runner.start_job(partial(_build_levels, frames), on_done=self._on_levels_built)
        self._frames = frames
        self._display.show_frames(frames[0], frames[1], changed_regions)
        self._image.picture_changed.emit()

    def _on_levels_built(self, frames: list[DisplayedFrame]) -> None:
        self._frames = frames
        self._display.refine_frames(*frames)

    def _reset_state(self) -> None:
        self._runner.cancel_job()
        self._outputs, self._frames = [], []
        self._display.clear_frames()
