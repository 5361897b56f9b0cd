"""`srf-studio inspect`: maps as TIFF, tables as CSV and figures as PNG, without a display."""

import os
from argparse import ArgumentParser, BooleanOptionalAction, Namespace
from collections import Counter
from collections.abc import Generator, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from srf_studio.batch.origins import Origin, hash_options, lock_target, record_origin
from srf_studio.batch.plan import NAME_PLACEHOLDER, plan
from srf_studio.batch.tasks import (
    Task,
    TaskList,
    TaskReport,
    check_existing_target,
    create_failure_report,
)
from srf_studio.cli.inputs import add_input_arguments, check_has_tasks, is_single_file
from srf_studio.cli.reporting import check_overwrite, print_reports
from srf_studio.core.errors import InvalidInputError
from srf_studio.files.digests import hash_file
from srf_studio.files.errors import translate_io_errors

if TYPE_CHECKING:
    from srf_studio.batch.inspection import Report, Row


def add_arguments(parser: ArgumentParser) -> None:
    add_input_arguments(parser)
    parser.add_argument(
        "-o", "--output", type=Path, required=True, metavar="DIRECTORY", help="created if missing"
    )
    parser.add_argument(
        "--rho", type=float, default=1.0, metavar="R", help="the window in pixels (default: 1)"
    )
    parser.add_argument(
        "--gradient",
        choices=("smoothed", "spline"),
        default="smoothed",
        help="spline: OrientationJ's cubic-spline gradient, and its window for sigma = R",
    )
    for name, unit in {"coherence": "0 to 1", "energy": "0 to 1 of the plane's maximum"}.items():
        parser.add_argument(
            f"--min-{name}",
            type=float,
            default=0.0,
            metavar="X",
            help=f"measure only pixels with at least this {name}, {unit}",
        )
    region_group = parser.add_argument_group("regions to measure (each may be repeated)")
    region_group.add_argument(
        "--region",
        type=int,
        nargs=4,
        action="append",
        default=[],
        metavar=("X", "Y", "WIDTH", "HEIGHT"),
        help="a rectangle",
    )
    region_group.add_argument(
        "--polygon",
        type=float,
        nargs="+",
        action="append",
        default=[],
        metavar="X Y",
        help="3 or more vertices",
    )
    region_group.add_argument(
        "--roi",
        action="append",
        default=[],
        metavar="FILE",
        help="a Fiji .roi or .zip file; {name} stands for each image's name without its extension",
    )
    for name in ("maps", "figures"):
        parser.add_argument(
            f"--{name}", action=BooleanOptionalAction, default=True, help=f"write the {name}"
        )
    parser.add_argument("--svg", action="store_true", help="also write the figures as SVG")
    parser.add_argument("--overwrite", action="store_true", help="replace existing results")


def run_command(arguments: Namespace) -> int:
    from srf_studio.batch.inspection import read_summary, update_summary

    report, summary_path = _create_report(arguments), arguments.output / "summary.csv"
    if arguments.output.is_file():
        raise InvalidInputError(f"--output must be a directory; {arguments.output} is a file.")
    if read_summary(summary_path) is None:
        check_overwrite(summary_path, overwrite=arguments.overwrite)
    tasks = _plan_tasks(arguments, summary_path)
    file_names = _get_file_names(tasks, arguments.output)
    rows_by_file: dict[str, list[Row]] = {}

    def run_tasks() -> Iterator[TaskReport]:
        yield from tasks.omissions
        for task in tasks:
            try:
                task_report, rows = yield from _inspect_file(task, report, arguments)
            except Exception as error:
                task_report, rows = create_failure_report(task, error), []
            if rows:
                rows_by_file[file_names[task]] = rows
            yield task_report

    try:
        return print_reports(run_tasks(), tasks, has_summary=not is_single_file(arguments.inputs))
    finally:
        if rows_by_file:
            update_summary(summary_path, rows_by_file)


