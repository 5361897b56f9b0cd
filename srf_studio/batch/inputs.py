"""Find a batch's input files. Imports without NumPy."""

import os
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from srf_studio.batch.tasks import Task, TaskReport
from srf_studio.files.errors import PathLike, translate_io_errors
from srf_studio.files.formats import EXTENSIONS, is_zarr_directory


class InputFile(NamedTuple):
    path: Path
    subdirectory: Path = Path()
    is_explicit: bool = True
    """The user named this file, rather than its directory."""


def find_input_files(
    inputs: Iterable[PathLike], is_excluded: Callable[[Path], bool], *, recursive: bool = False
) -> tuple[list[InputFile], list[TaskReport]]:
    """Return the files in `inputs` and the images in its directories, without duplicates.

    A directory scan ignores hidden entries and those for which `is_excluded` is true. The second
    list reports each unsupported file and each unreadable directory.
    """
    input_files: dict[str, InputFile] = {}
    omissions: dict[str, TaskReport] = {}
    for input_path in map(Path, inputs):
        if not is_directory_to_scan(input_path):
            input_files[os.path.realpath(input_path)] = InputFile(input_path)
            continue
        for entry in _scan_directory(input_path, is_excluded, recursive):
            if isinstance(entry, TaskReport):
                omissions[os.path.realpath(entry.task.source)] = entry
            else:
                input_file = InputFile(entry, entry.parent.relative_to(input_path), False)
                input_files.setdefault(os.path.realpath(entry), input_file)
    reports = [report for key, report in omissions.items() if key not in input_files]
    return list(input_files.values()), reports


def is_directory_to_scan(path: Path) -> bool:
    """Return whether `path` is a directory of images. An OME-Zarr directory is one image."""
    # `Path.is_dir` raises for a name that is too long, and in a directory without permission.
    is_directory = os.path.isdir(path)  # noqa: PTH112
    return is_directory and path.suffix.lower() != ".zarr" and not is_zarr_directory(path)


def _scan_directory(
    directory: Path, is_excluded: Callable[[Path], bool], recursive: bool
) -> Iterator[Path | TaskReport]:
    try:
        with translate_io_errors("read", directory):
            paths = sorted(directory.iterdir())
            subdirectories = {path for path in paths if is_directory_to_scan(path)}
            links = {path for path in subdirectories if path.is_symlink()}
    except OSError as error:
        yield TaskReport(Task(directory, directory), "failed", str(error))
        return
    for path in paths:
        if path.name.startswith(".") or is_excluded(path):
            continue
        if path in subdirectories:
            if recursive and path in links:
                yield _create_skip_report(path, "links to directories are not followed")
            elif recursive:
                yield from _scan_directory(path, is_excluded, recursive)
        elif path.suffix.lower() in EXTENSIONS or is_zarr_directory(path):
            yield path
        else:
            yield _create_skip_report(path, "its extension is not that of a supported image format")


def _create_skip_report(path: Path, cause: str) -> TaskReport:
    return TaskReport(Task(path, path), "skipped", f"Skipped {path}: {cause}.")
