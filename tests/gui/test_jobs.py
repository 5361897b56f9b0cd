import itertools
import threading

import pytest
from PySide6.QtCore import QCoreApplication, QObject

from srf_studio.gui.jobs import JobManager


@pytest.fixture
def jobs(qapp):
    owner = QObject()
    jobs = JobManager(owner)
    yield jobs
    jobs.shut_down()


def test_task_runs_in_worker_thread_and_callbacks_in_gui_thread(jobs, qtbot):
    records = []

    def task_function():
        yield threading.get_ident()
        return "result"

    def record_value(value):
        records.append((value, threading.get_ident()))

    jobs.main_runner.start_job(task_function, on_progress=record_value, on_done=record_value)
    qtbot.waitUntil(lambda: jobs.idle, timeout=60_000)
    gui_thread_id = threading.get_ident()
    assert records[0][0] != gui_thread_id
    assert records == [(records[0][0], gui_thread_id), ("result", gui_thread_id)]


def test_start_job_cancels_previous_job_and_discards_its_result(jobs, qtbot):
    release_event, results = threading.Event(), []
    jobs.main_runner.start_job(
        release_event.wait, on_done=results.append, on_cancelled=lambda: results.append("cancelled")
    )
    jobs.main_runner.start_job(lambda: "new", on_done=results.append)
    release_event.set()
    qtbot.waitUntil(lambda: jobs.idle, timeout=60_000)
    assert results == ["cancelled", "new"]


def test_advance_one_step_delivers_one_update_while_paused(jobs, qtbot):
    steps = []
    jobs.main_runner.start_job(lambda: (n for n in range(50)), on_progress=steps.append)
    jobs.main_runner.set_paused()
    for count in (1, 2):
        jobs.main_runner.advance_one_step()
        qtbot.waitUntil(lambda count=count: len(steps) >= count, timeout=60_000)
        qtbot.wait(20)
        assert len(steps) == count
    jobs.main_runner.set_paused(False)
    qtbot.waitUntil(lambda: jobs.idle, timeout=60_000)
    assert steps == list(range(50))


def test_task_exception_emits_failed_signal_only(jobs, qtbot):
    with qtbot.waitSignal(jobs.failed, timeout=60_000) as failure:
        jobs.main_runner.start_job(lambda: 1 / 0, on_done=pytest.fail, on_cancelled=pytest.fail)
    assert isinstance(failure.args[0], ZeroDivisionError)
    assert not jobs.main_runner.busy


def test_shut_down_closes_paused_infinite_generator(jobs, qtbot):
    closed, steps = threading.Event(), []

    def count_forever():
        try:
            yield from itertools.count()
        finally:
            closed.set()

    jobs.main_runner.start_job(count_forever, on_progress=steps.append)
    jobs.main_runner.advance_one_step()
    qtbot.waitUntil(lambda: bool(steps), timeout=60_000)
    jobs.shut_down()
    assert closed.is_set()


def test_step_delay_set_by_progress_callback_defers_next_update(jobs, qtbot):
    runner, updates = jobs.main_runner, []

    def on_progress(update):
        updates.append(update)
        runner.set_step_delay(60_000)

    runner.start_job(lambda: (index for index in range(3)), on_progress=on_progress)
    qtbot.waitUntil(lambda: bool(updates))
    runner.wait_for_worker()
    QCoreApplication.processEvents()
    assert updates == [0]
    runner.set_step_delay(0)
    qtbot.waitUntil(lambda: updates == [0, 1])
