"""Run a batch locally, with reading, rendering and writing pipelined, or on an executor."""

from collections.abc import Generator, Iterator, Mapping, Sequence
from concurrent.futures import Executor, Future, ThreadPoolExecutor, as_completed, wait
from contextlib import closing
from dataclasses import replace
from pathlib import Path

from srf_studio.batch.processing import TaskImage, TaskProcessor
from srf_studio.batch.recipe import Recipe
from srf_studio.batch.tasks import Task, TaskList, create_failure_report
from srf_studio.batch.tasks import TaskReport as TaskReport
from srf_studio.files.atomic import remove_stale_temporary_files

_MAX_PIPELINED_BYTES = 400 * 2**20
"""Larger images are processed one at a time, to limit peak memory."""
_HEARTBEAT_SECONDS = 0.1

ReportGenerator = Generator[TaskReport, None, None]


def run_batch(
    tasks: Sequence[Task],
    recipe: Recipe | Mapping[Path, Recipe],
    *,
    overwrite: bool = False,
    executor: Executor | None = None,
) -> ReportGenerator:
    """Process tasks lazily, as the returned generator is iterated. Close it to cancel.

    Parameters
    ----------
    tasks : sequence of Task
        Source and target paths, as returned by `plan`.
    recipe : Recipe or mapping of Path to Recipe
        The pipeline and output options for every task, or for each task's `source`.
    overwrite : bool, default False
        Whether to replace existing targets. Otherwise their tasks are skipped, or fail if the
        target was made from another source or with another recipe.
    executor : concurrent.futures.Executor, optional
        Runs the tasks; its workers must see the files under the same paths. By default they run
        in this process.

    Yields
    ------
    TaskReport
        The omissions of `plan`, then progress reports, and one final report per task: "done",
        "skipped" or "failed".
    """
    if isinstance(tasks, TaskList):
        yield from tasks.omissions
    for directory in {task.target.parent for task in tasks}:
        remove_stale_temporary_files(directory)
    processors = [
        TaskProcessor(
            task, recipe if isinstance(recipe, Recipe) else recipe[task.source], overwrite
        )
        for task in tasks
    ]
    if executor is None:
        yield from _run_pipelined(processors)
    else:
        yield from _run_on_executor(processors, executor)


def _run_on_executor(processors: list[TaskProcessor], executor: Executor) -> ReportGenerator:
    futures: dict[Future[TaskReport], Task] = {}
    try:
        for processor in processors:
            absolute_task = Task(*(path.absolute() for path in processor.task))
            remote_processor = replace(processor, task=absolute_task)
            futures[executor.submit(TaskProcessor.run_stages, remote_processor)] = processor.task
        for future in as_completed(futures):
            try:
                report = future.result()._replace(task=futures[future])
            except Exception as error:  # The worker died, or the recipe could not be sent to it.
                report = create_failure_report(futures[future], error)
            yield report
    finally:
        for future in futures:
            future.cancel()


def _run_pipelined(processors: list[TaskProcessor]) -> ReportGenerator:
    pending_writes: list[Future[TaskReport]] = []

    def collect_writes(*, block: bool) -> Iterator[TaskReport]:
        while pending_writes and (block or pending_writes[0].done()):
            yield pending_writes.pop(0).result()

    def render_result(
        processor: TaskProcessor, source: TaskImage
    ) -> Generator[TaskReport, None, TaskImage | TaskReport]:
        with closing(processor.render_result(source)) as reports:
            while True:
                try:
                    report = next(reports)
                except StopIteration as stop:
                    result: TaskImage | TaskReport = stop.value
                    return result
                yield from collect_writes(block=False)
                yield report

    reader, writer = ThreadPoolExecutor(1), ThreadPoolExecutor(1)
    try:
        read_future = None
        for index, processor in enumerate(processors):
            read_future = read_future or reader.submit(processor.load_source)
            while not wait([read_future], _HEARTBEAT_SECONDS).done:
                yield TaskReport(processor.task, "running", progress=0)
            image, read_future = read_future.result(), None
            if _is_small(image) and index + 1 < len(processors):
                read_future = reader.submit(processors[index + 1].load_source)
            if isinstance(image, TaskImage):
                image = yield from render_result(processor, image)
            yield from collect_writes(block=True)
            if isinstance(image, TaskImage):
                pending_writes.append(writer.submit(processor.save_result, image))
                yield from collect_writes(block=not _is_small(image))
            else:
                yield image
            del image
        yield from collect_writes(block=True)
    finally:
        reader.shutdown(wait=False, cancel_futures=True)
        writer.shutdown()


def _is_small(image: TaskImage | TaskReport) -> bool:
    return isinstance(image, TaskReport) or image.picture.pixels.nbytes < _MAX_PIPELINED_BYTES