def _create_report(arguments: Namespace) -> "Report":
    from srf_studio.analysis.measurements import MeasurementOptions
    from srf_studio.analysis.regions import PolygonRegion, read_rois
    from srf_studio.batch.inspection import Report
    from srf_studio.core.arrays import Rect

    regions = []
    for index, (x, y, width, height) in enumerate(arguments.region, 1):
        if min(width, height) < 1:
            raise InvalidInputError(f"--region must be 1×1 or larger; got {width}×{height}.")
        regions.append(
            PolygonRegion.from_rect(f"Region {index}", Rect(y, x, y + height, x + width))
        )
    for index, values in enumerate(arguments.polygon, 1):
        if len(values) % 2:
            raise InvalidInputError(f"--polygon needs X Y pairs; got {len(values)} numbers.")
        vertices = list(zip(values[::2], values[1::2], strict=True))
        regions.append(PolygonRegion.from_outlines(f"Polygon {index}", vertices))
    for path in arguments.roi:
        regions += [] if NAME_PLACEHOLDER in path else read_rois(path)
    options = MeasurementOptions(
        arguments.rho, arguments.gradient, arguments.min_coherence, arguments.min_energy
    )
    extensions = [".png"] * arguments.figures + [".svg"] * arguments.svg
    return Report(options, regions, arguments.maps, extensions)


def _plan_tasks(arguments: Namespace, summary_path: Path) -> TaskList:
    """Return tasks whose targets are the region tables, with a distinct prefix for each image."""
    from srf_studio.batch.inspection import TABLE_SUFFIX, list_report_files

    image_tasks = plan(
        arguments.inputs,
        "inspect",
        folder=arguments.output,
        recursive=arguments.recursive,
        extension=".png",
        pattern=NAME_PLACEHOLDER + TABLE_SUFFIX.removesuffix(".csv"),
        exclude=[
            summary_path,
            *arguments.roi,
            *list_report_files(arguments.output, recursive=arguments.recursive),
        ],
    )
    check_has_tasks(image_tasks, arguments)
    tasks = (Task(source, target.with_suffix(".csv")) for source, target in image_tasks)
    return TaskList(tasks, image_tasks.omissions)


def _get_file_names(tasks: list[Task], output_directory: Path) -> dict[Task, str]:
    """Return each source's path within its input directory, or its whole path if ambiguous."""
    paths = {
        task: task.target.parent.relative_to(output_directory) / task.source.name for task in tasks
    }
    path_counts = Counter(paths.values())
    return {
        task: (path if path_counts[path] == 1 else task.source).as_posix()
        for task, path in paths.items()
    }


@contextmanager
def _restrict_new_files(source_mode: int | None) -> Iterator[None]:
    """Grant other users no more than `source_mode` on the files that the block creates."""
    old_umask = os.umask(0o077)
    os.umask(old_umask if source_mode is None else old_umask | (~source_mode & 0o077))
    try:
        yield
    finally:
        os.umask(old_umask)


def _inspect_file(
    task: Task, report: "Report", arguments: Namespace
) -> Generator[TaskReport, None, tuple[TaskReport, list["Row"]]]:
    """Write the report unless it exists, and return its rows unless it is of another origin."""
    from srf_studio.analysis.regions import read_rois
    from srf_studio.batch.inspection import TABLE_SUFFIX, write_region_table
    from srf_studio.files.reading import read

    for pattern in arguments.roi:
        if NAME_PLACEHOLDER in pattern:
            rois = read_rois(pattern.replace(NAME_PLACEHOLDER, task.source.stem))
            report = replace(report, regions=[*report.regions, *rois])
    picture, prefix = read(task.source), str(task.target).removesuffix(TABLE_SUFFIX)
    rows = report.measure_image(picture)
    origin = Origin(hash_file(task.source), hash_options(report))
    with translate_io_errors("create the directory", task.target.parent):
        task.target.parent.mkdir(parents=True, exist_ok=True)
    with lock_target(task.target), _restrict_new_files(picture.metadata.file_mode):
        if not (arguments.overwrite or is_single_file(arguments.inputs)) and (
            existing := check_existing_target(task, origin)
        ):
            is_current = existing.status == "skipped" and not existing.is_unverified
            return existing, rows if is_current else []
        for path in report.list_paths(prefix):
            check_overwrite(path, overwrite=arguments.overwrite)
        for fraction in report.write_maps(picture, prefix):
            yield TaskReport(task, "running", progress=fraction)
        if report.figure_extensions:
            from srf_studio.gui.plots.report import ReportFigures, start_headless_application

            start_headless_application()
            ReportFigures(prefix, report.options, report.figure_extensions).write_files(picture)
        write_region_table(task.target, rows)  # Last, because it marks the report as complete.
        record_origin(task.target, origin)
    return TaskReport(task, "done"), rows
