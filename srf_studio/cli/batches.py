"""Output options and batch execution, shared by `apply` and every operation's subcommand."""

import os
from argparse import ArgumentParser, ArgumentTypeError, Namespace
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import Executor
from contextlib import closing, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from srf_studio.batch.inputs import is_directory_to_scan
from srf_studio.batch.plan import plan
from srf_studio.batch.tasks import Task, TaskList
from srf_studio.cli.inputs import add_input_arguments, check_has_tasks, is_single_file
from srf_studio.cli.reporting import EXIT_FAILURE, check_overwrite, print_message, print_reports
from srf_studio.core.errors import InvalidInputError
from srf_studio.files.atomic import check_writable
from srf_studio.files.errors import translate_io_errors
from srf_studio.files.formats import (
    EXTENSIONS,
    WRITABLE_FORMATS,
    EncodingOptions,
    get_output_format,
)

if TYPE_CHECKING:
    from srf_studio.batch.recipe import Recipe
    from srf_studio.pipeline.node import Node

_DTYPES = ("uint8", "uint16", "uint32", "int8", "int16", "int32", "float16", "float32", "float64")


def add_batch_arguments(parser: ArgumentParser) -> None:
    add_input_arguments(parser)
    group = parser.add_argument_group("output and batches")
    extensions = ", ".join(format.extensions[0][1:] for format in WRITABLE_FORMATS)
    group.add_argument(
        "-o",
        "--output",
        metavar="OUT",
        help="a file for one input file, else a directory (default: next to each input)",
    )
    group.add_argument("--overwrite", action="store_true", help="replace existing results")
    group.add_argument("--format", metavar="EXT", help=f"{extensions} (default: the input's)")
    group.add_argument(
        "--dtype",
        choices=_DTYPES,
        metavar="TYPE",
        help="the results' sample type, such as uint16 or float32 (default: the input's)",
    )
    group.add_argument("--name", metavar="PATTERN", help="the results' names, such as {name}-clean")
    group.add_argument(
        "--compression-quality",
        type=_parse_percentage,
        metavar="1..100",
        help="for JPEG and AVIF (default: 95), and WebP and JPEG XL (default: lossless)",
    )
    group.add_argument("--subsample", action="store_true", help="use 4:2:0 chroma subsampling")
    group.add_argument(
        "--strip-location", action="store_true", help="remove GPS data and place names"
    )
    group.add_argument("--scheduler", metavar="ADDRESS", help="run on this Dask cluster")


def add_save_mask_argument(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--save-mask",
        action="store_true",
        help="save the detected defects next to each result, as NAME.mask.png",
    )


def attach_mask(node: "Node", path: Path) -> "Node":
    """Return `node` with the mask in the file `path`, feathered as in the Python functions."""
    from srf_studio.files.masks import read_mask
    from srf_studio.pipeline.node import create_node

    options = dict(node.parameters) | {"mask": read_mask(path)}
    return node.with_changes(mask=create_node(node.operation, options).mask, frame_masks=())


def create_recipe(arguments: Namespace, nodes: Sequence["Node"]) -> "Recipe":
    from srf_studio.batch.recipe import Recipe

    save_mask = getattr(arguments, "save_mask", False)
    if save_mask and not any(node.operation == "remove_defects" for node in nodes):
        raise InvalidInputError("--save-mask needs --detect, or a remove_defects step.")
    return Recipe(
        nodes,
        dtype=arguments.dtype,
        encoding=EncodingOptions(arguments.compression_quality, arguments.subsample),
        strip_location=arguments.strip_location,
        save_mask=save_mask,
    )


def plan_tasks(
    arguments: Namespace, operation: str, auxiliary_paths: Iterable[Path | None]
) -> TaskList:
    """Map the inputs to output paths. `auxiliary_paths`, such as the mask, are neither."""
    inputs, output = arguments.inputs, arguments.output
    excluded_paths = {os.path.realpath(path) for path in auxiliary_paths if path}
    is_single_input = is_single_file(inputs)
    if is_single_input:  # Report a missing input before validating the output name.
        with translate_io_errors("read", inputs[0]):
            inputs[0].stat()
    output_is_directory = (
        not output or output.endswith(("/", os.sep)) or is_directory_to_scan(Path(output))
    )
    if is_single_input and not output_is_directory:
        extension = Path(output).suffix
        is_format_consistent = f".{arguments.format or extension}".lower().endswith(
            extension.lower()
        )
        if arguments.name or not (extension and is_format_consistent):
            raise InvalidInputError(
                f"For a directory, write -o {output}/; for a file, use an extension"
                " such as .tif, without --format and --name."
            )
        get_output_format(output)
        check_writable(output)
        tasks = TaskList([Task(inputs[0], Path(output))])
    elif not output_is_directory and (
        Path(output).is_file() or Path(output).suffix.lower() in EXTENSIONS
    ):
        raise InvalidInputError(f"{output} names a file, but multiple inputs need a directory.")
    else:
        tasks = plan(
            inputs,
            operation,
            folder=output,
            recursive=arguments.recursive,
            extension=arguments.format,
            pattern=arguments.name,
            exclude=excluded_paths,
            dtype=arguments.dtype,
        )
    check_has_tasks(tasks, arguments)
    for source, target in tasks:
        if os.path.realpath(target) in excluded_paths:
            raise InvalidInputError(
                f"The result of {source.name} would replace {target}, which an option names."
            )
    if is_single_input:
        check_overwrite(tasks[0].target, overwrite=arguments.overwrite)
    return tasks


def run_recipe(arguments: Namespace, tasks: TaskList, recipe: "Recipe") -> int:
    from srf_studio.batch.running import run_batch

    is_single_input = is_single_file(arguments.inputs)
    with (
        _open_executor(arguments.scheduler) as executor,
        closing(
            run_batch(tasks, recipe, overwrite=arguments.overwrite, executor=executor)
        ) as reports,
    ):
        exit_status = print_reports(reports, tasks, has_summary=not is_single_input)
    if is_single_input and exit_status != EXIT_FAILURE:
        print_message(f"Wrote {tasks[0].target}.")
    return exit_status


def _parse_percentage(text: str) -> int:
    if not (text.isdecimal() and 1 <= int(text) <= 100):
        raise ArgumentTypeError(f"must be an integer from 1 to 100; got {text!r}")
    return int(text)


@contextmanager
def _open_executor(scheduler: str | None) -> Iterator[Executor | None]:
    if scheduler is None:
        yield None
        return
    try:
        from distributed import Client
    except ImportError as error:
        raise InvalidInputError("--scheduler needs `pip install 'srf-studio[cluster]'`.") from error
    with Client(scheduler, set_as_default=False) as client:
        yield client.get_executor(pure=False)
