"""The command line: a subcommand for each registered operation, and the modules in `COMMANDS`.

Only the selected subcommand is imported, so `--help` is fast.
"""

import argparse
import atexit
import gc
import logging
import sys
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from importlib import import_module
from typing import Any

from srf_studio import __version__
from srf_studio.cli.reporting import (
    EXIT_FAILURE,
    EXIT_INTERRUPTED,
    EXIT_SUCCESS,
    EXIT_USAGE_ERROR,
    print_message,
)
from srf_studio.cli.wildcards import StorePaths
from srf_studio.core.errors import USER_ERRORS, describe_unexpected_error
from srf_studio.operations import list_operations

COMMANDS = {
    "apply": "run the steps of a preset",
    "inspect": "measure orientation, and save maps, tables and figures",
    "train": "train a model on a directory of images",
    "adapt": "adapt the denoiser to the noise of your own images",
    "evaluate": "measure the quality of methods on a directory of images",
}
"""Modules of this package that define `add_arguments` and `run_command`."""


def list_commands() -> dict[str, str]:
    """Return the summary of every subcommand, by name."""
    return list_operations() | COMMANDS


def main(argv: Sequence[str] | None = None) -> int:
    """Run the subcommand in `argv`, or the GUI if there is none, and return the exit status."""
    command_line = list(sys.argv[1:] if argv is None else argv)
    # Silence the decoders' logs and warnings about corrupt files, which are reported as errors.
    logging.getLogger("tifffile").setLevel(logging.CRITICAL)
    warnings.filterwarnings("ignore", module=r"PIL\.")
    try:
        if command_line and command_line[0] in list_commands():
            return _run_subcommand(command_line[0], command_line[1:], owns_process=argv is None)
        return _run_window(command_line)
    except SystemExit as exit_request:  # Raised by argparse after --help or a usage error.
        return int(exit_request.code or EXIT_SUCCESS)
    except KeyboardInterrupt:
        print_message("Interrupted.")
        return EXIT_INTERRUPTED
    except MemoryError:
        print_message("There is not enough memory.")
        return EXIT_FAILURE
    except USER_ERRORS as error:
        print_message(str(error))
        return EXIT_FAILURE if isinstance(error, OSError) else EXIT_USAGE_ERROR
    except Exception as error:
        print_message(describe_unexpected_error(error))
        return EXIT_FAILURE


def edit_file() -> int:
    """Run `srf-studio --edit`, for editors that can pass a program only a file name."""
    return main(["--edit", *sys.argv[1:]])


def _run_subcommand(name: str, argv: list[str], *, owns_process: bool) -> int:
    with _freeze_new_objects() if owns_process else nullcontext():
        command = _load_command(name)
    summary = list_commands()[name].removesuffix(".")
    parser = argparse.ArgumentParser(
        f"srf-studio {name}",
        usage=None if name in COMMANDS else "%(prog)s IN... [-o OUT] [options]",
        description=f"{summary[:1].upper()}{summary[1:]}.",
    )
    command.add_arguments(parser)
    return int(command.run_command(parser.parse_intermixed_args(argv)))


@contextmanager
def _freeze_new_objects() -> Iterator[None]:
    """Exempt imported modules from garbage collection, which scans them at startup and at exit."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()
        atexit.register(gc.freeze)


def _load_command(name: str) -> Any:
    if name in COMMANDS:
        return import_module(f"{__name__}.{name}")
    from srf_studio.cli.operation import OperationCommand
    from srf_studio.cli.restoration import COMMAND_TYPES

    return COMMAND_TYPES.get(name, OperationCommand)(name)


def _print_version() -> int:
    print(f"SRF Studio {__version__}", flush=True)

    from srf_studio.fields.provider import get_execution_provider

    print(f"Execution provider: {get_execution_provider()}")
    return EXIT_SUCCESS


def _run_window(argv: list[str]) -> int:
    commands = list_commands()
    command_help = "\n".join(f"  {name:16}{summary}" for name, summary in commands.items())
    parser = argparse.ArgumentParser(
        "srf-studio",
        usage="%(prog)s [FILE...]\n       %(prog)s --edit FILE\n       %(prog)s COMMAND ...",
        description="Restore images. Without a command, the window opens.",
        epilog=f"commands (each has its own --help):\n{command_help}",
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument(
        "files",
        nargs="*",
        action=StorePaths,
        metavar="FILE",
        help="an image or a project; several images or a directory open in the filmstrip",
    )
    parser.add_argument(
        "--edit", action="store_true", help="offer to write FILE back for the editor that sent it"
    )
    parser.add_argument(
        "--version", action="store_true", help="show the version and the execution provider"
    )
    arguments, unknown_arguments = parser.parse_known_args(argv)
    if arguments.version:
        return _print_version()
    for path in arguments.files:
        if not path.suffix and not path.exists():
            parser.error(f"{str(path)!r} is neither a file nor one of {', '.join(commands)}")
    if unknown_arguments:
        parser.error(f"unrecognized arguments: {' '.join(unknown_arguments)}")
    if arguments.edit and len(arguments.files) != 1:
        parser.error(f"--edit takes one file, not {len(arguments.files)}")

    from srf_studio import gui

    if arguments.edit:
        return gui.run_application(*arguments.files, writes_back=True)
    return gui.run_application(*arguments.files)
