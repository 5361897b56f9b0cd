"""The only module that modifies the open document: a queue of edits and of tasks."""

from collections import deque
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

from PySide6.QtCore import QObject, QTimer

from srf_studio.core.errors import InvalidInputError
from srf_studio.document.document import DirtyRegions, Document
from srf_studio.gui.canvas.pyramid import compute_bounding_rect
from srf_studio.gui.controllers.rendering import REPLAY, RenderController, RenderRequest
from srf_studio.gui.window import MainWindow

EditFunction = Callable[[Document], DirtyRegions]
"""Changes the document's history without rendering, and returns the mask's changed regions."""
_FILE_POLL_INTERVAL_MS = 1000


class _Task(NamedTuple):
    function: Callable[[], object]
    needs_pixels: bool


class DocumentController(QObject):
    """Edits change the steps at once. Rendering follows, and tasks wait for it."""

    def __init__(self, window: MainWindow) -> None:
        super().__init__(window)
        self._window, self._image = window, window.workspace.image
        self._main_runner = window.jobs.main_runner
        self._renderer = RenderController(window)
        self._renderer.stopped.connect(self._revert_unrendered_edits)
        self._pending_tasks: deque[_Task] = deque()
        self._is_dispatching = self._was_modified = False
        self._rendered_state = ""
        self._unrendered_edit_ids: set[str] = set()
        self._last_drag: tuple[object, str] = (None, "")
        # A step is rendered again after another program has overwritten a file that it reads.
        self._file_poll_timer = QTimer(self, interval=_FILE_POLL_INTERVAL_MS)
        self._image.history_changed.connect(self._update_file_polling)
        steps = window.workspace.steps
        for signal in (
            self._file_poll_timer.timeout,
            self._main_runner.state_changed,
            steps.edits_mask.changed,
            steps.shows_input.changed,
        ):
            signal.connect(self._run_pending_tasks)

    @property
    def document(self) -> Document:
        assert self._image.document is not None
        return self._image.document

    @property
    def is_replaying(self) -> bool:
        """Whether the main job is rendering a change to existing steps."""
        return self._renderer.is_replaying

    @property
    def has_unsaved_edits(self) -> bool:
        """Whether the document is modified, not counting a new step that is still running."""
        return self._was_modified if self._renderer.has_new_step else self.document.modified

    def can_start_task(self) -> bool:
        """Return whether an image is open, and the main job is one that a task can wait for."""
        runner = self._main_runner
        return self._image.has_picture() and (
            self.is_replaying or not (runner.busy and runner.interruptible)
        )

    def cancel_main_job(self) -> None:
        """Cancel the main job if it is interruptible. An edit being rendered is reverted."""
        if self._main_runner.interruptible:
            self._main_runner.cancel_job()

    def set_document(self, document: Document | None) -> None:
        self._pending_tasks.clear()
        self._unrendered_edit_ids.clear()
        self._rendered_state = "" if document is None else document.find_rendered_state()
        was_dispatching, self._is_dispatching = self._is_dispatching, True
        self._image.set_document(document)
        self._renderer.show_document()
        self._image.mask_changed.emit(None)
        self._image.history_changed.emit()
        self._is_dispatching = was_dispatching
        self._run_pending_tasks()

    def enqueue_task(self, task_function: Callable[[], object]) -> None:
        """Call `task_function` once all earlier tasks have ended and all edits are rendered."""
        self._pending_tasks.append(_Task(task_function, needs_pixels=True))
        self._run_pending_tasks()

    def enqueue_job(self, task_function: Callable[[], object], **options: Any) -> None:
        """Queue a main job. `options` are those of `JobRunner.start_job`."""
        self.enqueue_task(partial(self._main_runner.start_job, task_function, **options))

    def enqueue_edit(self, edit_function: EditFunction, request: RenderRequest = REPLAY) -> None:
        """Queue an edit. Unless it adds a step, it interrupts a replay, which then restarts."""
        task = _Task(partial(self.apply_edit, edit_function, request), request.is_new_step)
        self._pending_tasks.append(task)
        if not any(task.needs_pixels for task in self._pending_tasks):
            self._renderer.interrupt_replay()
        self._run_pending_tasks()

    def update_step(self, node_id: str, drag_id: object = None, **changes: Any) -> None:
        """Queue a change to a node's fields. Changes with one `drag_id` form one undo entry."""

        def update_node(document: Document) -> DirtyRegions:
            if self._image.find_node_index(node_id) is None:
                return ()
            merge = drag_id is not None and self._last_drag == (drag_id, document.state)
            mask_regions = document.update_node(node_id, merge=merge, **changes)
            self._last_drag = drag_id, document.state
            return mask_regions

        self.enqueue_edit(update_node, RenderRequest(node_id))

    def apply_edit(self, edit_function: EditFunction, request: RenderRequest = REPLAY) -> None:
        """Edit now, ahead of the queue. Call it only from a task, or when a main job ends."""
        document, mask_regions = self.document, []
        known_ids, self._was_modified = {edit.id for edit in document.edits}, document.modified
        try:
            mask_regions = [dirty.region for dirty in edit_function(document)]
        except InvalidInputError as error:
            self._image.history_changed.emit()  # Restores the control that made the request.
            self._window.report_error(error)
            request.on_finished()
            return
        self._unrendered_edit_ids |= {edit.id for edit in document.edits} - known_ids
        self._renderer.add_request(request)
        self._image.history_changed.emit()
        if mask_regions:
            self._image.mask_changed.emit(compute_bounding_rect(*mask_regions))

    def _update_file_polling(self) -> None:
        if any(node.file_paths for node in self._image.nodes):
            self._file_poll_timer.start()
        else:
            self._file_poll_timer.stop()

    def _run_pending_tasks(self) -> None:
        if self._is_dispatching:
            return
        self._is_dispatching = True
        try:
            while (
                not (self._main_runner.busy or self._window.jobs.closed) and self._start_next_task()
            ):
                pass
        finally:
            self._is_dispatching = False

    def _start_next_task(self) -> bool:
        """Start the next edit, render or task, and return False if there is none."""
        tasks, renderer = self._pending_tasks, self._renderer
        if tasks and not (tasks[0].needs_pixels or renderer.has_new_step):
            tasks.popleft().function()
        elif renderer.is_stale:
            renderer.start_render()
        else:
            self._unrendered_edit_ids.clear()
            self._rendered_state = self.document.state if self._image.has_picture() else ""
            if not tasks:
                return False
            tasks.popleft().function()
        return True

    def _revert_unrendered_edits(self, is_cancelled: bool) -> None:
        """Return to the last rendered state, after a render was cancelled or has failed."""
        document = self.document
        while document.state in self._unrendered_edit_ids:
            document.discard_last_edit()
        states = ["", *(edit.id for edit in document.edits)]
        if is_cancelled and self._rendered_state in states:  # Undo must pass a state that fails.
            document.seek_history(states.index(self._rendered_state))
        self._image.history_changed.emit()
        self._image.mask_changed.emit(None)
