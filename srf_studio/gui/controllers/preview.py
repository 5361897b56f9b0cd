"""The preview of a new step: its preview region first, then the other tiles in the background."""

import time
from collections.abc import Callable
from functools import partial

from PySide6.QtCore import QObject, QTimer

from srf_studio.core.arrays import Rect
from srf_studio.core.errors import InvalidInputError
from srf_studio.gui.controllers.editing import DocumentController
from srf_studio.gui.controllers.operations import OperationController
from srf_studio.gui.state.runs import Run
from srf_studio.gui.state.steps import is_geometric
from srf_studio.gui.step_preview import PREVIEW_TIMEOUT_SECONDS, render_step_preview
from srf_studio.gui.window import MainWindow
from srf_studio.operations import get_operation
from srf_studio.pipeline.node import Node
from srf_studio.restore.progress import ProgressUpdate

_BACKGROUND_RENDER_DELAY_MS = 500
_PAN_DEBOUNCE_MS = 80


class PreviewController(QObject):
    def __init__(
        self,
        window: MainWindow,
        document_controller: DocumentController,
        operation_controller: OperationController,
        has_preview: Callable[[str], bool],
    ) -> None:
        super().__init__(window)
        self._window, self._workspace = window, window.workspace
        self._document_controller = document_controller
        self._operation_controller, self._has_preview = operation_controller, has_preview
        self._region_runner = window.jobs.create_runner()
        self._background_runner = window.jobs.create_runner()
        self._node: Node | None = None
        """The step to preview; None after its parameters or its mask changed."""
        self._displayed_node: Node | None = None
        self._is_fully_rendered = self._is_restart_requested = False
        self._start_time, self._revision = 0.0, ""
        self._edited_operations: set[str] = set()
        """The operations whose forms hold settings that were previewed, but not applied."""
        self._background_debounce_timer = QTimer(
            self, singleShot=True, interval=_BACKGROUND_RENDER_DELAY_MS
        )
        self._background_debounce_timer.timeout.connect(self._start_background_render)
        self._pan_debounce_timer = QTimer(self, singleShot=True, interval=_PAN_DEBOUNCE_MS)
        self._pan_debounce_timer.timeout.connect(self._on_view_moved)
        self.action = window.add_action(
            None,
            "Preview",
            self._toggle_preview,
            name="preview",
            shortcut="V",
            tooltip="Show the result without applying it",
            checked=False,
            enabled=self._can_preview,
        )
        workspace, stop_preview = self._workspace, partial(self.action.setChecked, False)
        workspace.parameters.edited.connect(self._on_parameters_edited)
        workspace.image.picture_changed.connect(self._on_picture_changed)
        workspace.image.history_changed.connect(self._on_history_changed)
        workspace.image.mask_changed.connect(self._on_mask_changed)
        workspace.options.limits_to_mask.changed.connect(self._restart_preview)
        workspace.view.preview_region.changed.connect(self._pan_debounce_timer.start)
        for signal in (
            workspace.image.document_closing,
            workspace.steps.selection_changed,
            operation_controller.step_adding,
        ):
            signal.connect(stop_preview)
        workspace.image.document_closing.connect(self._edited_operations.clear)
        operation_controller.step_added.connect(self._edited_operations.discard)
        workspace.steps.operation_selected.connect(self._resume_preview)

    def _can_preview(self) -> bool:
        steps, controller = self._workspace.steps, self._document_controller
        return (
            controller.can_start_task()
            and not controller.is_replaying
            and steps.edited_node is None
            and get_operation(steps.operation).mask_role != "hole"
            and self._has_preview(steps.operation)
            and self._workspace.parameters.is_complete(steps.operation)
        )

    def _on_parameters_edited(self, operation: str) -> None:
        if operation != self._workspace.steps.operation:
            return
        if self.action.isChecked():
            self._restart_preview()
        elif self._can_preview():
            self.action.setChecked(True)
        if self.action.isChecked():
            self._edited_operations.add(operation)

    def _resume_preview(self) -> None:
        if self._workspace.steps.operation in self._edited_operations and self._can_preview():
            self.action.setChecked(True)

    def _on_history_changed(self) -> None:
        document = self._workspace.image.document
        if document is not None and not (
            document.is_rendered and document.revision == self._revision
        ):
            self.action.setChecked(False)

    def _on_picture_changed(self) -> None:
        self._on_history_changed()
        self._cancel_jobs()
        self._restart_preview()

    def _on_mask_changed(self) -> None:
        if self._workspace.options.limits_to_mask.value:
            self._restart_preview()

    def _on_view_moved(self) -> None:
        run, region = self._workspace.runs.current, self._workspace.view.preview_region.value
        if not self._is_fully_rendered and (run is None or run.region != region):
            self._start_preview()

    def _toggle_preview(self) -> None:
        if self.action.isChecked():
            self._revision = self._document_controller.document.revision
            self._restart_preview()
            return
        self._cancel_jobs()
        self._node = self._displayed_node = None
        if (run := self._workspace.runs.current) is not None and run.preview:
            self._workspace.runs.discard_run()
            self._workspace.display.discard_estimate()

    def _cancel_jobs(self) -> None:
        self._region_runner.cancel_job()
        self._background_runner.cancel_job()
        self._background_debounce_timer.stop()
        self._is_restart_requested = False

    def _restart_preview(self) -> None:
        self._node, self._is_fully_rendered = None, False
        self._background_runner.cancel_job()
        self._start_preview()

    def _start_preview(self) -> None:
        if not self.action.isChecked():
            return
        workspace, document = self._workspace, self._document_controller.document
        self._background_debounce_timer.stop()
        self._background_runner.set_paused()  # If only the view moved, its tiles stay valid.
        elapsed_seconds = time.perf_counter() - self._start_time
        self._is_restart_requested = (
            self._region_runner.busy and elapsed_seconds < PREVIEW_TIMEOUT_SECONDS
        )
        if self._is_restart_requested:
            return
        operation, frame = workspace.steps.operation, workspace.image.frame
        try:
            node = self._node = self._node or self._operation_controller.create_node(operation)
            if is_geometric(operation) and (
                describe_output := get_operation(operation).describe_output
            ):
                input_spec = document.get_input_spec(len(document.nodes))
                workspace.display.show_geometry(describe_output(input_spec, node.parameters))
        except InvalidInputError as error:
            self._on_preview_failed(error)
            return
        run = Run(node, frame, workspace.view.preview_region.value, preview=True)
        workspace.runs.begin_run(run)
        nodes, self._start_time = (*document.nodes, node), time.perf_counter()
        self._region_runner.start_job(
            partial(render_step_preview, document, nodes, len(nodes) - 1, run.region, frame),
            on_progress=partial(self._show_region, node),
            on_done=self._on_region_finished,
            on_failed=self._on_preview_failed,
        )

    def _show_region(self, node: Node, update: ProgressUpdate) -> None:
        workspace = self._workspace
        if update.region.size:
            if node is not self._displayed_node and not is_geometric(node.operation):
                workspace.display.discard_estimate()
            self._displayed_node = node
            workspace.display.show_estimate(update.region, update.estimate)
            workspace.runs.stepped.emit(update)
        elif time.perf_counter() - self._start_time > PREVIEW_TIMEOUT_SECONDS:
            self._window.statusBar().showMessage("Computing the preview…", 300)
            if self._is_restart_requested:
                self._start_preview()

    def _on_region_finished(self, _: object) -> None:
        workspace, spec = self._workspace, self._workspace.display.spec
        assert spec is not None
        workspace.runs.end_run(completed=True)
        if self._is_restart_requested:
            self._start_preview()
        elif workspace.view.preview_region.value != Rect.from_shape(spec.size):
            self._background_debounce_timer.start()

    def _on_preview_failed(self, error: Exception) -> None:
        self.action.setChecked(False)
        self._window.report_error(error)

    def _start_background_render(self) -> None:
        """Render the rest of the frame into the document's cache, where Apply finds it."""
        workspace, document, node = self._workspace, self._document_controller.document, self._node
        self._background_runner.set_paused(False)
        # The resampled input already shows a geometric step's effect, and its output may be huge.
        if node is None or is_geometric(node.operation) or self._background_runner.busy:
            return
        frame, region = workspace.image.frame, workspace.view.preview_region.value
        node = node.with_changes(frames=(frame,)) if frame else node

        def show_tile(update: ProgressUpdate) -> None:
            if update.region.size and update.node_index == len(document.nodes):
                workspace.display.show_estimate(update.region, update.estimate)

        self._background_runner.start_job(
            partial(document.prefetch_nodes, (*document.nodes, node), frame, region),
            on_progress=show_tile,
            on_done=self._on_background_finished,
            on_failed=self._on_preview_failed,
        )

    def _on_background_finished(self, _: object) -> None:
        self._is_fully_rendered = True
