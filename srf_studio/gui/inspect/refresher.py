"""Background refresh of derived data, without blocking the GUI thread or slowing a run."""

import time
from collections.abc import Callable
from typing import Any

from PySide6.QtCore import QObject, QTimer, SignalInstance

from srf_studio.gui.jobs import JobManager

TaskFunction = Callable[[], Any]

_MAX_RUN_TIME_FRACTION = 0.04
_DELAY_RANGE_SECONDS = (0.35, 1.0)  # Minimum and maximum.


def is_run_active(jobs: JobManager) -> bool:
    return jobs.main_runner.busy and not jobs.main_runner.paused


class Refresher(QObject):
    """Run a task in a worker thread whenever one of `signals` is emitted.

    `create_task` returns the task function, or None to skip; `on_result` receives its result.
    A running task completes before the next starts, so results arrive during a slider drag.
    During a full-speed run, refreshes are throttled toward `_MAX_RUN_TIME_FRACTION` of the time.
    """

    def __init__(
        self,
        jobs: JobManager,
        create_task: Callable[[], TaskFunction | None],
        on_result: Callable[[Any], object],
        *signals: SignalInstance,
    ) -> None:
        super().__init__(jobs)
        self._jobs, self._create_task, self._on_result = jobs, create_task, on_result
        self._runner = jobs.create_runner()
        self._refresh_pending = False
        self._delay_seconds = _DELAY_RANGE_SECONDS[0]
        self._timer = QTimer(self, singleShot=True)
        self._timer.timeout.connect(self._start_task)
        self._runner.state_changed.connect(self._schedule_refresh)
        jobs.main_runner.state_changed.connect(self._reschedule_refresh)
        for signal in signals:
            signal.connect(self.request_refresh)

    @property
    def idle(self) -> bool:
        return not (self._refresh_pending or self._runner.busy)

    def request_refresh(self) -> None:
        self._refresh_pending = True
        self._schedule_refresh()

    def restart_refresh(self) -> None:
        """Cancel the running task, whose result is stale, and request a refresh."""
        self._runner.cancel_job()
        self.request_refresh()

    def _schedule_refresh(self) -> None:
        if self._refresh_pending and not (self._runner.busy or self._timer.isActive()):
            is_throttled = is_run_active(self._jobs) and not self._jobs.main_runner.has_step_delay
            self._timer.start(round(1000 * self._delay_seconds) if is_throttled else 0)

    def _reschedule_refresh(self) -> None:
        self._delay_seconds = _DELAY_RANGE_SECONDS[0]
        self._timer.stop()
        self._schedule_refresh()

    def _start_task(self) -> None:
        self._refresh_pending = False
        if (task_function := self._create_task()) is None:
            return
        start_time = time.perf_counter()

        def handle_result(result: object) -> None:
            delay_seconds = (time.perf_counter() - start_time) / _MAX_RUN_TIME_FRACTION
            self._delay_seconds = min(
                max(delay_seconds, _DELAY_RANGE_SECONDS[0]), _DELAY_RANGE_SECONDS[1]
            )
            self._on_result(result)

        self._runner.start_job(task_function, on_done=handle_result)
