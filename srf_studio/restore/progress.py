"""A restoration is a generator of progress updates: exhaust it to finish, close it to cancel."""

import os
from collections.abc import Callable, Generator, Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, field, replace
from typing import TypeVar

import numpy as np

from srf_studio.core.arrays import Array, Rect
from srf_studio.core.picture import Frame, Picture
from srf_studio.core.threads import imap_cancellable, poll_iterator

TaskT = TypeVar("TaskT")
ResultT = TypeVar("ResultT")
ProgressCallback = Callable[[int, int, Array], object]
ModelPath = str | os.PathLike[str]

_MAX_COPIED_VALUES = 1_200_000


@dataclass(frozen=True)
class ProgressUpdate:
    """One iteration of the preview region, or one completed tile of a larger image.

    An update with an empty `region` is a heartbeat, which lets the consumer cancel.
    """

    completed_count: int
    """The number of completed iterations or tiles."""
    total_count: int
    frame: Frame
    region: Rect
    estimate: Array
    """The pixels of `region`, (H, W, S) in the image's dtype. The consumer may keep the array."""
    energy: float | None = None
    """Set for iterations; None for tiles."""
    maps: Mapping[str, Array] = field(default_factory=dict)
    """Diagnostic maps of the first plane of `region`, by name, each (..., H, W)."""
    node_index: int = 0
    """The position in the pipeline of the node to which the other fields refer."""


ProgressGenerator = Generator[ProgressUpdate, None, ResultT]


class ProgressReporter:
    """Passes the whole current estimate to a user's `progress` callback.

    Above `_MAX_COPIED_VALUES`, every call receives the same array, updated in place.
    """

    def __init__(self, picture: Picture, progress: ProgressCallback) -> None:
        self.estimate, self._progress = picture.with_pixels(picture.pixels.copy()), progress

    def report_update(self, update: ProgressUpdate) -> None:
        self.estimate.get_frame(update.frame)[update.region.slices] = update.estimate
        pixels = self.estimate.pixels
        is_small = pixels.size <= _MAX_COPIED_VALUES
        self._progress(
            update.completed_count, update.total_count, pixels.copy() if is_small else pixels
        )


def create_heartbeat(
    completed_count: int, total_count: int, picture: Picture, frame: Frame
) -> ProgressUpdate:
    """Return an update with an empty region."""
    empty_pixels = np.empty((0, 0, len(picture.samples)), picture.pixels.dtype)
    return ProgressUpdate(completed_count, total_count, frame, Rect(0, 0, 0, 0), empty_pixels)


def insert_heartbeats(
    updates: Iterator[ProgressUpdate], total_count: int, picture: Picture, frame: Frame
) -> ProgressGenerator[None]:
    """Advance `updates` in a worker thread, yielding heartbeats while waiting for each."""
    completed_count = 0
    with closing(poll_iterator(updates)) as polled_updates:
        for update in polled_updates:
            completed_count = update.completed_count if update else completed_count
            yield update or create_heartbeat(completed_count, total_count, picture, frame)


def run_tile_tasks(
    task_function: Callable[[TaskT], Iterator[ProgressUpdate | None]],
    tasks: Sequence[TaskT],
    picture: Picture,
) -> ProgressGenerator[None]:
    """Run `tasks` in parallel; yield each one's last update, numbered, and heartbeats between."""
    completed_count, heartbeat = 0, create_heartbeat(0, 0, picture, (0,) * len(picture.stack_shape))
    with closing(imap_cancellable(task_function, tasks)) as results:
        for update in results:
            completed_count += update is not None
            yield replace(
                update or heartbeat,
                completed_count=completed_count,
                total_count=len(tasks),
                energy=None,
            )


def assemble_tiles(
    updates: ProgressGenerator[object], picture: Picture
) -> ProgressGenerator[Picture]:
    """Re-yield `updates`, and return a copy of `picture` with their estimates written into it."""
    result = picture.with_pixels(picture.pixels.copy())
    with closing(updates):
        for update in updates:
            result.get_frame(update.frame)[update.region.slices] = update.estimate
            yield update
    return result


def run_to_completion(
    updates: ProgressGenerator[ResultT], on_update: Callable[[ProgressUpdate], object] | None = None
) -> ResultT:
    """Exhaust `updates` and return the result, calling `on_update` for all but heartbeats."""
    with closing(updates):
        while True:
            try:
                update = next(updates)
            except StopIteration as stop:
                result: ResultT = stop.value
                return result
            if on_update is not None and update.region.size:
                on_update(update)
