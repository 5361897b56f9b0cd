"""Time every feature in the window, the command line and Python, and its fastest peer library.

python benchmarks/wide.py THUMBNAIL PHOTO STACK [--rows WORD...] [--on KIND...] [--by INTERFACE...]

The three images are cropped or mirror-padded to fixed sizes. It prints Markdown tables.
scaling.py measures how time and memory grow with the size.
Without a display, set QT_QPA_PLATFORM=offscreen.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from functools import cache, partial
from pathlib import Path
from statistics import median
from typing import NamedTuple

import cv2
import numpy as np
import tifffile
import window_actions
from cases import BATCH_SIZE, SHAPES, BenchmarkCase
from denoise import denoise_non_local_means, denoise_wavelets
from inpaint import create_opencv_method
from large_files import measure_seconds
from operation_cases import OPERATION_CASES, OPERATION_PEERS, OperationCase
from skimage.feature import structure_tensor
from skimage.restoration import estimate_sigma
from window import measure_startup_seconds

import srf_studio as srf
from srf_studio.core.arrays import Array
from srf_studio.learn.evaluation import EvaluationCase
from srf_studio.operations import get_operation
from srf_studio.restore.methods import Method, Operation, list_methods

Timer = Callable[[BenchmarkCase], float]
INTERFACES = ("window", "command", "python", "peer")
_MAX_REPEATED_RUN_SECONDS = 0.3
_MIN_SIDE = 64


class Row(NamedTuple):
    name: str
    extent: str
    window: Timer | None = None
    command: Timer | None = None
    python: Timer | None = None
    peers: Sequence[str] = ()
    image_kinds: Sequence[str] = tuple(SHAPES)


def create_call_timer(task_function: Callable[[BenchmarkCase], object]) -> Timer:
    return lambda case: measure_seconds(partial(task_function, case.preload_inputs()))


def time_subprocess(*arguments: object) -> float:
    argv = [sys.executable, *map(str, arguments)]
    return measure_seconds(partial(subprocess.run, argv, check=True, capture_output=True))


def create_command_timer(arguments: Callable[[BenchmarkCase], Sequence[object]]) -> Timer:
    return lambda case: time_subprocess("-m", "srf_studio", *arguments(case))


def create_per_plane_timer(task_function: Callable[[EvaluationCase], object]) -> Timer:
    return lambda case: sum(
        measure_seconds(partial(task_function, comparison_case))
        for comparison_case in case.comparison_cases
    )


def read_with_library(case: BenchmarkCase) -> Array:
    return tifffile.imread(case.path) if case.picture.stack_shape else cv2.imread(case.path)


def write_with_library(case: BenchmarkCase) -> None:
    write = tifffile.imwrite if case.picture.stack_shape else cv2.imwrite
    write(case.output, case.picture.pixels)


def compute_structure_tensors(comparison_case: EvaluationCase) -> None:
    for channel in cv2.split(comparison_case.degraded):
        structure_tensor(channel.astype("f4"), sigma=1, order="rc")


PEERS: dict[str, Timer] = {
    "non-local means": create_per_plane_timer(denoise_non_local_means),
    "wavelets": create_per_plane_timer(denoise_wavelets),
    "Telea": create_per_plane_timer(create_opencv_method(cv2.INPAINT_TELEA)),
    "`estimate_sigma`": create_per_plane_timer(
        lambda comparison_case: estimate_sigma(comparison_case.degraded, channel_axis=2)
    ),
    "`structure_tensor`": create_per_plane_timer(compute_structure_tensors),
    "`imread`": create_call_timer(read_with_library),
    "`imwrite`": create_call_timer(write_with_library),
} | {name: create_call_timer(peer) for name, peer in OPERATION_PEERS.items()}


def create_method_row(operation: Operation, method: Method, quality: str = "fast") -> Row:
    options = {"method": method.name} | ({} if quality == "fast" else {"quality": quality})
    flags = [word for name, value in options.items() for word in (f"--{name}", value)]
    name = f"{operation.title()}, `{method.name}`" + (", best" if quality == "best" else "")
    is_default = method == list_methods(operation)[0] and quality == "fast"
    is_slow = method.is_multithreaded or (method.name, quality) == ("adaptive", "best")
    extent = "whole" if is_default else "detail" if is_slow else "crop"

    def build_arguments(case: BenchmarkCase) -> list[object]:
        mask = ["--mask", case.mask_path] if operation == "inpaint" else []
        return [operation, case.path, "-o", case.output, "--overwrite", *mask, *flags]

    def run_method(case: BenchmarkCase) -> object:
        mask = [case.mask] if operation == "inpaint" else []
        return getattr(srf, operation)(case.picture, *mask, **options)

    peers = ["Telea"] if operation == "inpaint" else ["wavelets", *["non-local means"] * is_default]
    window = partial(
        window_actions.time_inpaint if operation == "inpaint" else window_actions.time_denoise,
        options,
    )
    return Row(
        name,
        extent,
        window,
        create_command_timer(build_arguments),
        create_call_timer(run_method),
        peers,
    )


def create_operation_row(operation: OperationCase) -> Row:
    name = operation.name

    def time_window(case: BenchmarkCase) -> float:
        path = operation.get_source_path(case)
        return window_actions.time_operation(name, operation.get_values(case), path)

    def build_arguments(case: BenchmarkCase) -> list[object]:
        path = operation.get_source_path(case)
        return [name, path, "-o", case.output, "--overwrite", *operation.list_flags(case)]

    def time_python(case: BenchmarkCase) -> float:
        if name == "develop":
            return measure_seconds(partial(srf.develop_raw, case.raw_path))
        steps = [(name, operation.get_values(case))]
        return measure_seconds(partial(srf.apply_pipeline, case.picture, steps))

    timers = time_window, create_command_timer(build_arguments), time_python
    peers = [operation.peer] if operation.peer else []
    return Row(get_operation(name).label, operation.extent, *timers, peers, operation.image_kinds)


def time_python_batch(case: BenchmarkCase) -> float:
    paths = case.reset_batch_files()
    return measure_seconds(
        lambda: [srf.write(case.output, srf.denoise(srf.read(path))) for path in paths]
    )


def iter_rows() -> Iterator[Row]:
    yield Row(
        "Start",
        "whole",
        lambda _: measure_startup_seconds(),
        create_command_timer(lambda _: ["--help"]),
        lambda _: time_subprocess("-c", "from srf_studio import denoise, read, write"),
        image_kinds=["thumbnail"],
    )
    read, write = (
        create_call_timer(lambda case: srf.read(case.path)),
        create_call_timer(lambda case: srf.write(case.output, case.picture)),
    )
    yield Row("Open", "whole", window_actions.time_open, python=read, peers=["`imread`"])
    yield Row("Pan, a frame", "whole", window_actions.time_pan)
    yield Row("Next plane", "whole", window_actions.time_next_plane, image_kinds=["stack"])
    noise = create_call_timer(lambda case: srf.estimate_noise(case.picture))
    yield Row("Measure the noise", "whole", python=noise, peers=["`estimate_sigma`"])
    yield Row("Preview", "whole", window_actions.time_preview)
    for operation in ("denoise", "inpaint"):
        for method in list_methods(operation):
            yield create_method_row(operation, method)
            if operation == "denoise" and method.name in ("adaptive", "srf"):
                yield create_method_row(operation, method, "best")
    yield from map(create_operation_row, OPERATION_CASES)
    yield Row(
        "Find dust",
        "crop",
        partial(window_actions.time_named_action, "find_dust"),
        python=create_call_timer(lambda case: srf.detect_defects(case.picture)),
        image_kinds=["thumbnail", "photo"],
    )
    for name, maps, peers in (
        ("Orientation", srf.orientation, ["`structure_tensor`"]),
        ("Steered", srf.steered_derivatives, []),
    ):
        python = create_call_timer(lambda case, maps=maps: maps(case.picture))
        yield Row(
            f"{name} view", "whole", partial(window_actions.time_view, name), None, python, peers
        )
    for name in ("Removed", "Smoothing"):
        yield Row(f"{name} view", "whole", partial(window_actions.time_view, name))
    yield Row(
        "Uncertainty view",
        "detail",
        partial(window_actions.time_named_action, "sample_posterior"),
        python=create_call_timer(lambda case: srf.sample_posterior(case.picture)),
        image_kinds=["thumbnail"],
    )
    inspect = create_command_timer(
        lambda case: ["inspect", case.path, "-o", tempfile.mkdtemp(dir=case.directory)]
    )
    yield Row("Export maps and figures", "crop", command=inspect)
    yield Row("Brush, a frame", "whole", window_actions.time_brush)
    yield Row("Undo", "whole", window_actions.time_undo)
    yield Row("Save", "whole", window_actions.time_save, python=write, peers=["`imwrite`"])
    batch = create_command_timer(lambda case: ["denoise", *case.reset_batch_files()])
    yield Row(f"Batch of {BATCH_SIZE}", "crop", window_actions.time_batch, batch, time_python_batch)


@cache
def measure_median_seconds(timer: Timer, case: BenchmarkCase) -> float:
    """Return the time of one run, or the median of three if the first is short."""
    started, first = time.perf_counter(), timer(case)
    if time.perf_counter() - started > _MAX_REPEATED_RUN_SECONDS:
        return first
    return median([first, timer(case), timer(case)])


def format_duration(value: float | None) -> str:
    if value is None:
        return ""
    return f"{value:.3g} s" if value >= 0.9995 else f"{1000 * value:.{int(value < 0.01)}f} ms"


def format_ratio(peer_seconds: float, python_seconds: float | None) -> str:
    return (
        ""
        if python_seconds is None
        else np.format_float_positional(peer_seconds / python_seconds, 2, False, False, "-")
    )


def measure_row_cells(
    row: Row, case: BenchmarkCase, warm_up_case: BenchmarkCase, interfaces: Sequence[str]
) -> list[str]:
    timers = {
        interface: timer
        for interface in INTERFACES[:3]
        if interface in interfaces and (timer := getattr(row, interface))
    }
    peers = {name: PEERS[name] for name in row.peers if "peer" in interfaces}
    # Warm up: only the command line timing includes loading libraries, models and kernels.
    for timer in filter(None, [row.python, *peers.values()]):
        timer(warm_up_case)
    times = {}
    for name, timer in (timers | peers).items():
        times[name] = measure_median_seconds(timer, case)
        if name == "window":
            window_actions.close_document()
    return [
        *(format_duration(times.get(interface)) for interface in INTERFACES[:3]),
        ", ".join(f"{name} {format_duration(times[name])}" for name in peers),
        ", ".join(format_ratio(times[name], times.get("python")) for name in peers),
    ]


def format_size(shape: tuple[int, ...]) -> str:
    return "×".join(map(str, shape[::-1]))


def scale_shape(shape: tuple[int, ...], scale: float) -> tuple[int, ...]:
    return *shape[:-2], *(max(round(scale * side), _MIN_SIDE) for side in shape[-2:])


def print_table(
    kind: str, source: Path, temporary_directory: Path, arguments: argparse.Namespace
) -> None:
    shapes = {extent: scale_shape(shape, arguments.scale) for extent, shape in SHAPES[kind].items()}
    cases = {shape: BenchmarkCase(source, shape, temporary_directory) for shape in shapes.values()}
    warm_up_case = BenchmarkCase(source, (2, 64, 64)[-len(shapes["whole"]) :], temporary_directory)
    print(f"## {kind.title()}, {format_size(shapes['whole'])}\n")
    print("| | Crop | Window | Command | Python | Peer | Peer ÷ Python |\n" + "|---" * 7 + "|")
    for row in iter_rows():
        if kind in row.image_kinds and any(
            word.lower() in row.name.lower() for word in arguments.rows
        ):
            shape = shapes[row.extent]
            crop = "" if shape == shapes["whole"] else format_size(shape)
            line = [
                row.name,
                crop,
                *measure_row_cells(row, cases[shape], warm_up_case, arguments.by),
            ]
            print(f"| {' | '.join(line)} |", flush=True)
    print()


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    for kind in SHAPES:
        parser.add_argument(kind, type=Path)
    parser.add_argument("--rows", nargs="+", default=[""], help="words in the rows' names")
    parser.add_argument("--on", nargs="+", choices=SHAPES, default=list(SHAPES))
    parser.add_argument("--by", nargs="+", choices=INTERFACES, default=INTERFACES)
    parser.add_argument(
        "--scale", type=float, default=1, help="a factor on all image sides, for a quick check"
    )
    arguments = parser.parse_args()
    # Qt may write the settings again while the directory is being removed.
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as temporary_directory:
        os.environ["XDG_CONFIG_HOME"] = os.environ["XDG_STATE_HOME"] = temporary_directory
        for kind in arguments.on:
            (directory := Path(temporary_directory, kind)).mkdir()
            print_table(kind, getattr(arguments, kind), directory, arguments)
        if window_actions.get_driver.cache_info().currsize:
            window_actions.get_driver().window.close()


if __name__ == "__main__":
    main()
