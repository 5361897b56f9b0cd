"""All QThread code. Tasks run in worker threads; every callback runs in the GUI thread."""

import math
import threading
from collections import deque
from collections.abc import Callable, Generator
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from typing import Any

from PySide6.QtCore import QObject, QThread, QTimer, Signal

Callback = Callable[[Any], object]

_STACK_BYTES = 16 << 20  # The default thread stack on macOS is too small for Numba.
_MAX_QUEUED_UPDATES = 4


@dataclass(frozen=True)
class _JobRequest:
    task_function: Callable[[], object]
    on_progress: Callback | None
    on_done: Callback | None
    on_failed: Callback
    on_cancelled: Callable[[], object] | None


class _Worker(QThread):
    """Runs one request, and posts its progress, result or exception to the GUI thread."""

    event_posted = Signal(object, object)

    def __init__(self, request: _JobRequest, runner: "JobRunner") -> None:
        super().__init__(runner)
        self.setStackSize(_STACK_BYTES)
        self.request = request
        self.cancelled = False
        self.queue_capacity = threading.Semaphore(_MAX_QUEUED_UPDATES)

    def run(self) -> None:
        try:
            result = self.request.task_function()
            if isinstance(result, Generator):
                result = self._consume_generator(result)
        except Exception as error:
            self.event_posted.emit(self, ("failed", error))
        else:
            self.event_posted.emit(self, ("done", result))

    def _consume_generator(self, generator: Generator[object, None, object]) -> object:
        with closing(generator):
            while not self.cancelled:
                try:
                    update = next(generator)
                except StopIteration as stop:
                    return stop.value
                self.queue_capacity.acquire()
                self.event_posted.emit(self, ("step", update))
        return None


class JobRunner(QObject):
    """Runs one job at a time. A new job cancels the previous one and discards its late results.

    A job ends in exactly one of three states: done, failed or cancelled.
    """

    state_changed = Signal()
    """Emitted when `busy` or `paused` changes."""
    progress_reported = Signal(object)

    def __init__(self, jobs: "JobManager") -> None:
        super().__init__(jobs)
        self.label = ""
        self.paused = False
        self.interruptible = True
        self._jobs = jobs
        self._request: _JobRequest | None = None
        self._worker: _Worker | None = None
        self._pending_events: deque[tuple[str, object]] = deque()
        self._remaining_step_count = math.inf
        self._step_delay_timer = QTimer(self, singleShot=True)
        self._step_delay_timer.timeout.connect(self._dispatch_events)

    @property
    def busy(self) -> bool:
        return self._request is not None

    @property
    def idle(self) -> bool:
        """Whether no job is active and no cancelled worker thread is still running."""
        return self._request is None and self._worker is None

    @property
    def has_step_delay(self) -> bool:
        return self.busy and self._step_delay_timer.interval() > 0

    def start_job(
        self,
        task_function: Callable[[], object],
        *,
        on_progress: Callback | None = None,
        on_done: Callback | None = None,
        on_failed: Callback | None = None,
        on_cancelled: Callable[[], object] | None = None,
        label: str = "",
        interruptible: bool = True,
    ) -> None:
        """Call `task_function` in a worker thread. It must use immutable values, never a widget.

        If it returns a generator, yielded values go to `on_progress` and the return value to
        `on_done`. Without `on_failed`, the window reports the exception. Pass `interruptible=False`
        for a task with side effects, such as writing a file: the Cancel action then skips it.
        """
        self.cancel_job()
        if self._jobs.closed:
            return
        failure_callback = on_failed or self._jobs.failed.emit
        self._request = _JobRequest(
            task_function, on_progress, on_done, failure_callback, on_cancelled
        )
        self.label, self.interruptible = label, interruptible
        self._step_delay_timer.stop()
        self.set_step_delay(0)
        self._start_worker()
        self.set_paused(False)

    def cancel_job(self) -> None:
        """Cancel the current job without blocking; the worker thread stops at its next yield."""
        if self._worker is not None:
            self._worker.cancelled = True
            self._worker.queue_capacity.release()
        if self._request is not None:
            self._finish_job(self._request.on_cancelled)

    def set_paused(self, paused: bool = True) -> None:
        self.paused = paused and self.busy
        self._remaining_step_count = 0 if self.paused else math.inf
        self.state_changed.emit()
        self._dispatch_events()

    def advance_one_step(self) -> None:
        """Pause the job and deliver one more progress update."""
        if not self.paused:
            self.set_paused()
        self._remaining_step_count += 1
        self._dispatch_events()

    def set_step_delay(self, milliseconds: int) -> None:
        """Set the minimum interval between the current job's progress updates."""
        self._step_delay_timer.setInterval(milliseconds)

    def wait_for_worker(self) -> None:
        if self._worker is not None:
            self._worker.wait()

    def _start_worker(self) -> None:
        # Waiting for a cancelled worker to exit limits the thread count during a slider drag.
        if self._worker is None and self._request is not None:
            self._worker = _Worker(self._request, self)
            self._worker.event_posted.connect(self._on_worker_event)
            self._worker.start()

    def _on_worker_event(self, worker: _Worker, event: tuple[str, object]) -> None:
        if not worker.cancelled:
            self._pending_events.append(event)
        if event[0] != "step":
            worker.wait()
            del worker.request
            worker.deleteLater()
            self._worker = None
            if worker.cancelled:
                self._start_worker()
        self._dispatch_events()

    def _dispatch_events(self) -> None:
        while self._pending_events and (request := self._request) is not None:
            kind, value = self._pending_events[0]
            if kind != "step":
                callback = request.on_done if kind == "done" else request.on_failed
                self._finish_job(callback and partial(callback, value))
                return
            if self._remaining_step_count < 1 or self._step_delay_timer.isActive():
                return
            self._pending_events.popleft()
            self._remaining_step_count -= 1
            if self._worker is not None:
                self._worker.queue_capacity.release()
            self.progress_reported.emit(value)
            if request.on_progress is not None:
                request.on_progress(value)
            if self._step_delay_timer.interval():  # `on_progress` may have just set it.
                self._step_delay_timer.start()

    def _finish_job(self, callback: Callable[[], object] | None) -> None:
        self._request = None
        self._pending_events.clear()
        self.paused = False
        try:
            if callback is not None:
                callback()
        finally:
            self.state_changed.emit()


class JobManager(QObject):
    """Owns every JobRunner of one window."""

    failed = Signal(object)

    def __init__(self, parent: QObject) -> None:
        super().__init__(parent)
        self.closed = False
        self.main_runner = self.create_runner()
        """The foreground runner: the status bar shows its progress; Pause and Cancel act on it.

        Start a job only when it is not busy. Updates with a count and a total set the progress bar.
        """

    def create_runner(self) -> JobRunner:
        """Create a runner with the window's lifetime. Create one per purpose, not one per job."""
        return JobRunner(self)

    @property
    def idle(self) -> bool:
        return all(runner.idle for runner in self.findChildren(JobRunner))

    def shut_down(self) -> None:
        """Cancel all jobs and join their threads."""
        self.closed = True
        runners = list(self.findChildren(JobRunner))
        for runner in runners:
            runner.cancel_job()
        for runner in runners:
            runner.wait_for_worker()
