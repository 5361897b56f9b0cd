"""The container of the window's models and job runners. It has no state of its own."""

from PySide6.QtCore import QObject

from srf_studio.analysis.noise import NoiseProfile
from srf_studio.core.picture import Picture
from srf_studio.gui.jobs import JobManager
from srf_studio.gui.state.display import DisplayState
from srf_studio.gui.state.image import ImageState
from srf_studio.gui.state.observable import Observable
from srf_studio.gui.state.options import ToolOptions
from srf_studio.gui.state.parameters import ParameterState
from srf_studio.gui.state.runs import RunState
from srf_studio.gui.state.steps import StepState
from srf_studio.gui.state.view import ViewState
from srf_studio.operations import get_operation


class Workspace(QObject):
    def __init__(self, parent: QObject) -> None:
        super().__init__(parent)
        self.jobs = JobManager(self)
        self.image = ImageState(self)
        self.display = DisplayState(self)
        self.view = ViewState(self)
        self.parameters = ParameterState(self)
        self.steps = StepState(self.image, self.parameters)
        self.runs = RunState(self)
        self.options = ToolOptions(self)
        self.noise: Observable[NoiseProfile | None] = Observable(self, None)
        """The noise of the denoising step's input; None until it is measured."""

    def is_mask_in_use(self) -> bool:
        """Return whether a mask that is painted now affects the current operation or step."""
        role = get_operation(self.steps.operation).mask_role
        is_limited = role == "blend" and self.options.limits_to_mask.value
        return role == "hole" or is_limited or self.steps.edits_mask.value

    def get_displayed_reference(self) -> Picture | None:
        """Return the clean reference, unless a step has changed the canvas's shape or dtype."""
        reference, spec = self.image.reference, self.display.spec
        if reference is None or spec is None:
            return None
        is_matching = (reference.pixels.shape, reference.pixels.dtype) == (spec.shape, spec.dtype)
        return reference if is_matching else None

    def is_editable(self) -> bool:
        return self.image.has_picture() and not self.jobs.main_runner.busy
