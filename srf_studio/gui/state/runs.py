"""The current or last run of one step, which the plots and the timeline describe."""

from dataclasses import dataclass
from functools import cached_property

from PySide6.QtCore import QObject, Signal

from srf_studio.core.arrays import Mask, Rect
from srf_studio.core.masks import MaskLayer
from srf_studio.core.picture import Frame
from srf_studio.pipeline.node import Node


@dataclass(frozen=True, eq=False)
class Run:
    node: Node
    frame: Frame
    region: Rect
    """The preview region when the run started."""
    preview: bool = False
    """Whether `node` is only previewed, and is not in the history."""
    mask_layer: MaskLayer | None = None
    """The mask of `node` for `frame`."""

    @cached_property
    def mask(self) -> Mask | None:
        return None if self.mask_layer is None else self.mask_layer.to_array() > 0


class RunState(QObject):
    started = Signal(object)
    stepped = Signal(object)
    """Emitted with each ProgressUpdate of the preview region, after it is displayed."""
    ended = Signal(bool)
    """Emitted with True if the run completed."""
    discarded = Signal()

    def __init__(self, parent: QObject) -> None:
        super().__init__(parent)
        self.current: Run | None = None
        """The most recent run; discarded when anything else changes the image."""
        self.is_running = False

    def begin_run(self, run: Run) -> None:
        self.end_run(completed=False)
        self.current, self.is_running = run, True
        self.started.emit(run)

    def end_run(self, *, completed: bool) -> None:
        if self.is_running:
            self.is_running = False
            self.ended.emit(completed)

    def discard_run(self) -> None:
        run, self.current = self.current, None
        self.end_run(completed=False)
        if run is not None:
            self.discarded.emit()
