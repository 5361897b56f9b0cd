"""The input arguments of the subcommands that process image files."""

from argparse import ArgumentParser, Namespace
from collections.abc import Sequence
from pathlib import Path

from srf_studio.batch.inputs import is_directory_to_scan
from srf_studio.batch.tasks import TaskList
from srf_studio.cli.reporting import print_message
from srf_studio.cli.wildcards import StorePaths


def add_input_arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "inputs", nargs="+", action=StorePaths, metavar="IN", help="an image file or a directory"
    )
    parser.add_argument("-r", "--recursive", action="store_true", help="include subdirectories")


def is_single_file(inputs: Sequence[Path]) -> bool:
    return len(inputs) == 1 and not is_directory_to_scan(inputs[0])


def check_has_tasks(tasks: TaskList, arguments: Namespace) -> None:
    """Print the omissions and raise OSError if `tasks` is empty."""
    if not tasks:
        for report in tasks.omissions:
            print_message(report.message)
        skipped = "earlier results" if arguments.recursive else "subdirectories and earlier results"
        input_paths = ", ".join(map(str, arguments.inputs))
        raise OSError(f"There are no images in {input_paths}; {skipped} are skipped.")
