"""Pause, Step, Slow Motion and Cancel, which act on the main job."""

from functools import partial

from PySide6.QtCore import QObject
from PySide6.QtGui import QAction

from srf_studio.gui.controllers.editing import DocumentController
from srf_studio.gui.controllers.operations import OperationController
from srf_studio.gui.window import MainWindow
from srf_studio.restore.progress import ProgressUpdate

_SLOW_MOTION_DURATION_MS = 4000
_MAX_STEP_DELAY_MS = 600


class PlaybackController(QObject):
    def __init__(
        self,
        window: MainWindow,
        document_controller: DocumentController,
        operation_controller: OperationController,
    ) -> None:
        super().__init__(window)
        self._workspace, self._operation_controller = window.workspace, operation_controller
        self._runner = runner = window.jobs.main_runner
        add_action = partial(window.add_action, "Restore")
        self.pause_action: QAction = add_action(
            "&Pause",
            lambda: runner.set_paused(self.pause_action.isChecked()),
            name="pause",
            shortcut="P",
            icon="pause",
            checked=False,
            enabled=lambda: runner.busy and runner.interruptible,
        )
        self.step_action = add_action(
            "Ne&xt Iteration",
            self._run_single_iteration,
            name="step",
            shortcut=".",
            icon="step-forward",
            tooltip="One iteration at a time",
            enabled=self._workspace.image.has_picture,
        )
        self.slow_motion_action = add_action(
            "Slow &Motion",
            lambda: runner.set_step_delay(0),
            name="slow_motion",
            icon="tortoise",
            tooltip="Slow motion: time to watch each iteration",
            checked=False,
        )
        self.cancel_action = add_action(
            "&Cancel",
            document_controller.cancel_main_job,
            name="cancel",
            shortcut="Esc",
            enabled=lambda: runner.busy,
        )
        window.get_menu("Restore").addSeparator()
        runner.state_changed.connect(lambda: self.pause_action.setChecked(runner.paused))
        runner.progress_reported.connect(self._pace_updates)

    def _run_single_iteration(self) -> None:
        if not self._runner.busy:
            self._operation_controller.apply_operation(self._workspace.steps.operation)
        if self._runner.busy and self._runner.interruptible:
            self._runner.advance_one_step()

    def _pace_updates(self, update: object) -> None:
        if not (isinstance(update, ProgressUpdate) and self._workspace.runs.is_running):
            return
        is_iteration = update.region.size > 0 and update.energy is not None
        if is_iteration and self.slow_motion_action.isChecked():
            delay_ms = min(_SLOW_MOTION_DURATION_MS // update.total_count, _MAX_STEP_DELAY_MS)
            self._runner.set_step_delay(delay_ms)
        else:
            self._runner.set_step_delay(0)
        if update.region.size == 0 and self._runner.paused:  # A heartbeat is not an iteration.
            self._runner.advance_one_step()
