"""A batch's tasks and their status reports. Imports without NumPy."""

import os
from collections.abc import Iterable
from pathlib import Path
from typing import Literal, NamedTuple

from srf_studio.batch.origins import Origin, read_origin
from srf_studio.core.errors import USER_ERRORS, describe_unexpected_error


class Task(NamedTuple):
    source: Path
    target: Path


class TaskReport(NamedTuple):
    """A task's status update. Each task ends with exactly one whose status is not "running"."""

    task: Task
    status: Literal["running", "done", "skipped", "failed"]
    message: str = ""
    """The reason for a failure or skip, or the conversions applied, as complete sentences."""
    progress: float = 1.0
    is_unverified: bool = False
    """The task was skipped, but its existing target may not be the requested result."""


class TaskList(list[Task]):
    """Tasks, with a final report for each directory entry that did not become a task."""

    def __init__(self, tasks: Iterable[Task] = (), omissions: Iterable[TaskReport] = ()) -> None:
        super().__init__(tasks)
        self.omissions = list(omissions)


def check_existing_target(task: Task, origin: Origin) -> TaskReport | None:
    """Return the final report of `task` if its target exists, and None if the task must run."""
    if not os.path.exists(task.target):  # noqa: PTH110  # `Path.exists` raises for a long name.
        return None
    recorded_origin, statement = read_origin(task.target), f"{task.target} exists"
    if recorded_origin == origin:
        return create_skip_report(task)
    if recorded_origin is None:
        message = f"{statement}, with no record of its source and options; overwrite to replace it."
        return TaskReport(
            task, "skipped", f"Skipped {task.source.name}: {message}", is_unverified=True
        )
    has_same_source = recorded_origin.source_digest == origin.source_digest
    cause = "with other options" if has_same_source else "from another source"
    message = f"{statement}, but was made {cause}; overwrite it, or choose another output name."
    return TaskReport(task, "failed", f"{task.source.name}: {message}")


def create_skip_report(task: Task) -> TaskReport:
    """Return the report of a task whose target is already the requested result."""
    return TaskReport(task, "skipped", f"Skipped {task.source.name}: {task.target} exists.")


def create_failure_report(task: Task, error: Exception) -> TaskReport:
    """Convert any exception to a report, so that one failure does not abort the batch."""
    if isinstance(error, MemoryError):
        message = "There is not enough memory."
    elif isinstance(error, USER_ERRORS):
        message = str(error)
    else:
        message = describe_unexpected_error(error)
    has_file_name = task.source.name in message or task.target.name in message
    return TaskReport(
        task, "failed", message if has_file_name else f"{task.source.name}: {message}"
    )
