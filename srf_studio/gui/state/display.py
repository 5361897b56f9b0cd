"""The pixels on the canvas, and their mapping to screen values."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from PySide6.QtCore import QObject, Signal

from srf_studio.core.arrays import Array, Rect
from srf_studio.core.picture import Frame, Picture
from srf_studio.files.composite import Compositor, DisplayTransform
from srf_studio.files.levels import Levels
from srf_studio.gui.canvas.pyramid import Pyramid, compute_bounding_rect
from srf_studio.gui.canvas.warping import has_same_geometry, warp_pyramid
from srf_studio.operations.spec import ImageSpec


class DisplayedFrame(NamedTuple):
    pyramid: Pyramid
    spec: ImageSpec
    picture: Picture
    """The whole stack, of which `pyramid` holds `frame`."""
    frame: Frame


class DisplayState(QObject):
    geometry_changed = Signal()
    """`spec` changed, and `before` and `after` are new objects. `pixels_changed` follows."""
    pixels_changed = Signal(object)
    """Emitted with the changed Rect of `after`, or None if both `before` and `after` changed."""
    transform_changed = Signal()

    def __init__(self, parent: QObject) -> None:
        super().__init__(parent)
        self.spec: ImageSpec | None = None
        """The geometry of the canvas, and of `before` and `after`."""
        self.before: Pyramid | None = None
        """The original frame, including any synthetic noise that the user added."""
        self.after: Pyramid | None = None
        """The rendered frame, plus any preview or intermediate estimate."""
        self.transform: DisplayTransform = np.asarray
        """Maps (H, W, S) pixels to uint8 screen values, applying the color profile and levels."""
        self.compositor = Compositor()
        """Like `transform`, but with the channels' colors, and across the frames of a composite."""
        self.channel = 0
        """The selected channel, which `transform`, `levels` and `samples` describe."""
        self.levels = Levels(0, 1)
        self.samples = slice(0, 1)
        """The displayed range of the sample axis."""
        self._frames: tuple[DisplayedFrame, DisplayedFrame] | None = None

    @property
    def pixel_size(self) -> tuple[float, float] | None:
        """The width and height of a displayed pixel in micrometers, if it is calibrated."""
        return None if self.spec is None else self.spec.metadata.calibrated_pixel_size

    def create_frame_reader(self, *, is_before: bool) -> Callable[[Frame], Pyramid]:
        """Return a thread-safe reader of any frame in the canvas's geometry, without estimates."""
        assert self._frames is not None
        assert self.spec is not None
        displayed, spec = self._frames[not is_before], self.spec
        return lambda frame: warp_pyramid(
            Pyramid(displayed.picture.get_frame(frame)), displayed.spec, spec
        )

    def render_region(self, region: Rect, level: int, *, is_before: bool) -> Array:
        """Return the screen values of `region` of `before` or `after`, with other channels."""
        pyramid = self.before if is_before else self.after
        assert pyramid is not None
        assert self._frames is not None
        if not self.compositor.layers:
            return self.transform(pyramid.read_region(region, level))
        displayed_frame, read_frame = (
            self._frames[0].frame,
            self.create_frame_reader(is_before=is_before),
        )
        return self.compositor.render_frames(
            lambda frame: (pyramid if frame == displayed_frame else read_frame(frame)).read_region(
                region, level
            )
        )

    def clear_frames(self) -> None:
        self.spec = self.before = self.after = self._frames = None
        # The previous functions reference the old image.
        self.transform, self.compositor, self.channel = np.asarray, Compositor(), 0
        self.geometry_changed.emit()
        self.pixels_changed.emit(None)

    def set_transform(
        self,
        transform: DisplayTransform,
        compositor: Compositor,
        *,
        channel: int,
        levels: Levels,
        samples: slice,
    ) -> None:
        self.transform, self.compositor = transform, compositor
        self.channel, self.levels, self.samples = channel, levels, samples
        self.transform_changed.emit()

    def show_frames(
        self,
        baseline: DisplayedFrame,
        result: DisplayedFrame,
        changed_regions: Sequence[Rect] | None = None,
    ) -> None:
        """Display `result` without estimates. `changed_regions` is None if anything may differ."""
        self._frames = baseline, result
        self._reset_pyramids(result.spec, changed_regions)

    def refine_frames(self, baseline: DisplayedFrame, result: DisplayedFrame) -> None:
        """Replace the frames with pyramids of the same pixels, and keep any estimate."""
        assert self.after is not None
        assert self.spec is not None
        region = self.after.patched_region
        estimate = None if region is None else self.after.read_region(region)
        self._frames = baseline, result
        self._reset_pyramids(self.spec, None)
        if region is not None and estimate is not None:
            self.show_estimate(region, estimate)

    def show_geometry(self, spec: ImageSpec) -> None:
        """Display the frames resampled to `spec`, until pixels of that geometry are rendered."""
        if self.spec is not None and not has_same_geometry(spec, self.spec):
            self._reset_pyramids(spec, None)

    def show_estimate(self, region: Rect, pixels: Array) -> None:
        """Paste `pixels` into `after`, where they stay until the frames or the geometry change."""
        if self.after is not None:
            self.after.paste_region(region, pixels)
            self.pixels_changed.emit(region)

    def discard_estimate(self) -> None:
        if self._frames is not None:
            self._reset_pyramids(self._frames[1].spec, ())

    def _reset_pyramids(self, spec: ImageSpec, changed_regions: Sequence[Rect] | None) -> None:
        assert self._frames is not None
        before, after = (warp_pyramid(frame.pyramid, frame.spec, spec) for frame in self._frames)
        if not (self.before and self.after and self.spec and has_same_geometry(spec, self.spec)):
            self.spec, self.before, self.after = spec, before.copy(), after.copy()
            self.geometry_changed.emit()
            self.pixels_changed.emit(None)
            return
        regions = [*(changed_regions or ()), *filter(None, [self.after.patched_region])]
        self.before.copy_from(before)
        self.after.copy_from(after)
        if changed_regions is None:
            self.pixels_changed.emit(None)
        elif regions:
            self.pixels_changed.emit(compute_bounding_rect(*regions))
